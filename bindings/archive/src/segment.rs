//! A segment: the next groups of commits from the log, exactly as the log had them.

use serde::{Deserialize, Serialize};
use trefoil_engine::Timestamp;
use trefoil_engine::replica::{Group, Position};

use crate::object::{Flaw, MALFORMED, Object, Payload};

pub(crate) const FOLDER: &str = "log";
/// Keeps a folder quick to read.
const PER_FOLDER: u64 = 1000;
/// What its name has room for.
pub(crate) const HIGHEST_NUMBER: u64 = 999_999_999_999;

pub(crate) fn name(number: u64) -> String {
    format!("{FOLDER}/{:09}/{number:012}", number / PER_FOLDER)
}

pub(crate) fn number_of(listed: &str) -> Option<u64> {
    let number = listed.rsplit('/').next()?.parse().ok()?;
    (number <= HIGHEST_NUMBER && name(number) == listed).then_some(number)
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) archive: u64,
    /// They count from 1.
    pub(crate) number: u64,
    /// The checksum of the segment before.
    pub(crate) link: u64,
    /// The first segment since which no commit is missing.
    pub(crate) stretch: u64,
    /// The opening of the database that wrote it.
    pub(crate) term: u64,
    /// Its last commit, and the time of that in microseconds.
    pub(crate) last: Position,
    pub(crate) time: i64,
    /// The space that the segments before it take.
    pub(crate) bytes_before: u64,
}

/// What is remembered of the last segment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Head {
    pub(crate) header: Header,
    pub(crate) checksum: u64,
    /// The space that the log takes, through this segment.
    pub(crate) log_bytes: u64,
}

impl Head {
    pub(crate) fn new(header: Header, checksum: u64, object_bytes: usize) -> Self {
        const BLOCK_BYTES: usize = 4096;
        let bytes = object_bytes.next_multiple_of(BLOCK_BYTES) as u64;
        Self { header, checksum, log_bytes: header.bytes_before.saturating_add(bytes) }
    }

    pub(crate) fn time(&self) -> Timestamp {
        Timestamp::from_micros(self.header.time)
    }
}

pub(crate) struct Segment {
    pub(crate) head: Head,
    /// Never empty, and each follows the one before.
    pub(crate) groups: Vec<Group>,
}

impl Segment {
    pub(crate) fn decode(bytes: bytes::Bytes) -> Result<Self, Flaw> {
        let (length, object) = (bytes.len(), Object::<Header>::open(bytes)?);
        let (header, groups) = (object.header, groups_of(&object)?);
        if groups.last().is_none_or(|last| last.sequence != header.last.sequence)
            || !groups.is_sorted_by(|a, b| a.sequence == b.previous)
            || !(1..=header.number).contains(&header.stretch)
        {
            return Err(MALFORMED);
        }
        Ok(Self { head: Head::new(header, object.checksum, length), groups })
    }
}

pub(crate) fn payload_of(groups: &[Group]) -> Payload {
    let mut payload = Payload::default();
    groups.iter().for_each(|group| payload.push(&group.encoded));
    payload
}

pub(crate) fn groups_of<H: serde::de::DeserializeOwned>(
    object: &Object<H>,
) -> Result<Vec<Group>, Flaw> {
    object.items()?.into_iter().map(|item| Group::decode(item).map_err(|_| MALFORMED)).collect()
}
