//! A forward cursor that can skip ahead.

use trefoil_engine::{Cursor, Direction, KeyRange, Transaction};

use crate::Result;

/// Stepping over this many entries costs about as much as opening a cursor further on.
const STEPS_BEFORE_REOPENING: usize = 8;

/// Reads the pieces of one range in order, with a single cursor while they lie close together. A scan of small
/// partitions therefore never seeks, and one of large partitions skips what it does not need.
pub(super) struct Seeker {
    tx: Transaction,
    range: KeyRange,
    cursor: Option<Cursor>,
    /// Whether the cursor rests on an entry that has not been taken.
    is_holding: bool,
    is_exhausted: bool,
}

impl Seeker {
    pub(super) fn new(tx: &Transaction, range: KeyRange) -> Seeker {
        Seeker { tx: tx.clone(), range, cursor: None, is_holding: false, is_exhausted: false }
    }

    /// Forgets its place, so that the next [`Seeker::seek`] may go back.
    pub(super) fn rewind(&mut self) {
        (self.cursor, self.is_holding, self.is_exhausted) = (None, false, false);
    }

    /// Moves forward to the first entry at or after `start`.
    pub(super) fn seek(&mut self, start: &[u8]) -> Result<()> {
        for _ in 0..if self.cursor.is_some() { STEPS_BEFORE_REOPENING } else { 0 } {
            match self.peek()? {
                Some((key, _)) if key < start => self.is_holding = false,
                _ => return Ok(()),
            }
        }
        self.rewind();
        self.cursor =
            Some(self.tx.scan(&KeyRange::new(start, self.range.end()), Direction::Ascending)?);
        Ok(())
    }

    pub(super) fn peek(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        let Some(cursor) = &mut self.cursor else { return Ok(None) };
        if !self.is_holding && !self.is_exhausted {
            self.is_holding = cursor.next()?.is_some();
            self.is_exhausted = !self.is_holding;
        }
        Ok(self.is_holding.then(|| cursor.current()))
    }

    /// Takes the next entry if its key passes `test`.
    pub(super) fn take_if(
        &mut self,
        test: impl FnOnce(&[u8]) -> bool,
    ) -> Result<Option<(&[u8], &[u8])>> {
        if !self.peek()?.is_some_and(|(key, _)| test(key)) {
            return Ok(None);
        }
        self.is_holding = false;
        Ok(self.cursor.as_ref().map(Cursor::current))
    }
}
