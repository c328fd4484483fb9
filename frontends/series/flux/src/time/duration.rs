//! A length of time: calendar months and exact nanoseconds, which do not convert into each other.

use std::fmt;
use std::str::FromStr;

use trefoil_series::time::{DAY, HOUR, SECOND};

use crate::error::{bail, invalid};
use crate::{Error, Result};

const MONTH_UNITS: [(&str, i64); 2] = [("y", 12), ("mo", 1)];
const EXACT_UNITS: [(&str, i64); 8] = [
    ("w", 7 * DAY),
    ("d", DAY),
    ("h", HOUR),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];
/// A twelfth of 365.25 days, for where a month must be given some length.
const AVERAGE_MONTH: i64 = 1461 * DAY / 48;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Duration {
    pub(crate) months: i64,
    pub(crate) nanoseconds: i64,
}

impl Duration {
    pub(crate) const ZERO: Self = Self::exact(0);
    pub(crate) const SECOND: Self = Self::exact(SECOND);
    /// Flux's `inf`.
    pub(crate) const INFINITE: Self = Self::exact(i64::MAX);

    pub(crate) const fn exact(nanoseconds: i64) -> Self {
        Self { months: 0, nanoseconds }
    }

    /// The length in nanoseconds, with months of average length.
    pub(crate) fn approximate(self) -> i64 {
        self.months.saturating_mul(AVERAGE_MONTH).saturating_add(self.nanoseconds)
    }

    pub(crate) fn scaled(self, factor: i64) -> Self {
        Self {
            months: self.months.saturating_mul(factor),
            nanoseconds: self.nanoseconds.saturating_mul(factor),
        }
    }

    pub(super) fn after(self, wall: i128) -> i128 {
        super::add_months(wall, self.months.into()) + i128::from(self.nanoseconds)
    }

    /// `time` moved by this duration, in UTC.
    pub(crate) fn after_time(self, time: i64) -> i64 {
        super::clamp(self.after(time.into()))
    }
}

impl FromStr for Duration {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut rest, sign) = text.strip_prefix('-').map_or((text, 1), |rest| (rest, -1));
        let mut total = Self::ZERO;
        loop {
            let (digits, after) =
                rest.split_at(rest.find(|it: char| !it.is_ascii_digit()).unwrap_or(0));
            let unit;
            (unit, rest) =
                after.split_at(after.find(|it: char| it.is_ascii_digit()).unwrap_or(after.len()));
            let unit = if unit == "µs" { "us" } else { unit };
            let size_in =
                |units: &[(&str, i64)]| units.iter().find(|it| it.0 == unit).map(|it| it.1);
            let (part, size) = match (size_in(&MONTH_UNITS), size_in(&EXACT_UNITS)) {
                (Some(size), _) => (&mut total.months, size),
                (_, Some(size)) => (&mut total.nanoseconds, size),
                _ => bail!("invalid duration {text:?}: the units are y mo w d h m s ms us ns"),
            };
            let sum =
                digits.parse().ok().and_then(|count| size.checked_mul(count)?.checked_add(*part));
            *part = sum.ok_or_else(|| invalid!("invalid or too long duration {text:?}"))?;
            if rest.is_empty() {
                return Ok(total.scaled(sign));
            }
        }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::ZERO {
            return out.write_str("0ns");
        }
        if self.approximate() < 0 {
            out.write_str("-")?;
        }
        for (amount, units) in [(self.months, &MONTH_UNITS[..]), (self.nanoseconds, &EXACT_UNITS)] {
            let mut left = amount.unsigned_abs();
            for &(unit, size) in units {
                if left >= size as u64 {
                    write!(out, "{}{unit}", left / size as u64)?;
                    left %= size as u64;
                }
            }
        }
        Ok(())
    }
}
