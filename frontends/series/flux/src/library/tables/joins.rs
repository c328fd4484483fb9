//! Functions that combine streams: `union()`, `join()` and the `join` package.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::error::{bail, invalid};
use crate::foreign::collect_sides;
use crate::library::natives;
use crate::runtime::{
    Call, Context, FromValue, Function, Name, Native, Record, Sink, Stream, Value,
};
use crate::syntax::{Binary, Expr, Node, Slot};
use crate::table::Groups;
use crate::{Cell, Column, Position, Result, Table};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "union"("tables") => union,
    "join"("<-tables on method") => |call| {
        call.choice("method", &["inner"])?;
        let named = call.get::<Record>("tables")?;
        let streams = named.iter().map(|(name, value)| Ok((name.clone(), Stream::convert(value.clone())?)));
        let pair = streams.collect::<Result<Vec<_>>>()?.try_into();
        on_columns(call, pair.map_err(|_| invalid!("joins currently must only have two parents"))?)
    },
};

pub(crate) static JOIN: &[Native] = natives! {
    "tables"("<-left right on as method") => |call| {
        call.get::<Name>("method")?;
        by_function(call, method(call)?)
    },
    "inner"("<-left right on as") => |call| by_function(call, "inner"),
    "left"("<-left right on as") => |call| by_function(call, "left"),
    "right"("<-left right on as") => |call| by_function(call, "right"),
    "full"("<-left right on as") => |call| by_function(call, "full"),
    "time"("<-left right as method") => |call| EquiJoin::new(call, method(call)?, "as", ["l", "r"])?.apply(call),
};

pub(crate) static EXPERIMENTAL: &[Native] = natives! {
    "join"("left right fn") => |call| EquiJoin::new(call, "inner", "fn", ["left", "right"])?.apply(call),
};

fn union(call: &Call) -> Result<Stream> {
    let streams: Vec<Stream> = call.get("tables")?;
    if streams.len() < 2 {
        bail!("union must have at least two streams as input");
    }
    let bounds = Stream::common_bounds(&streams);
    Stream::new(call, bounds, move |context, sink| {
        streams.iter().try_for_each(|it| it.for_each_part(context, sink))
    })?
    .merged(call)
}

/// The cells of `columns` in each row; `None` where one is null or missing, as that matches nothing.
fn join_keys<'a>(
    table: &'a Table,
    columns: &[Name],
) -> impl Iterator<Item = (usize, Option<Vec<Cell>>)> + use<'a> {
    let columns: Vec<_> = columns.iter().map(|name| table.find(name)).collect();
    let cell = |column: Option<&Column>, row| Some(column?.get(row)).filter(|cell| !cell.is_null());
    (0..table.len())
        .map(move |row| (row, columns.iter().map(|column| cell(*column, row)).collect()))
}

/// The inner join of the universe: across all tables, with clashing columns renamed.
pub(super) fn on_columns(call: &Call, mut sides: [(Name, Stream); 2]) -> Result<Stream> {
    let mut on: Vec<Name> = call.get("on")?;
    on.sort();
    if on.is_empty() {
        bail!("at least one column in 'on' column list is required");
    }
    sides.sort_by(|left, right| left.0.cmp(&right.0));
    let bounds = Stream::common_bounds(&[sides[0].1.clone(), sides[1].1.clone()]);
    Stream::new(call, bounds, move |context, sink| {
        let streams = [&sides[0].1, &sides[1].1];
        let [left, right] = collect_sides(context, streams, [&on, &on], [false; 2], true)?;
        let names = |side: &Groups| -> BTreeSet<Name> {
            side.tables()
                .values()
                .flat_map(|table| &table.columns)
                .map(|column| column.name.clone())
                .collect()
        };
        let shared = &names(&left) & &names(&right);
        let right_tables: Vec<&Table> = right.tables().values().collect();
        let mut memory = context.reservation();
        let mut index: HashMap<Vec<Cell>, Vec<(usize, usize)>> = HashMap::default();
        for (number, table) in right_tables.iter().enumerate() {
            memory.grow(table.len() * (on.len() + 3) * size_of::<Cell>())?;
            for (row, key) in join_keys(table, &on) {
                key.into_iter().for_each(|key| index.entry(key).or_default().push((number, row)));
            }
        }
        let mut joined = Groups::new(context);
        for table in left.tables().values() {
            let mut keyed: Vec<_> =
                join_keys(table, &on).filter_map(|(row, key)| Some((key?, row))).collect();
            keyed.sort();
            let mut pairs: BTreeMap<usize, [Vec<usize>; 2]> = BTreeMap::new();
            let mut memory = context.reservation();
            for (key, row) in keyed {
                for &(number, partner) in index.get(&key).into_iter().flatten() {
                    memory.grow(
                        (table.columns.len() + right_tables[number].columns.len())
                            * size_of::<u64>(),
                    )?;
                    let [rows, partners] = pairs.entry(number).or_default();
                    rows.push(row);
                    partners.push(partner);
                }
            }
            for (number, [rows, partners]) in pairs {
                let halves = [table.take(rows), right_tables[number].take(partners)];
                let mut result = Table { columns: Vec::new(), length: halves[0].len() };
                for ((suffix, _), half) in sides.iter().zip(halves) {
                    for mut column in half.columns {
                        if shared.contains(&column.name) && !on.contains(&column.name) {
                            column.name = format!("{}_{suffix}", column.name).into();
                        }
                        column.in_key |= result.find(&column.name).is_some_and(Column::in_key);
                        result.set(column);
                    }
                }
                result.columns.sort_by(|left, right| left.name.cmp(&right.name));
                joined.add(result)?;
            }
        }
        joined.drain(sink)
    })
}

