//! Reads a finished sort. It lends the entries that are in memory, where an iterator would copy each.

use std::iter::Take;
use std::sync::Arc;

use trefoil_engine::{Reservation, Result};

use super::batch::Batch;
use super::runs::Merge;
use super::{Entry, Storage};

/// A position among sorted entries.
pub struct Cursor(Position);

enum Position {
    Memory {
        held: Arc<(Batch, Reservation)>,
        next: usize,
    },
    /// `latest` is the next entry, unless it `is_taken`.
    Files {
        merge: Take<Merge>,
        latest: Option<Entry>,
        is_taken: bool,
    },
}

impl Cursor {
    pub(super) fn new(storage: &Storage) -> Result<Self> {
        Ok(Self(match storage {
            Storage::Memory(held) => Position::Memory { held: Arc::clone(held), next: 0 },
            Storage::Files(levels, limit) => Position::Files {
                merge: Merge::new(levels)?.take(*limit),
                latest: None,
                is_taken: true,
            },
        }))
    }

    /// The key of the next entry.
    pub fn key(&mut self) -> Result<Option<&[u8]>> {
        Ok(match &mut self.0 {
            Position::Memory { held, next } => (*next < held.0.len()).then(|| held.0.get(*next).0),
            Position::Files { merge, latest, is_taken } => {
                if *is_taken {
                    *latest = merge.next().transpose()?;
                    *is_taken = false;
                }
                latest.as_ref().map(|(key, _)| key.as_slice())
            }
        })
    }

    /// Takes the next entry and gives its value, if its key begins with `prefix`.
    pub fn next_under(&mut self, prefix: &[u8]) -> Result<Option<&[u8]>> {
        if !self.key()?.is_some_and(|key| key.starts_with(prefix)) {
            return Ok(None);
        }
        Ok(match &mut self.0 {
            Position::Memory { held, next } => {
                *next += 1;
                Some(held.0.get(*next - 1).1)
            }
            Position::Files { latest, is_taken, .. } => {
                *is_taken = true;
                latest.as_ref().map(|(_, value)| value.as_slice())
            }
        })
    }
}

impl Iterator for Cursor {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Position::Memory { held, next } if *next < held.0.len() => {
                let (key, value) = held.0.get(*next);
                *next += 1;
                Some(Ok((key.to_vec(), value.to_vec())))
            }
            Position::Memory { .. } => None,
            Position::Files { merge, latest, is_taken } => {
                if std::mem::replace(is_taken, true) {
                    merge.next()
                } else {
                    latest.take().map(Ok)
                }
            }
        }
    }
}
