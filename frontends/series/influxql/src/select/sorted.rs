//! Sorts what a query reads into groups.
//!
//! Series come in the order that they are stored in, which is seldom that of their groups. So a group with few windows
//! and short series does not list them, to read them later from all over the store. It aggregates each as it comes.
//! Under `SLIMIT` only the first groups so far are kept.

use std::collections::BTreeMap;

use trefoil_engine::Request;
use trefoil_series::{Held, SeriesKey, TimeRange};

use super::fold::Windows;
use super::group::{Group, Member};
use super::leading::{BATCH_SERIES, Leading};
use super::plan::Plan;
use crate::Result;

const GROUP_BYTES: usize = 300;
/// Longer series take longer to decode than to find, and listed groups can be computed side by side.
const SHORT_SERIES_POINTS: u64 = 2048;

/// The value of each dimension, with a NUL after each. No tag has one, so these sort as the lists do.
type Tags = Vec<u8>;

pub(super) struct Sorted<'p, 'b> {
    plan: &'p Plan,
    request: &'b Request,
    groups: Vec<Group<'p>>,
    /// Their places, by measurement and then tags.
    places: BTreeMap<String, BTreeMap<Tags, usize>>,
    /// The tags of the latest member. It is kept for its allocation.
    tags: Tags,
    /// How many groups of a measurement are kept.
    most_groups: usize,
    of_groups: Held,
    of_members: Held,
}

impl<'p, 'b> Sorted<'p, 'b> {
    pub(super) fn new(plan: &'p Plan, request: &'b Request) -> Self {
        let pushes_down = plan.stored.iter().all(|source| source.pushes_down);
        Self {
            plan,
            request,
            groups: Vec::new(),
            places: BTreeMap::new(),
            tags: Tags::new(),
            most_groups: if pushes_down { plan.series_page.positions().end } else { usize::MAX },
            of_groups: plan.memory.part(),
            of_members: plan.memory.part(),
        }
    }

    /// Puts each stored series into its group. False if that takes too much memory, and the query can do without.
    pub(super) fn list_stored(&mut self, range: TimeRange, most_listed: usize) -> Result<bool> {
        let (plan, may_give_up) = (self.plan, self.plan.reads_series_in_turn());
        let mut read = Read::default();
        for source in &plan.stored {
            let mut scan = source.scan(plan, range, &[])?;
            while let Some(series) = scan.next() {
                let member = Member::Stored(series?);
                let Some(place) = self.place_of(&source.measurement, &member)? else {
                    if let Member::Stored(stored) = &member
                        && self.is_past_every_group(&stored.series.key)
                    {
                        scan.series.skip_first_tag(&stored.series.key)?;
                    }
                    continue;
                };
                let (group, size) = (&mut self.groups[place], member.size_bytes());
                let is_large = !group.begun.is_empty() || group.members.len() >= most_listed;
                if is_large
                    && !plan.calls.is_empty()
                    && read.points <= read.columns * SHORT_SERIES_POINTS
                {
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
                    if plan.calls.is_empty() && group.members.len() > most_listed.max(BATCH_SERIES)
                    {
                        self.keep_leading_rows(place)?;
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
        for place in 0..self.groups.len() {
            let group = &self.groups[place];
            if plan.calls.is_empty()
                && (group.leading.is_some() || group.members.len() > most_listed)
            {
                self.keep_leading_rows(place)?;
            }
        }
        Ok(true)
    }

    fn keep_leading_rows(&mut self, place: usize) -> Result<()> {
        let group = &mut self.groups[place];
        let leading = group.leading.get_or_insert_with(|| Leading::new(self.plan).into());
        leading.add(self.plan, &group.members, self.request)?;
        self.of_members.shrink(group.members.drain(..).map(|member| member.size_bytes()).sum());
        Ok(())
    }

    /// Whether the first tag of a series that was left out is the first dimension, and alone puts it after every group.
    fn is_past_every_group(&self, series: &SeriesKey) -> bool {
        let last = self.places.get(series.measurement()).and_then(|it| it.last_key_value());
        let Some(((key, value), (_, &last))) = series.tags().next().zip(last) else { return false };
        let first_dimension = self.plan.dimensions.first().zip(self.groups[last].tags.first());
        first_dimension.is_some_and(|(name, greatest)| name == key && value > greatest.as_str())
    }

    /// Lists a member in its group.
    pub(super) fn add_unread(&mut self, measurement: &str, member: Member<'p>) -> Result<()> {
        if let Some(place) = self.place_of(measurement, &member)? {
            self.groups[place].members.push(member);
        }
        Ok(())
    }

    /// Only finds the groups, and the sources that have series in each.
    pub(super) fn name_stored(&mut self, range: TimeRange) -> Result<()> {
        let plan = self.plan;
        // Without tags to group by, the other series can bring no new group.
        let most_series = if plan.dimensions.is_empty() { 1 } else { usize::MAX };
        for source in &plan.stored {
            for series in source.scan(plan, range, &[])?.take(most_series) {
                let member = Member::Stored(series?);
                let Some(place) = self.place_of(&source.measurement, &member)? else { continue };
                let unlisted = &mut self.groups[place].unlisted;
                if unlisted.last().is_none_or(|last| !std::ptr::eq(*last, source)) {
                    unlisted.push(source);
                }
            }
        }
        Ok(())
    }

    /// That of the group of `member`, which is made if it is new. `None` if `SLIMIT` has no room for it.
    fn place_of(&mut self, measurement: &str, member: &Member) -> Result<Option<usize>> {
        self.request.step()?;
        let tags = self.plan.dimensions.iter().map(|key| member.tag(key).unwrap_or_default());
        self.tags.clear();
        for tag in tags.clone() {
            self.tags.extend_from_slice(tag.as_bytes());
            self.tags.push(0);
        }
        if let Some(&known) = self.places.get(measurement).and_then(|it| it.get(&self.tags)) {
            return Ok(Some(known));
        }
        let group_bytes = |tags: &Tags| {
            GROUP_BYTES + 2 * tags.len() + self.plan.dimensions.len() * size_of::<String>()
        };
        let places = self.places.entry(measurement.to_owned()).or_default();
        let mut place = self.groups.len();
        if places.len() < self.most_groups {
            self.groups.push(Group::default());
        } else {
            let Some(last) = places.last_entry().filter(|last| self.tags < *last.key()) else {
                return Ok(None);
            };
            self.of_groups.shrink(group_bytes(last.key()));
            place = last.remove();
            self.of_members.shrink(self.groups[place].members.iter().map(Member::size_bytes).sum());
        }
        self.of_groups.grow(group_bytes(&self.tags))?;
        places.insert(self.tags.clone(), place);
        let (measurement, tags) = (measurement.to_owned(), tags.map(String::from).collect());
        self.groups[place] = Group { measurement, tags, ..Group::default() };
        Ok(Some(place))
    }

    /// The groups that the plan asks for, by measurement and then tags.
    pub(super) fn finish(self) -> Result<Vec<Group<'p>>> {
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
