//! Operators on arrays and sets, and accumulators applied to arrays.

use std::collections::{BTreeMap, HashSet};

use super::function::{
    Args, Function, MANY, binary, named, null_if, positional, unary, until_null, variadic,
};
use crate::accumulator::{self, State};
use crate::sort::ElementOrder;
use crate::value::key;
use crate::value::memory::{ALLOCATION_BYTES, ELEMENT_BYTES};
use crate::{Result, Value, ensure, error};

pub(super) const FUNCTIONS: &[Function] = &[
    unary("$size", |args| Ok(Value::count(args.array(0, 17124)?.len()))),
    unary("$isArray", |args| Ok(args[0].as_array().is_some().into())),
    binary("$arrayElemAt", |args| {
        null_if!(args[0], args[1]);
        args.array(0, 28689)?;
        element(args, args.int(1, 28690)?)
    }),
    unary("$first", |args| element(args, 0)),
    unary("$last", |args| element(args, -1)),
    positional("$slice", 2, 3, slice_operator),
    until_null("$concatArrays", concatenate),
    unary("$reverseArray", |args| {
        null_if!(args[0]);
        Ok(args.array(0, 34435)?.iter().rev().cloned().collect())
    }),
    binary("$in", |args| {
        Ok(args.array(1, 40081)?.iter().any(|item| item.equals(&args[0], args.collation())).into())
    }),
    positional("$indexOfArray", 2, 4, index_of).stopping_at_null(1),
    positional("$range", 2, 3, range),
    named("$zip", "inputs useLongestLength? defaults?", zip),
    named("$sortArray", "input sortBy", |args| {
        let order = ElementOrder::parse(&args[1])
            .ok_or_else(|| args.wrong(2942507, "1, -1 or fields to sort by", &args[1]))?;
        null_if!(args[0]);
        let mut items = args.array(0, 2942504)?.to_vec();
        order.sort(&mut items, args.collation());
        Ok(items.into())
    }),
    unary("$allElementsTrue", |args| Ok(args.array(0, 17040)?.iter().all(Value::is_truthy).into())),
    unary("$anyElementTrue", |args| Ok(args.array(0, 17041)?.iter().any(Value::is_truthy).into())),
    until_null("$setUnion", |args| {
        combine_sets(args, 17043, |union, other| {
            other.into_iter().for_each(|(key, item)| _ = union.entry(key).or_insert(item))
        })
    }),
    until_null("$setIntersection", |args| {
        combine_sets(args, 17047, |common, mut other| {
            // Of equal elements, MongoDB keeps those of the smaller set.
            if other.len() < common.len() {
                std::mem::swap(common, &mut other);
            }
            common.retain(|key, _| other.contains_key(key));
        })
    }),
    binary("$setDifference", difference),
    positional("$setEquals", 2, MANY, |args| {
        let sets = (0..args.values.len())
            .map(|number| set(args, number, 17044))
            .collect::<Result<Vec<_>>>()?;
        Ok(sets.windows(2).all(|pair| pair[0].keys().eq(pair[1].keys())).into())
    }),
    binary("$setIsSubset", |args| {
        let (part, whole) = (set(args, 0, 17046)?, set(args, 1, 17042)?);
        Ok(part.keys().all(|key| whole.contains_key(key)).into())
    }),
    variadic("$sum", accumulate),
    variadic("$avg", accumulate),
    variadic("$min", accumulate),
    variadic("$max", accumulate),
    variadic("$stdDevPop", accumulate),
    variadic("$stdDevSamp", accumulate),
    variadic("$mergeObjects", accumulate),
    named("$firstN", "input n", pick),
    named("$lastN", "input n", pick),
    named("$minN", "input n", pick),
    named("$maxN", "input n", pick),
    named("$median", "input method", percentiles),
    named("$percentile", "input method p", percentiles),
];

/// Up to `count` elements from `start`. Without a start, a negative count takes the last ones.
pub(crate) fn slice(items: &[Value], start: Option<i64>, count: i64) -> Value {
    let start = start.unwrap_or(count.min(0));
    let start = if start < 0 { (items.len() as i64 + start).max(0) } else { start };
    items.iter().skip(start as usize).take(count.unsigned_abs() as usize).cloned().collect()
}

fn slice_operator(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0], args[1]);
    let (items, second) = (args.array(0, 28724)?, args.int(1, 28725)?);
    let Some(third) = args.given(2) else { return Ok(slice(items, None, second)) };
    null_if!(third);
    let count = args.int(2, 28727)?;
    ensure!(count > 0, 28729, "the third argument to $slice must be positive");
    Ok(slice(items, Some(second), count))
}

fn element(args: &Args<'_>, index: i64) -> Result<Value> {
    null_if!(args[0]);
    let items = args.array(0, 28689)?;
    let index = if index < 0 { items.len() as i64 + index } else { index };
    Ok(usize::try_from(index).ok().and_then(|index| items.get(index)).cloned().unwrap_or_default())
}

