//! The stack that readers see, and the snapshots pinned to it.
//!
//! ```text
//!  active overlay    takes new commits
//!  frozen overlay    on its way to the disk, during a checkpoint
//!  base              the sorted runs on disk
//! ```
//!
//! A snapshot takes the sequence number and the stack under one lock. It keeps that stack alive, so a
//! checkpoint can replace layers without asking any reader.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

use super::Accepted;
use super::overlay::{Overlay, OverlayAt};
use crate::backend::Entries;
use crate::backend::layered::{self, NoEntries};
use crate::{Direction, KeyRange, Result, catalog};

/// An unchanging set of entries beneath the overlays.
pub(crate) trait Base: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>>;
    fn scan(self: Arc<Self>, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>>;
}

#[derive(Clone)]
struct Stack {
    active: Arc<Overlay>,
    frozen: Option<Arc<Overlay>>,
    base: Option<Arc<dyn Base>>,
    /// The last commit that changed the catalog.
    catalog_version: u64,
}

struct State {
    published: u64,
    has_stopped: bool,
    stack: Arc<Stack>,
    /// Sequence numbers in use, ascending, with how many snapshots use each.
    pins: VecDeque<(u64, usize)>,
}

impl State {
    fn oldest_snapshot(&self) -> u64 {
        self.pins.front().map_or(self.published, |&(sequence, _)| sequence)
    }
}

pub(crate) struct Layers {
    state: Mutex<State>,
    on_publish: Condvar,
}

impl Layers {
    pub(crate) fn new(published: u64, active: Overlay, base: Option<Arc<dyn Base>>) -> Self {
        let stack = Arc::new(Stack {
            active: Arc::new(active),
            frozen: None,
            base,
            catalog_version: published,
        });
        Self {
            state: Mutex::new(State {
                published,
                has_stopped: false,
                stack,
                pins: VecDeque::new(),
            }),
            on_publish: Condvar::new(),
        }
    }

    pub(crate) fn published(&self) -> u64 {
        self.state.lock().published
    }

    pub(super) fn catalog_version(&self) -> u64 {
        self.state.lock().stack.catalog_version
    }

    pub(crate) fn active(&self) -> Arc<Overlay> {
        Arc::clone(&self.state.lock().stack.active)
    }

    pub(crate) fn active_bytes(&self) -> usize {
        self.state.lock().stack.active.written_bytes()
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
        let mut state = self.state.lock();
        let mut stack = Stack::clone(&state.stack);
        change(&mut stack);
        let replaced = std::mem::replace(&mut state.stack, Arc::new(stack));
        // Freeing an overlay takes a while, and readers must not wait for it.
        drop(state);
        drop(replaced);
    }

    pub(super) fn oldest_snapshot(&self) -> u64 {
        self.state.lock().oldest_snapshot()
    }

    pub(super) fn open_snapshots(&self) -> usize {
        self.state.lock().pins.iter().map(|(_, count)| count).sum()
    }

    /// Applies `group`, then shows everything through `sequence` to new snapshots.
    pub(super) fn publish(&self, group: &[Arc<Accepted>], sequence: u64) {
        let active = self.active();
        for commit in group {
            active.apply_all(
                commit.sequence,
                commit.changes.iter().map(|(key, change)| (key, change)),
            );
        }
        let changes_catalog = group.iter().any(|commit| catalog::is_changed_by(&commit.changes));
        let mut state = self.state.lock();
        if changes_catalog {
            Arc::make_mut(&mut state.stack).catalog_version = sequence;
        }
        state.published = sequence;
        let oldest_snapshot = state.oldest_snapshot();
        drop(state);
        self.on_publish.notify_all();
        active.tidy(oldest_snapshot);
    }

    /// Ends every wait for a commit, now and later.
    pub(super) fn stop_publishing(&self) {
        self.state.lock().has_stopped = true;
        self.on_publish.notify_all();
    }

    pub(crate) fn wait_until_published(&self, sequence: u64) {
        let is_awaited = |state: &mut State| state.published < sequence && !state.has_stopped;
        self.on_publish.wait_while(&mut self.state.lock(), is_awaited);
    }

    pub(super) fn pin(self: &Arc<Self>) -> Pin {
        let mut state = self.state.lock();
        let sequence = state.published;
        match state.pins.back_mut() {
            Some((newest, count)) if *newest == sequence => *count += 1,
            _ => state.pins.push_back((sequence, 1)),
        }
        Pin { layers: Arc::clone(self), stack: Arc::clone(&state.stack), sequence }
    }
}

/// Keeps what one snapshot reads from being dropped.
pub(super) struct Pin {
    layers: Arc<Layers>,
    stack: Arc<Stack>,
    sequence: u64,
}

impl Pin {
    pub(super) fn sequence(&self) -> u64 {
        self.sequence
    }

    fn overlays_newest_first(&self) -> impl DoubleEndedIterator<Item = &Arc<Overlay>> {
        std::iter::once(&self.stack.active).chain(&self.stack.frozen)
    }

    pub(super) fn catalog_version(&self) -> u64 {
        self.stack.catalog_version
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        for overlay in self.overlays_newest_first() {
            if let Some(value) = overlay.get(key, self.sequence)? {
                return Ok(value);
            }
        }
        self.stack.base.as_ref().map_or(Ok(None), |base| base.get(key))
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

impl Drop for Pin {
    fn drop(&mut self) {
        let pins = &mut self.layers.state.lock().pins;
        if let Ok(position) = pins.binary_search_by_key(&self.sequence, |&(sequence, _)| sequence) {
            pins[position].1 -= 1;
            if pins[position].1 == 0 {
                pins.remove(position);
            }
        }
    }
}
