//! Refuses new data once the file has reached its limit, until deletes have made room in it.
//!
//! Only a checkpoint makes the file grow, and it fills free pages first. So the tree, which is slow to
//! measure, is measured only when the file has grown past the limit or is already known to be full.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::tree::Tree;
use crate::{Error, Result};

pub(super) struct SizeLimit {
    limit_bytes: u64,
    file_bytes: AtomicU64,
    is_reached: AtomicBool,
}

impl SizeLimit {
    pub(super) fn new(limit_bytes: u64) -> Self {
        Self { limit_bytes, file_bytes: AtomicU64::new(0), is_reached: AtomicBool::new(false) }
    }

    pub(super) fn is_reached(&self) -> bool {
        self.is_reached.load(Ordering::Relaxed)
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.is_reached() { Err(Error::Full { limit_bytes: self.limit_bytes }) } else { Ok(()) }
    }

    /// Called on opening and after each checkpoint.
    pub(super) fn review(&self, tree: &Tree) -> Result<()> {
        let file_bytes = tree.file_bytes()?;
        let has_grown = self.file_bytes.swap(file_bytes, Ordering::Relaxed) < file_bytes;
        if self.is_reached() || (has_grown && file_bytes >= self.limit_bytes) {
            // Checkpoints need free pages to work in.
            let usable_bytes = self.limit_bytes / 8 * 7;
            self.is_reached.store(tree.used_bytes()? >= usable_bytes, Ordering::Relaxed);
        }
        Ok(())
    }
}
