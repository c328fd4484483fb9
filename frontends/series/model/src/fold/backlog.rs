//! How far the folding of each bucket lags, and whether it fails.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use trefoil_engine::Timestamp;

use crate::{Error, Id, Result};

/// How long a bucket is left alone after a failure.
pub(super) const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Backlog(Mutex<HashMap<Id, Queue>>);

#[derive(Default)]
struct Queue {
    /// An estimate of what is staged and not yet taken by a round.
    bytes: usize,
    /// Why and when the last round failed, if it did.
    failure: Option<(Error, Timestamp)>,
    /// Held for a round. With the bucket's assignment, it makes for only ever one writer of the bucket's chunks.
    folding: Arc<Mutex<()>>,
}

/// The sizes of the queues that hold something and can be folded.
fn waiting(queues: &HashMap<Id, Queue>) -> impl Iterator<Item = usize> {
    queues.values().filter(|queue| queue.bytes > 0 && queue.failure.is_none()).map(|it| it.bytes)
}

impl Backlog {
    /// Returns how much now waits in all buckets that can be folded.
    pub(super) fn add(&self, bucket: Id, bytes: usize) -> usize {
        let mut queues = self.0.lock();
        queues.entry(bucket).or_default().bytes += bytes;
        waiting(&queues).sum()
    }

    pub(super) fn take(&self, bucket: Id, bytes: usize) {
        if let Some(queue) = self.0.lock().get_mut(&bucket) {
            queue.bytes = queue.bytes.saturating_sub(bytes);
        }
    }

    pub(super) fn bytes(&self, bucket: Id) -> usize {
        self.0.lock().get(&bucket).map_or(0, |queue| queue.bytes)
    }

    pub(super) fn buckets(&self) -> Vec<Id> {
        self.0.lock().keys().copied().collect()
    }

    pub(super) fn forget_sizes(&self) {
        self.0.lock().values_mut().for_each(|queue| queue.bytes = 0);
    }

    /// Whether more than `limit_bytes` wait in all, and `bucket` has more than its share of that. A
    /// bucket that fails is counted alone.
    pub(super) fn lags(&self, bucket: Id, limit_bytes: usize) -> bool {
        let queues = self.0.lock();
        let Some(own) = queues.get(&bucket) else { return false };
        if own.failure.is_some() {
            return own.bytes > limit_bytes;
        }
        waiting(&queues).sum::<usize>() > limit_bytes
            && own.bytes > limit_bytes / waiting(&queues).count()
    }

    /// Records the outcome of a round.
    pub(super) fn note(&self, bucket: Id, failure: Option<(Error, Timestamp)>) {
        self.0.lock().entry(bucket).or_default().failure = failure;
    }

    /// Fails as the last round did, if it is too soon to try again.
    pub(super) fn check(&self, bucket: Id, now: Timestamp) -> Result<()> {
        match self.0.lock().get(&bucket).and_then(|queue| queue.failure.as_ref()) {
            Some((error, time)) if (*time..time.plus(RETRY_AFTER)).contains(&now) => {
                Err(error.clone())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn as_only_folder<T>(&self, bucket: Id, work: impl FnOnce() -> T) -> T {
        let folding = Arc::clone(&self.0.lock().entry(bucket).or_default().folding);
        let _only_folder = folding.lock();
        work()
    }

    /// Forgets the buckets that are gone, and those with nothing to remember.
    pub(super) fn retain(&self, exists: impl Fn(Id) -> bool) {
        self.0.lock().retain(|bucket, queue| {
            let is_in_use = Arc::strong_count(&queue.folding) > 1;
            is_in_use || exists(*bucket) && (queue.bytes > 0 || queue.failure.is_some())
        });
    }
}
