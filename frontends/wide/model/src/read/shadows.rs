//! Which of a partition's tombstones is in force at a row.
//!
//! A few are read whole and arranged in order. Among many, each row [looks up](crate::fork) those that may cover it. A
//! reader that goes on reads a few more of the list with each row, and stops looking up once it has them all. So a short
//! read never pays for the list, and a long one pays for it once.

use std::collections::BTreeMap;

use trefoil_engine::{Cursor, Direction, Key, KeyRange, Transaction};

use super::seeker::Seeker;
use crate::layout::{self, Entry};
use crate::schema::Column;
use crate::tombstones::Tombstone;
use crate::{Bound, Result, Value, fork};

/// Reading this many in order costs about as much as one row's search.
const FEW_TOMBSTONES: usize = 8;

#[derive(Default)]
pub(super) struct Shadows {
    /// The timestamp of the latest delete of the whole partition.
    whole: Option<i64>,
    /// From each bound to the next, the timestamp of the latest range delete in force.
    steps: Vec<(Bound, Option<i64>)>,
    /// Set while those leave out the tombstones that have a fork.
    unread: Option<Box<Unread>>,
}

struct Unread {
    tx: Transaction,
    partition: Key,
    so_far: Vec<Tombstone>,
    /// The others with a fork. It is opened by the first search.
    rest: Option<Cursor>,
    rest_range: KeyRange,
}

impl Shadows {
    /// Leaves `seeker` past the partition's tombstones.
    pub(super) fn read(
        tx: &Transaction,
        clustering: &[Column],
        partition: &Key,
        seeker: &mut Seeker,
    ) -> Result<Shadows> {
        let (statics, mut tombstones) = (layout::statics(partition), Vec::new());
        seeker.seek(partition)?;
        if seeker.peek()?.is_none_or(|(key, _)| key >= &statics[..]) {
            return Ok(Shadows::default());
        }
        let (forked, mut rest_range) =
            (KeyRange::prefix(&layout::forked_tombstones(partition)), None);
        while let Some((key, stored)) = seeker.take_if(|key| key < &statics[..])? {
            if tombstones.len() == FEW_TOMBSTONES && key < forked.end() {
                rest_range = Some(KeyRange::new(key, forked.end()));
                seeker.rewind();
                seeker.seek(forked.end())?;
            } else {
                tombstones.push(Tombstone::decode(stored)?);
            }
        }
        let arranged = Shadows::arrange(clustering, &tombstones);
        let unread = rest_range.map(|rest_range| {
            let (tx, partition) = (tx.clone(), partition.clone());
            Box::new(Unread { tx, partition, so_far: tombstones, rest: None, rest_range })
        });
        Ok(Shadows { unread, ..arranged })
    }

    fn arrange(clustering: &[Column], tombstones: &[Tombstone]) -> Shadows {
        let (mut shadows, mut edges) = (Shadows::default(), Vec::new());
        for &Tombstone { ref slice, timestamp, .. } in tombstones {
            if slice.is_whole() {
                shadows.whole = shadows.whole.max(Some(timestamp));
            } else {
                edges.extend([(&slice.start, timestamp, 1), (&slice.end, timestamp, -1)]);
            }
        }
        edges.sort_by(|left, right| left.0.compare(clustering, right.0));
        let mut open: BTreeMap<i64, i32> = BTreeMap::new();
        for (bound, timestamp, change) in edges {
            let count = open.entry(timestamp).or_default();
            *count += change;
            if *count == 0 {
                open.remove(&timestamp);
            }
            shadows.steps.push((bound.clone(), open.keys().next_back().copied()));
        }
        shadows
    }

    /// The timestamp through which a row is deleted. The static row has no clustering key, and no range covers it.
    pub(super) fn over(&mut self, clustering: &[Column], row: &[Value]) -> Result<Option<i64>> {
        if row.is_empty() {
            return Ok(self.whole);
        }
        if let Some(unread) = &mut self.unread
            && unread.read_on()?
        {
            *self = Shadows::arrange(clustering, &unread.so_far);
        }
        let passed = self.steps.partition_point(|(bound, _)| bound.precedes(clustering, row));
        let known =
            self.whole.max(self.steps[..passed].last().and_then(|(_, timestamp)| *timestamp));
        let Some(unread) = &self.unread else { return Ok(known) };
        Ok(known.max(fork::latest_over(&unread.tx, clustering, &unread.partition, row)?))
    }
}

impl Unread {
    /// Returns whether all have been read.
    fn read_on(&mut self) -> Result<bool> {
        let Some(rest) = &mut self.rest else {
            self.rest = Some(self.tx.scan(&self.rest_range, Direction::Ascending)?);
            return Ok(false);
        };
        for _ in 0..FEW_TOMBSTONES {
            let Some((_, stored)) = rest.next()? else { return Ok(true) };
            self.so_far.push(Tombstone::decode(stored)?);
        }
        Ok(false)
    }
}

/// The timestamp through which the partition and range deletes hide the row with this clustering key.
pub(crate) fn deleted_through(
    tx: &Transaction,
    table: &Entry,
    partition: &Key,
    row: &[Value],
) -> Result<Option<i64>> {
    let clustering = table.definition.clustering();
    if clustering.is_empty() {
        return Ok(None);
    }
    let tombstones = KeyRange::prefix(&layout::tombstones(partition));
    Shadows::read(tx, clustering, partition, &mut Seeker::new(tx, tombstones))?
        .over(clustering, row)
}