fn concatenate(args: &Args<'_>) -> Result<Value> {
    let mut joined = Vec::new();
    for (number, value) in args.values.iter().enumerate() {
        null_if!(value);
        let items = args.array(number, 28664)?;
        args.reserve(items.len(), ELEMENT_BYTES)?;
        joined.extend_from_slice(items);
    }
    Ok(joined.into())
}

fn index_of(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0]);
    let (items, (start, end)) = (args.array(0, 40090)?, args.search_range(9711600, 9711601)?);
    let found = items
        .iter()
        .enumerate()
        .take(end)
        .skip(start)
        .find(|item| item.1.equals(&args[1], args.collation()));
    Ok(found.map_or(Value::Int(-1), |item| Value::count(item.0)))
}

fn range(args: &Args<'_>) -> Result<Value> {
    let (start, end) = (args.int(0, 34443)?, args.int(1, 34445)?);
    let step = if args.given(2).is_some() { args.int(2, 34447)? } else { 1 };
    ensure!(step != 0, 34449, "the step of $range cannot be 0");
    let count = ((end - start + step - step.signum()) / step).max(0);
    args.reserve(count as usize, ELEMENT_BYTES)?;
    Ok((0..count).map(|number| (start + number * step) as i32).collect())
}

fn zip(args: &Args<'_>) -> Result<Value> {
    let inputs = args.array(0, 34461)?;
    ensure!(
        matches!(args[1], Value::Missing | Value::Bool(_)),
        34463,
        "useLongestLength must be a boolean"
    );
    let longest = args[1].is_truthy();
    let defaults = if args.given(2).is_some() { args.array(2, 34462)? } else { &[] };
    ensure!(!inputs.is_empty(), 34465, "$zip needs at least one input");
    ensure!(longest || defaults.is_empty(), 34466, "the defaults of $zip need useLongestLength");
    ensure!(
        defaults.is_empty() || defaults.len() == inputs.len(),
        34467,
        "$zip needs one default for each input"
    );
    let mut columns = Vec::new();
    for input in inputs {
        null_if!(input);
        columns.push(input.as_array().ok_or_else(|| args.wrong(34468, "arrays", input))?);
    }
    let lengths = columns.iter().map(|column| column.len());
    let length = if longest { lengths.max() } else { lengths.min() }.unwrap_or(0);
    args.reserve(length, ALLOCATION_BYTES + (1 + columns.len()) * ELEMENT_BYTES)?;
    let cell = |row: usize, column: usize| {
        columns[column].get(row).or(defaults.get(column)).cloned().unwrap_or(Value::Null)
    };
    Ok((0..length)
        .map(|row| (0..columns.len()).map(|column| cell(row, column)).collect::<Value>())
        .collect())
}

type Set = BTreeMap<Vec<u8>, Value>;

/// Of equal elements the first is kept.
fn set(args: &Args<'_>, number: usize, code: i32) -> Result<Set> {
    let keyed = args.array(number, code)?.iter().rev().map(|item| {
        let key = key::encode(item, args.collation());
        args.reserve(1, key.len() + ALLOCATION_BYTES + size_of::<(Vec<u8>, Value)>())?;
        Ok((key, item.clone()))
    });
    keyed.collect()
}

fn combine_sets(args: &Args<'_>, code: i32, combine: fn(&mut Set, Set)) -> Result<Value> {
    let mut result: Option<Set> = None;
    for (number, value) in args.values.iter().enumerate() {
        null_if!(value);
        let next = set(args, number, code)?;
        match &mut result {
            Some(result) => combine(result, next),
            None => result = Some(next),
        }
    }
    Ok(result.unwrap_or_default().into_values().collect())
}

fn difference(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0], args[1]);
    let items = args.array(0, 17048)?;
    args.reserve(items.len(), ALLOCATION_BYTES + 2 * ELEMENT_BYTES)?;
    let mut seen: HashSet<_> = set(args, 1, 17049)?.into_keys().collect();
    Ok(items
        .iter()
        .filter(|item| seen.insert(key::encode(item, args.collation())))
        .cloned()
        .collect())
}

fn fold(args: &Args<'_>, state: Option<State>, items: &[Value]) -> Result<Value> {
    let mut state = state
        .ok_or_else(|| error!(crate::code::INTERNAL_ERROR, "{} is no accumulator", args.name))?;
    for item in items {
        args.reserve(1, state.add(item, args.collation())?)?;
    }
    Ok(state.result())
}

/// A single argument that is an array stands for its elements.
fn accumulate(args: &Args<'_>) -> Result<Value> {
    fold(
        args,
        State::plain(args.name),
        if let [only] = args.values { only.as_list() } else { args.values },
    )
}

fn pick(args: &Args<'_>) -> Result<Value> {
    let state = State::limited(args.name, accumulator::limit(&args[1])?);
    fold(args, state, args.array(0, 5788200)?)
}

fn percentiles(args: &Args<'_>) -> Result<Value> {
    fold(args, Some(State::percentiles(&args[1], args.given(2))?), args[0].as_list())
}
