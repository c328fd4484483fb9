//! Computes every other group of a long aggregation on a second thread.
//!
//! It only ever saves work. A group that it cannot finish, because the rows are many or something
//! failed, is computed again in its turn, so results and errors come as they would without it.

use std::sync::mpsc::{self, Receiver};
use std::thread::{self, Scope};
use std::time::Duration;

use trefoil_engine::Request;

use super::calls::Call;
use super::group::Group;
use super::plan::Plan;
use super::rows::Row;
use crate::Result;

/// A shorter query would spend more on the thread than it gains.
pub(super) const WORTH_IT_AFTER: Duration = Duration::from_millis(1);
const MOST_ROWS_IN_A_GROUP: usize = 4096;
const MOST_GROUPS_WAITING: usize = 4;

pub(super) struct Ahead {
    finished: Receiver<Option<Vec<Row>>>,
    has_next_group: bool,
}

impl Ahead {
    /// Takes on the second of `groups`, the fourth, and so on. It stops when it is dropped.
    pub(super) fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        plan: &'scope Plan,
        groups: &'scope [Group<'scope>],
        request: &Request,
    ) -> Option<Self> {
        let reduces = !plan.calls.is_empty() && plan.calls.iter().all(Call::reads_series_in_turn);
        if !reduces || groups.len() < 2 {
            return None;
        }
        let (sender, finished) = mpsc::sync_channel(MOST_GROUPS_WAITING);
        let request = request.until(|| false).within(request.time_left().unwrap_or(Duration::MAX));
        let work = move || {
            groups.iter().skip(1).step_by(2).try_for_each(|group| {
                let rows = plan.rows(group, plan.range, &request).take(MOST_ROWS_IN_A_GROUP + 1);
                let rows = rows.collect::<Result<Vec<_>>>().ok();
                sender.send(rows.filter(|rows| rows.len() <= MOST_ROWS_IN_A_GROUP))
            })
        };
        thread::Builder::new().spawn_scoped(scope, work).ok()?;
        Some(Self { finished, has_next_group: false })
    }

    /// Called once for each group, in order.
    pub(super) fn next_group(&mut self) -> Option<Vec<Row>> {
        let has_it = self.has_next_group;
        self.has_next_group = !has_it;
        has_it.then(|| self.finished.recv().ok()?)?
    }
}
