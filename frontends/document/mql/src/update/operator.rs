//! What each update operator does to one value.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use crate::code::{BAD_VALUE, FAILED_TO_PARSE, TYPE_MISMATCH};
use crate::expr::slice;
use crate::filter::is_value_condition;
use crate::sort::ElementOrder;
use crate::value::key;
use crate::{Context, Doc, Filter, Path, Result, Value, bail, doc, ensure, error, number};

pub(super) const NAMES: [&str; 15] = [
    "$set",
    "$setOnInsert",
    "$unset",
    "$inc",
    "$mul",
    "$min",
    "$max",
    "$rename",
    "$currentDate",
    "$bit",
    "$push",
    "$addToSet",
    "$pop",
    "$pull",
    "$pullAll",
];

type BitOperation = fn(i64, i64) -> i64;

#[derive(Clone)]
pub(super) enum Operator {
    Set(Value),
    SetOnInsert(Value),
    Unset,
    Increment(Value),
    Multiply(Value),
    /// `$min` and `$max`: takes the operand if it lies to this side of the value.
    Extend(Ordering, Value),
    /// Stands at the target of a `$rename`, and becomes a `Set` for each document.
    RenameFrom(Path),
    Bits(Vec<(BitOperation, Value)>),
    Push(Push),
    AddToSet(Vec<Value>),
    Pop {
        first: bool,
    },
    PullValues(HashSet<Vec<u8>>),
    /// Tests each element, as the field `element` of a document if `wrapped`.
    PullMatching {
        filter: Box<Filter>,
        wrapped: bool,
    },
}

#[derive(Clone, Default)]
pub(super) struct Push {
    items: Vec<Value>,
    position: Option<i64>,
    order: Option<ElementOrder>,
    slice: Option<i64>,
}

impl Operator {
    pub(super) fn parse(
        name: &str,
        path: &Path,
        operand: Value,
        context: &Context,
    ) -> Result<Self> {
        let keys = |items: &[Value]| {
            items.iter().map(|item| key::encode(item, &context.collation)).collect()
        };
        let matching = |spec: &Doc, wrapped| -> Result<Self> {
            Ok(Self::PullMatching { filter: Box::new(Filter::parse(spec, context)?), wrapped })
        };
        match name {
            "$push" | "$addToSet" => context.count_array(&operand.get("$each"))?,
            // As keys.
            "$pullAll" => context.count(operand.shallow_memory())?,
            _ => {}
        }
        Ok(match (name, &operand) {
            ("$set", _) => Self::Set(operand),
            ("$setOnInsert", _) => Self::SetOnInsert(operand),
            ("$inc" | "$mul", _) if !operand.is_number() => {
                bail!(TYPE_MISMATCH, "{name} of '{path}' needs a number, not {operand}")
            }
            ("$inc", _) => Self::Increment(operand),
            ("$mul", _) => Self::Multiply(operand),
            ("$min", _) => Self::Extend(Ordering::Less, operand),
            ("$max", _) => Self::Extend(Ordering::Greater, operand),
            ("$currentDate", _) => Self::Set(current_date(&operand, context.now)?),
            ("$bit", _) => Self::Bits(bit_operations(&operand)?),
            ("$push", _) => Self::Push(Push::parse(operand)?),
            ("$addToSet", Value::Doc(spec)) if spec.names().next() == Some("$each") => {
                let Value::Array(items) = spec.get("$each") else {
                    bail!(TYPE_MISMATCH, "$each takes an array")
                };
                ensure!(spec.len() == 1, BAD_VALUE, "$addToSet takes nothing after $each");
                Self::AddToSet(items.to_vec())
            }
            ("$addToSet", _) => Self::AddToSet(vec![operand]),
            ("$pop", _) => match operand.as_whole() {
                Some(end @ (1 | -1)) => Self::Pop { first: end < 0 },
                _ => bail!(FAILED_TO_PARSE, "$pop takes 1 or -1, not {operand}"),
            },
            ("$pull", Value::Doc(spec)) if !is_value_condition(spec) => matching(spec, false)?,
            ("$pull", Value::Doc(_) | Value::Regex(_)) => {
                matching(&doc! { "element": operand }, true)?
            }
            ("$pull", _) => Self::PullValues(keys(&[operand])),
            ("$pullAll", Value::Array(items)) => Self::PullValues(keys(items)),
            ("$pullAll", _) => bail!(BAD_VALUE, "$pullAll takes an array, not {operand}"),
            _ => Self::Unset,
        })
    }

