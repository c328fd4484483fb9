//! The B-tree on disk, kept by redb: one table of entries, and one row saying how far they reach.

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{
    CompactionMode, Database, ReadableDatabase, ReadableTable, ReadableTableMetadata,
    TableDefinition,
};

use super::disk::DiskFile;
use super::header::{DatabaseId, Header};
use super::pages::root::Root;
use super::pages::{Lent, Pages};
use super::reader::Reader;
use super::readers::Readers;
use super::space::Space;
use crate::backend::local::Base;
use crate::{Error, Result};

pub(super) type Raw = &'static [u8];
pub(super) type EntryTable<'tx> = redb::Table<'tx, Raw, Raw>;

pub(super) const ENTRIES_NAME: &str = "entries";
pub(super) const PROGRESS_NAME: &str = "progress";
const ENTRIES: TableDefinition<Raw, Raw> = TableDefinition::new(ENTRIES_NAME);
const PROGRESS: TableDefinition<(), (u64, u64, bool)> = TableDefinition::new(PROGRESS_NAME);

/// The most of the cache that goes to checksums and to pages on their way to the disk.
const LARGEST_PAGES_SHARE: usize = 12 << 20;
/// For redb's own tables.
const SPARE_BYTES: u64 = 256 << 10;

/// Committed together with the entries that it describes.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Progress {
    /// The first generation of the log that the tree does not hold in full.
    pub(super) generation: u64,
    /// The last commit before that generation.
    pub(super) sequence: u64,
    /// Whether that generation may hold commits. False in a file that was closed.
    pub(super) log_is_live: bool,
}

pub(super) struct Tree {
    pub(super) id: DatabaseId,
    pub(super) space: Arc<Space>,
    pub(super) cache_bytes: usize,
    database: Mutex<Option<Database>>,
    pages: Arc<Pages>,
    pub(super) readers: Readers,
}

impl Tree {
    /// Replaces whatever `file` holds with an empty tree.
    pub(super) fn create(
        file: Arc<dyn DiskFile>,
        path: &Path,
        space: Space,
        cache_bytes: usize,
    ) -> Result<Self> {
        let io_error = |cause| Error::io(path, cause);
        let id = DatabaseId(
            getrandom::u64().map_err(|cause| io_error(io::Error::other(cause.to_string())))?,
        );
        Header::begin(&*file, id).map_err(io_error)?;
        let tree = Self::on(Arc::clone(&file), path, Root::empty(id), space, cache_bytes)?;
        tree.commit(|_| Ok(Some(Progress::default())))?;
        Header { id, complete: true }.write(&*file).map_err(io_error)?;
        Ok(tree)
    }

    pub(super) fn open(
        file: Arc<dyn DiskFile>,
        path: &Path,
        space: Space,
        cache_bytes: usize,
    ) -> Result<Self> {
        let root = Root::open(&*file, path)?;
        Self::on(file, path, root, space, cache_bytes)
    }

    fn on(
        file: Arc<dyn DiskFile>,
        path: &Path,
        root: Root,
        space: Space,
        cache_bytes: usize,
    ) -> Result<Self> {
        let (id, space) = (root.id, Arc::new(space));
        let pages =
            Arc::new(Pages::new(file, path, root, Arc::clone(&space), pages_share(cache_bytes)));
        let (database, readers) = Default::default();
        let tree = Self { id, space, cache_bytes, database, pages, readers };
        *tree.database.lock() = Some(tree.open_database()?);
        Ok(tree)
    }

    fn open_database(&self) -> Result<Database> {
        self.pages.writing(|| {
            Ok(Database::builder()
                .set_cache_size(self.cache_bytes - pages_share(self.cache_bytes))
                .create_with_backend(Lent(Arc::clone(&self.pages)))?)
        })
    }

