//! The versions of the tree that are being read. Each keeps its pages from being reused.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::reader::Reader;

/// Oldest first. The last is the one that new snapshots get.
#[derive(Default)]
pub(super) struct Readers(Mutex<Vec<Known>>);

struct Known {
    reader: Weak<Reader>,
    /// It lives until redb has been given the version back.
    version: Weak<()>,
    /// How many checkpoints have ended since it was the latest. Any short transaction may outlast one.
    checkpoints: u32,
    /// When it was last seen to have been read.
    last_busy: Instant,
}

impl Readers {
    pub(super) fn add(&self, reader: &Arc<Reader>, version: Weak<()>) {
        let (reader, last_busy) = (Arc::downgrade(reader), Instant::now());
        let mut readers = self.open();
        if let Some(previous) = readers.last_mut() {
            previous.last_busy = last_busy;
        }
        readers.push(Known { reader, version, checkpoints: 0, last_busy });
    }

    pub(super) fn note_checkpoint(&self) {
        self.open().iter_mut().rev().skip(1).for_each(|known| known.checkpoints += 1);
    }

    fn open(&self) -> parking_lot::MutexGuard<'_, Vec<Known>> {
        let mut readers = self.0.lock();
        readers.retain(|known| known.version.strong_count() > 0);
        readers
    }

    /// Whether, within `limit`, no more than `count` are left.
    pub(super) fn fall_to(&self, count: usize, limit: Duration) -> bool {
        let began = Instant::now();
        while self.open().len() > count {
            if began.elapsed() > limit {
                return false;
            }
            thread::sleep(Duration::from_millis(1));
        }
        true
    }

    /// Takes the old versions that nobody has read for `idle` from their snapshots, and counts the other old ones.
    pub(super) fn expire_idle(&self, idle: Duration) -> usize {
        let mut readers = self.open();
        let mut busy = 0;
        for known in readers.iter_mut().filter(|known| known.checkpoints > 1) {
            let Some(reader) = known.reader.upgrade() else { continue };
            if reader.take_was_read() {
                known.last_busy = Instant::now();
            }
            if known.last_busy.elapsed() < idle { busy += 1 } else { reader.expire() }
        }
        busy
    }
}
