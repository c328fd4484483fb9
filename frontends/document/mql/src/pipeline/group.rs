//! `$group`.
//!
//! Groups live in a hash table until the memory pool lets it grow no more. From then on rows go to
//! an external sort by group key. Afterwards each run of equal keys continues the group that the
//! table holds for it, or starts one, so accumulators never need to be merged or written out, and
//! still see their rows in order.

use std::collections::HashMap;

use super::{Row, Rows};
use crate::accumulator::{Accumulator, State};
use crate::context::without_disk;
use crate::expr::Expr;
use crate::needs::Needs;
use crate::spill::{Entries, Sorter, holding, set_aside};
use crate::value::key;
use crate::{Context, Doc, Result, Text, Value, ensure, error};

/// A parsed `$group`.
#[derive(Clone)]
pub(crate) struct Group {
    id: Expr,
    outputs: Outputs,
}

/// Named accumulators.
#[derive(Clone)]
pub(super) struct Outputs(Vec<(Text, Accumulator)>);

/// One group's key and states.
pub(super) struct Totals {
    pub(super) id: Value,
    states: Vec<State>,
    pub(super) bytes: usize,
}

impl Outputs {
    pub(super) fn parse(spec: &Doc, context: &Context) -> Result<Self> {
        let outputs = spec.iter().map(|(field, spec)| {
            ensure!(!field.contains('.'), 40235, "the field name '{field}' cannot contain '.'");
            ensure!(
                !field.starts_with('$'),
                40236,
                "the field name '{field}' cannot be an operator"
            );
            let spec = spec.as_doc().filter(|spec| spec.starts_with_operator());
            let spec = spec.ok_or_else(|| {
                error!(40234, "the field '{field}' must be an accumulator object")
            })?;
            let (name, operand) = spec
                .only()
                .ok_or_else(|| error!(40238, "the field '{field}' must have one accumulator"))?;
            Ok((field, Accumulator::parse(&name, &operand, context)?))
        });
        Ok(Self(outputs.collect::<Result<_>>()?))
    }

    /// What the accumulators and the expression that groups their rows read.
    pub(super) fn needs(&self, key: &Expr) -> Needs {
        let mut needs = Needs::default();
        key.add_needs(&mut needs);
        self.0.iter().for_each(|output| output.1.add_needs(&mut needs));
        needs
    }

    pub(super) fn start(&self, id: &Value, context: &Context) -> Result<Totals> {
        id.check_limits()?;
        let states: Vec<State> =
            self.0.iter().map(|output| output.1.start(id, context)).collect::<Result<_>>()?;
        Ok(Totals {
            id: id.detached(),
            bytes: 2 * id.memory() + size_of::<Totals>() + size_of_val(&states[..]),
            states,
        })
    }

    /// Returns about how many bytes the group grew by.
    pub(super) fn add(&self, totals: &mut Totals, row: &Row, context: &Context) -> Result<usize> {
        let before = totals.bytes;
        for ((_, accumulator), state) in self.0.iter().zip(&mut totals.states) {
            totals.bytes += accumulator.add(state, row, context)?;
        }
        Ok(totals.bytes - before)
    }

    pub(super) fn finish(&self, totals: Totals) -> Result<Row> {
        let results = self
            .0
            .iter()
            .zip(&totals.states)
            .map(|((name, _), state)| (name.clone(), state.result()));
        let doc: Doc = [(Text::from_static("_id"), totals.id)].into_iter().chain(results).collect();
        Value::Doc(doc.clone()).check_limits()?;
        Ok(doc.into())
    }
}

/// Groups in order of first appearance. One is taken out when its spilled rows continue it.
#[derive(Default)]
struct Table {
    places: HashMap<Vec<u8>, usize>,
    groups: Vec<Option<Totals>>,
}

