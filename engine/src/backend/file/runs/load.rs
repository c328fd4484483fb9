//! Appends entries, in key order, after the last key of the database. They need no merging afterwards.

use std::sync::Arc;

use super::Runs;
use super::output::Output;
use super::partition::{self, Partition};
use super::splitter::Splitter;
use crate::Result;

/// Nothing else may change the runs meanwhile.
pub(crate) struct Load<'a> {
    output: Output<'a>,
    splitter: Splitter,
}

impl<'a> Load<'a> {
    pub(crate) fn begin(runs: &'a Runs) -> Result<Self> {
        let splitter = Splitter::new(runs.policy.cuts_to_split(runs.version().live_bytes()), 0);
        Ok(Self { output: Output::new(runs, &|| Ok(()))?, splitter })
    }

    /// Returns whether this has committed the entries before `key`, as it does each time that they fill a partition.
    pub(crate) fn add(&mut self, key: &[u8], value: &[u8]) -> Result<bool> {
        self.splitter.add(&mut self.output, key, Some(value))?;
        if self.splitter.finished.is_empty() {
            return Ok(false);
        }
        self.commit_finished().map(|()| true)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.splitter.cut(&mut self.output)?;
        self.commit_finished()
    }

    fn commit_finished(&mut self) -> Result<()> {
        self.output.publish(|manifest| {
            let partitions = &mut manifest.partitions;
            for run in self.splitter.finished.drain(..) {
                if partitions.last().is_some_and(|last| !last.runs.is_empty()) {
                    partitions
                        .push(Partition { start: run.first_key.clone(), ..Partition::default() });
                }
                partition::stack(partitions, &Arc::new(run));
            }
        })?;
        let runs = self.output.runs;
        self.splitter.cuts = runs.policy.cuts_to_split(runs.version().live_bytes());
        Ok(())
    }
}
