//! A file that takes its name only once it is whole, and leaves nothing behind if its writer is killed.
//!
//! On Linux it has no name at all until then, so the kernel frees it. Where the file system cannot do
//! that, it has a temporary name and a lock, and the next one in its folder removes those that are unlocked.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD};
use tempfile::TempPath;

const SUFFIX: &str = ".trefoil-partial";

pub(crate) struct Partial {
    pub(super) file: Arc<File>,
    /// The lock has a handle of its own, because closing a tree unlocks the tree's.
    name_and_lock: Option<(TempPath, File)>,
}

impl Partial {
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        remove_unlocked(folder);
        Self::unnamed(folder).map_or_else(|| Self::named(folder), Ok)
    }

    #[cfg(target_os = "linux")]
    fn unnamed(folder: &Path) -> Option<Self> {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR).ok()?);
        // Without /proc it could never be given a name.
        descriptor_path(&file).exists().then(|| Self { file: Arc::new(file), name_and_lock: None })
    }

    #[cfg(not(target_os = "linux"))]
    fn unnamed(_: &Path) -> Option<Self> {
        None
    }

    fn named(folder: &Path) -> io::Result<Self> {
        let (file, name) =
            tempfile::Builder::new().prefix("").suffix(SUFFIX).tempfile_in(folder)?.into_parts();
        let lock = open_to_lock(&name)?;
        lock.lock()?;
        Ok(Self { file: Arc::new(file), name_and_lock: Some((name, lock)) })
    }

    /// Fails if `destination` exists.
    pub(super) fn persist(self, destination: &Path) -> io::Result<()> {
        if let Some((name, _lock)) = self.name_and_lock {
            return name.persist_noclobber(destination).map_err(|failure| failure.error);
        }
        let source = descriptor_path(&self.file);
        rustix::fs::linkat(CWD, source, CWD, destination, AtFlags::SYMLINK_FOLLOW)?;
        // The count of its links is part of the file, not of the folder.
        self.file.sync_all()
    }
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// NFS gives an exclusive lock only to a handle that may write.
fn open_to_lock(path: &Path) -> io::Result<File> {
    File::options().write(true).open(path)
}

/// The plain files in `folder` whose names end in `suffix`, as far as it can be read.
pub(crate) fn files_ending_in(suffix: &str, folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().as_encoded_bytes().ends_with(suffix.as_bytes()))
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        .map(|entry| entry.path())
}

fn remove_unlocked(folder: &Path) {
    for path in files_ending_in(SUFFIX, folder) {
        if open_to_lock(&path).is_ok_and(|file| file.try_lock().is_ok()) {
            // One that belongs to another user is no reason to fail.
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_partial_file_removes_those_of_dead_writers_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        let living = Partial::named(folder.path()).unwrap();
        fs::write(at("dead.trefoil-partial"), "half").unwrap();
        fs::write(at("download.partial"), "half").unwrap();

        drop(Partial::create(folder.path()).unwrap());
        living.persist(&at("whole")).unwrap();
        let mut left: Vec<_> = files_ending_in("", folder.path()).collect();
        left.sort();
        assert_eq!(left, [at("download.partial"), at("whole")]);
    }

    #[test]
    fn neither_kind_replaces_a_file_that_appeared_meanwhile() {
        for make in [Partial::create, Partial::named] {
            let folder = tempfile::tempdir().unwrap();
            let (partial, taken) = (make(folder.path()).unwrap(), folder.path().join("taken"));
            fs::write(&taken, "mine").unwrap();
            assert_eq!(partial.persist(&taken).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
            assert_eq!(fs::read(&taken).unwrap(), b"mine");
            assert_eq!(files_ending_in("", folder.path()).count(), 1);
        }
    }
}
