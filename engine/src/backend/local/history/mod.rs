//! Which keys the commits since the oldest open snapshot have changed: what a commit is validated against.
//!
//! Its memory is limited, and a transaction should still conflict only over what it touched. So as keys age they
//! are kept in ever smaller forms, each of which can err only towards a conflict:
//!
//! | Form | For each key | Answers for |
//! |---|---|---|
//! | the sorted keys of one of the last few commits | 48 bytes | keys and ranges |
//! | the key in a map | about 130 bytes | keys and ranges |
//! | one of the `fingerprints` | 8 bytes | keys |
//! | the `spans` that hold it | nothing | keys and ranges, roughly |

mod fingerprints;
mod spans;

use std::collections::{BTreeMap, VecDeque};

use self::fingerprints::Fingerprints;
use self::spans::Spans;
use crate::KeyRange;
use crate::backend::SharedKey;

/// What remembering a key takes, beside the key itself.
const ENTRY_OVERHEAD_BYTES: usize = 96;

/// Most commits are forgotten before this many more have come, and so their keys never enter the map.
const MOST_RECENT_COMMITS: usize = 16;
/// Every key of a commit is sought in each of them, so fewer are kept if they are large.
const MOST_RECENT_KEYS: usize = 16 << 10;

pub(super) struct History {
    /// Oldest first, and later than all in the map.
    recent: VecDeque<(u64, Vec<SharedKey>)>,
    recent_keys: usize,
    last_change: BTreeMap<SharedKey, u64>,
    in_commit_order: VecDeque<(u64, SharedKey)>,
    bytes: usize,
    limit_bytes: usize,
    /// The last commit that has keys in the smaller forms, or 0.
    aged_through: u64,
    fingerprints: Fingerprints,
    spans: Spans,
}

impl History {
    /// Half of `limit_bytes` goes to keys, and half to fingerprints.
    pub(super) fn new(limit_bytes: usize) -> Self {
        Self {
            recent: VecDeque::new(),
            recent_keys: 0,
            last_change: BTreeMap::new(),
            in_commit_order: VecDeque::new(),
            bytes: 0,
            limit_bytes: limit_bytes / 2,
            aged_through: 0,
            fingerprints: Fingerprints::new(limit_bytes / 2),
            spans: Spans::default(),
        }
    }

    fn recent_since(&self, snapshot: u64) -> impl Iterator<Item = &[SharedKey]> {
        let later = self.recent.iter().rev().take_while(move |(sequence, _)| *sequence > snapshot);
        later.map(|(_, keys)| &keys[..])
    }

    pub(super) fn changed_since(&mut self, key: &SharedKey, snapshot: u64) -> bool {
        if self.recent_since(snapshot).any(|keys| keys.binary_search(key).is_ok()) {
            return true;
        }
        match self.last_change.get(key) {
            Some(&changed) => changed > snapshot,
            None => {
                snapshot < self.aged_through
                    && self.spans.may_have_changed(key, snapshot)
                    && self.fingerprints.may_have_changed(key, snapshot)
            }
        }
    }

    pub(super) fn range_changed_since(&self, range: &KeyRange, snapshot: u64) -> bool {
        self.recent_since(snapshot).any(|keys| range.contains_any(keys, |key| key))
            || self
                .last_change
                .range::<[u8], _>(range.bounds())
                .any(|(_, &changed)| changed > snapshot)
            || snapshot < self.aged_through && self.spans.range_may_have_changed(range, snapshot)
    }

    /// `keys` are in order.
    pub(super) fn record<'a>(
        &mut self,
        sequence: u64,
        keys: impl ExactSizeIterator<Item = &'a SharedKey>,
    ) {
        while (self.recent.len() == MOST_RECENT_COMMITS
            || self.recent_keys + keys.len() > MOST_RECENT_KEYS)
            && let Some((earlier, its_keys)) = self.recent.pop_front()
        {
            self.recent_keys -= its_keys.len();
            self.add_to_map(earlier, its_keys.iter());
        }
        if keys.len() > MOST_RECENT_KEYS {
            return self.add_to_map(sequence, keys);
        }
        self.recent_keys += keys.len();
        self.recent.push_back((sequence, keys.cloned().collect()));
    }

    /// Room is made first, since by the next commit a large one is as a rule forgotten altogether. Only one that
    /// has far too many keys ages as it is added.
    fn add_to_map<'a>(&mut self, sequence: u64, keys: impl Iterator<Item = &'a SharedKey>) {
        self.age_beyond(self.limit_bytes);
        for key in keys {
            self.bytes += key.len() + ENTRY_OVERHEAD_BYTES;
            self.last_change.insert(key.clone(), sequence);
            self.in_commit_order.push_back((sequence, key.clone()));
            self.age_beyond(2 * self.limit_bytes);
        }
    }

    fn age_beyond(&mut self, kept_bytes: usize) {
        while self.bytes > kept_bytes {
            if let Some((changed, key)) = self.take_oldest() {
                self.aged_through = changed;
                self.fingerprints.add(&key, changed);
                self.spans.add(key, changed);
            }
        }
    }

    pub(super) fn forget_through(&mut self, sequence: u64) {
        while let Some((_, keys)) = self.recent.pop_front_if(|(oldest, _)| *oldest <= sequence) {
            self.recent_keys -= keys.len();
        }
        if self.in_commit_order.back().is_some_and(|&(newest, _)| newest <= sequence) {
            (self.last_change, self.in_commit_order, self.bytes) = Default::default();
        }
        while self.in_commit_order.front().is_some_and(|&(oldest, _)| oldest <= sequence) {
            self.take_oldest();
        }
        self.fingerprints.forget_through(sequence);
        if (1..=sequence).contains(&self.aged_through) {
            (self.spans, self.aged_through) = Default::default();
        }
    }

    /// Returns the oldest change, unless its key has changed again since.
    fn take_oldest(&mut self) -> Option<(u64, SharedKey)> {
        let (sequence, key) = self.in_commit_order.pop_front()?;
        self.bytes -= key.len() + ENTRY_OVERHEAD_BYTES;
        let is_last = self.last_change.get(&key) == Some(&sequence);
        is_last.then(|| self.last_change.remove(&key)).map(|_| (sequence, key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With room for 20,000 fingerprints, against an exact record.
    #[test]
    fn no_change_is_missed_and_none_is_made_up_while_fingerprints_last() {
        let key = |number: u32| SharedKey::from(&number.to_be_bytes()[..]);
        let (mut history, mut exact) = (History::new(320_000), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for sequence in 1..=600 {
            let mut numbers = [(); 100].map(|()| random.u32(..200_000));
            numbers.sort_unstable();
            history.forget_through(sequence / 4);
            history.record(sequence, numbers.map(key).iter());
            exact.extend(numbers.map(|number| (number, sequence)));
            for _ in 0..100 {
                let (first, snapshot) =
                    (random.u32(..200_000), random.u64(sequence / 4..=sequence));
                let changed = |end| exact.range(first..end).any(|(_, &changed)| changed > snapshot);
                let found = history.changed_since(&key(first), snapshot);
                assert!(found == changed(first + 1) || found && snapshot + 150 < sequence);
                let range = KeyRange::new(&*key(first), &*key(first + 9));
                assert!(history.range_changed_since(&range, snapshot) || !changed(first + 9));
            }
        }
        assert!(!history.changed_since(&key(300_000), 150));
    }
}
