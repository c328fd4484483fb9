//! Records: all that a sort or a group needs of its rows, as keys and payloads in one buffer.

use crate::Result;
use crate::input::Input;

const LENGTH_BYTES: usize = size_of::<usize>();

/// Pairs of a key and a payload, in the order in which they were added.
#[derive(Default)]
pub(super) struct Records {
    bytes: Vec<u8>,
    count: usize,
}

impl Records {
    #[inline]
    pub(super) fn push(&mut self, key: &[u8], payload: &[u8]) {
        for part in [key, payload] {
            // One byte says the length of nearly every part.
            match u8::try_from(part.len()) {
                Ok(length) if length < u8::MAX => self.bytes.push(length),
                _ => {
                    self.bytes.push(u8::MAX);
                    self.bytes.extend_from_slice(&part.len().to_le_bytes());
                }
            }
            self.bytes.extend_from_slice(part);
        }
        self.count += 1;
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// What it has allocated.
    pub(super) fn memory(&self) -> usize {
        self.bytes.capacity()
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.count = 0;
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || Some((take_part(&mut rest)?, take_part(&mut rest)?)))
    }
}

#[inline]
fn take_part<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match *bytes.split_off_first()? {
        u8::MAX => usize::from_le_bytes(bytes.split_off(..LENGTH_BYTES)?.try_into().ok()?),
        short => short.into(),
    };
    bytes.split_off(..length)
}

/// A stage that takes all of its input before it gives any output.
pub(super) trait Sink {
    /// Takes the next row.
    fn add(&mut self, input: Input<'_>) -> Result<()>;

    /// Takes the record that another thread has made of the next row.
    fn add_record(&mut self, key: &[u8], payload: &[u8]) -> Result<()>;
}
