//! The groups of a query, and their members.

use std::collections::HashMap;

use trefoil_engine::{Error as EngineError, Request};
use trefoil_series::{Error as SeriesError, FieldValue, TimeRange};

use super::calls::Call;
use super::fold::Windows;
use super::leading::Leading;
use super::plan::Plan;
use super::rows::{Row, Rows, has_value};
use super::schema::Variable;
use super::sorted::Sorted;
use super::stored::{StoredSeries, StoredSource};
use crate::syntax::Cast;
use crate::term::{Value, cast};
use crate::{Error, Result};

/// Roughly what the handles to a series and to each of its columns take.
const SERIES_BYTES: usize = 200;
const COLUMN_BYTES: usize = 150;
/// A group lists its series for as long as its windows would take more memory. A series takes as much as this many.
const WINDOWS_FOR_A_MEMBER: u64 = 4;

/// What becomes one series of the result.
#[derive(Default)]
pub(super) struct Group<'p> {
    pub(super) measurement: String,
    /// The value of each of the plan's dimensions.
    pub(super) tags: Vec<String>,
    /// What each call has made of the series before `members`. It is empty if all are listed.
    pub(super) begun: Vec<Windows<'p>>,
    /// The same for a query without calls: the rows of those series that its `LIMIT` may take.
    pub(super) leading: Option<Box<Leading>>,
    pub(super) members: Vec<Member<'p>>,
    /// Sources with too many series to hold. Those of this group are found again when they are read.
    pub(super) unlisted: Vec<&'p StoredSource>,
}

pub(super) struct Groups<'p> {
    pub(super) each: Box<dyn Iterator<Item = Result<Group<'p>>> + 'p>,
    /// Whether all their series have been aggregated already.
    pub(super) are_read: bool,
}

pub(super) enum Member<'p> {
    Stored(StoredSeries<'p>),
    Subquery(&'p Plan, Group<'p>),
}

impl Plan {
    /// The groups in the order of the result. Their rows may be asked for only in the plan's own range.
    pub(super) fn groups(&self, request: &Request) -> Result<Groups<'_>> {
        let can_spill = self.subqueries.is_empty() && self.reads_series_in_turn();
        match self.groups_within(TimeRange::ALL, self.most_listed(), request) {
            Err(Error::Series(SeriesError::Engine(
                EngineError::MemoryLimit { .. } | EngineError::MemoryBusy,
            ))) if can_spill => {
                let each = self.spilled_groups(self.scanned_range(TimeRange::ALL), request)?;
                Ok(Groups { each: Box::new(each), are_read: true })
            }
            groups => {
                let groups = groups?;
                let are_read =
                    groups.iter().all(|it| it.members.is_empty() && it.unlisted.is_empty());
                Ok(Groups { each: Box::new(groups.into_iter().map(Ok)), are_read })
            }
        }
    }

    /// The part of its range within `outer`, with the earlier windows that its calls need.
    fn scanned_range(&self, outer: TimeRange) -> TimeRange {
        let windows_before = self.calls.iter().map(Call::windows_before).max().unwrap_or(0);
        self.extended(self.range.intersect(outer), windows_before)
    }

    /// How many short series a group lists before it aggregates them as they come, or keeps only their first rows.
    fn most_listed(&self) -> usize {
        let pushes_down = self.stored.iter().all(|source| source.pushes_down);
        if pushes_down && self.calls.is_empty() {
            return self.row_page.positions().end;
        }
        // A group that is left out of the result needs no aggregates.
        if !pushes_down || !self.reads_series_in_turn() || self.series_page.limit > 0 {
            return usize::MAX;
        }
        let span = self.range.stop.abs_diff(self.range.start);
        let windows = self.windows.as_ref().map_or(1, |it| span / it.width.unsigned_abs());
        let members = windows.saturating_mul(self.calls.len() as u64) / WINDOWS_FOR_A_MEMBER;
        usize::try_from(members).unwrap_or(usize::MAX)
    }

    /// Whether no call needs to hold all the series of a group.
    pub(super) fn reads_series_in_turn(&self) -> bool {
        !self.calls.is_empty() && self.calls.iter().all(|call| call.folds_with().is_some())
    }

    fn groups_within(
        &self,
        outer: TimeRange,
        most_listed: usize,
        request: &Request,
    ) -> Result<Vec<Group<'_>>> {
        let range = self.scanned_range(outer);
        let mut sorted = Sorted::new(self, request);
        if !sorted.list_stored(range, most_listed)? {
            sorted = Sorted::new(self, request);
            sorted.name_stored(range)?;
        }
        for subquery in &self.subqueries {
            for group in subquery.groups_within(range, usize::MAX, request)? {
                let (measurement, member) =
                    (group.measurement.clone(), Member::Subquery(subquery, group));
                sorted.add_unread(&measurement, member)?;
            }
        }

        let mut groups = sorted.finish()?;
        if self.descending {
            groups.reverse();
        }
        Ok(groups)
    }
}

