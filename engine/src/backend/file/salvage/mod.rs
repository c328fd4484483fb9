//! Copies whatever can still be read from a damaged database, which it never writes to.

mod node;
mod walk;

use std::fs::{self, File};
use std::io;
use std::path::Path;

use bytes::Buf;

use self::walk::Walk;
use super::copy::Copy;
use super::disk::DiskFile;
use super::frame::{self, Frame};
use super::header::{DatabaseId, Header};
use super::log;
use super::pages::root::Root;
use super::receipt::Receipt;
use super::recovery;
use super::tree::{ENTRIES_NAME, PROGRESS_NAME};
use crate::backend::local::Overlay;
use crate::salvage::Loss;
use crate::{Error, Result};

/// How far to count in search of a log's generation, when the tree no longer says.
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
    let mut walk = Walk::new(&file, &root);
    let progress = walk.only_row_of(PROGRESS_NAME).and_then(|row| {
        let mut fields = row.get(..17)?;
        Some((fields.get_u64_le(), fields.get_u64_le(), fields.get_u8() == 1))
    });

    let mut copy = Copy::begin(destination)?;
    walk.start(ENTRIES_NAME);
    copy.append(&mut walk)?;
    let mut losses = walk.into_losses();

    let source = fs::canonicalize(source).map_err(io_error)?;
    let logs = [read_log(&source, 0)?, read_log(&source, 1)?];
    let first_generation = match progress {
        Some((generation, _, log_is_live)) => log_is_live.then_some(generation),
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
        copy.apply(&changes, sequence)?;
    }
    copy.finish()?;
    Ok(losses)
}

fn read_log(database: &Path, parity: u64) -> Result<Vec<u8>> {
    let path = log::path_of(database, parity);
    match fs::read(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        contents => contents.map_err(|cause| Error::io(&path, cause)),
    }
}

/// Replaying a generation that the tree already holds changes nothing.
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
        let Some(mut frame) = Frame::at(log, offset, marker) else { continue };
        if offset != expected {
            gaps.push(expected as u64);
        }
        // The opening frame's number is a length.
        (sequence, expected) =
            (sequence.max(if offset == 0 { 0 } else { frame.number }), frame.end);
        recovery::apply(&mut frame, &changes, &mut version)?;
    }
    if known_length > expected as u64 {
        gaps.push(expected as u64);
    }
    Ok((changes, sequence, gaps))
}
