//! A stable external sort of rows by byte keys.
//!
//! Rows gather in memory. Past the limit they are sorted and written to an unnamed temporary
//! file as one run, and at the end all runs are merged through a heap. Ties go to the earlier run,
//! which keeps the sort stable. Whenever many runs of one size exist they are merged into a
//! larger one, so the number of open files grows only with the logarithm of the input.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};

use crate::pipeline::{Row, Rows};
use crate::{Context, Doc, Result, code, ensure};

const MERGE_WIDTH: usize = 32;
/// Roughly what an entry costs beside its key and document.
const ENTRY_OVERHEAD: usize = 128;

pub(crate) type Entry = (Vec<u8>, Row);
pub(crate) type Sorted = Box<dyn Iterator<Item = Result<Entry>> + Send>;

pub(crate) struct Sorter {
    entries: Vec<Entry>,
    bytes: usize,
    /// Each run, oldest first, with the number of merges behind it.
    runs: Vec<(u32, Sorted)>,
    keep: usize,
    /// With `keep` entries at or below this key, later ones at or above it are not needed.
    cutoff: Option<Vec<u8>>,
    context: Context,
}

impl Sorter {
    /// A sorter of which only the first `keep` entries will be read.
    pub(crate) fn new(keep: usize, context: &Context) -> Self {
        Self {
            entries: Vec::new(),
            bytes: 0,
            runs: Vec::new(),
            keep,
            cutoff: None,
            context: context.clone(),
        }
    }

    pub(crate) fn push(&mut self, key: Vec<u8>, mut row: Row) -> Result<()> {
        if self.cutoff.as_ref().is_some_and(|cutoff| key >= *cutoff) {
            return Ok(());
        }
        // Encoded, a computed document is smaller and lets go of the one it came from.
        row.doc = Doc::from_trusted(row.doc.to_bytes());
        let entry = (key, row);
        self.bytes += weight(&entry);
        self.entries.push(entry);
        if self.entries.len() / 2 > self.keep {
            self.sort();
            self.cutoff = self.entries.last().map(|entry| entry.0.clone());
            self.bytes = self.entries.iter().map(weight).sum();
        }
        if self.bytes > self.context.memory_limit { self.spill() } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<Sorted> {
        self.sort();
        let last: Sorted = Box::new(self.entries.into_iter().map(Ok));
        if self.runs.is_empty() {
            return Ok(last);
        }
        merge(self.runs.into_iter().map(|run| run.1).chain([last]).collect())
    }

    fn sort(&mut self) {
        self.entries.sort_by(|left, right| left.0.cmp(&right.0));
        self.entries.truncate(self.keep);
    }

    fn spill(&mut self) -> Result<()> {
        check_disk_use(&self.context)?;
        self.sort();
        self.bytes = 0;
        self.runs.push((0, write_run(self.entries.drain(..).map(Ok))?));
        while let Some(start) = self.runs.len().checked_sub(MERGE_WIDTH)
            && self.runs[start].0 == self.runs[self.runs.len() - 1].0
        {
            let level = self.runs[start].0 + 1;
            let merged = merge(self.runs.drain(start..).map(|run| run.1).collect())?;
            self.runs.push((level, write_run(merged)?));
        }
        Ok(())
    }
}

pub(crate) fn check_disk_use(context: &Context) -> Result<()> {
    ensure!(
        context.allow_disk_use,
        code::NO_DISK_USE_ALLOWED,
        "a sort or group exceeded its memory limit of {} bytes, and allowDiskUse is false",
        context.memory_limit
    );
    Ok(())
}

fn weight((key, row): &Entry) -> usize {
    key.len() + row.doc.size() + ENTRY_OVERHEAD
}

/// Rows that are read several times, one reader after another. What exceeds memory is in a file.
pub(crate) struct Buffer {
    head: Vec<Row>,
    tail: Option<File>,
}

impl Buffer {
    pub(crate) fn fill(mut rows: Rows, context: &Context) -> Result<Self> {
        let (mut head, mut bytes) = (Vec::new(), 0);
        while bytes <= context.memory_limit {
            let Some(row) = rows.next().transpose()? else { return Ok(Self { head, tail: None }) };
            bytes += row.doc.size() + ENTRY_OVERHEAD;
            head.push(row);
        }
        check_disk_use(context)?;
        Ok(Self { head, tail: Some(write_file(rows.map(|row| Ok((Vec::new(), row?))))?) })
    }

