//! A backend that lets conflicting commits through, to show that the tests of isolation would notice.

use std::sync::Arc;

use bytes::Bytes;

use crate::backend::{self, Backend, Commit, Entries, SharedKey, Snapshot, Terms, Turn};
use crate::{Direction, Engine, KeyRange, Options, Request, Result, Statistics};

/// What commits are not validated against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unvalidated {
    /// Changes to what they read.
    Reads,
    /// Any change at all.
    Everything,
}

/// Opens a database in memory that does not keep its isolation levels.
pub fn open_unvalidated(skipped: Unvalidated, options: Options) -> Result<Engine> {
    let backend = backend::memory::open(options.memory).into();
    Engine::start(Box::new(Careless { backend, skipped }), options)
}

#[derive(Clone)]
struct Careless {
    backend: Arc<dyn Backend>,
    skipped: Unvalidated,
}

impl Backend for Careless {
    fn begin(&self, terms: Terms<'_>) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(CarelessSnapshot(
            self.backend.begin(Terms { turn: None, ..terms })?,
            self.clone(),
        )))
    }

    fn statistics(&self) -> Statistics {
        self.backend.statistics()
    }

    fn close(&self) -> Result<()> {
        self.backend.close()
    }
}

struct CarelessSnapshot(Box<dyn Snapshot>, Careless);

impl Snapshot for CarelessSnapshot {
    fn get(&self, key: &[u8], _: Option<&Request>) -> Result<Option<Bytes>> {
        self.0.get(key, None)
    }

    fn scan(
        &self,
        range: &KeyRange,
        direction: Direction,
        _: Option<&Request>,
    ) -> Result<Box<dyn Entries>> {
        self.0.scan(range, direction, None)
    }

    fn claim(&self, _: &SharedKey) -> Result<()> {
        Ok(())
    }

    fn commit(&self, commit: Commit) -> Result<()> {
        let Self(snapshot, Careless { backend, skipped }) = self;
        match skipped {
            Unvalidated::Reads => snapshot.commit(Commit {
                guarded_keys: Vec::new(),
                guarded_ranges: Vec::new(),
                ..commit
            }),
            // Nothing has changed since a snapshot that holds back every other commit.
            Unvalidated::Everything => {
                let turn =
                    Turn { alone: true, territory: [KeyRange::all()].into(), ..Turn::default() };
                backend.begin(Terms { turn: Some(&turn), ..Terms::default() })?.commit(commit)
            }
        }
    }

    fn release(&self) {}
}