    fn with_database<T>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error>,
    ) -> Result<T> {
        let database = self.database.lock();
        let database = database.as_ref().ok_or(Error::Closed)?;
        self.pages.writing(|| work(database))
    }

    pub(super) fn progress(&self) -> Result<Progress> {
        let row = self.with_database(|database| {
            Ok(database.begin_read()?.open_table(PROGRESS)?.get(())?.map(|row| row.value()))
        })?;
        let (generation, sequence, log_is_live) =
            row.ok_or_else(|| Error::damaged("the log position is missing"))?;
        Ok(Progress { generation, sequence, log_is_live })
    }

    /// One durable commit of whatever `write` does, and of the progress that it returns.
    pub(super) fn commit(
        &self,
        write: impl FnOnce(&mut EntryTable<'_>) -> Result<Option<Progress>, redb::Error>,
    ) -> Result<()> {
        self.with_database(|database| {
            let mut transaction = database.begin_write()?;
            // Without this, recovery walks the whole file.
            transaction.set_quick_repair(true);
            let progress = write(&mut transaction.open_table(ENTRIES)?)?;
            if let Some(Progress { generation, sequence, log_is_live }) = progress {
                transaction
                    .open_table(PROGRESS)?
                    .insert((), (generation, sequence, log_is_live))?;
            }
            Ok(transaction.commit()?)
        })
    }

    pub(super) fn reader(&self) -> Result<Arc<dyn Base>> {
        let table =
            self.with_database(|database| Ok(database.begin_read()?.open_table(ENTRIES)?))?;
        let counted = Arc::new(());
        let version = Arc::downgrade(&counted);
        let reader = Arc::new(Reader::new(table, Arc::clone(&self.pages), counted));
        self.readers.add(&reader, version);
        Ok(reader)
    }

    pub(super) fn file_bytes(&self) -> Result<u64> {
        self.pages.file_bytes()
    }

    /// The size of the pages that hold entries. It reads the whole tree.
    pub(super) fn used_bytes(&self) -> Result<u64> {
        self.with_database(|database| {
            let stats = database.begin_read()?.open_table(ENTRIES)?.stats()?;
            Ok(stats.stored_bytes() + stats.metadata_bytes() + stats.fragmented_bytes())
        })
    }

    /// Fails unless the disk and the reserve have room for `bytes` of new pages, and for [`Self::shrink`] after that.
    /// It reads the whole tree.
    pub(super) fn check_room_to_rewrite(&self, bytes: u64, reserved_bytes: u64) -> Result<()> {
        let used = self.used_bytes()?;
        let needed = used + bytes.min(used) + SPARE_BYTES;
        // redb doubles its space when it has none left, as it also does in a file that is packed full.
        let mut reach = self.pages.tree_bytes();
        while reach < needed {
            reach *= 2;
        }
        let reach = reach.max(2 * (used + SPARE_BYTES));
        let more_bytes = needed.saturating_sub(self.file_bytes()? + reserved_bytes);
        self.pages.try_growing(more_bytes, reach).map_err(|cause| match cause.is_out_of_space() {
            true => Error::NoRoomToCompact { more_bytes, length_bytes: reach, cause: cause.into() },
            false => cause,
        })
    }

    /// Moves the pages to the front, and cuts off the rest. No reader may be open.
    pub(super) fn shrink(&self) -> Result<()> {
        let mut database = self.database.lock();
        let mut open = database.take().ok_or(Error::Closed)?;
        // Compacting may leave one of redb's own pages at the far end. Only closing moves that too,
        // and records the free pages, without which recovery would walk the whole file.
        self.pages.writing(move || {
            open.compact(CompactionMode::Balanced)?;
            Ok(open.close()?)
        })?;
        *database = Some(self.open_database()?);
        Ok(())
    }

    pub(super) fn stop_writing(&self, cause: Error) {
        self.pages.stop_writing(cause);
    }

    pub(super) fn close(&self) -> Result<()> {
        let database = self.database.lock().take();
        let was_open = database.is_some();
        let closed = self.pages.writing(|| Ok(database.map_or(Ok(()), Database::close)?));
        if was_open && closed.is_ok() {
            self.pages.keep_room_past_end();
        }
        closed.and(self.pages.unlock())
    }
}

fn pages_share(cache_bytes: usize) -> usize {
    (cache_bytes / 4).min(LARGEST_PAGES_SHARE)
}

/// redb commits as it closes, so that too must pass through [`Pages::writing`].
impl Drop for Tree {
    fn drop(&mut self) {
        // A tree is left unclosed only after an earlier error, which is the one to report.
        let _ = self.close();
    }
}
