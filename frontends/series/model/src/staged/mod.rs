//! Entries of a bucket's queue: writes and deletes that have committed but are not folded yet.
//!
//! An entry is [some points](entry), or a 2 and then a delete's range and predicate in MessagePack.

mod by_tag;
mod cache;
mod entry;
mod squeeze;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use by_tag::ByTag;
pub(crate) use cache::Cache;
use entry::Points;
pub(crate) use entry::{cut, decode_points, encode_points};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use trefoil_engine::{Error as EngineError, Key};

use crate::layout::Keys;
use crate::recent::Columns;
use crate::{Block, FieldType, Predicate, Result, SeriesKey, TimeRange};

const DELETE: u8 = 2;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Deletion {
    pub(crate) range: TimeRange,
    pub(crate) predicate: Predicate,
    /// Set on an entry that deletes no point, and asks for [upkeep](crate::upkeep).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) asks_for_upkeep: bool,
}

impl Deletion {
    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let mut out = vec![DELETE];
        rmp_serde::encode::write_named(&mut out, self).map_err(EngineError::front_end)?;
        Ok(out)
    }

    pub(crate) fn is_of_every_series(&self) -> bool {
        self.predicate.decide(&|_| None) == Some(true)
    }

    /// `None` if the entry is of another kind.
    pub(crate) fn decode(entry: &[u8]) -> Result<Option<Self>> {
        let body = entry.strip_prefix(&[DELETE]);
        Ok(body.map(rmp_serde::from_slice).transpose().map_err(EngineError::damaged)?)
    }
}

pub(crate) type Field = (Arc<str>, FieldType);

/// The number of an entry among those with points, and where one series' runs are in it.
type Group = (usize, Range<usize>);

/// A stretch of a queue, in order.
#[derive(Default, Clone)]
pub(crate) struct Staged {
    /// Each with how many of the deletes came before it.
    points: Vec<(Arc<Points>, usize)>,
    deletes: Vec<Arc<Deletion>>,
    /// In order of arrival, which is often nearly that of their names.
    series: Vec<StagedSeries>,
    places: HashMap<SeriesKey, usize>,
}

/// Where the staged rows of one series are.
#[derive(Clone)]
pub(crate) struct StagedSeries {
    pub(crate) key: SeriesKey,
    groups: Vec<Group>,
}

impl Staged {
    /// Returns the weight of the entry's points. After an error nothing here may be used.
    pub(crate) fn push(&mut self, entry: &[u8]) -> Result<usize> {
        if let Some(deletion) = Deletion::decode(entry)? {
            self.deletes.extend((!deletion.asks_for_upkeep).then(|| deletion.into()));
            return Ok(0);
        }
        let number = self.points.len();
        // Senders mostly keep their order, so the series after the last one is tried before the map.
        let mut next = 0;
        let points = Points::open(entry, |series, span| {
            let is_next = self.series.get(next).is_some_and(|it| it.key.as_str() == series);
            let known = if is_next { Some(next) } else { self.places.get(series).copied() };
            let place = known.unwrap_or_else(|| {
                let key = SeriesKey::from_stored(series);
                self.places.insert(key.clone(), self.series.len());
                self.series.push(StagedSeries { key, groups: Vec::new() });
                self.series.len() - 1
            });
            self.series[place].groups.push((number, span));
            next = place + 1;
        })?;
        let weight = points.weight;
        self.points.push((points.into(), self.deletes.len()));
        Ok(weight)
    }

    /// Every series, sorted by name.
    pub(crate) fn all(&self) -> Vec<&StagedSeries> {
        let mut all = Vec::from_iter(&self.series);
        all.sort_by_key(|series| &series.key);
        all
    }

    /// The series that may have points in `range` that `predicate` wants, by their record's key.
    pub(crate) fn select(
        &self,
        keys: Keys,
        range: TimeRange,
        predicate: &Predicate,
    ) -> BTreeMap<Key, StagedSeries> {
        self.select_with(keys, range, predicate, None)
    }

