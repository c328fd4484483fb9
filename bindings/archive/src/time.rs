//! Times and lengths of time, as people type and read them.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, ZonedDateTime};
use trefoil_engine::Timestamp;

use crate::{Error, Result};

/// Reads a time with `Z`, an offset or a zone's name, or one such as `10m ago`.
pub fn parse(text: &str, now: Timestamp) -> Result<Timestamp> {
    let text = text.trim();
    if let Some(length) = text.strip_suffix("ago") {
        let micros = i64::try_from(parse_duration(length)?.as_micros()).unwrap_or(i64::MAX);
        return Ok(Timestamp::from_micros(now.micros().saturating_sub(micros)));
    }
    let instant = match (text.parse::<ZonedDateTime>(), text.parse::<jiff::Timestamp>()) {
        (Ok(zoned), _) => return in_zone(text, &zoned),
        // An offset that contradicts its zone is no time at all.
        (_, Ok(instant)) if !text.contains('[') => instant,
        _ => with_zone_after(text)?,
    };
    Ok(Timestamp::from_micros(instant.as_microsecond()))
}

fn in_zone(text: &str, zoned: &ZonedDateTime) -> Result<Timestamp> {
    let instant = match (text.parse::<jiff::Timestamp>(), text.parse::<DateTime>()) {
        (Err(_), Ok(local)) => unambiguous(text, zoned.time_zone(), local)?,
        _ => zoned.timestamp(),
    };
    Ok(Timestamp::from_micros(instant.as_microsecond()))
}

/// As in `2026-12-31 10:15 Europe/Berlin`, or `2026-12-31 10:15:00 +01:00`.
fn with_zone_after(text: &str) -> Result<jiff::Timestamp> {
    let refusal = || {
        Error::Invalid(format!(
            "{text:?} is not a time with its zone; give one such as 2026-12-31T10:15:00Z, \
             \"2026-12-31 11:15 Europe/Berlin\" or \"10m ago\""
        ))
    };
    let (local, zone) = text.rsplit_once(' ').ok_or_else(refusal)?;
    if let Ok(instant) = format!("{local}{zone}").parse::<jiff::Timestamp>()
        && !text.contains('[')
    {
        return Ok(instant);
    }
    let has_offset = local.parse::<jiff::Timestamp>().is_ok();
    match (local.parse(), TimeZone::get(zone)) {
        (Ok(local), Ok(zone)) if !has_offset => unambiguous(text, &zone, local),
        _ => Err(refusal()),
    }
}

fn unambiguous(text: &str, zone: &TimeZone, local: DateTime) -> Result<jiff::Timestamp> {
    zone.to_ambiguous_timestamp(local).unambiguous().map_err(|_| {
        Error::Invalid(format!(
            "the clocks changed around {text:?}; give its offset, such as +01:00"
        ))
    })
}

/// Reads a length such as `30d`, `12h` or `1h 30m`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let span = text.trim().parse::<Span>();
    let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    length.and_then(Duration::try_from).map_err(|_| {
        Error::Invalid(format!(
            "{:?} is not a length of time, such as 30d, 12h or 10m",
            text.trim()
        ))
    })
}

/// In UTC, and exactly, so that [`parse`] gives it back.
pub fn shown(time: Timestamp) -> String {
    jiff::Timestamp::from_microsecond(time.micros())
        .map_or_else(|_| format!("{} microseconds from 1970", time.micros()), |it| it.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_time_gives_the_same_instant() {
        let now = parse("2026-12-31T10:25:00Z", Timestamp::MIN).unwrap();
        for text in [
            "2026-12-31T10:15:00Z",
            "2026-12-31 10:15Z",
            "2026-12-31T11:15:00+01:00",
            "2026-12-31 11:15:00 +01:00",
            "2026-12-31 10:15 UTC",
            "2026-12-31 11:15 Europe/Berlin",
            "2026-12-31T11:15[Europe/Berlin]",
            "2026-12-31T11:15+01:00[Europe/Berlin]",
            "10m ago",
            "10 minutes ago",
            " 9m 60s ago",
        ] {
            assert_eq!(shown(parse(text, now).unwrap()), "2026-12-31T10:15:00Z", "{text}");
        }
        assert_eq!(shown(parse("2d ago", now).unwrap()), "2026-12-29T10:25:00Z");
    }

    #[test]
    fn a_time_that_could_mean_two_instants_or_none_is_refused() {
        for text in [
            "",
            "ago",
            "10m",
            "-10m ago",
            "2026-12-31",
            "2026-12-31 10:15",
            "2026-12-31T10:15:00",
            "2026-12-31 10:15 Nowhere",
            "2026-12-31T10:15+05:00 Europe/Berlin",
            "2026-12-31T10:15+05:00[Europe/Berlin]",
            "2026-10-25 02:30 Europe/Berlin",
            "2026-10-25T02:30[Europe/Berlin]",
            "2026-03-29 02:30 Europe/Berlin",
        ] {
            assert!(parse(text, Timestamp::from_micros(0)).is_err(), "{text}");
        }
    }
}
