//! Threads that run one connection's slower requests. They start when needed and end when idle.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{self, Receiver, Sender};

/// With this many requests under way, the connection reads no more until one ends.
const MAX_WORKERS: usize = 64;
const IDLE_LIMIT: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

pub(crate) struct Workers {
    /// A channel with no buffer: a job is taken only by a worker that is waiting for one.
    jobs: Sender<Job>,
    /// Each worker holds a clone, so the count of clones is the count of workers.
    waiting: Arc<Receiver<Job>>,
}

impl Workers {
    pub(crate) fn new() -> Workers {
        let (jobs, waiting) = channel::bounded(0);
        Workers { jobs, waiting: Arc::new(waiting) }
    }

    pub(crate) fn run(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let mut refused =
            self.jobs.try_send(Box::new(job)).err().map(|refused| refused.into_inner());
        while let Some(job) = refused {
            if Arc::strong_count(&self.waiting) <= MAX_WORKERS {
                let waiting = self.waiting.clone();
                let work = move || {
                    job();
                    while let Ok(job) = waiting.recv_timeout(IDLE_LIMIT) {
                        job();
                    }
                };
                return std::thread::Builder::new().name("cql worker".into()).spawn(work).map(drop);
            }
            refused =
                self.jobs.send_timeout(job, IDLE_LIMIT).err().map(|refused| refused.into_inner());
        }
        Ok(())
    }
}
