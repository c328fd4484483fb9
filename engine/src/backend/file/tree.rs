//! The B-tree on disk, kept by redb. It holds streams of bytes, cut into [pieces](super::piece), and names the
//! stream that is the manifest.
//!
//! redb decides where each piece lies, and makes a change to the set of streams atomic. A stream never changes, so
//! readers of every age use the latest commit, and no old snapshot keeps redb from reusing a page.

use std::collections::HashSet;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard, RwLock};
use redb::{
    CompactionMode, Database, ReadOnlyTable, ReadableDatabase, ReadableTable,
    ReadableTableMetadata, TableDefinition, TableError,
};

use super::header::DatabaseId;
use super::pages::layout::PAGE_BYTES;
use super::pages::root::Root;
use super::pages::{Lent, Pages};
use super::piece::{self, Piece, StreamId};
use super::runs::stream::PieceSource;
use super::space::Space;
use crate::backend::file::disk::DiskFile;
use crate::{Error, Result};

type PieceKey = (StreamId, u32);

const PIECES: TableDefinition<PieceKey, &[u8]> = TableDefinition::new("pieces");
/// Every stream that has a piece, so that those which a crash left unfinished can be found.
const STREAMS: TableDefinition<StreamId, ()> = TableDefinition::new("streams");
const MANIFEST: TableDefinition<(), StreamId> = TableDefinition::new("manifest");

/// For redb's own tables.
const SPARE_BYTES: u64 = 256 << 10;
/// The tree's branches and the pages' checksums take at most one page in this many.
const PIECES_PER_BRANCH: u64 = 64;
const IDS_TRIED: usize = 1000;
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// One atomic change of the tree.
#[derive(Default)]
pub(super) struct Update<'a> {
    /// Those of one stream are in order, and follow the ones that it has.
    pub(super) added: &'a [Piece],
    pub(super) removed: &'a [StreamId],
    pub(super) manifest: Option<StreamId>,
}

pub(super) struct Tree {
    pub(super) id: DatabaseId,
    pub(super) file: Arc<dyn DiskFile>,
    pub(super) space: Arc<Space>,
    pub(super) pages: Arc<Pages>,
    cache_bytes: usize,
    writer: Mutex<Writer>,
    /// As of the last commit.
    pieces: RwLock<Option<ReadOnlyTable<PieceKey, &'static [u8]>>>,
    piece_count: AtomicU64,
}

/// While this is locked, nothing is written to the file.
#[derive(Default)]
pub(super) struct Writer {
    database: Option<Database>,
    pub(super) streams: HashSet<StreamId>,
    /// Those that cannot be removed, for a damaged page in them or beside them.
    pub(super) stuck: HashSet<StreamId>,
}

impl Writer {
    /// Asked before work on the file that bypasses redb. Once the tree is closed, the file may be another opening's.
    pub(super) fn check_open(&self) -> Result<()> {
        self.database.as_ref().map(drop).ok_or(Error::Closed)
    }
}

impl Tree {
    /// `cache_bytes` is for the tree's branches, and for pages on their way to the disk.
    pub(super) fn open(
        file: Arc<dyn DiskFile>,
        path: &Path,
        root: Root,
        space: Space,
        cache_bytes: usize,
    ) -> Result<Self> {
        let (id, space, pages_bytes) = (root.id, Arc::new(space), cache_bytes / 5);
        let pages =
            Arc::new(Pages::new(Arc::clone(&file), path, root, Arc::clone(&space), pages_bytes));
        let (writer, pieces, piece_count) = Default::default();
        let cache_bytes = cache_bytes - pages_bytes;
        let tree = Self { id, file, space, pages, cache_bytes, writer, pieces, piece_count };
        tree.writer.lock().database = Some(tree.open_database()?);
        Ok(tree)
    }

