//! Calendar durations, time zones and windows.
//!
//! Calendar arithmetic is done on *wall-clock* time: the nanoseconds since 1970 that a clock in
//! some place shows. It is kept in an `i128`, so that no sum overflows on the way.

mod duration;
mod location;
mod windows;

pub(crate) use duration::Duration;
pub(crate) use location::Location;
use trefoil_common::calendar::{self, Local};
use trefoil_series::time::{DAY, MILLISECOND};
pub(crate) use windows::Windows;

/// The nearest time that fits.
pub(crate) fn clamp(nanoseconds: i128) -> i64 {
    nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// The date and time on a wall clock, to the millisecond.
pub(crate) fn civil(wall: i128) -> Local {
    Local(clamp(wall).div_euclid(MILLISECOND))
}

/// Moves by calendar months, stopping at the last day of a shorter month.
fn add_months(wall: i128, months: i128) -> i128 {
    // Further than the whole range of times.
    const FAR: i128 = 12 * 1000;
    if months == 0 {
        return wall;
    }
    let day = calendar::add_months(civil(wall).day_number(), months.clamp(-FAR, FAR) as i64);
    i128::from(day) * i128::from(DAY) + i128::from(clamp(wall).rem_euclid(DAY))
}
