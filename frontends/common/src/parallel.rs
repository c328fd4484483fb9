//! Scans series, or parts of a collection, ahead of their turn, on one pool of threads that all queries share.
//!
//! ```text
//! items --a batch--> computed by the query's thread and by idle threads of the pool --> consumed in order
//! ```
//!
//! It only ever saves work. Once an item cannot be finished ahead, because its result is large or something failed,
//! the helpers stop and the consumer computes the rest in turn. So results and errors come as they would without it.
//! A query takes only idle threads, and a helper never waits for a client, so no query waits for another's threads.

use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use trefoil_engine::{Request, Reservation};

/// A shorter query would spend more on waking a thread than it gains.
const WORTH_IT_AFTER: Duration = Duration::from_millis(1);
const CHECK_EVERY: Duration = Duration::from_millis(50);
const BATCH_ITEMS: usize = 32;
const LARGEST_RESULT_BYTES: usize = 1 << 20;
const MOST_HELPERS: usize = 7;

struct Pool {
    threads: ThreadPool,
    idle: AtomicUsize,
    /// A forked process has none of the threads.
    process: u32,
}

static POOL: LazyLock<Option<Pool>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let size = NonZero::new(cores - 1)?.get().min(MOST_HELPERS);
    let builder = ThreadPoolBuilder::new().num_threads(size);
    let threads = builder.thread_name(|_| "trefoil-scan".into()).build().ok()?;
    Some(Pool { threads, idle: size.into(), process: std::process::id() })
});

/// An idle thread of the pool, taken until this is dropped.
struct Helper(&'static Pool);

impl Helper {
    fn take(pool: &'static Pool) -> Option<Self> {
        let taken = pool.idle.fetch_update(Relaxed, Relaxed, |idle| idle.checked_sub(1));
        taken.ok().map(|_| Self(pool))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.0.idle.fetch_add(1, Relaxed);
    }
}

/// The request and the memory for computing one item ahead.
pub struct Ahead<'a> {
    /// It stops when the result is no longer needed.
    pub request: &'a Request,
    memory: Reservation,
}

impl Ahead<'_> {
    /// All of `rows`, unless one fails or they are too large to wait for their turn.
    pub fn collect<T, E>(
        &mut self,
        rows: impl Iterator<Item = Result<T, E>>,
        size_bytes: impl Fn(&T) -> usize,
    ) -> Option<Vec<T>> {
        let hold = |row: Result<T, E>| {
            let row = self.request.step().ok().and(row.ok())?;
            let fits = self.memory.try_grow(size_bytes(&row));
            (fits && self.memory.bytes() <= LARGEST_RESULT_BYTES).then_some(row)
        };
        rows.map(hold).collect()
    }
}

/// Gives each of `items` to `consume`, in order, with its result if `compute` has made that ahead.
pub fn in_order<T: Sync, R: Send, E: From<trefoil_engine::Error>>(
    request: &Request,
    mut items: impl Iterator<Item = Result<T, E>>,
    compute: impl Fn(&T, &mut Ahead) -> Option<R> + Sync,
    mut consume: impl FnMut(&T, Option<R>) -> Result<(), E>,
) -> Result<(), E> {
    let started = Instant::now();
    while started.elapsed() < WORTH_IT_AFTER {
        let Some(item) = items.next() else { return Ok(()) };
        consume(&item?, None)?;
    }
    let mut gains = true;
    while gains {
        let mut batch = Vec::new();
        let listed: Result<(), E> =
            items.by_ref().take(BATCH_ITEMS).try_for_each(|item| item.map(|it| batch.push(it)));
        let mut consumed = 0;
        if batch.len() > 1
            && let Some(pool) = POOL.as_ref().filter(|pool| pool.process == std::process::id())
            && pool.idle.load(Relaxed) > 0
        {
            consumed = share(pool, request, &batch, &compute, &mut consume)?;
            gains = consumed == batch.len();
        }
        batch[consumed..].iter().try_for_each(|item| consume(item, None))?;
        listed?;
        if batch.len() < BATCH_ITEMS {
            return Ok(());
        }
    }
    items.try_for_each(|item| consume(&item?, None))
}

