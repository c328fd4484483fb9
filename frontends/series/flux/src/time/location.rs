//! A time zone and a fixed offset: Flux's `location`.

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use trefoil_series::time::{SECOND, instant};

use super::{Duration, civil, clamp};
use crate::Result;
use crate::error::invalid;

#[derive(Debug, Clone, Default)]
pub(crate) struct Location {
    /// `None` for UTC, which needs no look-up.
    zone: Option<TimeZone>,
    offset: Duration,
}

impl Location {
    pub(crate) fn new(name: &str, offset: Duration) -> Result<Self> {
        let zone = (name != "UTC").then(|| jiff::tz::TimeZoneDatabase::bundled().get(name));
        let zone = zone.transpose().map_err(|_| invalid!("unknown time zone {name}"))?;
        Ok(Self { zone, offset })
    }

    /// What clocks here show at `time`.
    pub(crate) fn wall(&self, time: i64) -> i128 {
        let zone_offset =
            self.zone.as_ref().map_or(0, |zone| nanoseconds(zone.to_offset(instant(time))));
        self.offset.after(i128::from(time) + zone_offset)
    }

    /// The first time at which clocks here show `wall` or later. It never falls as `wall` rises.
    pub(crate) fn time(&self, wall: i128) -> i64 {
        let wall = self.offset.scaled(-1).after(wall);
        let Some(zone) = &self.zone else { return clamp(wall) };
        match zone.to_ambiguous_timestamp(civil(wall)).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => clamp(wall - nanoseconds(offset)),
            AmbiguousOffset::Gap { after, .. } => {
                let before_jump = clamp(wall - nanoseconds(after));
                let jump = zone.following(instant(before_jump)).next();
                jump.map_or(before_jump, |jump| clamp(jump.timestamp().as_nanosecond()))
            }
        }
    }

    /// `time` moved by `duration` on the clocks here.
    pub(crate) fn add(&self, time: i64, duration: Duration) -> i64 {
        self.time(duration.after(self.wall(time)))
    }
}

fn nanoseconds(offset: Offset) -> i128 {
    i128::from(offset.seconds()) * i128::from(SECOND)
}
