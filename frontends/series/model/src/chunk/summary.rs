//! The sum, minimum, maximum and last of a run of numbers.
//!
//! ```text
//! sum | time of the minimum | time of the maximum | minimum, maximum and last, as a short column
//! ```
//!
//! Format 1 had each of the two values whole, after its time, and no last.

use std::cmp::Ordering;
use std::ops::Range;

use super::short;
use crate::block::with_column;
use crate::encoding::{Damaged, Reader, Writer};
use crate::{Block, FieldType, FieldValue, Values};

/// A running total. That of integers is exact, so a mean never suffers from overflow.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Sum {
    Float(f64),
    Whole(i128),
}

impl Sum {
    pub(crate) fn of(values: &Values, positions: Range<usize>) -> Option<Self> {
        Some(match values {
            Values::Float(column) => {
                Self::Float(column[positions].iter().fold(0.0, |sum, it| sum + it))
            }
            Values::Integer(column) => Self::whole(&column[positions]),
            Values::Unsigned(column) => Self::whole(&column[positions]),
            Values::String(_) | Values::Boolean(_) => return None,
        })
    }

    fn read(reader: &mut Reader, field_type: FieldType) -> Result<Self, Damaged> {
        Ok(match field_type {
            FieldType::Float => Self::Float(reader.float()?),
            _ => Self::Whole(
                i128::from(reader.signed()?) << 64 | i128::from(reader.signed()? as u64),
            ),
        })
    }

    fn whole<T: Copy + Into<i128>>(numbers: &[T]) -> Self {
        Self::Whole(numbers.iter().map(|&number| number.into()).sum())
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => Self::Whole(left.wrapping_add(right)),
            _ => Self::Float(self.as_f64() + other.as_f64()),
        }
    }

    #[inline]
    pub(crate) fn as_f64(self) -> f64 {
        // Inlined, this slow conversion is computed for floats too, and thrown away.
        #[inline(never)]
        fn convert(whole: i128) -> f64 {
            whole as f64
        }
        match self {
            Self::Float(sum) => sum,
            Self::Whole(sum) => convert(sum),
        }
    }

    /// The total in the column's own type. Integers wrap, as InfluxDB's do.
    pub(crate) fn value(self, field_type: FieldType) -> FieldValue {
        match (self, field_type) {
            (Self::Float(sum), _) => sum.into(),
            (Self::Whole(sum), FieldType::Unsigned) => (sum as u64).into(),
            (Self::Whole(sum), _) => (sum as i64).into(),
        }
    }
}

/// The earliest of the least (`Less`) or greatest (`Greater`) points at `positions`.
pub(crate) fn extreme(
    block: &Block,
    positions: Range<usize>,
    wanted: Ordering,
) -> (i64, FieldValue) {
    fn position<T: PartialOrd>(column: &[T], wanted: Ordering) -> usize {
        let candidates = column.iter().enumerate();
        let best = match wanted {
            Ordering::Less => {
                candidates.reduce(|best, next| if next.1 < best.1 { next } else { best })
            }
            _ => candidates.reduce(|best, next| if next.1 > best.1 { next } else { best }),
        };
        best.map_or(0, |(index, _)| index)
    }
    let start = positions.start;
    let index = start + with_column!(&block.values, column => position(&column[positions], wanted));
    (block.times[index], block.values.value(index))
}

#[derive(Debug, Clone)]
pub(crate) struct Summary {
    pub(crate) sum: Sum,
    pub(crate) min: (i64, FieldValue),
    pub(crate) max: (i64, FieldValue),
    /// Format 1 never has it.
    pub(crate) last: Option<FieldValue>,
}

impl Summary {
    pub(crate) fn of(block: &Block, positions: Range<usize>) -> Option<Self> {
        Some(Self {
            sum: Sum::of(&block.values, positions.clone())?,
            min: extreme(block, positions.clone(), Ordering::Less),
            last: Some(block.values.value(positions.end - 1)),
            max: extreme(block, positions, Ordering::Greater),
        })
    }

    pub(crate) fn encode(&self, first_time: i64) -> Vec<u8> {
        let mut out = Vec::new();
        match self.sum {
            Sum::Float(sum) => out.extend(sum.to_le_bytes()),
            Sum::Whole(sum) => {
                out.put_signed((sum >> 64) as i64);
                out.put_signed(sum as i64);
            }
        }
        out.put_time(self.min.0.wrapping_sub(first_time));
        out.put_time(self.max.0.wrapping_sub(first_time));
        let values = [&self.min.1, &self.max.1].into_iter().chain(&self.last);
        let whole = |value: &FieldValue| match *value {
            FieldValue::Integer(number) => Some(number),
            FieldValue::Unsigned(number) => Some(number as i64),
            _ => None,
        };
        match self.sum {
            Sum::Float(_) => short::write_floats(
                &mut out,
                &Vec::from_iter(values.filter_map(FieldValue::as_f64)),
            ),
            Sum::Whole(_) => {
                short::write_integers(&mut out, &Vec::from_iter(values.filter_map(whole)))
            }
        }
        out
    }

    /// What follows the summary at the start of `bytes`.
    pub(super) fn skip(bytes: &[u8], field_type: FieldType) -> Result<&[u8], Damaged> {
        let mut reader = Reader(bytes);
        Sum::read(&mut reader, field_type)?;
        reader.time()?;
        reader.time()?;
        short::skip(&mut reader, 3)?;
        Ok(reader.0)
    }

    pub(super) fn decode(
        bytes: &[u8],
        field_type: FieldType,
        first_time: i64,
    ) -> Result<Self, Damaged> {
        let (mut reader, mut values) = (Reader(bytes), Block::new(field_type).values);
        let sum = Sum::read(&mut reader, field_type)?;
        let mut time = || reader.time().map(|offset| first_time.wrapping_add(offset));
        let (of_min, of_max) = (time()?, time()?);
        short::read(&mut reader, 3, &mut values)?;
        let [min, max, last] = [0, 1, 2].map(|place| values.value(place));
        Ok(Self { sum, min: (of_min, min), max: (of_max, max), last: Some(last) })
    }

    pub(super) fn decode_format_1(
        bytes: &[u8],
        field_type: FieldType,
        first_time: i64,
    ) -> Result<Self, Damaged> {
        let mut reader = Reader(bytes);
        let sum = Sum::read(&mut reader, field_type)?;
        let mut point = || -> Result<(i64, FieldValue), Damaged> {
            let time = first_time.wrapping_add(reader.time()?);
            let value = match field_type {
                FieldType::Float => reader.float()?.into(),
                FieldType::Unsigned => reader.unsigned()?.into(),
                _ => reader.signed()?.into(),
            };
            Ok((time, value))
        };
        Ok(Self { sum, min: point()?, max: point()?, last: None })
    }
}