    pub(crate) fn replay(&self) -> Result<Rows> {
        let tail = self.tail.as_ref().map(|file| read_file(file.try_clone()?)).transpose()?;
        let tail = tail.into_iter().flatten().map(|entry| entry.map(|entry| entry.1));
        Ok(Box::new(self.head.clone().into_iter().map(Ok).chain(tail)))
    }
}

fn write_run(entries: impl Iterator<Item = Result<Entry>>) -> Result<Sorted> {
    read_file(write_file(entries)?)
}

fn write_file(entries: impl Iterator<Item = Result<Entry>>) -> Result<File> {
    let mut file = BufWriter::new(tempfile::tempfile()?);
    for entry in entries {
        let (key, row) = entry?;
        let score = row.score.map(f64::to_le_bytes);
        for part in [&key[..], &row.doc.to_bytes(), score.as_ref().map_or(&[], |bytes| &bytes[..])]
        {
            file.write_all(&(part.len() as u32).to_le_bytes())?;
            file.write_all(part)?;
        }
    }
    Ok(file.into_inner().map_err(std::io::IntoInnerError::into_error)?)
}

fn read_file(mut file: File) -> Result<Sorted> {
    file.rewind()?;
    let mut reader = BufReader::new(file);
    Ok(Box::new(std::iter::from_fn(move || read_entry(&mut reader).transpose())))
}

fn read_entry(reader: &mut BufReader<File>) -> Result<Option<Entry>> {
    if reader.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut part = || -> Result<Vec<u8>> {
        let mut length = [0; 4];
        reader.read_exact(&mut length)?;
        let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
        reader.read_exact(&mut bytes)?;
        Ok(bytes)
    };
    let (key, doc, score) = (part()?, part()?, part()?);
    let score = score.first_chunk().copied().map(f64::from_le_bytes);
    Ok(Some((key, Row { doc: Doc::from_trusted(doc.into()), score })))
}

struct Merge {
    runs: Vec<(Sorted, Row)>,
    /// The key of each run's current row.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
}

fn merge(runs: Vec<Sorted>) -> Result<Sorted> {
    let runs = runs.into_iter().map(|run| (run, Row::default())).collect();
    let mut merge = Merge { runs, heads: BinaryHeap::new() };
    (0..merge.runs.len()).try_for_each(|run| merge.advance(run))?;
    Ok(Box::new(std::iter::from_fn(move || {
        let Reverse((key, run)) = merge.heads.pop()?;
        let row = std::mem::take(&mut merge.runs[run].1);
        Some(merge.advance(run).map(|()| (key, row)))
    })))
}

impl Merge {
    fn advance(&mut self, run: usize) -> Result<()> {
        if let Some((key, row)) = self.runs[run].0.next().transpose()? {
            self.runs[run].1 = row;
            self.heads.push(Reverse((key, run)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doc;

    #[test]
    fn a_spilled_sort_is_ordered_and_stable() {
        let context = Context { memory_limit: 500, ..Context::at(0) };
        let mut sorter = Sorter::new(usize::MAX, &context);
        let mut expected: Vec<(u8, i32)> =
            (0..5000).map(|number| ((number * 37 % 11) as u8, number)).collect();
        for &(key, number) in &expected {
            sorter.push(vec![key], doc! { "number": number }.into()).unwrap();
        }
        assert!(sorter.runs.iter().any(|run| run.0 == 2) && sorter.runs.len() < 3 * MERGE_WIDTH);
        expected.sort_by_key(|entry| entry.0);
        let sorted = sorter.finish().unwrap().map(|entry| entry.unwrap().1.doc.get("number"));
        assert!(sorted.eq(expected.iter().map(|entry| entry.1.into())));
    }
}
