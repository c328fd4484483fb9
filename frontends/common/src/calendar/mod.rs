//! The proleptic Gregorian calendar and time zones, for every language.
//!
//! BSON's dates and CQL's reach millions of years, past what calendar libraries hold, so the arithmetic is done here,
//! on *day numbers*: days since 1970-01-01. `jiff` supplies the rules of named zones. How dates and offsets are
//! spelled differs between the languages, and stays with each.

#[cfg(test)]
mod tests;
mod zone;

pub use zone::{Skipped, Zone};

/// Milliseconds in a day.
pub const DAY: i64 = 86_400_000;
/// From January.
pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
/// From Sunday.
pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// Days in 400 years.
const DAYS_PER_ERA: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01. Years that start in March have their leap day last.
const EPOCH_DAY: i64 = 719_468;

/// The place among `names` of the one that `word` spells in full or by three letters, in any case.
pub fn position_of(word: &str, names: &[&str]) -> Option<usize> {
    let spells = |name: &str| word.eq_ignore_ascii_case(name);
    names.iter().position(|name| spells(name) || name.get(..3).is_some_and(spells))
}

/// What a wall clock shows, as milliseconds since it showed 1970-01-01 00:00.
#[derive(Clone, Copy)]
pub struct Local(pub i64);

/// The day number of a date. Months and days out of range carry over.
pub fn day_number(year: i64, month: i64, day: i64) -> i64 {
    let months = year * 12 + month - 3;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 + day - 1 - EPOCH_DAY
}

/// The day number of an ISO 8601 week date. January 4th is always in week 1.
pub fn iso_day_number(year: i64, week: i64, weekday: i64) -> i64 {
    let fourth = day_number(year, 1, 4);
    fourth - (fourth + 3).rem_euclid(7) + (week - 1) * 7 + weekday - 1
}

/// The length of a month. One out of range carries over.
pub fn days_in_month(year: i64, month: i64) -> i64 {
    day_number(year, month + 1, 1) - day_number(year, month, 1)
}

/// The year, month and day of a day number.
pub fn date_of(day_number: i64) -> [i64; 3] {
    let days = day_number + EPOCH_DAY;
    let (era, day) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (year * 365 + year / 4 - year / 100);
    let since_march = (5 * day + 2) / 153;
    let months = (era * 400 + year) * 12 + since_march + 2;
    [months.div_euclid(12), months.rem_euclid(12) + 1, day - (153 * since_march + 2) / 5 + 1]
}

/// The day some months later, or the last of that month if it is shorter.
pub fn add_months(day: i64, months: i64) -> i64 {
    let [year, month, day] = date_of(day);
    day_number(year, month + months, day.min(days_in_month(year, month + months)))
}

impl Local {
    /// So many milliseconds after the start of a day, if that fits.
    pub fn at(day_number: i64, millis: i64) -> Option<Self> {
        day_number.checked_mul(DAY)?.checked_add(millis).map(Self)
    }

    /// Days since 1970-01-01.
    pub fn day_number(self) -> i64 {
        self.0.div_euclid(DAY)
    }

    /// Year, month and day.
    pub fn date(self) -> [i64; 3] {
        date_of(self.day_number())
    }

    /// Hour, minute, second and millisecond.
    pub fn time(self) -> [i64; 4] {
        let millis = self.0.rem_euclid(DAY);
        [millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60, millis % 1000]
    }

    /// Sunday is 0.
    pub fn weekday(self) -> i64 {
        (self.day_number() + 4).rem_euclid(7)
    }

    /// January 1st is 1.
    pub fn day_of_year(self) -> i64 {
        self.day_number() - day_number(self.date()[0], 1, 0)
    }

    /// Weeks start on Sunday, and the days before the first one are week 0.
    pub fn week(self) -> i64 {
        (self.day_of_year() + 6 - self.weekday()) / 7
    }

    /// ISO 8601 year, week and weekday. A week belongs to the year of its Thursday.
    pub fn iso_date(self) -> [i64; 3] {
        let weekday = (self.weekday() + 6) % 7 + 1;
        let thursday = Self(self.0.saturating_add((4 - weekday) * DAY));
        [thursday.date()[0], (thursday.day_of_year() + 6) / 7, weekday]
    }

    /// Months since January of year 0.
    pub fn month_number(self) -> i64 {
        let [year, month, _] = self.date();
        year * 12 + month - 1
    }
}
