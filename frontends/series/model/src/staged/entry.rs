//! A queue entry of points.
//!
//! ```text
//! entry:      3 | weight | first time | last - first | directory | whether shuffled | runs
//! directory:  shapes | (bytes shared with the previous key | the rest of the series key | the length of its runs)...
//! run:        shape | rows | times | values for each field of the shape
//! ```
//!
//! A *run* is some consecutive rows of one series that have the same fields. It is stored by column,
//! so it takes about a byte a value, and a reader skips the series and fields that it does not want.
//! Its columns are [short] ones, and the directory and the runs are each [squeezed](squeeze). Short runs of numbers are
//! [shuffled](crate::shuffle) first.
//!
//! Format 1 began an entry with 1. It had whole keys, only the directory compressed, and columns as in chunks, values after
//! their length.

use std::ops::Range;
use std::sync::Arc;

use super::Field;
use super::squeeze::{expand, squeeze, store};
use crate::batch::Row;
use crate::changes::WrittenPoint;
use crate::chunk::{codec, integers, short};
use crate::encoding::{Damaged, Reader, Writer, decompress};
use crate::series_key::MAX_KEY_BYTES;
use crate::shuffle::{shuffle, unshuffle};
use crate::{Batch, Block, FieldType, SeriesKey, TimeRange};

const POINTS: u8 = 3;
const FORMAT_1_POINTS: u8 = 1;
/// A batch is cut into entries of at most this many points, so folding can take a few at a time.
const MAX_ROWS: usize = 8192;
/// With fewer, the stretches of like bytes are too short for shuffling to gain.
const MANY_SERIES: usize = 64;
/// An entry ends with the row that brings its strings to this size, since writing and folding each copy a whole entry.
const FULL_TEXT_BYTES: usize = 1 << 20;

/// Cuts `rows` of `batch` into those of each entry.
pub(crate) fn cut<'a>(batch: &'a Batch, mut rows: &'a [Row]) -> impl Iterator<Item = &'a [Row]> {
    let text_bytes = |row: &Row| -> usize {
        let cells = batch.shapes[row.shape].fields.iter().zip(&batch.cells[row.first_cell..]);
        let strings = cells.filter(|((_, field_type), _)| *field_type == FieldType::String);
        strings.map(|(_, &cell)| batch.strings[cell as usize].len()).sum()
    };
    std::iter::from_fn(move || {
        let (mut count, mut bytes) = (rows.len().min(MAX_ROWS), 0);
        if !batch.strings.is_empty() {
            let fills = |row: &Row| {
                bytes += text_bytes(row);
                bytes >= FULL_TEXT_BYTES
            };
            count = rows[..count].iter().position(fills).map_or(count, |last| last + 1);
        }
        rows.split_off(..count).filter(|entry| !entry.is_empty())
    })
}