impl Group {
    pub(super) fn parse(spec: &Doc, context: &Context) -> Result<Self> {
        let id =
            spec.get("_id").present().ok_or_else(|| error!(15955, "a group must have an _id"))?;
        let selects = |doc: &Doc| {
            !doc.starts_with_operator()
                && doc.iter().any(|field| field.1.is_number() || matches!(field.1, Value::Bool(_)))
        };
        ensure!(
            !id.as_doc().is_some_and(selects),
            17390,
            "the _id of $group takes expressions, as in {{a: '$a'}}, and not {id}"
        );
        Ok(Self {
            id: Expr::parse(&id, context)?,
            outputs: Outputs::parse(&spec.without(&["_id"]), context)?,
        })
    }

    pub(super) fn needs(&self) -> Needs {
        self.outputs.needs(&self.id)
    }

    fn id(&self, row: &Row, context: &Context) -> Result<Value> {
        Ok(self.id.evaluate_row(row, context)?.or_null())
    }

    /// With `is_read_at_once`, a later stage takes the groups before any cursor can stand idle.
    pub(super) fn run(self, input: Rows, is_read_at_once: bool, context: Context) -> Result<Rows> {
        let (mut table, mut is_full) = (Table::default(), false);
        let mut memory = context.request.reservation();
        let mut overflow = Sorter::new(usize::MAX, &context);
        let mut key = Vec::new();
        for row in input {
            let row = row?;
            let id = self.id(&row, &context)?;
            key.clear();
            key::append(&id, &context.collation, &mut key);
            if is_full {
                overflow.push(&key, &row)?;
                continue;
            }
            let mut bytes = 0;
            let place = table.places.get(&key).copied().unwrap_or(table.groups.len());
            if place == table.groups.len() {
                let totals = self.outputs.start(&id, &context)?;
                bytes += totals.bytes;
                table.places.insert(key.clone(), place);
                table.groups.push(Some(totals));
            }
            if let Some(totals) = &mut table.groups[place] {
                bytes += self.outputs.add(totals, &row, &context)?;
            }
            if !context.allow_disk_use {
                memory.grow(bytes).map_err(without_disk)?;
            } else if !memory.try_grow(bytes) {
                memory.record(bytes);
                is_full = true;
            }
        }

        let (mut spilled, mut next) = (overflow.finish()?.entries()?.peekable(), 0);
        let outer = context.clone();
        let rows = Box::new(std::iter::from_fn(move || {
            let totals = self
                .next_spilled(&mut spilled, &mut table, &context)
                .transpose()
                .or_else(|| {
                    next += table.groups[next..].iter().position(Option::is_some)?;
                    table.groups[next].take().map(Ok)
                })?;
            Some(totals.and_then(|totals| self.outputs.finish(totals)))
        }));
        // The later stage needs memory too.
        if is_read_at_once && memory.bytes() < memory.spare_bytes() {
            return Ok(holding(rows, memory));
        }
        set_aside(rows, memory, &outer)
    }

    fn next_spilled(
        &self,
        spilled: &mut std::iter::Peekable<Entries>,
        table: &mut Table,
        context: &Context,
    ) -> Result<Option<Totals>> {
        let Some((key, first)) = spilled.next().transpose()? else { return Ok(None) };
        let mut totals = match table.places.get(&key).and_then(|&place| table.groups[place].take())
        {
            Some(begun) => begun,
            None => self.outputs.start(&self.id(&first, context)?, context)?,
        };
        // What the table held of the group is reserved already. It still counts towards one group's limit.
        let mut memory = context.request.reservation();
        let limit_bytes = memory.spare_bytes();
        memory.grow(self.outputs.add(&mut totals, &first, context)?)?;
        while let Some(entry) =
            spilled.next_if(|entry| entry.as_ref().map_or(true, |entry| entry.0 == key))
        {
            let bytes = self.outputs.add(&mut totals, &entry?.1, context)?;
            if totals.bytes > limit_bytes {
                return Err(trefoil_engine::Error::MemoryLimit { limit_bytes }.into());
            }
            memory.grow(bytes)?;
        }
        Ok(Some(totals))
    }
}
