//! The file's side of a commit: admits it, appends it to the log, and has checkpoints follow.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;

use super::frame::{self, Stamp};
use super::log::Appended;
use super::store::Store;
use crate::backend::local::{Accepted, Journal};
use crate::backend::{CommitLog, Step};
use crate::request::MemoryPool;
use crate::{Clock, Error, Request, Result, Statistics};

/// Half of the 100 ms that relaxed commits are promised, leaving the rest for the sync itself.
const RELAXED_SYNC_DELAY: Duration = Duration::from_millis(50);

pub(super) struct FileJournal {
    store: Arc<Store>,
    clock: Arc<dyn Clock>,
    workers: Mutex<Option<Workers>>,
}

/// The background threads.
struct Workers {
    sync_requests: Sender<()>,
    stop: Sender<()>,
    threads: Vec<JoinHandle<()>>,
}

impl FileJournal {
    pub(super) fn start(store: Arc<Store>, clock: Arc<dyn Clock>) -> std::io::Result<Self> {
        let (checkpoints, due_checkpoints) = channel::unbounded();
        let (sync_requests, due_syncs) = channel::bounded(1);
        let (stop, stopped) = channel::bounded(0);
        store.intake.lock().checkpoints = Some(checkpoints);
        let workers = Workers { sync_requests, stop, threads: Vec::new() };
        let journal = Self { store, clock, workers: Mutex::new(Some(workers)) };
        if !journal.store.runs.tree.file.allows_threads() {
            journal.store.begin_stepping(due_checkpoints);
            return Ok(journal);
        }
        journal.spawn("checkpoint", |store| store.checkpoint_in_background(due_checkpoints))?;
        journal.spawn("log sync", |store| sync_in_background(store, due_syncs, stopped))?;
        journal.spawn("upkeep", Store::keep_up_in_background)?;
        Ok(journal)
    }

    fn spawn(&self, name: &str, work: impl FnOnce(&Store) + Send + 'static) -> std::io::Result<()> {
        let store = Arc::clone(&self.store);
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || work(&store))?;
        if let Some(workers) = &mut *self.workers.lock() {
            workers.threads.push(thread);
        }
        Ok(())
    }

    fn stop_workers(&self) -> Result<()> {
        let Some(workers) = self.workers.lock().take() else { return Ok(()) };
        self.store.space().set_patient(false);
        self.store.is_closing.store(true, Relaxed);
        self.store.intake.lock().checkpoints = None;
        self.store.runs.call_merger();
        drop((workers.sync_requests, workers.stop));
        self.store.step_checkpoint();
        let joined = Vec::from_iter(workers.threads.into_iter().map(JoinHandle::join));
        joined
            .into_iter()
            .try_for_each(|it| it.map_err(|_| Error::damaged("a storage thread panicked")))
    }
}

impl Drop for FileJournal {
    fn drop(&mut self) {
        // It is left unclosed only after an earlier error, which is the one to report.
        let _ = self.stop_workers();
    }
}

fn sync_in_background(store: &Store, requests: Receiver<()>, stop: Receiver<()>) {
    for () in requests {
        // Closing disconnects `stop`, which cuts the delay short.
        let _ = stop.recv_timeout(RELAXED_SYNC_DELAY);
        if let Err(error) = Error::catch_panic("a sync of the log", || store.log.sync()) {
            store.fail(error);
        }
    }
}

impl Journal for FileJournal {
    fn admit(&self, bytes: usize) -> Result<()> {
        let store = &self.store;
        if store.due_checkpoints.get().is_none() {
            store.throttle.admit(bytes, || store.layers.active_bytes(), store.space())?;
        } else if store.layers.active_bytes() + bytes >= store.overlay_bytes {
            store.step_checkpoint();
        }
        store.check_writable()
    }

