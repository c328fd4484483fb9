//! Operators that take dates apart, put them together and do arithmetic on them.

use trefoil_common::calendar::{
    DAY, Local, WEEKDAYS, Zone, day_number, iso_day_number, position_of,
};

use super::function::{Args, Body, Function, MANY, named, named_or_bare};
use crate::code::FAILED_TO_PARSE;
use crate::time::{Unit, parse_zone};
use crate::{Doc, Result, Text, Value, ensure, error};

pub(super) const FUNCTIONS: &[Function] = &[
    of_date("$year", |args| part(args, |local| local.date()[0])),
    of_date("$month", |args| part(args, |local| local.date()[1])),
    of_date("$dayOfMonth", |args| part(args, |local| local.date()[2])),
    of_date("$hour", |args| part(args, |local| local.time()[0])),
    of_date("$minute", |args| part(args, |local| local.time()[1])),
    of_date("$second", |args| part(args, |local| local.time()[2])),
    of_date("$millisecond", |args| part(args, |local| local.time()[3])),
    of_date("$dayOfYear", |args| part(args, Local::day_of_year)),
    of_date("$dayOfWeek", |args| part(args, |local| local.weekday() + 1)),
    of_date("$week", |args| part(args, Local::week)),
    of_date("$isoWeekYear", |args| {
        Ok(part(args, |local| local.iso_date()[0])?.as_integer().map_or(Value::Null, Value::Long))
    }),
    of_date("$isoWeek", |args| part(args, |local| local.iso_date()[1])),
    of_date("$isoDayOfWeek", |args| part(args, |local| local.iso_date()[2])),
    named("$dateToParts", "date timezone? iso8601?", |args| unless_null(args, to_parts)),
    named(
        "$dateFromParts",
        "year? month? day? isoWeekYear? isoWeek? isoDayOfWeek? hour? minute? second? millisecond? timezone?",
        |args| unless_null(args, from_parts),
    ).stopping_at_null(MANY),
    named("$dateAdd", "startDate unit amount timezone?", |args| {
        unless_null(args, |args| add(args, 1))
    }).stopping_at_null(MANY),
    named("$dateSubtract", "startDate unit amount timezone?", |args| {
        unless_null(args, |args| add(args, -1))
    }).stopping_at_null(MANY),
    named("$dateDiff", "startDate endDate unit timezone? startOfWeek?", difference).stopping_at_null(MANY),
    named("$dateTrunc", "date binSize? unit timezone? startOfWeek?", truncate).stopping_at_null(MANY),
];

const fn of_date(name: &'static str, body: Body) -> Function {
    named_or_bare(name, "date timezone?", body).stopping_at_null(MANY)
}

fn unless_null(args: &Args<'_>, body: impl Fn(&Args<'_>) -> Result<Value>) -> Result<Value> {
    if args.any_null() { Ok(Value::Null) } else { body(args) }
}

impl Args<'_> {
    pub(super) fn instant(&self, number: usize, code: i32) -> Result<i64> {
        self[number].as_instant().ok_or_else(|| self.wrong(code, "a date", &self[number]))
    }

    pub(super) fn zone(&self, number: usize) -> Result<Zone> {
        if self.given(number).is_some() {
            parse_zone(self.text(number, 40517)?)
        } else {
            Ok(Zone::UTC)
        }
    }

    fn unit(&self, number: usize) -> Result<Unit> {
        Unit::parse(self.text(number, 5439013)?)
    }

    /// Whether an argument of `$dateDiff` or `$dateTrunc` is null. The last, `startOfWeek`, counts only for weeks,
    /// or if it is a constant, which MongoDB checks before it knows the unit.
    fn has_null_in_use(&self) -> bool {
        let used = if self[2].as_str() == Some("week") || self.is_constant(4) { 5 } else { 4 };
        (0..used).any(|number| self.given(number).is_some_and(Value::is_nullish))
    }

    /// The day number of some day on which a week starts.
    fn week_start(&self, number: usize, unit: Unit) -> Result<i64> {
        let given = self.given(number).is_some() && unit == Unit::Days(7);
        let name =
            if given { self.text(number, 5439015)?.to_lowercase() } else { "sun".to_owned() };
        let weekday = position_of(&name, &WEEKDAYS);
        Ok(weekday.ok_or_else(|| error!(5439016, "'{name}' is not a day of the week"))? as i64 - 4)
    }
}

fn part(args: &Args<'_>, pick: fn(Local) -> i64) -> Result<Value> {
    unless_null(args, |args| Ok(Value::count(pick(args.zone(1)?.local(args.instant(0, 16006)?)))))
}

fn to_parts(args: &Args<'_>) -> Result<Value> {
    let local = args.zone(1)?.local(args.instant(0, 16006)?);
    let (names, date) = match args.given(2) {
        Some(Value::Bool(true)) => (["isoWeekYear", "isoWeek", "isoDayOfWeek"], local.iso_date()),
        Some(Value::Bool(false)) | None => (["year", "month", "day"], local.date()),
        Some(other) => return Err(args.wrong(40521, "a boolean iso8601", other)),
    };
    let names =
        names.into_iter().chain(["hour", "minute", "second", "millisecond"]).map(Text::from_static);
    Ok(names.zip(date.into_iter().chain(local.time()).map(Value::count)).collect::<Doc>().into())
}

