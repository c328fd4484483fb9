//! What time series add to the change feed.
//!
//! ```text
//! event:  version | kind | organization's name | bucket's name | the rest
//! ```
//!
//! The rest is the entry that the write or delete staged, or the new name of the bucket.

use trefoil_engine::feed::{self, Event};
use trefoil_engine::{Bytes, Error as EngineError};

use crate::encoding::{Damaged, Reader, Writer};
use crate::staged::{self, Deletion};
use crate::{
    Bucket, Error, FRONT_END, FieldValue, Predicate, Result, SeriesKey, Snapshot, TimeRange,
};

const VERSION: u8 = 1;
const UNKNOWN: Damaged = Damaged("a change to a bucket is of an unknown kind");

/// As stored.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Write = 1,
    Delete = 2,
    Expire = 3,
    Rename = 4,
    Drop = 5,
}

/// One change to a bucket.
#[derive(Debug, Clone)]
pub struct Change {
    /// The name that its organization had.
    pub organization: String,
    /// The name that it had.
    pub bucket: String,
    /// What happened.
    pub operation: Operation,
}

/// What happened to a bucket.
#[derive(Debug, Clone)]
pub enum Operation {
    /// Points were written.
    Write(Written),
    /// The points in a range that the predicate holds for were deleted.
    Delete(TimeRange, Predicate),
    /// Retention dropped all points in a range.
    Expire(TimeRange),
    /// It took this name.
    Rename(String),
    /// It was dropped.
    Drop,
}

/// Some of the points of one write, still compressed.
#[derive(Debug, Clone)]
pub struct Written(Bytes);

/// One point of a write.
#[derive(Debug, Clone)]
pub struct WrittenPoint {
    /// Its measurement and tags.
    pub series: SeriesKey,
    /// In nanoseconds.
    pub time: i64,
    /// In the order given.
    pub fields: Vec<(String, FieldValue)>,
}

impl Written {
    /// The points, series by series, and in the order given within each.
    pub fn points(&self) -> Result<Vec<WrittenPoint>> {
        Ok(staged::decode_points(&self.0)?)
    }
}

impl Change {
    /// `None` for an event of another model.
    pub fn decode(event: &Event) -> trefoil_engine::Result<Option<Self>> {
        let is_own = event.place.first().is_some_and(|model| model == FRONT_END);
        is_own.then(|| Self::read(&event.body)).transpose().map_err(Error::into_engine)
    }

    fn read(body: &Bytes) -> Result<Self> {
        let mut reader = Reader(body);
        let (version, kind) = (reader.byte()?, reader.byte()?);
        let (organization, bucket) = (reader.text()?.to_owned(), reader.text()?.to_owned());
        let deletion = || -> Result<Deletion> { Ok(Deletion::decode(reader.0)?.ok_or(UNKNOWN)?) };
        let kinds = [Kind::Write, Kind::Delete, Kind::Expire, Kind::Rename, Kind::Drop];
        let kind = kinds.into_iter().find(|&known| version == VERSION && known as u8 == kind);
        let operation = match kind.ok_or(UNKNOWN)? {
            Kind::Write => Operation::Write(Written(body.slice_ref(reader.0))),
            Kind::Delete => deletion().map(|it| Operation::Delete(it.range, it.predicate))?,
            Kind::Expire => Operation::Expire(deletion()?.range),
            Kind::Rename => {
                Operation::Rename(str::from_utf8(reader.0).map_err(EngineError::damaged)?.into())
            }
            Kind::Drop => Operation::Drop,
        };
        Ok(Self { organization, bucket, operation })
    }
}

pub(crate) fn record(snapshot: &Snapshot, bucket: &Bucket, kind: Kind, rest: &[u8]) -> Result<()> {
    Ok(feed::record(&snapshot.tx, || {
        let owner = snapshot.owner_of(bucket).map_err(Error::into_engine)?;
        let mut body = vec![VERSION, kind as u8];
        body.put_bytes(owner.name.as_bytes());
        body.put_bytes(bucket.name.as_bytes());
        body.extend_from_slice(rest);
        Ok(Event { place: bucket.place().into(), body: body.into() })
    })?)
}
