//! The time zone at the end of a timestamp's text.

use trefoil_common::calendar::{Local, Zone};

use super::temporal::digits;

/// Cassandra reads either abbreviation as the region, so the date decides whether summer time applies.
const ABBREVIATIONS: [([&str; 2], &str); 5] = [
    (["EST", "EDT"], "America/New_York"),
    (["CST", "CDT"], "America/Chicago"),
    (["MST", "MDT"], "America/Denver"),
    (["PST", "PDT"], "America/Los_Angeles"),
    (["CET", "CEST"], "Europe/Paris"),
];

/// The instant at which clocks in `zone` show `local`. Both count milliseconds from 1970.
pub(super) fn to_utc(local: i64, zone: &str) -> Option<i64> {
    if let Some(minutes) = offset_minutes(zone) {
        return local.checked_sub(minutes * 60_000);
    }
    let abbreviated = ABBREVIATIONS.iter().find(|(names, _)| names.contains(&zone));
    let region = abbreviated.map(|(_, region)| *region).or(zone.contains('/').then_some(zone))?;
    // No zone has rules for years of five digits.
    let local = Some(Local(local)).filter(|local| local.date()[0].abs() <= 9999)?;
    Some(Zone::named(region)?.instant(local))
}

fn offset_minutes(zone: &str) -> Option<i64> {
    let offset =
        ["UTC", "GMT", "Z"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone);
    let (sign, offset) = match offset.split_at_checked(1) {
        Some(("+", rest)) => (1, rest),
        Some(("-", rest)) => (-1, rest),
        _ => return offset.is_empty().then_some(0),
    };
    let (hours, minutes) = offset.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { 0 } else { digits(minutes.trim_start_matches(':'), 60)? };
    Some(sign * (digits(hours, 19)? * 60 + minutes))
}
