//! How a source is read: whole, or for a `sort` with a `limit` only the start of each of its sorted runs.

use trefoil_common::{Condition, Order, Runs};

use super::{Foreign, TIME};
use crate::Result;
use crate::runtime::{Name, Record, Value};

/// The rows at the start of a run that a pass takes.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    All,
    /// Those that are null in this column.
    Nulls(&'a Name),
    /// Those that are not.
    Values(&'a Name),
}

pub(super) fn is_null(record: &Record, column: &str) -> bool {
    record.get(column).is_none_or(|value| matches!(value, Value::Null))
}

/// Some runs, how many rows to take from each, and which.
type Pass<'a> = (Runs, usize, Wanted<'a>);

impl Foreign {
    pub(super) fn passes(&self, conditions: &[Condition]) -> Result<Vec<Pass<'_>>> {
        if let Some(sorted) = self.sorted_passes(conditions)? {
            return Ok(sorted);
        }
        let rows = self.source.read(conditions, self.columns.as_deref());
        Ok(vec![(Box::new(std::iter::once(rows)), self.limit, Wanted::All)])
    }

    fn sorted_passes(&self, conditions: &[Condition]) -> Result<Option<Vec<Pass<'_>>>> {
        let Some(leading) = &self.leading else { return Ok(None) };
        let own_names = leading.columns.iter().map(|name| self.own_name(name));
        let Some(own_names) = own_names.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let pass = |descending, wanted| -> Result<Option<Pass>> {
            let order = Vec::from_iter(
                own_names.iter().map(|&it| Order { column: it.clone(), descending }),
            );
            let runs = self.source.read_sorted(conditions, self.columns.as_deref(), &order)?;
            // With no row at all there would be no table, where `limit` leaves an empty one.
            Ok(runs.map(|runs| (runs, leading.count.max(1), wanted)))
        };
        let passes = match &leading.columns[..] {
            _ if !leading.descending => vec![pass(false, Wanted::All)?],
            [only] if **only == *TIME && self.range.is_some() => vec![pass(true, Wanted::All)?],
            // Flux puts nulls first even here, so they are fetched from the other end.
            [only] => vec![pass(false, Wanted::Nulls(only))?, pass(true, Wanted::Values(only))?],
            _ => vec![None],
        };
        Ok(passes.into_iter().collect())
    }

    /// What the source calls the column that is shown as `name`, if that shows its values as they are.
    fn own_name<'a>(&'a self, name: &'a Name) -> Option<&'a Name> {
        let own = if **name == *TIME { &self.time_column } else { name };
        let is_replaced = **name != *TIME && *name == self.time_column
            || self.range.is_some() && matches!(&**name, "_start" | "_stop");
        let is_read = self.kinds.iter().flatten().any(|(read, _)| read == own);
        (is_read && !is_replaced && !self.floats.contains(own)).then_some(own)
    }
}
