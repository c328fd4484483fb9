//! Numbers the series of a batch or a queue. A fleet has one on every line, so their keys share one allocation.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Distinct texts, numbered from 0 in the order that they came.
#[derive(Debug, Clone, Default)]
pub(crate) struct Names {
    text: String,
    ends: Vec<usize>,
    /// Each with its hash, so that neither growing nor a near miss reads the text.
    numbers: HashTable<(u64, usize)>,
    hasher: RandomState,
}

impl Names {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn reserve(&mut self, count: usize) {
        self.numbers.reserve(count, |(hash, _)| *hash);
    }

    /// `number` must be in bounds.
    pub(crate) fn name(&self, number: usize) -> &str {
        &self.text[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.find_hashed(self.hasher.hash_one(name), name)
    }

    fn find_hashed(&self, hash: u64, name: &str) -> Option<usize> {
        let is_it = |&(its, number): &(u64, usize)| its == hash && self.name(number) == name;
        self.numbers.find(hash, is_it).map(|&(_, number)| number)
    }

    /// The number of `name`, which is added if it is new.
    pub(crate) fn number(&mut self, name: &str) -> usize {
        let hash = self.hasher.hash_one(name);
        if let Some(known) = self.find_hashed(hash, name) {
            return known;
        }
        self.numbers.insert_unique(hash, (hash, self.ends.len()), |(hash, _)| *hash);
        self.text.push_str(name);
        self.ends.push(self.text.len());
        self.ends.len() - 1
    }
}
