//! Sorted runs in temporary files, and merging them. A run is keys and values in turn, each after its length.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Take, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use trefoil_engine::Result;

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
        let mut out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, &*self.file);
        let start = out.stream_position().map_err(explain)?;
        for entry in entries {
            let (key, value) = entry?;
            for part in [key.as_ref(), value.as_ref()] {
                write_sized(&mut out, part).map_err(explain)?;
            }
        }
        out.flush().map_err(explain)?;
        self.runs.push(start..out.stream_position().map_err(explain)?);
        Ok(())
    }
}

fn write_sized(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes())?;
    out.write_all(bytes)
}

fn read_sized(run: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    run.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
    run.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// The entries of several runs, in order. A value is read only when its turn has come, since it may be large.
pub(super) struct Merge {
    /// Oldest first.
    runs: Vec<BufReader<Take<ReaderAt>>>,
    /// The next key of each run that has one.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
}

impl Merge {
    /// `levels` has the newest first.
    pub(super) fn new(levels: &[Level]) -> Result<Self> {
        let mut merge = Self { runs: Vec::new(), heads: BinaryHeap::new() };
        for level in levels.iter().rev() {
            for run in &level.runs {
                let reader = ReaderAt { file: Arc::clone(&level.file), offset: run.start };
                merge.runs.push(BufReader::new(reader.take(run.end - run.start)));
                merge.read_key(merge.runs.len() - 1).map_err(explain)?;
            }
        }
        Ok(merge)
    }

    fn read_key(&mut self, number: usize) -> io::Result<()> {
        let run = &mut self.runs[number];
        if !run.fill_buf()?.is_empty() {
            self.heads.push(Reverse((read_sized(run)?, number)));
        }
        Ok(())
    }
}

impl Iterator for Merge {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        let Reverse((key, number)) = self.heads.pop()?;
        let entry = read_sized(&mut self.runs[number])
            .and_then(|value| self.read_key(number).map(|()| (key, value)));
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
