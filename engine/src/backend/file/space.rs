//! A full disk is a state to wait out, and not a failure.
//!
//! If redb saw a write fail it would refuse every later call, reads too. So a checkpoint that finds the
//! disk full draws on the [`Reserve`]. If that runs out it waits for space, while reads go on and commits
//! that no longer fit are refused.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::reserve::Reserve;
use crate::{Error, Result};

const RETRY_EVERY: Duration = Duration::from_millis(100);

pub(crate) fn is_lacking(cause: &io::Error) -> bool {
    is_exhausted(cause) || cause.kind() == ErrorKind::FileTooLarge
}

/// Whether shortening another file would help.
pub(super) fn is_exhausted(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

#[derive(Debug, Default)]
pub(super) struct Space {
    /// A copy that is being written has none.
    reserve: Option<Arc<Reserve>>,
    /// Opening and closing have a caller to answer, and do not wait.
    is_patient: AtomicBool,
    waiting_because: Mutex<Option<Error>>,
}

impl Space {
    pub(super) fn with(reserve: &Arc<Reserve>) -> Self {
        Self { reserve: Some(Arc::clone(reserve)), ..Self::default() }
    }

    /// Writes, drawing on the reserve for as long as the disk is full.
    pub(super) fn draw_to<T>(&self, write: impl Fn() -> io::Result<T>) -> io::Result<T> {
        loop {
            match (write(), &self.reserve) {
                (Err(cause), Some(reserve)) if is_exhausted(&cause) && reserve.draw() => {}
                (outcome, _) => return outcome,
            }
        }
    }

    pub(super) fn set_patient(&self, is_patient: bool) {
        self.is_patient.store(is_patient, Ordering::Relaxed);
    }

    /// Fails while a checkpoint is waiting for space.
    pub(super) fn check(&self) -> Result<()> {
        self.waiting_because.lock().clone().map_or(Ok(()), Err)
    }

    pub(super) fn wait_to(
        &self,
        path: &Path,
        write: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            match self.draw_to(&write) {
                Err(cause) if is_lacking(&cause) && self.is_patient.load(Ordering::Relaxed) => {
                    let error = Error::io(path, cause);
                    if self.waiting_because.lock().replace(error.clone()).is_none() {
                        tracing::error!(%error, "a checkpoint is waiting for space");
                    }
                    thread::sleep(RETRY_EVERY);
                }
                outcome => {
                    *self.waiting_because.lock() = None;
                    return outcome;
                }
            }
        }
    }
}
