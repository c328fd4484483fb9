//! Merging scans that each come in the wanted order: MongoDB's `SORT_MERGE`.
//!
//! Entries are compared by their keys, so a document is read only when its turn has come.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::branch::Branch;
use super::keys::{announce, take_first};
use super::{Source, Step};
use crate::plan::Plan;
use crate::{Result, SortOrder};

pub(super) struct Merge {
    branches: Vec<Branch>,
    order: Arc<SortOrder>,
    /// The sort key of each branch's current record, and the branch's place.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    /// The branches that must find their next record before the least is known.
    behind: Vec<usize>,
    /// The sort key of the record that was given last.
    last_key: Vec<u8>,
    spare_key: Vec<u8>,
}

impl Merge {
    pub(super) fn new(source: &Arc<Source>, plan: &Plan, order: &Arc<SortOrder>) -> Self {
        let stretches = || {
            plan.scans
                .iter()
                .flat_map(|scan| scan.sorted.iter().flatten().map(move |it| (scan, it)))
        };
        source.tx.prefetch(|reads| {
            for (scan, stretch) in stretches() {
                if let Some(place) = take_first(&mut stretch.clone(), scan.direction) {
                    announce(scan, place, reads);
                }
            }
        });
        let branches: Vec<_> = stretches()
            .map(|(scan, it)| Branch::new(source, scan, it.clone(), Some(order)))
            .collect();
        Self {
            heads: BinaryHeap::with_capacity(branches.len()),
            behind: (0..branches.len()).rev().collect(),
            branches,
            order: order.clone(),
            last_key: Vec::new(),
            spare_key: Vec::new(),
        }
    }

    /// Finds the branch whose record is next. It also ends after each run of records with one sort key, since a
    /// document that comes twice does so within a run.
    pub(super) fn step(&mut self) -> Result<Step<&mut Branch>> {
        if let Some(&place) = self.behind.last() {
            match self.branches[place].step()? {
                Step::Passed => return Ok(Step::Passed),
                Step::Ended => {}
                Step::Found(()) => {
                    let mut key = std::mem::take(&mut self.spare_key);
                    self.branches[place].sort_key(&self.order, &mut key)?;
                    self.heads.push(Reverse((key, place)));
                }
            }
            self.behind.pop();
            return Ok(Step::Passed);
        }
        let is_new = |Reverse((key, _)): &Reverse<(Vec<u8>, usize)>| *key != self.last_key;
        if !self.last_key.is_empty() && self.heads.peek().is_some_and(is_new) {
            self.last_key.clear();
            return Ok(Step::Ended);
        }
        let Some(Reverse((key, place))) = self.heads.pop() else { return Ok(Step::Ended) };
        self.spare_key = std::mem::replace(&mut self.last_key, key);
        self.behind.push(place);
        Ok(Step::Found(&mut self.branches[place]))
    }

    pub(super) fn is_done(&self) -> bool {
        self.heads.is_empty() && self.behind.is_empty()
    }
}