/// Consumes `batch` up to the first item that could not be computed ahead, and returns how many that were.
fn share<T: Sync, R: Send, E: From<trefoil_engine::Error>>(
    pool: &'static Pool,
    request: &Request,
    batch: &[T],
    compute: &(impl Fn(&T, &mut Ahead) -> Option<R> + Sync),
    consume: &mut impl FnMut(&T, Option<R>) -> Result<(), E>,
) -> Result<usize, E> {
    let (next, is_over) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
    let compute_next = |request: &Request| {
        let position = next.fetch_add(1, Relaxed);
        let item = batch.get(position).filter(|_| !is_over.load(Relaxed))?;
        let mut ahead = Ahead { request, memory: request.reservation() };
        let result = compute(item, &mut ahead);
        if result.is_none() {
            next.store(batch.len(), Relaxed);
        }
        Some((position, result.map(|result| (result, ahead.memory))))
    };
    let (sender, finished) = mpsc::channel();
    pool.threads.in_place_scope(|scope| {
        for helper in std::iter::from_fn(|| Helper::take(pool)).take(MOST_HELPERS) {
            // Only the query's own thread may ask whether its client has left.
            let is_over = Arc::clone(&is_over);
            let request = request.until(move || is_over.load(Relaxed));
            let (sender, compute_next) = (sender.clone(), &compute_next);
            scope.spawn(move |_| {
                while compute_next(&request).is_some_and(|done| sender.send(done).is_ok()) {}
                drop(helper);
            });
        }
        drop(sender);
        let mut waiting = std::collections::BTreeMap::new();
        let mut consume_all = || {
            for (position, item) in batch.iter().enumerate() {
                let result = loop {
                    waiting.extend(finished.try_iter());
                    if let Some(result) = waiting.remove(&position) {
                        break result;
                    }
                    request.check()?;
                    match compute_next(request)
                        .map_or_else(|| finished.recv_timeout(CHECK_EVERY), Ok)
                    {
                        Ok(done) => waiting.extend([done]),
                        Err(mpsc::RecvTimeoutError::Timeout) => {}
                        Err(mpsc::RecvTimeoutError::Disconnected) => break None,
                    }
                };
                let Some((result, _memory)) = result else { return Ok(position) };
                consume(item, Some(result))?;
            }
            Ok(batch.len())
        };
        let outcome = consume_all();
        is_over.store(true, Relaxed);
        outcome
    })
}

#[cfg(test)]
mod tests {
    use trefoil_engine::Error;

    use super::*;

    /// The squares of `0..count`, how many were computed ahead, and how it ended.
    fn squares(count: u64, too_large: u64, unlisted: u64) -> (Vec<u64>, usize, Result<(), Error>) {
        let (mut seen, mut computed) = (Vec::new(), 0);
        let items = (0..count).map(|it| if it == unlisted { Err(Error::Stopped) } else { Ok(it) });
        let compute = |&item: &u64, ahead: &mut Ahead| {
            let bytes = if item == too_large { 2 * LARGEST_RESULT_BYTES } else { 8 };
            ahead.collect([Ok::<_, ()>(item * item)].into_iter(), |_| bytes)
        };
        let consume = |&item: &u64, ahead: Option<Vec<u64>>| {
            if item == 0 {
                std::thread::sleep(WORTH_IT_AFTER);
            }
            assert!(ahead.is_none() || item < too_large);
            computed += usize::from(ahead.is_some());
            seen.extend(ahead.unwrap_or(vec![item * item]));
            Ok(())
        };
        let outcome = in_order(&Request::with_own_memory(64 << 20), items, compute, consume);
        (seen, computed, outcome)
    }

    #[test]
    fn results_and_errors_come_as_they_would_in_turn() {
        const NEVER: u64 = u64::MAX;
        for (count, too_large, unlisted) in
            [(0, NEVER, NEVER), (33, NEVER, NEVER), (500, 70, NEVER), (500, NEVER, 70), (99, 9, 50)]
        {
            let (seen, _, outcome) = squares(count, too_large, unlisted);
            assert_eq!(seen, (0..count.min(unlisted)).map(|it| it * it).collect::<Vec<_>>());
            assert_eq!(outcome.is_err(), unlisted < count);
        }
        assert_eq!(squares(500, NEVER, NEVER).1 > 0, POOL.is_some());
    }
}
