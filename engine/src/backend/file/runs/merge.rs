//! Carries out the merges that the [policy](super::policy) asks for. One runs at a time, beside any flush.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::Runs;
use super::cache::Caching;
use super::output::{Output, Permission};
use super::partition::{self, Replacement};
use super::policy::{BYTES_FOR_A_SEEK, Merge, Policy, Pressure};
use super::scan::Merged;
use super::splitter::Splitter;
use super::version::Version;
use crate::backend::file::piece::PAYLOAD_BYTES;
use crate::{Direction, Error, KeyRange, Result};

/// A merge that writes little commits seldom, so it asks for permission after this many entries too.
const ENTRIES_BETWEEN_QUESTIONS: u32 = 1 << 16;

impl Runs {
    /// Whether flushes have so outrun merges that the next must wait.
    pub(crate) fn is_behind(&self) -> bool {
        Policy::is_behind(&self.version())
    }

    /// Does some of the merges that are due and write no more than `room_bytes`. Returns false if there was none.
    pub(crate) fn merge_some(
        &self,
        pressure: Pressure,
        room_bytes: u64,
        permission: Permission<'_>,
    ) -> Result<bool> {
        let (_only_merger, version) = (self.merging.lock(), self.private_version());
        let (mut merges, mut bytes) = (Vec::new(), 0);
        // Small merges share a commit.
        for merge in self.policy.due(&version, pressure) {
            let with_it = bytes + merge.output_bytes(&version);
            if with_it <= room_bytes
                && (merges.is_empty() || with_it <= 2 * self.batch_bytes as u64)
            {
                merges.push(merge);
                bytes = with_it;
            }
        }
        if merges.is_empty() {
            return Ok(false);
        }
        let count_unreadable =
            || version.runs().filter(|run| run.is_unreadable.load(Relaxed)).count();
        let unreadable = count_unreadable();
        match self.merge(&version, &merges, permission) {
            Err(error) if count_unreadable() > unreadable => {
                tracing::error!(%error, "a part of the file cannot be read, so it is no longer merged");
                Ok(true)
            }
            outcome => outcome.map(|()| true),
        }
    }

    /// Merges all runs of the partition that holds `key`. Returns the start of the next one.
    pub(crate) fn tidy_partition(
        &self,
        key: &[u8],
        permission: Permission<'_>,
    ) -> Result<Option<Bytes>> {
        let (_only_merger, version) = (self.merging.lock(), self.private_version());
        let place = partition::place_of(&version.partitions, key);
        if let Some(merge) = self.policy.tidying(&version, place) {
            self.merge(&version, &[merge], permission)?;
        }
        Ok(version.partitions.get(place + 1).map(|next| next.start.clone()))
    }

    fn merge(&self, version: &Version, merges: &[Merge], permission: Permission<'_>) -> Result<()> {
        let mut output = Output::new(self, permission)?;
        let replacements =
            merges.iter().map(|merge| rewrite(version, merge, &mut output, permission));
        let replacements = replacements.collect::<Result<Vec<_>>>()?;
        output.publish(|manifest| {
            replacements
                .into_iter()
                .for_each(|replacement| replacement.apply(&mut manifest.partitions));
        })
    }
}

pub(super) fn rewrite(
    version: &Version,
    merge: &Merge,
    output: &mut Output,
    permission: Permission<'_>,
) -> Result<Replacement> {
    let partitions = &version.partitions[merge.places.clone()];
    let inputs = Vec::from_iter(partitions.iter().flat_map(|partition| merge.inputs(partition)));
    let mut splitter =
        Splitter::new(merge.cuts, inputs.iter().map(|run| run.age).max().unwrap_or(0));
    let mut count = 0_u32;
    for (place, partition) in merge.places.clone().zip(partitions) {
        let everything = KeyRange::unbounded();
        let range = version.clip(&everything, place).unwrap_or(everything);
        let course = version.course(&range, Direction::Ascending, Caching::Bypass);
        let (mut merged, is_late) = (Merged::default(), merge.is_late(partition));
        let outcome = (|| {
            merge.inputs(partition).iter().try_for_each(|run| merged.add(run, &course))?;
            while merged.advance(&course)? {
                let (key, value) = merged.entry();
                if value.is_some() || merge.newest.is_some() {
                    splitter.add(output, key, value)?;
                }
                // Each run that stays costs every lookup more than a late merge costs a few.
                if !is_late {
                    output.courtesy.note_entry();
                }
                count = count.wrapping_add(1);
                if count.is_multiple_of(ENTRIES_BETWEEN_QUESTIONS) {
                    permission()?;
                }
            }
            Ok::<_, Error>(())
        })();
        if let Some(run) = merged.culprit {
            run.is_unreadable.store(true, Relaxed);
        }
        outcome?;
    }
    splitter.cut(output)?;

    let mut outputs = splitter.finished;
    let input_bytes: u64 = inputs.iter().map(|run| run.bytes()).sum();
    let mut spent_seeks = u64::MAX;
    if let (Some(_), [only]) = (merge.newest, &mut outputs[..]) {
        // What the inputs hid of each other is gone now. The rest lies in older runs.
        let freed_bytes = input_bytes.saturating_sub(only.bytes() + padding_bytes(inputs.len()));
        only.dead_bytes =
            inputs.iter().map(|run| run.dead_bytes).sum::<u64>().saturating_sub(freed_bytes);
        spent_seeks = input_bytes / BYTES_FOR_A_SEEK;
    }
    partitions[0].spare_seeks.update(Relaxed, Relaxed, |seeks| seeks.saturating_sub(spent_seeks));
    Ok(Replacement {
        start: partitions[0].start.clone(),
        partition_count: partitions.len(),
        inputs: inputs.iter().map(|run| run.id).collect(),
        outputs,
    })
}

/// About what merging `count` runs saves though none of them holds anything dead.
fn padding_bytes(count: usize) -> u64 {
    (count * PAYLOAD_BYTES) as u64
}
