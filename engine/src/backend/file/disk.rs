//! The few calls that the file backend makes of a disk, so that tests can supply one that fails.

use std::fmt::Debug;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) trait Disk: Send + Sync {
    fn open(&self, path: &Path, create: bool) -> io::Result<Arc<dyn DiskFile>>;

    /// The one name of an existing file, so that its log is found however the file was reached.
    fn canonical(&self, path: &Path) -> io::Result<PathBuf>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Makes the creation of the files beside `path` survive a power cut.
    fn sync_directory_of(&self, path: &Path) -> io::Result<()>;
}

/// Until `sync` returns, a power cut may drop, reorder or tear any write.
pub(crate) trait DiskFile: Debug + Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// The space that it takes on the disk, which leaves out holes.
    fn occupied(&self) -> io::Result<u64> {
        self.size()
    }
    fn resize(&self, size: u64) -> io::Result<()>;
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Returns false if another handle holds the lock.
    fn try_lock(&self) -> io::Result<bool>;
    fn unlock(&self) -> io::Result<()>;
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

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_directory_of(&self, path: &Path) -> io::Result<()> {
        File::open(path.parent().unwrap_or(path))?.sync_all()
    }
}

impl DiskFile for File {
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
