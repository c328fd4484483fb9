//! The partitions and their runs as of one moment. It is what a snapshot reads beneath its overlays.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use bytes::Bytes;
use crossbeam::channel::Sender;

use super::cache::{BlockCache, Caching};
use super::cursor::Course;
use super::filter::{KeyHash, Probe};
use super::partition::{self, Partition};
use super::run::{Lookup, Run};
use super::scan::Scan;
use crate::backend::Entries;
use crate::backend::local::Base;
use crate::{Direction, Error, KeyRange, Result};

/// The merging thread is told each time that scans of a partition have made this many more seeks.
const SEEKS_BETWEEN_CALLS: u64 = 2048;

const READ: u8 = 0;
const UNREAD: u8 = 1;
const EXPIRED: u8 = 2;

pub(crate) struct Version {
    /// Never empty.
    pub(super) partitions: Vec<Partition>,
    /// That of the last flush that it holds.
    pub(super) age: u32,
    cache: Arc<BlockCache>,
    call_merger: Sender<()>,
    usage: AtomicU8,
}

impl Version {
    pub(super) fn new(
        partitions: Vec<Partition>,
        age: u32,
        cache: Arc<BlockCache>,
        call_merger: Sender<()>,
    ) -> Self {
        Self { partitions, age, cache, call_merger, usage: AtomicU8::new(UNREAD) }
    }

    /// A run that several partitions list comes once for each.
    pub(super) fn runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.partitions.iter().flat_map(|partition| &partition.runs)
    }

    /// About what its runs would take if they were all merged.
    pub(crate) fn live_bytes(&self) -> u64 {
        self.partitions.iter().map(Partition::live_bytes).sum()
    }

    /// About the most that one merge writes.
    pub(crate) fn largest_partition_bytes(&self) -> u64 {
        self.partitions.iter().map(Partition::live_bytes).max().unwrap_or(0)
    }

    pub(crate) fn last_key(&self) -> Option<Bytes> {
        self.runs().map(|run| run.last_key.clone()).max()
    }

    /// About what the newest entry of `key` takes, judged without reading it. `None` if no run has one.
    pub(crate) fn weigh(&self, key: &[u8]) -> Result<Option<u64>> {
        let probe = Probe::new(KeyHash::of(key));
        for run in self.partition_of(key).candidates(key, &probe) {
            if let Some([_, weight]) = run.locate(&self.cache, key, &probe)? {
                return Ok(Some(weight));
            }
        }
        Ok(None)
    }

    pub(crate) fn has_heavy_entries(&self) -> bool {
        self.runs().any(|run| run.has_heavy_entries)
    }

    /// Whether `key` may be in a run with [heavy entries](Run::has_heavy_entries). It asks only the filters of those.
    pub(crate) fn may_be_heavy(&self, key: &[u8]) -> bool {
        let mut heavy = self.partition_of(key).runs.iter().filter(|run| run.has_heavy_entries);
        heavy.any(|run| {
            let probe = Probe::new(KeyHash::of(key));
            run.spans(key) && matches!(run.consult_filter(&self.cache, key, &probe), Ok(Some(_)))
        })
    }

    #[inline]
    fn partition_of(&self, key: &[u8]) -> &Partition {
        &self.partitions[partition::place_of(&self.partitions, key)]
    }

    pub(super) fn partitions_within(&self, range: &KeyRange) -> Range<usize> {
        if range.is_empty() {
            return 0..0;
        }
        let end = self.partitions.partition_point(|partition| *partition.start < *range.end());
        partition::place_of(&self.partitions, range.start())..end
    }

    /// The part of `range` that lies in the partition at `place`, unless all of it does.
    pub(super) fn clip(&self, range: &KeyRange, place: usize) -> Option<KeyRange> {
        let start = range.start().max(&self.partitions[place].start);
        let next = self.partitions.get(place + 1);
        let end = next.map_or(range.end(), |next| range.end().min(&next.start));
        ((start, end) != (range.start(), range.end())).then(|| KeyRange::new(start, end))
    }

    #[inline]
    pub(super) fn course<'a>(
        &'a self,
        range: &'a KeyRange,
        direction: Direction,
        caching: Caching,
    ) -> Course<'a> {
        Course { cache: &self.cache, caching, range, direction }
    }

    pub(super) fn note_seeks(&self, partition: &Partition, seeks: u64) {
        if seeks > 1 {
            let before = partition.spare_seeks.fetch_add(seeks - 1, Relaxed);
            if before % SEEKS_BETWEEN_CALLS + seeks > SEEKS_BETWEEN_CALLS {
                // A full channel means that it has been called already.
                let _ = self.call_merger.try_send(());
            }
        }
    }

    /// Fails if it has expired. Readers share the flag's cache line, and write to it only after it was cleared.
    #[inline]
    pub(super) fn note_read(&self) -> Result<()> {
        match self.usage.load(Relaxed) {
            READ => Ok(()),
            _ => match self.usage.compare_exchange(UNREAD, READ, SeqCst, SeqCst) {
                Err(EXPIRED) => Err(Error::SnapshotExpired),
                _ => Ok(()),
            },
        }
    }

    /// Whether it has been read since this was last asked.
    pub(super) fn take_was_read(&self) -> bool {
        self.usage.compare_exchange(READ, UNREAD, SeqCst, SeqCst).is_ok()
    }

    /// Fails every later read, those of open scans too, so that its runs can go.
    pub(super) fn expire(&self) {
        self.usage.store(EXPIRED, SeqCst);
    }

    /// A read that was under way when the version expired finds its run gone, which is no damage.
    pub(super) fn explain(&self, error: Error) -> Error {
        if self.usage.load(SeqCst) == EXPIRED { Error::SnapshotExpired } else { error }
    }
}

impl Base for Version {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.note_read()?;
        let hash = KeyHash::of(key);
        if let Some(value) = self.cache.entry(key, hash, self.age) {
            return Ok(Some(value));
        }
        let probe = Probe::new(hash);
        for run in self.partition_of(key).candidates(key, &probe) {
            match run
                .get(&self.cache, key, &probe, self.age)
                .map_err(|error| self.explain(error))?
            {
                Lookup::Found(value) => return Ok(Some(value)),
                Lookup::Deleted => break,
                Lookup::Unknown => {}
            }
        }
        Ok(None)
    }

    fn scan(self: Arc<Self>, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>> {
        self.note_read()?;
        Ok(Box::new(Scan::new(self, range, direction)))
    }

    fn split_points(&self, range: &KeyRange) -> Result<Vec<Vec<u8>>> {
        self.note_read()?;
        super::split_points::find(self, &self.cache, range).map_err(|error| self.explain(error))
    }
}
