//! Reading a bucket: folded series merged with staged ones, under one snapshot.

mod aggregate;
mod chunks;
mod column;
mod listing;
mod records;
mod upcoming;
mod walks;

use std::collections::btree_map;
use std::iter::Peekable;
use std::sync::Arc;

pub use aggregate::{Aggregate, WindowValue};
pub(crate) use chunks::Chunks;
pub use column::{Blocks, Column};
pub(crate) use records::{
    Records, declared_measurements, record_by_id, records_by_ids, skip_group, through_next_part,
};
use trefoil_engine::rights::Right;
use trefoil_engine::{Key, Lookahead, Transaction};

use self::column::Layers;
use self::upcoming::Upcoming;
use self::walks::Walks;
use crate::layout::{Keys, SeriesRecord};
use crate::recent::Stacks;
use crate::staged::{ByTag, Field, Staged};
use crate::{Bucket, Predicate, Result, SeriesKey, Snapshot, TimeRange, TimeSeries};

/// One bucket in one snapshot. Cheap to clone.
#[derive(Clone)]
pub struct Reader {
    tx: Transaction,
    keys: Keys,
    retained: TimeRange,
    staged: Arc<Staged>,
    staged_by_tag: Option<Arc<ByTag>>,
    stacks: Arc<Stacks>,
}

/// A series, and those of its fields that a scan asked for.
#[non_exhaustive]
pub struct Series {
    /// Its measurement and tags.
    pub key: SeriesKey,
    /// At least one, sorted by field. One may turn out to have no point in the range.
    pub columns: Vec<Column>,
}

impl Snapshot {
    /// Opens `bucket` for reading. Points past its retention are hidden.
    pub fn read(&self, bucket: &Bucket) -> Result<Reader> {
        Reader::new(
            &self.tx,
            bucket.keys(),
            self.bucket_to(Right::Read, bucket.id)?.retained(self.now()),
        )
    }
}

impl Reader {
    pub(crate) fn new(tx: &Transaction, keys: Keys, retained: TimeRange) -> Result<Self> {
        Ok(Self {
            tx: tx.clone(),
            keys,
            retained,
            staged: TimeSeries::read_queue(tx, keys)?,
            staged_by_tag: None,
            stacks: Arc::default(),
        })
    }

    /// The same reader, made ready for many scans that each name a tag's value. Otherwise each
    /// scan tests every series that is not folded yet.
    #[must_use]
    pub fn for_many_scans(&self) -> Self {
        Self { staged_by_tag: Some(ByTag::new(&self.staged).into()), ..self.clone() }
    }

    /// The series and fields that `predicate` holds for, limited to `range`, by measurement and then
    /// tags. No point is read until a column is asked for some.
    ///
    /// Series whose tags agree for hundreds of bytes come in a fixed order that may not be theirs.
    pub fn scan(&self, range: TimeRange, predicate: &Predicate) -> Result<Scan> {
        self.scan_from(&[], range, predicate)
    }

    fn scan_from(&self, start: &[u8], range: TimeRange, predicate: &Predicate) -> Result<Scan> {
        let selection = self.select(range, predicate)?;
        let folded = Records::select(&self.tx, self.keys, predicate)?.starting_at(start).peekable();
        let mut staged = self.staged.select(
            self.keys,
            selection.range,
            predicate,
            self.staged_by_tag.as_deref(),
        );
        staged.retain(|key, _| **key >= *start);
        let merge = Merge { folded, staged: staged.into_iter().peekable(), selection };
        Ok(Scan {
            merge,
            ahead: Lookahead::new(&self.tx),
            predicate: predicate.clone(),
            tx: self.tx.clone(),
        })
    }

    fn select(&self, range: TimeRange, predicate: &Predicate) -> Result<Arc<Selection>> {
        let range = range.intersect(self.retained);
        let partitions = self.keys.read_partitions(&self.tx, range)?;
        let upcoming = || Arc::new(Upcoming::new(self.keys, range, &partitions));
        Ok(Arc::new(Selection {
            upcoming: self.tx.engine().is_shared().then(upcoming),
            reader: self.clone(),
            range,
            of_fields: predicate.of_fields(),
            partitions,
            walks: Arc::default(),
        }))
    }
}

/// What the columns of one scan share.
struct Selection {
    reader: Reader,
    range: TimeRange,
    /// Chooses among the fields of a series that has been found.
    of_fields: Predicate,
    partitions: Vec<TimeRange>,
    walks: Arc<Walks>,
    /// Takes the place of the walks on a shared store.
    upcoming: Option<Arc<Upcoming>>,
}

