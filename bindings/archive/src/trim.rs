//! Removes what no restore within the kept period needs.
//!
//! That is all before the last base which is at least that old and whole, so that base is read through first.
//! Descriptions go next, so a trim that is cut short leaves no base that lacks its parts or its log.

use std::time::Duration;

use trefoil_engine::Timestamp;

use crate::archive::Archive;
use crate::base::{self, Base};
use crate::{Result, segment};

/// Closing waits for one step.
const DELETES_PER_STEP: usize = 64;

#[derive(Default)]
pub(crate) struct Trimmer {
    /// The base that is to become the oldest, and how many of its parts have been found whole.
    verifying: Option<(Base, usize)>,
    damaged: Vec<base::Name>,
}

pub(crate) enum Step {
    Finished,
    Unfinished,
    /// This base cannot be restored, so nothing is given up for it.
    FoundDamaged(base::Name),
}

impl Trimmer {
    pub(crate) fn step(
        &mut self,
        archive: &Archive,
        id: u64,
        now: Timestamp,
        keep: Duration,
    ) -> Result<Step> {
        if let Some((base, done)) = self.verifying.as_mut().filter(|it| it.1 < it.0.parts.len()) {
            match archive.verify_part(base, *done) {
                Ok(()) => *done += 1,
                Err(error) if error.is_damage() => {
                    tracing::error!(%error, "a base copy is not whole, so the one before it is kept");
                    let name = base.name;
                    self.damaged.push(name);
                    self.verifying = None;
                    return Ok(Step::FoundDamaged(name));
                }
                Err(error) => return Err(error),
            }
            return Ok(Step::Unfinished);
        }
        let names = archive.base_names()?;
        self.damaged.retain(|name| names.contains(name));
        let mut first_kept = None;
        for (place, &name) in names.iter().enumerate().skip(1) {
            match archive.base(name, Some(id)) {
                Ok(_) if self.damaged.contains(&name) => {}
                Ok(base) if now.since(base.time()) >= keep => first_kept = Some((place, base)),
                Ok(_) => break,
                // Nothing is given up for a base that cannot be read.
                Err(error) if error.is_damage() => {}
                Err(error) => return Err(error),
            }
        }
        let verified = self.verifying.as_ref().map(|(base, _)| base.name);
        let is_done = match first_kept {
            Some((_, base)) if verified != Some(base.name) => {
                self.verifying = Some((base, 0));
                return Ok(Step::Unfinished);
            }
            _ => delete_some(archive, &names, first_kept.map_or(0, |(place, _)| place))?,
        };
        self.verifying = None;
        Ok(if is_done { Step::Finished } else { Step::Unfinished })
    }
}

/// Returns whether it has finished.
fn delete_some(archive: &Archive, names: &[base::Name], first_kept: usize) -> Result<bool> {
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
