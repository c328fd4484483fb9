//! Sorts records of one length in bounded memory: sorted runs go to a temporary file, and are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;

pub(super) struct Sorter {
    record_bytes: usize,
    /// The length of every run but the last.
    run_bytes: usize,
    unsorted: Vec<u8>,
    runs: Option<File>,
}

impl Sorter {
    pub(super) fn new(record_bytes: usize, memory_bytes: usize) -> Self {
        let run_bytes = memory_bytes.next_multiple_of(record_bytes);
        Self { record_bytes, run_bytes, unsorted: Vec::new(), runs: None }
    }

    pub(super) fn push(&mut self, record: &[u8]) -> io::Result<()> {
        self.unsorted.extend_from_slice(record);
        if self.unsorted.len() < self.run_bytes {
            return Ok(());
        }
        let file = self.runs.take().map_or_else(tempfile::tempfile, Ok).map_err(explain)?;
        self.write_run(&file).map_err(explain)?;
        self.runs = Some(file);
        Ok(())
    }

    /// Visits the records in rising order.
    pub(super) fn for_each(mut self, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let Some(file) = self.runs.take() else {
            self.sorted().into_iter().for_each(visit);
            return Ok(());
        };
        self.write_run(&file).map_err(explain)?;
        let (length, mut runs, mut heads) = (file.metadata()?.len(), Vec::new(), BinaryHeap::new());
        for offset in (0..length).step_by(self.run_bytes) {
            let run_bytes = (length - offset).min(self.run_bytes as u64);
            let mut run = BufReader::new(ReaderAt { file: &file, offset }).take(run_bytes);
            let mut head = vec![0; self.record_bytes];
            run.read_exact(&mut head)?;
            heads.push(Reverse((head, runs.len())));
            runs.push(run);
        }
        while let Some(mut least) = heads.peek_mut() {
            let (record, run) = &mut least.0;
            visit(record);
            if runs[*run].limit() > 0 {
                runs[*run].read_exact(record)?;
            } else {
                PeekMut::pop(least);
            }
        }
        Ok(())
    }

    fn sorted(&self) -> Vec<&[u8]> {
        let mut records: Vec<_> = self.unsorted.chunks(self.record_bytes).collect();
        records.sort_unstable();
        records
    }

    fn write_run(&mut self, file: &File) -> io::Result<()> {
        let mut out = BufWriter::new(file);
        self.sorted().into_iter().try_for_each(|record| out.write_all(record))?;
        self.unsorted.clear();
        out.flush()
    }
}

fn explain(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot write a temporary file (see TMPDIR): {cause}"))
}

/// Reads a file that others read at the same time.
struct ReaderAt<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for ReaderAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&read| self.offset += read as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_runs_gives_the_order_of_a_plain_sort() {
        for count in 0..40_u32 {
            let mut records: Vec<_> = (0..count).map(|n| [(n * 7 % 5) as u8, 0, n as u8]).collect();
            let (mut sorter, mut visited) = (Sorter::new(3, 10), Vec::new());
            records.iter().for_each(|record| sorter.push(record).unwrap());
            sorter.for_each(|record| visited.push(record.to_vec())).unwrap();
            records.sort();
            assert_eq!(visited, records);
        }
    }
}
