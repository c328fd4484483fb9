//! Sorts what a query reads into groups.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use trefoil_engine::Request;
use trefoil_series::{FieldValue, TimeRange};

use super::calls::Call;
use super::plan::Plan;
use super::rows::{Row, Rows};
use super::schema::Variable;
use super::stored::{StoredSeries, StoredSource};
use crate::Result;
use crate::syntax::Cast;
use crate::term::{Value, cast};

/// Roughly what the handles to a series and to each of its columns take.
const SERIES_BYTES: usize = 200;
const COLUMN_BYTES: usize = 150;
const GROUP_BYTES: usize = 300;

/// What becomes one series of the result.
pub(super) struct Group<'p> {
    pub(super) measurement: String,
    /// The value of each of the plan's dimensions.
    pub(super) tags: Vec<String>,
    pub(super) members: Vec<Member<'p>>,
    /// Sources with too many series to hold. Those of this group are found again when they are read.
    pub(super) unlisted: Vec<&'p StoredSource>,
}

pub(super) enum Member<'p> {
    Stored(StoredSeries<'p>),
    Subquery(&'p Plan, Group<'p>),
}

impl Plan {
    /// The groups in the order of the result. No point is read yet.
    pub(super) fn groups(&self, request: &Request) -> Result<Vec<Group<'_>>> {
        self.groups_within(TimeRange::ALL, request)
    }

    fn groups_within(&self, outer: TimeRange, request: &Request) -> Result<Vec<Group<'_>>> {
        let windows_before = self.calls.iter().map(Call::windows_before).max().unwrap_or(0);
        let range = self.extended(self.range.intersect(outer), windows_before);
        let mut sorted = Sorted { plan: self, request, groups: BTreeMap::new() };
        for source in &self.stored {
            sorted.add_stored(source, range)?;
        }
        for subquery in &self.subqueries {
            for group in subquery.groups_within(range, request)? {
                let (measurement, member) =
                    (group.measurement.clone(), Member::Subquery(subquery, group));
                sorted.group_of(&measurement, &member)?.members.push(member);
            }
        }

        let groups = (sorted.groups.into_values())
            .flat_map(|groups| self.series_page.of(groups.into_values().map(Ok)));
        let mut groups = groups.collect::<Result<Vec<_>>>()?;
        if self.descending {
            groups.reverse();
        }
        Ok(groups)
    }
}

struct Sorted<'p, 'b> {
    plan: &'p Plan,
    request: &'b Request,
    /// By measurement, then tags.
    groups: BTreeMap<String, BTreeMap<Vec<String>, Group<'p>>>,
}

impl<'p> Sorted<'p, '_> {
    fn add_stored(&mut self, source: &'p StoredSource, range: TimeRange) -> Result<()> {
        let Self { plan, request, .. } = *self;
        let must_list = plan.calls.is_empty() || !plan.calls.iter().all(Call::reads_series_in_turn);
        let (mut listed, mut held) = (Vec::new(), plan.memory.part());
        let mut scan = source.scan(plan, range, &[])?;
        let mut is_too_long = false;
        while !is_too_long && let Some(series) = scan.next().transpose()? {
            let columns = series.series.columns.iter().map(|it| COLUMN_BYTES + it.held_bytes());
            let size = SERIES_BYTES + columns.sum::<usize>();
            request.step()?;
            listed.push(series);
            match held.grow(size) {
                Err(error) if must_list => return Err(error.into()),
                grown => is_too_long = grown.is_err(),
            }
            is_too_long |= !must_list && held.bytes() > held.spare_bytes();
        }
        let kept_bytes = if is_too_long { 0 } else { held.bytes() };
        drop(held);
        plan.memory.keep(kept_bytes)?;
        // Without tags to group by, the other series can bring no new group.
        let others = scan.take(if plan.dimensions.is_empty() { 0 } else { usize::MAX });
        for series in listed.into_iter().map(Ok).chain(others) {
            let member = Member::Stored(series?);
            let group = self.group_of(&source.measurement, &member)?;
            if !is_too_long {
                group.members.push(member);
            } else if group.unlisted.last().is_none_or(|last| !std::ptr::eq(*last, source)) {
                group.unlisted.push(source);
            }
        }
        Ok(())
    }

    fn group_of(&mut self, measurement: &str, member: &Member) -> Result<&mut Group<'p>> {
        self.request.step()?;
        let tag = |key: &String| member.tag(key).unwrap_or_default().to_owned();
        let tags: Vec<_> = self.plan.dimensions.iter().map(tag).collect();
        Ok(match self.groups.entry(measurement.to_owned()).or_default().entry(tags) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let (measurement, tags) = (measurement.to_owned(), new.key().clone());
                let tag_bytes = tags.iter().map(|tag| tag.len() + size_of::<String>());
                self.plan.memory.keep(GROUP_BYTES + 2 * tag_bytes.sum::<usize>())?;
                new.insert(Group { measurement, tags, members: Vec::new(), unlisted: Vec::new() })
            }
        })
    }
}

impl Member<'_> {
    fn tag(&self, key: &str) -> Option<&str> {
        match self {
            Self::Stored(stored) => stored.series.key.tag(key),
            Self::Subquery(plan, group) => plan
                .dimensions
                .iter()
                .position(|name| name == key)
                .map(|position| &*group.tags[position]),
        }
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
