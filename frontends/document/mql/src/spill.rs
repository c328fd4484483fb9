//! Rows in the external sorter, which keeps what exceeds memory on disk.

use trefoil_common::sort::{self, SMALL_BYTES};
use trefoil_engine::Reservation;

use crate::pipeline::{Row, Rows};
use crate::{Context, Doc, Result};

/// Rows by rising key, with their keys.
pub(crate) type Entries = Box<dyn Iterator<Item = Result<(Vec<u8>, Row)>> + Send>;

/// A stable sort of rows by byte keys. A row is stored as its BSON, and then its score if it has one.
pub(crate) struct Sorter {
    sorter: sort::Sorter,
    encoded: Vec<u8>,
}

impl Sorter {
    /// A sorter of which only the first `limit` rows will be read.
    pub(crate) fn new(limit: usize, context: &Context) -> Self {
        let sorter = sort::Sorter::new(&context.request).limit(limit);
        Self { sorter: sorter.may_spill(context.allow_disk_use), encoded: Vec::new() }
    }

    /// False if a row with this key would fall beyond the limit.
    pub(crate) fn wants(&self, key: &[u8]) -> bool {
        self.sorter.wants(key)
    }

    /// Adds bytes that will be read as [such](Sorted::encoded), or that were read so from another sorter of rows.
    pub(crate) fn push_encoded(&mut self, key: &[u8], encoded: &[u8]) -> Result<()> {
        self.sorter.push(key, encoded).map_err(crate::context::without_disk)
    }

    pub(crate) fn push(&mut self, key: &[u8], row: &Row) -> Result<()> {
        if !self.sorter.wants(key) {
            return Ok(());
        }
        self.encoded.clear();
        row.doc.write_to(&mut self.encoded);
        self.encoded.extend(row.score.iter().flat_map(|score| score.to_le_bytes()));
        self.encoded.push(row.score.is_some().into());
        self.sorter.push(key, &self.encoded).map_err(crate::context::without_disk)
    }

    pub(crate) fn finish(self) -> Result<Sorted> {
        Ok(Sorted(self.sorter.finish()?))
    }
}

/// Rows that can be read several times.
pub(crate) struct Sorted(sort::Sorted);

impl Sorted {
    /// Keeps `rows` in their order.
    pub(crate) fn unchanged(rows: Rows, context: &Context) -> Result<Self> {
        let mut sorter = Sorter::new(usize::MAX, context);
        for row in rows {
            sorter.push(&[], &row?)?;
        }
        sorter.finish()
    }

    /// The entries as they are stored.
    pub(crate) fn encoded(&self) -> Result<sort::Entries> {
        Ok(self.0.entries()?)
    }

    pub(crate) fn entries(&self) -> Result<Entries> {
        Ok(Box::new(self.0.entries()?.map(|entry| {
            let (key, mut encoded) = entry?;
            let mut score = None;
            if encoded.pop() == Some(1) {
                score = encoded.last_chunk().copied().map(f64::from_le_bytes);
                encoded.truncate(encoded.len() - size_of::<f64>());
            }
            Ok((key, Row { doc: Doc::from_trusted(encoded.into()), score }))
        })))
    }

    pub(crate) fn rows(&self) -> Result<Rows> {
        Ok(Box::new(self.entries()?.map(|entry| entry.map(|(_, row)| row))))
    }
}

/// Documents that are made before they are asked for. All but a few wait on disk.
pub struct Spool(Sorter);

impl Spool {
    /// An empty spool that works for the request of `context`.
    pub fn new(context: &Context) -> Self {
        Self(Sorter::new(usize::MAX, context))
    }

    /// Adds a document.
    pub fn push(&mut self, doc: Doc) -> Result<()> {
        self.0.push(&[], &doc.into())
    }

    /// The documents, in the order they came.
    pub fn finish(self) -> Result<Rows> {
        self.0.finish()?.rows()
    }
}

/// Keeps `memory` reserved for as long as the rows that it stands for.
pub(crate) fn holding(rows: Rows, memory: Reservation) -> Rows {
    Box::new(rows.inspect(move |_| _ = memory.bytes()))
}

/// As [`holding`], but many rows go to disk, where a cursor that nobody reads takes no memory from others.
pub(crate) fn set_aside(rows: Rows, memory: Reservation, context: &Context) -> Result<Rows> {
    let is_large = memory.bytes() > SMALL_BYTES;
    let rows = holding(rows, memory);
    if is_large && context.allow_disk_use {
        Sorted::unchanged(rows, context)?.rows()
    } else {
        Ok(rows)
    }
}
