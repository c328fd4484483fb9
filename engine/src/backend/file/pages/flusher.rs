//! Sends a checkpoint's pages to the disk in portions, while it prepares the next.
//!
//! A commit's sync of the log queues behind whatever a checkpoint has sent to the disk, so small
//! portions keep that wait short.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::backend::file::disk::DiskFile;

const PORTION_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Flusher {
    unsynced_bytes: usize,
    under_way: Option<JoinHandle<io::Result<()>>>,
}

impl Flusher {
    pub(super) fn wrote(&mut self, bytes: usize, file: &Arc<dyn DiskFile>) -> io::Result<()> {
        self.unsynced_bytes += bytes;
        if self.unsynced_bytes >= PORTION_BYTES {
            self.finish()?;
            if !file.allows_threads() {
                return file.sync();
            }
            let (thread, shared) = (thread::Builder::new().name("flush".into()), Arc::clone(file));
            match thread.spawn(move || shared.sync()) {
                Ok(thread) => self.under_way = Some(thread),
                // Connections may have taken every thread, which is no failure of the disk.
                Err(_) => file.sync()?,
            }
        }
        Ok(())
    }

    /// Must come before any other sync of the file, since the system reports a lost write only once.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.unsynced_bytes = 0;
        let Some(thread) = self.under_way.take() else { return Ok(()) };
        thread.join().map_err(|_| io::Error::other("a sync panicked"))?
    }
}
