//! A cell, and the rules that decide between two writes of one.
//!
//! Writes are settled by timestamp, not by arrival. So a delete cannot simply remove data: it leaves a tombstone,
//! a cell without a value, which beats any older write that arrives later. An expired cell acts as one too.

use crate::Value;

/// One write of one column, element or marker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    /// Its write time in microseconds, chosen by the writer.
    pub timestamp: i64,
    /// Nothing for a tombstone.
    pub value: Option<Value>,
    /// The second, by the database's clock, when it was deleted or when it expires.
    pub ends_at: Option<i64>,
}

impl Cell {
    /// A value that never expires.
    pub fn lasting(value: Value, timestamp: i64) -> Cell {
        Cell { timestamp, value: Some(value), ends_at: None }
    }

    pub(crate) fn tombstone(timestamp: i64, now: i64) -> Cell {
        Cell { timestamp, value: None, ends_at: Some(now) }
    }

    /// Readers decide expiry, so results never depend on how far reclaiming has got.
    pub(crate) fn is_live(&self, now: i64, deleted_through: Option<i64>) -> bool {
        self.value.is_some()
            && self.ends_at.is_none_or(|end| now < end)
            && !self.is_shadowed(deleted_through)
    }

    /// Whether its TTL has run out, and it has not been aged since.
    pub(crate) fn has_just_expired(&self, now: i64, deleted_through: Option<i64>) -> bool {
        self.value.is_some() && !self.is_live(now, None) && !self.is_shadowed(deleted_through)
    }

    /// Whether a wider delete with this timestamp covers the cell. The delete wins a tie.
    pub(crate) fn is_shadowed(&self, deleted_through: Option<i64>) -> bool {
        Some(self.timestamp) <= deleted_through
    }

    /// The later timestamp wins; then a tombstone; then a cell that expires, and the later to; then the greater bytes.
    pub fn beats(&self, other: &Cell) -> bool {
        fn rank(cell: &Cell) -> impl Ord {
            (cell.timestamp, cell.value.is_none(), cell.ends_at, cell.value.as_deref())
        }
        rank(self) > rank(other)
    }

    /// Puts this cell into `slot`, unless a better one is there.
    pub(crate) fn merge_into(self, slot: &mut Option<Cell>) {
        if slot.as_ref().is_none_or(|held| self.beats(held)) {
            *slot = Some(self);
        }
    }

    /// Ages the cell: an expired one loses its value. Returns false once it is shadowed or has outlived the grace
    /// period, and may go.
    pub(crate) fn age(&mut self, now: i64, grace: i64, deleted_through: Option<i64>) -> bool {
        if self.ends_at.is_some_and(|end| end <= now) {
            self.value = None;
        }
        !self.is_shadowed(deleted_through)
            && self.ends_at.is_none_or(|end| now < end.saturating_add(grace.max(1)))
    }

    /// The second when [`Cell::age`] will next change it.
    pub(crate) fn deadline(&self, grace: i64) -> Option<i64> {
        self.ends_at
            .map(|end| if self.value.is_some() { end } else { end.saturating_add(grace.max(1)) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::int;

    #[test]
    fn ties_break_as_in_cassandra() {
        let expiring = |value, end| Cell { ends_at: Some(end), ..Cell::lasting(int(value), 5) };
        let ascending = [
            Cell::tombstone(4, 0),
            Cell::lasting(int(1), 5),
            Cell::lasting(int(-1), 5),
            expiring(9, 10),
            expiring(0, 20),
            Cell::tombstone(5, 0),
            Cell::lasting(int(0), 6),
        ];
        assert!(
            ascending
                .is_sorted_by(|weaker, stronger| stronger.beats(weaker) && !weaker.beats(stronger))
        );
    }
}
