//! `$densify`: fills the gaps of a sequence with documents that hold only the missing values.

use std::collections::BTreeMap;

use trefoil_common::calendar::Zone;

use super::{Row, Rows};
use crate::spill::Sorter;
use crate::time::Unit;
use crate::value::key;
use crate::{Collation, Context, Doc, Options, Path, Result, Value, bail, ensure, error, number};

/// MongoDB's limit on the documents that one stage may make up.
const MAX_GENERATED: usize = 500_000;

/// A parsed `$densify`.
#[derive(Clone)]
pub(crate) struct Densify {
    field: Path,
    partition: Vec<Path>,
    step: Value,
    unit: Option<Unit>,
    bounds: Bounds,
}

#[derive(Clone)]
enum Bounds {
    /// From the least to the greatest value of all rows.
    Full,
    /// From the least to the greatest value of each partition.
    Partition,
    /// From the first value up to, and without, the second.
    Given(Value, Value),
}

/// The state of one partition: the fields that name it, and how far its sequence has got.
struct Sequence {
    template: Doc,
    origin: Value,
    steps: i64,
}

impl Densify {
    pub(super) fn parse(operand: &Value, context: &Context) -> Result<Self> {
        let options = Options::of("$densify", operand, "field partitionByFields range")?;
        let range = options.required("range", Options::any)?;
        let range = Options::of("$densify.range", &range, "step unit bounds")?;
        let (step, bounds) =
            (range.required("step", Options::any)?, range.required("bounds", Options::any)?);
        let unit = range.text("unit")?.map(|unit| Unit::parse(&unit)).transpose()?;
        ensure!(
            step.as_f64() > Some(0.0),
            5733401,
            "the step of $densify must be a positive number"
        );
        ensure!(
            unit.is_none() || step.as_whole().is_some(),
            6586400,
            "a step with a unit must be whole"
        );
        let fits = |bound: &Value| {
            if unit.is_some() { matches!(bound, Value::Date(_)) } else { bound.is_number() }
        };
        let bounds = match (bounds.as_str(), bounds.as_array()) {
            (Some("full"), _) => Bounds::Full,
            (Some("partition"), _) => Bounds::Partition,
            (_, Some([from, to]))
                if fits(from) && fits(to) && from.compare(to, &context.collation).is_le() =>
            {
                Bounds::Given(from.clone(), to.clone())
            }
            _ => bail!(
                5733402,
                "the bounds of $densify are 'full', 'partition', or two ascending numbers or dates"
            ),
        };
        let partition = options.array("partitionByFields")?.unwrap_or_default();
        let partition = partition
            .iter()
            .map(|path| Path::strict(path.as_str().unwrap_or("")))
            .collect::<Result<_>>()?;
        Ok(Self {
            field: Path::strict(options.required("field", Options::text)?)?,
            partition,
            step,
            unit,
            bounds,
        })
    }

    pub(super) fn run(self, input: Rows, context: Context) -> Result<Rows> {
        let order = |value: &Value, made_up: bool| {
            [key::encode(&value.clone().or_null(), &Collation::SIMPLE), vec![made_up.into()]]
                .concat()
        };
        let (mut given, mut all) =
            (Sorter::new(usize::MAX, &context), Sorter::new(usize::MAX, &context));
        for row in input {
            let row = row?;
            given.push(&order(&self.field.get(&row.doc), false), &row)?;
        }
        let mut generated = 0;
        // Makes up the values of a sequence below `end`, and passes or makes up `end` itself.
        let mut fill = |all: &mut Sorter,
                        sequence: &mut Sequence,
                        end: &Value,
                        make_end: bool|
         -> Result<()> {
            loop {
                let value = self.value(sequence)?;
                let place = value.compare(end, &Collation::SIMPLE);
                if place.is_gt()
                    || matches!(&self.bounds, Bounds::Given(_, to) if value.compare(to, &Collation::SIMPLE).is_ge())
                {
                    return Ok(());
                }
                sequence.steps += 1;
                if place.is_lt() || make_end {
                    generated += 1;
                    ensure!(
                        generated <= MAX_GENERATED,
                        5897900,
                        "$densify would make up more than {MAX_GENERATED} documents"
                    );
                    let mut doc = sequence.template.clone();
                    self.field.set(&mut doc, value.clone());
                    all.push(&order(&value, true), &Row::from(doc))?;
                }
            }
        };

        let (mut sequences, mut memory) = (BTreeMap::new(), context.request.reservation());
        let (mut least, mut greatest) = (None, Value::Missing);
        if let Bounds::Given(from, to) = &self.bounds {
            (least, greatest) = (Some(from.clone()), to.clone());
            if self.partition.is_empty() {
                let sequence = Sequence { template: Doc::new(), origin: from.clone(), steps: 0 };
                sequences.insert(key::encode(&Doc::new().into(), &context.collation), sequence);
            }
        }
        for entry in given.finish()?.entries()? {
            let (key, row) = entry?;
            let value = self.field.get(&row.doc);
            if !value.is_nullish() {
                let fits = if self.unit.is_some() {
                    matches!(value, Value::Date(_))
                } else {
                    value.is_number() && !value.is_nan()
                };
                ensure!(
                    fits,
                    5733201,
                    "$densify needs numbers, or dates with a unit, and found {value}"
                );
                let mut template = Doc::new();
                self.partition.iter().for_each(|path| path.set(&mut template, path.get(&row.doc)));
                let origin = if matches!(self.bounds, Bounds::Partition) {
                    &value
                } else {
                    &*least.get_or_insert_with(|| value.clone())
                }
                .clone();
                let name = key::encode(&template.clone().into(), &context.collation);
                if !sequences.contains_key(&name) {
                    // The template shares the row's bytes.
                    memory.grow(name.len() + template.memory() + row.doc.memory())?;
                }
                fill(
                    &mut all,
                    sequences.entry(name).or_insert(Sequence { template, origin, steps: 0 }),
                    &value,
                    false,
                )?;
                if matches!(self.bounds, Bounds::Full) {
                    greatest = value;
                }
            }
            all.push(&key, &row)?;
        }
        for sequence in sequences.values_mut() {
            fill(&mut all, sequence, &greatest, true)?;
        }
        all.finish()?.rows()
    }

    fn value(&self, sequence: &Sequence) -> Result<Value> {
        let distance = number::multiply(&self.step, &Value::count(sequence.steps));
        let value = match (self.unit, &sequence.origin, distance) {
            (_, origin, _) if sequence.steps == 0 => Some(origin.clone()),
            (Some(unit), Value::Date(origin), Some(distance)) => Some(Value::Date(unit.add(
                *origin,
                distance.truncated().unwrap_or(i64::MAX),
                &Zone::UTC,
            )?)),
            (_, origin, distance) => distance.and_then(|distance| number::add(origin, &distance)),
        };
        value.ok_or_else(|| error!(5733201, "$densify cannot step from {}", sequence.origin))
    }
}
