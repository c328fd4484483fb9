//! The threads that run the requests of every port.
//!
//! The engine blocks, so a request keeps its thread while it waits: for a sync, a claim, memory, or its client. A pool
//! of fixed size would be used up by that, and one without a bound would start a thread for each of a thousand busy
//! connections. This one starts [`RUNNING_THREADS`] freely, and then queues jobs. While the queue moves, that is
//! enough. When it stands still, all of those threads are in long requests, and a supervisor starts more. So a small
//! request gets past any number of long ones. Only a wait that clients repeat, as for new changes, must announce itself
//! ([`Pool::wait`]): those that end keep the queue moving, but slowly.
//!
//! ```text
//! job -> the thread that fell idle last -> or a new thread, below the bound -> or the queue <- supervisor
//! ```

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

const RUNNING_THREADS: usize = 32;
/// Beside those, this many may each wait a moment for the next request of a busy connection.
const LINGERING_THREADS: usize = 64;
/// A queue from which nothing was taken for this long stands still.
const STALL: Duration = Duration::from_millis(2);
/// A thread that ends gives back its stack, and what the allocator keeps for it.
const IDLE_LIMIT: Duration = Duration::from_secs(2);
/// Room for the deepest filter, expression and pipeline that the limits allow, unoptimized.
const STACK_BYTES: usize = 32 << 20;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Pool {
    state: Mutex<State>,
    /// Wakes the supervisor.
    queued: Condvar,
    has_queue: AtomicBool,
    lingering: AtomicUsize,
    waiting: AtomicUsize,
}

#[derive(Default)]
struct State {
    threads: usize,
    idle: Vec<Arc<Worker>>,
    queue: VecDeque<Job>,
    /// How many jobs have been taken from the queue by threads that finished another.
    progress: u64,
    has_supervisor: bool,
}

/// Where an idle thread is given its next job.
#[derive(Default)]
struct Worker {
    job: Mutex<Option<Job>>,
    given: Condvar,
}

impl Pool {
    pub(crate) fn run(self: &Arc<Self>, job: Job) {
        let mut state = self.state.lock();
        if let Some(worker) = state.idle.pop() {
            drop(state);
            *worker.job.lock() = Some(job);
            worker.given.notify_one();
            return;
        }
        state.queue.push_back(job);
        self.start_thread_below_bound(&mut state);
        if state.queue.is_empty() {
            return;
        }
        self.has_queue.store(true, Relaxed);
        if !state.has_supervisor {
            let pool = self.clone();
            state.has_supervisor = start("pool supervisor", move || pool.supervise()).is_ok();
        }
        self.queued.notify_one();
    }

    /// Calls `wait`, which must be brief, unless other work needs the thread.
    pub(crate) fn linger<T>(&self, wait: impl FnOnce() -> T) -> Option<T> {
        let others = self.lingering.fetch_add(1, Relaxed);
        let outcome = (others < LINGERING_THREADS && !self.has_queue.load(Relaxed)).then(wait);
        self.lingering.fetch_sub(1, Relaxed);
        outcome
    }

