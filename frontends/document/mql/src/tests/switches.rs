//! Lets a test run pipelines another way, to compare the answers.

use std::cell::Cell;

use trefoil_engine::{Direction, KeyRange, Transaction};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Switches {
    /// No stage is moved, dropped or run together with another.
    pub(crate) as_written: bool,
    /// Groups and sorts get owned rows from the ordinary scan.
    pub(crate) plain_scans: bool,
    /// Full scans are cut into parts of so many documents, which are all prepared as if on other threads.
    pub(crate) part_size: Option<usize>,
    /// Lookups work as on a shared store.
    pub(crate) remote: bool,
    /// What the planner must not do.
    pub(crate) planner_without: &'static [crate::plan::Optimization],
}

thread_local! {
    static CURRENT: Cell<Switches> = Cell::default();
}

pub(crate) fn current() -> Switches {
    CURRENT.get()
}

impl Switches {
    pub(super) fn during<T>(self, work: impl FnOnce() -> T) -> T {
        let before = CURRENT.replace(self);
        let outcome = work();
        CURRENT.set(before);
        outcome
    }
}

pub(crate) fn split_points(tx: &Transaction, range: &KeyRange) -> Option<Vec<Vec<u8>>> {
    let size = current().part_size?;
    let mut cursor = tx.scan(range, Direction::Ascending).unwrap();
    let keys = std::iter::from_fn(|| cursor.next().unwrap().map(|(key, _)| key.to_vec()));
    Some(keys.step_by(size).collect())
}
