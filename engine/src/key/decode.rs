//! Reads keys back into their parts.

use std::borrow::Cow;

use super::part::{HASH_BYTES, SIGN_BIT, after_zero, tag};
use super::{Family, ObjectId, Part};
use crate::{Error, Result};

/// A key taken apart.
#[derive(Debug, Clone)]
pub struct Decoded<'a> {
    /// The object that owns the key.
    pub object: ObjectId,
    /// The kind of key.
    pub family: Family,
    /// The tuple, decoded on demand.
    pub parts: Parts<'a>,
}

/// Splits a key into its object, family and tuple.
pub fn decode(key: &[u8]) -> Result<Decoded<'_>> {
    let mut parts = Parts::new(key);
    let first = parts.byte(0)?;
    let object = match first.checked_sub(ObjectId::ONE_BYTE_LIMIT) {
        None => u64::from(first),
        Some(length) => parts.magnitude(length, 0)?,
    };
    Ok(Decoded { object: ObjectId(object), family: Family(parts.byte(0)?), parts })
}

/// Shows a key to a person, as in `#5 record ("AK", 42)`.
pub fn describe(key: &[u8]) -> String {
    let described = decode(key).and_then(|Decoded { object, family, parts }| {
        let parts = parts.map(|part| Ok(part?.to_string())).collect::<Result<Vec<_>>>()?;
        Ok(format!("{object} {family} ({})", parts.join(", ")))
    });
    described.unwrap_or_else(|_| Part::from(key).to_string())
}

/// If a part of `key` was shortened, the bytes up to its hash. Neighbouring keys that share them
/// are in hash order, not in the order of their values.
pub fn unordered_run(key: &[u8]) -> Result<Option<&[u8]>> {
    let mut parts = decode(key)?.parts;
    while !parts.rest.is_empty() {
        if !parts.pass()? {
            return Ok(Some(&key[..key.len() - parts.rest.len() - HASH_BYTES]));
        }
    }
    Ok(None)
}

/// The parts of a tuple, in order. The typed methods fail if the next part is of another type.
#[derive(Debug, Clone)]
pub struct Parts<'a> {
    rest: &'a [u8],
}

impl<'a> Parts<'a> {
    /// Reads encoded parts, such as what follows a known prefix of a key.
    pub fn new(encoded: &'a [u8]) -> Self {
        Self { rest: encoded }
    }

    /// The bytes not read yet.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Reads a signed integer.
    pub fn int(&mut self) -> Result<i64> {
        let Part::Int(value) = self.part()? else { return Err(malformed()) };
        Ok(value)
    }

    /// Reads an unsigned integer.
    pub fn uint(&mut self) -> Result<u64> {
        let Part::Uint(value) = self.part()? else { return Err(malformed()) };
        Ok(value)
    }

