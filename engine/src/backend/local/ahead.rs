//! Lets a retry read commits that are accepted but still on their way to the disk.
//!
//! The writer that lost a key needs the winner's value. Waiting for that to be published would allow
//! one write of a hot key for each sync. Reading *ahead*, all of them share a sync.
//!
//! Nobody learns anything early. The retry's own commit follows the winner's in the log, so it is
//! acknowledged after it or fails with it, and a retry that writes nothing waits before it answers.

use std::sync::Arc;

use bytes::Bytes;

use super::layers::View;
use super::{Accepted, Shared};
use crate::backend::Entries;
use crate::backend::layered::{self, Layer, Page, take_page};
use crate::{Direction, Family, KeyRange, Result, catalog, key};

/// The commits that a snapshot holds beyond what was published, oldest first.
#[derive(Default)]
pub(super) struct Ahead(Vec<Arc<Accepted>>);

impl Ahead {
    /// Takes a view of what is published, and keeps those of `unfinished` that come after it.
    pub(super) fn with_view(
        shared: &Shared,
        mut unfinished: Vec<Arc<Accepted>>,
    ) -> (Arc<View>, Self) {
        let view = shared.layers.view();
        unfinished.retain(|commit| commit.sequence > view.sequence());
        match unfinished.last() {
            // Without the failed commit that they rest on, these would show a state that never was.
            Some(last) if shared.check_foundations(&unfinished).is_err() => {
                shared.layers.wait_until_published(last.sequence);
                (shared.layers.view(), Self::default())
            }
            _ => (view, Self(unfinished)),
        }
    }

    pub(super) fn last_sequence(&self) -> Option<u64> {
        self.0.last().map(|commit| commit.sequence)
    }

    pub(super) fn changes_catalog(&self) -> bool {
        self.0.iter().any(|commit| catalog::is_changed_by(&commit.changes))
    }

    /// `None` if the published layers decide; `Some(None)` if the key is deleted.
    pub(super) fn get(&self, key: &[u8]) -> Option<Option<Bytes>> {
        latest_value(&self.0, key)
    }

    /// The last of them that adds to counters in `range`. Its sum is not known until it is published.
    pub(super) fn last_addition_in(&self, range: &KeyRange) -> Option<u64> {
        let is_counters =
            || key::decode(range.start()).is_ok_and(|it| it.family == Family::COUNTERS);
        let adds = |commit: &&Arc<Accepted>| range.contains_any(&commit.changes, |(key, _)| key);
        Some(self.0.iter().rfind(adds).filter(|_| is_counters())?.sequence)
    }

    pub(super) fn over(
        &self,
        published: Box<dyn Entries>,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Entries>> {
        let lay = |below, commit| layered::over(Arc::clone(commit), below, range, direction);
        self.0.iter().try_fold(published, lay)
    }
}

/// What the last of `commits` to change `key` leaves there.
pub(super) fn latest_value(commits: &[Arc<Accepted>], key: &[u8]) -> Option<Option<Bytes>> {
    commits.iter().rev().find_map(|commit| {
        let position = commit.changes.binary_search_by(|(own, _)| (**own).cmp(key)).ok()?;
        commit.changes[position].1.outcome().map(Option::<&Bytes>::cloned)
    })
}

impl Layer for Arc<Accepted> {
    fn page(&self, range: &KeyRange, direction: Direction, limit: usize) -> Result<Page> {
        let [start, end] = [range.start(), range.end()]
            .map(|bound| self.changes.partition_point(|(key, _)| **key < *bound));
        let changes = self.changes.get(start..end).unwrap_or_default().iter();
        Ok(take_page(changes, direction, limit, |(key, change)| {
            Some((key.clone(), change.outcome()?.cloned()))
        }))
    }
}
