//! `$group`.
//!
//! Each row first becomes a *record*: the key of its group, and a payload of encoded values. That needs nothing but
//! the row, so any thread can do it. The [`grouping`] then adds records to groups, and spills records, never rows.
//!
//! ```text
//! {_id: {city: "$city"}, sold: {$sum: "$price"}}   on   {city: "Oslo", price: 5, ...}
//!
//! key       the sort key of "Oslo", under the collation
//! payload   "Oslo"  5
//! ```

mod grouping;
mod table;

use trefoil_engine::Reservation;

use self::grouping::Grouping;
use super::records::Sink;
use super::{Origin, Row, Rows, Stage, rows_needed};
use crate::accumulator::{Accumulator, State};
use crate::expr::Expr;
use crate::input::Input;
use crate::needs::Needs;
use crate::value::RawValue;
use crate::{Context, Doc, Path, Result, Text, Value, ensure, error};

/// In a key, it stands for a field of the `_id` that is missing. No value's key begins with it.
const ABSENT: u8 = 0;

/// A parsed `$group`.
#[derive(Clone)]
pub(crate) struct Group {
    id: Expr,
    outputs: Outputs,
}

/// The buffers in which one thread makes records.
pub(super) struct Encoder {
    key: Vec<u8>,
    payload: Vec<u8>,
    memory: Reservation,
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
            bytes: id.memory() + size_of::<Totals>() + size_of_val(&states[..]),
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

    fn have_fixed_size(&self) -> bool {
        self.0.iter().all(|output| output.1.has_fixed_size())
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

    /// The expression of its `_id`.
    pub(crate) fn id(&self) -> &Expr {
        &self.id
    }

    /// Its other fields.
    pub(crate) fn outputs(&self) -> &[(Text, Accumulator)] {
        &self.outputs.0
    }

    pub(super) fn needs(&self) -> Needs {
        self.outputs.needs(&self.id)
    }

    /// Where in its input the value at `path` came from, if that lies in the `_id`.
    pub(super) fn origin(&self, path: &Path) -> Option<Origin> {
        let (field, rest) = path.parts().split_first()?;
        if field == "_id" { Origin::within(&self.id, rest) } else { None }
    }

    pub(super) fn run(&self, mut input: Rows, demand: Demand, context: &Context) -> Result<Rows> {
        let mut grouping = self.start(context);
        let outcome = input.try_for_each(|row| grouping.add(Input::Row(&row?)));
        drop(input);
        grouping.finish(outcome, demand)
    }

    pub(super) fn start(&self, context: &Context) -> Grouping {
        Grouping::new(self.clone(), context)
    }

    /// The group that a record is the first of. Its values have yet to be added.
    fn begin(&self, mut payload: &[u8], context: &Context) -> Result<Totals> {
        let mut next = || RawValue::read(&mut payload).to_value();
        let id = match &self.id {
            Expr::Object(fields) => {
                Value::Doc(fields.iter().map(|(name, _)| (name.clone(), next())).collect())
            }
            _ => next().or_null(),
        };
        self.outputs.start(&id, context)
    }

    /// Adds a record's values to its group, and returns about how many bytes that grew by.
    #[inline]
    fn add(&self, states: &mut [State], mut payload: &[u8], context: &Context) -> Result<usize> {
        let id_values = if let Expr::Object(fields) = &self.id { fields.len() } else { 1 };
        for _ in 0..id_values {
            RawValue::read(&mut payload);
        }
        let mut grown = 0;
        for ((_, accumulator), state) in self.outputs.0.iter().zip(states) {
            grown += accumulator.add_written(state, &mut payload, context)?;
        }
        Ok(grown)
    }
}

impl Encoder {
    pub(super) fn new(context: &Context) -> Self {
        Self { key: Vec::new(), payload: Vec::new(), memory: context.request.reservation() }
    }

    /// The key and the payload of a row's record.
    #[inline]
    pub(super) fn encode(
        &mut self,
        group: &Group,
        input: Input<'_>,
        context: &Context,
    ) -> Result<(&[u8], &[u8])> {
        self.key.clear();
        self.payload.clear();
        // The fields of a compound `_id` are written one by one, so that no document is made of them for each row.
        if let Expr::Object(fields) = &group.id {
            for (_, field) in fields {
                let start = self.payload.len();
                field.write(input, context, &mut self.payload)?;
                match RawValue::read(&mut &self.payload[start..]) {
                    value if value.is_missing() => self.key.push(ABSENT),
                    value => value.append_key(&context.collation, &mut self.key),
                }
                self.reserve()?;
            }
        } else {
            group.id.write(input, context, &mut self.payload)?;
            let id = RawValue::read(&mut &self.payload[..]).or_null();
            id.append_key(&context.collation, &mut self.key);
        }
        for (_, accumulator) in &group.outputs.0 {
            accumulator.write(input, context, &mut self.payload)?;
            self.reserve()?;
        }
        Ok((&self.key, &self.payload))
    }

    /// Many accumulators may each take a large value.
    #[inline]
    fn reserve(&mut self) -> Result<()> {
        if self.payload.len() > self.memory.bytes() {
            self.memory.grow(self.payload.len() - self.memory.bytes())?;
        }
        Ok(())
    }
}

/// How the stages after a `$group` take its rows.
#[derive(Clone, Copy)]
pub(super) enum Demand {
    /// As the client asks for them, so a cursor may stand idle.
    Gradual,
    /// All at once, into memory of their own.
    AtOnce,
    /// All at once, and they keep next to nothing: a count, or a sort with a small limit.
    Discarding,
}

impl Demand {
    pub(super) fn of(later: &[Stage]) -> Self {
        const FEW_ROWS: u64 = 100;
        let blocking = later.iter().position(|it| matches!(it, Stage::Sort(_) | Stage::Group(_)));
        let Some(place) = blocking else { return Self::Gradual };
        let holds_little = |stage: &Stage| {
            matches!(stage, Stage::Match(_) | Stage::Project(_) | Stage::ReplaceRoot(_))
        };
        let keeps_little = match &later[place] {
            Stage::Group(next) => {
                matches!(next.id, Expr::Literal(_)) && next.outputs.have_fixed_size()
            }
            _ => rows_needed(&later[place + 1..]) <= FEW_ROWS,
        };
        if keeps_little && later[..place].iter().all(holds_little) {
            Self::Discarding
        } else {
            Self::AtOnce
        }
    }
}
