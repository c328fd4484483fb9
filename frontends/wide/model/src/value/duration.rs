//! Durations: months, days and nanoseconds, kept apart because their lengths vary.

use std::fmt;

use super::{Value, vint};
use crate::{Result, invalid};

const SECOND: i64 = 1_000_000_000;

/// Each unit, largest first, with the part it adds to (months, days, nanoseconds) and how much.
const UNITS: [(&str, usize, i64); 10] = [
    ("y", 0, 12),
    ("mo", 0, 1),
    ("w", 1, 7),
    ("d", 1, 1),
    ("h", 2, 3600 * SECOND),
    ("m", 2, 60 * SECOND),
    ("s", 2, SECOND),
    ("ms", 2, 1_000_000),
    ("us", 2, 1000),
    ("ns", 2, 1),
];

/// A `duration`. All three parts have the same sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Duration {
    /// Calendar months.
    pub months: i32,
    /// Calendar days.
    pub days: i32,
    /// Nanoseconds.
    pub nanos: i64,
}

impl Duration {
    fn from_parts([months, days, nanos]: [i64; 3]) -> Option<Duration> {
        let is_mixed = months.max(days).max(nanos) > 0 && months.min(days).min(nanos) < 0;
        (!is_mixed).then_some(Duration {
            months: months.try_into().ok()?,
            days: days.try_into().ok()?,
            nanos,
        })
    }

    /// Reads the wire form.
    pub fn decode(mut value: &[u8]) -> Result<Duration> {
        let mut take = || vint::take_signed(&mut value);
        let parts = take().zip(take()).zip(take()).filter(|_| value.is_empty());
        parts
            .and_then(|((months, days), nanos)| Duration::from_parts([months, days, nanos]))
            .ok_or_else(|| invalid!("the bytes are not a valid duration"))
    }

    /// The wire form.
    pub fn encode(&self) -> Value {
        let mut out = Vec::new();
        [self.months.into(), self.days.into(), self.nanos]
            .into_iter()
            .for_each(|part| vint::put_signed(&mut out, part));
        out.into()
    }

    /// Reads `1h30m`, `PT1H30M` or `P0000-00-00T01:30:00`, each with an optional minus sign.
    pub fn parse(text: &str) -> Option<Duration> {
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let text = match text.strip_prefix('P') {
            Some(iso) => iso_with_units(iso)?,
            None if text.is_empty() => return None,
            None => text.to_lowercase().replace('µ', "u"),
        };
        let (mut parts, mut units, mut rest) = ([0_i64; 3], UNITS.iter(), text.as_str());
        while !rest.is_empty() {
            let (amount, tail) = rest.split_at(rest.find(|symbol: char| !symbol.is_ascii_digit())?);
            let (unit, tail) = tail
                .split_at(tail.find(|symbol: char| symbol.is_ascii_digit()).unwrap_or(tail.len()));
            // Searching onwards from the last unit refuses repeated and misordered ones.
            let &(_, part, factor) = units.find(|(name, ..)| *name == unit)?;
            parts[part] =
                parts[part].checked_add(amount.parse::<i64>().ok()?.checked_mul(factor * sign)?)?;
            rest = tail;
        }
        Duration::from_parts(parts)
    }
}

/// Rewrites the ISO 8601 forms, after their `P`, with CQL's units.
fn iso_with_units(iso: &str) -> Option<String> {
    let (date, time) = iso.split_once('T').unwrap_or((iso, ""));
    if date.contains('-') {
        let amounts: Vec<&str> = date.split('-').chain(time.split(':')).collect();
        let [years, months, days, hours, minutes, seconds] = amounts[..] else { return None };
        return Some(format!("{years}y{months}mo{days}d{hours}h{minutes}m{seconds}s"));
    }
    let only = |text: &str, units: &str| {
        text.chars().all(|symbol| symbol.is_ascii_digit() || units.contains(symbol))
    };
    (only(date, "YMWD") && only(time, "HMS"))
        .then(|| (date.replace('M', "mo") + time).to_lowercase())
}

impl fmt::Display for Duration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [self.months.into(), self.days.into(), self.nanos];
        if parts == [0; 3] {
            return out.write_str("0s");
        }
        if parts.iter().any(|part| *part < 0) {
            out.write_str("-")?;
        }
        let mut left = parts.map(i64::unsigned_abs);
        for (unit, part, factor) in UNITS.into_iter().filter(|(unit, ..)| *unit != "w") {
            let amount = left[part] / factor as u64;
            left[part] %= factor as u64;
            if amount > 0 {
                write!(out, "{amount}{unit}")?;
            }
        }
        Ok(())
    }
}
