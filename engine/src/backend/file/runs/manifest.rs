//! The manifest: which runs make up the database, and how far into the log they reach.
//!
//! It is MessagePack with named fields, in a stream of one block. Nothing can be read without it, so it is stored
//! twice, under two ids that differ in their last bit.

use serde::{Deserialize, Serialize};

use super::output::Output;
use super::partition::Partition;
use super::stream::{Kind, PieceSource, StoredBlock, StreamWriter, malformed};
use crate::backend::file::piece::StreamId;
use crate::{Error, Result};

/// Committed together with the runs that it describes.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The first generation of the log that the runs do not hold in full.
    pub(crate) generation: u64,
    /// The last commit before that generation.
    pub(crate) sequence: u64,
    /// Whether that generation may hold commits. False in a file that was closed.
    pub(crate) log_is_live: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) progress: Progress,
    /// Whether the file still holds entries of format 1.
    pub(crate) is_migrating: bool,
    /// Names what is being loaded into it, until that is whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) seed: Option<u64>,
    /// The age of the last flush's runs.
    pub(super) last_age: u32,
    pub(crate) partitions: Vec<Partition>,
}

impl Manifest {
    pub(crate) fn empty() -> Self {
        let partitions = vec![Partition::default()];
        Self {
            progress: Progress::default(),
            is_migrating: false,
            seed: None,
            last_age: 0,
            partitions,
        }
    }

    pub(super) fn copies(id: StreamId) -> [StreamId; 2] {
        [id, id ^ 1]
    }

    pub(crate) fn read(source: &dyn PieceSource, id: StreamId) -> Result<Self> {
        let read = |copy| {
            let block = StoredBlock::read(source, copy, 0)?;
            let manifest: Self = match block.kind {
                Kind::Manifest => rmp_serde::from_slice(&block.into_contents(&mut None)?)
                    .map_err(|_| malformed())?,
                _ => return Err(malformed()),
            };
            if manifest.is_in_order() { Ok(manifest) } else { Err(malformed()) }
        };
        let [first, second] = Self::copies(id);
        read(first).or_else(|_| read(second))
    }

    fn is_in_order(&self) -> bool {
        let mut runs = self.partitions.iter().flat_map(|partition| &partition.runs);
        self.partitions.first().is_some_and(|first| first.start.is_empty())
            && self.partitions.is_sorted_by(|a, b| a.start < b.start)
            && runs.all(|run| run.first_key <= run.last_key)
    }

    pub(super) fn write(&self, output: &mut Output) -> Result<StreamId> {
        let encoded = rmp_serde::to_vec_named(self).map_err(Error::front_end)?;
        let id = output.begin_stream()?;
        for copy in Self::copies(id) {
            let mut stream = StreamWriter::new(copy, 0);
            output.compressor.try_again();
            stream.write(output, Kind::Manifest, &encoded)?;
            stream.end_piece(output)?;
        }
        Ok(id)
    }
}
