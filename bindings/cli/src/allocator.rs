//! Has mimalloc, which the `trefoil` program and the Python package both use, keep to a server's memory budget.
//!
//! Freed memory stays resident for a second or more, in which large requests free more than the whole budget. Always
//! returning it at once would cost small writes a page fault for every few. So it is returned only near the budget:
//! first every few milliseconds, and then at once. Otherwise the allocator cuts its next large pages from memory that is
//! still resident, and each counts in full though little of it is used.

use std::ffi::c_long;
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fs, io, thread};

/// How often the process's size is read while that changes, and otherwise.
const BUSY_PAUSE: Duration = Duration::from_millis(10);
const QUIET_PAUSE: Duration = Duration::from_millis(200);
const NOTABLE_BYTES: usize = 256 << 10;
/// `mi_option_purge_delay`, which the bindings do not name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

/// Read before any trimmer of the process has changed it.
static USUAL_DELAY: LazyLock<c_long> = LazyLock::new(purge_delay);

/// Returns freed memory to the system while the process takes most of its budget, until it is dropped.
pub struct Trimmer {
    _alive: Sender<()>,
}

impl Trimmer {
    /// Starts its thread.
    pub fn start(budget_bytes: usize) -> io::Result<Self> {
        let ((alive, dropped), usual_delay) = (mpsc::channel(), *USUAL_DELAY);
        thread::Builder::new().name("memory trimmer".into()).spawn(move || {
            let (mut pause, mut last_bytes) = (QUIET_PAUSE, 0);
            while dropped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let known_bytes = resident_bytes();
                let bytes = known_bytes.unwrap_or(usize::MAX);
                // This comes first: once there is no delay, mimalloc does not look for what was freed before.
                if bytes > budget_bytes / 3 * 2 {
                    return_freed_memory();
                }
                let is_tight = known_bytes.is_some_and(|bytes| bytes > budget_bytes / 4 * 3);
                set_purge_delay(if is_tight { 0 } else { usual_delay });
                let is_changing = bytes.abs_diff(last_bytes) > NOTABLE_BYTES;
                pause = if is_changing { BUSY_PAUSE } else { QUIET_PAUSE.min(2 * pause) };
                last_bytes = bytes;
            }
            set_purge_delay(usual_delay);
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

/// In milliseconds.
#[expect(unsafe_code, reason = "mimalloc has no safe interface for this")]
fn purge_delay() -> c_long {
    // SAFETY: it takes no pointer, and the option exists.
    unsafe { libmimalloc_sys::mi_option_get(PURGE_DELAY) }
}

#[expect(unsafe_code, reason = "mimalloc has no safe interface for this")]
fn set_purge_delay(milliseconds: c_long) {
    // SAFETY: it stores one word, which mimalloc reads afresh for each page that it frees. Either value is valid.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY, milliseconds) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_option_is_the_one_that_defaults_to_a_second() {
        assert_eq!(super::purge_delay(), 1000);
    }
}
