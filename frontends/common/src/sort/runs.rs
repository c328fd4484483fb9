//! Sorted runs in temporary files, and merging them. A run is keys and values in turn, each after its length.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use trefoil_engine::Result;

use super::blocks::{BLOCK_BYTES, BlockReader, BlockWriter, read_sized, write_sized};
use super::{Entry, explain};

const WRITE_BUFFER_BYTES: usize = 64 << 10;

/// Runs that have been merged equally often, oldest first, in one file.
pub(super) struct Level {
    file: Arc<File>,
    runs: Vec<Range<u64>>,
}

impl Level {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { file: Arc::new(tempfile::tempfile()?), runs: Vec::new() })
    }

    pub(super) fn len(&self) -> usize {
        self.runs.len()
    }

    /// Writes entries that are in order as one more run.
    pub(super) fn append<B: AsRef<[u8]>>(
        &mut self,
        entries: impl Iterator<Item = Result<(B, B)>>,
    ) -> Result<()> {
        let mut file = &*self.file;
        let start = file.stream_position().map_err(explain)?;
        let blocks = BlockWriter(BufWriter::with_capacity(WRITE_BUFFER_BYTES, file));
        let mut out = BufWriter::with_capacity(BLOCK_BYTES, blocks);
        for entry in entries {
            let (key, value) = entry?;
            for part in [key.as_ref(), value.as_ref()] {
                write_sized(&mut out, part).map_err(explain)?;
            }
        }
        out.flush().map_err(explain)?;
        self.runs.push(start..file.stream_position().map_err(explain)?);
        Ok(())
    }
}

/// The entries of several runs, in order. A value is read only when its turn has come, since it may be large.
pub(super) struct Merge {
    /// Oldest first.
    runs: Vec<BlockReader<ReaderAt>>,
    /// The next key of each run that has one.
    heads: BinaryHeap<Reverse<(Key, usize)>>,
}

/// `None` is the empty key, which all entries of a queue have. An empty vector points nowhere, and on some processors
/// `memcmp` takes a hundred times as long for such a pointer.
type Key = Option<Vec<u8>>;

impl Merge {
    /// `levels` has the newest first.
    pub(super) fn new(levels: &[Level]) -> Result<Self> {
        let mut merge = Self { runs: Vec::new(), heads: BinaryHeap::new() };
        for level in levels.iter().rev() {
            for run in &level.runs {
                let reader = ReaderAt { file: Arc::clone(&level.file), offset: run.start };
                merge.runs.push(BlockReader::new(reader.take(run.end - run.start)));
                merge.read_key(merge.runs.len() - 1).map_err(explain)?;
            }
        }
        Ok(merge)
    }

    fn read_key(&mut self, number: usize) -> io::Result<()> {
        let run = &mut self.runs[number];
        if !run.fill_buf()?.is_empty() {
            let key = Some(read_sized(run)?).filter(|key| !key.is_empty());
            self.heads.push(Reverse((key, number)));
        }
        Ok(())
    }
}

impl Iterator for Merge {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        let Reverse((key, number)) = self.heads.pop()?;
        let entry = read_sized(&mut self.runs[number])
            .and_then(|value| self.read_key(number).map(|()| (key.unwrap_or_default(), value)));
        Some(entry.map_err(explain))
    }
}

/// Reads a file that others read at the same time.
struct ReaderAt {
    file: Arc<File>,
    offset: u64,
}

impl Read for ReaderAt {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&read| self.offset += read as u64)
    }
}
