//! Functions on timestamps, dates, times and time-based UUIDs.

use trefoil_common::calendar::add_months;
use trefoil_wide::value::temporal::{self, MILLIS_PER_DAY};
use trefoil_wide::value::{self, Duration, as_i64};
use trefoil_wide::{Result, Type, Value, invalid, require};

use super::{Function, failure};

const NANOS_PER_MILLI: i64 = 1_000_000;
const TICKS_PER_MILLI: i64 = 10_000;

pub(super) fn resolve(name: &str, arguments: &[Option<Type>]) -> Option<Function> {
    // Literals and markers are read as timestamps.
    let instant = match arguments.first() {
        Some(Some(ty @ (Type::TimeUuid | Type::Date))) => ty,
        Some(Some(Type::Uuid)) => &Type::TimeUuid,
        _ => &Type::Timestamp,
    };
    let current = |ty: Type| {
        Function::strict(Vec::new(), ty.clone(), move |_, run| from_millis(&ty, run.now_millis()))
    };
    let extreme = |ticks: i64, clock_and_node: u64| {
        Function::unary(&Type::Timestamp, Type::TimeUuid, move |millis| {
            Ok(temporal::timeuuid(
                as_i64(millis).wrapping_mul(TICKS_PER_MILLI).wrapping_add(ticks),
                clock_and_node,
            ))
        })
    };
    Some(match name {
        "now" | "currenttimeuuid" => {
            Function::strict(Vec::new(), Type::TimeUuid, |_, run| Ok(run.new_timeuuid()))
        }
        "currenttimestamp" => current(Type::Timestamp),
        "currentdate" => current(Type::Date),
        "currenttime" => current(Type::Time),
        "mintimeuuid" => extreme(0, 0x8080_8080_8080_8080),
        "maxtimeuuid" => extreme(TICKS_PER_MILLI - 1, 0x7f7f_7f7f_7f7f_7f7f),
        "todate" => conversion(instant, Type::Date),
        "totimestamp" => conversion(instant, Type::Timestamp),
        "tounixtimestamp" => conversion(instant, Type::BigInt),
        "floor" if arguments.first() == Some(&Some(Type::Time)) => floor_time(),
        "floor" => floor(instant, arguments.len() == 3),
        _ => return None,
    })
}

fn to_millis(ty: &Type, value: &[u8]) -> i64 {
    match ty {
        Type::TimeUuid => temporal::millis_of_timeuuid(value),
        Type::Date => temporal::days_of(value) * MILLIS_PER_DAY,
        _ => as_i64(value),
    }
}

fn from_millis(ty: &Type, millis: i64) -> Result<Value> {
    match ty {
        Type::Date => temporal::date(millis.div_euclid(MILLIS_PER_DAY))
            .ok_or_else(|| invalid!("the date is out of range")),
        Type::Time => Ok(value::bigint(millis.rem_euclid(MILLIS_PER_DAY) * NANOS_PER_MILLI)),
        _ => Ok(value::bigint(millis)),
    }
}

pub(super) fn conversion(from: &Type, to: Type) -> Function {
    let source = from.clone();
    Function::unary(from, to.clone(), move |value| from_millis(&to, to_millis(&source, value)))
}

/// A duration that is no finer than values of `ty` are.
fn step_for(ty: &Type, value: &[u8]) -> Result<Duration> {
    let step = Duration::decode(value)?;
    let is_coarse =
        if *ty == Type::Date { step.nanos == 0 } else { step.nanos % NANOS_PER_MILLI == 0 };
    require!(is_coarse, "the duration {step} is too fine for a {ty}");
    Ok(step)
}

fn add(millis: i64, step: Duration, times: i64) -> i128 {
    let days = add_months(millis.div_euclid(MILLIS_PER_DAY), i64::from(step.months) * times);
    let fixed = i64::from(step.days) * MILLIS_PER_DAY + step.nanos / NANOS_PER_MILLI;
    i128::from(days) * i128::from(MILLIS_PER_DAY)
        + i128::from(millis.rem_euclid(MILLIS_PER_DAY))
        + i128::from(fixed) * i128::from(times)
}

fn in_range(ty: &Type, millis: i128) -> Result<Value> {
    from_millis(ty, millis.try_into().map_err(|_| invalid!("the {ty} is out of range"))?)
}

/// A timestamp or date, plus or minus a duration.
pub(super) fn shift(ty: &Type, backwards: bool) -> Function {
    let own = ty.clone();
    Function::strict(vec![ty.clone(), Type::Duration], ty.clone(), move |sides, _| {
        let step = step_for(&own, &sides[1]).map_err(failure("date arithmetic"))?;
        in_range(&own, add(to_millis(&own, &sides[0]), step, if backwards { -1 } else { 1 }))
    })
}

/// Rounds an instant down to a whole number of steps from a start, which is 1970 unless given.
fn floor(ty: &Type, has_start: bool) -> Function {
    let source = ty.clone();
    let result = if *ty == Type::Date { Type::Date } else { Type::Timestamp };
    let parameters =
        [ty.clone(), Type::Duration].into_iter().chain(has_start.then(|| result.clone())).collect();
    Function::strict(parameters, result.clone(), move |arguments, _| {
        let (instant, step) =
            (i128::from(to_millis(&source, &arguments[0])), step_for(&result, &arguments[1])?);
        let start = arguments.get(2).map_or(0, |start| to_millis(&result, start));
        let span = instant - i128::from(start);
        require!(add(0, step, 1) > 0, "floor needs a positive duration");
        require!(span >= 0, "floor's start lies after the value");
        // Months vary in length, so search for the count of steps, from a bound that takes every month as 28 days.
        let shortest = add(0, Duration { months: 0, ..step }, 1)
            + i128::from(step.months) * i128::from(28 * MILLIS_PER_DAY);
        let most = i64::try_from(span / shortest).unwrap_or(i64::MAX);
        let (mut low, mut high) = (if step.months == 0 { most } else { 0 }, most);
        while low < high {
            let middle = high - (high - low) / 2;
            if add(start, step, middle) <= instant { low = middle } else { high = middle - 1 }
        }
        in_range(&result, add(start, step, low))
    })
}

fn floor_time() -> Function {
    Function::strict(vec![Type::Time, Type::Duration], Type::Time, |arguments, _| {
        let (time, step) = (as_i64(&arguments[0]), Duration::decode(&arguments[1])?);
        require!(
            step.months == 0 && step.days == 0 && step.nanos > 0,
            "floor of a time needs a positive duration below a day"
        );
        Ok(value::bigint(time - time % step.nanos))
    })
}
