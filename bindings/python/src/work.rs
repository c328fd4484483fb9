//! Working without the interpreter's lock, and stopping for Ctrl-C.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use trefoil_engine::Request;

use crate::failure::Result;

/// Runs `work` while other Python threads go on, and gives it a new request with the caller of `earlier`.
///
/// A long query takes the lock back now and then to run Python's signal handlers. If one raises, as
/// Ctrl-C's does, the request stops and that exception takes the place of its outcome.
pub(crate) fn run<T: Send>(
    py: Python<'_>,
    earlier: &Request,
    work: impl FnOnce(Request) -> Result<T> + Send,
) -> Result<T> {
    let raised = Arc::new(Mutex::new(None));
    let seen = Arc::clone(&raised);
    let was_interrupted = move || {
        if seen.lock().is_some() {
            return true;
        }
        let Some(Err(error)) = Python::try_attach(|py| py.check_signals()) else { return false };
        *seen.lock() = Some(error);
        true
    };
    let request = earlier.until(was_interrupted);
    let outcome = py.detach(|| work(request.clone()));
    // A cursor that it has opened uses no time until it is read.
    request.pause();
    let raised = raised.lock().take();
    raised.map_or(outcome, |error| Err(error.into()))
}
