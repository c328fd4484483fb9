//! Turns a file of format 1 into one of format 2, in place. No other code knows format 1.
//!
//! Format 1 has the same header, pages and log. Its entries are [`row`]s of one redb table, and its place in the log
//! is the one row of another. The migration moves the entries into runs, in key order, and removes the rows as it
//! goes, so it needs little room:
//!
//! 1. It reads every row and tries for that room. Up to here a failure leaves a file that 0.1.0 still opens.
//! 2. It raises the version in the header, and writes a manifest that is marked as migrating.
//! 3. It commits a partition at a time. After a crash it goes on from the last key that the runs hold.
//! 4. It clears the mark. The log is then replayed as after any crash.

mod node;
mod row;
#[cfg(any(test, feature = "testing"))]
pub(crate) mod sample;
#[cfg(test)]
mod tests;
mod walk;

use std::io;
use std::ops::Bound;
use std::time::{Duration, Instant};

use bytes::Buf;
use redb::{ReadableDatabase, ReadableTable, TableDefinition};

use self::row::Row;
use self::walk::Walk;
use super::copy::Copy;
use super::disk::DiskFile;
use super::header::Header;
use super::pages::layout;
use super::pages::root::Root;
use super::runs::{Load, Progress, Runs};
use super::tree::Tree;
use crate::salvage::Loss;
use crate::{Error, Result};

const ENTRIES_NAME: &str = "entries";
const PROGRESS_NAME: &str = "progress";
const ENTRIES: TableDefinition<&[u8], &[u8]> = TableDefinition::new(ENTRIES_NAME);
const PROGRESS: TableDefinition<(), (u64, u64, bool)> = TableDefinition::new(PROGRESS_NAME);

const SLICE_BYTES: usize = 256 << 10;
/// The pages that a partition's rows free can be used again only a commit or two later.
const PARTITIONS_OF_ROOM: u64 = 2;
/// redb doubles its space until it has this much, and then adds this much at a time.
const LARGEST_GROWTH_BYTES: u64 = 4 << 30;
const REPORT_EVERY: Duration = Duration::from_secs(5);

pub(super) fn is_due(runs: &Runs) -> bool {
    !runs.has_manifest() || runs.manifest().is_migrating
}

/// `check_log` fails if the log cannot be replayed from the given place.
pub(super) fn run(
    runs: &Runs,
    file: &dyn DiskFile,
    check_log: impl FnOnce(Progress) -> Result<()>,
) -> Result<()> {
    let (tree, path) = (&*runs.tree, runs.tree.pages.path());
    tracing::warn!(path = %path.display(), "migrating the file from format 1 to format 2");
    let mut total_bytes = 0;
    for_each_entry(tree, |key, value| {
        total_bytes += (key.len() + value.len()) as u64;
        Ok(())
    })?;
    if !runs.has_manifest() {
        let progress = read_progress(tree)?;
        check_log(progress)?;
        check_room(tree, file, total_bytes.min(PARTITIONS_OF_ROOM * runs.part_bytes(total_bytes)))?;
        Header::complete(tree.id).write(file).map_err(|cause| Error::io(path, cause))?;
        runs.change_manifest(|manifest| {
            (manifest.progress, manifest.is_migrating) = (progress, true)
        })?;
    }

    let (last_moved, mut load) = (runs.version().last_key(), Load::begin(runs)?);
    let (mut done_bytes, mut reported) = (0, Instant::now());
    for_each_entry(tree, |key, value| {
        done_bytes += (key.len() + value.len()) as u64;
        if last_moved.as_ref().is_none_or(|last| *key > **last) && load.add(key, value)? {
            // A row lies under the last of its keys.
            write(tree, |transaction| {
                Ok(transaction.open_table(ENTRIES)?.retain_in(..key, |_, _| false)?)
            })?;
        }
        if reported.elapsed() >= REPORT_EVERY {
            reported = Instant::now();
            tracing::warn!(percent = 100 * done_bytes / total_bytes.max(1), "migrating");
        }
        Ok(())
    })?;
    load.finish()?;
    // The table stays for as long as the mark does, so that salvage can tell an empty one from a lost one.
    write(tree, |transaction| Ok(transaction.open_table(ENTRIES)?.retain(|_, _| false)?))?;
    runs.change_manifest(|manifest| manifest.is_migrating = false)?;
    write(tree, |transaction| {
        transaction.delete_table(ENTRIES)?;
        Ok(transaction.delete_table(PROGRESS).map(drop)?)
    })?;
    tree.shorten()
}