    /// Arithmetic on NaN, and a push that its own slice undoes, still count as modifications.
    pub(super) fn always_modifies(&self, old: &Value) -> bool {
        match self {
            Self::Increment(_) | Self::Multiply(_) => {
                matches!(old, Value::Double(number) if number.is_nan())
            }
            Self::Push(push) => !push.items.is_empty() || push.order.is_some(),
            _ => false,
        }
    }

    /// The new value of `field`. Missing, in or out, means that the field is absent.
    pub(super) fn apply(&self, old: Value, field: &str, context: &Context) -> Result<Value> {
        let key = |item: &Value| key::encode(item, &context.collation);
        Ok(match self {
            Self::Set(new) | Self::SetOnInsert(new) => new.clone(),
            Self::Unset | Self::RenameFrom(_) => Value::Missing,
            Self::Increment(step) if old.is_missing() => step.clone(),
            Self::Increment(step) => arithmetic("$inc", number::add, old, step, field)?,
            Self::Multiply(factor) => arithmetic("$mul", number::multiply, old, factor, field)?,
            Self::Extend(side, new)
                if old.is_missing() || new.compare(&old, &context.collation) == *side =>
            {
                new.clone()
            }
            Self::Extend(..) => old,
            Self::Bits(operations) => operations.iter().try_fold(
                old.present().unwrap_or(Value::Int(0)),
                |value, (operation, operand)| match number::Pair::of(&value, operand) {
                    Some(number::Pair::Integers { left, right, narrow }) => {
                        Ok(number::integer(operation(left, right), narrow))
                    }
                    _ => Err(error!(
                        BAD_VALUE,
                        "Cannot apply $bit to '{field}', which is a {}",
                        value.type_name()
                    )),
                },
            )?,
            Self::Push(push) => push.apply(elements(old, field, BAD_VALUE)?, context),
            Self::AddToSet(additions) => {
                let mut items = elements(old, field, BAD_VALUE)?;
                let mut seen: HashSet<_> = items.iter().map(key).collect();
                items.extend(additions.iter().filter(|item| seen.insert(key(item))).cloned());
                items.into()
            }
            _ if old.is_missing() => old,
            Self::Pop { first } => {
                let items = elements(old, field, TYPE_MISMATCH)?;
                let kept = items.len().saturating_sub(1);
                items.into_iter().skip(usize::from(*first)).take(kept).collect()
            }
            Self::PullValues(keys) => elements(old, field, BAD_VALUE)?
                .into_iter()
                .filter(|item| !keys.contains(&key(item)))
                .collect(),
            Self::PullMatching { filter, wrapped } => {
                let mut kept = Vec::new();
                for item in elements(old, field, BAD_VALUE)? {
                    let subject = if *wrapped {
                        Some(doc! { "element": item.clone() })
                    } else {
                        item.as_doc().cloned()
                    };
                    if !subject.map_or(Ok(false), |subject| filter.matches(&subject))? {
                        kept.push(item);
                    }
                }
                kept.into()
            }
        })
    }
}

fn elements(value: Value, field: &str, code: i32) -> Result<Vec<Value>> {
    match value {
        Value::Missing => Ok(Vec::new()),
        Value::Array(items) => Ok(Arc::unwrap_or_clone(items)),
        other => {
            bail!(code, "The field '{field}' must be an array but is of type {}", other.type_name())
        }
    }
}

