//! How MongoDB names zones and units of time.

use trefoil_common::calendar::{DAY, Local, Zone, add_months};

use crate::{Result, error};

/// An Olson name, or an offset such as `+05:30`, `-0800` or `+02`.
pub(crate) fn parse_zone(name: &str) -> Result<Zone> {
    let offset = || {
        let sign = ["+", "-"].iter().position(|sign| name.starts_with(sign))?;
        let digits = name[1..].replacen(':', "", 1);
        let number: u16 = digits.parse().ok().filter(|_| matches!(digits.len(), 2 | 4))?;
        let minutes =
            if digits.len() == 2 { number * 60 } else { number / 100 * 60 + number % 100 };
        Some(Zone::fixed([60_000, -60_000][sign] * i64::from(minutes)))
    };
    (name == "Z")
        .then_some(Zone::UTC)
        .or_else(offset)
        .or_else(|| Zone::named(name))
        .ok_or_else(|| error!(40485, "unrecognized time zone identifier: \"{name}\""))
}

/// A unit of date arithmetic.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Millis(i64),
    Days(i64),
    Months(i64),
}

impl Unit {
    pub(crate) fn parse(name: &str) -> Result<Self> {
        Ok(match name {
            "millisecond" => Self::Millis(1),
            "second" => Self::Millis(1000),
            "minute" => Self::Millis(60_000),
            "hour" => Self::Millis(3_600_000),
            "day" => Self::Days(1),
            "week" => Self::Days(7),
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            _ => crate::bail!(crate::code::FAILED_TO_PARSE, "unknown time unit value: {name}"),
        })
    }

    /// The length in milliseconds, if it is fixed.
    pub(crate) fn millis(self) -> Option<i64> {
        match self {
            Self::Millis(millis) => Some(millis),
            Self::Days(days) => Some(days * DAY),
            Self::Months(_) => None,
        }
    }

    /// Days and months keep the time on the wall clock; a day past a month's end becomes its last.
    pub(crate) fn add(self, instant: i64, amount: i64, zone: &Zone) -> Result<i64> {
        let local = zone.local(instant);
        let sum = || match self {
            Self::Millis(millis) => instant.checked_add(amount.checked_mul(millis)?),
            Self::Days(days) => Some(zone.instant(Local::at(amount.checked_mul(days)?, local.0)?)),
            Self::Months(months) => {
                let months = i64::from(i32::try_from(amount).ok()?) * months;
                let day = add_months(local.day_number(), months);
                Some(zone.instant(Local::at(day, local.0.rem_euclid(DAY))?))
            }
        };
        sum().ok_or_else(|| error!(5166406, "date arithmetic overflowed"))
    }
}