/// Encodes `rows` of `batch`, which must be sorted by series, and gives the entry's [weight](Points::weight).
pub(crate) fn encode_points(batch: &Batch, rows: &[Row]) -> (Vec<u8>, usize) {
    let first_time = rows.iter().map(|row| row.time).min().unwrap_or(0);
    let last_time = rows.iter().map(|row| row.time).max().unwrap_or(0);
    let mut shapes: Vec<usize> = rows.iter().map(|row| row.shape).collect();
    shapes.dedup();
    shapes.sort_unstable();
    shapes.dedup();
    let mut directory = Vec::new();
    directory.put_count(shapes.len());
    for fields in shapes.iter().map(|&shape| &batch.shapes[shape].fields) {
        directory.put_count(fields.len());
        for (name, field_type) in fields {
            directory.put_bytes(name.as_bytes());
            directory.push(*field_type as u8);
        }
    }
    let (mut runs, mut spans) = (Runs { first_time, ..Runs::default() }, Vec::new());
    let (mut previous, mut shared_bytes): (&[u8], _) = (&[], 0);
    for rows in rows.chunk_by(|left, right| left.series == right.series) {
        let start = runs.out.len();
        for rows in rows.chunk_by(|left, right| left.shape == right.shape) {
            runs.add(batch, shapes.partition_point(|&shape| shape < rows[0].shape), rows);
        }
        let key = batch.series.name(rows[0].series).as_bytes();
        let shared = previous.iter().zip(key).take_while(|(left, right)| left == right).count();
        directory.put_count(shared);
        directory.put_bytes(&key[shared..]);
        (previous, shared_bytes) = (key, shared_bytes + shared);
        directory.put_count(runs.out.len() - start);
        spans.push(start..runs.out.len());
    }
    let weight = directory.len() + shared_bytes + runs.out.len() + runs.weight;
    let mut out = vec![POINTS];
    out.put_count(weight);
    out.put_time(first_time);
    out.put_time(last_time.wrapping_sub(first_time));
    squeeze(&mut out, &directory);
    // Long runs are packed already. Short ones are mostly headers, which repeat.
    let are_short = rows.len() <= spans.len() * short::MOST_NUMBERS;
    let is_shuffled = are_short && batch.strings.is_empty() && spans.len() >= MANY_SERIES;
    out.push(is_shuffled.into());
    match are_short {
        true if is_shuffled => squeeze(&mut out, &shuffle(&runs.out, spans)),
        true => squeeze(&mut out, &runs.out),
        false => store(&mut out, &runs.out),
    }
    (out, weight)
}

/// Every row of an entry, as it was written.
pub(crate) fn decode_points(entry: &[u8]) -> Result<Vec<WrittenPoint>, Damaged> {
    let (mut spans, mut rows, mut times) = (Vec::new(), Vec::new(), Vec::new());
    let points =
        Points::open(entry, |series, span| spans.push((SeriesKey::from_stored(series), span)))?;
    for (series, span) in spans {
        let mut reader = points.runs(span);
        while !reader.is_empty() {
            let (shape, first) = (points.begin_run(&mut reader, &mut times)?, rows.len());
            let empty =
                |&time: &i64| WrittenPoint { series: series.clone(), time, fields: Vec::new() };
            rows.extend(times.iter().map(empty));
            for (name, field_type) in shape {
                let mut column = Block::new(*field_type);
                points.read_column(&mut reader, &times, Some(&mut column))?;
                for (row, (_, value)) in rows[first..].iter_mut().zip(column.into_points()) {
                    row.fields.push((name.to_string(), value));
                }
            }
        }
    }
    Ok(rows)
}

#[derive(Default)]
struct Runs {
    out: Vec<u8>,
    first_time: i64,
    /// One for each value, and the bytes of each string.
    weight: usize,
    integers: Vec<i64>,
    floats: Vec<f64>,
}

impl Runs {
    fn add(&mut self, batch: &Batch, shape: usize, rows: &[Row]) {
        let Self { out, first_time, weight, integers: whole, floats } = self;
        out.put_count(shape);
        out.put_count(rows.len());
        whole.clear();
        whole.extend(rows.iter().map(|row| row.time.wrapping_sub(*first_time)));
        short::write_integers(out, whole);
        for (place, (_, field_type)) in batch.shapes[rows[0].shape].fields.iter().enumerate() {
            let cells = rows.iter().map(|row| batch.cells[row.first_cell + place]);
            *weight += rows.len();
            match field_type {
                FieldType::Float => {
                    floats.clear();
                    floats.extend(cells.map(f64::from_bits));
                    short::write_floats(out, floats);
                }
                FieldType::Integer | FieldType::Unsigned | FieldType::Boolean => {
                    whole.clear();
                    whole.extend(cells.map(u64::cast_signed));
                    short::write_integers(out, whole);
                }
                FieldType::String => {
                    let strings = cells.map(|cell| &batch.strings[cell as usize]);
                    short::write_strings(out, strings.inspect(|text| *weight += text.len()));
                }
            }
        }
    }
}