impl Member<'_> {
    pub(super) fn tag(&self, key: &str) -> Option<&str> {
        match self {
            Self::Stored(stored) => stored.series.key.tag(key),
            Self::Subquery(plan, group) => plan
                .dimensions
                .iter()
                .position(|name| name == key)
                .map(|position| &*group.tags[position]),
        }
    }

    /// The memory of a stored series. The groups of a subquery count their own.
    pub(super) fn size_bytes(&self) -> usize {
        let Self::Stored(StoredSeries { series, .. }) = self else { return 0 };
        SERIES_BYTES + series.columns.iter().map(|it| COLUMN_BYTES + it.held_bytes()).sum::<usize>()
    }

    /// Its points of `field`, with the variables that are selected beside it.
    pub(super) fn points<'a>(
        &'a self,
        plan: &'a Plan,
        field: &Variable,
        range: TimeRange,
        request: &'a Request,
    ) -> Rows<'a> {
        let wanted: Vec<_> = std::iter::once(field).chain(&plan.variables).cloned().collect();
        Box::new(self.rows(plan, &wanted, range, request).filter(has_value))
    }

    /// The values of `wanted`, in the rows that pass the filter of `plan`.
    pub(super) fn rows<'a>(
        &'a self,
        plan: &'a Plan,
        wanted: &[Variable],
        range: TimeRange,
        request: &'a Request,
    ) -> Rows<'a> {
        let (subquery, group) = match self {
            Self::Stored(stored) => return stored.rows(plan, wanted, range, request),
            Self::Subquery(subquery, group) => (subquery, group),
        };
        let by_name =
            subquery.columns.iter().enumerate().rev().map(|(place, it)| (&it.name, place));
        let by_name: HashMap<_, _> = by_name.collect();
        // Each variable with the subquery's column that it stands for, unless it is a tag.
        let bind = |variables: &[Variable]| {
            Vec::from_iter(variables.iter().map(|variable| {
                let is_tag = variable.cast == Some(Cast::Tag) && self.tag(&variable.name).is_some();
                (variable.clone(), by_name.get(&variable.name).copied().filter(|_| !is_tag))
            }))
        };
        let read = move |variables: &[(Variable, Option<usize>)], row: &Row| -> Vec<Value> {
            let value = |(variable, column): &(Variable, Option<usize>)| match *column {
                Some(column) => {
                    row.values[column].clone().filter(super::is_finite).and_then(|value| {
                        let kind = variable.field_type.unwrap_or(value.field_type());
                        cast(value, kind)
                    })
                }
                None => self.tag(&variable.name).map(FieldValue::from),
            };
            variables.iter().map(value).collect()
        };
        let tested = bind(plan.filter.as_ref().map_or(&[], |filter| &filter.variables));
        let wanted = bind(wanted);
        Box::new(subquery.rows(group, subquery.range.intersect(range), request).filter_map(
            move |row| {
                let keep = |row: Row| {
                    let passes = plan
                        .filter
                        .as_ref()
                        .is_none_or(|filter| filter.term.holds(&read(&tested, &row)));
                    passes.then(|| Row { time: row.time, values: read(&wanted, &row) })
                };
                row.map(keep).transpose()
            },
        ))
    }
}
