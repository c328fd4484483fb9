//! Sorts what a query reads into groups.
//!
//! Series come in the order that they are stored in, which is seldom that of their groups. So a group with few windows
//! and short series does not list them, to read them later from all over the store. It aggregates each as it comes.

use std::collections::BTreeMap;

use trefoil_engine::{Error as EngineError, Request};
use trefoil_series::{Error as SeriesError, FieldValue, Held, TimeRange};

use super::calls::Call;
use super::fold::Windows;
use super::plan::Plan;
use super::rows::{Row, Rows, has_value};
use super::schema::Variable;
use super::stored::{StoredSeries, StoredSource};
use crate::syntax::Cast;
use crate::term::{Value, cast};
use crate::{Error, Result};

/// Roughly what the handles to a series and to each of its columns take.
const SERIES_BYTES: usize = 200;
const COLUMN_BYTES: usize = 150;
const GROUP_BYTES: usize = 300;
/// A group lists its series for as long as its windows would take more memory. A series takes as much as this many.
const WINDOWS_FOR_A_MEMBER: u64 = 4;
/// Longer series take longer to decode than to find, and listed groups can be computed side by side.
const SHORT_SERIES_POINTS: u64 = 2048;

/// What becomes one series of the result.
#[derive(Default)]
pub(super) struct Group<'p> {
    pub(super) measurement: String,
    /// The value of each of the plan's dimensions.
    pub(super) tags: Vec<String>,
    /// What each call has made of the series before `members`. It is empty if all are listed.
    pub(super) begun: Vec<Windows<'p>>,
    pub(super) members: Vec<Member<'p>>,
    /// Sources with too many series to hold. Those of this group are found again when they are read.
    pub(super) unlisted: Vec<&'p StoredSource>,
}

pub(super) type Groups<'p> = Box<dyn Iterator<Item = Result<Group<'p>>> + 'p>;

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
                Ok(Box::new(self.spilled_groups(self.scanned_range(TimeRange::ALL), request)?))
            }
            groups => Ok(Box::new(groups?.into_iter().map(Ok))),
        }
    }

    /// The part of its range within `outer`, with the earlier windows that its calls need.
    fn scanned_range(&self, outer: TimeRange) -> TimeRange {
        let windows_before = self.calls.iter().map(Call::windows_before).max().unwrap_or(0);
        self.extended(self.range.intersect(outer), windows_before)
    }

    /// How many short series a group lists before it aggregates them as they come.
    fn most_listed(&self) -> usize {
        let pushes_down = self.stored.iter().all(|source| source.pushes_down);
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
                let place = sorted.place_of(&measurement, &member)?;
                sorted.groups[place].members.push(member);
            }
        }

        let mut groups = sorted.finish()?;
        if self.descending {
            groups.reverse();
        }
        Ok(groups)
    }
}

struct Sorted<'p, 'b> {
    plan: &'p Plan,
    request: &'b Request,
    groups: Vec<Group<'p>>,
    /// Their places, by measurement and then tags.
    places: BTreeMap<String, BTreeMap<Vec<String>, usize>>,
    /// The tags of the latest member. It is kept for its allocations.
    tags: Vec<String>,
    of_groups: Held,
    of_members: Held,
}

impl<'p, 'b> Sorted<'p, 'b> {
    fn new(plan: &'p Plan, request: &'b Request) -> Self {
        Self {
            plan,
            request,
            groups: Vec::new(),
            places: BTreeMap::new(),
            tags: vec![String::new(); plan.dimensions.len()],
            of_groups: plan.memory.part(),
            of_members: plan.memory.part(),
        }
    }

