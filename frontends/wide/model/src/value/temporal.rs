//! Dates, times and timestamps, as bytes and as text. Text without a zone is UTC.

use trefoil_common::calendar::{self, date_of, day_number};

use super::{Value, as_i64, zone};

/// Milliseconds in a day.
pub const MILLIS_PER_DAY: i64 = calendar::DAY;
/// Nanoseconds in a day.
pub(super) const NANOS_PER_DAY: i64 = MILLIS_PER_DAY * 1_000_000;
/// A `date` counts days from this many before 1970.
const DATE_OFFSET: i64 = 1 << 31;
/// A `timeuuid` counts 100 ns ticks from 1582; this many had passed by 1970.
const TICKS_TO_EPOCH: i64 = 122_192_928_000_000_000;

/// The `date` that lies `days` after 1970.
pub fn date(days: i64) -> Option<Value> {
    Some(super::int(u32::try_from(days.checked_add(DATE_OFFSET)?).ok()? as i32))
}

/// The days from 1970 to a `date`.
pub fn days_of(date: &[u8]) -> i64 {
    i64::from(as_i64(date) as u32) - DATE_OFFSET
}

/// A `timeuuid` from 100 ns ticks since 1970 and its last eight bytes.
pub fn timeuuid(ticks: i64, clock_and_node: u64) -> Value {
    let ticks = ticks.wrapping_add(TICKS_TO_EPOCH) as u64;
    let high = (ticks << 32) | ((ticks >> 16) & 0xffff_0000) | 0x1000 | ((ticks >> 48) & 0xfff);
    [high.to_be_bytes(), clock_and_node.to_be_bytes()].concat().into()
}

/// The milliseconds from 1970 to a `timeuuid`.
pub fn millis_of_timeuuid(id: &[u8]) -> i64 {
    let high = as_i64(&id[..id.len().min(8)]) as u64;
    let ticks = ((high & 0xfff) << 48) | ((high & 0xffff_0000) << 16) | (high >> 32);
    (ticks as i64 - TICKS_TO_EPOCH).div_euclid(10_000)
}

pub(super) fn digits(text: &str, below: i64) -> Option<i64> {
    text.parse()
        .ok()
        .filter(|number| *number < below && text.bytes().all(|digit| digit.is_ascii_digit()))
}

/// Reads `2024-02-29` as days from 1970.
pub(super) fn parse_date(text: &str) -> Option<i64> {
    parse_day(text, 2)
}

/// Reads a date whose month and day have from `fewest_digits` to two digits.
fn parse_day(text: &str, fewest_digits: usize) -> Option<i64> {
    let fits = |part: &str| (fewest_digits..=2).contains(&part.len());
    let (sign, text) =
        text.strip_prefix('-').map_or((1, text.trim_start_matches('+')), |rest| (-1, rest));
    let (year, rest) = text.split_once('-').filter(|(year, _)| year.len() >= 4)?;
    let (month, day) = rest.split_once('-').filter(|(month, day)| fits(month) && fits(day))?;
    let civil = [sign * digits(year, 300_000_000)?, digits(month, 13)?, digits(day, 32)?];
    let days = day_number(civil[0], civil[1], civil[2]);
    (date_of(days) == civil).then_some(days)
}

/// Reads `08:12:54.1` as nanoseconds from midnight.
pub(super) fn parse_time(text: &str) -> Option<i64> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let (hours, rest) = clock.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':')?;
    let nanos = digits(fraction, i64::MAX)?
        .checked_mul(10_i64.pow(9_usize.checked_sub(fraction.len())? as u32))?;
    Some(
        ((digits(hours, 24)? * 60 + digits(minutes, 60)?) * 60 + digits(seconds, 60)?)
            * 1_000_000_000
            + nanos,
    )
}

/// Reads a date with an optional time and zone as milliseconds from 1970.
pub(super) fn parse_timestamp(text: &str) -> Option<i64> {
    let second_dash = text.match_indices('-').filter(|(at, _)| *at > 0).nth(1)?.0;
    let day_length = text[second_dash + 1..].bytes().take_while(u8::is_ascii_digit).count();
    let (date, rest) = text.split_at(second_dash + 1 + day_length);
    let rest = rest.strip_prefix([' ', 'T']).unwrap_or(rest);
    let (time, zone) =
        rest.split_at(rest.bytes().take_while(|byte| b"0123456789:.".contains(byte)).count());
    let nanos = match time.matches(':').count() {
        0 if time.is_empty() => 0,
        _ if matches!(time, "24:00" | "24:00:00") => NANOS_PER_DAY,
        1 => parse_time(&format!("{time}:00"))?,
        _ => parse_time(time)?,
    };
    // Cassandra takes `2024-2-9` only when a time follows.
    let days = parse_day(date, if time.is_empty() { 2 } else { 1 })?;
    // The earliest day begins before the earliest timestamp.
    let millis = i128::from(days) * i128::from(MILLIS_PER_DAY) + i128::from(nanos / 1_000_000);
    zone::to_utc(millis.try_into().ok()?, zone.trim())
}

pub(super) fn format_date(days: i64) -> String {
    let [year, month, day] = date_of(days);
    let sign = match year {
        ..0 => "-",
        10_000.. => "+",
        _ => "",
    };
    format!("{sign}{:04}-{month:02}-{day:02}", year.abs())
}

pub(super) fn format_time(nanos: i64) -> String {
    let seconds = nanos / 1_000_000_000;
    format!(
        "{:02}:{:02}:{:02}.{:09}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60,
        nanos % 1_000_000_000
    )
}

pub(super) fn format_timestamp(millis: i64, separator: char) -> String {
    let time = format_time(millis.rem_euclid(MILLIS_PER_DAY) * 1_000_000);
    format!("{}{separator}{}Z", format_date(millis.div_euclid(MILLIS_PER_DAY)), &time[..12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_read_in_every_spelling() {
        for text in [
            "2024-02-29 12:30",
            "2024-02-29T21:30+0900",
            "2024-02-29 07:30:00.000-05:00",
            "2024-02-29 12:30 UTC",
        ] {
            assert_eq!(parse_timestamp(text), Some(1_709_209_800_000), "{text}");
        }
        for text in
            ["2023-02-29", "29-02-2024", "2024-02-29 25:00", "2024-02-29 12", "2024-02-29é", ""]
        {
            assert_eq!(parse_timestamp(text), None, "{text}");
        }
    }

    #[test]
    fn timestamps_print_as_they_read() {
        for millis in [0, -1, 951_782_400_000, -62_135_596_800_001, 1 << 62] {
            assert_eq!(parse_timestamp(&format_timestamp(millis, 'T')), Some(millis));
        }
    }
}