fn method(call: &Call) -> Result<&'static str> {
    call.choice("method", &["inner", "left", "right", "full"])
}

fn by_function(call: &Call, method: &'static str) -> Result<Stream> {
    let mut join = EquiJoin::new(call, method, "as", ["l", "r"])?;
    join.on = Default::default();
    let understood = match call.get("on")? {
        Function::Closure(closure) => {
            let left =
                closure.lambda.parameters.iter().position(|parameter| *parameter.name == *"l");
            left.and_then(|left| equalities(&closure.lambda.result, left, &mut join.on))
        }
        Function::Native(_) => None,
    };
    understood
        .ok_or_else(|| invalid!("on must have the form (l, r) => l.a == r.b and l.c == r.d"))?;
    join.apply(call)
}

/// Adds the columns that `expr` compares. The parameter `l` has the slot `left_slot`.
fn equalities(expr: &Expr, left_slot: usize, on: &mut [Vec<Name>; 2]) -> Option<()> {
    let side = |expr: &Expr| match &expr.node {
        Node::Member(record, name) => match record.node {
            Node::Variable(Slot::Local(slot @ ..2)) => {
                Some((usize::from(slot != left_slot), name.clone()))
            }
            _ => None,
        },
        _ => None,
    };
    match &expr.node {
        Node::And(operands) => {
            operands.iter().try_for_each(|operand| equalities(operand, left_slot, on))
        }
        Node::Binary(Binary::Equal, first, second) => {
            let (first, second) = (side(first)?, side(second)?);
            (first.0 != second.0)
                .then(|| [first, second].into_iter().for_each(|(side, name)| on[side].push(name)))
        }
        _ => None,
    }
}

/// Joins the tables of two streams that have the same group key.
struct EquiJoin {
    on: [Vec<Name>; 2],
    /// Whether each side's rows are kept when they have no partner.
    outer: [bool; 2],
    combine: Function,
    parameters: [&'static str; 2],
    position: Position,
}

impl EquiJoin {
    fn new(
        call: &Call,
        method: &str,
        function: &str,
        parameters: [&'static str; 2],
    ) -> Result<Self> {
        Ok(Self {
            on: [vec!["_time".into()], vec!["_time".into()]],
            outer: ["left", "right"].map(|side| method == side || method == "full"),
            combine: call.get(function)?,
            parameters,
            position: call.position,
        })
    }

    fn apply(self, call: &Call) -> Result<Stream> {
        let streams: [Stream; 2] = [call.get("left")?, call.get("right")?];
        Stream::new(call, Stream::common_bounds(&streams), move |context, sink| {
            let on = self.on.each_ref().map(Vec::as_slice);
            let sides = collect_sides(context, streams.each_ref(), on, self.outer, false)?;
            let keys: BTreeSet<_> = sides.iter().flat_map(|side| side.tables().keys()).collect();
            keys.into_iter().try_for_each(|key| {
                self.join_group(
                    context,
                    Record::of_cells(key.clone()),
                    sides.each_ref().map(|side| side.tables().get(key)),
                    sink,
                )
            })
        })
    }

    /// `key` stands in for the missing side of a row without a partner.
    fn join_group(
        &self,
        context: &Context,
        key: Record,
        tables: [Option<&Table>; 2],
        sink: &mut Sink,
    ) -> Result<()> {
        let mut matches: BTreeMap<Option<Vec<Cell>>, [Vec<usize>; 2]> = BTreeMap::new();
        for (side, table) in tables.iter().enumerate() {
            for (row, cells) in table.iter().flat_map(|table| join_keys(table, &self.on[side])) {
                matches.entry(cells).or_default()[side].push(row);
            }
        }
        let (mut result, mut memory) = (Table::default(), context.reservation());
        let mut emit = |rows: [Option<usize>; 2]| {
            let argument = |side: usize| {
                let record = tables[side]
                    .zip(rows[side])
                    .map_or_else(|| key.clone(), |(table, row)| table.record(row));
                (self.parameters[side], Value::Record(record))
            };
            result.push(&Record::convert(self.combine.apply(
                context,
                self.position,
                [argument(0), argument(1)],
            )?)?)?;
            Ok::<_, crate::Error>(memory.cover(result.size_bytes())?)
        };
        for (cells, [lefts, rights]) in matches {
            if cells.is_some() && !lefts.is_empty() && !rights.is_empty() {
                lefts.iter().try_for_each(|&left| {
                    rights.iter().try_for_each(|&right| emit([Some(left), Some(right)]))
                })?;
            } else {
                lefts
                    .iter()
                    .filter(|_| self.outer[0])
                    .try_for_each(|&left| emit([Some(left), None]))?;
                rights
                    .iter()
                    .filter(|_| self.outer[1])
                    .try_for_each(|&right| emit([None, Some(right)]))?;
            }
        }
        if result.is_empty() {
            return Ok(());
        }
        for (name, value) in key.iter() {
            let column = result.columns.iter_mut().find(|column| column.name == *name);
            match column.filter(|column| column.constant() == value.to_cell().as_ref()) {
                Some(column) => column.in_key = true,
                None => bail!(
                    "join cannot modify group key: the output record has a missing or changed {name:?}"
                ),
            }
        }
        sink(result)
    }
}
