//! Keeps each bucket's queue indexed between queries, so that a query reads only the newest entries.
//!
//! A queue grows at its end, and loses its head only to a round of folding, which counts itself in
//! the bucket's state. So what was read under one count is the start of the queue in any snapshot
//! that has the same count and holds the last entry read.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use trefoil_engine::queue;
use trefoil_engine::{Direction, KeyRange, ObjectId, Transaction};

use super::Staged;
use crate::Result;
use crate::layout::Keys;

#[derive(Default)]
pub(crate) struct Cache(Mutex<HashMap<ObjectId, Known>>);

#[derive(Default)]
struct Known {
    rounds: i64,
    /// The last entry that was folded. Starting from it saves stepping over those just removed.
    folded: Option<Vec<u8>>,
    /// The last entry in `staged`.
    last: Option<Vec<u8>>,
    staged: Arc<Staged>,
}

impl Cache {
    /// The whole queue as `tx` sees it.
    pub(crate) fn read(&self, tx: &Transaction, keys: Keys) -> Result<Arc<Staged>> {
        let afresh = || Ok(Known::default().catch_up(tx, keys)?.unwrap_or_default());
        if tx.sees_unsettled_writes() {
            return afresh();
        }
        let rounds = keys.read_rounds(tx)?;
        let mut buckets = self.0.lock();
        let known = buckets.entry(keys.0).or_default();
        if known.rounds < rounds {
            *known = Known { rounds, ..Known::default() };
        }
        if known.rounds == rounds
            && let Some(staged) =
                known.catch_up(tx, keys).inspect_err(|_| *known = Known::default())?
        {
            return Ok(staged);
        }
        drop(buckets);
        afresh()
    }

    /// Notes that the round numbered `rounds` has committed, and removed the entries up to `folded`.
    pub(crate) fn folded(&self, bucket: ObjectId, rounds: i64, folded: Option<Vec<u8>>) {
        // A round that found its bucket dropped has no number, and older snapshots still hold its entries.
        if rounds > 0 {
            self.0.lock().insert(bucket, Known { rounds, folded, ..Known::default() });
        }
    }

    pub(crate) fn retain(&self, exists: impl Fn(ObjectId) -> bool) {
        self.0.lock().retain(|bucket, _| exists(*bucket));
    }
}

impl Known {
    /// `None` if `tx` is older than what is known.
    fn catch_up(&mut self, tx: &Transaction, keys: Keys) -> Result<Option<Arc<Staged>>> {
        let whole = queue::range(keys.0);
        let start = self.last.as_deref().or(self.folded.as_deref()).unwrap_or(whole.start());
        let mut entries = tx.scan(&KeyRange::new(start, whole.end()), Direction::Ascending)?;
        if let Some(last) = &self.last
            && entries.next()?.is_none_or(|(key, _)| key != last)
        {
            return Ok(None);
        }
        while let Some((key, entry)) = entries.next()? {
            Arc::make_mut(&mut self.staged).push(entry)?;
            self.last = Some(key.to_vec());
        }
        Ok(Some(self.staged.clone()))
    }
}
