//! Compression of a run of integers, in one of two ways:
//!
//! ```text
//! packed:  0 | first | least difference | width | each difference above the least, in `width` bits
//! pco:     1, 2 or 3 | least | each number above the least, as 16, 32 or 64 bits through `pco`
//! ```
//!
//! Packing is quick and has almost no header. `pco` comes close to the entropy of a long run, and
//! its header shrinks with the width of its numbers.

use pco::data_types::Number;
use pco::{ChunkConfig, DeltaSpec, ModeSpec};

use crate::encoding::{Damaged, Reader, Writer};

const PACKED: u8 = 0;
const PCO_16: u8 = 1;
const PCO_32: u8 = 2;
const PCO_64: u8 = 3;

const MIN_FOR_PCO: usize = 96;
/// From this length on it pays to let `pco` try several orders of differences.
const MIN_FOR_SEARCH: usize = 1024;
pub(super) const UNKNOWN: Damaged = Damaged("unknown column encoding");

/// How hard to try.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// For staged points, whose writer is waiting.
    Quick,
    Thorough,
}

impl Effort {
    pub(super) fn is_worth_pco(self, count: usize) -> bool {
        self == Self::Thorough && count >= MIN_FOR_PCO
    }
}

/// There must be at least one number.
pub(crate) fn write(out: &mut Vec<u8>, numbers: &[i64], effort: Effort) {
    let differences = numbers.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
    let (least, span) = least_and_span(differences.clone());
    let width = u64::BITS - span.leading_zeros();
    let packed_bytes = differences.len() * width as usize / 8;
    if effort.is_worth_pco(numbers.len())
        && width > 0
        && let Some((tag, least, bytes)) = narrowed_pco(numbers)
        && bytes.len() < packed_bytes
    {
        out.push(tag);
        out.put_signed(least);
        return out.put_bytes(&bytes);
    }
    out.push(PACKED);
    out.put_signed(numbers[0]);
    if numbers.len() > 1 {
        out.put_signed(least);
        out.push(width as u8);
        pack(out, differences.map(|it| it.wrapping_sub(least) as u64), width);
    }
}

/// Appends `count` numbers to `out`, each as `convert` makes it.
pub(crate) fn read<T>(
    reader: &mut Reader,
    count: usize,
    out: &mut Vec<T>,
    convert: impl Fn(i64) -> T,
) -> Result<(), Damaged> {
    let (tag, base) = (reader.byte()?, reader.signed()?);
    let above = |offset: u64| convert(base.wrapping_add_unsigned(offset));
    match tag {
        PCO_16 => {
            let offsets = from_pco::<u16>(reader, count)?.into_iter();
            match i32::try_from(base).ok().filter(|base| *base <= i32::MAX - i32::from(u16::MAX)) {
                // Any processor turns several 32-bit integers into floats at once.
                Some(base) => {
                    out.extend(offsets.map(move |it| convert((base + i32::from(it)).into())))
                }
                None => out.extend(offsets.map(|it| above(it.into()))),
            }
        }
        PCO_32 => out.extend(from_pco::<u32>(reader, count)?.iter().map(|&it| above(it.into()))),
        PCO_64 => out.extend(from_pco::<u64>(reader, count)?.into_iter().map(above)),
        PACKED if count == 1 => out.push(convert(base)),
        PACKED => {
            let (least, width, mut number) = (reader.signed()?, reader.byte()?.into(), base);
            out.reserve(count);
            out.push(convert(base));
            out.extend(unpack(reader, count - 1, width)?.map(|offset| {
                number = number.wrapping_add(least).wrapping_add_unsigned(offset);
                convert(number)
            }));
        }
        _ => return Err(UNKNOWN),
    }
    Ok(())
}

pub(super) fn least_and_span(numbers: impl Iterator<Item = i64>) -> (i64, u64) {
    let (least, greatest) = numbers
        .fold((i64::MAX, i64::MIN), |(least, greatest), it| (least.min(it), greatest.max(it)));
    (least, greatest.abs_diff(least))
}