    /// Puts each stored series into its group. False if that takes too much memory, and the query can do without.
    fn list_stored(&mut self, range: TimeRange, most_listed: usize) -> Result<bool> {
        let (plan, may_give_up) = (self.plan, self.plan.reads_series_in_turn());
        let mut read = Read::default();
        for source in &plan.stored {
            for series in source.scan(plan, range, &[])? {
                let member = Member::Stored(series?);
                let place = self.place_of(&source.measurement, &member)?;
                let (group, size) = (&mut self.groups[place], member.size_bytes());
                let is_large = !group.begun.is_empty() || group.members.len() >= most_listed;
                if is_large && read.points <= read.columns * SHORT_SERIES_POINTS {
                    for listed in std::mem::take(&mut group.members) {
                        group.aggregate(plan, &listed, &mut read, self.request)?;
                        self.of_members.shrink(listed.size_bytes());
                    }
                    group.aggregate(plan, &member, &mut read, self.request)?;
                } else {
                    group.members.push(member);
                    match self.of_members.grow(size) {
                        Err(_) if may_give_up => return Ok(false),
                        grown => grown?,
                    }
                }
                // A quarter of the memory is left for computing the rows, which begins with a copy of a group's windows.
                let held_bytes = self.of_groups.bytes() + self.of_members.bytes() + read.held_bytes;
                let needed_bytes = (held_bytes / 3).max(read.largest_bytes / 8 * 9);
                if may_give_up && needed_bytes > self.of_members.spare_bytes() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Only finds the groups, and the sources that have series in each.
    fn name_stored(&mut self, range: TimeRange) -> Result<()> {
        let plan = self.plan;
        // Without tags to group by, the other series can bring no new group.
        let most_series = if plan.dimensions.is_empty() { 1 } else { usize::MAX };
        for source in &plan.stored {
            for series in source.scan(plan, range, &[])?.take(most_series) {
                let place = self.place_of(&source.measurement, &Member::Stored(series?))?;
                let unlisted = &mut self.groups[place].unlisted;
                if unlisted.last().is_none_or(|last| !std::ptr::eq(*last, source)) {
                    unlisted.push(source);
                }
            }
        }
        Ok(())
    }

    /// That of the group of `member`, which is made if it is new.
    fn place_of(&mut self, measurement: &str, member: &Member) -> Result<usize> {
        self.request.step()?;
        for (tag, key) in self.tags.iter_mut().zip(&self.plan.dimensions) {
            member.tag(key).unwrap_or_default().clone_into(tag);
        }
        if let Some(&known) = self.places.get(measurement).and_then(|it| it.get(&self.tags)) {
            return Ok(known);
        }
        let tag_bytes = self.tags.iter().map(|tag| tag.len() + size_of::<String>());
        self.of_groups.grow(GROUP_BYTES + 2 * tag_bytes.sum::<usize>())?;
        let (measurement, tags) = (measurement.to_owned(), self.tags.clone());
        self.places.entry(measurement.clone()).or_default().insert(tags.clone(), self.groups.len());
        self.groups.push(Group { measurement, tags, ..Group::default() });
        Ok(self.groups.len() - 1)
    }

    /// The groups that the plan asks for, by measurement and then tags.
    fn finish(self) -> Result<Vec<Group<'p>>> {
        let Self { plan, groups, places, of_groups, of_members, .. } = self;
        let kept_bytes = [of_groups, of_members].into_iter().map(|held| held.bytes()).sum();
        plan.memory.keep(kept_bytes)?;
        let mut groups = Vec::from_iter(groups.into_iter().map(Some));
        let pages =
            places.into_values().flat_map(|it| plan.series_page.of(it.into_values().map(Ok)));
        pages.filter_map(|place| place.map(|place| groups[place].take()).transpose()).collect()
    }
}

/// What has been aggregated as it came.
#[derive(Default)]
struct Read {
    columns: u64,
    points: u64,
    held_bytes: usize,
    /// The most that one group holds.
    largest_bytes: usize,
}

impl<'p> Group<'p> {
    fn aggregate(
        &mut self,
        plan: &'p Plan,
        member: &Member,
        read: &mut Read,
        request: &Request,
    ) -> Result<()> {
        let before_bytes = self.begun_bytes();
        if self.begun.is_empty() {
            self.begun = plan.begin_calls()?;
        }
        for windows in &mut self.begun {
            read.points += windows.add_member(member, request)?;
            read.columns += 1;
        }
        let after_bytes = self.begun_bytes();
        read.held_bytes += after_bytes - before_bytes;
        read.largest_bytes = read.largest_bytes.max(after_bytes);
        Ok(())
    }

    fn begun_bytes(&self) -> usize {
        self.begun.iter().map(Windows::held_bytes).sum()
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
    fn size_bytes(&self) -> usize {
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
        let read = move |variables: &[Variable], row: &Row| -> Vec<Value> {
            let value = |variable: &Variable| {
                let column =
                    subquery.columns.iter().position(|column| column.name == variable.name);
                match column.filter(|_| {
                    variable.cast != Some(Cast::Tag) || self.tag(&variable.name).is_none()
                }) {
                    Some(column) => {
                        row.values[column].clone().filter(super::is_finite).and_then(|value| {
                            let kind = variable.field_type.unwrap_or(value.field_type());
                            cast(value, kind)
                        })
                    }
                    None => self.tag(&variable.name).map(FieldValue::from),
                }
            };
            variables.iter().map(value).collect()
        };
        let wanted = wanted.to_vec();
        Box::new(subquery.rows(group, subquery.range.intersect(range), request).filter_map(
            move |row| {
                let keep = |row: Row| {
                    let passes = plan
                        .filter
                        .as_ref()
                        .is_none_or(|filter| filter.term.holds(&read(&filter.variables, &row)));
                    passes.then(|| Row { time: row.time, values: read(&wanted, &row) })
                };
                row.map(keep).transpose()
            },
        ))
    }
}
