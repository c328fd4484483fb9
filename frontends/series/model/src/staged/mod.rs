//! Entries of a bucket's queue: writes and deletes that have committed but are not folded yet.
//!
//! An entry is [some points](entry), or a 2 and then a delete's range and predicate in MessagePack.

mod by_tag;
mod cache;
mod entry;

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
    series: HashMap<SeriesKey, Vec<Group>>,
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
        let points = Points::open(entry, |series, span| match self.series.get_mut(series) {
            Some(groups) => groups.push((number, span)),
            None => _ = self.series.insert(SeriesKey::from_stored(series), vec![(number, span)]),
        })?;
        let weight = points.weight;
        self.points.push((points.into(), self.deletes.len()));
        Ok(weight)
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
        let listed = listed.into_iter().flatten().filter_map(|key| self.series.get_key_value(key));
        let in_range = |(number, _): &&Group| self.points[*number].0.extent.overlaps(range);
        let wanted = all
            .chain(listed)
            .filter(|(key, groups)| {
                groups.iter().any(|group| in_range(&group))
                    && predicate.decide_for(key.as_str(), None) != Some(false)
            })
            .map(|(key, groups)| {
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
    ) -> Result<BTreeMap<Field, Block>> {
        let mut places: BTreeMap<&Field, usize> = BTreeMap::new();
        let mut blocks: Vec<Block> = Vec::new();
        let mut deletes_done = 0;
        let mut delete_up_to =
            |count: usize, places: &BTreeMap<&Field, usize>, blocks: &mut [Block]| {
                for deletion in &self.deletes[std::mem::replace(&mut deletes_done, count)..count] {
                    for (_, &place) in places
                        .iter()
                        .filter(|(field, _)| deletion.predicate.holds(&series.key, &field.0))
                    {
                        blocks[place].settle();
                        blocks[place].remove(deletion.range);
                    }
                }
            };
        // The fields of the previous run, and the block of each that is wanted.
        let (mut fields, mut targets): (&[Field], Vec<Option<usize>>) = (&[], Vec::new());
        let mut times = Vec::new();
        for (number, span) in &series.groups {
            let (points, deletes_before) = &self.points[*number];
            delete_up_to(*deletes_before, &places, &mut blocks);
            let mut reader = points.runs(span.clone());
            while !reader.is_empty() {
                let shape = points.begin_run(&mut reader, &mut times)?;
                if !std::ptr::eq(fields, shape) && std::mem::replace(&mut fields, shape) != shape {
                    let mut place = |field| {
                        *places.entry(field).or_insert_with_key(|(_, field_type)| {
                            blocks.push(Block::new(*field_type));
                            blocks.len() - 1
                        })
                    };
                    targets = shape.iter().map(|it| is_wanted(&it.0).then(|| place(it))).collect();
                }
                for target in &targets {
                    entry::read_column(
                        &mut reader,
                        &times,
                        target.map(|place| &mut blocks[place]),
                    )?;
                }
            }
        }
        delete_up_to(self.deletes.len(), &places, &mut blocks);
        let finish = |(field, place): (&Field, usize)| {
            let mut block = std::mem::replace(&mut blocks[place], Block::new(field.1));
            block.settle();
            (!block.is_empty()).then(|| (field.clone(), block))
        };
        Ok(places.into_iter().filter_map(finish).collect())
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
