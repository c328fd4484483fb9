//! Runs `SELECT`.
//!
//! The series read are sorted into *groups*, one for each measurement and set of `GROUP BY` tag values.
//! Each group becomes one series of the result, through a chain of iterators over [`Row`]s:
//!
//! ```text
//!  members of the group --merge by time--> reduce each window --> fill --> transform --.
//!  (stored series, or      \                                                            +--> join by time --> arithmetic
//!   a subquery's groups)    `--> the same for each other call ------------------------'
//! ```
//!
//! A query without calls goes straight from the merge to the arithmetic.

mod calls;
mod columns;
mod fill;
mod fold;
mod forecast;
mod group;
mod indicators;
mod into;
mod leading;
mod partials;
mod plan;
mod reading;
mod reduce;
mod rows;
mod schema;
mod sorted;
mod spill;
mod stored;
mod transform;

use jiff::tz::Offset;
use trefoil_common::parallel::{self, Ahead};
use trefoil_engine::Request;
use trefoil_series::time::{SECOND, offset_at};
use trefoil_series::{FieldValue, TimeRange};

use self::group::{Group, Groups};
pub(crate) use self::into::write_into;
pub(crate) use self::plan::Plan;
use self::rows::{Row, Rows};
use crate::syntax::Select;
use crate::{Cell, Context, Header, Result, Sink, output};

pub(crate) fn run(context: &Context, select: &Select, sink: &mut dyn Sink) -> Result<()> {
    if let Some(target) = &select.into {
        let written =
            context.atomically(|context| write_into(context, select, target, TimeRange::ALL))?;
        let row = vec![Cell::Time(0, Offset::UTC), Cell::count(written)];
        return output::send(sink, Header::new("result", &["time", "written"]), [Ok(row)]);
    }
    let request = context.store.request();
    let plan = Plan::new(context, select, TimeRange::ALL)?;
    let names =
        std::iter::once(&plan.time_column).chain(plan.columns.iter().map(|column| &column.name));
    let columns: Vec<String> = names.cloned().collect();
    let send = |group: &Group, ahead: Option<Vec<Row>>| {
        let rows: Rows = match ahead {
            Some(rows) => Box::new(rows.into_iter().map(Ok)),
            None => plan.rows(group, plan.range, request),
        };
        let tags = plan.dimensions.iter().cloned().zip(group.tags.iter().cloned()).collect();
        let header = Header { name: group.measurement.clone(), tags, columns: columns.clone() };
        output::send(sink, header, rows.map(|row| Ok(cells(&plan, row?))))
    };
    plan.for_each_group(request, send)
}

impl Plan {
    /// Visits the groups in order, with the rows of those that were computed ahead.
    fn for_each_group(
        &self,
        request: &Request,
        mut visit: impl FnMut(&Group, Option<Vec<Row>>) -> Result<()>,
    ) -> Result<()> {
        let Groups { each: mut groups, are_read } = self.groups(request)?;
        if are_read || !self.reads_series_in_turn() {
            return groups.try_for_each(|group| visit(&group?, None));
        }
        let compute = |group: &Group, ahead: &mut Ahead| {
            ahead.collect(self.rows(group, self.range, ahead.request), Row::size_bytes)
        };
        parallel::in_order(request, groups, compute, |group, rows| visit(group, rows))
    }
}

fn cells(plan: &Plan, row: Row) -> Vec<Cell> {
    let offset = Offset::from_seconds((offset_at(&plan.zone, row.time) / SECOND) as i32);
    let mut cells = Vec::with_capacity(1 + row.values.len());
    cells.push(Cell::Time(row.time, offset.unwrap_or(Offset::UTC)));
    for value in row.values {
        cells.push(value.filter(is_finite).map_or(Cell::Null, Cell::Value));
    }
    cells
}

/// Neither JSON nor a field can hold what `sqrt(-1)` or `ln(0)` gives, so it counts as null.
fn is_finite(value: &FieldValue) -> bool {
    value.as_f64().is_none_or(f64::is_finite)
}