pub(super) fn pack(out: &mut Vec<u8>, offsets: impl Iterator<Item = u64>, width: u32) {
    let (mut pending, mut bits) = (0_u128, 0);
    for offset in offsets {
        pending |= u128::from(offset) << bits;
        bits += width;
        if bits >= u64::BITS {
            out.extend_from_slice(&(pending as u64).to_le_bytes());
            (pending, bits) = (pending >> u64::BITS, bits - u64::BITS);
        }
    }
    out.extend_from_slice(&pending.to_le_bytes()[..bits.div_ceil(8) as usize]);
}

pub(super) fn unpack<'a>(
    reader: &mut Reader<'a>,
    count: usize,
    width: u32,
) -> Result<impl Iterator<Item = u64> + use<'a>, Damaged> {
    let mask = u64::MAX.unbounded_shr(u64::BITS.checked_sub(width).ok_or(UNKNOWN)?);
    // What follows the numbers is masked away, and spares most loads from being padded.
    let bytes = reader.0;
    reader.take((count * width as usize).div_ceil(8))?;
    Ok((0..count).map(move |place| {
        let bit = place * width as usize;
        let (rest, shift) = (&bytes[bit / 8..], bit % 8);
        mask & match rest.first_chunk() {
            Some(word) if width <= u64::BITS - 7 => u64::from_le_bytes(*word) >> shift,
            _ => (padded(rest) >> shift) as u64,
        }
    }))
}

fn padded(bytes: &[u8]) -> u128 {
    bytes.iter().take(9).rev().fold(0, |number, &byte| number << 8 | u128::from(byte))
}

/// The tag, the least number, and the others above it in the narrowest type that holds them.
fn narrowed_pco(numbers: &[i64]) -> Option<(u8, i64, Vec<u8>)> {
    let (least, span) = least_and_span(numbers.iter().copied());
    let offsets = numbers.iter().map(|number| number.abs_diff(least));
    let (tag, bytes) = if span <= u16::MAX.into() {
        (PCO_16, to_pco(&Vec::from_iter(offsets.map(|it| it as u16)), ModeSpec::Classic))
    } else if span <= u32::MAX.into() {
        (PCO_32, to_pco(&Vec::from_iter(offsets.map(|it| it as u32)), ModeSpec::Classic))
    } else {
        (PCO_64, to_pco(&Vec::from_iter(offsets), ModeSpec::Classic))
    };
    Some((tag, least, bytes?))
}

pub(super) fn to_pco<T: Number>(numbers: &[T], mode: ModeSpec) -> Option<Vec<u8>> {
    let delta =
        if numbers.len() < MIN_FOR_SEARCH { DeltaSpec::TryConsecutive(1) } else { DeltaSpec::Auto };
    let config = ChunkConfig::default().with_mode_spec(mode).with_delta_spec(delta);
    pco::standalone::simple_compress(numbers, &config).ok()
}

pub(super) fn from_pco<T: Number>(reader: &mut Reader, count: usize) -> Result<Vec<T>, Damaged> {
    let mut numbers = vec![T::default(); count];
    match pco::standalone::simple_decompress_into(reader.bytes()?, &mut numbers) {
        Ok(progress) if progress.finished && progress.n_processed == count => Ok(numbers),
        _ => Err(Damaged("numbers do not decompress")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::tests::seeded;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn numbers_of_any_width_come_back(
            base in prop_oneof![any::<i64>(), -70_000..70_000_i64, (1 << 31) - 70_000..1_i64 << 31],
            draws in vec((any::<u64>(), 0..8u32), 1..400),
            width in 0..=64u32,
        ) {
            // Most are small, so that `pco` beats packing.
            let offset = |&(draw, rank): &(u64, u32)| draw.unbounded_shr(if rank == 0 { 64 - width } else { 63 });
            let numbers = Vec::from_iter(draws.iter().map(|it| base.wrapping_add_unsigned(offset(it))));
            for effort in [Effort::Quick, Effort::Thorough] {
                let (mut bytes, mut found) = (Vec::new(), Vec::new());
                write(&mut bytes, &numbers, effort);
                let mut reader = Reader(&bytes);
                read(&mut reader, numbers.len(), &mut found, |it| it).unwrap();
                prop_assert!(found == numbers && reader.is_empty());
            }
        }
    }
}
