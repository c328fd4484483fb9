//! A page: some points of the series of one group.
//!
//! ```text
//! page:   format | tally | origin | unit | shapes | a bit for each series of the group | the length of each | their runs
//! run:    shape | times | the values of each field of the shape
//! times:  2 * count, + 1 if uneven | first | last - first, unless it is alone | all of them, if uneven
//! ```
//!
//! A *run* is those fields of a series that have the same times. Times are in units since the origin.
//! Short runs are mostly headers, so they are [shuffled](crate::shuffle), for the log and the store to compress.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Columns, GROUP_SERIES, slot_of};
use crate::chunk::codec::greatest_common_divisor;
use crate::chunk::short;
use crate::encoding::{Damaged, Reader, Writer};
use crate::shuffle::{shuffle, unshuffle};
use crate::staged::Field;
use crate::{Block, FieldType, TimeRange};

const FORMAT: u8 = 1;
/// Far more than a series gathers before it is cut.
const MAX_POINTS: usize = 1024;
/// A page is shuffled if its series have at most this much each, on average.
const MOST_SHUFFLED_BYTES: usize = 32;

/// What a page says of itself and those below it, so that a round reads only the top of a stack.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tally {
    /// How many rounds have added to the stack since it was last merged whole.
    pub(crate) rounds: u64,
    /// No series weighs more.
    pub(crate) weight: usize,
    /// It holds all the points.
    pub(crate) extent: TimeRange,
}

impl Tally {
    /// That of an encoded page.
    pub(crate) fn peek(page: &[u8]) -> Result<Self, Damaged> {
        Self::read(&mut Reader(page))
    }

    fn read(reader: &mut Reader) -> Result<Self, Damaged> {
        if reader.byte()? != FORMAT {
            return Err(Damaged("unknown page format"));
        }
        let (rounds, weight, first) = (reader.unsigned()?, reader.count()?, reader.time()?);
        let extent = TimeRange::inclusive(first, first.wrapping_add(reader.time()?));
        Ok(Self { rounds, weight, extent })
    }
}

/// A page whose directory has been read.
pub(crate) struct Page {
    pub(crate) tally: Tally,
    origin: i64,
    unit: u64,
    shapes: Arc<Shapes>,
    /// Where the runs of each series are in `body`.
    slots: [Range<u32>; GROUP_SERIES as usize],
    body: Vec<u8>,
}

struct Shapes {
    encoded: Vec<u8>,
    fields: Vec<Vec<Field>>,
}

impl Shapes {
    fn decode(encoded: &[u8]) -> Result<Self, Damaged> {
        let (mut reader, mut fields) = (Reader(encoded), Vec::new());
        while !reader.is_empty() {
            let shape = (0..reader.count()?)
                .map(|_| Ok((reader.text()?.into(), FieldType::from_tag(reader.byte()?)?)));
            fields.push(shape.collect::<Result<_, Damaged>>()?);
        }
        Ok(Self { encoded: encoded.to_vec(), fields })
    }
}

impl Page {
    /// It mostly has the shapes of the page `below`, and then shares them.
    pub(crate) fn open(bytes: &[u8], below: Option<&Self>) -> Result<Self, Damaged> {
        let mut reader = Reader(bytes);
        let tally = Tally::read(&mut reader)?;
        let origin = tally.extent.start.wrapping_add(reader.time()?);
        let (unit, shapes) = (reader.unsigned()?, reader.bytes()?);
        let shapes = match below.filter(|below| below.shapes.encoded == shapes) {
            Some(below) => below.shapes.clone(),
            None => Shapes::decode(shapes)?.into(),
        };
        let (present, rest) = reader.0.split_first_chunk().ok_or(Damaged("a page is cut short"))?;
        let (present, mut reader) = (u64::from_le_bytes(*present), Reader(rest));
        let (mut slots, mut end) = ([const { 0..0 }; GROUP_SERIES as usize], 0_u32);
        for slot in (0..slots.len()).filter(|slot| present >> slot & 1 == 1) {
            let start = end;
            end = end.saturating_add(reader.count()?.try_into().unwrap_or(u32::MAX));
            slots[slot] = start..end;
        }
        let body = reader.take(end as usize)?;
        let body = match is_shuffled(body, present) {
            true => {
                let spans = slots.iter().map(|it| it.start as usize..it.end as usize);
                unshuffle(body, spans.collect())
            }
            false => body.to_vec(),
        };
        Ok(Self { tally, origin, unit, shapes, slots, body })
    }

    pub(super) fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.body.len() + 4 * self.shapes.encoded.len()
    }

    pub(super) fn holds(&self, slot: usize) -> bool {
        !self.slots[slot].is_empty()
    }

    /// Lends the times and encoded values of each field in the runs of one series that overlap `range`.
    pub(super) fn each_piece<'a>(
        &'a self,
        slot: usize,
        range: TimeRange,
        mut visit: impl FnMut(&'a Field, &Times, &[u8]),
    ) -> Result<(), Damaged> {
        if !self.tally.extent.overlaps(range) {
            return Ok(());
        }
        let Range { start, end } = self.slots[slot];
        let mut reader = Reader(&self.body[start as usize..end as usize]);
        while !reader.is_empty() {
            let shape = self.shapes.fields.get(reader.count()?);
            let times = Times::read(&mut reader, self.origin, self.unit)?;
            let is_wanted = times.extent().overlaps(range);
            for field in shape.ok_or(Damaged("a run of a page has no shape"))? {
                let values = short::skip(&mut reader, times.count)?;
                if is_wanted {
                    visit(field, &times, values);
                }
            }
        }
        Ok(())
    }
}

