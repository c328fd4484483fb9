//! The clock, the calendar and time zones.

use trefoil_common::calendar::{Local, MONTHS, WEEKDAYS};
use trefoil_series::time::{DAY, SECOND};

use crate::library::natives;
use crate::runtime::{Call, Name, Native, Stream, Value};
use crate::time::{Duration, Location, Windows, civil, clamp};
use crate::{Cell, Kind, Result};

const ONE_DAY: Duration = Duration::exact(DAY);
const ONE_MONTH: Duration = Duration { months: 1, nanoseconds: 0 };

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "now"("") => |call| Ok(Value::Time(call.context.now.get())),
    "today"("") => |call| today(call).map(Value::Time),
    "truncateTimeColumn"("<-tables unit timeColumn") => truncate_column,
};

pub(crate) static SYSTEM: &[Native] = natives! {
    "time"("") => |call| Ok(Value::Time(call.context.snapshot.now())),
};

pub(crate) static TASKS: &[Native] = natives! {
    "lastSuccess"("orTime") => |call| call.context.last_success.map_or_else(|| call.time("orTime"), Ok).map(Value::Time),
};

pub(crate) static TIMEZONE: &[Native] = natives! {
    "fixed"("offset") => |call| location("UTC", call.get("offset")?),
    "location"("name") => |call| location(&call.get::<Name>("name")?, Duration::ZERO),
};

pub(crate) static DATE: &[Native] = natives! {
    "year"("t location") => |call| Ok(local(call)?.date()[0]),
    "quarter"("t location") => |call| Ok((local(call)?.date()[1] + 2) / 3),
    "month"("t location") => |call| Ok(local(call)?.date()[1]),
    "week"("t location") => |call| Ok(local(call)?.iso_date()[1]),
    "yearDay"("t location") => |call| Ok(local(call)?.day_of_year()),
    "monthDay"("t location") => |call| Ok(local(call)?.date()[2]),
    "weekDay"("t location") => |call| Ok(local(call)?.weekday()),
    "hour"("t location") => |call| Ok(local(call)?.time()[0]),
    "minute"("t location") => |call| Ok(local(call)?.time()[1]),
    "second"("t") => |call| Ok(local(call)?.time()[2]),
    "millisecond"("t") => |call| Ok(nanosecond(call)? / 1_000_000),
    "microsecond"("t") => |call| Ok(nanosecond(call)? / 1_000),
    "nanosecond"("t") => nanosecond,
    // As in Flux, this gives what local clocks show, labelled as UTC.
    "time"("t location") => |call| Ok(Value::Time(clamp(call.location()?.wall(call.time("t")?)))),
    "add"("d to location") => |call| shift(call, "to", 1),
    "sub"("d from location") => |call| shift(call, "from", -1),
    "truncate"("t unit location") => |call| Ok(Value::Time(grid(call, call.get("unit")?)?.around(call.time("t")?).start)),
    "scale"("d n") => |call| Ok(call.get::<Duration>("d")?.scaled(call.get("n")?)),
};

pub(crate) static EXPERIMENTAL: &[Native] = natives! {
    "addDuration"("d to location") => |call| shift(call, "to", 1),
    "subDuration"("d from location") => |call| shift(call, "from", -1),
};

pub(crate) static BOUNDARIES: &[Native] = natives! {
    "yesterday"("") => |call| span(call, today(call)?, ONE_DAY.scaled(-1), ONE_DAY),
    "sunday"("") => |call| last_weekday(call, 0),
    "monday"("") => |call| last_weekday(call, 1),
    "tuesday"("") => |call| last_weekday(call, 2),
    "wednesday"("") => |call| last_weekday(call, 3),
    "thursday"("") => |call| last_weekday(call, 4),
    "friday"("") => |call| last_weekday(call, 5),
    "saturday"("") => |call| last_weekday(call, 6),
    "month"("month_offset") => |call| {
        let first = grid(call, ONE_MONTH)?.around(call.context.now.get()).start;
        span(call, first, ONE_MONTH.scaled(call.or("month_offset", 0)?), ONE_MONTH)
    },
    "week"("week_offset start_sunday") => |call| {
        let since_start = days_since(call, i64::from(!call.or("start_sunday", false)?))?;
        let days = call.or("week_offset", 0i64)?.saturating_mul(7).saturating_sub(since_start);
        span(call, today(call)?, ONE_DAY.scaled(days), ONE_DAY.scaled(7))
    },
};

pub(crate) fn constant(name: &str) -> Option<Value> {
    let place = |names: &[&str]| names.iter().position(|known| *known == name).map(|at| at as i64);
    place(&WEEKDAYS).or(place(&MONTHS).map(|month| month + 1)).map(Value::Int)
}

pub(crate) fn utc() -> Option<Value> {
    location("UTC", Duration::ZERO).ok()
}

fn location(zone: &str, offset: Duration) -> Result<Value> {
    Location::new(zone, offset)?;
    Value::record([("zone", zone.into()), ("offset", offset.into())])
}

fn local(call: &Call) -> Result<Local> {
    Ok(civil(call.location()?.wall(call.time("t")?)))
}

fn nanosecond(call: &Call) -> Result<i64> {
    Ok(clamp(call.location()?.wall(call.time("t")?)).rem_euclid(SECOND))
}

fn shift(call: &Call, origin: &str, sign: i64) -> Result<Value> {
    Ok(Value::Time(
        call.location()?.add(call.time(origin)?, call.get::<Duration>("d")?.scaled(sign)),
    ))
}

fn grid(call: &Call, unit: Duration) -> Result<Windows> {
    Windows::new(unit, unit, Duration::ZERO, call.location()?)
}

fn today(call: &Call) -> Result<i64> {
    Ok(grid(call, ONE_DAY)?.around(call.context.now.get()).start)
}

fn truncate_column(call: &Call) -> Result<Stream> {
    let (grid, name) = (grid(call, call.get("unit")?)?, call.text("timeColumn", "_time")?);
    call.tables()?.regroup_if_keyed(call, vec![name.clone()], move |_, mut table| {
        let mut column = table.column(&name)?.clone();
        column.change(Kind::Time, |cell| {
            Ok(cell.time().map_or(Cell::Null, |time| Cell::Time(grid.around(time).start)))
        })?;
        table.set(column);
        Ok(table)
    })
}

/// Days from the latest `weekday` to today.
fn days_since(call: &Call, weekday: i64) -> Result<i64> {
    let today = civil(call.location()?.wall(call.context.now.get())).weekday();
    Ok((today - weekday).rem_euclid(7))
}

fn last_weekday(call: &Call, weekday: i64) -> Result<Value> {
    let days_ago = (days_since(call, weekday)? + 6) % 7 + 1;
    span(call, today(call)?, ONE_DAY.scaled(-days_ago), ONE_DAY)
}

fn span(call: &Call, origin: i64, offset: Duration, length: Duration) -> Result<Value> {
    let location = call.location()?;
    let start = location.add(origin, offset);
    Value::record([
        ("start", Value::Time(start)),
        ("stop", Value::Time(location.add(start, length))),
    ])
}