    fn check_room(&self, bytes: usize) -> Result<()> {
        let store = &self.store;
        if store.size_limit.has_room(&store.runs) && store.reserve.cover(bytes as u64).is_ok() {
            return Ok(());
        }
        // Only a checkpoint shows whether the deletes so far have made room.
        if store.size_limit.is_reached() || store.reserve.is_short() {
            store.checkpoint_now()?;
        }
        store.size_limit.wait_for_room(&store.runs)?;
        store.reserve.cover(bytes as u64)
    }

    fn stop_writing(&self, cause: Error) {
        self.store.fail(cause);
    }

    fn borrow_from(&self, pool: &Arc<MemoryPool>) {
        self.store.runs.borrow_from(pool);
    }

    fn describe(&self, statistics: &mut Statistics) {
        let store = &self.store;
        statistics.checkpoints = store.checkpoints.load(Relaxed);
        statistics.file_bytes = store.runs.tree.file_bytes().unwrap_or(0);
        statistics.log_bytes = store.log.file_bytes().unwrap_or(0);
        if store.is_closing() {
            return;
        }
        // Both look afresh, so that a monitor learns of trouble, and of its end, while nobody writes.
        statistics.is_read_only = store.check_custody().is_err();
        statistics.is_full = !store.size_limit.has_room(&store.runs)
            || store.reserve.cover(0).and(store.space().check()).is_err();
    }

    fn append(&self, group: &[Arc<Accepted>]) -> Result<()> {
        let store = &self.store;
        let stamp = Stamp { previous: store.log.last_commit(), time: self.clock.now() };
        let frame = frame::encode(group, stamp);
        let mut intake = store.intake.lock();
        let written_bytes = frame.as_ref().map_or(0, |frame| frame.written_bytes);
        if store.layers.active_bytes() + written_bytes >= store.overlay_bytes
            || store.reserve.is_short()
        {
            store.begin_checkpoint(&intake)?;
        }
        store.check_writable()?;

        let (Some(frame), Some(last)) = (frame, group.last()) else { return Ok(()) };
        let unknown = |error| Error::CommitUnknown { cause: store.fail(error) };
        let appended = store.log.append(frame, Some(last.sequence));
        if let Appended::Refused(refusal) = appended.map_err(unknown)? {
            return Err(refusal);
        }
        intake.last_appended = last.sequence;
        drop(intake);
        store.reserve.note_logged(written_bytes as u64);
        store.note_commits(group);
        if group.iter().any(|commit| commit.synced) {
            return store.log.sync().map_err(unknown);
        }
        if let Some(workers) = &*self.workers.lock() {
            // A full channel means that a sync is already on its way.
            let _ = workers.sync_requests.try_send(());
        }
        Ok(())
    }

    fn log(&self) -> Option<&dyn CommitLog> {
        Some(self)
    }

    fn compact(&self, request: &Request) -> Result<()> {
        self.store.compact(request)
    }

    fn close(&self) -> Result<()> {
        let store = &self.store;
        let flushed = self.stop_workers().and_then(|()| {
            store.check_custody()?;
            store.log.sync()?;
            store.reserve.look_for_full_disk();
            store.run_checkpoint(&store.freeze(store.log.generation() + 1, false))?;
            store.log.remove()?;
            store.tidy_before_closing()
        });
        let closed = store.runs.tree.close_keeping_lock();
        if flushed.is_ok() {
            store.reserve.close(store.runs.tree.file_bytes().unwrap_or(0));
        }
        flushed.and(closed).and(store.runs.tree.close())
    }
}

impl CommitLog for FileJournal {
    fn file_id(&self) -> u64 {
        self.store.runs.tree.id.0
    }

    fn between_commits(&self, work: &mut dyn FnMut(u64)) {
        let intake = self.store.intake.lock();
        self.store.layers.wait_until_published(intake.last_appended);
        work(self.store.log.last_commit());
    }

    fn random_number(&self) -> Result<u64> {
        self.store.runs.tree.random_number()
    }

    fn sync(&self) -> Result<()> {
        self.store.log.sync().map_err(|error| Error::ReadOnly { cause: self.store.fail(error) })
    }

    fn step(&self, step: Step) {
        self.store.step(step);
    }
}
