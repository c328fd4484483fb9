//! The proleptic Gregorian calendar over BSON's whole range of dates, which is far wider than
//! `jiff`'s. `jiff` supplies only the offsets of named time zones.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{Result, error};

pub(crate) const DAY: i64 = 86_400_000;
const DAYS_PER_ERA: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01. Years that start in March have their leap day last.
const EPOCH_DAY: i64 = 719_468;

#[derive(Clone)]
pub(crate) enum Zone {
    /// Milliseconds east of UTC.
    Fixed(i64),
    Named(TimeZone),
}

impl Zone {
    pub(crate) const UTC: Self = Self::Fixed(0);

    /// An Olson name, or an offset such as `+05:30`, `-0800` or `+02`.
    pub(crate) fn parse(name: &str) -> Result<Self> {
        let offset = || {
            let sign = ["+", "-"].iter().position(|sign| name.starts_with(sign))?;
            let digits = name[1..].replacen(':', "", 1);
            let number: u16 = digits.parse().ok().filter(|_| matches!(digits.len(), 2 | 4))?;
            let minutes =
                if digits.len() == 2 { number * 60 } else { number / 100 * 60 + number % 100 };
            Some(Self::Fixed([60_000, -60_000][sign] * i64::from(minutes)))
        };
        (name == "Z")
            .then_some(Self::UTC)
            .or_else(offset)
            .or_else(|| TimeZone::get(name).ok().map(Self::Named))
            .ok_or_else(|| error!(40485, "unrecognized time zone identifier: \"{name}\""))
    }

    pub(crate) fn offset(&self, instant: i64) -> i64 {
        match self {
            Self::Fixed(offset) => *offset,
            Self::Named(zone) => {
                let nearest = if instant < 0 { Timestamp::MIN } else { Timestamp::MAX };
                let instant = Timestamp::from_second(instant.div_euclid(1000)).unwrap_or(nearest);
                i64::from(zone.to_offset(instant).seconds()) * 1000
            }
        }
    }

    pub(crate) fn local(&self, instant: i64) -> Local {
        Local(instant.saturating_add(self.offset(instant)))
    }

    /// A repeated local time is its first occurrence; a skipped one moves forward by the gap.
    pub(crate) fn instant(&self, local: Local) -> i64 {
        let [before, after] = [-DAY, DAY].map(|step| self.offset(local.0.saturating_add(step)));
        let holds = |offset: i64| self.offset(local.0.saturating_sub(offset)) == offset;
        local.0.saturating_sub(if holds(before) || !holds(after) { before } else { after })
    }
}

/// What a wall clock shows, as milliseconds since it showed 1970-01-01 00:00.
#[derive(Clone, Copy)]
pub(crate) struct Local(pub(crate) i64);

/// The day number of a date. Months and days out of range carry over.
pub(crate) fn day_number(year: i64, month: i64, day: i64) -> i64 {
    let months = year * 12 + month - 3;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 + day - 1 - EPOCH_DAY
}

/// The day number of an ISO 8601 week date. January 4th is always in week 1.
pub(crate) fn iso_day_number(year: i64, week: i64, weekday: i64) -> i64 {
    let fourth = day_number(year, 1, 4);
    fourth - (fourth + 3).rem_euclid(7) + (week - 1) * 7 + weekday - 1
}

pub(crate) fn days_in_month(year: i64, month: i64) -> i64 {
    day_number(year, month + 1, 1) - day_number(year, month, 1)
}

impl Local {
    pub(crate) fn at(day_number: i64, millis: i64) -> Option<Self> {
        day_number.checked_mul(DAY)?.checked_add(millis).map(Self)
    }

    pub(crate) fn day_number(self) -> i64 {
        self.0.div_euclid(DAY)
    }

    /// Year, month and day.
    pub(crate) fn date(self) -> [i64; 3] {
        let today = self.day_number();
        let estimate = ((today + EPOCH_DAY) * 4800).div_euclid(DAYS_PER_ERA) + 2;
        // The mean length of a month puts the estimate within one of the truth.
        let months = (estimate - 1..=estimate + 1)
            .rev()
            .find(|&months| day_number(0, months + 1, 1) <= today)
            .unwrap_or(estimate);
        [months.div_euclid(12), months.rem_euclid(12) + 1, today - day_number(0, months + 1, 1) + 1]
    }

    /// Hour, minute, second and millisecond.
    pub(crate) fn time(self) -> [i64; 4] {
        let millis = self.0.rem_euclid(DAY);
        [millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60, millis % 1000]
    }

    /// Sunday is 0.
    pub(crate) fn weekday(self) -> i64 {
        (self.day_number() + 4).rem_euclid(7)
    }

    pub(crate) fn day_of_year(self) -> i64 {
        self.day_number() - day_number(self.date()[0], 1, 0)
    }

    /// Weeks start on Sunday, and the days before the first one are week 0.
    pub(crate) fn week(self) -> i64 {
        (self.day_of_year() + 6 - self.weekday()) / 7
    }

    /// ISO 8601 year, week and weekday. A week belongs to the year of its Thursday.
    pub(crate) fn iso_date(self) -> [i64; 3] {
        let weekday = (self.weekday() + 6) % 7 + 1;
        let thursday = Self(self.0.saturating_add((4 - weekday) * DAY));
        [thursday.date()[0], (thursday.day_of_year() + 6) / 7, weekday]
    }

    /// Months since January of year 0.
    pub(crate) fn month_number(self) -> i64 {
        let [year, month, _] = self.date();
        year * 12 + month - 1
    }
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
                let [year, month, day] = local.date();
                let month = month + i64::from(i32::try_from(amount).ok()?) * months;
                let day = day_number(year, month, day.min(days_in_month(year, month)));
                Some(zone.instant(Local::at(day, local.0.rem_euclid(DAY))?))
            }
        };
        sum().ok_or_else(|| error!(5166406, "date arithmetic overflowed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_jiff() {
        for day in (-3_000_000..2_900_000).step_by(97) {
            let date =
                TimeZone::UTC.to_datetime(Timestamp::from_second(day * 86_400).unwrap()).date();
            let [year, month, day_of_month] =
                [date.year().into(), date.month().into(), date.day().into()];
            assert_eq!(Local(day * DAY).date(), [year, month, day_of_month]);
            assert_eq!(day_number(year, month, day_of_month), day);
            assert_eq!(Local(day * DAY).iso_date()[1], i64::from(date.iso_week_date().week()));
        }
    }
}
