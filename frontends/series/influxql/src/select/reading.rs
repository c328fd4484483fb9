//! Computes the rows of one group.

use trefoil_engine::Request;
use trefoil_series::{FieldType, TimeRange};

use super::calls::{Call, Reduction};
use super::group::Group;
use super::plan::Plan;
use super::rows::{self, Row, Rows, has_value};
use super::schema::Variable;
use super::{fill, fold, forecast, reduce, transform};
use crate::term::Term;

impl Plan {
    /// The window that holds `time`. Without `GROUP BY time` there is one.
    pub(super) fn window(&self, time: i64) -> TimeRange {
        self.windows.as_ref().map_or(TimeRange::ALL, |windows| windows.around(time))
    }

    /// The group's rows in `range`, with a value for each column.
    pub(super) fn rows<'a>(
        &'a self,
        group: &'a Group,
        range: TimeRange,
        request: &'a Request,
    ) -> Rows<'a> {
        let slots: Rows = if self.calls.is_empty() {
            let members = group
                .members
                .iter()
                .map(|member| member.rows(self, &self.variables, range, request));
            let streams = group.leading.iter().map(|leading| leading.rows()).chain(members);
            self.paged(rows::merge(streams.collect(), self.descending))
        } else {
            let streams = self.calls.iter().enumerate().map(|(slot, call)| {
                let reading = Reading { plan: self, group, slot, request };
                self.paged(reading.call(call, range))
            });
            rows::join(streams.collect(), 1 + self.variables.len(), self.descending)
        };
        let shows_slots = (self.columns.iter().enumerate())
            .all(|(place, column)| matches!(column.term, Term::Slot(slot) if slot == place));
        Box::new(fill::gaps_in_rows(slots, self).map(move |row| {
            request.step()?;
            let Row { time, mut values } = row?;
            if shows_slots {
                values.truncate(self.columns.len());
            } else {
                values = self.columns.iter().map(|column| column.term.evaluate(&values)).collect();
            }
            Ok(Row { time, values })
        }))
    }

    fn paged<'a>(&self, rows: Rows<'a>) -> Rows<'a> {
        let keeps_all = self.row_page.positions() == (0..usize::MAX);
        if keeps_all { rows } else { Box::new(self.row_page.of(rows)) }
    }
}

/// One group being read for one call of a plan.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    pub(super) plan: &'a Plan,
    pub(super) group: &'a Group<'a>,
    /// The call's place in the plan.
    pub(super) slot: usize,
    pub(super) request: &'a Request,
}

impl<'a> Reading<'a> {
    fn points(self, field: &Variable, range: TimeRange) -> Rows<'a> {
        let members = self
            .group
            .members
            .iter()
            .map(|member| member.points(self.plan, field, range, self.request));
        rows::merge(members.collect(), self.plan.descending)
    }

    fn call(self, call: &'a Call, range: TimeRange) -> Rows<'a> {
        let input = |input, range| Box::new(self.call(input, range).filter(has_value));
        match call {
            _ if call.result_type().is_none() => Box::new(std::iter::empty()),
            Call::Points(field) => self.points(field, range),
            Call::Fold(aggregate, field) => {
                self.one_per_window(call, fold::fold(self, *aggregate, field, range), range)
            }
            Call::Reduce(reduction, field) => {
                let reduced = reduce::each_window(self, reduction, self.points(field, range));
                match reduction {
                    Reduction::Sample(_) | Reduction::Extremes { .. } => reduced,
                    Reduction::Distinct => self.at_window_starts(reduced, range),
                    _ => self.one_per_window(call, reduced, range),
                }
            }
            Call::Integral { unit, field } => {
                let areas = transform::integral(self, *unit, self.points(field, range));
                // Without windows, InfluxDB dates an integral of floats at 0, whatever the range.
                match (&self.plan.windows, field.field_type) {
                    (None, Some(FieldType::Integer | FieldType::Unsigned)) => {
                        self.at_window_starts(areas, range)
                    }
                    _ => areas,
                }
            }
            Call::Transform(transformation, inner) => {
                let range =
                    self.plan.extended(range, call.windows_before() - inner.windows_before());
                transform::each_row(*transformation, input(inner, range), self)
            }
            Call::HoltWinters { ahead, season, with_fit, input: inner } => {
                forecast::holt_winters(self, input(inner, range), *ahead, *season, *with_fit)
            }
        }
    }

    fn one_per_window(self, call: &Call, rows: Rows<'a>, range: TimeRange) -> Rows<'a> {
        match &self.plan.windows {
            // A lone selector shows its point's own time.
            None if call.is_selector() && self.plan.calls.len() == 1 => rows,
            None => self.at_window_starts(rows, range),
            Some(windows) => fill::empty_windows(
                self.plan,
                windows,
                call,
                self.at_window_starts(rows, range),
                range,
            ),
        }
    }

    /// The one window of a query with no lower bound shows as time 0.
    fn at_window_starts(self, rows: Rows<'a>, range: TimeRange) -> Rows<'a> {
        let only_start = if range.start == TimeRange::ALL.start { 0 } else { range.start };
        let start = move |time| {
            self.plan.windows.as_ref().map_or(only_start, |windows| windows.around(time).start)
        };
        Box::new(rows.map(move |row| row.map(|row| Row { time: start(row.time), ..row })))
    }
}
