//! Lays changes, in key order, over the runs that are there: one new run for each partition that they touch.

use std::sync::Arc;

use super::Runs;
use super::filter::KeyHash;
use super::manifest::Progress;
use super::output::{Output, Permission};
use super::partition;
use super::run::Run;
use super::version::Version;
use super::writer::RunWriter;
use crate::Result;

/// Of the keys that cannot be heavy, one in so many is looked up to estimate how much they all replace.
const DENSEST_SAMPLE: u64 = 8;
const SPARSEST_SAMPLE: u64 = 128;
/// About what a tombstone takes, once its key is compressed.
const TOMBSTONE_BYTES: u64 = 8;

/// One flush runs at a time.
pub(crate) struct Flush<'a> {
    output: Output<'a>,
    older: Arc<Version>,
    age: u32,
    meets_heavy_entries: bool,
    /// It grows while keys turn out to be new, since each lookup may load a filter of every older run.
    sample: u64,
    /// The run being written, and the place of its partition.
    open: Option<(RunWriter, usize)>,
    finished: Vec<Run>,
}

impl<'a> Flush<'a> {
    pub(crate) fn begin(runs: &'a Runs, permission: Permission<'a>) -> Result<Self> {
        let older = runs.version();
        let age = older.age.saturating_add(1);
        runs.cache.begin_flush(age);
        Ok(Self {
            output: Output::new(runs, permission)?,
            meets_heavy_entries: older.has_heavy_entries(),
            older,
            age,
            sample: DENSEST_SAMPLE,
            open: None,
            finished: Vec::new(),
        })
    }

    /// No value deletes the key.
    pub(crate) fn add(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.output.courtesy.note_entry();
        let hash = KeyHash::of(key);
        self.output.runs.cache.forget_entry(hash);
        if self.open.as_ref().is_some_and(|(writer, _)| writer.is_new_zone(key)) {
            self.sample = DENSEST_SAMPLE;
        }
        // An older run that cannot be read is no reason to fail, but it may hold the key.
        let weigh = || self.older.weigh(key).unwrap_or(Some(0));
        let dead_bytes = match value {
            None => match weigh() {
                Some(weight) => weight + TOMBSTONE_BYTES,
                // Like most entries of a queue, it came and went between two flushes.
                None => return Ok(()),
            },
            Some(_) if self.meets_heavy_entries && self.older.may_be_heavy(key) => {
                weigh().unwrap_or(0)
            }
            Some(_) if (hash.0 ^ u64::from(self.age)).is_multiple_of(self.sample) => {
                let (weight, sample) = (weigh(), self.sample);
                let next = if weight.is_some() { sample / 2 } else { sample + sample / 8 };
                self.sample = next.clamp(DENSEST_SAMPLE, SPARSEST_SAMPLE);
                weight.unwrap_or(0) * sample
            }
            Some(_) => 0,
        };
        let partitions = &self.older.partitions;
        let has_left =
            |place: usize| partitions.get(place + 1).is_some_and(|next| *next.start <= *key);
        if let Some((writer, _)) = self.open.take_if(|(_, place)| has_left(*place)) {
            self.finished.push(writer.finish(&mut self.output)?);
        }
        let (writer, _) = match &mut self.open {
            Some(open) => open,
            None => {
                let writer = RunWriter::new(&mut self.output, self.age, key)?;
                self.open.insert((writer, partition::place_of(partitions, key)))
            }
        };
        writer.dead_bytes += dead_bytes;
        writer.add(&mut self.output, key, value)
    }

    /// Without `progress`, the place in the log stays as it is.
    pub(crate) fn commit(mut self, progress: Option<Progress>) -> Result<()> {
        if let Some((writer, _)) = self.open {
            self.finished.push(writer.finish(&mut self.output)?);
        }
        drop(self.older);
        self.output.publish(|manifest| {
            manifest.progress = progress.unwrap_or(manifest.progress);
            manifest.last_age = self.age;
            for run in self.finished {
                partition::stack(&mut manifest.partitions, &Arc::new(run));
            }
        })
    }
}
