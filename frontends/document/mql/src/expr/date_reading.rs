//! Reading a date from text, by a format or in one of the usual spellings.

use trefoil_common::calendar::{
    Local, MONTHS, WEEKDAYS, Zone, day_number, days_in_month, iso_day_number, position_of,
};

use crate::code::CONVERSION_FAILURE;
use crate::time::parse_zone;
use crate::{Result, ensure, error};

/// The spellings that are read when no format is given: perhaps a weekday, one of these dates, then
/// perhaps one of these times, then perhaps a zone.
const DATE_FORMATS: [&str; 13] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%Y%m%d",
    "%B %d, %Y",
    "%B %d %Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%Y-%B-%d",
    "%Y-%m",
    "%B %d",
];
const TIME_FORMATS: [&str; 5] = ["%H:%M:%S.%L", "%H:%M:%S", "%H:%M", "%H%M%S", ""];
const HALF_DAY: i64 = 12 * 3_600_000;

/// Reads a date that has exactly the given format.
pub(super) fn parse_formatted(text: &str, pattern: &str, zone: Option<Zone>) -> Result<i64> {
    let reading = Reading::new(text).read(pattern).filter(|reading| reading.rest.is_empty());
    reading.ok_or_else(|| unreadable(text))?.instant(text, zone)
}

/// Reads a date in one of the usual spellings. Without a zone in it or beside it, it is UTC.
pub(crate) fn parse_date(text: &str, zone: Option<Zone>) -> Result<i64> {
    let trimmed = text.trim();
    let is_weekday = |word: &str| position_of(word, &WEEKDAYS).is_some();
    let named_day = trimmed.split_once([' ', ',']).filter(|parts| is_weekday(parts.0));
    let start = Reading {
        lenient: true,
        ..Reading::new(named_day.map_or(trimmed, |parts| parts.1.trim_start()))
    };
    let mut readings =
        DATE_FORMATS.iter().filter_map(|pattern| start.clone().read(pattern)?.read_time());
    readings.next().ok_or_else(|| unreadable(text))?.instant(text, zone)
}

fn unreadable(text: &str) -> crate::Error {
    error!(CONVERSION_FAILURE, "Error parsing date string '{text}'")
}

/// The parts of a date that have been read so far, and the text after them.
#[derive(Clone, Default)]
struct Reading<'a> {
    rest: &'a str,
    date: [Option<i64>; 3],
    iso_date: [Option<i64>; 3],
    day_of_year: Option<i64>,
    millis: i64,
    zone: Option<Zone>,
    /// Whether a day may be an ordinal, as in `2nd`.
    lenient: bool,
}

impl<'a> Reading<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text, ..Self::default() }
    }

    fn take(&mut self, most: usize, wanted: fn(&u8) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.bytes().take(most).take_while(wanted).count());
        taken
    }

    fn number(&mut self, digits: usize, most: i64) -> Option<i64> {
        self.take(digits, u8::is_ascii_digit).parse().ok().filter(|&number| number <= most)
    }

    fn read(mut self, pattern: &str) -> Option<Self> {
        let mut letters = pattern.chars();
        while let Some(letter) = letters.next() {
            match if letter == '%' { letters.next()? } else { '\0' } {
                'Y' => {
                    self.date[0] = Some(
                        Some(self.take(4, u8::is_ascii_digit))
                            .filter(|year| year.len() == 4)?
                            .parse()
                            .ok()?,
                    )
                }
                'm' => self.date[1] = Some(self.number(2, 12)?),
                'd' => {
                    self.date[2] = Some(self.number(2, 31)?);
                    let mut ordinals = ["st", "nd", "rd", "th"].iter().filter(|_| self.lenient);
                    self.rest = ordinals
                        .find_map(|suffix| self.rest.strip_prefix(suffix))
                        .unwrap_or(self.rest);
                }
                'G' => self.iso_date[0] = Some(self.number(4, 9999)?),
                'V' => self.iso_date[1] = Some(self.number(2, 53)?),
                'u' => self.iso_date[2] = Some(self.number(1, 7)?),
                'j' => self.day_of_year = Some(self.number(3, 365)?),
                'H' => self.millis += self.number(2, 24)? * 3_600_000,
                'M' => self.millis += self.number(2, 59)? * 60_000,
                'S' => self.millis += self.number(2, 60)? * 1000,
                'L' => {
                    self.millis +=
                        format!("{:0<3.3}", self.take(9, u8::is_ascii_digit)).parse::<i64>().ok()?
                }
                'b' | 'B' => {
                    let name = self.take(9, u8::is_ascii_alphabetic);
                    self.date[1] = Some(position_of(name, &MONTHS)? as i64 + 1);
                }
                'z' => self.zone = Some(parse_zone(self.take(40, u8::is_ascii_graphic)).ok()?),
                'Z' => {
                    self.zone = Some(Zone::fixed(
                        self.take(5, u8::is_ascii_graphic).parse::<i64>().ok()? * 60_000,
                    ))
                }
                '\0' | '%' => self.rest = self.rest.strip_prefix(letter)?,
                _ => return None,
            }
        }
        Some(self)
    }

    /// Reads all that follows a date. C's `asctime` puts the year there, last.
    fn read_time(mut self) -> Option<Self> {
        self.rest = self.rest.strip_prefix(['T', 't', ',']).unwrap_or(self.rest).trim_start();
        let mut time = TIME_FORMATS.iter().find_map(|pattern| self.clone().read(pattern))?;
        for word in time.rest.split_whitespace() {
            if let Some(half) = ["am", "pm"].iter().position(|half| word.eq_ignore_ascii_case(half))
            {
                time.millis = time.millis % HALF_DAY + half as i64 * HALF_DAY;
            } else if time.date[0].is_none()
                && let Some(year) = Self::new(word).read("%Y")
            {
                time.date[0] = year.date[0];
            } else {
                let name = word.strip_prefix("GMT").filter(|rest| !rest.is_empty()).unwrap_or(word);
                time.zone.replace(parse_zone(name).ok()?).is_none().then_some(())?;
            }
        }
        Some(time)
    }

    fn instant(self, text: &str, zone: Option<Zone>) -> Result<i64> {
        let day = match (self.date, self.iso_date, self.day_of_year) {
            (_, [Some(year), week, weekday], _) => {
                iso_day_number(year, week.unwrap_or(1), weekday.unwrap_or(1))
            }
            ([Some(year), ..], _, Some(day)) => day_number(year, 1, day + 1),
            ([Some(year), Some(month @ 1..), day], ..)
                if (1..=days_in_month(year, month)).contains(&day.unwrap_or(1)) =>
            {
                day_number(year, month, day.unwrap_or(1))
            }
            _ => return Err(unreadable(text)),
        };
        ensure!(
            self.zone.is_none() || zone.is_none(),
            CONVERSION_FAILURE,
            "'{text}' has a time zone, and another was given"
        );
        let local = Local::at(day, self.millis).ok_or_else(|| unreadable(text))?;
        Ok(self.zone.or(zone).unwrap_or(Zone::UTC).instant(local))
    }
}
