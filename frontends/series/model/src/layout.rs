//! Every key of a bucket, and what its value holds.
//!
//! | Family  | Tuple                                       | Value                           | Written by |
//! |---------|---------------------------------------------|---------------------------------|------------|
//! | queue   | position                                    | staged points, or a delete      | callers    |
//! | catalog | measurement, field                          | the field's type                | callers    |
//! | record  | measurement, tags                           | series id; each column's extent | folding    |
//! | index   | series id                                   | the record's key                | folding    |
//! | index   | measurement, tag key, tag value, series id  |                                 | folding    |
//! | state   | `"partition"`, start                        | stop                            | folding    |
//! | state   | `"next series"`                             | the next series id              | folding    |
//! | state   | `"rounds"`                                  | how often the queue was folded  | folding    |
//! | state   | `"recent"`, group, position                 | a page of the group's points    | folding    |
//! | chunk   | partition, series id, column, last time     | compressed times and values     | folding    |
//!
//! The chunks of a column never overlap, and none crosses a partition's edge. They are keyed by
//! their *last* time, so the first key at or after some time is the chunk that holds it.

use std::ops::Bound;
use std::sync::Arc;

use trefoil_engine::{Direction, Family, Key, KeyRange, ObjectId, Part, Transaction, key};

use crate::chunk::Chunk;
use crate::encoding::{Damaged, Reader, Writer};
use crate::recent::{Page, Stack};
use crate::time::format_time;
use crate::{FieldType, Result, SeriesKey, TimeRange, staged};

const FORMAT: u8 = 1;
/// Tags are spread over parts this long, so that series sort by far more than one part's prefix.
const TAG_PART_BYTES: usize = 192;

/// Builds the keys of one bucket.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Keys(pub(crate) ObjectId);

impl Keys {
    pub(crate) fn fields(self) -> Key {
        Key::new(self.0, Family::CATALOG)
    }

    pub(crate) fn field(self, measurement: &str, field: &str) -> Key {
        self.fields().with(measurement).with(field)
    }

    pub(crate) fn records(self) -> Key {
        Key::new(self.0, Family::RECORD)
    }

    pub(crate) fn record(self, series: &str) -> Key {
        let (measurement, tags) = series.split_once('\0').unwrap_or((series, ""));
        let mut rest = tags.as_bytes();
        let mut key = self.records().with(measurement);
        for length in [TAG_PART_BYTES, TAG_PART_BYTES, usize::MAX] {
            let part;
            (part, rest) = rest.split_at(length.min(rest.len()));
            if !part.is_empty() {
                key = key.with(part);
            }
        }
        key
    }

    /// What the keys sort before whose series have the measurement and the first tag key of `series`. `None` if it has no tag,
    /// or one too long to sort by.
    pub(crate) fn past_first_tag(self, series: &SeriesKey) -> Option<Key> {
        let (key, value) = series.tags().next()?;
        let is_short = key.len() + value.len() + 2 < TAG_PART_BYTES;
        is_short.then(|| self.record(&format!("{}\0{key}\u{1}", series.measurement())))
    }

    pub(crate) fn series_id(self, id: u64) -> Key {
        Key::new(self.0, Family::INDEX).with(id)
    }

    pub(crate) fn tags(self, measurement: &str) -> Key {
        Key::new(self.0, Family::INDEX).with(measurement)
    }

    /// All the index entries of a series.
    pub(crate) fn tag_entries(self, series: &SeriesKey, id: u64) -> impl Iterator<Item = Key> {
        series
            .tags()
            .map(move |(key, value)| self.tags(series.measurement()).with(key).with(value).with(id))
    }

    pub(crate) fn next_series(self) -> Key {
        Key::new(self.0, Family::STATE).with("next series")
    }

    pub(crate) fn read_next_series(self, tx: &Transaction) -> Result<u64> {
        Ok(tx.get(&self.next_series())?.map_or(Ok(0), |stored| Reader(&stored).signed())? as u64)
    }

    pub(crate) fn pages(self) -> Key {
        Key::new(self.0, Family::STATE).with("recent")
    }

    /// A stack's positions count from 0, at the bottom.
    pub(crate) fn page(self, group: u64, position: u64) -> Key {
        self.pages().with(group).with(position)
    }

    pub(crate) fn rounds(self) -> Key {
        Key::new(self.0, Family::STATE).with("rounds")
    }

