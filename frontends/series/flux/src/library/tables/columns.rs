//! Functions that change which columns there are, and which form the group key.

use std::rc::Rc;

use super::reshaped::{Points, Step, one_row_of_each_series};
use super::rows::{first_appearances, is_true};
use crate::error::bail;
use crate::library::natives;
use crate::runtime::{Call, Context, FromValue, Function, Name, Native, Origin, Record, Stream};
use crate::{Cell, Column, Kind, Result, Table};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "group"("<-tables columns mode") => group,
    "keep"("<-tables columns fn") => |call| choose(call, true),
    "drop"("<-tables columns fn") => |call| choose(call, false),
    "rename"("<-tables columns fn") => rename,
    "duplicate"("<-tables column as") => |call| duplicate(call, call.tables()?, call.get("column")?, call.get("as")?),
    "set"("<-tables key value") => |call| set(call, vec![(call.get("key")?, Cell::String(call.get("value")?))]),
    "columns"("<-tables column") => |call| list_names(call, false),
    "keys"("<-tables column") => |call| list_names(call, true),
    "keyValues"("<-tables keyColumns") => key_values,
};

pub(super) const POINT_COLUMNS: [&str; 2] = ["_time", "_value"];

/// Which columns `group()` puts in the key.
pub(super) struct Grouping {
    pub(super) columns: Vec<Name>,
    pub(super) except: bool,
}

impl Grouping {
    pub(super) fn by(columns: Vec<Name>) -> Rc<Self> {
        Rc::new(Self { columns, except: false })
    }

    pub(super) fn includes(&self, name: &str) -> bool {
        self.columns.iter().any(|column| **column == *name) != self.except
    }

    pub(super) fn apply(self: &Rc<Self>, call: &Call, input: Stream) -> Result<Stream> {
        self.step(call, Points::Unknown).apply(call, input)
    }

    fn step(self: &Rc<Self>, call: &Call, points: Points) -> Step {
        let grouping = self.clone();
        let change = move |_: &Context, mut table: Table| {
            table
                .columns
                .iter_mut()
                .for_each(|column| column.in_key = grouping.includes(&column.name));
            Ok(table)
        };
        let (grouping, position) = (Some(self.clone()), call.position);
        Step { change: Rc::new(change), regroups: true, points, grouping, position }
    }
}

fn group(call: &Call) -> Result<Stream> {
    let input = call.tables()?;
    let except = call.choice("mode", &["by", "except"])? == "except";
    let grouping = Rc::new(Grouping { columns: call.or("columns", Vec::new())?, except });
    let is_by_points = POINT_COLUMNS.iter().any(|name| grouping.includes(name));
    let (points, narrows) =
        (if is_by_points { Points::Unknown } else { Points::Kept }, input.narrows());
    Ok(grouping.step(call, points).apply(call, input)?.with_narrows(narrows))
}

/// `keep()` or `drop()`.
fn choose(call: &Call, keep: bool) -> Result<Stream> {
    let (input, position) = (call.tables()?, call.position);
    let (names, function) =
        (call.optional::<Vec<Name>>("columns")?, call.optional::<Function>("fn")?);
    if names.is_some() == function.is_some() {
        bail!("{}() needs exactly one of columns and fn", call.name);
    }
    // The tables of a read still differ without these columns, so nothing has to be gathered.
    let is_shared = |name: &Name| matches!(&**name, "_start" | "_stop" | "_time" | "_value");
    let keys_stay_distinct = !keep
        && matches!(input.origin(), Origin::Read(_))
        && names.as_ref().is_some_and(|names| names.iter().all(is_shared));
    let stays = |point: &&str| names.iter().flatten().any(|name| **name == **point) == keep;
    let points = if function.is_none() && POINT_COLUMNS.iter().all(stays) {
        Points::Kept
    } else {
        Points::Dropped
    };
    let change = move |context: &Context, mut table: Table| {
        for column in std::mem::take(&mut table.columns) {
            let named = match &function {
                Some(function) => is_true(function.apply(
                    context,
                    position,
                    [("column", column.name.clone().into())],
                )?)?,
                None => names.iter().flatten().any(|name| *name == column.name),
            };
            table.columns.extend((named == keep).then_some(column));
        }
        if table.columns.is_empty() {
            table.length = 0;
        }
        Ok(table)
    };
    let narrows = input.narrows();
    let step = Step {
        change: Rc::new(change),
        regroups: !keys_stay_distinct,
        points,
        grouping: None,
        position,
    };
    Ok(step.apply(call, input)?.with_narrows(narrows))
}

