//! Applies an archive's segments to a standby. A restore is the same, with an end.

use serde::{Deserialize, Serialize};
use trefoil_engine::replica::{Batch, Position};
use trefoil_engine::{Engine, Timestamp};

use crate::archive::Archive;
use crate::base::{self, Base};
use crate::segment::{self, Segment};
use crate::settings::Sizes;
use crate::{Error, Result};

/// A standby's place in its archive. It commits with the data, as the standby's note.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub(crate) archive: u64,
    /// The base that it was made from.
    pub(crate) base: base::Name,
    /// A segment that it holds all of, and the checksum of that. It may hold more.
    pub(crate) segment: u64,
    link: u64,
    pub(crate) stretch: u64,
    /// Of the last commit or base that it took, in microseconds.
    time: i64,
}

impl Cursor {
    pub(crate) fn at(base: &Base) -> Self {
        let Base { archive, name, link, stretch, time, .. } = *base;
        Self { archive, base: name, segment: name.segment, link, stretch, time }
    }

    /// `None` unless `engine` is a standby.
    pub(crate) fn of(engine: &Engine) -> Option<Self> {
        let lineage = engine.lineage().ok().filter(|_| engine.is_standby())?;
        rmp_serde::from_slice(&lineage.note).ok()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(self).unwrap_or_default()
    }

    pub(crate) fn time(&self) -> Timestamp {
        Timestamp::from_micros(self.time)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Applied {
    Whole,
    /// The next commit is later than was asked for.
    UpToTime,
    /// The segment begins another stretch, and nothing was applied.
    Gap,
}

/// Applies the commits of the segment after `cursor`, as far as they were made by `until`.
pub(crate) fn apply(
    (archive, sizes): (&Archive, Sizes),
    engine: &Engine,
    cursor: &mut Cursor,
    segment: &Segment,
    until: Timestamp,
) -> Result<Applied> {
    let (header, name) = (segment.head.header, segment::name(segment.head.header.number));
    let mut sequence = engine.position()?.sequence;
    let out_of_place = || archive.foreign(&name, "it does not follow the segment before it");
    if header.link != cursor.link {
        return Err(out_of_place());
    } else if header.stretch != cursor.stretch {
        return Ok(Applied::Gap);
    }
    let new = &segment.groups[segment.groups.partition_point(|group| group.sequence <= sequence)..];
    if new.first().is_some_and(|first| first.previous != sequence) {
        return Err(out_of_place());
    }
    let wanted = &new[..new.iter().position(|group| group.time > until).unwrap_or(new.len())];
    let whole = Cursor { segment: header.number, link: segment.head.checksum, ..*cursor };
    let mut batch = Batch::default();
    for (place, group) in wanted.iter().enumerate() {
        batch.add(group).map_err(|cause| archive.damaged(&name, cause))?;
        if batch.size_bytes() >= sizes.batch_bytes || place + 1 == wanted.len() {
            sequence = group.sequence;
            let is_whole = sequence == header.last.sequence;
            let next =
                Cursor { time: group.time.micros(), ..if is_whole { whole } else { *cursor } };
            let position = Position { sequence, ..header.last };
            engine.apply(std::mem::take(&mut batch), position, next.encode())?;
            *cursor = next;
        }
    }
    if wanted.len() < new.len() {
        return Ok(Applied::UpToTime);
    }
    *cursor = Cursor { time: cursor.time, ..whole };
    Ok(Applied::Whole)
}

/// Takes a standby to a later `base` of its history in one commit, which holds the difference between the two. It fails
/// with [`Error::LeftBehind`] if that is too large.
pub(crate) fn leap(
    (archive, sizes): (&Archive, Sizes),
    engine: &Engine,
    base: &Base,
) -> Result<()> {
    let left_behind = || Error::LeftBehind { place: archive.place.clone() };
    let (mut view, mut batch) = (engine.view()?, Batch::default());
    let mut next_own = || -> Result<_> {
        Ok(view.next_entry()?.map(|(key, value)| (key.to_vec(), value.to_vec())))
    };
    let mut set = |key: &[u8], value: Option<&[u8]>| {
        batch.set(key, value)?;
        if batch.size_bytes() > sizes.leap_bytes { Err(left_behind()) } else { Ok(()) }
    };
    let mut own = next_own()?;
    for part in archive.each(0..base.parts.len(), |number| archive.part(base, number)) {
        for (key, value) in part? {
            while let Some((gone, _)) = own.take_if(|own| *own.0 < *key) {
                set(&gone, None)?;
                own = next_own()?;
            }
            let old = own.take_if(|own| own.0 == key);
            if old.as_ref().is_none_or(|old| old.1 != value) {
                set(&key, Some(&value))?;
            }
            if old.is_some() {
                own = next_own()?;
            }
        }
    }
    while let Some((gone, _)) = own {
        set(&gone, None)?;
        own = next_own()?;
    }
    Ok(engine.apply(batch, base.position, Cursor::at(base).encode())?)
}