fn check_room(tree: &Tree, file: &dyn DiskFile, bytes: u64) -> Result<()> {
    let (tree_bytes, mut reach) = (tree.pages.tree_bytes(), tree.pages.tree_bytes());
    while reach < tree_bytes + bytes {
        reach += reach.min(LARGEST_GROWTH_BYTES);
    }
    let length = layout::file_bytes_for(reach);
    // redb writes at the far end of its new space. Without holes, or under a limit on a file's size, that counts.
    let try_far_end = || match file.size()? {
        size if size < length => file.write(length - 1, &[0]).and(file.resize(size)),
        _ => Ok(()),
    };
    let tried = tree.pages.try_growing(bytes, 0);
    let tried = tried.and_then(|()| try_far_end().map_err(|it| Error::io(tree.pages.path(), it)));
    tried.map_err(|cause| match &cause {
        Error::Io { path, cause: lack } if cause.is_out_of_space() => {
            let advice = format!(
                "{lack}; migrating it to format 2 needs {bytes} free bytes and a length of {length}"
            );
            Error::io(path, io::Error::new(lack.kind(), advice))
        }
        _ => cause,
    })
}

fn read_progress(tree: &Tree) -> Result<Progress> {
    let row = tree.with_database(|database| {
        Ok(database.begin_read()?.open_table(PROGRESS)?.get(())?.map(|row| row.value()))
    })?;
    let (generation, sequence, log_is_live) =
        row.ok_or_else(|| Error::damaged("the log position is missing"))?;
    Ok(Progress { generation, sequence, log_is_live })
}

/// It reads a slice at a time, so `visit` may write to the tree.
fn for_each_entry(tree: &Tree, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let (mut row, mut last_read) = (Row::default(), None::<Vec<u8>>);
    loop {
        let mut slice = tree.with_database(|database| {
            let table = database.begin_read()?.open_table(ENTRIES)?;
            let mut rows = table
                .lower_bound(last_read.as_deref().map_or(Bound::Unbounded, Bound::Excluded))?;
            let (mut slice, mut bytes) = (Vec::new(), 0);
            while bytes < SLICE_BYTES
                && let Some((key, stored)) = rows.next()?
            {
                bytes += key.value().len() + stored.value().len();
                slice.push((key.value().to_vec(), stored.value().to_vec()));
            }
            Ok(slice)
        })?;
        for (key, stored) in &slice {
            row.load(key, stored)?;
            (0..row.len())
                .map(|index| row.entry(index))
                .try_for_each(|(key, value)| visit(key, value))?;
        }
        let Some((key, _)) = slice.pop() else { return Ok(()) };
        last_read = Some(key);
    }
}

fn write(
    tree: &Tree,
    change: impl FnOnce(&redb::WriteTransaction) -> Result<(), redb::Error>,
) -> Result<()> {
    tree.with_database(|database| {
        let mut transaction = database.begin_write()?;
        transaction.set_quick_repair(true);
        change(&transaction)?;
        Ok(transaction.commit()?)
    })
}

/// Appends to `copy` the readable rows of a damaged file that come after what it has. Returns the place in the log,
/// unless that is lost.
pub(super) fn salvage(
    file: &dyn DiskFile,
    root: &Root,
    copy: &mut Copy<'_>,
    losses: &mut Vec<Loss>,
) -> Result<Option<Progress>> {
    let mut walk = Walk::new(file, root);
    let progress = walk.only_row_of(PROGRESS_NAME).and_then(|row| {
        let mut fields = row.get(..17)?;
        let (generation, sequence) = (fields.get_u64_le(), fields.get_u64_le());
        Some(Progress { generation, sequence, log_is_live: fields.get_u8() == 1 })
    });
    walk.start(ENTRIES_NAME);
    copy.append(&mut walk)?;
    losses.extend(walk.into_losses());
    Ok(progress)
}