/// An entry whose directory has been read.
pub(super) struct Points {
    /// Grows with the memory and time that reading it takes, however well it compressed.
    pub(super) weight: usize,
    pub(super) extent: TimeRange,
    pub(super) shapes: Arc<[Vec<Field>]>,
    runs: Vec<u8>,
    is_format_1: bool,
}

impl Points {
    /// Tells `found` of each series, and where its runs are.
    pub(super) fn open(
        entry: &[u8],
        mut found: impl FnMut(&str, Range<usize>),
    ) -> Result<Self, Damaged> {
        let mut reader = Reader(entry);
        let kind = reader.byte()?;
        if ![POINTS, FORMAT_1_POINTS].contains(&kind) {
            return Err(Damaged("a queue entry is of an unknown kind"));
        }
        let (weight, first) = (reader.count()?, reader.time()?);
        let extent = TimeRange::inclusive(first, first.wrapping_add(reader.time()?));
        let is_format_1 = kind == FORMAT_1_POINTS;
        let (directory, is_shuffled, runs) = match is_format_1 {
            true => (decompress(&mut reader)?.into_owned(), false, reader.0.to_vec()),
            false => (expand(&mut reader)?, reader.byte()? != 0, expand(&mut reader)?),
        };
        let (mut directory, mut shapes) = (Reader(&directory), Vec::new());
        for _ in 0..directory.count()? {
            let fields = (0..directory.count()?)
                .map(|_| Ok((directory.text()?.into(), FieldType::from_tag(directory.byte()?)?)));
            shapes.push(fields.collect::<Result<_, Damaged>>()?);
        }
        let (mut reader, mut spans, mut key) = (Reader(&runs), Vec::new(), Vec::new());
        while !directory.is_empty() {
            if spans.len() == MAX_ROWS {
                return Err(Damaged("a queue entry has too many series"));
            }
            key.truncate(if is_format_1 { 0 } else { directory.count()? });
            key.extend_from_slice(directory.bytes()?);
            let series = str::from_utf8(&key).ok().filter(|key| key.len() <= MAX_KEY_BYTES);
            let start = runs.len() - reader.0.len();
            let span = start..start + reader.take(directory.count()?)?.len();
            found(series.ok_or(Damaged("a staged series has no valid key"))?, span.clone());
            spans.push(span);
        }
        let runs = if is_shuffled { unshuffle(&runs, spans) } else { runs };
        Ok(Self { weight, extent, shapes: shapes.into(), runs, is_format_1 })
    }

    /// Where to read the runs of one series from.
    pub(super) fn runs(&self, span: Range<usize>) -> Reader<'_> {
        Reader(&self.runs[span])
    }

    /// Begins a run: gives its fields, and replaces `times` with its own.
    pub(super) fn begin_run(
        &self,
        reader: &mut Reader,
        times: &mut Vec<i64>,
    ) -> Result<&[Field], Damaged> {
        let shape = self.shapes.get(reader.count()?).ok_or(Damaged("a staged row has no shape"))?;
        let count = reader.count()?;
        if !(1..=MAX_ROWS).contains(&count) {
            return Err(Damaged("a staged run has an impossible length"));
        }
        times.clear();
        let time = |offset| self.extent.start.wrapping_add(offset);
        match self.is_format_1 {
            true => integers::read(reader, count, times, time)?,
            false => short::read_integers(reader, count, times, time)?,
        }
        Ok(shape)
    }

    /// Appends a run's next column to `block`, or passes over it.
    pub(super) fn read_column(
        &self,
        reader: &mut Reader,
        times: &[i64],
        block: Option<&mut Block>,
    ) -> Result<(), Damaged> {
        let count = times.len();
        let Some(Block { times: all_times, values }) = block else {
            return if self.is_format_1 { reader.bytes() } else { short::skip(reader, count) }
                .map(drop);
        };
        all_times.extend_from_slice(times);
        match self.is_format_1 {
            true => codec::read_values(&mut Reader(reader.bytes()?), count, values),
            false => short::read(reader, count, values),
        }
    }
}
