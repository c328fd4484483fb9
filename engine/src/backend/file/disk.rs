//! The few calls that the file backend makes of a disk, so that tests can supply one that fails.

use std::fmt::Debug;
use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

/// A device and an inode, which are what a file is, whatever its name.
pub(crate) type FileId = (u64, u64);

pub(crate) trait Disk: Send + Sync {
    fn open(&self, path: &Path, create: bool) -> io::Result<Arc<dyn DiskFile>>;

    /// The one name of an existing file, so that its log is found however the file was reached.
    fn canonical(&self, path: &Path) -> io::Result<PathBuf>;

    fn id_of(&self, path: &Path) -> io::Result<FileId>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Unless it may `replace` a file, it fails if `to` exists.
    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()>;

    /// Makes the creation of the files beside `path` survive a power cut.
    fn sync_directory_of(&self, path: &Path) -> io::Result<()>;
}

/// Until `sync` returns, a power cut may drop, reorder or tear any write.
pub(crate) trait DiskFile: Debug + Send + Sync {
    fn id(&self) -> io::Result<FileId>;
    fn size(&self) -> io::Result<u64>;
    /// The space that it takes on the disk, which leaves out holes.
    fn occupied(&self) -> io::Result<u64> {
        self.size()
    }
    fn resize(&self, size: u64) -> io::Result<()>;
    /// Takes space on the disk for a range that holds nothing yet.
    fn allocate(&self, range: Range<u64>) -> io::Result<()>;
    /// Takes space past its end, where the system can, until it is next resized.
    fn allocate_past_end(&self, _bytes: u64) -> io::Result<()> {
        Ok(())
    }
    /// Gives back the space of a range, which then reads as zeros.
    fn punch_hole(&self, _range: Range<u64>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Returns false if another handle holds the lock.
    fn try_lock(&self) -> io::Result<bool>;
    fn unlock(&self) -> io::Result<()>;
    /// For ids. A simulated disk draws them from its seed.
    fn random_number(&self) -> io::Result<u64> {
        getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))
    }
    /// False where a simulation [steps](super::stepping) the background work.
    fn allows_threads(&self) -> bool {
        true
    }
}

pub(crate) struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Arc<dyn DiskFile>> {
        const OWNER_ONLY: u32 = 0o600;
        Ok(Arc::new(
            File::options().read(true).write(true).create(create).mode(OWNER_ONLY).open(path)?,
        ))
    }

    fn canonical(&self, path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path)
    }

    /// It asks for no times. Once those have been read, Linux stamps the next write exactly, and so each sync of the
    /// log would have its inode to write too.
    #[cfg(target_os = "linux")]
    fn id_of(&self, path: &Path) -> io::Result<FileId> {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        let file = statx(CWD, path, AtFlags::empty(), StatxFlags::INO)?;
        Ok((makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino))
    }

    #[cfg(not(target_os = "linux"))]
    fn id_of(&self, path: &Path) -> io::Result<FileId> {
        fs::metadata(path).map(|file| (file.dev(), file.ino()))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        if !replace {
            #[cfg(target_os = "linux")]
            {
                use rustix::fs::{CWD, RenameFlags, renameat_with};
                match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
                    // Not every file system can do both in one step.
                    Err(Errno::INVAL | Errno::NOSYS) => {}
                    outcome => return Ok(outcome?),
                }
            }
            if fs::symlink_metadata(to).is_ok() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
        }
        fs::rename(from, to)
    }

    fn sync_directory_of(&self, path: &Path) -> io::Result<()> {
        File::open(path.parent().unwrap_or(path))?.sync_all()
    }
}

impl DiskFile for File {
    fn id(&self) -> io::Result<FileId> {
        self.metadata().map(|file| (file.dev(), file.ino()))
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn occupied(&self) -> io::Result<u64> {
        const BLOCK_BYTES: u64 = 512;
        Ok(self.metadata()?.blocks() * BLOCK_BYTES)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        match fallocate(self, FallocateFlags::empty(), range.start, range.end - range.start) {
            Err(Errno::OPNOTSUPP) => write_zeros(self, range),
            outcome => Ok(outcome?),
        }
    }

    #[cfg(target_os = "linux")]
    fn allocate_past_end(&self, bytes: u64) -> io::Result<()> {
        Ok(fallocate(self, FallocateFlags::KEEP_SIZE, self.size()?, bytes)?)
    }

    #[cfg(target_os = "linux")]
    fn punch_hole(&self, range: Range<u64>) -> io::Result<()> {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(fallocate(self, flags, range.start, range.end - range.start)?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(out, offset)
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.write_all_at(data, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn try_lock(&self) -> io::Result<bool> {
        match File::try_lock(self) {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    fn unlock(&self) -> io::Result<()> {
        File::unlock(self)
    }
}

pub(super) fn write_zeros(file: &dyn DiskFile, range: Range<u64>) -> io::Result<()> {
    const STEP_BYTES: usize = 256 << 10;
    let zeros = vec![0; STEP_BYTES];
    range.step_by(STEP_BYTES).try_for_each(|offset| file.write(offset, &zeros))
}
