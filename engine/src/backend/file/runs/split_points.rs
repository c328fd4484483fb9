//! Cuts a range into parts that several threads can scan, by the lists of sections that are in memory anyway.

use super::cache::BlockCache;
use super::version::Version;
use crate::{KeyRange, Result};

/// A part holds about this many sections, and so a few thousand entries: far more work than the seeks that begin it.
const SECTIONS_IN_A_PART: usize = 2;

/// Rising keys inside `range`.
pub(super) fn find(
    version: &Version,
    cache: &BlockCache,
    range: &KeyRange,
) -> Result<Vec<Vec<u8>>> {
    let mut points = Vec::new();
    for place in version.partitions_within(range) {
        let clipped = version.clip(range, place);
        let range = clipped.as_ref().unwrap_or(range);
        let mut section_ends = Vec::new();
        for run in version.partitions[place].runs.iter().filter(|run| run.overlaps(range)) {
            let list = &run.sections(cache)?.list;
            let inside = list.position(range.start())..list.position(range.end());
            section_ends.extend(inside.map(|section| list.key(section)));
        }
        section_ends.sort_unstable();
        section_ends.dedup();
        let chosen = section_ends.into_iter().skip(SECTIONS_IN_A_PART - 1);
        points.extend(chosen.step_by(SECTIONS_IN_A_PART).map(<[u8]>::to_vec));
    }
    Ok(points)
}
