//! Functions that keep whole rows, chosen by value or by place.

use trefoil_series::Aggregate;

use super::aggregates::{called, simple};
use super::columns::Grouping;
use super::sorting::sorted;
use crate::library::natives;
use crate::runtime::{Call, Name, Native, Stream};
use crate::{Cell, Kind, Result};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "first"("<-tables column") => |call| called(call, Aggregate::First),
    "last"("<-tables column") => |call| called(call, Aggregate::Last),
    "min"("<-tables column") => |call| called(call, Aggregate::Min),
    "max"("<-tables column") => |call| called(call, Aggregate::Max),
    "top"("<-tables n columns") => |call| sorted(call, call.tables()?, call.columns()?, true, call.get("n")?),
    "bottom"("<-tables n columns") => |call| sorted(call, call.tables()?, call.columns()?, false, call.get("n")?),
    "highestMax"("<-tables n column groupColumns") => |call| rank_groups(call, Aggregate::Max, true),
    "highestAverage"("<-tables n column groupColumns") => |call| rank_groups(call, Aggregate::Mean, true),
    "highestCurrent"("<-tables n column groupColumns") => |call| rank_groups(call, Aggregate::Last, true),
    "lowestMin"("<-tables n column groupColumns") => |call| rank_groups(call, Aggregate::Min, false),
    "lowestAverage"("<-tables n column groupColumns") => |call| rank_groups(call, Aggregate::Mean, false),
    "lowestCurrent"("<-tables n column groupColumns") => |call| rank_groups(call, Aggregate::Last, false),
};

/// Nulls are never selected, and of equal values the earlier row is.
pub(super) fn select(
    call: &Call,
    input: Stream,
    selector: Aggregate,
    name: Name,
) -> Result<Stream> {
    input.map_tables(call, move |_, table| {
        let column = table.column(&name)?;
        if matches!(selector, Aggregate::Min | Aggregate::Max) && column.kind() != Kind::Time {
            column.require_numeric(selector.name())?;
        }
        // The two zeros are equal here, though a sort tells them apart.
        let unsigned = |cell| if let Cell::Float(it) = cell { Cell::Float(it + 0.0) } else { cell };
        let mut present =
            column.cells().map(unsigned).enumerate().filter(|(_, cell)| !cell.is_null());
        let chosen = match selector {
            Aggregate::First => present.next(),
            Aggregate::Last => present.next_back(),
            Aggregate::Min => present.min_by(|left, right| left.1.cmp(&right.1)),
            _ => present.min_by(|left, right| right.1.cmp(&left.1)),
        };
        Ok(table.take(chosen.map(|(row, _)| row)))
    })
}

fn rank_groups(call: &Call, aggregate: Aggregate, descending: bool) -> Result<Stream> {
    let groups = Grouping::by(call.or("groupColumns", Vec::new())?).apply(call, call.tables()?)?;
    let together =
        Grouping::by(Vec::new()).apply(call, simple(call, groups, aggregate, call.column()?)?)?;
    sorted(call, together, vec![call.column()?], descending, call.get("n")?)
}
