//! Calendar durations, time zones and windows.
//!
//! Calendar arithmetic is done on *wall-clock* time: the nanoseconds since 1970 that a clock in
//! some place shows. It is kept in an `i128`, so that no sum overflows on the way.

mod duration;
mod location;
mod windows;

pub(crate) use duration::Duration;
use jiff::civil::DateTime;
pub(crate) use location::Location;
pub(crate) use windows::Windows;

/// The nearest time that fits.
pub(crate) fn clamp(nanoseconds: i128) -> i64 {
    nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// The date and time on a wall clock.
pub(crate) fn civil(wall: i128) -> DateTime {
    jiff::tz::Offset::UTC.to_datetime(trefoil_series::time::instant(clamp(wall)))
}

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Whole months from January 1970 to the month that `wall` is in.
fn months_since_epoch(wall: i128) -> i128 {
    let date = civil(wall);
    i128::from(date.year() - EPOCH.year()) * 12 + i128::from(date.month() - 1)
}

/// Moves by calendar months, stopping at the last day of a shorter month.
fn add_months(wall: i128, months: i128) -> i128 {
    // Further than the whole range of times, and nearer than the end of jiff's calendar.
    const FAR: i128 = 12 * 1000;
    if months == 0 {
        return wall;
    }
    let moved =
        civil(wall).saturating_add(jiff::Span::new().months(months.clamp(-FAR, FAR) as i64));
    moved.duration_since(EPOCH).as_nanos()
}
