//! The stack that readers see, and the views that snapshots have of it.
//!
//! ```text
//!  active overlay    takes new commits
//!  frozen overlay    on its way to the disk, during a checkpoint
//!  base              the sorted runs on disk
//! ```
//!
//! A snapshot is a reference to the latest [`View`]: a sequence number and the stack as it was then. It keeps that stack
//! alive, so a checkpoint can replace layers without asking any reader. A reader never registers or signs off. Whoever
//! replaces a view notes it if it is still referred to, and so can tell which is the oldest in use.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex, RwLock};

use super::Accepted;
use super::overlay::{Overlay, OverlayAt};
use crate::backend::Entries;
use crate::backend::layered::{self, NoEntries};
use crate::{Direction, KeyRange, Result, catalog};

/// An unchanging set of entries beneath the overlays.
pub(crate) trait Base: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>>;
    fn scan(self: Arc<Self>, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>>;
    fn split_points(&self, range: &KeyRange) -> Result<Vec<Vec<u8>>>;
}

#[derive(Clone)]
struct Stack {
    active: Arc<Overlay>,
    frozen: Option<Arc<Overlay>>,
    base: Option<Arc<dyn Base>>,
}

/// What one snapshot reads. It never changes.
#[derive(Clone)]
pub(super) struct View {
    sequence: u64,
    /// The last commit that changed the catalog.
    catalog_version: u64,
    stack: Arc<Stack>,
}

/// Only those who replace the view or wait for that lock this.
#[derive(Default)]
struct Publishing {
    has_stopped: bool,
    /// Views that were in use when they were replaced, oldest first, with their sequence numbers.
    replaced: VecDeque<(u64, Weak<View>)>,
}

pub(crate) struct Layers {
    /// Held only to copy or swap the pointer.
    latest: RwLock<Arc<View>>,
    publishing: Mutex<Publishing>,
    on_publish: Condvar,
}

impl Layers {
    pub(crate) fn new(published: u64, active: Overlay, base: Option<Arc<dyn Base>>) -> Self {
        let stack = Arc::new(Stack { active: Arc::new(active), frozen: None, base });
        let view = View { sequence: published, catalog_version: published, stack };
        let (publishing, on_publish) = Default::default();
        Self { latest: RwLock::new(Arc::new(view)), publishing, on_publish }
    }

    pub(super) fn view(&self) -> Arc<View> {
        Arc::clone(&self.latest.read())
    }

    pub(crate) fn published(&self) -> u64 {
        self.latest.read().sequence
    }

    pub(super) fn catalog_version(&self) -> u64 {
        self.latest.read().catalog_version
    }

    pub(crate) fn active(&self) -> Arc<Overlay> {
        Arc::clone(&self.latest.read().stack.active)
    }

    pub(crate) fn active_bytes(&self) -> usize {
        self.latest.read().stack.active.written_bytes()
    }

    /// Puts `fresh` in front, and returns the overlay that it froze. Not for use during a checkpoint.
    pub(crate) fn freeze(&self, fresh: Overlay) -> Arc<Overlay> {
        let mut frozen = Arc::new(fresh);
        self.restack(|stack| {
            std::mem::swap(&mut stack.active, &mut frozen);
            stack.frozen = Some(Arc::clone(&frozen));
        });
        frozen
    }

    /// Moves new snapshots to a newer base.
    pub(crate) fn rebase(&self, base: Arc<dyn Base>, holds_frozen_overlay: bool) {
        self.restack(|stack| {
            stack.base = Some(base);
            stack.frozen.take_if(|_| holds_frozen_overlay);
        });
    }

    fn restack(&self, change: impl FnOnce(&mut Stack)) {
        self.replace_view(|view| change(Arc::make_mut(&mut view.stack)));
    }

    fn replace_view(&self, change: impl FnOnce(&mut View)) {
        let mut publishing = self.publishing.lock();
        let mut view = View::clone(&self.latest.read());
        change(&mut view);
        let old = std::mem::replace(&mut *self.latest.write(), Arc::new(view));
        if Arc::strong_count(&old) > 1 {
            let replaced = &mut publishing.replaced;
            // Behind one long snapshot, those that have ended would pile up.
            if replaced.len() == replaced.capacity() {
                replaced.retain(|(_, view)| view.strong_count() > 0);
                replaced.reserve(replaced.len());
            }
            replaced.push_back((old.sequence, Arc::downgrade(&old)));
        }
        // Freeing an overlay takes a while, and commits must not wait for it.
        drop(publishing);
    }

    pub(super) fn oldest_snapshot(&self) -> u64 {
        let replaced = &mut self.publishing.lock().replaced;
        while replaced.pop_front_if(|(_, view)| view.strong_count() == 0).is_some() {}
        replaced.front().map_or_else(|| self.published(), |&(sequence, _)| sequence)
    }

    pub(super) fn open_snapshots(&self) -> usize {
        let replaced = &self.publishing.lock().replaced;
        let older: usize = replaced.iter().map(|(_, view)| view.strong_count()).sum();
        older + Arc::strong_count(&self.latest.read()) - 1
    }

    /// Applies `group`, then shows everything through `sequence` to new snapshots.
    pub(super) fn publish(&self, group: &[Arc<Accepted>], sequence: u64) {
        let active = self.active();
        for commit in group {
            let changes = commit.changes.iter().map(|(key, change)| (key, change));
            active.apply_all(commit.sequence, changes);
        }
        let changes_catalog = group.iter().any(|commit| catalog::is_changed_by(&commit.changes));
        self.replace_view(|view| {
            view.sequence = sequence;
            if changes_catalog {
                view.catalog_version = sequence;
            }
        });
        self.on_publish.notify_all();
        active.tidy(self.oldest_snapshot());
    }

    /// Ends every wait for a commit, now and later.
    pub(super) fn stop_publishing(&self) {
        self.publishing.lock().has_stopped = true;
        self.on_publish.notify_all();
    }

    pub(crate) fn wait_until_published(&self, sequence: u64) {
        let is_awaited = |it: &mut Publishing| self.published() < sequence && !it.has_stopped;
        self.on_publish.wait_while(&mut self.publishing.lock(), is_awaited);
    }
}

impl View {
    pub(super) fn sequence(&self) -> u64 {
        self.sequence
    }

    fn overlays_newest_first(&self) -> impl DoubleEndedIterator<Item = &Arc<Overlay>> {
        std::iter::once(&self.stack.active).chain(&self.stack.frozen)
    }

    pub(super) fn catalog_version(&self) -> u64 {
        self.catalog_version
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        for overlay in self.overlays_newest_first() {
            if let Some(value) = overlay.get(key, self.sequence)? {
                return Ok(value);
            }
        }
        self.stack.base.as_ref().map_or(Ok(None), |base| base.get(key))
    }

    pub(super) fn split_points(&self, range: &KeyRange) -> Result<Vec<Vec<u8>>> {
        self.stack.base.as_ref().map_or(Ok(Vec::new()), |base| base.split_points(range))
    }

    pub(super) fn scan(&self, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>> {
        let bottom = match &self.stack.base {
            Some(base) => Arc::clone(base).scan(range, direction)?,
            None => Box::new(NoEntries),
        };
        self.overlays_newest_first().try_rfold(bottom, |below, overlay| {
            layered::over(
                OverlayAt { overlay: Arc::clone(overlay), snapshot: self.sequence },
                below,
                range,
                direction,
            )
        })
    }
}
