//! Times are nanoseconds since 1970-01-01 UTC in an `i64`, as in InfluxDB.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use trefoil_common::calendar::Zone;

/// Nanoseconds in a millisecond, which is the calendar's unit.
pub const MILLISECOND: i64 = 1_000_000;
/// Nanoseconds in a second.
pub const SECOND: i64 = 1_000_000_000;
/// Nanoseconds in an hour.
pub const HOUR: i64 = 3600 * SECOND;
/// Nanoseconds in 24 hours.
pub const DAY: i64 = 24 * HOUR;
/// The earliest time a point can have, in 1677.
pub const MIN_TIME: i64 = i64::MIN + 2;
/// The latest time a point can have, in 2262.
pub const MAX_TIME: i64 = i64::MAX - 1;

/// The times from `start` up to, but not including, `stop`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeRange {
    /// The first time inside the range.
    pub start: i64,
    /// The first time after the range.
    pub stop: i64,
}

impl TimeRange {
    /// Every time a point can have.
    pub const ALL: Self = Self { start: i64::MIN, stop: i64::MAX };

    /// The range `start..stop`.
    pub fn new(start: i64, stop: i64) -> Self {
        Self { start, stop }
    }

    /// The range `first..=last`.
    pub fn inclusive(first: i64, last: i64) -> Self {
        Self { start: first, stop: last.saturating_add(1) }
    }

    /// The window around `time`, among windows `width` long of which one starts at `offset`.
    #[inline]
    pub fn window(time: i64, width: i64, offset: i64) -> Self {
        let width = width.max(1);
        let phase = if (0..width).contains(&offset) { offset } else { offset.rem_euclid(width) };
        let into = time.rem_euclid(width) - phase;
        let into = if into < 0 { into + width } else { into };
        Self { start: time.saturating_sub(into), stop: time.saturating_add(width - into) }
    }

    /// Whether no time is inside.
    pub fn is_empty(self) -> bool {
        self.start >= self.stop
    }

    /// Whether `time` is inside.
    pub fn contains(self, time: i64) -> bool {
        self.start <= time && time < self.stop
    }

    /// Whether all of `other` is inside.
    pub fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.stop <= self.stop
    }

    /// Whether some time is inside both.
    pub fn overlaps(self, other: Self) -> bool {
        !self.intersect(other).is_empty()
    }

    /// The times inside both.
    #[must_use]
    pub fn intersect(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), stop: self.stop.min(other.stop) }
    }

    /// The smallest range that covers both.
    #[must_use]
    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), stop: self.stop.max(other.stop) }
    }
}

/// Windows of one width on the local clock, so a day's window is 23 or 25 hours long at a clock change.
#[derive(Debug, Clone)]
pub struct Windows {
    /// In nanoseconds.
    pub width: i64,
    /// One window starts this long after the local clock shows the start of 1970.
    pub offset: i64,
    /// Where the clock is.
    pub zone: Zone,
}

impl Windows {
    /// The window that holds `time`.
    #[inline]
    pub fn around(&self, time: i64) -> TimeRange {
        match self.zone.is_utc() {
            true => TimeRange::window(time, self.width, self.offset),
            false => self.around_local(time),
        }
    }

    fn around_local(&self, time: i64) -> TimeRange {
        let shift_at = |time| offset_at(&self.zone, time);
        let shift = shift_at(time);
        let window = TimeRange::window(time, self.width, self.offset.saturating_sub(shift));
        // An edge across a clock change moves with the clock, unless the change is wider than a window.
        let on_its_own_clock = |edge: i64| {
            let change = shift - shift_at(edge);
            let moved = edge.saturating_add(change);
            let applies =
                change.abs() < self.width && (change > 0 || shift_at(moved) == shift_at(edge));
            if applies { moved } else { edge }
        };
        TimeRange::new(
            on_its_own_clock(window.start).min(time),
            on_its_own_clock(window.stop).max(time.saturating_add(1)),
        )
    }
}

/// The unit of the timestamps in line protocol.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// `ns` or `n`.
    #[default]
    Nanoseconds,
    /// `us` or `u`.
    Microseconds,
    /// `ms`.
    Milliseconds,
    /// `s`.
    Seconds,
    /// `m`.
    Minutes,
    /// `h`.
    Hours,
}

impl Precision {
    /// The length of the unit.
    pub fn nanoseconds(self) -> i64 {
        match self {
            Self::Nanoseconds => 1,
            Self::Microseconds => 1_000,
            Self::Milliseconds => MILLISECOND,
            Self::Seconds => SECOND,
            Self::Minutes => 60 * SECOND,
            Self::Hours => HOUR,
        }
    }
}

impl FromStr for Precision {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        Ok(match text {
            "ns" | "n" => Self::Nanoseconds,
            "us" | "u" | "µs" | "µ" => Self::Microseconds,
            "ms" => Self::Milliseconds,
            "s" => Self::Seconds,
            "m" => Self::Minutes,
            "h" => Self::Hours,
            _ => {
                let message = format!("invalid precision {text:?}: use ns, us, ms, s, m or h");
                return Err(crate::Error::Invalid(message));
            }
        })
    }
}

/// How many nanoseconds east of UTC `zone` is at `time`.
pub fn offset_at(zone: &Zone, time: i64) -> i64 {
    zone.offset(time.div_euclid(MILLISECOND)) * MILLISECOND
}

/// The instant that `time` stands for.
pub fn instant(time: i64) -> jiff::Timestamp {
    // Every i64 of nanoseconds lies well inside jiff's years, so the fallback is never taken.
    jiff::Timestamp::from_nanosecond(time.into()).unwrap_or_default()
}

/// Prints `time` in RFC 3339, in UTC and without trailing zeros.
pub fn format_time(time: i64) -> impl std::fmt::Display {
    instant(time)
}

/// Reads an RFC 3339 time. `None` if it is malformed or does not fit.
pub fn parse_time(text: &str) -> Option<i64> {
    text.parse::<jiff::Timestamp>().ok()?.as_nanosecond().try_into().ok()
}
