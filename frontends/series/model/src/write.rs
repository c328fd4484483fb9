//! A write: check types and ages, then stage the batch in the caller's transaction.

use std::collections::hash_map::Entry;
use std::fmt;

use foldhash::{HashMap, HashSet};
use trefoil_engine::rights::Right;
use trefoil_engine::{Direction, KeyRange, Transaction, queue};

use crate::batch::{NOW, Row, Shape};
use crate::changes::{self, Kind};
use crate::layout::{FieldRecord, Keys};
use crate::time::{SECOND, format_time};
use crate::{Batch, Bucket, Error, FieldType, Result, Snapshot, Store, TimeRange, fold, staged};

/// One step of folding must hold a string together with its series' record, which lists the fields.
const MAX_STRING_BYTES: usize = 32 << 20;
const MAX_FIELD_LIST_BYTES: usize = 24 << 20;
/// The most that a field takes in a record beside its name.
const FIELD_OVERHEAD_BYTES: usize = 32;
/// A writer that adds more than this to a measurement's fields conflicts with others that add some.
const UNGUARDED_FIELD_BYTES: usize = 64 << 10;

/// The points of a batch that a bucket would not take.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{cause}")]
#[non_exhaustive]
pub struct Rejection {
    /// How many there are.
    pub dropped: usize,
    /// The line of the first, or its place among the points pushed; from 1.
    pub line: usize,
    /// What is wrong with the first.
    pub cause: RejectionCause,
}

/// Why a bucket would not take a point.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum RejectionCause {
    /// A field already has another type in the measurement.
    TypeConflict { measurement: String, field: String, given: FieldType, existing: FieldType },
    /// `time` is before the start of `retained`.
    Expired { time: i64, retained: TimeRange },
    /// With the point's new fields, the measurement's would take more than `limit_bytes` to list.
    TooManyFields { measurement: String, limit_bytes: usize },
}

impl fmt::Display for RejectionCause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TypeConflict { measurement, field, given, existing } => write!(
                out,
                "field type conflict: input field {field:?} on measurement {measurement:?} is type {given}, already exists as type {existing}"
            ),
            Self::TooManyFields { measurement, limit_bytes } => write!(
                out,
                "the fields of measurement {measurement:?} would pass the limit of {} MiB, counting each name and {FIELD_OVERHEAD_BYTES} bytes",
                limit_bytes >> 20
            ),
            Self::Expired { time, retained } => {
                let (when, oldest) = (format_time(*time), format_time(retained.start));
                write!(out, "points beyond retention policy: {when} is before {oldest}")?;
                let units = [
                    (1_000, "microseconds", "us"),
                    (1_000_000, "milliseconds", "ms"),
                    (SECOND, "seconds", "s"),
                ];
                let fits = |(scale, ..): &(i64, _, _)| {
                    time.checked_mul(*scale).is_some_and(|time| retained.contains(time))
                };
                match units.into_iter().find(fits) {
                    Some((_, unit, precision)) => {
                        write!(out, "; if {time} is in {unit}, write with precision {precision}")
                    }
                    None => Ok(()),
                }
            }
        }
    }
}

impl Store {
    /// Writes every point, or none if one is rejected.
    pub fn write(&self, bucket: &Bucket, batch: &Batch) -> Result<()> {
        fold::keep_up_with(&self.scope, bucket.id)?;
        self.statement(|snapshot| {
            stage(snapshot, bucket, batch)?.map_or(Ok(()), |rejection| Err(rejection.into()))
        })
    }
}

pub(crate) fn stage(
    snapshot: &Snapshot,
    bucket: &Bucket,
    batch: &Batch,
) -> Result<Option<Rejection>> {
    // Read again, so that the write conflicts with a drop or a change of retention.
    let bucket = snapshot.bucket_to(Right::Write, bucket.id)?;
    if let Some(text) = batch.strings.iter().find(|text| text.len() > MAX_STRING_BYTES) {
        return Err(Error::Invalid(format!(
            "a string field has {} bytes; the limit is {MAX_STRING_BYTES}",
            text.len()
        )));
    }
    let retained = bucket.retained(snapshot.now());
    let now = TimeRange::window(snapshot.now(), batch.precision.nanoseconds(), 0).start;
    let mut types = FieldTypes {
        tx: &snapshot.tx,
        keys: bucket.keys(),
        known: HashMap::default(),
        lists: HashMap::default(),
    };
    snapshot.tx.prefetch(|reads| {
        let mut met = HashSet::default();
        for Shape { measurement, fields, .. } in &batch.shapes {
            for (field, _) in fields.iter().filter(|(field, _)| met.insert((measurement, field))) {
                reads.key(&bucket.keys().field(measurement, field));
            }
        }
    });
    let mut verdicts: Vec<Option<Option<RejectionCause>>> = vec![None; batch.shapes.len()];
    let (mut rows, mut rejection) = (Vec::with_capacity(batch.len()), None);
    for &row in &batch.rows {
        let time = if row.time == NOW { now } else { row.time };
        let expired =
            (!retained.contains(time)).then_some(RejectionCause::Expired { time, retained });
        let cause = match &mut verdicts[row.shape] {
            _ if expired.is_some() => &expired,
            Some(verdict) => verdict,
            unknown => unknown.insert(types.admit(&batch.shapes[row.shape])?),
        };
        match cause {
            None => rows.push(Row { time, ..row }),
            Some(cause) => {
                rejection
                    .get_or_insert_with(|| Rejection {
                        dropped: 0,
                        line: row.line,
                        cause: cause.clone(),
                    })
                    .dropped += 1;
            }
        }
    }
    for rows in staged::cut(batch, &group_by_series(&rows, batch.series.len())) {
        let (entry, weight) = staged::encode_points(batch, rows);
        fold::announce(&snapshot.tx, bucket.id, weight, batch.len() / batch.series.len());
        changes::record(snapshot, &bucket, Kind::Write, &entry)?;
        queue::append(&snapshot.tx, bucket.id.0, entry)?;
    }
    Ok(rejection)
}

