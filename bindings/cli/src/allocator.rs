//! Has mimalloc, which the `trefoil` program and the Python package both use, keep to a server's memory budget.

use libmimalloc_sys::{mi_option_set_default, mi_option_t};

/// `mi_option_purge_delay` in `mimalloc.h`, for which the crate has no constant.
const PURGE_DELAY: mi_option_t = 15;

/// By default freed memory stays resident for a second, in which large requests free more than the whole budget.
/// `MIMALLOC_PURGE_DELAY` still overrides this.
#[expect(unsafe_code, reason = "mimalloc's options have no safe interface")]
pub(crate) fn return_memory_promptly() {
    const MILLISECONDS: std::ffi::c_long = 10;
    // SAFETY: it stores one number, and no other thread sets options.
    unsafe { mi_option_set_default(PURGE_DELAY, MILLISECONDS) }
}
