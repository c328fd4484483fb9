//! Dates to and from text.

use trefoil_common::calendar::{MONTHS, Zone};

use super::date_reading::{parse_date, parse_formatted};
use super::function::{Args, Function, named, null_if};
use crate::code::CONVERSION_FAILURE;
use crate::{Result, Value, bail};

pub(super) const ISO_FORMAT: &str = "%Y-%m-%dT%H:%M:%S.%LZ";
pub(super) const FUNCTIONS: &[Function] = &[
    named("$dateToString", "date format? timezone? onNull?", to_string),
    named("$dateFromString", "dateString format? timezone? onNull? onError?", from_string),
];

fn to_string(args: &Args<'_>) -> Result<Value> {
    let present = |number| args.given(number).unwrap_or(&Value::Bool(true));
    null_if!(present(2));
    let zone = args.zone(2)?;
    if args[0].is_nullish() {
        return Ok(args.given(3).cloned().unwrap_or(Value::Null));
    }
    null_if!(present(1));
    let pattern = match (args.given(1), args[2].as_str()) {
        (Some(_), _) => args.text(1, 18533)?,
        (None, None | Some("UTC")) => ISO_FORMAT,
        (None, Some(_)) => ISO_FORMAT.trim_end_matches('Z'),
    };
    Ok(format(pattern, args.instant(0, 16006)?, &zone)?.into())
}

pub(super) fn format(pattern: &str, instant: i64, zone: &Zone) -> Result<String> {
    let local = zone.local(instant);
    let ([year, month, day], [hour, minute, second, milli]) = (local.date(), local.time());
    let offset = zone.offset(instant) / 60_000;
    let mut text = String::new();
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        if letter != '%' {
            text.push(letter);
            continue;
        }
        text += &match letters.next() {
            Some('Y') if !(0..=9999).contains(&year) => {
                bail!(18537, "year {year} cannot be written with four digits")
            }
            Some('Y') => format!("{year:04}"),
            Some('m') => format!("{month:02}"),
            Some('d') => format!("{day:02}"),
            Some('H') => format!("{hour:02}"),
            Some('M') => format!("{minute:02}"),
            Some('S') => format!("{second:02}"),
            Some('L') => format!("{milli:03}"),
            Some('j') => format!("{:03}", local.day_of_year()),
            Some('w') => (local.weekday() + 1).to_string(),
            Some('U') => format!("{:02}", local.week()),
            Some('G') => format!("{:04}", local.iso_date()[0]),
            Some('V') => format!("{:02}", local.iso_date()[1]),
            Some('u') => local.iso_date()[2].to_string(),
            Some('B') => MONTHS[month as usize - 1].to_owned(),
            Some('b') => MONTHS[month as usize - 1][..3].to_owned(),
            Some('z') => format!("{:+05}", offset / 60 * 100 + offset % 60),
            Some('Z') => offset.to_string(),
            Some('%') => "%".to_owned(),
            Some(other) => bail!(18536, "Invalid format character '%{other}' in format string"),
            None => bail!(18535, "Unmatched '%' at end of format string"),
        };
    }
    Ok(text)
}

fn from_string(args: &Args<'_>) -> Result<Value> {
    if args[0].is_nullish() {
        return Ok(args.given(3).cloned().unwrap_or(Value::Null));
    }
    let present = |number| args.given(number).unwrap_or(&Value::Bool(true));
    null_if!(present(1), present(2));
    let pattern = args.given(1).map(|_| args.text(1, 40684)).transpose()?;
    let zone = args.given(2).map(|_| args.zone(2)).transpose()?;
    let parsed = args.text(0, CONVERSION_FAILURE).and_then(|text| match pattern {
        Some(pattern) => {
            format(pattern, 0, &Zone::UTC)?;
            parse_formatted(text, pattern, zone)
        }
        None => parse_date(text, zone),
    });
    match (parsed, args.given(4)) {
        (Err(failure), Some(fallback)) if failure.code() == CONVERSION_FAILURE => {
            Ok(fallback.clone())
        }
        (parsed, _) => parsed.map(Value::Date),
    }
}