    pub(crate) fn read_rounds(self, tx: &Transaction) -> Result<i64> {
        Ok(tx.get(&self.rounds())?.map_or(Ok(0), |stored| Reader(&stored).signed())?)
    }

    pub(crate) fn partitions(self) -> Key {
        Key::new(self.0, Family::STATE).with("partition")
    }

    /// The partitions that overlap `range`, in order.
    pub(crate) fn read_partitions(
        self,
        tx: &Transaction,
        range: TimeRange,
    ) -> Result<Vec<TimeRange>> {
        let mut entries =
            tx.scan(&times_before(&self.partitions(), range.stop), Direction::Descending)?;
        let mut partitions = Vec::new();
        while let Some((key, value)) = entries.next()? {
            let partition = decode_partition(key, value)?;
            if partition.stop <= range.start {
                break;
            }
            partitions.push(partition);
        }
        partitions.reverse();
        Ok(partitions)
    }

    /// What the keys of a column's chunks in one partition begin with.
    pub(crate) fn chunks(self, partition: TimeRange, series: u64, column: u64) -> Key {
        self.chunks_of(partition).with(series).with(column)
    }

    /// What the keys of all chunks in one partition begin with.
    pub(crate) fn chunks_of(self, partition: TimeRange) -> Key {
        // Partitions start on whole hours, except the one cut short by the beginning of time.
        Key::new(self.0, Family::CHUNK).with(partition.start.div_euclid(crate::time::HOUR))
    }
}

/// The keys that continue `prefix` with `time` or a later one.
pub(crate) fn times_from(prefix: &Key, time: i64) -> KeyRange {
    KeyRange::between(
        prefix,
        Bound::Included(Part::Int(time)),
        Bound::Unbounded,
        Direction::Ascending,
    )
}

/// The keys that continue `prefix` with a time before `time`.
pub(crate) fn times_before(prefix: &Key, time: i64) -> KeyRange {
    KeyRange::between(
        prefix,
        Bound::Unbounded,
        Bound::Excluded(Part::Int(time)),
        Direction::Ascending,
    )
}

pub(crate) fn encode_number(number: i64) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_signed(number);
    out
}

pub(crate) fn decode_partition(key: &[u8], value: &[u8]) -> Result<TimeRange> {
    let mut parts = key::decode(key)?.parts;
    parts.text()?;
    Ok(TimeRange::new(parts.int()?, Reader(value).signed()?))
}

/// A page's group and position.
pub(crate) fn decode_page_key(key: &[u8]) -> Result<(u64, u64)> {
    let mut parts = key::decode(key)?.parts;
    parts.text()?;
    Ok((parts.uint()?, parts.uint()?))
}

fn versioned(bytes: &[u8]) -> Result<Reader<'_>, Damaged> {
    let mut reader = Reader(bytes);
    if reader.byte()? == FORMAT {
        Ok(reader)
    } else {
        Err(Damaged("a record has an unknown format"))
    }
}

/// A field's type. The names are repeated because a key shortens long ones.
pub(crate) struct FieldRecord<'a> {
    pub(crate) measurement: &'a str,
    pub(crate) field: &'a str,
    pub(crate) field_type: FieldType,
}

impl<'a> FieldRecord<'a> {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = vec![FORMAT, self.field_type as u8];
        out.put_bytes(self.measurement.as_bytes());
        out.put_bytes(self.field.as_bytes());
        out
    }

    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Self, Damaged> {
        let mut reader = versioned(bytes)?;
        let field_type = FieldType::from_tag(reader.byte()?)?;
        Ok(Self { field_type, measurement: reader.text()?, field: reader.text()? })
    }
}

/// What has been folded of one series.
#[derive(Debug, Clone)]
pub(crate) struct SeriesRecord {
    pub(crate) key: SeriesKey,
    pub(crate) id: u64,
    /// Those that have chunks, sorted by field, then type.
    pub(crate) columns: Vec<ColumnRecord>,
}

#[derive(Debug, Clone)]
pub(crate) struct ColumnRecord {
    pub(crate) field: Arc<str>,
    pub(crate) field_type: FieldType,
    /// Stands for the field in the keys of its chunks.
    pub(crate) number: u64,
    /// From the first point of its chunks to the last, exactly.
    pub(crate) extent: TimeRange,
}