impl Selection {
    /// Puts the folded and staged halves of a series together. `None` if no field is wanted. The record must have
    /// only columns that are.
    fn series(
        self: &Arc<Self>,
        folded: Option<SeriesRecord>,
        staged: Option<usize>,
    ) -> Result<Option<Series>> {
        let key = match (&folded, staged) {
            (Some(record), _) => record.key.clone(),
            (None, Some(series)) => SeriesKey::from_stored(self.reader.staged.name(series)),
            (None, None) => return Ok(None),
        };
        let mut fields = Vec::new();
        let is_wanted = |field: &str| self.of_fields.holds(&key, field);
        if let Some(record) = folded {
            for column in record.columns.into_iter().filter(|it| it.extent.overlaps(self.range)) {
                self.upcoming.iter().for_each(|upcoming| upcoming.add(record.id, &column));
                let field = (column.field.clone(), column.field_type);
                fields.push((
                    field,
                    Layers { folded: Some((record.id, column)), ..Layers::default() },
                ));
            }
            let Reader { tx, keys, stacks, .. } = &self.reader;
            let stack = stacks.of(tx, *keys, record.id)?;
            for (field, pieces) in stack.pieces(record.id, self.range, is_wanted)? {
                layers_of(&mut fields, field).recent = Some(pieces.into());
            }
        }
        for (field, mut block) in staged
            .map(|series| self.reader.staged.columns(series, self.range, is_wanted))
            .transpose()?
            .unwrap_or_default()
        {
            block.clip(self.range);
            if !block.is_empty() {
                layers_of(&mut fields, &field).staged = Some(block.into());
            }
        }
        let mut columns = Vec::with_capacity(fields.len());
        for (field, layers) in fields {
            columns.extend(Column::new(self, &key, field, layers)?);
        }
        Ok((!columns.is_empty()).then_some(Series { key, columns }))
    }
}

/// Those of `field` in a list sorted by field, to which it is added if it is new.
fn layers_of<'a>(fields: &'a mut Vec<(Field, Layers)>, field: &Field) -> &'a mut Layers {
    let place = fields.binary_search_by(|(known, _)| known.cmp(field)).unwrap_or_else(|place| {
        fields.insert(place, (field.clone(), Layers::default()));
        place
    });
    &mut fields[place].1
}

/// The series of a [`Reader::scan`].
pub struct Scan {
    merge: Merge,
    /// Series that are made early list their columns as [upcoming](Upcoming).
    ahead: Lookahead<Series>,
    predicate: Predicate,
    tx: Transaction,
}

impl Scan {
    /// Lets it pass over the series that have the measurement and the first tag key of `latest`, which it has just given.
    /// None of those has a lesser value of that tag.
    pub fn skip_first_tag(&mut self, latest: &SeriesKey) -> Result<()> {
        let Selection { reader, range, .. } = &*self.merge.selection;
        if let Some(start) = reader.keys.past_first_tag(latest) {
            *self = reader.scan_from(&start, *range, &self.predicate)?;
        }
        Ok(())
    }
}

struct Merge {
    selection: Arc<Selection>,
    folded: Peekable<Records>,
    staged: Peekable<btree_map::IntoIter<Key, usize>>,
}

impl Merge {
    fn advance(&mut self) -> Result<Option<Series>> {
        loop {
            let staged_key = self.staged.peek().map(|(key, _)| key);
            let comes_first = |next: &Result<(Key, _)>| {
                next.as_ref().map_or(true, |(key, _)| staged_key.is_none_or(|it| key <= it))
            };
            let folded = self.folded.next_if(comes_first).transpose()?;
            let staged = self.staged.next_if(|(key, _)| {
                folded.as_ref().is_none_or(|(folded_key, _)| folded_key == key)
            });
            if folded.is_none() && staged.is_none() {
                return Ok(None);
            }
            if let Some(series) =
                self.selection.series(folded.map(|it| it.1), staged.map(|it| it.1))?
            {
                return Ok(Some(series));
            }
        }
    }
}

impl Iterator for Scan {
    type Item = Result<Series>;

    fn next(&mut self) -> Option<Self::Item> {
        self.ahead.next(&self.tx, || self.merge.advance(), |_, _| ()).transpose()
    }
}