/// The times of a run.
pub(super) struct Times<'a> {
    pub(super) origin: i64,
    pub(super) unit: u64,
    pub(super) count: usize,
    pub(super) encoded: &'a [u8],
    first: u64,
    span: u64,
    uneven: Option<&'a [u8]>,
}

impl<'a> Times<'a> {
    fn write(out: &mut Vec<u8>, times: &[i64], origin: i64, unit: u64) {
        let units = |time: &i64| time.abs_diff(origin) / unit;
        let gap = |pair: &[i64]| pair[1].abs_diff(pair[0]);
        let is_uneven = times.windows(2).any(|pair| gap(pair) != gap(times));
        out.put_count(2 * times.len() + usize::from(is_uneven));
        out.put_unsigned(units(&times[0]));
        if let [first, .., last] = times {
            out.put_unsigned(last.abs_diff(*first) / unit);
        }
        if is_uneven {
            short::write_integers(out, &Vec::from_iter(times.iter().map(|it| units(it) as i64)));
        }
    }

    pub(super) fn read(reader: &mut Reader<'a>, origin: i64, unit: u64) -> Result<Self, Damaged> {
        let (start, head) = (reader.0, reader.count()?);
        let (count, first) = (head / 2, reader.unsigned()?);
        if !(1..=MAX_POINTS).contains(&count) {
            return Err(Damaged("a run of a page has an impossible length"));
        }
        let span = if count > 1 { reader.unsigned()? } else { 0 };
        let uneven = (head % 2 == 1).then(|| short::skip(reader, count)).transpose()?;
        let encoded = &start[..start.len() - reader.0.len()];
        Ok(Self { origin, unit, count, encoded, first, span, uneven })
    }

    fn time(&self, units: u64) -> i64 {
        self.origin.wrapping_add_unsigned(units.wrapping_mul(self.unit))
    }

    pub(super) fn extent(&self) -> TimeRange {
        TimeRange::inclusive(self.time(self.first), self.time(self.first.wrapping_add(self.span)))
    }

    pub(super) fn decode(&self, out: &mut Vec<i64>) -> Result<(), Damaged> {
        if let Some(bytes) = self.uneven {
            return short::read_integers(&mut Reader(bytes), self.count, out, |it| {
                self.time(it as u64)
            });
        }
        let gap = self.span / (self.count as u64 - 1).max(1);
        out.extend(
            (0..self.count as u64).map(|step| self.time(self.first.wrapping_add(step * gap))),
        );
        Ok(())
    }
}

fn is_shuffled(body: &[u8], present: u64) -> bool {
    body.len() <= present.count_ones() as usize * MOST_SHUFFLED_BYTES
}

fn runs(columns: &Columns) -> impl Iterator<Item = &[(Field, Block)]> {
    columns.chunk_by(|left, right| left.1.times == right.1.times)
}

/// A page of `series`, which are of one group and sorted by id.
pub(crate) fn encode(series: &[(u64, Columns)], tally: Tally) -> Vec<u8> {
    let all_times =
        || series.iter().flat_map(|(_, columns)| runs(columns)).map(|it| &it[0].1.times);
    let origin = all_times().map(|times| times[0]).min().unwrap_or(0);
    let offsets = all_times().flatten().map(|time| time.abs_diff(origin));
    let unit = offsets.fold(0, greatest_common_divisor).max(1);

    let (mut shapes, mut body, mut spans) =
        (Vec::new(), Vec::new(), Vec::with_capacity(series.len()));
    let mut numbers: HashMap<Vec<&Field>, usize> = HashMap::default();
    let (mut shape, mut number): (Vec<&Field>, _) = (Vec::new(), 0);
    for (_, columns) in series {
        let start = body.len();
        for run in runs(columns) {
            let fields = run.iter().map(|(field, _)| field);
            if !fields.clone().eq(shape.iter().copied()) {
                shape = fields.collect();
                let unused = numbers.len();
                number = *numbers.entry(shape.clone()).or_insert_with(|| {
                    shapes.put_count(shape.len());
                    for (name, field_type) in &shape {
                        shapes.put_bytes(name.as_bytes());
                        shapes.push(*field_type as u8);
                    }
                    unused
                });
            }
            body.put_count(number);
            Times::write(&mut body, &run[0].1.times, origin, unit);
            run.iter().for_each(|(_, block)| short::write(&mut body, &block.values));
        }
        spans.push(start..body.len());
    }

    let mut out = vec![FORMAT];
    out.put_unsigned(tally.rounds);
    out.put_count(tally.weight);
    out.put_time(tally.extent.start);
    out.put_time((tally.extent.stop - 1).wrapping_sub(tally.extent.start));
    out.put_time(origin.wrapping_sub(tally.extent.start));
    out.put_unsigned(unit);
    out.put_bytes(&shapes);
    let present = series.iter().fold(0_u64, |bits, (id, _)| bits | 1 << slot_of(*id));
    out.extend(present.to_le_bytes());
    spans.iter().for_each(|span| out.put_count(span.len()));
    out.extend(if is_shuffled(&body, present) { shuffle(&body, spans) } else { body });
    out
}
