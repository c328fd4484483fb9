//! The versions that are being read. Each keeps its own runs in the file, and nothing else.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::version::Version;
use crate::backend::file::piece::StreamId;

/// Oldest first. The last is the one that new snapshots get.
#[derive(Default)]
pub(crate) struct Readers(Mutex<Vec<Known>>);

struct Known {
    version: Weak<Version>,
    /// How many checkpoints have ended since it was the latest. Any short transaction may outlast one.
    checkpoints: u32,
    /// When it was last seen to have been read.
    last_busy: Instant,
}

impl Readers {
    pub(super) fn add(&self, version: &Arc<Version>) {
        let (version, last_busy) = (Arc::downgrade(version), Instant::now());
        let mut readers = self.0.lock();
        readers.retain(|known| known.version.strong_count() > 0);
        if let Some(previous) = readers.last_mut() {
            previous.last_busy = last_busy;
        }
        readers.push(Known { version, checkpoints: 0, last_busy });
    }

    pub(crate) fn note_checkpoint(&self) {
        self.0.lock().iter_mut().rev().skip(1).for_each(|known| known.checkpoints += 1);
    }

    pub(super) fn runs_in_use(&self) -> HashSet<StreamId> {
        let versions =
            Vec::from_iter(self.0.lock().iter().filter_map(|known| known.version.upgrade()));
        versions.iter().flat_map(|version| version.runs()).map(|run| run.id).collect()
    }

    /// Of the old versions that keep runs which the latest has no use for, takes those that nobody has read for
    /// `idle` from their snapshots, and counts the others.
    pub(crate) fn expire_idle(&self, idle: Duration) -> usize {
        let mut readers = self.0.lock();
        let latest = readers.last().and_then(|known| known.version.upgrade());
        let needed: HashSet<_> = latest.iter().flat_map(|it| it.runs()).map(|run| run.id).collect();
        let mut busy = 0;
        for known in readers.iter_mut().filter(|known| known.checkpoints > 1) {
            let Some(version) = known.version.upgrade() else { continue };
            if version.take_was_read() {
                known.last_busy = Instant::now();
            }
            if version.runs().all(|run| needed.contains(&run.id)) {
                continue;
            }
            if known.last_busy.elapsed() < idle {
                busy += 1;
            } else {
                version.expire();
                known.version = Weak::new();
            }
        }
        busy
    }
}
