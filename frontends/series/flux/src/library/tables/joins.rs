//! Functions that combine streams: `union()`, `join()` and the `join` package.

use std::collections::BTreeSet;

use super::join_sides::{LEFT, RIGHT, Reach, Sides};
use crate::error::{bail, invalid};
use crate::library::natives;
use crate::runtime::{
    Call, Context, FromValue, Function, Name, Native, Record, Sink, Stream, Value,
};
use crate::syntax::{Binary, Expr, Node, Slot};
use crate::table::{GroupKey, Groups, PART_BYTES, RowDecoder, SortedRows, encode_key, take_number};
use crate::{Column, Error, Position, Result, Table};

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
        let mut read = Sides::read(context, streams, [&on, &on], [false; 2], Reach::AllTables)?;
        let names = |side: usize| -> BTreeSet<Name> {
            let columns = read.numbers[side].values().flat_map(|&it| &read.headings[it].columns);
            columns.map(|column| column.name.clone()).collect()
        };
        let shared = &names(LEFT) & &names(RIGHT);

        // The result has the pairs of each two tables together, by the order of their keys.
        let by_rank: Vec<usize> = read.numbers.iter().flat_map(|it| it.values().copied()).collect();
        let mut ranks = vec![0_usize; by_rank.len()];
        by_rank.iter().enumerate().for_each(|(rank, &number)| ranks[number] = rank);
        let (mut pairs, mut value) = (context.sorter(), Vec::new());
        read.for_each_pair(&[], |_, pair| {
            let [Some((left, left_row)), Some((right, right_row))] = pair else { return Ok(()) };
            context.tick()?;
            let key = [ranks[left].to_be_bytes(), ranks[right].to_be_bytes()];
            left_row.clone_into(&mut value);
            value.extend_from_slice(right_row);
            Ok(pairs.push(key.as_flattened(), &value)?)
        })?;

        let (mut pairs, mut joined) = (SortedRows::new(context, pairs)?, Groups::new(context));
        while let Some(key) = pairs.key()?.map(<[u8]>::to_vec) {
            let mut rest = key.as_slice();
            let ranks = [take_number(&mut rest)?, take_number(&mut rest)?];
            let mut halves = ranks.map(|rank| RowDecoder::new(&read.headings[by_rank[rank]]));
            while !halves.iter().any(RowDecoder::is_full)
                && let Some(mut rows) = pairs.next_under(&key)?
            {
                halves.iter_mut().try_for_each(|half| half.take_row(&mut rows))?;
            }
            let halves = halves.map(|mut half| half.take_part());
            let mut result = Table { columns: Vec::new(), length: halves[LEFT].len() };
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
            let mut sides =
                Sides::read(context, streams.each_ref(), on, self.outer, Reach::SameGroupKey)?;
            let keys: BTreeSet<_> =
                sides.numbers.iter().flat_map(|it| it.keys().cloned()).collect();
            keys.iter().try_for_each(|key| self.join_group(context, key, &mut sides, sink))
        })
    }

    fn join_group(
        &self,
        context: &Context,
        key: &GroupKey,
        sides: &mut Sides,
        sink: &mut Sink,
    ) -> Result<()> {
        let (mut part, mut result) = (Table::default(), Groups::new(context));
        sides.for_each_pair(&encode_key(key), |headings, rows| {
            let has_partner = rows.iter().all(Option::is_some);
            if !has_partner && !self.outer[usize::from(rows[LEFT].is_none())] {
                return Ok(());
            }
            let argument = |side: usize| {
                // The key stands in for a missing partner.
                let record = match rows[side] {
                    Some((number, row)) => headings[number].decode_record(row)?,
                    None => Record::of_cells(key.clone()),
                };
                Ok::<_, Error>((self.parameters[side], Value::Record(record)))
            };
            let arguments = [argument(LEFT)?, argument(RIGHT)?];
            part.push(&Record::convert(self.combine.apply(context, self.position, arguments)?)?)?;
            if part.size_bytes() < PART_BYTES {
                return Ok(());
            }
            result.add(keyed(std::mem::take(&mut part), key)?)
        })?;
        if !part.is_empty() {
            result.add(keyed(part, key)?)?;
        }
        result.drain(sink)
    }
}

fn keyed(mut table: Table, key: &GroupKey) -> Result<Table> {
    for (name, cell) in key {
        let column = table.columns.iter_mut().find(|column| column.name == *name);
        match column.filter(|column| column.constant() == Some(cell)) {
            Some(column) => column.in_key = true,
            None => bail!(
                "join cannot modify group key: the output record has a missing or changed {name:?}"
            ),
        }
    }
    Ok(table)
}
