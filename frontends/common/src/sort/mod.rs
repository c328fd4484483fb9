//! A stable external sort of byte values by byte keys, for every language.
//!
//! Entries gather in a batch until it is long enough, or the request's memory pool has no more room. Then the batch is sorted and
//! written to an unnamed temporary file as one *run*. Reading merges all runs, and ties go to the earlier one.
//!
//! ```text
//! batch --full--> level 0: up to 32 runs --merged--> level 1: up to 32 longer runs --> ...
//! ```
//!
//! Each level is one file, so files and read buffers grow only with the logarithm of the input. A finished sort
//! may be held by a cursor that nobody reads, so all but a small one wait on disk.

mod batch;
mod blocks;
mod cursor;
mod runs;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use trefoil_engine::{Error, Request, Reservation, Result};

use self::batch::Batch;
pub use self::cursor::Cursor;
use self::runs::{Level, Merge};

/// Up to this many bytes are not worth a file.
pub const SMALL_BYTES: usize = 256 << 10;
const MERGE_WIDTH: usize = 32;

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);
/// Entries by rising key. Those with equal keys come in the order they were added.
pub type Entries = Box<dyn Iterator<Item = Result<Entry>> + Send>;

/// Takes entries in any order. With one key for all, it is a queue that overflows to disk.
pub struct Sorter {
    batch: Batch,
    memory: Reservation,
    /// The newest and shortest runs first.
    levels: Vec<Level>,
    limit: usize,
    /// With `limit` entries at or below this key, later ones at or above it are not needed.
    cutoff: Option<Vec<u8>>,
    may_spill: bool,
    run_bytes: usize,
    request: Request,
}

impl Sorter {
    /// An empty sorter that takes its memory from `request`, and stops when that does.
    pub fn new(request: &Request) -> Self {
        let memory = request.reservation();
        Self {
            batch: Batch::default(),
            // Longer runs would spare the merge little, and cost the cache and other requests their memory.
            run_bytes: memory.spare_bytes() / 8 * 3,
            memory,
            levels: Vec::new(),
            limit: usize::MAX,
            cutoff: None,
            may_spill: true,
            request: request.clone(),
        }
    }

    /// Gives only the first `limit` entries, and forgets the others as early as it can.
    #[must_use]
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// With false, it writes no file and fails as [`Reservation::grow`] does.
    #[must_use]
    pub fn may_spill(self, may_spill: bool) -> Self {
        Self { may_spill, ..self }
    }

    /// Spills at this size, and not at three eighths of what a request may hold.
    #[must_use]
    pub fn run_bytes(self, run_bytes: usize) -> Self {
        Self { run_bytes, ..self }
    }

    /// False if an entry with this key would fall beyond the limit, so that its value need not be made.
    pub fn wants(&self, key: &[u8]) -> bool {
        self.cutoff.as_deref().is_none_or(|cutoff| key < cutoff)
    }

    /// Adds an entry.
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if !self.wants(key) {
            return Ok(());
        }
        if u32::try_from(key.len().max(value.len())).is_err() {
            return Err(Error::MemoryLimit { limit_bytes: u32::MAX as usize });
        }
        self.batch.push(key, value);
        if self.batch.len() / 2 > self.limit {
            self.batch.sort(self.limit);
            self.batch = self.batch.compacted();
            self.cutoff = self.batch.iter().next_back().map(|(key, _)| key.to_vec());
            self.memory.shrink(self.memory.bytes().saturating_sub(self.batch.bytes()));
        }
        let more = self.batch.bytes().saturating_sub(self.memory.bytes());
        if !self.may_spill {
            return self.memory.grow(more);
        }
        if self.batch.bytes() > self.run_bytes {
            return self.spill();
        }
        if self.memory.try_grow(more) {
            return Ok(());
        }
        // However short the pool is, runs stay long enough to be worth merging.
        if self.batch.bytes() <= SMALL_BYTES.min(self.memory.bytes() + self.memory.spare_bytes()) {
            self.memory.record(more);
            return Ok(());
        }
        self.spill()
    }

    /// Sorts what has been added.
    pub fn finish(mut self) -> Result<Sorted> {
        if self.levels.is_empty() && self.may_spill && self.batch.bytes() > SMALL_BYTES {
            // Where no file can be made, what fits in memory may stay there.
            self.levels.extend(Level::new().ok());
        }
        self.sorted()
    }

    /// Sorts what has been added, for a caller that reads it to the end now. What has fitted memory stays there.
    pub fn drain(self) -> Result<Cursor> {
        Cursor::new(&self.sorted()?.0)
    }

    fn sorted(mut self) -> Result<Sorted> {
        if self.levels.is_empty() {
            self.batch.sort(self.limit);
            return Ok(Sorted(Storage::Memory(Arc::new((self.batch, self.memory)))));
        }
        self.spill()?;
        Ok(Sorted(Storage::Files(self.levels, self.limit)))
    }

    fn spill(&mut self) -> Result<()> {
        if self.levels.is_empty() {
            self.levels.push(Level::new().map_err(explain)?);
        }
        let mut batch = std::mem::take(&mut self.batch);
        batch.sort(self.limit);
        self.levels[0].append(batch.iter().map(Ok))?;
        drop(batch);
        self.memory.shrink(usize::MAX);

        let mut depth = 0;
        while self.levels[depth].len() == MERGE_WIDTH {
            if depth + 1 == self.levels.len() {
                self.levels.push(Level::new().map_err(explain)?);
            }
            let full = std::mem::replace(&mut self.levels[depth], Level::new().map_err(explain)?);
            let merged = Merge::new(&[full])?.take(self.limit);
            depth += 1;
            self.levels[depth].append(merged.map(|entry| self.request.step().and(entry)))?;
        }
        Ok(())
    }
}

/// A finished sort, which can be read any number of times.
pub struct Sorted(Storage);

enum Storage {
    Memory(Arc<(Batch, Reservation)>),
    /// With the limit.
    Files(Vec<Level>, usize),
}

impl Sorted {
    /// Reads it from the start.
    pub fn entries(&self) -> Result<Entries> {
        Ok(Box::new(Cursor::new(&self.0)?))
    }
}

fn explain(cause: io::Error) -> Error {
    let text = format!("cannot use a temporary file (see TMPDIR): {cause}");
    Error::Io { path: std::env::temp_dir(), cause: Arc::new(io::Error::new(cause.kind(), text)) }
}
