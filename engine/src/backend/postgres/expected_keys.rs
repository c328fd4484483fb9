//! The long lists of keys that one snapshot [expects](crate::Transaction::prefetch) to read, and their values.
//!
//! A list is fetched in batches, from the key that is first read. The batch after the one in use is asked for at once,
//! so that the store and the reader work at the same time. [Ranges](super::prefetched), and a few keys among them, go
//! together in another statement.

use std::collections::VecDeque;

use bytes::Bytes;
use foldhash::HashMap;

use super::keys::Values;
use super::ranges::ANSWER_BYTES;
use super::runtime::Pending;
use crate::Result;
use crate::backend::SharedKey;

/// Fewer keys than this are not worth a statement of their own.
pub(super) const FEWEST_KEYS: usize = 16;
const MOST_WAITING: usize = 8192;
const LARGEST_BATCH: usize = 512;
/// The oldest answers go once the later ones take this much.
const KEPT_BYTES: usize = 2 * ANSWER_BYTES;
/// What a key takes in an answer, beside its value.
const OVERHEAD_BYTES: usize = 128;

pub(super) trait Fetch {
    fn ask(&self, keys: Vec<SharedKey>) -> Pending<Values>;
    fn wait(&self, asked: Pending<Values>) -> Result<Values>;
}

#[derive(Default)]
pub(super) struct ExpectedKeys {
    /// In the order of announcement.
    waiting: VecDeque<SharedKey>,
    /// The batch that was asked for ahead.
    under_way: Option<(Vec<SharedKey>, Pending<Values>)>,
    values: HashMap<SharedKey, Option<Bytes>>,
    /// The keys of each answer, oldest first, and their size.
    answered: VecDeque<(Vec<SharedKey>, usize)>,
    /// How many keys to ask for, after an answer that had no room for all.
    batch_size: Option<usize>,
}

impl ExpectedKeys {
    pub(super) fn expect(&mut self, keys: Vec<SharedKey>) {
        let unknown = keys.into_iter().filter(|key| !self.values.contains_key(key));
        self.waiting.extend(unknown.take(MOST_WAITING));
        self.waiting.drain(..self.waiting.len().saturating_sub(MOST_WAITING));
    }

    /// What a read of `key` finds, or `None` if the store must be asked for it.
    pub(super) fn get(&mut self, key: &[u8], store: &impl Fetch) -> Result<Option<Option<Bytes>>> {
        if let Some(known) = self.values.get(key) {
            return Ok(Some(known.clone()));
        }
        let is_wanted = |other: &SharedKey| **other == *key;
        let (keys, asked) = match self.under_way.take_if(|(keys, _)| keys.iter().any(is_wanted)) {
            Some(batch) => batch,
            None => {
                let Some(first) = self.waiting.iter().position(is_wanted) else { return Ok(None) };
                self.waiting.rotate_left(first);
                self.ask(store)
            }
        };
        if self.under_way.is_none() && !self.waiting.is_empty() {
            self.under_way = Some(self.ask(store));
        }
        self.keep(keys, store.wait(asked)?);
        Ok(self.values.get(key).cloned())
    }

    fn ask(&mut self, store: &impl Fetch) -> (Vec<SharedKey>, Pending<Values>) {
        let count = self.waiting.len().min(self.batch_size.unwrap_or(LARGEST_BATCH));
        let keys = Vec::from_iter(self.waiting.drain(..count));
        (keys.clone(), store.ask(keys))
    }

    fn keep(&mut self, keys: Vec<SharedKey>, Values { by_key, .. }: Values) {
        let mut kept_bytes: usize = self.answered.iter().map(|(_, bytes)| bytes).sum();
        while kept_bytes > KEPT_BYTES
            && let Some((keys, bytes)) = self.answered.pop_front()
        {
            keys.iter().for_each(|key| _ = self.values.remove(key));
            kept_bytes -= bytes;
        }
        let (keys, left_out): (Vec<_>, Vec<_>) =
            keys.into_iter().partition(|key| by_key.contains_key(key));
        let next_size = match left_out.len() {
            0 => self.batch_size.map_or(LARGEST_BATCH, |size| size * 2),
            _ => keys.len(),
        };
        self.batch_size = Some(next_size.clamp(1, LARGEST_BATCH));
        // The reader asks for one that fits in no answer by itself.
        if !keys.is_empty() {
            left_out.into_iter().rev().for_each(|key| self.waiting.push_front(key));
        }
        let bytes = by_key.values().flatten().map(Bytes::len).sum::<usize>();
        self.answered.push_back((keys, bytes + by_key.len() * OVERHEAD_BYTES));
        self.values.extend(by_key);
    }
}
