//! A disk for opening a database read-only. Its files are read and never written.
//!
//! redb writes even to open and to close, and so does recovery. Here those few writes stay in memory, where later reads
//! find them. So no other code has a second way to open a file, and read-only media work.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;

use super::disk::{Disk, DiskFile, FileId, RealDisk};

const BLOCK_BYTES: u64 = 4096;

pub(super) struct UntouchedDisk;

impl Disk for UntouchedDisk {
    fn open(&self, path: &Path, _create: bool) -> io::Result<Arc<dyn DiskFile>> {
        let file = File::open(path)?;
        let size = file.size()?;
        let changes = Changes { size, real_bytes: size, blocks: BTreeMap::new() };
        Ok(Arc::new(UntouchedFile { file, changes: RwLock::new(changes) }))
    }

    fn canonical(&self, path: &Path) -> io::Result<PathBuf> {
        RealDisk.canonical(path)
    }

    fn id_of(&self, path: &Path) -> io::Result<FileId> {
        RealDisk.id_of(path)
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn rename(&self, _: &Path, _: &Path, _: bool) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn sync_directory_of(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Debug)]
struct UntouchedFile {
    file: File,
    changes: RwLock<Changes>,
}

#[derive(Debug)]
struct Changes {
    size: u64,
    /// How much of the real file shows. What has once been cut off reads as zeros.
    real_bytes: u64,
    /// The blocks that have been written to, whole, by their offsets.
    blocks: BTreeMap<u64, Vec<u8>>,
}

impl UntouchedFile {
    fn read_real(&self, real_bytes: u64, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let present = real_bytes.saturating_sub(offset).min(out.len() as u64);
        let (real, zeros) = out.split_at_mut(present as usize);
        zeros.fill(0);
        DiskFile::read(&self.file, offset, real)
    }
}

/// Where the block at `start` and `length` bytes at `offset` overlap: the place in the block, and in those bytes.
fn overlap(start: u64, offset: u64, length: usize) -> (Range<usize>, Range<usize>) {
    let (from, to) = (start.max(offset), (start + BLOCK_BYTES).min(offset + length as u64));
    let within = |base: u64| (from - base) as usize..(to - base) as usize;
    (within(start), within(offset))
}

fn blocks_under(offset: u64, length: usize) -> Range<u64> {
    offset - offset % BLOCK_BYTES..offset + length as u64
}

impl DiskFile for UntouchedFile {
    fn id(&self) -> io::Result<FileId> {
        self.file.id()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.changes.read().size)
    }

    fn occupied(&self) -> io::Result<u64> {
        self.file.occupied()
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let changes = &mut *self.changes.write();
        (changes.size, changes.real_bytes) = (size, changes.real_bytes.min(size));
        changes.blocks.split_off(&size);
        if let Some(last) = changes.blocks.get_mut(&(size - size % BLOCK_BYTES)) {
            last[(size % BLOCK_BYTES) as usize..].fill(0);
        }
        Ok(())
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        self.resize(self.size()?.max(range.end))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let changes = self.changes.read();
        if !out.is_empty() && offset.saturating_add(out.len() as u64) > changes.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.read_real(changes.real_bytes, offset, out)?;
        for (&start, block) in changes.blocks.range(blocks_under(offset, out.len())) {
            let (in_block, in_out) = overlap(start, offset, out.len());
            out[in_out].copy_from_slice(&block[in_block]);
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        if data.is_empty() {
            return Ok(());
        }
        let changes = &mut *self.changes.write();
        for start in blocks_under(offset, data.len()).step_by(BLOCK_BYTES as usize) {
            let mut block = changes.blocks.remove(&start).unwrap_or_default();
            if block.is_empty() {
                block.resize(BLOCK_BYTES as usize, 0);
                self.read_real(changes.real_bytes, start, &mut block)?;
            }
            let (in_block, in_data) = overlap(start, offset, data.len());
            block[in_block].copy_from_slice(&data[in_data]);
            changes.blocks.insert(start, block);
        }
        changes.size = changes.size.max(offset + data.len() as u64);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// Readers share the lock, and keep a writer out.
    fn try_lock(&self) -> io::Result<bool> {
        match self.file.try_lock_shared() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
        // A writer may have closed since the file was opened.
        let (changes, size) = (&mut *self.changes.write(), self.file.size()?);
        (changes.size, changes.real_bytes) = (size, size);
        Ok(true)
    }

    fn unlock(&self) -> io::Result<()> {
        self.file.unlock()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_as_a_real_file_would_and_leaves_its_own_alone() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(0));
        let original = Vec::from_iter((0..20_000).map(|_| random.u8(..)));
        let paths = ["untouched", "real"].map(|name| folder.path().join(name));
        for _ in 0..20 {
            paths.iter().for_each(|path| std::fs::write(path, &original).unwrap());
            let files = [UntouchedDisk.open(&paths[0], false), RealDisk.open(&paths[1], false)]
                .map(Result::unwrap);
            for round in 0..40 {
                let (call, offset, length) =
                    (random.u8(..8), random.u64(..25_000), random.usize(..9000));
                let [found, expected] = files.each_ref().map(|file| {
                    let mut bytes = vec![round; length];
                    let outcome = match call {
                        0 => file.resize(offset),
                        1 | 2 => file.write(offset, &bytes),
                        _ => file.read(offset, &mut bytes),
                    };
                    (outcome.map(|()| bytes).ok(), file.size().unwrap())
                });
                assert!(found == expected, "call {call} for {length} bytes at {offset}");
            }
            assert!(std::fs::read(&paths[0]).unwrap() == original);
        }
    }
}
