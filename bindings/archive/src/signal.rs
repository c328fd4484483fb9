//! Wakes a background thread, and stops it.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Signal {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_raised: bool,
    is_stopped: bool,
}

impl Signal {
    pub(crate) fn raise(&self) {
        self.state.lock().is_raised = true;
        self.changed.notify_all();
    }

    pub(crate) fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_all();
    }

    /// Sleeps until it is raised, for at most `limit`. Returns false once it is stopped.
    pub(crate) fn wait(&self, limit: Duration) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |it| !it.is_raised && !it.is_stopped, limit);
        state.is_raised = false;
        !state.is_stopped
    }

    /// Sleeps whether or not it is raised. Returns false once it is stopped.
    pub(crate) fn pause(&self, length: Duration) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |it| !it.is_stopped, length);
        !state.is_stopped
    }
}
