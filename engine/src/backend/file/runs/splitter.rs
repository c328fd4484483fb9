//! Cuts entries that arrive in key order into runs that are each fit to begin a partition.

use super::output::Output;
use super::run::Run;
use super::writer::RunWriter;
use crate::Result;

/// Where a run ends.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cuts {
    pub(super) anywhere_from_bytes: u64,
    /// An object in a partition of its own is merged at its own pace, and is dropped without a rewrite of others.
    pub(super) between_zones_from_bytes: u64,
}

impl Cuts {
    pub(super) const NONE: Self =
        Self { anywhere_from_bytes: u64::MAX, between_zones_from_bytes: u64::MAX };
}

pub(super) struct Splitter {
    pub(super) cuts: Cuts,
    age: u32,
    open: Option<RunWriter>,
    pub(super) finished: Vec<Run>,
}

impl Splitter {
    pub(super) fn new(cuts: Cuts, age: u32) -> Self {
        Self { cuts, age, open: None, finished: Vec::new() }
    }

    pub(super) fn add(
        &mut self,
        output: &mut Output,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<()> {
        let is_due = |writer: &RunWriter| {
            let bytes = writer.written_bytes();
            bytes >= self.cuts.anywhere_from_bytes
                || bytes >= self.cuts.between_zones_from_bytes && writer.is_new_zone(key)
        };
        if self.open.as_ref().is_some_and(is_due) {
            self.cut(output)?;
        }
        let writer = match &mut self.open {
            Some(writer) => writer,
            None => self.open.insert(RunWriter::new(output, self.age, key)?),
        };
        writer.add(output, key, value)
    }

    pub(super) fn cut(&mut self, output: &mut Output) -> Result<()> {
        if let Some(writer) = self.open.take() {
            self.finished.push(writer.finish(output)?);
        }
        Ok(())
    }
}