fn from_parts(args: &Args<'_>) -> Result<Value> {
    let any_given = |numbers: std::ops::Range<usize>| {
        numbers.into_iter().any(|number| args.given(number).is_some())
    };
    let iso = any_given(3..6);
    let first = if iso { 3 } else { 0 };
    ensure!(
        !(iso && any_given(0..3)),
        40489,
        "$dateFromParts cannot mix calendar and ISO week dates"
    );
    ensure!(args.given(first).is_some(), 40516, "$dateFromParts needs year or isoWeekYear");
    let whole = |number: usize, default: i64| {
        args.given(number).map_or(Ok(default), |value| {
            value.as_whole().ok_or_else(|| args.wrong(40515, "whole numbers", value))
        })
    };
    let small = |number: usize, default: i64| -> Result<i64> {
        let part = whole(number, default)?;
        ensure!(
            i16::try_from(part).is_ok(),
            31034,
            "a part of $dateFromParts is out of range: {part}"
        );
        Ok(part)
    };
    let year = whole(first, 1970)?;
    ensure!(
        (1..=9999).contains(&year),
        if iso { 31095 } else { 40523 },
        "the year must be from 1 to 9999, not {year}"
    );
    let day = if iso { iso_day_number } else { day_number }(
        year,
        small(first + 1, 1)?,
        small(first + 2, 1)?,
    );
    let seconds = i128::from(small(6, 0)? * 3600 + small(7, 0)? * 60) + i128::from(whole(8, 0)?);
    let local = i64::try_from(seconds * 1000 + i128::from(whole(9, 0)?))
        .ok()
        .and_then(|millis| Local::at(day, millis));
    Ok(Value::Date(
        args.zone(10)?
            .instant(local.ok_or_else(|| error!(FAILED_TO_PARSE, "$dateFromParts overflowed"))?),
    ))
}

fn add(args: &Args<'_>, sign: i64) -> Result<Value> {
    let (unit, zone, start) = (args.unit(1)?, args.zone(3)?, args.instant(0, 5166403)?);
    let amount =
        args[2].as_whole().ok_or_else(|| args.wrong(5166405, "a whole amount", &args[2]))?;
    Ok(Value::Date(unit.add(start, amount.saturating_mul(sign), &zone)?))
}

/// Counts the boundaries of the unit that lie between two instants.
fn difference(args: &Args<'_>) -> Result<Value> {
    if args.has_null_in_use() {
        return Ok(Value::Null);
    }
    let (start, end) = (args.instant(0, 5166307)?, args.instant(1, 5166307)?);
    let (unit, zone) = (args.unit(2)?, args.zone(3)?);
    let week_start = args.week_start(4, unit)?;
    let number = |instant: i64| match unit {
        Unit::Millis(millis) => {
            instant.saturating_add(zone.offset(instant).rem_euclid(millis)).div_euclid(millis)
        }
        Unit::Days(days) => (zone.local(instant).day_number() - week_start).div_euclid(days),
        Unit::Months(months) => zone.local(instant).month_number().div_euclid(months),
    };
    Ok(number(end)
        .checked_sub(number(start))
        .ok_or_else(|| error!(5166308, "$dateDiff overflowed"))?
        .into())
}

/// Bins are counted from the start of the year 2000, on the zone's clock.
fn truncate(args: &Args<'_>) -> Result<Value> {
    if args.has_null_in_use() {
        return Ok(Value::Null);
    }
    let (instant, unit, zone) = (args.instant(0, 5166307)?, args.unit(2)?, args.zone(3)?);
    let size = args
        .given(1)
        .map_or(Some(1), Value::as_whole)
        .ok_or_else(|| args.wrong(5439017, "a whole binSize", &args[1]))?;
    ensure!(size > 0, 5439018, "the binSize of $dateTrunc must be greater than 0");
    let (week_start, origin, local) =
        (args.week_start(4, unit)?, day_number(2000, 1, 1), zone.local(instant));
    let floor = |value: i64, origin: i64, step: i64| {
        value.checked_sub(value.checked_sub(origin)?.rem_euclid(step.checked_mul(size)?))
    };
    let midnight = |day: i64| Local::at(day, 0).map(|local| zone.instant(local));
    let start = match unit {
        Unit::Millis(millis) => floor(instant, zone.instant(Local(origin * DAY)), millis),
        Unit::Days(days) => {
            floor(local.day_number(), origin + (week_start - origin).rem_euclid(days), days)
                .and_then(midnight)
        }
        Unit::Months(months) => floor(local.month_number(), 2000 * 12, months)
            .and_then(|month| i32::try_from(month).ok())
            .and_then(|month| midnight(day_number(0, i64::from(month) + 1, 1))),
    };
    start.map(Value::Date).ok_or_else(|| error!(5439004, "$dateTrunc overflowed"))
}