    /// Calls `wait`, which sleeps. Meanwhile its thread does not count against the bound.
    pub(crate) fn wait<T>(self: &Arc<Self>, wait: impl FnOnce() -> T) -> T {
        struct Counted<'a>(&'a AtomicUsize);

        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }

        self.waiting.fetch_add(1, Relaxed);
        let _counted = Counted(&self.waiting);
        if self.has_queue.load(Relaxed) {
            self.start_thread_below_bound(&mut self.state.lock());
        }
        wait()
    }

    fn start_thread_below_bound(self: &Arc<Self>, state: &mut State) {
        let resting = self.lingering.load(Relaxed) + self.waiting.load(Relaxed);
        if !state.queue.is_empty() && state.threads < RUNNING_THREADS + resting {
            self.start_thread(state);
        }
    }

    /// Starts a thread for the first job of the queue, which stays there if the system has none to give.
    fn start_thread(self: &Arc<Self>, state: &mut State) {
        let (pool, worker) = (self.clone(), Arc::new(Worker::default()));
        let own = worker.clone();
        if start("request", move || pool.work(&own)).is_ok() {
            state.threads += 1;
            *worker.job.lock() = self.dequeue(state);
            worker.given.notify_one();
        }
    }

    fn dequeue(&self, state: &mut State) -> Option<Job> {
        let job = state.queue.pop_front()?;
        self.has_queue.store(!state.queue.is_empty(), Relaxed);
        Some(job)
    }

    fn work(&self, worker: &Arc<Worker>) {
        while let Some(first) = self.await_job(worker) {
            let mut next = Some(first);
            while let Some(job) = next {
                // The panic has been reported, and what the job held is dropped, which ends its connection.
                let _ = catch_unwind(AssertUnwindSafe(job));
                let mut state = self.state.lock();
                next = self.dequeue(&mut state);
                match next {
                    Some(_) => state.progress += 1,
                    None => state.idle.push(worker.clone()),
                }
            }
        }
    }

    /// Gives nothing once the thread has been idle for long, and has left the pool.
    fn await_job(&self, worker: &Arc<Worker>) -> Option<Job> {
        loop {
            let mut job = worker.job.lock();
            worker.given.wait_while_for(&mut job, |job| job.is_none(), IDLE_LIMIT);
            if job.is_some() {
                return job.take();
            }
            drop(job);
            let mut state = self.state.lock();
            // If it is not listed, a job is on its way.
            if let Some(position) = state.idle.iter().position(|idle| Arc::ptr_eq(idle, worker)) {
                state.idle.remove(position);
                state.threads -= 1;
                return None;
            }
        }
    }

    fn supervise(self: &Arc<Self>) {
        let (mut state, mut more) = (self.state.lock(), 1);
        loop {
            if state.queue.is_empty() {
                more = 1;
                self.queued.wait_while_for(&mut state, |state| state.queue.is_empty(), IDLE_LIMIT);
                if state.queue.is_empty() {
                    state.has_supervisor = false;
                    return;
                }
            }
            let progress = state.progress;
            MutexGuard::unlocked(&mut state, || thread::sleep(STALL));
            if state.progress != progress {
                more = 1;
                continue;
            }
            for _ in 0..more.min(state.queue.len()) {
                self.start_thread(&mut state);
            }
            more = (2 * more).min(RUNNING_THREADS);
        }
    }
}

fn start(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(work).map(drop)
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn jobs_that_wait_do_not_use_up_the_pool() {
        const WAITING: usize = 5 * RUNNING_THREADS;
        let (pool, all) = (Arc::new(Pool::default()), Arc::new(Barrier::new(WAITING + 1)));
        for _ in 0..WAITING {
            let all = all.clone();
            pool.run(Box::new(move || _ = all.wait()));
        }
        let (done, heard) = mpsc::channel();
        pool.run(Box::new(move || done.send(()).unwrap()));
        heard.recv().unwrap();
        all.wait();
    }

    #[test]
    fn no_job_is_queued_behind_announced_waits() {
        const WAITING: usize = 3 * RUNNING_THREADS;
        let (pool, all) = (Arc::new(Pool::default()), Arc::new(Barrier::new(WAITING + 1)));
        let (waits, heard) = mpsc::channel();
        for _ in 0..WAITING {
            let (own, all, waits) = (pool.clone(), all.clone(), waits.clone());
            pool.run(Box::new(move || own.wait(|| _ = waits.send(()).map(|()| all.wait()))));
            heard.recv().unwrap();
        }
        assert!(!pool.state.lock().has_supervisor);
        all.wait();
    }

    #[test]
    fn jobs_that_follow_each_other_share_a_thread_even_after_a_panic() {
        let pool = Arc::new(Pool::default());
        for round in 0..100 {
            pool.run(Box::new(move || assert_ne!(round, 50)));
            while pool.state.lock().idle.is_empty() {
                thread::yield_now();
            }
        }
        assert_eq!(pool.state.lock().threads, 1);
    }
}
