//! A base copy: every entry as of one commit, in *parts*, and a description that is stored after them.
//!
//! The description is stored only once the log has reached that commit. So a base is always a state that the log went
//! through, and never holds a commit that was not synced, or that lost to another writer.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use trefoil_engine::Timestamp;
use trefoil_engine::replica::Position;

use crate::object::{Flaw, MALFORMED, Object};
use crate::segment;

pub(crate) const FOLDER: &str = "bases";
pub(crate) const PARTS_FOLDER: &str = "parts";

/// Bases sort by it, oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Name {
    /// The last segment when the base was begun. It holds all of that, and perhaps some of the next ones.
    pub(crate) segment: u64,
    pub(crate) id: u64,
}

impl Name {
    /// Of a description or a part.
    pub(crate) fn of(listed: &str) -> Option<Self> {
        let text = listed.split('/').nth(1)?;
        let (segment, id) = text.split_once('-')?;
        let name = Self { segment: segment.parse().ok()?, id: u64::from_str_radix(id, 16).ok()? };
        (name.text() == text && (1..=segment::HIGHEST_NUMBER).contains(&name.segment))
            .then_some(name)
    }

    fn text(self) -> String {
        format!("{:012}-{:016x}", self.segment, self.id)
    }

    pub(crate) fn description(self) -> String {
        format!("{FOLDER}/{}", self.text())
    }

    pub(crate) fn part(self, number: usize) -> String {
        format!("{PARTS_FOLDER}/{}/{number:06}", self.text())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Base {
    pub(crate) archive: u64,
    pub(crate) name: Name,
    /// The checksum of its segment, the stretch that this is in, and the space that the log took through it.
    pub(crate) link: u64,
    pub(crate) stretch: u64,
    pub(crate) log_bytes: u64,
    pub(crate) position: Position,
    /// When its snapshot was taken, in microseconds.
    pub(crate) time: i64,
    pub(crate) parts: Vec<Part>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) checksum: u64,
    pub(crate) bytes: u64,
    pub(crate) last_key: Bytes,
}

impl Base {
    pub(crate) fn time(&self) -> Timestamp {
        Timestamp::from_micros(self.time)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.parts.iter().fold(0, |sum, part| part.bytes.saturating_add(sum))
    }
}

/// Keys and their values, in key order.
pub(crate) type Entries = Vec<(Bytes, Bytes)>;

/// A part's items are a key, its value, the next key and so on.
pub(crate) fn entries_of(part: &Object<()>) -> Result<Entries, Flaw> {
    let mut items = part.items()?.into_iter();
    let mut entries = Entries::new();
    while let Some(key) = items.next() {
        entries.push((key, items.next().ok_or(MALFORMED)?));
    }
    if entries.is_sorted_by(|a, b| a.0 < b.0) { Ok(entries) } else { Err(MALFORMED) }
}
