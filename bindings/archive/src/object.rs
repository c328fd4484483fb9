//! The form of every object in an archive.
//!
//! ```text
//! object = "TrefoilA" | version (1) | checksum (8) | header length (4) | header | codec (1) | payload
//! ```
//!
//! The checksum covers all that follows it, and stands for the object wherever another one names it. The header is
//! MessagePack with named fields. The payload is a list of items, each after its length (8), as it is or as zstd.

use bytes::{Buf, BufMut, Bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAGIC: &[u8; 8] = b"TrefoilA";
const VERSION: u8 = 1;
const CHECKED_FROM: usize = 17;
const PLAIN: u8 = 0;
const ZSTD: u8 = 1;
const LEVEL: i32 = 1;
/// Setting up the compressor costs more than it could save.
const COMPRESS_FROM_BYTES: usize = 1024;

pub(crate) enum Flaw {
    Newer,
    Damaged(&'static str),
}

pub(crate) const MALFORMED: Flaw = Flaw::Damaged("it cannot be decoded");

#[derive(Default)]
pub(crate) struct Payload(Vec<u8>);

impl Payload {
    pub(crate) fn push(&mut self, item: &[u8]) {
        self.0.put_u64_le(item.len() as u64);
        self.0.put_slice(item);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns the object and its checksum.
    pub(crate) fn seal(&self, header: &impl Serialize, compress: bool) -> (Bytes, u64) {
        // Headers hold only numbers and bytes, which always encode.
        let header = rmp_serde::to_vec_named(header).unwrap_or_default();
        let is_worth_it = compress && self.len() >= COMPRESS_FROM_BYTES;
        let compressed = is_worth_it.then(|| zstd::bulk::compress(&self.0, LEVEL).ok()).flatten();
        let (codec, payload) = compressed.as_ref().map_or((PLAIN, &self.0), |it| (ZSTD, it));
        let length = (header.len() as u32).to_le_bytes();
        enclose(&[&length, &header, &[codec], payload])
    }
}

/// It depends on the version, so that damage to that byte does not pass for a later version.
fn checksum_of(checked: &[u8]) -> u64 {
    xxh3_64_with_seed(checked, VERSION.into())
}

/// Puts the magic, the version and the checksum in front.
pub(crate) fn enclose(parts: &[&[u8]]) -> (Bytes, u64) {
    let mut object = [&[MAGIC, &[VERSION][..], &[0; 8]], parts].concat().concat();
    let checksum = checksum_of(&object[CHECKED_FROM..]);
    object[CHECKED_FROM - 8..CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
    (object.into(), checksum)
}

pub(crate) struct Object<H> {
    pub(crate) header: H,
    pub(crate) checksum: u64,
    codec: u8,
    payload: Bytes,
}

impl<H: DeserializeOwned> Object<H> {
    pub(crate) fn open(mut bytes: Bytes) -> Result<Self, Flaw> {
        if bytes.len() < CHECKED_FROM || !bytes.starts_with(MAGIC) {
            return Err(Flaw::Damaged("it does not begin as an object of an archive does"));
        }
        bytes.advance(MAGIC.len());
        let (version, checksum) = (bytes.get_u8(), bytes.get_u64_le());
        let is_of_this_version = checksum_of(&bytes) == checksum;
        if version > VERSION && !is_of_this_version {
            return Err(Flaw::Newer);
        } else if version != VERSION || !is_of_this_version {
            return Err(Flaw::Damaged("it fails its checksum"));
        }
        let length = bytes.try_get_u32_le().map_err(|_| MALFORMED)?;
        let header =
            rmp_serde::from_slice(&take(&mut bytes, length.into())?).map_err(|_| MALFORMED)?;
        let codec = bytes.try_get_u8().map_err(|_| MALFORMED)?;
        Ok(Self { header, checksum, codec, payload: bytes })
    }

    pub(crate) fn items(&self) -> Result<Vec<Bytes>, Flaw> {
        let mut rest = match self.codec {
            PLAIN => self.payload.clone(),
            ZSTD => zstd::decode_all(&*self.payload).map_err(|_| MALFORMED)?.into(),
            _ => return Err(MALFORMED),
        };
        let mut items = Vec::new();
        while !rest.is_empty() {
            let length = rest.try_get_u64_le().map_err(|_| MALFORMED)?;
            items.push(take(&mut rest, length)?);
        }
        Ok(items)
    }
}

fn take(bytes: &mut Bytes, length: u64) -> Result<Bytes, Flaw> {
    if length > bytes.len() as u64 {
        return Err(MALFORMED);
    }
    Ok(bytes.split_to(length as usize))
}
