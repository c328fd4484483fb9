//! The file backend: a log and an overlay in front of a B-tree.
//!
//! Committing straight to the tree copies every page on the path to each key. So a commit only
//! appends to the `log` and enters the overlay. When the overlay is full it is frozen, the log moves
//! to its next *generation*, and a `checkpoint` moves the frozen entries into the `tree` in key order,
//! while the `throttle` keeps writers from outrunning it.
//!
//! The tree records the first generation that it does not hold, and `recovery` replays from there.

mod checkpoint;
mod compaction;
pub(crate) mod copy;
mod custody;
pub(crate) mod disk;
mod frame;
mod generation;
mod header;
mod log;
mod merge;
mod packed;
mod pages;
pub(crate) mod partial;
mod read_only;
mod reader;
mod readers;
mod receipt;
mod recovery;
mod repack;
mod reserve;
pub(crate) mod salvage;
mod size_limit;
pub(crate) mod space;
mod throttle;
mod tree;
mod unreadable;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;

use self::checkpoint::Checkpoint;
use self::disk::Disk;
use self::log::{Appended, Log};
use self::recovery::Recovery;
use self::reserve::Reserve;
use self::size_limit::SizeLimit;
use self::throttle::Throttle;
use self::tree::{Progress, Tree};
use super::Backend;
use super::local::{Accepted, Journal, Layers, Local, Overlay};
use crate::{Error, Options, Request, Result, Statistics};

/// Half of the 100 ms that relaxed commits are promised, leaving the rest for the sync itself.
const RELAXED_SYNC_DELAY: Duration = Duration::from_millis(50);
/// How long a file on a full disk waits to shrink again, after a snapshot was in the way.
const SHRINK_AGAIN_AFTER: Duration = Duration::from_secs(5);

fn path_beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

pub(crate) fn open(
    disk: Arc<dyn Disk>,
    path: &Path,
    options: &Options,
) -> Result<Box<dyn Backend>> {
    let overlay_bytes = options.overlay_bytes();
    let recovery = Recovery::begin(&disk, path, options)?;
    let reserve = Arc::clone(&recovery.reserve);
    let (tree, log, sequence) = match recovery.finish(overlay_bytes) {
        Err(cause) if cause.is_out_of_space() => {
            return read_only::open(&disk, path, options, cause);
        }
        outcome => outcome?,
    };
    let layers =
        Arc::new(Layers::new(sequence, Overlay::in_front(overlay_bytes), Some(tree.reader()?)));
    let store = Arc::new(Store {
        tree,
        tree_writer: Mutex::default(),
        log,
        layers: Arc::clone(&layers),
        throttle: Throttle::new(overlay_bytes),
        overlay_bytes,
        size_limit: SizeLimit::new(options.file_size_limit),
        reserve,
        free_pages_are_counted: AtomicBool::new(false),
        free_after_shrinking: AtomicU64::new(0),
        checkpoints: AtomicU64::new(0),
        wants_checkpoint: AtomicBool::new(false),
        compacted_at: AtomicU64::new(u64::MAX),
        failure: OnceLock::new(),
    });
    store.review_space()?;
    store.tree.space.set_patient(true);
    let workers = Workers::start(&store).map_err(|cause| Error::io(path, cause))?;
    let journal =
        FileJournal { store, workers: Mutex::new(Some(workers)), is_closed: false.into() };
    Ok(Box::new(Local::new(layers, Box::new(journal), options.memory)))
}

/// What the committing threads and the workers share.
struct Store {
    tree: Tree,
    /// Held from a change of the tree until `layers` has it, so that no older tree replaces a newer.
    tree_writer: Mutex<()>,
    log: Log,
    layers: Arc<Layers>,
    throttle: Throttle,
    overlay_bytes: usize,
    size_limit: SizeLimit,
    reserve: Arc<Reserve>,
    free_pages_are_counted: AtomicBool,
    /// The free pages that the file kept when a full disk last made it shrink.
    free_after_shrinking: AtomicU64,
    checkpoints: AtomicU64,
    /// Whether the next commit starts one, however little the overlay holds.
    wants_checkpoint: AtomicBool,
    /// How many there had been when the file was last compacted.
    compacted_at: AtomicU64,
    /// After a failed write or sync nobody knows what the disk holds, so nothing more is written.
    failure: OnceLock<Arc<Error>>,
}