fn rename(call: &Call) -> Result<Stream> {
    let (names, function) = (call.optional::<Record>("columns")?, call.optional::<Function>("fn")?);
    if names.is_some() == function.is_some() {
        bail!("rename() needs exactly one of columns and fn");
    }
    let position = call.position;
    let is_point = |name: &Name| POINT_COLUMNS.contains(&&**name);
    let touches_points = names.iter().flat_map(Record::iter).any(|(old, new)| {
        is_point(old) || Name::convert(new.clone()).is_ok_and(|new| is_point(&new))
    });
    let points = if touches_points || function.is_some() { Points::Unknown } else { Points::Kept };
    let change = move |context: &Context, mut table: Table| {
        if let Some((name, _)) =
            names.iter().flat_map(Record::iter).find(|(name, _)| table.find(name).is_none())
        {
            bail!("rename error: column {name:?} doesn't exist");
        }
        let mut renamed: Vec<(bool, Column)> = Vec::new();
        for mut column in std::mem::take(&mut table.columns) {
            let new_name = match &function {
                Some(function) => Some(function.apply(
                    context,
                    position,
                    [("column", column.name.clone().into())],
                )?),
                None => names.as_ref().and_then(|names| names.get(&column.name).cloned()),
            };
            let changed = new_name.is_some();
            column.name = new_name.map_or(Ok(column.name), Name::convert)?;
            renamed.push((changed, column));
        }
        // A renamed column takes the place of one that had its name.
        for (changed, column) in renamed {
            if changed || table.find(&column.name).is_none() {
                table.set(column);
            }
        }
        Ok(table)
    };
    Step { change: Rc::new(change), regroups: true, points, grouping: None, position }
        .apply(call, call.tables()?)
}

pub(super) fn duplicate(call: &Call, input: Stream, source: Name, target: Name) -> Result<Stream> {
    input.regroup_if_keyed(call, vec![target.clone()], move |_, mut table| {
        let mut copy = table.column(&source)?.clone();
        copy.name = target.clone();
        table.replace(copy);
        Ok(table)
    })
}

pub(super) fn set(call: &Call, cells: Vec<(Name, Cell)>) -> Result<Stream> {
    let names = cells.iter().map(|(name, _)| name.clone()).collect();
    call.tables()?.regroup_if_keyed(call, names, move |_, mut table| {
        cells.iter().for_each(|(name, cell)| {
            table.replace(Column::repeated(name.clone(), cell.clone(), table.len()))
        });
        Ok(table)
    })
}

/// `columns()` or `keys()`.
fn list_names(call: &Call, only_key: bool) -> Result<Stream> {
    let target = call.column()?;
    one_row_of_each_series(call, call.tables()?)?.map_tables(call, move |_, table| {
        let names = table
            .columns
            .iter()
            .filter(|it| it.in_key || !only_key)
            .map(|it| Cell::String(it.name.clone()));
        table.keys_with([Column::collect(target.clone(), Kind::String, names)?])
    })
}

fn key_values(call: &Call) -> Result<Stream> {
    let names: Vec<Name> = call.get("keyColumns")?;
    call.tables()?.map_tables(call, move |_, table| {
        let (mut keys, mut values) =
            (Column::empty("_key", Kind::String), Column::empty("_value", Kind::Null));
        let mut pairs = Vec::new();
        for column in names.iter().filter_map(|name| table.find(name)) {
            pairs.extend(first_appearances(column).into_iter().map(|row| (row, column)));
        }
        if pairs.is_empty() && !table.is_empty() {
            bail!("received table with none of the key columns {names:?}");
        }
        pairs.sort_by_key(|(row, _)| *row);
        for (row, column) in pairs {
            keys.push(Cell::String(column.name.clone()))?;
            values.push(column.get(row))?;
        }
        table.keys_with([keys, values])
    })
}
