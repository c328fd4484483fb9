//! An archive in a folder. Like the database, it is its owner's alone, and what has been stored survives a power cut.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use bytes::Bytes;

use super::Store;

const OWNER_ONLY: u32 = 0o700;
const PARTIAL: &str = ".trefoil-partial-";
/// A file that has been partial for this long has lost its writer.
const ABANDONED_AFTER: Duration = Duration::from_hours(1);

pub(crate) struct Folder {
    root: PathBuf,
    swept: Once,
}

impl Folder {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root, swept: Once::new() }
    }

    /// What is not there is missing only if the folder itself is there.
    fn if_present<T>(&self, outcome: io::Result<T>) -> io::Result<Option<T>> {
        match outcome {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                fs::metadata(&self.root).map(|_| None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn make_folders(&self, folder: &Path) -> io::Result<()> {
        if folder == self.root || folder.is_dir() {
            return Ok(());
        }
        folder.parent().map_or(Ok(()), |parent| self.make_folders(parent))?;
        make_folder(folder)
    }

    fn remove_abandoned(&self) {
        for entry in fs::read_dir(&self.root).into_iter().flatten().flatten() {
            let modified = entry.metadata().and_then(|it| it.modified());
            if entry.file_name().to_string_lossy().starts_with(PARTIAL)
                && modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
            {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    fn walk(
        &self,
        folder: &str,
        after: &str,
        most: usize,
        found: &mut Vec<(String, u64)>,
    ) -> io::Result<()> {
        let Some(entries) = self.if_present(fs::read_dir(self.root.join(folder)))? else {
            return Ok(());
        };
        let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let name = format!("{folder}/{}", entry.file_name().to_string_lossy());
            if found.len() == most {
                break;
            } else if entry.file_type()?.is_dir() {
                if *name > *after || after.starts_with(&name) {
                    self.walk(&name, after, most, found)?;
                }
            } else if *name > *after {
                // It may have been trimmed meanwhile.
                found.extend(self.if_present(entry.metadata())?.map(|it| (name, it.len())));
            }
        }
        Ok(())
    }
}

fn make_folder(folder: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(OWNER_ONLY).create(folder) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome.and_then(|()| sync_folder_of(folder)),
    }
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

impl Store for Folder {
    fn prepare(&self) -> io::Result<()> {
        make_folder(&self.root)
    }

    fn get(&self, name: &str) -> io::Result<Option<Bytes>> {
        self.if_present(fs::read(self.root.join(name)).map(Bytes::from))
    }

    fn create(&self, name: &str, contents: Bytes) -> io::Result<bool> {
        self.swept.call_once(|| self.remove_abandoned());
        let path = self.root.join(name);
        // Only its owner may read a temporary file.
        let mut file = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(&self.root)?;
        file.write_all(&contents)?;
        file.as_file().sync_all()?;
        self.make_folders(path.parent().unwrap_or(&self.root))?;
        match file.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(failure) => Err(failure.error),
            Ok(_) => sync_folder_of(&path).map(|()| true),
        }
    }

    fn list(&self, folder: &str, after: &str, most: usize) -> io::Result<Vec<(String, u64)>> {
        let mut found = Vec::new();
        self.walk(folder, after, most, &mut found).map(|()| found)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let path = self.root.join(name);
        self.if_present(fs::remove_file(&path))?;
        // This fails unless it was the last in its folder.
        let _ = path.parent().filter(|&parent| parent != self.root).map(fs::remove_dir);
        Ok(())
    }
}
