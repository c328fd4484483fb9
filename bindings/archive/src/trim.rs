//! Removes what no restore within the kept period needs.
//!
//! That is all before the last base which is at least that old. Descriptions go first, so a trim that is cut short
//! leaves no base that lacks its parts or its log.

use std::time::Duration;

use trefoil_engine::Timestamp;

use crate::archive::Archive;
use crate::{Result, base, segment};

/// Closing waits for one step.
const DELETES_PER_STEP: usize = 64;

/// Returns whether it has finished.
pub(crate) fn some(archive: &Archive, id: u64, now: Timestamp, keep: Duration) -> Result<bool> {
    let names = archive.base_names()?;
    let mut first_kept = 0;
    for (place, &name) in names.iter().enumerate().skip(1) {
        match archive.base(name, Some(id)) {
            Ok(base) if now.since(base.time()) >= keep => first_kept = place,
            Ok(_) => break,
            // Nothing is given up for a base that cannot be read.
            Err(error) if error.is_damage() => {}
            Err(error) => return Err(error),
        }
    }
    let (old, kept) = names.split_at(first_kept);
    let (Some(oldest), Some(newest)) = (kept.first(), kept.last()) else { return Ok(true) };

    let mut unwanted = Vec::from_iter(old.iter().map(|name| name.description()));
    archive.list(base::PARTS_FOLDER, "", |listed, _| {
        // Those of a later base may be on their way, even from a database that has taken this one's place.
        let is_unwanted = |name: base::Name| name.segment < newest.segment && !kept.contains(&name);
        if base::Name::of(listed).is_some_and(is_unwanted) {
            unwanted.push(listed.to_owned());
        }
        Ok(unwanted.len() < DELETES_PER_STEP)
    })?;
    archive.list(segment::FOLDER, "", |listed, _| {
        let Some(number) = segment::number_of(listed) else { return Ok(true) };
        if number < oldest.segment {
            unwanted.push(listed.to_owned());
        }
        Ok(number < oldest.segment && unwanted.len() < DELETES_PER_STEP)
    })?;
    unwanted.iter().try_for_each(|name| archive.delete(name))?;
    Ok(unwanted.len() < DELETES_PER_STEP)
}
