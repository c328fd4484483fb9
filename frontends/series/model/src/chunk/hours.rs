//! The count and the sum of a chunk's points in each hour, so that hourly windows decode none of them.
//!
//! ```text
//! decimal places | first count | the counts between first and last | first mean | residuals | corrections
//! ```
//!
//! A sum is scaled to an integer, as the values are, and stored as its *residual*: what the previous hour's mean does
//! not predict. Floats round at each addition, so a *correction* gives the distance, in representable floats, from that
//! decimal to what adding the points in order yields. An answer therefore has the same bits with or without this list.

use std::ops::Range;

use super::codec::SCALES;
use super::{Sum, integers};
use crate::encoding::{Damaged, Reader, Writer};
use crate::time::HOUR;
use crate::{Block, FieldType, TimeRange};

/// Sparser points are decoded about as soon as their hours would be.
const LEAST_POINTS_AN_HOUR: usize = 16;
const IMPOSSIBLE: Damaged = Damaged("a chunk's hours do not fit its points");

/// The points of a chunk that lie in one hour of UTC. There is at least one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Hour {
    /// The part of the hour that the chunk spans.
    pub(crate) span: TimeRange,
    pub(crate) count: u64,
    pub(crate) sum: Sum,
}

/// The hours that `extent` touches, each cut to it.
fn spans(extent: TimeRange) -> impl ExactSizeIterator<Item = TimeRange> {
    let (first, last) =
        (extent.start.div_euclid(HOUR), extent.stop.saturating_sub(1).div_euclid(HOUR));
    (0..usize::try_from(last - first + 1).unwrap_or(0)).map(move |later| {
        let edge = |hours: usize| (first + hours as i64).saturating_mul(HOUR);
        TimeRange::new(edge(later), edge(later + 1)).intersect(extent)
    })
}

/// What the points at `positions` come to in each hour that has some. Empty unless they are numbers.
pub(crate) fn of(block: &Block, mut positions: Range<usize>) -> Vec<Hour> {
    let times = &block.times[positions.clone()];
    let extent = TimeRange::inclusive(times[0], times[times.len() - 1]);
    let hour = |span: TimeRange| {
        let count = block.times[positions.clone()].partition_point(|&time| time < span.stop);
        positions.start += count;
        let sum = Sum::of(&block.values, positions.start - count..positions.start)?;
        (count > 0).then_some(Hour { span, count: count as u64, sum })
    };
    spans(extent).filter_map(hour).collect()
}

/// `None` if the points are sparse, lie within one hour or skip one, or their sums do not fit.
pub(super) fn encode(block: &Block, positions: Range<usize>, decimals: u8) -> Option<Vec<u8>> {
    let extent = TimeRange::inclusive(block.times[positions.start], block.times[positions.end - 1]);
    let length = spans(extent).len();
    if length < 2 || length * LEAST_POINTS_AN_HOUR > positions.len() {
        return None;
    }
    let hours = Some(of(block, positions)).filter(|hours| hours.len() == length)?;
    let scale = SCALES[usize::from(decimals)];
    let (mut residuals, mut corrections) = (Vec::new(), Vec::new());
    let (mut first_mean, mut mean) = (None, None);
    for hour in &hours {
        let whole = match hour.sum {
            Sum::Whole(sum) => i64::try_from(sum).ok()?,
            Sum::Float(sum) => {
                let whole = (sum * scale).round() as i64;
                corrections
                    .push(sum.to_bits().wrapping_sub((whole as f64 / scale).to_bits()) as i64);
                whole
            }
        };
        let own_mean = whole / hour.count as i64;
        let expected = mean.replace(own_mean).unwrap_or(own_mean);
        first_mean.get_or_insert(own_mean);
        residuals.push(whole.wrapping_sub(expected.wrapping_mul(hour.count as i64)));
    }
    let mut out = vec![decimals];
    out.put_unsigned(hours[0].count);
    write_packed(&mut out, &Vec::from_iter(hours[1..length - 1].iter().map(|it| it.count as i64)));
    out.put_signed(first_mean?);
    write_packed(&mut out, &residuals);
    write_packed(&mut out, &corrections);
    Some(out)
}

/// Visits the hours of a chunk of `count` points that spans `extent`.
#[inline]
pub(super) fn decode(
    bytes: &[u8],
    field_type: FieldType,
    extent: TimeRange,
    count: usize,
    mut visit: impl FnMut(Hour),
) -> Result<(), Damaged> {
    let (mut reader, spans) = (Reader(bytes), spans(extent));
    let length = spans.len();
    if !(2..=count).contains(&length) {
        return Err(IMPOSSIBLE);
    }
    let scale = *SCALES.get(usize::from(reader.byte()?)).ok_or(integers::UNKNOWN)?;
    let first_count = reader.unsigned()? as i64;
    let mut counts = std::iter::once(first_count).chain(read_packed(&mut reader, length - 2)?);
    let mut mean = reader.signed()?;
    let residuals = read_packed(&mut reader, length)?;
    let mut corrections =
        read_packed(&mut reader, if field_type == FieldType::Float { length } else { 0 })?;
    let mut left = count as i64;
    for (span, residual) in spans.zip(residuals) {
        let count = counts.next().unwrap_or(left);
        if !(1..=left).contains(&count) {
            return Err(IMPOSSIBLE);
        }
        let whole = residual.wrapping_add(mean.wrapping_mul(count));
        (mean, left) = (whole / count, left - count);
        let sum = corrections.next().map_or(Sum::Whole(whole.into()), |correction| {
            Sum::Float(f64::from_bits(
                (whole as f64 / scale).to_bits().wrapping_add_signed(correction),
            ))
        });
        visit(Hour { span, count: count as u64, sum });
    }
    Ok(())
}

/// `least | width | each number above the least`, or nothing if there is none.
fn write_packed(out: &mut Vec<u8>, numbers: &[i64]) {
    if !numbers.is_empty() {
        let (least, span) = integers::least_and_span(numbers.iter().copied());
        let width = u64::BITS - span.leading_zeros();
        out.put_signed(least);
        out.push(width as u8);
        integers::pack(out, numbers.iter().map(|number| number.abs_diff(least)), width);
    }
}

fn read_packed<'a>(
    reader: &mut Reader<'a>,
    count: usize,
) -> Result<impl Iterator<Item = i64> + use<'a>, Damaged> {
    let (least, width) = if count > 0 { (reader.signed()?, reader.byte()?) } else { (0, 0) };
    let offsets = integers::unpack(reader, count, width.into())?;
    Ok(offsets.map(move |offset| least.wrapping_add_unsigned(offset)))
}