    fn open_database(&self) -> Result<Database> {
        self.pages.writing(|| {
            Ok(Database::builder()
                .set_cache_size(self.cache_bytes)
                .create_with_backend(Lent(Arc::clone(&self.pages)))?)
        })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Writer> {
        self.writer.lock()
    }

    /// A write that waits for space holds its locks for as long as that takes, so this gives up then.
    fn lock_unless_full<G>(&self, try_lock: impl Fn() -> Option<G>) -> Result<G> {
        loop {
            match try_lock() {
                Some(guard) => return Ok(guard),
                None => self.space.check()?,
            }
        }
    }

    pub(super) fn with_database<T>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error>,
    ) -> Result<T> {
        let writer = self.writer.lock();
        let database = writer.database.as_ref().ok_or(Error::Closed)?;
        self.pages.writing(|| work(database))
    }

    /// Makes the streams readable, and returns the manifest's. A tree that has none has no streams either.
    pub(super) fn load(&self) -> Result<Option<StreamId>> {
        let loaded = self.with_database(|database| {
            let transaction = database.begin_read()?;
            let manifest = match transaction.open_table(MANIFEST) {
                Err(TableError::TableDoesNotExist(_)) => return Ok(None),
                table => table?.get(())?.map(|row| row.value()),
            };
            let mut streams = HashSet::new();
            for row in transaction.open_table(STREAMS)?.iter()? {
                streams.insert(row?.0.value());
            }
            *self.pieces.write() = Some(self.latest_pieces(database)?);
            Ok(manifest.map(|manifest| (manifest, streams)))
        })?;
        let Some((manifest, streams)) = loaded else { return Ok(None) };
        self.writer.lock().streams = streams;
        self.pages.name_manifest(manifest);
        Ok(Some(manifest))
    }

