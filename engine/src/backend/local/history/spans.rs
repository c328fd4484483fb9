//! Where older changes lie, as a bounded number of key ranges.
//!
//! When there are too many, the neighbours with the longest common prefix are joined. So spans run together within
//! one index or collection long before they reach from one object into another.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use crate::KeyRange;
use crate::backend::SharedKey;

const MOST_SPANS: usize = 2048;

/// By their first keys. They do not overlap.
#[derive(Default)]
pub(super) struct Spans(BTreeMap<SharedKey, Span>);

struct Span {
    last_key: SharedKey,
    last_change: u64,
}

impl Spans {
    /// Changes come in the order of their commits.
    pub(super) fn add(&mut self, key: SharedKey, sequence: u64) {
        match self.0.range_mut::<[u8], _>((Unbounded, Included(&*key))).next_back() {
            Some((_, span)) if key <= span.last_key => span.last_change = sequence,
            _ => _ = self.0.insert(key.clone(), Span { last_key: key, last_change: sequence }),
        }
        if self.0.len() > MOST_SPANS {
            self.join_closest_half();
        }
    }

    fn join_closest_half(&mut self) {
        let mut spans: Vec<_> = std::mem::take(&mut self.0).into_iter().map(Some).collect();
        let common_prefix = |place: &usize| match &spans[*place..] {
            [Some((_, span)), Some((next, _)), ..] => {
                span.last_key.iter().zip(next.iter()).take_while(|(a, b)| a == b).count()
            }
            _ => 0,
        };
        let mut gaps: Vec<usize> = (0..spans.len() - 1).collect();
        gaps.sort_by_cached_key(common_prefix);
        let mut closed = gaps.split_off(gaps.len() / 2);
        closed.sort_unstable();
        for gap in closed {
            if let Some((first_key, earlier)) = spans[gap].take()
                && let Some((key, span)) = &mut spans[gap + 1]
            {
                (*key, span.last_change) = (first_key, span.last_change.max(earlier.last_change));
            }
        }
        self.0 = spans.into_iter().flatten().collect();
    }

    pub(super) fn may_have_changed(&self, key: &[u8], snapshot: u64) -> bool {
        let before = self.0.range::<[u8], _>((Unbounded, Included(key))).next_back();
        before.is_some_and(|(_, span)| key <= &*span.last_key && span.last_change > snapshot)
    }

    pub(super) fn range_may_have_changed(&self, range: &KeyRange, snapshot: u64) -> bool {
        let before_end = self.0.range::<[u8], _>((Unbounded, Excluded(range.end()))).rev();
        let mut met = before_end.take_while(|(_, span)| &*span.last_key >= range.start());
        met.any(|(_, span)| span.last_change > snapshot)
    }
}
