//! What one run of a script shares: its snapshot, options, outputs and limits.

use std::cell::{Cell, RefCell};

use trefoil_series::{Budget, Organization, Snapshot};

use super::{Name, Stream};
use crate::error::limit;
use crate::foreign::Narrowing;
use crate::storage::Writes;
use crate::time::Location;
use crate::{Examined, Options, Result};

/// Expressions, calls and pipeline stages in progress at once.
const MAX_DEPTH: usize = 400;

pub(crate) struct Context {
    pub(crate) snapshot: Snapshot,
    pub(crate) organization: Organization,
    pub(crate) push_down: bool,
    pub(crate) last_success: Option<i64>,
    pub(crate) now: Cell<i64>,
    pub(crate) location: RefCell<Location>,
    /// Each `yield` so far.
    pub(crate) results: RefCell<Vec<(Name, Stream)>>,
    /// Streams that must run even if no result reads them, each with whether it has.
    pub(crate) effects: RefCell<Vec<(Stream, std::rc::Rc<Cell<bool>>)>>,
    pub(crate) writes: RefCell<Writes>,
    pub(crate) budget: Budget,
    pub(crate) examined: std::sync::Arc<Examined>,
    /// Whether the script has named a collection or a table.
    pub(crate) reads_other_models: Cell<bool>,
    /// A join's keys, on their way to the read that is about to start.
    pub(crate) narrowing: RefCell<Option<Narrowing>>,
    depth: Cell<usize>,
}

impl Context {
    pub(crate) fn new(
        snapshot: Snapshot,
        organization: Organization,
        options: &Options,
        budget: Budget,
    ) -> Self {
        Self {
            now: options.now.unwrap_or_else(|| snapshot.now()).into(),
            snapshot,
            organization,
            push_down: options.push_down,
            last_success: options.last_success,
            location: RefCell::default(),
            results: RefCell::default(),
            effects: RefCell::default(),
            writes: RefCell::default(),
            budget,
            examined: options.examined.clone(),
            reads_other_models: Cell::new(false),
            narrowing: RefCell::default(),
            depth: Cell::new(0),
        }
    }

    /// Counts a small piece of work, and fails once the time limit has passed.
    #[inline]
    pub(crate) fn tick(&self) -> Result<()> {
        Ok(self.budget.tick()?)
    }

    /// Runs `work` one level deeper on the stack.
    #[inline]
    pub(super) fn nested<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.depth.get();
        if depth >= MAX_DEPTH {
            return Err(limit(format!(
                "calls and pipelines may be nested at most {MAX_DEPTH} deep"
            )));
        }
        self.depth.set(depth + 1);
        let result = work();
        self.depth.set(depth);
        result
    }

    pub(crate) fn reservation(&self) -> Reservation<'_> {
        Reservation { budget: &self.budget, bytes: 0 }
    }

    /// Fails at once if a row for each of the windows `numbers` would pass the memory limit.
    pub(crate) fn check_windows(&self, numbers: &std::ops::RangeInclusive<i128>) -> Result<()> {
        const ROW_BYTES: usize = 16;
        let count = numbers.end() - numbers.start() + 1;
        let room = self.check_room(count.max(0).try_into().unwrap_or(usize::MAX), ROW_BYTES);
        room.map_err(|error| limit(format!("{count} windows are too many: {error}")))
    }

    /// Fails unless `count` things of `bytes_each` could be held for a moment.
    pub(crate) fn check_room(&self, count: usize, bytes_each: usize) -> Result<()> {
        self.reservation().grow(count.saturating_mul(bytes_each))
    }
}

/// Memory counted against the query's limit until this is dropped.
pub(crate) struct Reservation<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Reservation<'_> {
    pub(crate) fn grow(&mut self, bytes: usize) -> Result<()> {
        self.budget.reserve(bytes)?;
        self.bytes += bytes;
        Ok(())
    }

    /// Grows, if need be, to `bytes` in all.
    pub(crate) fn cover(&mut self, bytes: usize) -> Result<()> {
        self.grow(bytes.saturating_sub(self.bytes))
    }

    pub(crate) fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        self.budget.release(bytes);
        self.bytes -= bytes;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}
