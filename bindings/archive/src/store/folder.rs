//! An archive in a folder. Like the database, it is its owner's alone, and what has been stored survives a power cut.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown, lchown};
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
    /// The user and the group that get what is made, if that is not to be this process's.
    owner: Option<(u32, u32)>,
}

impl Folder {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root, swept: Once::new(), owner: None }
    }

    /// The folder in which a database's commits wait. What root leaves there, the database's owner must be able to send.
    pub(crate) fn spool_of(database: &Path) -> Self {
        let name = fs::canonicalize(database).or_else(|_| std::path::absolute(database));
        let mut root = name.unwrap_or_else(|_| database.to_owned()).into_os_string();
        root.push("-unsent");
        let owner = database.metadata().ok().map(|it| (it.uid(), it.gid()));
        Self { owner, ..Self::new(root.into()) }
    }

    pub(crate) fn is_there(&self) -> bool {
        self.root.is_dir()
    }

    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        match DirBuilder::new().mode(OWNER_ONLY).create(folder) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(()),
            outcome => outcome?,
        }
        // Only root can give anything away, and only root needs to.
        let _ = self.owner.map(|(user, group)| lchown(folder, Some(user), Some(group)));
        sync_folder_of(folder)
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
        self.make_folder(folder)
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

fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

impl Store for Folder {
    fn prepare(&self) -> io::Result<()> {
        self.make_folder(&self.root)
    }

    fn remove_if_empty(&self) {
        let _ = fs::remove_dir(&self.root);
    }

    fn get(&self, name: &str) -> io::Result<Option<Bytes>> {
        self.if_present(fs::read(self.root.join(name)).map(Bytes::from))
    }

    fn create(&self, name: &str, contents: Bytes) -> io::Result<bool> {
        self.swept.call_once(|| self.remove_abandoned());
        let path = self.root.join(name);
        // Only its owner may read a temporary file.
        let mut file = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(&self.root)?;
        let _ = self.owner.map(|(user, group)| fchown(&file, Some(user), Some(group)));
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
