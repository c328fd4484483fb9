//! A chunk: up to [`MAX_POINTS`] consecutive points of one column, compressed.
//!
//! ```text
//! format | type | count | first time | last - first | summary, hours | times | values
//! ```
//!
//! The header is enough to place a chunk. The summary (sum, minimum, maximum, last) answers an
//! aggregate over the whole chunk without decoding it; short or non-numeric chunks have none. The sums of its [hours]
//! follow the summary where they add little.

pub(crate) mod codec;
pub(crate) mod hours;
pub(crate) mod integers;
pub(crate) mod short;
mod summary;

use std::ops::Range;

pub(crate) use hours::Hour;
pub(crate) use integers::Effort;
pub(crate) use summary::{Sum, Summary, extreme};

use crate::encoding::{Damaged, Reader, Writer};
use crate::{Block, FieldType, TimeRange};

/// Format 1 differs only in its summary.
const FORMAT: u8 = 2;
const MAX_POINTS: usize = 8192;
/// Folding stops short of that, since a late point has its whole chunk rewritten.
pub(crate) const FOLDED_POINTS: usize = 4096;
/// A chunk of strings also ends at about this much text. A longer string is a chunk of its own.
pub(crate) const MAX_TEXT_BYTES: usize = 64 << 10;
/// Fewer points are decoded about as soon as they are found, and a summary would add much to their size.
const MIN_SUMMARIZED: usize = 256;
/// The sums of its hours may add at most this part to a chunk.
const MOST_OF_HOURS: usize = 8;

#[cfg(test)]
thread_local! {
    pub(crate) static DECODED_POINTS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// An encoded chunk whose header has been read.
pub(crate) struct Chunk<'a> {
    pub(crate) count: usize,
    pub(crate) extent: TimeRange,
    pub(crate) field_type: FieldType,
    format: u8,
    summary: &'a [u8],
    body: &'a [u8],
}

impl<'a> Chunk<'a> {
    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self, Damaged> {
        let mut reader = Reader(bytes);
        let format = reader.byte()?;
        if !(1..=FORMAT).contains(&format) {
            return Err(Damaged("unknown chunk format"));
        }
        let field_type = FieldType::from_tag(reader.byte()?)?;
        let count = reader.count()?;
        if !(1..=MAX_POINTS).contains(&count) {
            return Err(Damaged("a chunk has an impossible length"));
        }
        let first = reader.time()?;
        let extent = TimeRange::inclusive(first, first.wrapping_add(reader.time()?));
        Ok(Self { count, extent, field_type, format, summary: reader.bytes()?, body: reader.0 })
    }

    /// Whether the chunk is large enough to be left as it is for good.
    pub(crate) fn is_full(&self) -> bool {
        self.count >= FOLDED_POINTS / 2 || self.body.len() >= MAX_TEXT_BYTES / 4
    }

    pub(crate) fn summary(&self) -> Result<Option<Summary>, Damaged> {
        let present = !self.summary.is_empty();
        let decode = if self.format == 1 { Summary::decode_format_1 } else { Summary::decode };
        present.then(|| decode(self.summary, self.field_type, self.extent.start)).transpose()
    }

    /// Visits its hours in order, if it lists them.
    #[inline]
    pub(crate) fn each_hour(&self, visit: impl FnMut(Hour)) -> Result<(), Damaged> {
        if self.format == 1 || self.summary.is_empty() {
            return Ok(());
        }
        match Summary::skip(self.summary, self.field_type)? {
            [] => Ok(()),
            listed => hours::decode(listed, self.field_type, self.extent, self.count, visit),
        }
    }

    /// The same chunk, if it has its column's type.
    pub(crate) fn of_type(&self, field_type: FieldType) -> Result<&Self, Damaged> {
        (self.field_type == field_type).then_some(self).ok_or(Damaged("a chunk is of another type"))
    }

    pub(crate) fn decode(&self) -> Result<Block, Damaged> {
        #[cfg(test)]
        DECODED_POINTS.set(DECODED_POINTS.get() + self.count);
        let mut reader = Reader(self.body);
        let times = codec::read_times(&mut reader, self.count, self.extent)?;
        let mut block = Block { times, ..Block::new(self.field_type) };
        codec::read_values(&mut reader, self.count, &mut block.values)?;
        Ok(block)
    }
}

/// Cuts `block` into chunks of about equal length, and gives each with the time of its last point.
pub(crate) fn encode(block: &Block) -> impl Iterator<Item = (i64, Vec<u8>)> {
    let even_length = block.len().div_ceil(block.len().div_ceil(FOLDED_POINTS).max(1));
    let mut start = 0;
    std::iter::from_fn(move || {
        let end = block.len().min(start + even_length);
        let positions = block.up_to_text(start..end, MAX_TEXT_BYTES);
        start = positions.end;
        (!positions.is_empty()).then(|| (block.times[start - 1], encode_one(block, positions)))
    })
}

