//! What a [fold](super::fold) has found so far in each window.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trefoil_series::{Aggregate, FieldValue};

use super::rows::{self, Row};
use crate::syntax::Operator;
use crate::term::{Value, binary, compare};

/// The result over some points of one window.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Partial<V = Value> {
    /// That of the window, or of the range read if that is later.
    pub(super) start: i64,
    pub(super) count: u64,
    pub(super) time: i64,
    /// For a mean, their sum.
    pub(super) value: V,
    /// What is selected beside the call.
    pub(super) beside: Vec<V>,
}

/// One for each window. The series of a group mostly bring the same windows, each in rising order.
#[derive(Clone, Default)]
pub(super) struct Partials {
    rising: Vec<Partial>,
    /// The place after the last one found, which is tried before a search.
    guess: usize,
    /// Those that came after a later one, by start.
    late: BTreeMap<i64, Partial>,
}

impl Partials {
    #[inline]
    pub(super) fn find(&mut self, start: i64) -> Option<&mut Partial> {
        if self.rising.last()?.start < start {
            return None;
        }
        let found = match self.rising.get(self.guess) {
            Some(guess) if guess.start == start => Ok(self.guess),
            None if self.rising[0].start == start => Ok(0),
            _ => self.rising.binary_search_by_key(&start, |partial| partial.start),
        };
        let Ok(place) = found else { return self.late.get_mut(&start) };
        self.guess = place + 1;
        self.rising.get_mut(place)
    }

    /// Its window must be new.
    pub(super) fn insert(&mut self, partial: Partial) {
        match self.rising.last() {
            // A query may have a million groups with one window each.
            None => self.rising = vec![partial],
            Some(last) if last.start < partial.start => self.rising.push(partial),
            Some(_) => _ = self.late.insert(partial.start, partial),
        }
    }

    pub(super) fn into_sorted(self) -> std::vec::IntoIter<Partial> {
        let Self { mut rising, late, .. } = self;
        rising.extend(late.into_values());
        rising.sort_unstable_by_key(|partial| partial.start);
        rising.into_iter()
    }
}

impl<V> Partial<V> {
    pub(super) fn map<W>(self, convert: fn(V) -> W) -> Partial<W> {
        let Self { start, count, time, value, beside } = self;
        let beside = beside.into_iter().map(convert).collect();
        Partial { start, count, time, value: convert(value), beside }
    }
}

impl Partial {
    pub(super) fn number(&self) -> f64 {
        self.value.as_ref().and_then(FieldValue::as_f64).unwrap_or(f64::NAN)
    }

    pub(super) fn size_bytes(&self) -> usize {
        let values = std::iter::once(&self.value).chain(&self.beside);
        size_of::<Self>() + values.map(rows::value_bytes).sum::<usize>()
    }

    pub(super) fn absorb(&mut self, aggregate: Aggregate, other: Self) {
        self.count += other.count;
        let (Some(ours), Some(theirs)) = (&self.value, &other.value) else { return };
        let greater = || compare(theirs, ours).unwrap_or(std::cmp::Ordering::Equal);
        let earlier = self.time.cmp(&other.time);
        let preference = match aggregate {
            Aggregate::Count => return,
            Aggregate::Sum | Aggregate::Mean => {
                return self.value = binary(Operator::Add, ours, theirs);
            }
            Aggregate::Min => greater().reverse().then(earlier),
            Aggregate::Max => greater().then(earlier),
            // Among points of one time InfluxDB takes the greatest, except that the first boolean is false.
            Aggregate::First if matches!(ours, FieldValue::Boolean(_)) => {
                earlier.then(greater().reverse())
            }
            Aggregate::First => earlier.then(greater()),
            Aggregate::Last => earlier.reverse().then(greater()),
        };
        if preference.is_gt() {
            *self = Self { count: self.count, ..other };
        }
    }

    pub(super) fn finish(self, aggregate: Aggregate) -> Row {
        match aggregate {
            Aggregate::Count => Row::single(self.time, self.count.cast_signed()),
            Aggregate::Mean => Row::single(self.time, self.number() / self.count as f64),
            _ => Row {
                time: self.time,
                values: [self.value].into_iter().chain(self.beside).collect(),
            },
        }
    }
}