    /// The same, testing only the series that `index` lists, if it can list them.
    pub(crate) fn select_with(
        &self,
        keys: Keys,
        range: TimeRange,
        predicate: &Predicate,
        index: Option<&ByTag>,
    ) -> BTreeMap<Key, StagedSeries> {
        let listed = index.and_then(|index| index.candidates(predicate));
        let all = listed.is_none().then(|| self.series.iter()).into_iter().flatten();
        let listed = listed.into_iter().flatten().filter_map(|key| self.places.get(key));
        let listed = listed.map(|&place| &self.series[place]);
        let in_range = |(number, _): &&Group| self.points[*number].0.extent.overlaps(range);
        let wanted = all
            .chain(listed)
            .filter(|StagedSeries { key, groups }| {
                groups.iter().any(|group| in_range(&group))
                    && predicate.decide_for(key.as_str(), None) != Some(false)
            })
            .map(|StagedSeries { key, groups }| {
                let groups = groups.iter().filter(in_range).cloned().collect();
                (keys.record(key.as_str()), StagedSeries { key: key.clone(), groups })
            });
        wanted.collect()
    }

    /// Whether a staged delete takes every point in `range`.
    pub(crate) fn empties(&self, range: TimeRange) -> bool {
        self.deletes.iter().any(|it| it.range.covers(range) && it.is_of_every_series())
    }

    /// The times that staged deletes take from the folded points of a column.
    pub(crate) fn deleted(&self, series: &SeriesKey, field: &str) -> Vec<TimeRange> {
        self.deletes
            .iter()
            .filter(|it| it.predicate.holds(series, field))
            .map(|it| it.range)
            .collect()
    }

    /// The points of `series` that are left once later writes and deletes have had their way.
    pub(crate) fn columns(
        &self,
        series: &StagedSeries,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Columns> {
        let mut columns = Gathered::default();
        let mut deletes_done = 0;
        let mut delete_up_to = |count: usize, columns: &mut Columns| {
            for deletion in &self.deletes[std::mem::replace(&mut deletes_done, count)..count] {
                for ((field, _), block) in &mut *columns {
                    if deletion.predicate.holds(&series.key, field) {
                        block.settle();
                        block.remove(deletion.range);
                    }
                }
            }
        };
        // The fields of the previous run, and the place of each that is wanted.
        let (mut fields, mut targets): (&[Field], Vec<Option<usize>>) = (&[], Vec::new());
        let mut times = Vec::new();
        for (number, span) in &series.groups {
            let (points, deletes_before) = &self.points[*number];
            delete_up_to(*deletes_before, &mut columns.all);
            let mut reader = points.runs(span.clone());
            while !reader.is_empty() {
                let shape = points.begin_run(&mut reader, &mut times)?;
                if !std::ptr::eq(fields, shape) && std::mem::replace(&mut fields, shape) != shape {
                    targets = shape
                        .iter()
                        .map(|it| is_wanted(&it.0).then(|| columns.place(it)))
                        .collect();
                }
                for target in &targets {
                    let block = target.map(|place| &mut columns.all[place].1);
                    points.read_column(&mut reader, &times, block)?;
                }
            }
        }
        let mut columns = columns.all;
        delete_up_to(self.deletes.len(), &mut columns);
        columns.retain(|(_, block)| !block.is_empty());
        columns.iter_mut().for_each(|(_, block)| block.settle());
        columns.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        Ok(columns)
    }
}

/// Columns in the order that they were met.
#[derive(Default)]
struct Gathered<'a> {
    all: Columns,
    /// The places of those after the first few, which are quicker to search.
    later: BTreeMap<&'a Field, usize>,
}

impl<'a> Gathered<'a> {
    fn place(&mut self, field: &'a Field) -> usize {
        const FEW: usize = 16;
        let among_few = self.all.iter().take(FEW).position(|(known, _)| known == field);
        among_few.or_else(|| self.later.get(field).copied()).unwrap_or_else(|| {
            if self.all.len() >= FEW {
                self.later.insert(field, self.all.len());
            }
            self.all.push((field.clone(), Block::new(field.1)));
            self.all.len() - 1
        })
    }
}

pub(crate) fn explain(entry: &[u8]) -> Result<String> {
    let mut staged = Staged::default();
    staged.push(entry)?;
    let series = staged.series.len();
    Ok(if series == 0 {
        "a staged delete".into()
    } else {
        format!("staged points of {series} series")
    })
}
