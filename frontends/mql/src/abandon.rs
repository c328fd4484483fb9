//! Stopping a query that nobody waits for any more.
//!
//! A cursor's rows are computed by whichever connection asks for the next batch, so the question of
//! who is waiting belongs to the thread and not to the query.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::{Result, code, ensure};

/// Asking may take a system call.
const STEPS_BETWEEN_QUESTIONS: u32 = 1 << 15;

/// Says whether the client has left.
pub type HasLeft = Rc<dyn Fn() -> bool>;

thread_local! {
    static STEPS: Cell<u32> = const { Cell::new(0) };
    static HAS_LEFT: RefCell<Option<HasLeft>> = const { RefCell::new(None) };
}

/// Runs `work`, whose queries fail soon after `has_left` has become true.
pub fn if_client_leaves<T>(has_left: Option<HasLeft>, work: impl FnOnce() -> T) -> T {
    let outer = HAS_LEFT.replace(has_left);
    let outcome = work();
    HAS_LEFT.set(outer);
    outcome
}

#[inline]
pub(crate) fn step() -> Result<()> {
    let steps = STEPS.get().wrapping_add(1);
    STEPS.set(steps);
    if steps.is_multiple_of(STEPS_BETWEEN_QUESTIONS) { ask() } else { Ok(()) }
}

#[cold]
fn ask() -> Result<()> {
    let has_left = HAS_LEFT.with_borrow(|has_left| has_left.as_ref().is_some_and(|ask| ask()));
    ensure!(!has_left, code::CLIENT_DISCONNECT, "the client has left");
    Ok(())
}
