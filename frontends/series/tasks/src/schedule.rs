//! When a task runs: at a fixed interval, or by a cron expression in UTC.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use trefoil_common::calendar::{Local, MONTHS, WEEKDAYS, Zone, position_of};
use trefoil_series::time::{DAY, MILLISECOND, SECOND, Windows};
use trefoil_series::{Error, Result, TimeRange};

/// The times that a task runs for, and how long after each it starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    times: Times,
    delay: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
enum Times {
    Every {
        interval: i64,
        offset: i64,
        /// The name of the time zone whose clock is followed, if it is not UTC.
        zone: Option<String>,
    },
    /// A bit for each second, minute, hour, day of the month, month and day of the week.
    Cron([u64; 6]),
}

const FIELDS: [(RangeInclusive<u32>, &[&str]); 6] = [
    (0..=59, &[]),
    (0..=59, &[]),
    (0..=23, &[]),
    (1..=31, &[]),
    (1..=12, &MONTHS),
    (0..=7, &WEEKDAYS),
];
/// February 29 comes at least this often.
const DAYS_TO_SEARCH: i64 = 8 * 366;

impl Schedule {
    /// Each multiple of `interval` since 1970, plus `offset`, in nanoseconds.
    pub fn every(interval: i64, offset: i64) -> Result<Self> {
        if interval < SECOND {
            return Err(Error::Invalid("a task cannot run more often than once a second".into()));
        }
        Ok(Self { times: Times::Every { interval, offset, zone: None }, delay: 0 })
    }

    /// Each time that one of `windows` ends.
    pub fn at_ends_of(windows: &Windows) -> Result<Self> {
        let mut schedule = Self::every(windows.width, windows.offset)?;
        if let Times::Every { zone, .. } = &mut schedule.times {
            *zone = windows.zone.name().map(String::from);
        }
        Ok(schedule)
    }

    /// Five fields from the minute to the day of the week, or six from the second, or `@daily` and its kin.
    pub fn cron(expression: &str) -> Result<Self> {
        let expanded = match expression.trim() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            other => other,
        };
        let mut texts: Vec<_> = expanded.split_whitespace().collect();
        if texts.len() == 5 {
            texts.insert(0, "0");
        }
        let masks = texts
            .iter()
            .zip(&FIELDS)
            .map(|(text, field)| parse_field(text, field))
            .collect::<Option<Vec<_>>>();
        let masks = masks.filter(|_| texts.len() == 6).and_then(|masks| masks.try_into().ok());
        let schedule = masks.map(|masks| Self { times: Times::Cron(masks), delay: 0 });
        schedule
            .filter(|it| it.next_after(0).is_some())
            .ok_or_else(|| Error::Invalid(format!("invalid cron expression {expression:?}")))
    }

    /// Starts each run this long after its time, so that late points can arrive.
    #[must_use]
    pub fn delayed(self, delay: i64) -> Self {
        Self { delay, ..self }
    }

    pub(crate) fn delay(&self) -> i64 {
        self.delay
    }

    /// The first scheduled time after `time`.
    pub(crate) fn next_after(&self, time: i64) -> Option<i64> {
        let masks = match self.times {
            Times::Every { interval, offset, ref zone } => {
                let zone = zone.as_deref().map_or(Some(Zone::UTC), Zone::named)?;
                return Some(Windows { width: interval, offset, zone }.around(time).stop);
            }
            Times::Cron(masks) => masks,
        };
        let [seconds, minutes, hours, ..] = masks;
        let members = |mask: u64| (0..60).filter(move |bit| mask >> bit & 1 == 1);
        let today = TimeRange::window(time, DAY, 0).start;
        let days = (0..DAYS_TO_SEARCH).map_while(|day| today.checked_add(day * DAY));
        days.filter(|&day| day_matches(masks, day)).find_map(|day| {
            let minutes = members(hours)
                .flat_map(|hour| members(minutes).map(move |minute| hour * 60 + minute));
            let seconds =
                minutes.flat_map(|minute| members(seconds).map(move |second| minute * 60 + second));
            seconds
                .map(|second: i64| day.saturating_add(second * SECOND))
                .find(|&candidate| candidate > time)
        })
    }
}

/// As in cron, either will do when both the day of the month and the day of the week are restricted.
fn day_matches([.., days, months, weekdays]: [u64; 6], day: i64) -> bool {
    let local = Local(day.div_euclid(MILLISECOND));
    let [_, month, day] = local.date();
    let weekdays = (weekdays | weekdays >> 7) & 0x7f;
    let by_day = days >> day & 1 == 1;
    let by_weekday = weekdays >> local.weekday() & 1 == 1;
    let both_restricted = days.count_ones() < 31 && weekdays.count_ones() < 7;
    months >> month & 1 == 1
        && if both_restricted { by_day || by_weekday } else { by_day && by_weekday }
}

/// A list such as `1,10-20,*/15` as a mask.
fn parse_field(text: &str, (allowed, names): &(RangeInclusive<u32>, &[&str])) -> Option<u64> {
    let number = |text: &str| {
        let named = position_of(text, names).map(|at| at as u32 + allowed.start());
        named.or(text.parse().ok()).filter(|number| allowed.contains(number))
    };
    text.split(',').try_fold(0, |mask, item| {
        let (span, step) = item.split_once('/').unwrap_or((item, "1"));
        let span = match span.split_once('-') {
            Some((first, last)) => number(first)?..=number(last)?,
            None if span == "*" || span == "?" => allowed.clone(),
            None if item.contains('/') => number(span)?..=*allowed.end(),
            None => number(span)?..=number(span)?,
        };
        Some(
            span.step_by(step.parse().ok().filter(|step| *step > 0)?)
                .fold(mask, |mask, bit| mask | 1 << bit),
        )
    })
}
