//! Writes files in the layout of format 1, for tests.

use std::path::Path;

use bytes::BufMut;
use xxhash_rust::xxh3::xxh3_64;

use super::{ENTRIES, PROGRESS, write};
use crate::backend::file::disk::Disk;
use crate::backend::file::header::{DatabaseId, Header};
use crate::backend::file::pages::root::Root;
use crate::backend::file::space::Space;
use crate::backend::file::tree::Tree;
use crate::backend::file::{frame, log};
use crate::testing::SimulatedDisk;
use crate::{Engine, Error, Result};

const ID: DatabaseId = DatabaseId(5);
const GENERATION: u64 = 3;

/// Makes the file `db` of these rows, which hold the commits through `sequence`.
pub(super) fn write_rows(
    disk: &SimulatedDisk,
    rows: &[(Vec<u8>, Vec<u8>)],
    sequence: u64,
    log_is_live: bool,
) -> Result<()> {
    let path = Path::new("db");
    let io_error = |cause| Error::io(path, cause);
    let file = disk.open(path, true).map_err(io_error)?;
    Header::begin(&*file, ID).map_err(io_error)?;
    let tree = Tree::open(file.clone(), path, Root::empty(ID), Space::default(), 1 << 20)?;
    write(&tree, |transaction| {
        transaction.open_table(PROGRESS)?.insert((), (GENERATION, sequence, log_is_live))?;
        let mut table = transaction.open_table(ENTRIES)?;
        Ok(rows.iter().try_for_each(|(key, row)| table.insert(&**key, &**row).map(drop))?)
    })?;
    tree.close()?;
    let mut header = [&b"Trefoil\0\x01\0\0\0"[..], &ID.0.to_le_bytes(), &[1]].concat();
    header.put_u64_le(xxh3_64(&header));
    file.write(0, &header).and(file.sync()).and(disk.sync_directory_of(path)).map_err(io_error)
}

/// A disk whose `db` holds what `engine` does, as a killed 0.1.0 would have left it: a third is in the log alone.
pub fn in_format_1(engine: &Engine) -> Result<SimulatedDisk> {
    let (disk, mut view) = (SimulatedDisk::new(0).without_threads(), engine.view()?);
    let sequence = view.position.sequence;
    let (mut rows, mut logged, mut count) = (Vec::new(), frame::with_number(sequence), 0);
    while let Some((key, value)) = view.next_entry()? {
        count += 1;
        if count % 3 > 0 {
            rows.push((key.to_vec(), [&[0], value].concat()));
            continue;
        }
        logged.head.put_u16_le(key.len() as u16);
        logged.head.put_u32_le(value.len() as u32);
        logged.head.extend([key, value].concat());
    }
    let mut opening = frame::with_number(0);
    opening.seal(frame::marker(ID, GENERATION), 0, 0);
    logged.seal(frame::marker(ID, GENERATION), opening.len() as u64, opening.len() as u64);
    let log_of = |generation| log::path_of(Path::new("db"), generation).display().to_string();
    disk.tamper(&log_of(GENERATION), |log| *log = [opening.head, logged.head].concat());
    disk.tamper(&log_of(GENERATION + 1), |log| log.resize(4096, 0));
    write_rows(&disk, &rows, sequence.saturating_sub(1), true).map(|()| disk)
}
