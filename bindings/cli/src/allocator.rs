//! Has mimalloc, which the `trefoil` program and the Python package both use, keep to a server's memory budget.
//!
//! Freed memory stays resident for a second or more, in which large requests free more than the whole budget. Always
//! returning it at once would cost small writes a page fault for every few. So it is returned only near the budget.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fs, io, thread};

/// How often the process's size is read while that changes, and otherwise.
const BUSY_PAUSE: Duration = Duration::from_millis(10);
const QUIET_PAUSE: Duration = Duration::from_millis(200);
const NOTABLE_BYTES: usize = 256 << 10;

/// Returns freed memory to the system while the process takes most of its budget, until it is dropped.
pub struct Trimmer {
    _alive: Sender<()>,
}

impl Trimmer {
    /// Starts its thread.
    pub fn start(budget_bytes: usize) -> io::Result<Self> {
        let (alive, dropped) = mpsc::channel();
        thread::Builder::new().name("memory trimmer".into()).spawn(move || {
            let (mut pause, mut last_bytes) = (QUIET_PAUSE, 0);
            while dropped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let bytes = resident_bytes().unwrap_or(usize::MAX);
                if bytes > budget_bytes / 3 * 2 {
                    return_freed_memory();
                }
                let is_changing = bytes.abs_diff(last_bytes) > NOTABLE_BYTES;
                pause = if is_changing { BUSY_PAUSE } else { QUIET_PAUSE.min(2 * pause) };
                last_bytes = bytes;
            }
        })?;
        Ok(Self { _alive: alive })
    }
}

/// Only Linux tells it this way.
fn resident_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(kib.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}

#[expect(unsafe_code, reason = "mimalloc has no safe interface for this")]
fn return_freed_memory() {
    // SAFETY: it takes no pointer, and any thread may call it at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
