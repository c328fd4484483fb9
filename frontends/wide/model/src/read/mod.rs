//! Reading rows. A reader holds at most one partition's tombstones and one row at a time, whatever the size of the table.

mod matches;
mod partition;
mod scan;
mod seeker;
mod shadows;
mod slice_rows;
mod view;

use matches::Matches;
use partition::Partition;
pub use scan::{Fetch, Partitions, Probe, Scan, Wanted};
use seeker::Seeker;
pub(crate) use shadows::deleted_through;
use trefoil_engine::{Key, KeyRange, Lookahead, Transaction};
use view::{Found, Viewer};

use crate::layout::{self, Kind, Place};
use crate::record::Header;
use crate::tombstones::Tombstone;
use crate::{Result, Row, Slice, Table, Value, compare_keys, prefetch};

/// How the next partition is found.
enum Source {
    Keys(std::vec::IntoIter<Vec<Value>>, Lookahead<Vec<Value>>),
    /// By reading on from this key.
    Table(Vec<u8>),
    /// Through an index, up to a token.
    Index(Matches, i64, Lookahead<Vec<u8>>),
}

/// The live rows that a [`Scan`] asks for.
pub struct Reader {
    viewer: Viewer,
    source: Source,
    seeker: Seeker,
    slices: Vec<Slice>,
    reversed: bool,
    partition: Option<Partition>,
    /// Whether the current partition has nothing more to give.
    is_partition_done: bool,
    /// The key of the last row given; it is kept up only where an index may lead to a row again.
    after: Vec<Value>,
}

impl Reader {
    /// Starts a scan.
    pub fn new(tx: &Transaction, table: &Table, scan: Scan) -> Result<Reader> {
        let Scan { partitions, slices, reversed, fetch, after } = scan;
        let after = after.unwrap_or_default();
        let mut range = KeyRange::new([], []);
        let source = match partitions {
            _ if slices.is_empty() => Source::Keys(Vec::new().into_iter(), Lookahead::new(tx)),
            Partitions::Keys(mut keys) => {
                keys.retain(|key| compare_keys(table.partition_key(), key, &after).is_ge());
                Source::Keys(keys.into_iter(), Lookahead::new(tx))
            }
            Partitions::Tokens(tokens, probes) => {
                let at_token = |token: i64| KeyRange::prefix(&layout::root(&table.0).with(token));
                let mut start = at_token(*tokens.start()).start().to_vec();
                if !after.is_empty() {
                    start = start.max(layout::partition(&table.0, &after).into_bytes());
                }
                range = KeyRange::new(start.clone(), at_token(*tokens.end()).end());
                let from = index_start(table, &after).max(start.clone());
                Matches::find(tx, &table.0, &probes, &from)?
                    .map_or(Source::Table(start), |matches| {
                        Source::Index(matches, *tokens.end(), Lookahead::new(tx))
                    })
            }
        };
        let (viewer, seeker) = (Viewer::new(tx, table, fetch), Seeker::new(tx, range));
        Ok(Reader {
            viewer,
            source,
            seeker,
            slices,
            reversed,
            partition: None,
            is_partition_done: true,
            after,
        })
    }

