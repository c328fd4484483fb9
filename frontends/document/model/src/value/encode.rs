//! Writing BSON, and measuring values before they are written.

use bytes::Bytes;

use super::{Doc, MAX_DEPTH, MAX_DOCUMENT_BYTES, Value, raw};
use crate::{Result, code, ensure};

/// The largest value that a computation may hold.
const MAX_COMPUTED_BYTES: usize = 64 << 20;
const STRING_TYPE: u8 = 2;

impl Doc {
    /// The document as BSON; free if it has not been changed.
    pub fn to_bytes(&self) -> Bytes {
        self.as_raw().cloned().unwrap_or_else(|| self.to_vec().into())
    }

    /// The document as BSON in a new buffer.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.size());
        self.write_to(&mut out);
        out
    }

    /// Appends the document as BSON.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        if let Some(bytes) = self.as_raw() {
            return out.extend_from_slice(bytes);
        }
        let start = open(out);
        self.decoded().iter().for_each(|(name, value)| value.write_field(name, out));
        close(start, out);
    }

    /// The length of the document as BSON.
    pub fn size(&self) -> usize {
        let field_size = |(name, value): &(super::Text, Value)| name.len() + 2 + value.size();
        self.as_raw()
            .map_or_else(|| 5 + self.decoded().iter().map(field_size).sum::<usize>(), Bytes::len)
    }

    /// The encoded form, if it is within MongoDB's limit of size and within `levels` of depth.
    pub fn encoded_within(&self, levels: usize) -> Result<Self> {
        let size = self.size();
        ensure!(
            size <= MAX_DOCUMENT_BYTES,
            code::BSON_OBJECT_TOO_LARGE,
            "the document is too large: {size} bytes, and the limit is {MAX_DOCUMENT_BYTES}"
        );
        let bytes = self.to_bytes();
        let shallow = raw::fits_depth(&bytes, levels);
        ensure!(shallow, code::OVERFLOW, "the document is nested more than {levels} levels deep");
        Ok(Self::from_trusted(bytes))
    }
}

impl Value {
    /// The length of this value's body as BSON.
    pub fn size(&self) -> usize {
        match self {
            Self::Missing | Self::MinKey | Self::MaxKey | Self::Null | Self::Undefined => 0,
            Self::Bool(_) => 1,
            Self::Int(_) => 4,
            Self::Long(_) | Self::Double(_) | Self::Date(_) | Self::Timestamp(_) => 8,
            Self::ObjectId(_) => 12,
            Self::Decimal(_) => 16,
            Self::String(text) | Self::Symbol(text) | Self::Code(text) => text.len() + 5,
            Self::Binary(_, bytes) => bytes.len() + 5,
            Self::DbPointer(bytes) | Self::CodeWithScope(bytes) => bytes.len(),
            Self::Regex(regex) => regex.0.len() + regex.1.len() + 2,
            Self::Doc(doc) => doc.size(),
            Self::Array(items) => items.iter().enumerate().fold(5, |size, (index, item)| {
                size + index.checked_ilog10().unwrap_or(0) as usize + 3 + item.size()
            }),
        }
    }

    /// Refuses a computed value that has grown too deep or too large to handle. Sharing lets a
    /// short expression describe an immense value, so the walk stops when its budget is spent.
    pub fn check_limits(&self) -> Result<()> {
        self.spend(MAX_DEPTH, &mut 0)
    }

    fn spend(&self, levels: usize, spent: &mut usize) -> Result<()> {
        let too_deep =
            || crate::error!(code::OVERFLOW, "a value is nested over {MAX_DEPTH} levels deep");
        let below = || levels.checked_sub(1).ok_or_else(too_deep);
        *spent += 3;
        match self {
            Self::Array(items) => items.iter().try_for_each(|item| item.spend(below()?, spent))?,
            Self::Doc(doc) => match doc.as_raw() {
                Some(bytes) if raw::fits_depth(bytes, levels) => *spent += bytes.len(),
                Some(_) => return Err(too_deep()),
                None => doc.decoded().iter().try_for_each(|(name, value)| {
                    *spent += name.len();
                    value.spend(below()?, spent)
                })?,
            },
            scalar => *spent += scalar.size(),
        }
        let limit = MAX_COMPUTED_BYTES;
        ensure!(*spent <= limit, code::BSON_OBJECT_TOO_LARGE, "a value grew past {limit} bytes");
        Ok(())
    }

    fn write_field(&self, name: &str, out: &mut Vec<u8>) {
        out.push(self.type_code());
        write_c_string(name, out);
        self.write_body(out);
    }

    /// Appends its BSON without the type and the name.
    pub fn write_body(&self, out: &mut Vec<u8>) {
        match self {
            Self::Missing | Self::MinKey | Self::MaxKey | Self::Null | Self::Undefined => {}
            Self::Bool(flag) => out.push(u8::from(*flag)),
            Self::Int(number) => out.extend_from_slice(&number.to_le_bytes()),
            Self::Long(number) | Self::Date(number) => out.extend_from_slice(&number.to_le_bytes()),
            Self::Double(number) => out.extend_from_slice(&number.to_le_bytes()),
            Self::Timestamp(number) => out.extend_from_slice(&number.to_le_bytes()),
            Self::ObjectId(id) => out.extend_from_slice(&id.bytes()),
            Self::Decimal(number) => out.extend_from_slice(&number.bytes()),
            Self::String(text) | Self::Symbol(text) | Self::Code(text) => write_string(text, out),
            Self::Binary(subtype, bytes) => {
                out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
                out.push(*subtype);
                out.extend_from_slice(bytes);
            }
            Self::DbPointer(bytes) | Self::CodeWithScope(bytes) => out.extend_from_slice(bytes),
            Self::Regex(regex) => {
                write_c_string(&regex.0, out);
                write_c_string(&regex.1, out);
            }
            Self::Doc(doc) => doc.write_to(out),
            Self::Array(items) => {
                let start = open(out);
                for (index, item) in items.iter().enumerate() {
                    let item = if item.is_missing() { &Self::Null } else { item };
                    item.write_field(itoa::Buffer::new().format(index), out);
                }
                close(start, out);
            }
        }
    }
}

/// Builds a document in its bytes: one buffer, where a list of fields has one for each name and string.
pub(super) struct Encoder(Vec<u8>);

impl Encoder {
    pub(super) fn for_fields(count: usize) -> Self {
        const USUAL_FIELD_BYTES: usize = 24;
        let mut out = Vec::with_capacity(count * USUAL_FIELD_BYTES);
        open(&mut out);
        Self(out)
    }

    pub(super) fn value(&mut self, name: &str, value: &Value) {
        value.write_field(name, &mut self.0);
    }

    pub(super) fn string(&mut self, name: &str, text: &str) {
        self.0.push(STRING_TYPE);
        write_c_string(name, &mut self.0);
        write_string(text, &mut self.0);
    }

    pub(super) fn finish(mut self) -> Doc {
        close(0, &mut self.0);
        Doc::from_trusted(self.0.into())
    }
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
    out.push(0);
}

/// A zero byte would end a name early, and make the rest of it read as a value. Such names are refused where
/// they come in; one that was stored before is shown with ASCII's substitute character.
fn write_c_string(text: &str, out: &mut Vec<u8>) {
    const SUBSTITUTE: u8 = 0x1a;
    out.extend(text.bytes().map(|byte| if byte == 0 { SUBSTITUTE } else { byte }));
    out.push(0);
}

fn open(out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&[0; 4]);
    out.len() - 4
}

fn close(start: usize, out: &mut Vec<u8>) {
    out.push(0);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}
