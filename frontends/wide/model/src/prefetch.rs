//! What reading or changing a row reads, announced so that a remote store sends it for many rows together.

use trefoil_engine::{Direction, Key, KeyRange, Reads, Transaction};

use crate::layout::{self, Place};
use crate::{Change, Effect, Fetch, Mutation, Slice, Table, Value};

/// A partition's static cells and a tombstone, and the entry that tells that there are no more.
const HEAD_ENTRIES: usize = 3;
/// Of a partition's rows, or of one column's elements.
const FIRST_ENTRIES: usize = 32;

/// Announces what [`apply`](crate::apply) will read for each of `mutations`.
pub fn prefetch<'a>(tx: &Transaction, mutations: impl Iterator<Item = (&'a Table, &'a Mutation)>) {
    tx.prefetch(|reads| mutations.for_each(|(table, mutation)| change(table, mutation, reads)));
}

fn change(table: &Table, Mutation { key, effect, .. }: &Mutation, reads: &mut Reads) {
    let (row, changes) = match effect {
        Effect::Change(changes) => (&[][..], &changes[..]),
        Effect::Delete(slice) => match slice.single_row(table.clustering()) {
            Some(row) => (row, &[][..]),
            None => return,
        },
    };
    let partition = layout::partition(&table.0, key);
    let header = layout::header(table, &partition, &[&key[..], row].concat());
    reads.key(&header);
    let mut positions = Vec::from_iter(changes.iter().filter_map(Change::position));
    positions.dedup();
    for column in positions.into_iter().map(|it| &table.columns[it]).filter(|it| it.spread) {
        let elements = layout::elements(&table.0, column.id, &header);
        reads.range(KeyRange::prefix(&elements), Direction::Ascending, FIRST_ENTRIES);
    }
    if table.has_counters() && !table.clustering().is_empty() {
        let tombstones = KeyRange::prefix(&layout::tombstones(&partition));
        let tombstones = KeyRange::new(partition.into_bytes(), tombstones.end());
        reads.range(tombstones, Direction::Ascending, FIRST_ENTRIES);
    }
}

/// Announces the reading of some slices of the partition with the key `values`.
pub(crate) fn partition(
    table: &Table,
    values: &[Value],
    slices: &[Slice],
    fetch: &[(usize, Fetch)],
    reads: &mut Reads,
) {
    let prefix = layout::partition(&table.0, values);
    let rows: Option<Vec<_>> = slices.iter().map(|it| it.single_row(table.clustering())).collect();
    let Some(rows) = rows else {
        reads.range(KeyRange::prefix(&prefix), Direction::Ascending, FIRST_ENTRIES);
        for (position, _) in fetch {
            let of_all_rows = layout::elements(&table.0, table.columns[*position].id, &prefix);
            reads.range(KeyRange::prefix(&of_all_rows), Direction::Ascending, FIRST_ENTRIES);
        }
        return;
    };
    for clustering in rows {
        let header = layout::header(table, &prefix, &[values, clustering].concat());
        row(table, &prefix, &header, fetch, reads);
    }
}

/// Announces the reading of the row that an index entry leads to.
pub(crate) fn indexed(table: &Table, record: &[u8], fetch: &[(usize, Fetch)], reads: &mut Reads) {
    // The reader reports a key that is damaged.
    if let Ok(place) = Place::of(table, record) {
        row(
            table,
            &place.partition(&table.0, record),
            &place.header(&table.0, record),
            fetch,
            reads,
        );
    }
}

/// Announces the reading of the row under `header`.
pub(crate) fn row(
    table: &Table,
    partition: &Key,
    header: &[u8],
    fetch: &[(usize, Fetch)],
    reads: &mut Reads,
) {
    if !table.clustering().is_empty() {
        reads.range(KeyRange::prefix(partition), Direction::Ascending, HEAD_ENTRIES);
    }
    reads.key(header);
    for (position, fetch) in fetch {
        let column = &table.columns[*position];
        let elements = layout::elements(&table.0, column.id, header);
        reads.range(
            layout::element_range(&elements, column, fetch),
            Direction::Ascending,
            FIRST_ENTRIES,
        );
    }
}
