//! A row of windows, numbered from the one that starts at the epoch plus the offset.

use std::ops::RangeInclusive;

use trefoil_series::TimeRange;
use trefoil_series::time::MAX_TIME;

use super::{Duration, Location, add_months, civil};
use crate::Result;
use crate::error::bail;

#[derive(Debug, Clone)]
pub(crate) struct Windows {
    every: Duration,
    period: Duration,
    /// Where window 0 starts, on the wall clock.
    zero: i128,
    location: Location,
    tumbling: bool,
}

impl Windows {
    /// A zero `every` or `period` takes the value of the other.
    pub(crate) fn new(
        every: Duration,
        period: Duration,
        offset: Duration,
        location: Location,
    ) -> Result<Self> {
        let every = if every == Duration::ZERO { period } else { every };
        let period = if period == Duration::ZERO { every } else { period };
        if every == Duration::ZERO {
            bail!(
                "window function requires at least one of \"every\" or \"period\" to be set and non-zero"
            );
        }
        if every.approximate() < 0 {
            bail!("parameter \"every\" must be positive");
        }
        if every.months != 0 && every.nanoseconds != 0 {
            bail!("duration used as an interval cannot mix month and nanosecond units");
        }
        let zero = offset.after(0);
        // A month from the 30th may end on the 30th while the next window starts on the 31st.
        let tumbling = every == period && (every.months == 0 || civil(zero).date()[2] <= 28);
        Ok(Self { every, period, zero, location, tumbling })
    }

    pub(crate) fn is_infinite(&self) -> bool {
        self.every == Duration::INFINITE
    }

    /// Whether each time is in exactly one window.
    pub(crate) fn is_tumbling(&self) -> bool {
        self.tumbling
    }

    fn wall_start(&self, number: i128) -> i128 {
        add_months(self.zero, number * i128::from(self.every.months))
            + number * i128::from(self.every.nanoseconds)
    }

    fn start(&self, number: i128) -> i64 {
        self.location.time(self.wall_start(number))
    }

    /// The window `number`. It is empty if clocks jumped over it.
    pub(crate) fn bounds(&self, number: i128) -> TimeRange {
        if self.is_infinite() {
            return TimeRange::ALL;
        }
        let edge = self.start(number);
        let other_edge = match self.is_tumbling() {
            true => self.start(number + 1),
            false => self.location.time(self.period.after(self.wall_start(number))),
        };
        TimeRange::new(edge.min(other_edge), edge.max(other_edge))
    }

    /// The number of the last window to start by `time`, disregarding a negative period.
    fn number(&self, time: i64) -> i128 {
        let wall = self.location.wall(time);
        let mut number = match self.every.months {
            0 => (wall - self.zero).div_euclid(self.every.nanoseconds.into()),
            months => i128::from(civil(wall).month_number() - civil(self.zero).month_number() - 1)
                .div_euclid(months.into()),
        };
        // That may be too low: by a month, or because clocks went back. The repeated hour then
        // belongs to the window that was open at the change.
        let mut stride = 1;
        while stride > 0 {
            if self.start(number + stride) <= time.min(MAX_TIME) {
                number += stride;
                stride *= 2;
            } else {
                stride /= 2;
            }
        }
        number
    }

    /// The window around `time`, if the windows are tumbling.
    pub(crate) fn around(&self, time: i64) -> TimeRange {
        self.bounds(self.number(time))
    }

    /// The numbers of all windows that overlap `range`, and perhaps a few beside them.
    pub(crate) fn near(&self, range: TimeRange) -> RangeInclusive<i128> {
        if self.is_infinite() {
            return 0..=0;
        }
        let (first, last) = (range.start, range.stop.saturating_sub(1));
        if self.is_tumbling() {
            return self.number(first)..=self.number(last);
        }
        let back = |time| self.number(self.location.add(time, self.period.scaled(-1)));
        match self.period.approximate() > 0 {
            true => back(first) - 1..=self.number(last),
            false => self.number(first)..=back(last) + 1,
        }
    }
}