fn arithmetic(
    name: &str,
    operation: fn(&Value, &Value) -> Option<Value>,
    old: Value,
    operand: &Value,
    field: &str,
) -> Result<Value> {
    let existed = !old.is_missing();
    let old = old.present().unwrap_or(Value::Int(0));
    let Some(new) = operation(&old, operand) else {
        bail!(
            TYPE_MISMATCH,
            "Cannot apply {name} to a value of non-numeric type: '{field}' is of type {}",
            old.type_name()
        );
    };
    let overflowed =
        old.as_integer().and(operand.as_integer()).is_some() && new.as_integer().is_none();
    ensure!(!overflowed, BAD_VALUE, "{name} of '{field}' overflows a 64-bit integer");
    // Keeps the sign of a zero and the digits of a decimal when the value is unchanged.
    let unchanged =
        existed && old.type_code() == new.type_code() && number::compare(&old, &new).is_eq();
    Ok(if unchanged { old } else { new })
}

fn current_date(operand: &Value, now: i64) -> Result<Value> {
    let kind = operand.as_doc().and_then(Doc::only).filter(|field| field.0 == "$type");
    match (operand, kind.as_ref().and_then(|field| field.1.as_str())) {
        (Value::Bool(_), _) | (_, Some("date")) => Ok(Value::Date(now)),
        (_, Some("timestamp")) => Ok(Value::next_timestamp(now)),
        _ => {
            bail!(BAD_VALUE, "$currentDate takes true, {{$type: 'date'}} or {{$type: 'timestamp'}}")
        }
    }
}

fn bit_operations(operand: &Value) -> Result<Vec<(BitOperation, Value)>> {
    let invalid = || error!(BAD_VALUE, "$bit takes and, or and xor with integers, not {operand}");
    let spec = operand.as_doc().filter(|spec| !spec.is_empty()).ok_or_else(invalid)?;
    let operations = spec.iter().map(|(name, mask)| {
        let operation: BitOperation = match &*name {
            "and" => |left, right| left & right,
            "or" => |left, right| left | right,
            "xor" => |left, right| left ^ right,
            _ => return None,
        };
        mask.as_integer().map(|_| (operation, mask))
    });
    operations.collect::<Option<_>>().ok_or_else(invalid)
}

impl Push {
    fn parse(operand: Value) -> Result<Self> {
        let Some(spec) = operand.as_doc().filter(|spec| spec.contains("$each")) else {
            return Ok(Self { items: vec![operand], ..Self::default() });
        };
        let mut push = Self::default();
        for (name, value) in spec.iter() {
            let invalid =
                |wanted: &str| error!(BAD_VALUE, "{name} in $push takes {wanted}, not {value}");
            let whole = || value.as_whole().ok_or_else(|| invalid("a whole number"));
            match &*name {
                "$each" => {
                    push.items = value.as_array().ok_or_else(|| invalid("an array"))?.to_vec()
                }
                "$position" => push.position = Some(whole()?),
                "$slice" => push.slice = Some(whole()?),
                "$sort" => {
                    push.order = Some(
                        ElementOrder::parse(&value)
                            .ok_or_else(|| invalid("1, -1 or {field: 1 or -1}"))?,
                    )
                }
                _ => bail!(BAD_VALUE, "Unrecognized clause in $push: {name}"),
            }
        }
        Ok(push)
    }

    fn apply(&self, mut items: Vec<Value>, context: &Context) -> Value {
        let length = items.len() as i64;
        let position = self
            .position
            .map_or(length, |position| if position < 0 { length + position } else { position });
        let position = position.clamp(0, length) as usize;
        items.splice(position..position, self.items.iter().cloned());
        if let Some(order) = &self.order {
            order.sort(&mut items, &context.collation);
        }
        match self.slice {
            Some(count) => slice(&items, None, count),
            None => items.into(),
        }
    }
}
