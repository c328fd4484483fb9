//! A column that may have only a value or two, for which the header of [packing](super::integers) is too much.
//!
//! ```text
//! short:   10 * width + decimal places | the first number | each difference, zigzagged, in `width` bits
//! framed:  255 | length | the column as in a chunk
//! ```

use std::sync::Arc;

use super::{Effort, codec, integers};
use crate::Values;
use crate::encoding::{Damaged, Reader, Writer, unzigzag, zigzag};

pub(crate) const MOST_NUMBERS: usize = 24;
const FRAMED: u8 = 255;
const WIDEST: u32 = 24;
const PLACES: u8 = codec::SCALES.len() as u8;

/// False, with nothing written, if the numbers are too many or too far apart.
fn write_short(out: &mut Vec<u8>, decimals: u8, numbers: &[i64]) -> bool {
    if numbers.len() > MOST_NUMBERS {
        return false;
    }
    let differences = numbers.windows(2).map(|pair| zigzag(pair[1].wrapping_sub(pair[0])));
    let width = u64::BITS - differences.clone().fold(0, |all, it| all | it).leading_zeros();
    if width > WIDEST {
        return false;
    }
    out.push(width as u8 * PLACES + decimals);
    out.put_signed(numbers[0]);
    if width > 0 {
        integers::pack(out, differences, width);
    }
    true
}

fn write_framed(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let mut column = Vec::with_capacity(256);
    write(&mut column);
    out.push(FRAMED);
    out.put_bytes(&column);
}

pub(crate) fn write_integers(out: &mut Vec<u8>, numbers: &[i64]) {
    if !write_short(out, 0, numbers) {
        write_framed(out, |out| integers::write(out, numbers, Effort::Quick));
    }
}

pub(crate) fn write_floats(out: &mut Vec<u8>, numbers: &[f64]) {
    let is_written = [0; MOST_NUMBERS].get_mut(..numbers.len()).is_some_and(|scaled| {
        codec::as_decimals(numbers, scaled).is_some_and(|places| write_short(out, places, scaled))
    });
    if !is_written {
        write_framed(out, |out| codec::write_floats(out, numbers, Effort::Quick));
    }
}

pub(crate) fn write_strings<'a>(out: &mut Vec<u8>, strings: impl Iterator<Item = &'a Arc<str>>) {
    write_framed(out, |out| codec::write_strings(out, strings));
}

/// There must be at least one value.
pub(crate) fn write(out: &mut Vec<u8>, values: &Values) {
    match values {
        Values::Float(column) => write_floats(out, column),
        Values::Integer(column) => write_integers(out, column),
        Values::Unsigned(column) => {
            write_integers(out, &Vec::from_iter(column.iter().map(|&it| it as i64)));
        }
        Values::Boolean(column) => {
            write_integers(out, &Vec::from_iter(column.iter().map(|&it| it.into())));
        }
        Values::String(column) => write_strings(out, column.iter()),
    }
}

/// Passes over a column of `count` values, at least one, and lends its bytes.
pub(crate) fn skip<'a>(reader: &mut Reader<'a>, count: usize) -> Result<&'a [u8], Damaged> {
    let start = reader.0;
    match reader.byte()? {
        FRAMED => reader.bytes()?,
        head => {
            reader.unsigned()?;
            reader.take(((count - 1) * usize::from(head / PLACES)).div_ceil(8))?
        }
    };
    Ok(&start[..start.len() - reader.0.len()])
}

fn read_short<T>(
    reader: &mut Reader,
    head: u8,
    count: usize,
    out: &mut Vec<T>,
    convert: impl Fn(i64) -> T,
) -> Result<(), Damaged> {
    let mut number = reader.signed()?;
    out.push(convert(number));
    if count > 1 {
        out.extend(integers::unpack(reader, count - 1, (head / PLACES).into())?.map(
            |difference| {
                number = number.wrapping_add(unzigzag(difference));
                convert(number)
            },
        ));
    }
    Ok(())
}

/// Appends `count` numbers to `out`, each as `convert` makes it.
pub(crate) fn read_integers<T>(
    reader: &mut Reader,
    count: usize,
    out: &mut Vec<T>,
    convert: impl Fn(i64) -> T,
) -> Result<(), Damaged> {
    match reader.byte()? {
        FRAMED => integers::read(&mut Reader(reader.bytes()?), count, out, convert),
        head => read_short(reader, head, count, out, convert),
    }
}

/// Appends `count` values, which must be at least one.
pub(crate) fn read(reader: &mut Reader, count: usize, values: &mut Values) -> Result<(), Damaged> {
    let head = reader.byte()?;
    if head == FRAMED {
        return codec::read_values(&mut Reader(reader.bytes()?), count, values);
    }
    match values {
        Values::Float(column) => {
            let scale = codec::SCALES[usize::from(head % PLACES)];
            read_short(reader, head, count, column, |it| it as f64 / scale)
        }
        Values::Integer(column) => read_short(reader, head, count, column, |it| it),
        Values::Unsigned(column) => read_short(reader, head, count, column, |it| it as u64),
        Values::Boolean(column) => read_short(reader, head, count, column, |it| it != 0),
        Values::String(_) => Err(integers::UNKNOWN),
    }
}
