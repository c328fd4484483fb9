//! Reading a range, one entry at a time.

use crate::backend::Entries;
use crate::{Result, Transaction, trace};

/// An open scan. It owns its place in the snapshot, so it can be stored or sent to another thread.
pub struct Cursor {
    entries: Box<dyn Entries>,
    transaction: Transaction,
}

impl Cursor {
    pub(super) fn new(entries: Box<dyn Entries>, transaction: Transaction) -> Self {
        Self { entries, transaction }
    }

    /// Lends the next key and value, until the next call.
    #[expect(clippy::should_implement_trait, reason = "an `Iterator` cannot lend its items")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        let entry = self.entries.advance()?.then(|| self.entries.entry());
        Ok(entry.inspect(|(key, value)| trace::read("next", key, Some(value))))
    }

    /// Lends again what [`Cursor::next`] last returned, for readers that must look ahead.
    pub fn current(&self) -> (&[u8], &[u8]) {
        self.entries.entry()
    }

    /// The transaction that is being read.
    pub fn transaction(&self) -> &Transaction {
        &self.transaction
    }
}