    fn latest_pieces(
        &self,
        database: &Database,
    ) -> Result<ReadOnlyTable<PieceKey, &'static [u8]>, redb::Error> {
        let pieces = database.begin_read()?.open_table(PIECES)?;
        self.piece_count.store(pieces.len()?, Ordering::Relaxed);
        Ok(pieces)
    }

    pub(super) fn commit(&self, update: &Update<'_>) -> Result<()> {
        let Writer { database, streams, stuck } = &mut *self.writer.lock();
        let database = database.as_ref().ok_or_else(|| self.pages.why_closed())?;
        let latest = self.pages.writing(|| {
            let mut transaction = database.begin_write()?;
            // Without this, recovery walks the whole file.
            transaction.set_quick_repair(true);
            let mut pieces = transaction.open_table(PIECES)?;
            let mut listed = transaction.open_table(STREAMS)?;
            for &stream in update.removed {
                if !self.is_safe_to_touch(stream) {
                    tracing::error!(
                        "a part of the file cannot be read, so its space is not reused"
                    );
                    stuck.insert(stream);
                    continue;
                }
                pieces.retain_in((stream, 0)..=(stream, u32::MAX), |_, _| false)?;
                listed.remove(stream)?;
            }
            for added in update.added.chunk_by(|a, b| a.trailer.stream == b.trailer.stream) {
                let piece::Trailer { stream, number, .. } = added[0].trailer;
                let mut cursor = pieces.lower_bound_mut(Bound::Included((stream, number)))?;
                for piece in added {
                    cursor.insert_before((stream, piece.trailer.number), &*piece.bytes)?;
                }
                cursor.close()?;
                listed.insert(stream, ())?;
            }
            drop((pieces, listed));
            if let Some(manifest) = update.manifest {
                transaction.open_table(MANIFEST)?.insert((), manifest)?;
                self.pages.name_manifest(manifest);
            }
            transaction.commit()?;
            self.latest_pieces(database)
        })?;
        let earlier = self.pieces.write().replace(latest);
        drop(earlier);
        streams.extend(update.added.iter().map(|piece| piece.trailer.stream));
        update
            .removed
            .iter()
            .filter(|stream| !stuck.contains(stream))
            .for_each(|stream| _ = streams.remove(stream));
        Ok(())
    }

    pub(super) fn random_number(&self) -> Result<u64> {
        self.file.random_number().map_err(|cause| Error::io(self.pages.path(), cause))
    }

    /// An id under which a stream can be added.
    pub(super) fn new_stream(&self) -> Result<StreamId> {
        for _ in 0..IDS_TRIED {
            let id = self.random_number()?;
            if self.is_safe_to_touch(id) {
                return Ok(id);
            }
        }
        // With no good place left, the write will fail and name the page.
        self.random_number()
    }

    /// Whether the pieces of `stream`, if it has any, and the piece on either side can be read. redb reads those to add
    /// or remove it, and after a failure there it would write no more.
    fn is_safe_to_touch(&self, stream: StreamId) -> bool {
        let Some(pieces) = &*self.pieces.read() else { return true };
        let read = self.pages.reading(|| {
            pieces.lower_bound(Bound::Included((stream, 0)))?.prev()?;
            let mut cursor = pieces.lower_bound(Bound::Included((stream, 0)))?;
            while cursor.next()?.is_some_and(|(key, _)| key.value().0 == stream) {}
            Ok(())
        });
        read.is_ok()
    }

    /// The space that the file takes on the disk.
    pub(super) fn file_bytes(&self) -> Result<u64> {
        self.pages.file_bytes()
    }

    /// About how much of that the streams need.
    pub(super) fn used_bytes(&self) -> u64 {
        let pieces = self.piece_count.load(Ordering::Relaxed);
        (pieces + pieces / PIECES_PER_BRANCH) * PAGE_BYTES as u64
    }

    /// Fails unless the disk and the reserve have room for `bytes` of new pages, and for [`Self::shorten`] after that.
    pub(super) fn check_room_to_rewrite(&self, bytes: u64, reserved_bytes: u64) -> Result<()> {
        let writer = self.lock_unless_full(|| self.writer.try_lock_for(LOOK_EVERY))?;
        writer.check_open()?;
        let used = self.used_bytes();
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

    /// Moves the pages to the front, and cuts off the rest. Meanwhile whatever is not cached cannot be read.
    pub(super) fn shorten(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let mut database = writer.database.take().ok_or(Error::Closed)?;
        let mut pieces = self.pieces.write();
        *pieces = None;
        // Compacting may leave one of redb's own pages at the far end. Only closing moves that too,
        // and records the free pages, without which recovery would walk the whole file.
        self.pages.writing(move || {
            database.compact(CompactionMode::Balanced)?;
            Ok(database.close()?)
        })?;
        let database = writer.database.insert(self.open_database()?);
        *pieces = Some(self.pages.writing(|| self.latest_pieces(database))?);
        Ok(())
    }

    pub(super) fn close(&self) -> Result<()> {
        self.close_keeping_lock().and(self.pages.unlock())
    }

    pub(super) fn close_keeping_lock(&self) -> Result<()> {
        let database = self.writer.lock().database.take();
        *self.pieces.write() = None;
        let was_open = database.is_some();
        let closed = self.pages.writing(|| Ok(database.map_or(Ok(()), Database::close)?));
        if was_open && closed.is_ok() {
            self.pages.keep_room_past_end();
        }
        closed
    }
}

impl PieceSource for Tree {
    fn read(&self, stream: StreamId, number: u32, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        let pieces = self.lock_unless_full(|| self.pieces.try_read_for(LOOK_EVERY))?;
        let pieces = pieces.as_ref().ok_or_else(|| self.pages.why_closed())?;
        let stored = self.pages.reading(|| pieces.get((stream, number)))?;
        match stored.as_ref().and_then(|stored| piece::split(stored.value())) {
            Some((payload, found)) if (found.stream, found.number) == (stream, number) => {
                visit(payload);
                Ok(())
            }
            _ => Err(self.pages.misfit()),
        }
    }
}

/// redb commits as it closes, so that too must pass through [`Pages::writing`].
impl Drop for Tree {
    fn drop(&mut self) {
        // A tree is left unclosed only after an earlier error, which is the one to report.
        let _ = self.close();
    }
}
