//! The entries on disk, as immutable sorted runs: a log-structured merge tree.
//!
//! Changing a B-tree in place copies a page for each key, once the tree has outgrown the memory and keys arrive in no
//! order. So a full overlay is not worked into what is there. It is *flushed* as it is, sorted and compressed, as a
//! new *run*. A key may then be in several runs, and the newest decides; a *tombstone* there hides the older values.
//! In the background, runs are *merged* into fewer and larger ones, which drops what is hidden.
//!
//! The keys are divided into *partitions*, each with its own stack of runs, so that no merge is ever large:
//!
//! ```text
//!             a ............ h ............ p ............ z
//!  newest     |-- flush 9 --|-- flush 9 --|               |
//!             |-- flush 8 --|             |-- flush 8 ----|
//!  oldest     |== 1 to 7 ===|== 1 to 8 ===|== 1 to 7 =====|
//! ```
//!
//! | To | see |
//! |---|---|
//! | read | a [`version`], its [`partition`]s, a [`run`], its [`filter`]s and [`block`]s, the [`cache`]; a [`scan`] |
//! | write | a [`flush`], a [`merge`] and its [`policy`], a [`load`]; the [`writer`] of a run |
//! | store | a run is a [`stream`] of pieces in redb, and so is the [`manifest`] that lists the runs |
//!
//! Keys carry no versions. A snapshot holds the list of runs as it was, and those stay until it ends.

pub(super) mod block;
mod cache;
mod compressor;
mod cursor;
mod filter;
mod flush;
#[cfg(any(test, feature = "testing"))]
pub(crate) mod fuzzing;
mod heads;
mod load;
mod manifest;
mod merge;
mod output;
mod partition;
mod policy;
mod readers;
mod run;
mod scan;
mod split_points;
mod splitter;
pub(super) mod stream;
#[cfg(test)]
mod tests;
mod version;
mod writer;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;

use self::cache::BlockCache;
pub(super) use self::flush::Flush;
pub(super) use self::load::Load;
pub(super) use self::manifest::{Manifest, Progress};
use self::output::Output;
pub(super) use self::output::Permission;
use self::policy::Policy;
pub(super) use self::policy::Pressure;
use self::readers::Readers;
use self::version::Version;
use super::disk::DiskFile;
use super::header::{DatabaseId, Header};
use super::pages::root::Root;
use super::piece::StreamId;
use super::space::Space;
use super::tree::{Tree, Update};
use crate::request::MemoryPool;
use crate::{Error, Options, Result};

const LEAST_BATCH_BYTES: usize = 128 << 10;
const MOST_BATCH_BYTES: usize = 16 << 20;
/// A batch must fit in the half of its cache that redb keeps for dirty pages, or they are written and read back.
const TREE_BYTES_PER_BATCH_BYTE: usize = 3;
const LEAST_PARTITION_LIMIT_BYTES: usize = 256 << 10;

pub(super) struct Runs {
    pub(super) tree: Arc<Tree>,
    pub(super) readers: Readers,
    /// Wakes the thread that merges.
    pub(super) merger: (Sender<()>, Receiver<()>),
    cache: Arc<BlockCache>,
    policy: Policy,
    /// How much of new runs goes into one commit of the tree.
    batch_bytes: usize,
    /// Held during each commit.
    committed: Mutex<Committed>,
    version: Mutex<Arc<Version>>,
    /// The streams that are being written.
    unfinished: Mutex<HashSet<StreamId>>,
    merging: Mutex<()>,
}

struct Committed {
    id: StreamId,
    manifest: Manifest,
}

impl Runs {
    /// Replaces whatever `file` holds with an empty database.
    pub(super) fn create(
        file: Arc<dyn DiskFile>,
        path: &Path,
        space: Space,
        options: &Options,
    ) -> Result<Self> {
        let io_error = |cause| Error::io(path, cause);
        let id = DatabaseId(file.random_number().map_err(io_error)?);
        Header::begin(&*file, id).map_err(io_error)?;
        let runs = Self::on(Arc::clone(&file), path, Root::empty(id), space, options)?;
        runs.change_manifest(|_| ())?;
        Header::complete(id).write(&*file).map_err(io_error)?;
        Ok(runs)
    }

    /// A file of format 1 opens with no runs, and [has no manifest](Self::has_manifest) yet.
    pub(super) fn open(
        file: Arc<dyn DiskFile>,
        path: &Path,
        space: Space,
        options: &Options,
    ) -> Result<Self> {
        let root = Root::open(&*file, path)?;
        Self::on(file, path, root, space, options)
    }

