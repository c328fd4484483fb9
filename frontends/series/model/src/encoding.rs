//! Variable-length integers and length-prefixed text, shared by every stored value.

use std::borrow::Cow;

/// Stored bytes that do not decode.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Damaged(pub(crate) &'static str);

const CUT_SHORT: Damaged = Damaged("a value is cut short");

/// Fewer bytes than this are not worth setting up the compressor for.
const MIN_COMPRESSED_BYTES: usize = 128;
/// LZ4 cannot shrink anything by more.
const MAX_COMPRESSION_RATIO: usize = 256;

/// Makes numbers near zero short whatever their sign.
#[inline]
pub(crate) fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

#[inline]
pub(crate) fn unzigzag(code: u64) -> i64 {
    (code >> 1) as i64 ^ -((code & 1) as i64)
}

pub(crate) trait Writer {
    fn put_unsigned(&mut self, number: u64);
    fn put_bytes(&mut self, bytes: &[u8]);

    #[inline]
    fn put_signed(&mut self, number: i64) {
        self.put_unsigned(zigzag(number));
    }

    /// Times are mostly whole seconds or milliseconds, so trailing zeros are only counted.
    fn put_time(&mut self, mut time: i64) {
        let mut zeros = 0;
        while time != 0 && time % 10 == 0 {
            (time, zeros) = (time / 10, zeros + 1);
        }
        self.put_unsigned(zeros);
        self.put_signed(time);
    }

    fn put_count(&mut self, count: usize) {
        self.put_unsigned(count as u64);
    }
}

impl Writer for Vec<u8> {
    #[inline]
    fn put_unsigned(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_count(bytes.len());
        self.extend_from_slice(bytes);
    }
}

pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8, Damaged> {
        self.0.split_off_first().copied().ok_or(CUT_SHORT)
    }

    #[inline]
    pub(crate) fn unsigned(&mut self) -> Result<u64, Damaged> {
        let (number, rest) = match *self.0 {
            [only @ ..0x80, ref rest @ ..] => (only.into(), rest),
            [low, high @ ..0x80, ref rest @ ..] => {
                (u64::from(low & 0x7f) | u64::from(high) << 7, rest)
            }
            _ => return self.long_unsigned(),
        };
        self.0 = rest;
        Ok(number)
    }

    #[inline(never)]
    fn long_unsigned(&mut self) -> Result<u64, Damaged> {
        let mut number = 0;
        let mut shift = 0;
        while shift < 64 {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
            shift += 7;
        }
        Err(Damaged("an integer is too long"))
    }

    #[inline]
    pub(crate) fn signed(&mut self) -> Result<i64, Damaged> {
        self.unsigned().map(unzigzag)
    }

    pub(crate) fn time(&mut self) -> Result<i64, Damaged> {
        Ok(10_i64.wrapping_pow(self.byte()?.into()).wrapping_mul(self.signed()?))
    }

    #[inline]
    pub(crate) fn count(&mut self) -> Result<usize, Damaged> {
        self.unsigned()?.try_into().map_err(|_| CUT_SHORT)
    }

    #[inline]
    pub(crate) fn float(&mut self) -> Result<f64, Damaged> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(f64::from_le_bytes(*bytes))
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8], Damaged> {
        let length = self.count()?;
        self.take(length)
    }

    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8], Damaged> {
        self.0.split_off(..length).ok_or(CUT_SHORT)
    }

    pub(crate) fn text(&mut self) -> Result<&'a str, Damaged> {
        str::from_utf8(self.bytes()?).map_err(|_| Damaged("text is not UTF-8"))
    }
}

/// Writes the length of `plain` and then its bytes under LZ4, or a zero and then the bytes as they are.
pub(crate) fn compress(out: &mut Vec<u8>, plain: &[u8]) {
    let compressed = (plain.len() >= MIN_COMPRESSED_BYTES).then(|| lz4_flex::compress(plain));
    let compressed = compressed.filter(|compressed| compressed.len() < plain.len());
    out.put_count(if compressed.is_some() { plain.len() } else { 0 });
    out.put_bytes(compressed.as_deref().unwrap_or(plain));
}

pub(crate) fn decompress<'a>(reader: &mut Reader<'a>) -> Result<Cow<'a, [u8]>, Damaged> {
    const BAD: Damaged = Damaged("text does not decompress");
    match (reader.count()?, reader.bytes()?) {
        (0, plain) => Ok(plain.into()),
        (length, bytes) if length / MAX_COMPRESSION_RATIO > bytes.len() => Err(BAD),
        (length, bytes) => lz4_flex::decompress(bytes, length).map(Cow::from).map_err(|_| BAD),
    }
}
