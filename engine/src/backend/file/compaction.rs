//! Returns a file's unused space while it is in use.
//!
//! The tree is first packed, a slice at a time, between checkpoints. Then its pages are moved to the
//! front, which redb does only while nobody reads them. So for that step new snapshots get a tree that
//! is still [`Awaited`], and the older ones are given a moment to end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

use super::space::Space;
use super::{Store, repack, reserve};
use crate::backend::Entries;
use crate::backend::local::Base;
use crate::{Direction, Error, KeyRange, Request, Result};

/// How long old snapshots are waited for while everything else goes on.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long they are waited for while new ones wait too, and how often that is tried.
const LONGEST_STALL: Duration = Duration::from_secs(1);
const TRIES: usize = 5;
/// Reads wait while a file shrinks, so unasked it does so only to lose one part in this many.
const WORTHWHILE_SHARE: u64 = 32;

impl Store {
    pub(super) fn compact(&self, request: &Request) -> Result<()> {
        // A write to the tree that meets a full disk can only wait, and checkpoints would wait behind it.
        self.tree.check_room_to_rewrite(repack::ROOM_BYTES, self.reserve.held_bytes())?;
        let mut next = Some(Vec::new());
        while let Some(first) = next {
            request.check()?;
            next = self.change_tree(|| {
                let next = repack::slice(&self.tree, &first)?;
                self.layers.rebase(self.tree.reader()?, false);
                Ok(next)
            })?;
        }
        for _ in 0..TRIES {
            request.check()?;
            if self.change_tree(|| self.try_to_shrink())? {
                self.compacted_at.store(self.checkpoints.load(Relaxed), Relaxed);
                return Ok(());
            }
        }
        Err(Error::SnapshotInTheWay)
    }

    /// Called after the closing checkpoint. In a file with no free page, redb doubles its space for
    /// that, and may write at the far end.
    pub(super) fn shrink_if_just_compacted(&self) -> Result<()> {
        if self.compacted_at.load(Relaxed) == self.checkpoints.load(Relaxed) - 1 {
            let _only_writer = self.tree_writer.lock();
            self.try_to_shrink()?;
        }
        Ok(())
    }

    /// On a full disk, gives it the pages that deletes have freed, so that the reserve can be filled
    /// and new data accepted. Returns false if a snapshot was in the way.
    pub(super) fn shrink_if_worthwhile(&self) -> Result<bool> {
        self.count_free_pages()?;
        let (file_bytes, free_bytes) = (self.tree.file_bytes()?, self.reserve.free_page_bytes());
        let worthwhile_bytes = 2 * reserve::STEP_BYTES + file_bytes / WORTHWHILE_SHARE;
        // Not every free page can be given back, so those that stayed last time do not count.
        if free_bytes < worthwhile_bytes + self.free_after_shrinking.load(Relaxed) {
            return Ok(true);
        }
        let has_shrunk = match self.change_tree(|| self.try_to_shrink()) {
            Err(Error::SnapshotInTheWay) => false,
            outcome => outcome?,
        };
        if has_shrunk {
            self.free_after_shrinking.store(self.reserve.free_page_bytes(), Relaxed);
        }
        Ok(has_shrunk)
    }

    fn change_tree<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        // A page that an old snapshot reads cannot be reused, so going on would only grow the file.
        if !self.tree.readers.fall_to(1, PATIENCE) {
            return Err(Error::SnapshotInTheWay);
        }
        let _only_writer = self.tree_writer.lock();
        // Unlike a checkpoint, this follows no sync of the log that would have looked.
        self.check_writable().and_then(|()| self.check_custody())?;
        change().inspect_err(|error| {
            if !matches!(error, Error::Closed) {
                self.fail(error.clone());
            }
        })
    }

    fn try_to_shrink(&self) -> Result<bool> {
        let awaited = Arc::new(Awaited::new(&self.tree.space));
        self.layers.rebase(awaited.clone(), false);
        let is_unread = self.tree.readers.fall_to(0, LONGEST_STALL);
        let shrunk = if is_unread { self.tree.shrink() } else { Ok(()) };
        let reader = shrunk.and_then(|()| self.tree.reader());
        awaited.deliver(reader.clone());
        self.layers.rebase(reader?, false);
        self.review_space().map(|()| is_unread)
    }
}

/// The tree as it will be once its pages have moved. It will hold the same entries.
struct Awaited {
    tree: Mutex<Option<Result<Arc<dyn Base>>>>,
    delivered: Condvar,
    space: Arc<Space>,
}

impl Awaited {
    fn new(space: &Arc<Space>) -> Self {
        Self { tree: Mutex::default(), delivered: Condvar::new(), space: Arc::clone(space) }
    }

    fn deliver(&self, tree: Result<Arc<dyn Base>>) {
        *self.tree.lock() = Some(tree);
        self.delivered.notify_all();
    }

    /// Fails if the disk has filled meanwhile, since that wait has no end in sight.
    fn wait(&self) -> Result<Arc<dyn Base>> {
        let mut tree = self.tree.lock();
        loop {
            if let Some(tree) = &*tree {
                return tree.clone();
            }
            self.space.check()?;
            self.delivered.wait_for(&mut tree, LONGEST_STALL);
        }
    }
}

impl Base for Awaited {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.wait()?.get(key)
    }

    fn scan(self: Arc<Self>, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>> {
        self.wait()?.scan(range, direction)
    }
}
