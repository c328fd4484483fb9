//! A Bloom filter, so that most reads skip an overlay that does not hold their key.

use std::sync::atomic::{AtomicU64, Ordering};

use xxhash_rust::xxh3::xxh3_64;

const KEYS_PER_WORD: usize = 4;

/// All of a key's bits lie in one word, so a lookup costs one cache miss.
///
/// Relaxed ordering is enough: a reader only cares about keys published before its snapshot, and
/// publishing takes a lock.
pub(super) struct KeyFilter(Box<[AtomicU64]>);

impl KeyFilter {
    pub(super) fn for_keys(count: usize) -> Self {
        Self((0..=count / KEYS_PER_WORD).map(|_| AtomicU64::new(0)).collect())
    }

    /// One thread at a time may call it.
    pub(super) fn insert(&self, key: &[u8]) {
        let (word, bits) = self.locate(key);
        word.store(word.load(Ordering::Relaxed) | bits, Ordering::Relaxed);
    }

    pub(super) fn may_hold(&self, key: &[u8]) -> bool {
        let (word, bits) = self.locate(key);
        word.load(Ordering::Relaxed) & bits == bits
    }

    fn locate(&self, key: &[u8]) -> (&AtomicU64, u64) {
        let hash = xxh3_64(key);
        let word = ((hash >> 32) * self.0.len() as u64) >> 32;
        (
            &self.0[word as usize],
            (0..4).fold(0, |bits, probe| bits | 1 << (hash >> (6 * probe) & 63)),
        )
    }
}
