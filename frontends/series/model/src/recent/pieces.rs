//! What the pages of a stack hold of one column. It stays encoded, since a query may hold a million columns.

use super::page::Times;
use crate::chunk::short;
use crate::encoding::{Damaged, Reader, Writer};
use crate::{Block, FieldType, TimeRange};

#[derive(Default)]
pub(crate) struct Pieces {
    /// From the first point to the last, exactly.
    pub(crate) extent: Option<TimeRange>,
    count: usize,
    /// `origin | unit | times | values` of each, oldest first.
    bytes: Vec<u8>,
}

impl Pieces {
    pub(super) fn push(&mut self, times: &Times, values: &[u8]) {
        let extent = times.extent();
        self.extent = Some(self.extent.map_or(extent, |so_far| so_far.hull(extent)));
        self.count += times.count;
        self.bytes.reserve(64);
        self.bytes.extend_from_slice(&times.origin.to_le_bytes());
        self.bytes.put_unsigned(times.unit);
        self.bytes.extend_from_slice(times.encoded);
        self.bytes.extend_from_slice(values);
    }

    pub(crate) fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity()
    }

    pub(crate) fn decode(&self, field_type: FieldType) -> Result<Block, Damaged> {
        let (mut reader, mut block) = (Reader(&self.bytes), Block::new(field_type));
        block.reserve(self.count);
        while let Some((origin, rest)) = reader.0.split_first_chunk() {
            reader = Reader(rest);
            let unit = reader.unsigned()?;
            let times = Times::read(&mut reader, i64::from_le_bytes(*origin), unit)?;
            times.decode(&mut block.times)?;
            short::read(&mut reader, times.count, &mut block.values)?;
        }
        block.settle();
        Ok(block)
    }
}
