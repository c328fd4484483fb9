//! What one run of a script shares: its snapshot, options, outputs and limits.

use std::cell::{Cell, RefCell};

use trefoil_engine::{ErrorKind, Request};
use trefoil_series::{Held, Organization, Snapshot, Store};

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
    pub(crate) request: Request,
    pub(crate) memory: Held,
    pub(crate) examined: std::sync::Arc<Examined>,
    /// Whether the script has named a collection or a table.
    pub(crate) reads_other_models: Cell<bool>,
    /// A join's keys, on their way to the read that is about to start.
    pub(crate) narrowing: RefCell<Option<Narrowing>>,
    depth: Cell<usize>,
}

impl Context {
    pub(crate) fn new(
        store: &Store,
        organization: &Organization,
        options: &Options,
    ) -> Result<Self> {
        let snapshot = store.snapshot()?;
        Ok(Self {
            now: options.now.unwrap_or_else(|| snapshot.now()).into(),
            snapshot,
            organization: organization.clone(),
            push_down: options.push_down,
            last_success: options.last_success,
            location: RefCell::default(),
            results: RefCell::default(),
            effects: RefCell::default(),
            writes: RefCell::default(),
            request: store.request().clone(),
            memory: Held::new(store.request()),
            examined: options.examined.clone(),
            reads_other_models: Cell::new(false),
            narrowing: RefCell::default(),
            depth: Cell::new(0),
        })
    }

    /// Counts a small piece of work, and fails once the request is to stop.
    #[inline]
    pub(crate) fn tick(&self) -> Result<()> {
        Ok(self.request.step()?)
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

    pub(crate) fn reservation(&self) -> Held {
        self.memory.part()
    }

    /// Fails at once if a row for each of the windows `numbers` would pass the memory limit.
    pub(crate) fn check_windows(&self, numbers: &std::ops::RangeInclusive<i128>) -> Result<()> {
        const ROW_BYTES: usize = 16;
        let count = numbers.end() - numbers.start() + 1;
        let bytes = usize::try_from(count.max(0)).unwrap_or(usize::MAX).saturating_mul(ROW_BYTES);
        self.reservation().grow(bytes).map_err(|error| match error.kind() {
            ErrorKind::MemoryLimit => limit(format!("{count} windows are too many: {error}")),
            _ => error.into(),
        })
    }

    /// Fails unless `count` things of `bytes_each` could be held for a moment.
    pub(crate) fn check_room(&self, count: usize, bytes_each: usize) -> Result<()> {
        Ok(self.reservation().grow(count.saturating_mul(bytes_each))?)
    }
}
