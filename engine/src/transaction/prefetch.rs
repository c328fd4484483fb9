//! Saves round trips where the store is remote: a front end announces what it is about to read.
//!
//! An announcement fetches nothing. When one of the announced keys or ranges is then read, the store sends those that
//! were announced after it too. They are kept beneath the write buffer, as part of the snapshot, so an announcement
//! that is wrong, or missing, changes no answer. On a file nothing is announced, and no list is made.

use std::collections::VecDeque;

use super::Transaction;
use crate::backend::ExpectedRead;
use crate::{Direction, KeyRange, Result};

/// How many items are worth announcing at once.
pub const PREFETCH_ITEMS: usize = 1024;
/// A lookahead starts small, for queries that want no more, and grows by this factor.
const GROWTH: usize = 8;

/// What a transaction is about to read, in the order in which it will.
#[derive(Default)]
pub struct Reads(Vec<ExpectedRead>);

impl Reads {
    /// Announces a [`Transaction::get`].
    pub fn key(&mut self, key: &[u8]) {
        self.0.push(ExpectedRead::Key(key.into()));
    }

    /// Announces a [`Transaction::scan`] within `range` that will take fewer than `limit` entries.
    pub fn range(&mut self, range: KeyRange, direction: Direction, limit: usize) {
        if !range.is_empty() {
            self.0.push(ExpectedRead::Range { range, direction, limit: limit.max(1) });
        }
    }
}

impl Transaction {
    /// Lets `announce` say what will be read next, if that saves anything. Otherwise it is not called.
    #[inline]
    pub fn prefetch(&self, announce: impl FnOnce(&mut Reads)) {
        if self.engine().is_shared() {
            let mut reads = Reads::default();
            announce(&mut reads);
            if reads.0.len() > 1 {
                self.0.snapshot.expect(reads.0, &self.1);
            }
        }
    }
}

/// Takes items from a source ahead of their turn, in growing batches, so as to announce the reads that each leads to.
pub struct Lookahead<T> {
    waiting: VecDeque<T>,
    /// Zero where announcing saves nothing.
    batch_size: usize,
}

impl<T> Lookahead<T> {
    /// For reads in `tx`.
    pub fn new(tx: &Transaction) -> Self {
        let batch_size = if tx.engine().is_shared() { GROWTH } else { 0 };
        Self { waiting: VecDeque::new(), batch_size }
    }

    /// The next item of `source`, which may be asked again after its end.
    #[inline]
    pub fn next<E>(
        &mut self,
        tx: &Transaction,
        mut source: impl FnMut() -> Result<Option<T>, E>,
        mut announce: impl FnMut(&T, &mut Reads),
    ) -> Result<Option<T>, E> {
        if self.batch_size == 0 {
            return source();
        }
        if self.waiting.is_empty() {
            while self.waiting.len() < self.batch_size
                && let Some(item) = source()?
            {
                self.waiting.push_back(item);
            }
            self.batch_size = PREFETCH_ITEMS.min(self.batch_size * GROWTH);
            tx.prefetch(|reads| self.waiting.iter().for_each(|item| announce(item, reads)));
        }
        Ok(self.waiting.pop_front())
    }
}
