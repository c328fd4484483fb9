//! The first rows of a group of many series, for a query with `LIMIT` and no call.
//!
//! A merge would open every series, and hold them all. But a series' extent tells how early a row it can have. So the
//! series are taken a batch at a time, the most promising first, and one that cannot beat the rows kept so far is not read.

use std::collections::BTreeMap;

use trefoil_engine::Request;
use trefoil_series::Held;

use super::group::Member;
use super::plan::Plan;
use super::rows::{Row, Rows, rank};
use crate::Result;

/// With series in the worst order, the limit's rows are read anew for each batch.
pub(super) const BATCH_SERIES: usize = 256;

pub(super) struct Leading {
    /// By the rank of their time, and then as in a merge by the position of their series.
    rows: BTreeMap<(i64, usize), Row>,
    /// How many series have been taken.
    taken: usize,
    held: Held,
}

impl Leading {
    pub(super) fn new(plan: &Plan) -> Self {
        Self { rows: BTreeMap::new(), taken: 0, held: plan.memory.part() }
    }

    /// Takes the group's next series, which must be stored ones.
    pub(super) fn add(&mut self, plan: &Plan, members: &[Member], request: &Request) -> Result<()> {
        let count = plan.row_page.positions().end;
        let ranks = members.iter().map(|member| best_rank(member, plan.descending));
        let mut order = Vec::from_iter(ranks.zip(self.taken..).zip(members));
        order.sort_unstable_by_key(|(best, _)| *best);
        self.taken += members.len();
        for ((best, position), member) in order {
            if !self.has_room_for((best, position), count) {
                break;
            }
            for row in member.rows(plan, &plan.variables, plan.range, request).take(count) {
                let row = row?;
                let key = (rank(row.time, plan.descending), position);
                if !self.has_room_for(key, count) {
                    break;
                }
                self.held.grow(row.size_bytes())?;
                self.rows.insert(key, row);
                if self.rows.len() > count {
                    self.held.shrink(self.rows.pop_last().map_or(0, |(_, row)| row.size_bytes()));
                }
            }
        }
        Ok(())
    }

    fn has_room_for(&self, key: (i64, usize), count: usize) -> bool {
        self.rows.len() < count || self.rows.last_key_value().is_some_and(|(last, _)| key < *last)
    }

    pub(super) fn rows(&self) -> Rows<'_> {
        Box::new(self.rows.values().cloned().map(Ok))
    }
}

/// No row of `member` ranks before this.
fn best_rank(member: &Member, descending: bool) -> i64 {
    let Member::Stored(stored) = member else { return i64::MIN };
    let bounds = stored.series.columns.iter().filter_map(|column| column.bounds());
    let times = bounds.map(|it| if descending { it.stop.saturating_sub(1) } else { it.start });
    times.map(|time| rank(time, descending)).min().unwrap_or(i64::MAX)
}
