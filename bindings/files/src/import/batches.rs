//! Stores what a reader yields, a batch to a transaction, and finds the line at fault when one fails.

use anyhow::Result;
use trefoil_session::Session;

const BATCH_ITEMS: usize = 2000;
const BATCH_BYTES: usize = 1 << 20;

/// What a reader found at one place in a file.
pub(super) struct Item<T> {
    /// The line that it starts on, or its number in a file that has no lines; from 1.
    pub(super) position: u64,
    pub(super) bytes: usize,
    pub(super) content: Result<T>,
}

impl<T> Item<T> {
    pub(super) fn and_then<U>(self, convert: impl FnOnce(T) -> Result<U>) -> Item<U> {
        Item { position: self.position, bytes: self.bytes, content: self.content.and_then(convert) }
    }
}

impl<T> Item<Option<T>> {
    /// Nothing, for a place that holds no data.
    pub(super) fn found(self) -> Option<Item<T>> {
        Some(Item {
            position: self.position,
            bytes: self.bytes,
            content: self.content.transpose()?,
        })
    }
}

/// Why an import ended early. Everything before `position` was stored, and nothing from there on.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Stop {
    pub(super) position: u64,
    pub(super) cause: anyhow::Error,
    pub(super) stored: u64,
}

/// `store` runs inside a transaction, and need only fail if any of its items is bad.
pub(super) fn store_all<T>(
    session: &Session,
    items: impl Iterator<Item = Item<T>>,
    store: impl Fn(&Session, &[T]) -> Result<()>,
) -> Result<u64, Stop> {
    store_some(session, items, |session, contents| {
        store(session, contents).map(|()| contents.len())
    })
}

/// Like [`store_all`], for a `store` that may pass over items, and says how many it has stored.
pub(super) fn store_some<T>(
    session: &Session,
    items: impl Iterator<Item = Item<T>>,
    store: impl Fn(&Session, &[T]) -> Result<usize>,
) -> Result<u64, Stop> {
    let commit = |contents: &[T]| session.atomically(|session| store(session, contents));
    let mut batch = Batch { positions: Vec::new(), contents: Vec::new(), bytes: 0, stored: 0 };
    for Item { position, bytes, content } in items {
        match content {
            Ok(content) => batch.push(position, bytes, content),
            Err(cause) => {
                return batch
                    .flush(commit)
                    .and_then(|stored| Err(Stop { position, cause, stored }));
            }
        }
        if batch.contents.len() >= BATCH_ITEMS || batch.bytes >= BATCH_BYTES {
            batch.flush(commit)?;
        }
    }
    batch.flush(commit)
}

struct Batch<T> {
    positions: Vec<u64>,
    contents: Vec<T>,
    bytes: usize,
    stored: u64,
}

impl<T> Batch<T> {
    fn push(&mut self, position: u64, bytes: usize, content: T) {
        self.positions.push(position);
        self.contents.push(content);
        self.bytes += bytes;
    }

    /// A failed batch left nothing behind, so it is stored again item by item, up to the bad one.
    fn flush(&mut self, commit: impl Fn(&[T]) -> Result<usize>) -> Result<u64, Stop> {
        if !self.contents.is_empty()
            && let Ok(count) = commit(&self.contents)
        {
            self.stored += count as u64;
        } else {
            for (&position, content) in self.positions.iter().zip(self.contents.chunks(1)) {
                let stop = |cause| Stop { position, cause, stored: self.stored };
                self.stored += commit(content).map_err(stop)? as u64;
            }
        }
        self.positions.clear();
        self.contents.clear();
        self.bytes = 0;
        Ok(self.stored)
    }
}
