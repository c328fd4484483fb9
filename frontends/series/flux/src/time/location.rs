//! A time zone and a fixed offset: Flux's `location`.

use trefoil_common::calendar::{Skipped, Zone};
use trefoil_series::time::{MILLISECOND, offset_at};

use super::{Duration, civil, clamp};
use crate::Result;
use crate::error::invalid;

#[derive(Debug, Clone, Default)]
pub(crate) struct Location {
    zone: Zone,
    offset: Duration,
}

impl Location {
    pub(crate) fn new(name: &str, offset: Duration) -> Result<Self> {
        let zone = Zone::named(name).ok_or_else(|| invalid!("unknown time zone {name}"))?;
        Ok(Self { zone, offset })
    }

    /// What clocks here show at `time`.
    pub(crate) fn wall(&self, time: i64) -> i128 {
        self.offset.after(i128::from(time) + i128::from(offset_at(&self.zone, time)))
    }

    /// The first time at which clocks here show `wall` or later. It never falls as `wall` rises.
    pub(crate) fn time(&self, wall: i128) -> i64 {
        let wall = self.offset.scaled(-1).after(wall);
        let local = civil(wall);
        match self.zone.resolve(local, Skipped::Waits) {
            (jump, true) => jump.saturating_mul(MILLISECOND),
            (instant, false) => clamp(wall + i128::from((instant - local.0) * MILLISECOND)),
        }
    }

    /// `time` moved by `duration` on the clocks here.
    pub(crate) fn add(&self, time: i64, duration: Duration) -> i64 {
        self.time(duration.after(self.wall(time)))
    }
}
