//! The sum, minimum, maximum and last of a run of numbers.

use std::cmp::Ordering;
use std::ops::Range;

use crate::block::with_column;
use crate::encoding::{Damaged, Reader, Writer};
use crate::{Block, FieldType, FieldValue, TimeRange, Values};

/// A running total. That of integers is exact, so a mean never suffers from overflow.
#[derive(Debug, Clone, Copy)]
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

    fn whole<T: Copy + Into<i128>>(numbers: &[T]) -> Self {
        Self::Whole(numbers.iter().map(|&number| number.into()).sum())
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => Self::Whole(left.wrapping_add(right)),
            _ => Self::Float(self.as_f64() + other.as_f64()),
        }
    }

    pub(crate) fn as_f64(self) -> f64 {
        match self {
            Self::Float(sum) => sum,
            Self::Whole(sum) => sum as f64,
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
        let put = |out: &mut Vec<u8>, value: &FieldValue| match *value {
            FieldValue::Float(number) => out.extend(number.to_le_bytes()),
            FieldValue::Integer(number) => out.put_signed(number),
            FieldValue::Unsigned(number) => out.put_unsigned(number),
            FieldValue::String(_) | FieldValue::Boolean(_) => {}
        };
        for (time, value) in [&self.min, &self.max] {
            out.put_time(time.wrapping_sub(first_time));
            put(&mut out, value);
        }
        self.last.iter().for_each(|value| put(&mut out, value));
        out
    }

    pub(super) fn decode(
        bytes: &[u8],
        field_type: FieldType,
        extent: TimeRange,
    ) -> Result<Self, Damaged> {
        let mut reader = Reader(bytes);
        let sum = match field_type {
            FieldType::Float => Sum::Float(reader.float()?),
            _ => {
                Sum::Whole(i128::from(reader.signed()?) << 64 | i128::from(reader.signed()? as u64))
            }
        };
        let value = |reader: &mut Reader| -> Result<FieldValue, Damaged> {
            Ok(match field_type {
                FieldType::Float => reader.float()?.into(),
                FieldType::Unsigned => reader.unsigned()?.into(),
                _ => reader.signed()?.into(),
            })
        };
        let mut point = || Ok((extent.start.wrapping_add(reader.time()?), value(&mut reader)?));
        let (min, max) = (point()?, point()?);
        let last = (!reader.is_empty()).then(|| value(&mut reader)).transpose()?;
        Ok(Self { sum, min, max, last })
    }
}