    fn on(
        file: Arc<dyn DiskFile>,
        path: &Path,
        root: Root,
        space: Space,
        options: &Options,
    ) -> Result<Self> {
        let memory_bytes = options.memory.page_cache();
        let batch_bytes = (memory_bytes / 24).clamp(LEAST_BATCH_BYTES, MOST_BATCH_BYTES);
        let tree_bytes = TREE_BYTES_PER_BATCH_BYTE * batch_bytes;
        // A flush and a merge may each be gathering a batch.
        let cache_bytes =
            memory_bytes.saturating_sub(tree_bytes + 2 * batch_bytes).max(memory_bytes / 2);
        let tree = Arc::new(Tree::open(file, path, root, space, tree_bytes)?);
        let committed = match tree.load()? {
            Some(id) => Committed { id, manifest: Manifest::read(&*tree, id)? },
            None => Committed { id: 0, manifest: Manifest::empty() },
        };
        let cache = Arc::new(BlockCache::new(Arc::clone(&tree), cache_bytes));
        let (merger, readers) = (channel::bounded(1), Readers::default());
        let partitions = committed.manifest.partitions.clone();
        let version = Arc::new(Version::new(
            partitions,
            committed.manifest.last_age,
            Arc::clone(&cache),
            merger.0.clone(),
        ));
        readers.add(&version);
        let least_limit_bytes =
            (2 * options.overlay_bytes()).max(LEAST_PARTITION_LIMIT_BYTES) as u64;
        Ok(Self {
            tree,
            readers,
            merger,
            cache,
            policy: Policy { least_limit_bytes },
            batch_bytes,
            committed: Mutex::new(committed),
            version: Mutex::new(version),
            unfinished: Mutex::default(),
            merging: Mutex::default(),
        })
    }

    /// About how large the runs of a load are, in a database of that size.
    pub(super) fn part_bytes(&self, database_bytes: u64) -> u64 {
        self.policy.cuts_to_split(database_bytes).anywhere_from_bytes
    }

    pub(super) fn borrow_from(&self, pool: &Arc<MemoryPool>) {
        self.cache.borrow_from(pool);
    }

    pub(super) fn has_manifest(&self) -> bool {
        self.committed.lock().id != 0
    }

    pub(super) fn manifest(&self) -> Manifest {
        self.committed.lock().manifest.clone()
    }

    pub(super) fn change_manifest(&self, edit: impl FnOnce(&mut Manifest)) -> Result<()> {
        Output::new(self, &|| Ok(()))?.publish(edit)
    }

    /// The latest. Its runs stay in the file for as long as it is held.
    pub(super) fn version(&self) -> Arc<Version> {
        Arc::clone(&self.version.lock())
    }

    /// The latest, for the merger. Only a merge ends a run, so this need not keep them, and cannot expire.
    fn private_version(&self) -> Version {
        let latest = self.version();
        self.version_of(latest.partitions.clone(), latest.age)
    }

    fn version_of(&self, partitions: Vec<partition::Partition>, age: u32) -> Version {
        Version::new(partitions, age, Arc::clone(&self.cache), self.merger.0.clone())
    }

    fn set_version(&self, manifest: &Manifest) {
        let version = Arc::new(self.version_of(manifest.partitions.clone(), manifest.last_age));
        self.readers.add(&version);
        *self.version.lock() = version;
    }

    /// Has the merging thread look for work.
    pub(super) fn call_merger(&self) {
        // A full channel means that it has been called already.
        let _ = self.merger.0.try_send(());
    }

    /// Removes the runs that nobody reads any more. Returns whether old snapshots still keep some.
    pub(super) fn remove_unused(&self, permission: Permission<'_>) -> Result<bool> {
        let committed = self.committed.lock();
        let removed = self.unused_streams(committed.id);
        if !removed.is_empty() {
            permission()?;
            self.update(&Update { removed: &removed, ..Update::default() })?;
        }
        let mut needed: HashSet<_> = self.version().runs().map(|run| run.id).collect();
        needed.extend(Manifest::copies(committed.id));
        let tree = self.tree.lock();
        Ok(tree.streams.iter().any(|id| !needed.contains(id) && !tree.stuck.contains(id)))
    }

    /// Sorted. The caller holds `committed`, so no stream is published meanwhile.
    fn unused_streams(&self, manifest: StreamId) -> Vec<StreamId> {
        let mut used = self.readers.runs_in_use();
        used.extend(self.unfinished.lock().iter().copied().chain(Manifest::copies(manifest)));
        let tree = self.tree.lock();
        used.extend(&tree.stuck);
        let mut unused = Vec::from_iter(tree.streams.difference(&used).copied());
        unused.sort_unstable();
        unused
    }

    fn update(&self, update: &Update<'_>) -> Result<()> {
        self.tree.commit(update)?;
        // Each new manifest removes the two copies of the last, which were never cached.
        if update.removed.len() > 2 * usize::from(update.manifest.is_some()) {
            self.cache.forget(update.removed);
        }
        Ok(())
    }
}