    /// Reads text; `None` if it was shortened.
    pub fn text(&mut self) -> Result<Option<Cow<'a, str>>> {
        match self.part()? {
            Part::Text(text) => Ok(Some(text)),
            Part::Shortened(_) => Ok(None),
            _ => Err(malformed()),
        }
    }

    /// Reads bytes; `None` if they were shortened.
    pub fn bytes(&mut self) -> Result<Option<Cow<'a, [u8]>>> {
        match self.part()? {
            Part::Bytes(bytes) => Ok(Some(bytes)),
            Part::Shortened(_) => Ok(None),
            _ => Err(malformed()),
        }
    }

    /// Appends bytes to `out`, for a reader of many keys. Returns false if they were shortened.
    pub fn append_bytes(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        let (tag::BYTES, mask) = self.tag()? else { return Err(malformed()) };
        self.runs(mask, |run, has_zero| {
            out.extend(run.iter().map(|byte| byte ^ mask));
            out.extend(has_zero.then_some(0));
        })
    }

    /// Passes over a part without decoding it. Returns false if it was shortened.
    #[inline]
    pub fn pass(&mut self) -> Result<bool> {
        let start = self.rest;
        if let (tag::TEXT | tag::BYTES, mask) = self.tag()? {
            return self.runs(mask, |_, _| {});
        }
        self.rest = start;
        self.part().map(|_| true)
    }

    /// Skips to the key that ends the tuple.
    pub(crate) fn target(&mut self) -> Result<&'a [u8]> {
        self.any_target()?.ok_or_else(malformed)
    }

    /// As [`Self::target`], for a tuple that may end without a key.
    #[inline]
    pub(crate) fn any_target(&mut self) -> Result<Option<&'a [u8]>> {
        while let Some((&first, key)) = self.rest.split_first() {
            if first == tag::KEY {
                self.rest = &[];
                return Ok(Some(key));
            }
            self.pass()?;
        }
        Ok(None)
    }

    /// Reads a tag, and gives it with the mask that undoes the part's direction.
    #[inline]
    fn tag(&mut self) -> Result<(u8, u8)> {
        let first = self.byte(0)?;
        let mask = if first < 0x80 { 0x00 } else { 0xff };
        Ok((first ^ mask, mask))
    }

    fn part(&mut self) -> Result<Part<'a>> {
        const INT_LOWEST: u8 = tag::INT_ZERO - 8;
        const INT_HIGHEST: u8 = tag::INT_ZERO + 8;
        let (tag, mask) = self.tag()?;
        Ok(match tag {
            tag::KEY => Part::Key(std::mem::take(&mut self.rest)),
            tag::NULL => Part::Null,
            tag::FALSE => Part::Bool(false),
            tag::TRUE => Part::Bool(true),
            found @ INT_LOWEST..tag::INT_ZERO => Part::Int(
                self.magnitude(tag::INT_ZERO - found, !mask)?.cast_signed().wrapping_neg(),
            ),
            found @ tag::INT_ZERO..=INT_HIGHEST => {
                Part::Int(self.magnitude(found - tag::INT_ZERO, mask)?.cast_signed())
            }
            tag::FLOAT => {
                let sortable = self.magnitude(8, mask)?;
                Part::Float(f64::from_bits(if sortable & SIGN_BIT == 0 {
                    !sortable
                } else {
                    sortable ^ SIGN_BIT
                }))
            }
            found @ (tag::TEXT | tag::BYTES) => match self.string(mask)? {
                Part::Bytes(bytes) if found == tag::TEXT => Part::Text(utf8(bytes)?),
                other => other,
            },
            found @ tag::UINT_ZERO.. => Part::Uint(self.magnitude(found - tag::UINT_ZERO, mask)?),
            _ => return Err(malformed()),
        })
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(malformed)
    }

    #[inline]
    fn byte(&mut self, mask: u8) -> Result<u8> {
        Ok(self.take(1)?[0] ^ mask)
    }

    fn magnitude(&mut self, length: u8, mask: u8) -> Result<u64> {
        if length > 8 {
            return Err(malformed());
        }
        Ok(self
            .take(length.into())?
            .iter()
            .fold(0, |value, byte| value << 8 | u64::from(byte ^ mask)))
    }

    /// Borrows from the key unless the string is descending or holds a zero.
    fn string(&mut self, mask: u8) -> Result<Part<'a>> {
        let mut value = Cow::Borrowed(&[][..]);
        let is_whole = self.runs(mask, |run, has_zero| {
            if mask == 0 && value.is_empty() {
                value = Cow::Borrowed(run);
            } else {
                value.to_mut().extend(run.iter().map(|byte| byte ^ mask));
            }
            if has_zero {
                value.to_mut().push(0);
            }
        })?;
        Ok(if is_whole { Part::Bytes(value) } else { Part::Shortened(value) })
    }

    /// Reads a string as its runs between zeros, each with whether a zero follows. Returns false if it was shortened.
    #[inline]
    fn runs(&mut self, mask: u8, mut each: impl FnMut(&'a [u8], bool)) -> Result<bool> {
        loop {
            let run = self.take(memchr::memchr(mask, self.rest).ok_or_else(malformed)?)?;
            let ending = self.take(2)?[1] ^ mask;
            each(run, ending == after_zero::ESCAPED_ZERO);
            match ending {
                after_zero::ESCAPED_ZERO => {}
                after_zero::END => return Ok(true),
                after_zero::SHORTENED => return self.take(HASH_BYTES).map(|_| false),
                _ => return Err(malformed()),
            }
        }
    }
}

impl<'a> Iterator for Parts<'a> {
    type Item = Result<Part<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.rest.is_empty()).then(|| self.part().inspect_err(|_| self.rest = &[]))
    }
}

fn utf8(bytes: Cow<'_, [u8]>) -> Result<Cow<'_, str>> {
    let text = match bytes {
        Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
    };
    text.ok_or_else(malformed)
}

#[cold]
fn malformed() -> Error {
    Error::damaged("a key does not have the expected parts")
}