impl SeriesRecord {
    /// Where a column is, or else where it belongs.
    pub(crate) fn position_of(&self, field: &str, field_type: FieldType) -> Result<usize, usize> {
        self.columns.binary_search_by(|it| (&*it.field, it.field_type).cmp(&(field, field_type)))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = vec![FORMAT];
        out.put_bytes(self.key.as_str().as_bytes());
        out.put_unsigned(self.id);
        // The fields of a series mostly begin and end together.
        let mut previous = TimeRange::new(0, 0);
        for column in &self.columns {
            out.put_bytes(column.field.as_bytes());
            out.push(column.field_type as u8);
            out.put_unsigned(column.number);
            out.put_signed(column.extent.start.wrapping_sub(previous.start));
            out.put_signed(column.extent.stop.wrapping_sub(previous.stop));
            previous = column.extent;
        }
        out
    }

    /// Just the series key, so that a scan can pass over a record without allocating.
    pub(crate) fn peek_key(bytes: &[u8]) -> Result<&str, Damaged> {
        versioned(bytes)?.text()
    }

    /// Just the series key, unchecked, and the id.
    pub(crate) fn peek(bytes: &[u8]) -> Result<(&[u8], u64), Damaged> {
        let mut reader = versioned(bytes)?;
        Ok((reader.bytes()?, reader.unsigned()?))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        Self::decode_some(bytes, &mut Vec::new(), |_, _| true)
    }

    /// With only the columns whose series and field are wanted. `fields` are those of earlier records, by position,
    /// which most share.
    pub(crate) fn decode_some(
        bytes: &[u8],
        fields: &mut Vec<Arc<str>>,
        is_wanted: impl Fn(&SeriesKey, &str) -> bool,
    ) -> Result<Self, Damaged> {
        let mut reader = versioned(bytes)?;
        let (key, id) = (SeriesKey::from_stored(reader.text()?), reader.unsigned()?);
        let (mut columns, mut extent, mut position) = (Vec::new(), TimeRange::new(0, 0), 0);
        while !reader.is_empty() {
            let mut at_name = Reader(reader.0);
            let name = reader.bytes()?;
            if fields.get(position).is_none_or(|known| known.as_bytes() != name) {
                fields.truncate(position);
                fields.push(at_name.text()?.into());
            }
            let (field, field_type) = (&fields[position], FieldType::from_tag(reader.byte()?)?);
            let number = reader.unsigned()?;
            extent.start = extent.start.wrapping_add(reader.signed()?);
            extent.stop = extent.stop.wrapping_add(reader.signed()?);
            if is_wanted(&key, field) {
                columns.push(ColumnRecord { field: field.clone(), field_type, number, extent });
            }
            position += 1;
        }
        Ok(Self { key, id, columns })
    }
}

/// Says in one line what an entry means.
pub(crate) fn explain(key: &[u8], value: &[u8]) -> Result<String> {
    let span = |range: TimeRange| {
        format!("{} to {}", format_time(range.start), format_time(range.stop.saturating_sub(1)))
    };
    let decoded = key::decode(key)?;
    Ok(match decoded.family {
        Family::QUEUE => staged::explain(value)?,
        Family::CATALOG => {
            let FieldRecord { measurement, field, field_type } = FieldRecord::decode(value)?;
            format!("field {field} of {measurement} is {field_type}")
        }
        Family::RECORD => {
            let record = SeriesRecord::decode(value)?;
            let columns: Vec<_> =
                record.columns.iter().map(|it| format!("{} {}", it.number, it.field)).collect();
            let columns = match &columns[..] {
                [] => "no chunks".into(),
                _ => format!("columns {}", columns.join(", ")),
            };
            format!("series {} is {}, with {columns}", record.id, record.key)
        }
        Family::CHUNK => {
            let chunk = Chunk::open(value)?;
            format!("{} points, {}", chunk.count, span(chunk.extent))
        }
        Family::INDEX if value.is_empty() => "a series that has this tag".into(),
        Family::INDEX => "where this series' record is".into(),
        _ if key == &*Keys(decoded.object).next_series() => {
            format!("the next series id is {}", Reader(value).signed()?)
        }
        _ if key == &*Keys(decoded.object).rounds() => {
            format!("rounds of folding so far: {}", Reader(value).signed()?)
        }
        _ if key.starts_with(&Keys(decoded.object).pages()) => {
            let page = Page::open(value, None)?;
            let (extent, group) = (page.tally.extent, decode_page_key(key)?.0);
            let series = Stack { group, pages: vec![page] }.series().count();
            format!("recent points of {series} series, within {}", span(extent))
        }
        _ => format!("partition, {}", span(decode_partition(key, value)?)),
    })
}
