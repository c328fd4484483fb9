//! Compression of one column. Nearly everything is first turned into [integers](super::integers):
//!
//! - times at a fixed interval need no bytes at all, and others become multiples of their unit;
//! - floats that people wrote as decimals, such as 21.37, are scaled by a power of ten.
//!
//! Each choice is recorded in a tag byte, so that another can be added.

use std::ops::Range;
use std::sync::Arc;

use pco::ModeSpec;

use super::integers::{self, Effort, UNKNOWN};
use crate::encoding::{Damaged, Reader, Writer, compress, decompress};
use crate::{FieldType, TimeRange, Values};

const REGULAR: u8 = 0;
const MULTIPLES: u8 = 1;

/// A float column's tag is its number of decimal places, or one of these.
const PLAIN_FLOATS: u8 = 0x80;
const PCO_FLOATS: u8 = 0x81;
pub(super) const SCALES: [f64; 10] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];

pub(super) fn write_times(out: &mut Vec<u8>, times: &[i64]) {
    let gaps = || times.windows(2).map(|pair| pair[1].abs_diff(pair[0]));
    let first_gap = gaps().next();
    if gaps().all(|gap| Some(gap) == first_gap) {
        return out.push(REGULAR);
    }
    let unit = gaps().fold(0, greatest_common_divisor);
    out.push(MULTIPLES);
    out.put_unsigned(unit);
    let multiples = times.iter().map(|time| (time.abs_diff(times[0]) / unit) as i64);
    integers::write(out, &multiples.collect::<Vec<_>>(), Effort::Thorough);
}

pub(super) fn read_times(
    reader: &mut Reader,
    count: usize,
    extent: TimeRange,
) -> Result<Vec<i64>, Damaged> {
    match reader.byte()? {
        REGULAR => {
            let span = extent.stop.abs_diff(extent.start).saturating_sub(1);
            let gap = span / (count as u64 - 1).max(1);
            let mut next = extent.start;
            let step = move |_| {
                let time = next;
                next = time.wrapping_add_unsigned(gap);
                time
            };
            Ok((0..count).map(step).collect())
        }
        MULTIPLES => {
            let (unit, mut times) = (reader.unsigned()?, Vec::new());
            let time = |it: i64| extent.start.wrapping_add_unsigned((it as u64).wrapping_mul(unit));
            integers::read(reader, count, &mut times, time)?;
            Ok(times)
        }
        _ => Err(UNKNOWN),
    }
}

pub(crate) fn greatest_common_divisor(mut left: u64, mut right: u64) -> u64 {
    while left != 0 {
        (left, right) = (right % left, left);
    }
    right
}

pub(super) fn write_values(out: &mut Vec<u8>, values: &Values, positions: Range<usize>) {
    let mut whole = |numbers: &[i64]| integers::write(out, numbers, Effort::Thorough);
    match values {
        Values::Integer(column) => whole(&column[positions]),
        Values::Unsigned(column) => {
            whole(&Vec::from_iter(column[positions].iter().map(|&it| it as i64)));
        }
        Values::Boolean(column) => {
            whole(&Vec::from_iter(column[positions].iter().map(|&it| it.into())));
        }
        Values::Float(column) => write_floats(out, &column[positions], Effort::Thorough),
        Values::String(column) => write_strings(out, column[positions].iter()),
    }
}

/// The decimal places by which an encoded column was scaled.
pub(super) fn decimals_of(column: &[u8], field_type: FieldType) -> u8 {
    let is_scaled = |tag: &u8| field_type == FieldType::Float && usize::from(*tag) < SCALES.len();
    column.first().copied().filter(is_scaled).unwrap_or(0)
}

/// Appends `count` values, which must be at least one.
pub(crate) fn read_values(
    reader: &mut Reader,
    count: usize,
    values: &mut Values,
) -> Result<(), Damaged> {
    match values {
        Values::Integer(column) => integers::read(reader, count, column, |it| it),
        Values::Unsigned(column) => integers::read(reader, count, column, |it| it as u64),
        Values::Boolean(column) => integers::read(reader, count, column, |it| it != 0),
        Values::Float(column) => read_floats(reader, count, column),
        Values::String(column) => read_strings(reader, count, column),
    }
}

pub(crate) fn write_floats(out: &mut Vec<u8>, numbers: &[f64], effort: Effort) {
    let mut scaled = vec![0; numbers.len()];
    if let Some(decimals) = as_decimals(numbers, &mut scaled) {
        out.push(decimals);
        integers::write(out, &scaled, effort);
    } else if effort.is_worth_pco(numbers.len())
        && let Some(bytes) = integers::to_pco(numbers, ModeSpec::Auto)
    {
        out.push(PCO_FLOATS);
        out.put_bytes(&bytes);
    } else {
        out.push(PLAIN_FLOATS);
        out.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
    }
}

/// The fewest decimal places that give every number back bit for bit. It fills `scaled` with the scaled numbers.
pub(super) fn as_decimals(numbers: &[f64], scaled: &mut [i64]) -> Option<u8> {
    let (decimals, _) = (0..).zip(SCALES).find(|&(_, scale)| {
        numbers.iter().zip(&mut *scaled).all(|(number, whole)| {
            *whole = (number * scale + 0.5f64.copysign(*number)) as i64;
            (*whole as f64 / scale).to_bits() == number.to_bits()
        })
    })?;
    Some(decimals)
}

fn read_floats(reader: &mut Reader, count: usize, column: &mut Vec<f64>) -> Result<(), Damaged> {
    match reader.byte()? {
        PCO_FLOATS => {
            integers::from_pco(reader, count).map(|numbers| column.extend::<Vec<f64>>(numbers))
        }
        PLAIN_FLOATS => (0..count).try_for_each(|_| reader.float().map(|it| column.push(it))),
        decimals => {
            let scale = *SCALES.get(usize::from(decimals)).ok_or(UNKNOWN)?;
            integers::read(reader, count, column, move |it| it as f64 / scale)
        }
    }
}

pub(crate) fn write_strings<'a>(out: &mut Vec<u8>, strings: impl Iterator<Item = &'a Arc<str>>) {
    let mut plain = Vec::new();
    strings.for_each(|text| plain.put_bytes(text.as_bytes()));
    compress(out, &plain);
}

fn read_strings(
    reader: &mut Reader,
    count: usize,
    column: &mut Vec<Arc<str>>,
) -> Result<(), Damaged> {
    let plain = decompress(reader)?;
    let mut reader = Reader(&plain);
    for _ in 0..count {
        let text = reader.text()?;
        // States such as "on" come in long runs, which can share one allocation.
        let repeated = column.last().filter(|last| ***last == *text).cloned();
        column.push(repeated.unwrap_or_else(|| text.into()));
    }
    Ok(())
}
