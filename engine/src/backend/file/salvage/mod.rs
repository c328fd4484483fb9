//! Copies whatever can still be read from a damaged database, which it never writes to.

mod found;
mod run;

use std::fs::{self, File};
use std::io;
use std::path::Path;

use self::found::Found;
use self::run::Rescue;
use super::copy::Copy;
use super::disk::DiskFile;
use super::frame::{self, Frame};
use super::header::{DatabaseId, Header};
use super::pages::root::Root;
use super::receipt::Receipt;
use super::runs::{Manifest, Progress};
use super::{log, migration, recovery};
use crate::backend::local::Overlay;
use crate::salvage::Loss;
use crate::{Error, KeyRange, Result};

/// How far to count in search of a log's generation, when the manifest no longer says.
const LAST_GENERATION_SOUGHT: u64 = 1 << 24;

pub(crate) fn copy_readable(source: &Path, destination: &Path) -> Result<Vec<Loss>> {
    let io_error = |cause| Error::io(source, cause);
    let file = File::open(source).map_err(io_error)?;
    if !DiskFile::try_lock(&file).map_err(io_error)? {
        return Err(Error::InUse { path: source.to_owned() });
    }
    // The root repeats all that is needed from the header, so the header may be damaged.
    let root = match (Header::read(&file, source), Root::read(&file, source)) {
        (Err(error @ Error::NewerFormat { .. }), _) | (Err(error), Err(_)) => return Err(error),
        (_, root) => root?,
    };
    let (mut copy, mut losses) = (Copy::begin(destination)?, Vec::new());
    let found = Found::search(&file, root.id, file.size().map_err(io_error)?);
    let progress = match root.manifest.map(|id| Manifest::read(&found, id)) {
        Some(Ok(manifest)) => {
            copy_runs(&found, &manifest, &mut copy, &mut losses)?;
            if manifest.is_migrating {
                migration::salvage(&file, &root, &mut copy, &mut losses)?;
            }
            Some(manifest.progress)
        }
        // Nothing then tells a live run from one that was merged, so deleted keys may come back.
        Some(Err(_)) => {
            for stream in found.streams_oldest_first() {
                Rescue::new(&found, stream, &KeyRange::unbounded()).copy(&mut copy, &[])?;
            }
            losses.push(Loss::Keys { after: None, before: None });
            None
        }
        None => migration::salvage(&file, &root, &mut copy, &mut losses)?,
    };

    let source = fs::canonicalize(source).map_err(io_error)?;
    let logs = [read_log(&source, 0)?, read_log(&source, 1)?];
    let first_generation = match progress {
        Some(Progress { generation, log_is_live, .. }) => log_is_live.then_some(generation),
        None => find_first_generation(root.id, &logs),
    };
    let receipt = Receipt::read(&file, root.id).unwrap_or(None);
    for generation in first_generation.into_iter().flat_map(|first| [first, first + 1]) {
        let log_of = |generation: u64| &logs[generation as usize % 2];
        let next_marker = frame::marker(root.id, generation + 1);
        let known_length = match Frame::at(log_of(generation + 1), 0, next_marker) {
            Some(opening) => opening.number,
            None => Receipt::length_of(receipt, generation),
        };
        // The first generation has at least begun.
        let known_length = known_length.max((Some(generation) == first_generation).into());
        let (changes, sequence, gaps) =
            replay(root.id, generation, log_of(generation), known_length)?;
        losses.extend(
            gaps.into_iter()
                .map(|offset| Loss::Commits { log: log::path_of(&source, generation), offset }),
        );
        copy.lay(|lay| changes.latest().try_for_each(|(key, value)| lay(&key, value.as_deref())))?;
        copy.note_sequence(sequence);
    }
    copy.finish()?;
    Ok(losses)
}

fn copy_runs(
    found: &Found<'_>,
    manifest: &Manifest,
    copy: &mut Copy<'_>,
    losses: &mut Vec<Loss>,
) -> Result<()> {
    let unbounded = KeyRange::unbounded();
    for (place, partition) in manifest.partitions.iter().enumerate() {
        let end = manifest.partitions.get(place + 1).map_or(unbounded.end(), |next| &next.start);
        let range = KeyRange::new(&*partition.start, end);
        for run in partition.runs.iter().rev() {
            losses.extend(Rescue::new(found, run.id, &range).copy(copy, &run.last_key)?);
        }
    }
    copy.note_sequence(manifest.progress.sequence);
    Ok(())
}

fn read_log(database: &Path, parity: u64) -> Result<Vec<u8>> {
    let path = log::path_of(database, parity);
    match fs::read(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        contents => contents.map_err(|cause| Error::io(&path, cause)),
    }
}

/// Replaying a generation that the runs already hold changes nothing.
fn find_first_generation(id: DatabaseId, logs: &[Vec<u8>; 2]) -> Option<u64> {
    let last = if logs.iter().all(Vec::is_empty) { 0 } else { LAST_GENERATION_SOUGHT };
    (0..last).find(|&generation| {
        logs[generation as usize % 2].starts_with(&frame::marker(id, generation))
    })
}

/// Every whole frame's writes, the last sequence number, and where the gaps before `known_length` begin.
fn replay(
    id: DatabaseId,
    generation: u64,
    log: &[u8],
    known_length: u64,
) -> Result<(Overlay, u64, Vec<u64>)> {
    let marker = frame::marker(id, generation);
    let (changes, mut version) = (Overlay::in_front(0), 0);
    let (mut sequence, mut gaps, mut expected) = (0, Vec::new(), 0);
    for offset in memchr::memmem::find_iter(log, &marker) {
        let Some(frame) = Frame::at(log, offset, marker) else { continue };
        if offset != expected {
            gaps.push(expected as u64);
        }
        // The opening frame's number is a length.
        (sequence, expected) =
            (sequence.max(if offset == 0 { 0 } else { frame.number }), frame.end);
        recovery::apply(&frame, &changes, &mut version)?;
    }
    if known_length > expected as u64 {
        gaps.push(expected as u64);
    }
    Ok((changes, sequence, gaps))
}
