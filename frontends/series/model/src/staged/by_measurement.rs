//! An index of the staged series' measurements, for statements that go through many measurements one at a time.

use std::ops::Range;

use crate::Predicate;
use crate::names::Names;
use crate::series_key::measurement_of;

#[derive(Default, Clone)]
pub(super) struct ByMeasurement {
    names: Names,
    /// The numbers of each measurement's series, which mostly come in a row.
    series: Vec<Vec<Range<usize>>>,
}

impl ByMeasurement {
    /// Series must be added in the order of their numbers.
    pub(super) fn add(&mut self, series: usize, key: &str) {
        let measurement = self.names.number(measurement_of(key));
        self.series.resize_with(self.names.len(), Vec::new);
        match self.series[measurement].last_mut() {
            Some(last) if last.end == series => last.end += 1,
            _ => self.series[measurement].push(series..series + 1),
        }
    }

    /// Of all `count` series, at least those that `predicate` holds for. Some may come twice.
    pub(super) fn candidates(&self, predicate: &Predicate, count: usize) -> Vec<Range<usize>> {
        let Some(named) = predicate.named_measurements() else {
            return std::iter::once(0..count).collect();
        };
        let found = named.into_iter().filter_map(|name| self.names.find(name));
        found.flat_map(|measurement| self.series[measurement].iter().cloned()).collect()
    }
}