/// A counting sort, which keeps the order of each series' rows.
fn group_by_series(rows: &[Row], series_count: usize) -> Vec<Row> {
    let mut places = vec![0; series_count];
    rows.iter().for_each(|row| places[row.series] += 1);
    let mut total = 0;
    for place in &mut places {
        total += std::mem::replace(place, total);
    }
    let mut grouped = rows.to_vec();
    for row in rows {
        grouped[places[row.series]] = *row;
        places[row.series] += 1;
    }
    grouped
}

/// The types of the fields that a batch has met.
struct FieldTypes<'a> {
    tx: &'a Transaction,
    keys: Keys,
    known: HashMap<(&'a str, &'a str), Option<FieldType>>,
    /// For each measurement that gets new fields, the size of its list of fields as stored, and what is added.
    lists: HashMap<&'a str, (usize, usize)>,
}

impl<'a> FieldTypes<'a> {
    /// Records the new fields of `shape`, unless one of its fields conflicts. Two transactions that
    /// bring one new field write the same key, so only one type can win.
    fn admit(&mut self, shape: &'a Shape) -> Result<Option<RejectionCause>> {
        let measurement = shape.measurement.as_str();
        let mut new: HashMap<&str, FieldType> = HashMap::default();
        for (field, given) in &shape.fields {
            let existing = self
                .look_up(measurement, field)?
                .unwrap_or_else(|| *new.entry(field).or_insert(*given));
            if existing != *given {
                let (measurement, field) = (measurement.into(), field.clone());
                return Ok(Some(RejectionCause::TypeConflict {
                    measurement,
                    field,
                    given: *given,
                    existing,
                }));
            }
        }
        let new_bytes = new.keys().map(|field| field.len() + FIELD_OVERHEAD_BYTES).sum();
        if new_bytes > 0 && !self.lengthen_list(measurement, new_bytes)? {
            let (measurement, limit_bytes) = (measurement.into(), MAX_FIELD_LIST_BYTES);
            return Ok(Some(RejectionCause::TooManyFields { measurement, limit_bytes }));
        }
        for (field, field_type) in new {
            self.tx.put(
                &self.keys.field(measurement, field),
                FieldRecord { measurement, field, field_type }.encode(),
            )?;
            self.known.insert((measurement, field), Some(field_type));
        }
        Ok(None)
    }

    /// False if the measurement's list of fields has no room for `bytes` more.
    fn lengthen_list(&mut self, measurement: &'a str, bytes: usize) -> Result<bool> {
        let fields = KeyRange::prefix(&self.keys.fields().with(measurement));
        let (stored, added) = match self.lists.entry(measurement) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let (mut records, mut stored) = (self.tx.scan(&fields, Direction::Ascending)?, 0);
                while let Some((_, record)) = records.next()? {
                    stored += FieldRecord::decode(record)?.field.len() + FIELD_OVERHEAD_BYTES;
                }
                unknown.insert((stored, 0))
            }
        };
        if *stored + *added + bytes > MAX_FIELD_LIST_BYTES {
            return Ok(false);
        }
        *added += bytes;
        if *added > UNGUARDED_FIELD_BYTES {
            self.tx.guard_range(&fields);
        }
        Ok(true)
    }

    fn look_up(&mut self, measurement: &'a str, field: &'a str) -> Result<Option<FieldType>> {
        if let Some(&known) = self.known.get(&(measurement, field)) {
            return Ok(known);
        }
        let key = self.keys.field(measurement, field);
        // A delete may forget the field meanwhile.
        self.tx.guard(&key);
        let stored = self
            .tx
            .get(&key)?
            .map(|bytes| FieldRecord::decode(&bytes).map(|record| record.field_type))
            .transpose()?;
        self.known.insert((measurement, field), stored);
        Ok(stored)
    }
}