impl Store {
    fn check_writable(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(Error::ReadOnly { cause: Arc::clone(cause) }))
    }

    fn fail(&self, error: Error) -> Arc<Error> {
        // The file may now be somebody's restored backup.
        if matches!(error, Error::Displaced { .. }) {
            self.tree.stop_writing(error.clone());
        }
        Arc::clone(self.failure.get_or_init(|| {
            tracing::error!(%error, "the database is now read-only");
            Arc::new(error)
        }))
    }

    fn check_custody(&self) -> Result<()> {
        self.log.custody.check().map_err(|error| Error::ReadOnly { cause: self.fail(error) })
    }

    /// Called whenever the tree has changed its size.
    fn review_space(&self) -> Result<()> {
        self.size_limit.review(&self.tree)?;
        self.reserve.note_tree(self.tree.file_bytes()?);
        self.free_pages_are_counted.store(false, Ordering::Relaxed);
        // The tree is slow to measure, so its free pages count only when they are needed.
        if self.reserve.is_short() || self.reserve.cover(0).is_err() {
            self.count_free_pages()?;
            // If it still cannot be filled it is marked as short, which is all that is wanted here.
            let _ = self.reserve.cover(0);
        }
        Ok(())
    }

    /// Does nothing if they have been counted since the tree last changed.
    fn count_free_pages(&self) -> Result<()> {
        if !self.free_pages_are_counted.swap(true, Ordering::Relaxed) {
            let free_bytes = self.tree.file_bytes()?.saturating_sub(self.tree.used_bytes()?);
            self.reserve.note_free_pages(free_bytes);
        }
        Ok(())
    }

    fn freeze(&self, generation: u64, log_is_live: bool) -> Checkpoint {
        self.reserve.note_frozen();
        let progress = Progress { generation, sequence: self.layers.published(), log_is_live };
        Checkpoint { overlay: self.layers.freeze(Overlay::in_front(self.overlay_bytes)), progress }
    }

    fn run_checkpoint(&self, checkpoint: &Checkpoint) -> Result<()> {
        let _only_writer = self.tree_writer.lock();
        checkpoint.run(&self.tree, |share_done| {
            self.throttle.report(share_done);
            self.layers.rebase(self.tree.reader()?, false);
            Ok(())
        })?;
        self.layers.rebase(self.tree.reader()?, true);
        self.reserve.note_checkpointed();
        self.tree.readers.note_checkpoint();
        self.checkpoints.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    fn checkpoint_in_background(&self, checkpoints: Receiver<Checkpoint>) {
        // Deletes may have been replayed on opening.
        let mut may_shrink = true;
        let mut kept_overlay = Weak::new();
        loop {
            if may_shrink && self.reserve.is_short() && self.check_writable().is_ok() {
                let shrunk = Error::catch_panic("shrinking", || self.shrink_if_worthwhile());
                may_shrink = matches!(shrunk, Ok(false));
            }
            let checkpoint = match checkpoints.recv_timeout(SHRINK_AGAIN_AFTER) {
                Ok(checkpoint) => checkpoint,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let outcome = Error::catch_panic("a checkpoint", || {
                self.run_checkpoint(&checkpoint)?;
                if self.reserve.is_short() {
                    self.log.shorten_idle_file()?;
                }
                self.review_space()
            });
            if let Err(error) = outcome {
                self.fail(error);
            }
            self.throttle.checkpoint_ended();
            checkpoint.free(&mut kept_overlay);
            may_shrink = true;
        }
    }

    fn sync_in_background(&self, requests: Receiver<()>, stop: Receiver<()>) {
        for () in requests {
            // Closing disconnects `stop`, which cuts the delay short.
            let _ = stop.recv_timeout(RELAXED_SYNC_DELAY);
            if let Err(error) = Error::catch_panic("a sync of the log", || self.log.sync()) {
                self.fail(error);
            }
        }
    }
}

/// The two background threads. Each ends when its channel closes.
struct Workers {
    checkpoints: Sender<Checkpoint>,
    sync_requests: Sender<()>,
    stop: Sender<()>,
    threads: [JoinHandle<()>; 2],
}

impl Workers {
    fn start(store: &Arc<Store>) -> std::io::Result<Self> {
        let (checkpoints, due_checkpoints) = channel::unbounded();
        let (sync_requests, due_syncs) = channel::bounded(1);
        let (stop, stopped) = channel::bounded(0);
        let named = |name: &str| thread::Builder::new().name(name.to_owned());
        let (checkpointer, syncer) = (Arc::clone(store), Arc::clone(store));
        let threads = [
            named("checkpoint")
                .spawn(move || checkpointer.checkpoint_in_background(due_checkpoints))?,
            named("log sync").spawn(move || syncer.sync_in_background(due_syncs, stopped))?,
        ];
        Ok(Self { checkpoints, sync_requests, stop, threads })
    }

    fn finish(self) -> Result<()> {
        drop((self.checkpoints, self.sync_requests, self.stop));
        self.threads
            .into_iter()
            .try_for_each(JoinHandle::join)
            .map_err(|_| Error::damaged("a storage thread panicked"))
    }
}

struct FileJournal {
    store: Arc<Store>,
    workers: Mutex<Option<Workers>>,
    is_closed: AtomicBool,
}

impl Journal for FileJournal {
    fn admit(&self, bytes: usize) -> Result<()> {
        let store = &self.store;
        store.throttle.admit(bytes, || store.layers.active_bytes(), &store.tree.space)?;
        store.check_writable()
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.store.size_limit.has_room(&self.store.tree)
            && self.store.reserve.cover(bytes as u64).is_ok()
    }

    fn check_room(&self, bytes: usize) -> Result<()> {
        self.store.throttle.wait_for_checkpoint(&self.store.tree.space)?;
        self.store.size_limit.wait_for_room(&self.store.tree)?;
        // The disk may have filled since the last checkpoint. Whoever is changing the tree now will count.
        if let Some(_only_writer) = self.store.tree_writer.try_lock() {
            self.store.count_free_pages()?;
        }
        self.store.reserve.cover(bytes as u64)
    }

    fn stop_writing(&self, cause: Error) {
        self.store.fail(cause);
    }

    fn describe(&self, statistics: &mut Statistics) {
        let store = &self.store;
        statistics.checkpoints = store.checkpoints.load(Ordering::Relaxed);
        statistics.file_bytes = store.tree.file_bytes().unwrap_or(0);
        statistics.log_bytes = store.log.file_bytes().unwrap_or(0);
        if self.is_closed.load(Ordering::Relaxed) {
            return;
        }
        statistics.is_read_only = store.check_writable().and(store.check_custody()).is_err();
        statistics.is_full = !self.has_room(0) || store.tree.space.check().is_err();
    }

    fn append(&self, group: &[Arc<Accepted>]) -> Result<()> {
        let store = &self.store;
        let workers = self.workers.lock();
        let workers = workers.as_ref().ok_or(Error::Closed)?;
        let frame = frame::encode(group);
        // Only a checkpoint shows whether the deletes so far have made room.
        let is_asked_for_room = frame.is_none() && store.size_limit.is_reached();
        let is_due = is_asked_for_room
            || store.reserve.is_short()
            || store.wants_checkpoint.load(Ordering::Relaxed);
        let enough_bytes = if is_due { 1 } else { store.overlay_bytes };
        // Asked in this order, a checkpoint that ended in failure is never followed by another.
        let must_freeze =
            store.layers.active_bytes() >= enough_bytes && !store.throttle.is_checkpointing();
        store.check_writable()?;
        if must_freeze {
            let generation =
                store.log.rotate().map_err(|error| Error::ReadOnly { cause: store.fail(error) })?;
            store.throttle.checkpoint_began();
            workers.checkpoints.send(store.freeze(generation, true)).map_err(|_| Error::Closed)?;
        }

        let Some(frame) = frame else { return Ok(()) };
        let unknown = |error| Error::CommitUnknown { cause: store.fail(error) };
        let frame_bytes = frame.len() as u64;
        if let Appended::Refused(refusal) = store.log.append(frame).map_err(unknown)? {
            return Err(refusal);
        }
        store.reserve.note_logged(frame_bytes);
        if group.iter().any(|commit| commit.synced) {
            return store.log.sync().map_err(unknown);
        }
        // A full channel means that a sync is already on its way.
        let _ = workers.sync_requests.try_send(());
        Ok(())
    }

    fn compact(&self, request: &Request, append_nothing: &dyn Fn() -> Result<()>) -> Result<()> {
        let store = &self.store;
        store.check_custody()?;
        store.throttle.wait_for_checkpoint(&store.tree.space)?;
        store.wants_checkpoint.store(true, Ordering::Relaxed);
        let appended = append_nothing();
        store.wants_checkpoint.store(false, Ordering::Relaxed);
        appended?;
        store.throttle.wait_for_checkpoint(&store.tree.space)?;
        store.compact(request)
    }

    fn close(&self) -> Result<()> {
        let store = &self.store;
        store.tree.space.set_patient(false);
        self.is_closed.store(true, Ordering::Relaxed);
        let flushed = self.workers.lock().take().map_or(Ok(()), Workers::finish).and_then(|()| {
            store.check_custody().and(store.check_writable())?;
            store.log.sync()?;
            store.run_checkpoint(&store.freeze(store.log.generation() + 1, false))?;
            store.log.remove()?;
            store.shrink_if_just_compacted()
        });
        if flushed.is_ok() {
            store.reserve.close();
        }
        flushed.and(store.tree.close())
    }
}
