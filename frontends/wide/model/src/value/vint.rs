//! Cassandra's variable-length integers: the leading one-bits of the first byte count the bytes that follow.

pub(crate) fn put(out: &mut Vec<u8>, number: u64) {
    let bits = 64 - (number | 1).leading_zeros() as usize;
    let extra = ((bits - 1) / 7).min(8);
    let bytes = number.to_be_bytes();
    let first = if extra == 8 { 0 } else { bytes[7 - extra] };
    out.push(first | !(0xff_u16 >> extra) as u8);
    out.extend_from_slice(&bytes[8 - extra..]);
}

pub(crate) fn put_signed(out: &mut Vec<u8>, number: i64) {
    put(out, ((number << 1) ^ (number >> 63)) as u64);
}

pub(crate) fn take(input: &mut &[u8]) -> Option<u64> {
    let first = *input.split_off_first()?;
    let extra = first.leading_ones() as usize;
    let high = u64::from(first) & (0xff >> extra);
    Some(
        input
            .split_off(..extra)?
            .iter()
            .fold(high, |number, &byte| (number << 8) | u64::from(byte)),
    )
}

pub(crate) fn take_signed(input: &mut &[u8]) -> Option<i64> {
    take(input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}
