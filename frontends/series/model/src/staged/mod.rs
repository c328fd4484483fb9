//! Entries of a bucket's queue: writes and deletes that have committed but are not folded yet.
//!
//! An entry is [some points](entry), or a 2 and then a delete's range and predicate in MessagePack.

mod by_measurement;
mod by_tag;
mod cache;
mod entry;
mod squeeze;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use by_measurement::ByMeasurement;
pub(crate) use by_tag::ByTag;
pub(crate) use cache::Cache;
use entry::Points;
pub(crate) use entry::{cut, decode_points, encode_points};
use serde::{Deserialize, Serialize};
use trefoil_engine::{Error as EngineError, Key};

use crate::layout::Keys;
use crate::names::Names;
use crate::recent::Columns;
use crate::{Block, FieldType, Predicate, Result, SeriesKey, TimeRange};

const DELETE: u8 = 2;

#[cfg(test)]
thread_local! {
    pub(crate) static TESTED_SERIES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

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

/// Where the runs of one series are in one entry.
#[derive(Clone)]
struct Place {
    /// Its number among those with points.
    entry: usize,
    span: Range<usize>,
    /// The series' next place.
    next: Option<NonZero<usize>>,
}

/// A stretch of a queue, in order. Its series go by their numbers in `names`.
#[derive(Default, Clone)]
pub(crate) struct Staged {
    /// Each with how many of the deletes came before it.
    points: Vec<(Arc<Points>, usize)>,
    deletes: Vec<Arc<Deletion>>,
    names: Names,
    /// The first and the last of each series' `places`.
    lists: Vec<(usize, usize)>,
    places: Vec<Place>,
    by_measurement: ByMeasurement,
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
        let mut guess = 0;
        let mut points = Points::open(entry, |name, span| {
            let is_guess = guess < self.names.len() && self.names.name(guess) == name;
            let series = if is_guess { guess } else { self.names.number(name) };
            let place = self.places.len();
            self.places.push(Place { entry: number, span, next: None });
            match self.lists.get_mut(series) {
                Some((_, last)) => {
                    self.places[std::mem::replace(last, place)].next = NonZero::new(place);
                }
                None => {
                    self.lists.push((place, place));
                    self.by_measurement.add(series, name);
                }
            }
            guess = series + 1;
        })?;
        // Shapes that are shared compare by address.
        if let Some((last, _)) = self.points.last().filter(|it| it.0.shapes == points.shapes) {
            points.shapes = last.shapes.clone();
        }
        let weight = points.weight;
        self.points.push((points.into(), self.deletes.len()));
        Ok(weight)
    }

    /// The key of a series.
    pub(crate) fn name(&self, series: usize) -> &str {
        self.names.name(series)
    }

    /// Every series, sorted by name.
    pub(crate) fn all(&self) -> Vec<usize> {
        let mut all = Vec::from_iter(0..self.names.len());
        // They arrive in a few sorted stretches as a rule, which a stable sort only has to merge.
        all.sort_by_key(|&series| self.name(series));
        all
    }

    /// The places of `series` in the entries that overlap `range`, in order.
    fn places(&self, series: usize, range: TimeRange) -> impl Iterator<Item = &Place> {
        let first = self.places.get(self.lists[series].0);
        std::iter::successors(first, |place| self.places.get(place.next?.get()))
            .filter(move |place| self.points[place.entry].0.extent.overlaps(range))
    }

    /// The series that may have points in `range` that `predicate` wants, by their record's key.
    /// It tests only those that `index` lists, if it can list them, or else those of the measurements that are named.
    pub(crate) fn select(
        &self,
        keys: Keys,
        range: TimeRange,
        predicate: &Predicate,
        index: Option<&ByTag>,
    ) -> BTreeMap<Key, usize> {
        let listed = index.and_then(|index| index.candidates(predicate));
        let unlisted = match listed {
            Some(_) => Vec::new(),
            None => self.by_measurement.candidates(predicate, self.names.len()),
        };
        let is_wanted = |&series: &usize| {
            #[cfg(test)]
            TESTED_SERIES.set(TESTED_SERIES.get() + 1);
            self.places(series, range).next().is_some()
                && predicate.decide_for(self.name(series), None) != Some(false)
        };
        let wanted = unlisted
            .into_iter()
            .flatten()
            .chain(listed.into_iter().flatten().copied())
            .filter(is_wanted);
        wanted.map(|series| (keys.record(self.name(series)), series)).collect()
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
    /// Those outside `range` may be left out, or be out of date.
    pub(crate) fn columns(
        &self,
        series: usize,
        range: TimeRange,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Columns> {
        let mut columns = Gathered::default();
        let mut deletes_done = 0;
        let mut delete_up_to = |count: usize, columns: &mut Columns| {
            for deletion in &self.deletes[std::mem::replace(&mut deletes_done, count)..count] {
                for ((field, _), block) in &mut *columns {
                    if deletion.predicate.decide_for(self.name(series), Some(field)) == Some(true) {
                        block.settle();
                        block.remove(deletion.range);
                    }
                }
            }
        };
        // The fields of the previous run, and the place of each that is wanted.
        let (mut fields, mut targets): (&[Field], Vec<Option<usize>>) = (&[], Vec::new());
        let mut times = Vec::new();
        for Place { entry, span, .. } in self.places(series, range) {
            let (points, deletes_before) = &self.points[*entry];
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
    let series = staged.names.len();
    Ok(if series == 0 {
        "a staged delete".into()
    } else {
        format!("staged points of {series} series")
    })
}