pub(crate) fn encode_one(block: &Block, positions: Range<usize>) -> Vec<u8> {
    let times = &block.times[positions.clone()];
    let mut out = vec![FORMAT, block.values.field_type() as u8];
    out.put_count(times.len());
    out.put_time(times[0]);
    out.put_time(times[times.len() - 1].wrapping_sub(times[0]));
    let mut values = Vec::new();
    codec::write_values(&mut values, &block.values, positions.clone());
    let mut summary = Vec::new();
    if times.len() >= MIN_SUMMARIZED
        && let Some(whole) = Summary::of(block, positions.clone())
    {
        summary = whole.encode(times[0]);
        let decimals = codec::decimals_of(&values, block.values.field_type());
        let hours = hours::encode(block, positions, decimals);
        summary.extend(
            hours.filter(|it| it.len() * MOST_OF_HOURS <= values.len()).unwrap_or_default(),
        );
    }
    out.put_bytes(&summary);
    codec::write_times(&mut out, times);
    out.extend(values);
    out
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;
    use crate::Values;
    use crate::tests::seeded;
    use crate::time::{MAX_TIME, MIN_TIME, SECOND};

    fn any_values(count: usize) -> impl Strategy<Value = Values> {
        let decimal =
            prop_oneof![99 => (-9999..9999).prop_map(|it| f64::from(it) / 100.0), 1 => Just(-0.0)];
        prop_oneof![
            vec(any::<f64>(), count).prop_map(Values::from),
            vec(decimal, count).prop_map(Values::from),
            vec(any::<i64>(), count).prop_map(Values::from),
            vec(any::<u64>(), count).prop_map(Values::from),
            vec(any::<bool>(), count).prop_map(Values::from),
            vec("[aé]{0,5}".prop_map(std::sync::Arc::from), count).prop_map(Values::from),
        ]
    }

    fn any_block() -> impl Strategy<Value = Block> {
        let times = prop_oneof![
            btree_set(MIN_TIME..=MAX_TIME, 1..150),
            btree_set((0..200i64).prop_map(|second| second * SECOND), 1..150),
            (1..500i64).prop_map(|count| (0..count).map(|step| step * 7 - 50).collect()),
        ];
        times.prop_flat_map(|times| {
            any_values(times.len())
                .prop_map(move |values| Block { times: times.iter().copied().collect(), values })
        })
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_chunk_gives_back_its_points_and_their_summary(block in any_block()) {
            let (_, bytes) = encode(&block).next().unwrap();
            let chunk = Chunk::open(&bytes).unwrap();
            // Debug output tells -0.0 from 0.0.
            prop_assert_eq!(format!("{:?}", chunk.decode().unwrap()), format!("{block:?}"));
            if let Some(summary) = chunk.summary().unwrap() {
                let direct = Summary::of(&block, 0..block.len()).unwrap();
                prop_assert_eq!(format!("{summary:?}"), format!("{direct:?}"));
            }
        }
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn the_hours_of_any_numbers_come_back_bit_for_bit(
            start in prop_oneof![-9000 * SECOND..0, Just(MIN_TIME), Just(MAX_TIME - 39_000 * SECOND)],
            gaps in vec(prop_oneof![Just(60 * SECOND), 1..130 * SECOND], 300),
            values in any_values(300),
            decimals in 0..10_u8,
        ) {
            let times = gaps.iter().scan(start, |time, gap| Some(std::mem::replace(time, *time + gap)));
            let block = Block { times: times.collect(), values };
            let due = hours::of(&block, 0..300);
            let fits = |hour: &Hour| !matches!(hour.sum, Sum::Whole(sum) if i64::try_from(sum).is_err());
            let encoded = hours::encode(&block, 0..300, decimals);
            prop_assert_eq!(encoded.is_some(), !due.is_empty() && due.iter().all(fits));
            if let Some(bytes) = encoded {
                let (mut found, extent) = (Vec::new(), block.extent().unwrap());
                hours::decode(&bytes, block.values.field_type(), extent, 300, |it| found.push(it)).unwrap();
                prop_assert_eq!(format!("{found:?}"), format!("{due:?}"));
            }
        }
    }

    #[test]
    fn a_chunk_of_format_1_is_read_with_its_summary() {
        // Two points, at 10 and 30. The summary's sum, its least at 0 and its greatest 20 later; regular times; 1.5 and 2.5.
        let [sum, least, greatest] = [4.0, 1.5, 2.5].map(f64::to_le_bytes);
        let head = [1, FieldType::Float as u8, 2, 1, 2, 1, 4, 28];
        let body = [0, 1, 0, 30, 20, 0];
        let bytes = [&head[..], &sum, &[0, 0], &least, &[1, 4], &greatest, &body].concat();
        let chunk = Chunk::open(&bytes).unwrap();
        let block = Block { times: vec![10, 30], values: vec![1.5, 2.5].into() };
        assert_eq!(chunk.decode().unwrap(), block);
        let expected = Summary { last: None, ..Summary::of(&block, 0..2).unwrap() };
        assert_eq!(format!("{:?}", chunk.summary().unwrap()), format!("{:?}", Some(expected)));
    }

    #[test]
    fn regular_decimal_readings_take_under_a_byte_each() {
        let times: Vec<i64> = (0..10_000).map(|step| step * 10 * SECOND).collect();
        let readings = (0..10_000).map(|step| f64::from(2000 + step * step % 23) / 100.0);
        let block = Block { times, values: Values::Float(readings.collect()) };
        let sizes: Vec<usize> = encode(&block).map(|(_, bytes)| bytes.len()).collect();
        assert_eq!(sizes.len(), 3);
        assert!(sizes.iter().sum::<usize>() < 10_000, "{sizes:?}");
    }
}