    /// The next live row.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        if matches!(self.source, Source::Table(_)) && self.viewer.table.clustering().is_empty() {
            return self.next_lone_row();
        }
        loop {
            if let Some(partition) = self.partition.as_mut().filter(|_| !self.is_partition_done)
                && let Some(row) = partition.next_row(&self.viewer, &mut self.seeker)?
            {
                if matches!(self.source, Source::Index(..)) {
                    self.after.clone_from(&row.key);
                }
                return Ok(Some(row));
            }
            if !self.advance()? {
                return Ok(None);
            }
        }
    }

    /// Passes over what is left of the last row's partition.
    pub fn skip_partition(&mut self) {
        self.is_partition_done = true;
        self.after =
            self.partition.as_ref().map(|partition| partition.values.clone()).unwrap_or_default();
    }

    /// Without clustering columns each key is a whole partition, so a scan is a plain walk.
    fn next_lone_row(&mut self) -> Result<Option<Row>> {
        if let Source::Table(start) = &mut self.source
            && !start.is_empty()
        {
            self.seeker.seek(&std::mem::take(start))?;
        }
        while let Some((key, stored)) = self.seeker.take_if(|_| true)? {
            let found = Found::decode(&self.viewer.table.0, key, stored)?;
            if found.values != self.after
                && let Some(row) = self.viewer.row(found, None, self.viewer.blank())?
            {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// Chooses what to read next, and returns whether there is anything.
    fn advance(&mut self) -> Result<bool> {
        let Viewer { tx, table, fetch, .. } = &self.viewer;
        let partition_len = table.partition_key().len();
        match &mut self.source {
            Source::Keys(keys, ahead) => {
                let next = ahead.next(
                    tx,
                    || Result::<_>::Ok(keys.next()),
                    |values, reads| prefetch::partition(table, values, &self.slices, fetch, reads),
                );
                let Some(values) = next? else { return Ok(false) };
                self.enter(layout::partition(&table.0, &values), values, None)?;
            }
            Source::Table(start) => {
                self.seeker.seek(start)?;
                let Some((key, stored)) = self.seeker.peek()? else { return Ok(false) };
                let place = Place::of(table, key)?;
                let prefix = place.partition(&table.0, key);
                let mut values = match place.values {
                    Some(values) => values,
                    None if place.kind == Kind::Tombstone => Tombstone::decode(stored)?.partition,
                    None => Header::decode(stored)?.values(None)?,
                };
                values.truncate(partition_len);
                *start = KeyRange::prefix(&prefix).end().to_vec();
                self.enter(prefix, values, None)?;
            }
            Source::Index(matches, last_token, ahead) => {
                let next = ahead.next(
                    tx,
                    || matches.next(),
                    |record, reads| prefetch::indexed(table, record, fetch, reads),
                );
                let Some(record) = next? else { return Ok(false) };
                let place = Place::of(table, &record)?;
                if place.token > *last_token {
                    return Ok(false);
                }
                let (prefix, header_key) =
                    (place.partition(&table.0, &record), place.header(&table.0, &record));
                let mut values = match place.values {
                    Some(values) => values,
                    None => {
                        Header::decode(&tx.get(&header_key)?.unwrap_or_default())?.values(None)?
                    }
                };
                // Static cells belong to every row, and long keys come out of order: both mean the whole partition.
                let is_one_row = place.kind == Kind::Row
                    && layout::unordered_len(&table.0, &header_key, prefix.len())?.is_none();
                let row = values.split_off(partition_len);
                self.enter(prefix, values, is_one_row.then_some(row))?;
            }
        }
        Ok(true)
    }

    /// Begins on a partition, or on one row of it.
    fn enter(
        &mut self,
        prefix: Key,
        values: Vec<Value>,
        only_row: Option<Vec<Value>>,
    ) -> Result<()> {
        let clustering = self.viewer.table.clustering();
        let after = self.after.strip_prefix(&values[..]);
        let is_inside =
            |row: &Vec<Value>| self.slices.iter().any(|slice| slice.contains(clustering, row));
        self.is_partition_done =
            after.is_some_and(<[Value]>::is_empty) || !only_row.as_ref().is_none_or(is_inside);
        if self.is_partition_done {
            return Ok(());
        }
        let partition = match self.partition.take().filter(|partition| partition.prefix == prefix) {
            Some(partition) => {
                self.seeker.rewind();
                partition
            }
            None => {
                if !matches!(self.source, Source::Table(_)) {
                    self.seeker = Seeker::new(&self.viewer.tx, KeyRange::prefix(&prefix));
                }
                Partition::open(&self.viewer, &mut self.seeker, prefix, values)?
            }
        };
        let only_row = only_row.map(|row| [Slice::under(row)]);
        self.partition.insert(partition).visit(
            &self.viewer,
            only_row.as_ref().map_or(&self.slices, |row| row),
            after,
            self.reversed,
        );
        Ok(())
    }
}

/// The key from which an index search goes on after a row. It is empty where the search must return to the start of
/// the partition: an entry for static cells, or for a long key, may sort before the row and yet lead to later ones.
fn index_start(table: &Table, after: &[Value]) -> Vec<u8> {
    if after.is_empty() || table.has_statics() || !layout::gives_values(&table.0, after) {
        return Vec::new();
    }
    layout::header(table, &layout::partition(&table.0, after), after).into_bytes()
}

/// Reads the row with this primary key or, given only a partition key, the static cells.
pub fn read_row(
    tx: &Transaction,
    table: &Table,
    key: &[Value],
    fetch: Vec<(usize, Fetch)>,
) -> Result<Option<Row>> {
    let (viewer, prefix) = (Viewer::new(tx, table, fetch), layout::partition(&table.0, key));
    tx.prefetch(|reads| {
        prefetch::row(table, &prefix, &layout::header(table, &prefix, key), &viewer.fetch, reads)
    });
    if table.clustering().is_empty() {
        // The partition is this one header.
        let found = Found::get(tx, &prefix, key.to_vec())?;
        return found.map_or(Ok(None), |found| viewer.row(found, None, viewer.blank()));
    }
    let (values, row) = key.split_at(table.partition_key().len());
    let mut seeker = Seeker::new(tx, KeyRange::prefix(&prefix));
    let mut partition = Partition::open(&viewer, &mut seeker, prefix, values.to_vec())?;
    if row.len() < table.clustering().len() {
        return Ok(partition.static_row());
    }
    partition.visit(&viewer, &[Slice::under(row.to_vec())], None, false);
    partition.next_row(&viewer, &mut seeker)
}
