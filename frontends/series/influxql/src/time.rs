//! Time literals and durations.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use trefoil_common::calendar::{Local, Zone};
use trefoil_series::time::{DAY, HOUR, MILLISECOND, SECOND, parse_time};

use crate::{Error, Result};

const MINUTE: i64 = 60 * SECOND;

/// Two-letter units come before the one-letter units that they begin with.
const UNITS: [(&str, i64); 9] = [
    ("ns", 1),
    ("u", 1_000),
    ("µ", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", MINUTE),
    ("h", HOUR),
    ("d", DAY),
    ("w", 7 * DAY),
];

/// Reads a duration such as `1h30m`, in nanoseconds.
pub(crate) fn parse_duration(mut text: &str) -> Option<i64> {
    let mut total: i64 = 0;
    while !text.is_empty() {
        let (count, rest) =
            text.split_at(text.find(|character: char| !character.is_ascii_digit())?);
        let (unit, length) = UNITS.iter().find(|(unit, _)| rest.starts_with(unit))?;
        total = total.checked_add(count.parse::<i64>().ok()?.checked_mul(*length)?)?;
        text = &rest[unit.len()..];
    }
    Some(total)
}

/// Prints whole seconds as InfluxDB does, such as `168h0m0s`.
pub(crate) fn format_duration(duration: i64) -> String {
    match (duration / HOUR, duration % HOUR / MINUTE, duration % MINUTE / SECOND) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes}m{seconds}s"),
    }
}

/// Reads an RFC 3339 time, or a date with an optional time of day in `zone`.
pub(crate) fn parse_literal(text: &str, zone: &Zone) -> Result<i64> {
    let local = || {
        let civil: DateTime = Some(text).filter(|text| !text.contains('T'))?.parse().ok()?;
        let wall = Offset::UTC.to_timestamp(civil).ok()?.as_nanosecond();
        let local = Local(wall.div_euclid(MILLISECOND.into()).try_into().ok()?);
        i64::try_from(wall + i128::from((zone.instant(local) - local.0) * MILLISECOND)).ok()
    };
    parse_time(text).or_else(local).ok_or_else(|| {
        Error::invalid(format!(
            "invalid time '{text}': write one such as '2024-03-04T12:00:00Z', from 1678 to 2261"
        ))
    })
}
