//! Giving each record once, in a scan that can meet it several times: through an array, or in two indexes.
//!
//! The keys met so far are a set in memory. Once that can grow no more it stays as it is, and the keys that it
//! lacks are deferred to the external sorter, which brings the repeats of each together. Such records come last,
//! so a scan that promises an order takes them, and starts afresh, whenever its sort key changes.

use std::collections::HashSet;

use trefoil_common::sort::{Entries, Sorter};
use trefoil_engine::{Request, Reservation};

use crate::Result;
use crate::value::memory::ALLOCATION_BYTES;

/// What a key takes beside its bytes. A hash table has up to twice the slots that it uses.
const KEY_OVERHEAD_BYTES: usize = 2 * size_of::<Box<[u8]>>() + ALLOCATION_BYTES;
/// A merge starts afresh for nearly every row, and should not make a new table each time.
const KEPT_SLOTS: usize = 4;

pub(crate) struct Seen {
    keys: HashSet<Box<[u8]>>,
    memory: Reservation,
    request: Request,
    deferred: Option<Sorter>,
    /// The deferred keys in order, and the last that was given.
    sorted: Option<(Entries, Vec<u8>)>,
}

impl Seen {
    pub(crate) fn new(request: &Request) -> Self {
        let (memory, request) = (request.reservation(), request.clone());
        Self { keys: HashSet::new(), memory, request, deferred: None, sorted: None }
    }

    /// Whether to give the record now: it is new, and not deferred.
    pub(crate) fn is_due(&mut self, key: &[u8]) -> Result<bool> {
        if self.keys.contains(key) {
            return Ok(false);
        }
        // Half of the request's share is left to the sorter and to later stages.
        let has_room = self.deferred.is_none() && self.memory.bytes() < self.memory.spare_bytes();
        if has_room && self.memory.try_grow(key.len() + KEY_OVERHEAD_BYTES) {
            self.keys.insert(key.into());
            return Ok(true);
        }
        self.deferred.get_or_insert_with(|| Sorter::new(&self.request)).push(key, &[])?;
        Ok(false)
    }

    /// After the last [`is_due`](Self::is_due), each deferred key once. Then it is as new.
    pub(crate) fn next_deferred(&mut self) -> Result<Option<Vec<u8>>> {
        self.keys.clear();
        self.keys.shrink_to(KEPT_SLOTS);
        self.memory.shrink(usize::MAX);
        if let Some(sorter) = self.deferred.take() {
            self.sorted = Some((sorter.finish()?.entries()?, Vec::new()));
        }
        let Some((entries, last)) = &mut self.sorted else { return Ok(None) };
        for entry in entries {
            let (key, _) = entry?;
            if key != *last {
                last.clone_from(&key);
                return Ok(Some(key));
            }
        }
        self.sorted = None;
        Ok(None)
    }
}
