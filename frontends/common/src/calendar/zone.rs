//! Time zones. Instants and offsets are in milliseconds, and clocks change only on whole seconds.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::Local;

/// How some place sets its clocks.
#[derive(Debug, Clone, Default)]
pub struct Zone {
    /// `None` if the offset never changes.
    rules: Option<TimeZone>,
    fixed_offset: i64,
}

/// What becomes of a local time that the clocks jumped over.
#[derive(Clone, Copy)]
pub enum Skipped {
    /// It moves forward by the length of the jump: 02:30 becomes 03:30.
    Shifts,
    /// It becomes the jump itself: 02:30 becomes 03:00. So a later local time is never an earlier instant.
    Waits,
}

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self::fixed(0);

    /// The zone that is always `offset` east of UTC.
    pub const fn fixed(offset: i64) -> Self {
        Self { rules: None, fixed_offset: offset }
    }

    /// The zone with this IANA name. The system's rules come first, since they get updates; many systems lack some
    /// names or all, which the bundled rules then supply.
    pub fn named(name: &str) -> Option<Self> {
        if name == "UTC" {
            return Some(Self::UTC);
        }
        let rules = TimeZone::get(name).or_else(|_| TimeZoneDatabase::bundled().get(name)).ok()?;
        Some(Self { rules: Some(rules), fixed_offset: 0 })
    }

    /// The name that [`Zone::named`] finds it by, if there is one.
    pub fn name(&self) -> Option<&str> {
        match &self.rules {
            Some(rules) => rules.iana_name(),
            None => self.is_utc().then_some("UTC"),
        }
    }

    /// Whether its clocks are known to show UTC at all times.
    pub fn is_utc(&self) -> bool {
        self.rules.is_none() && self.fixed_offset == 0
    }

    /// How far east of UTC it is at `instant`.
    pub fn offset(&self, instant: i64) -> i64 {
        match &self.rules {
            Some(rules) => millis(rules.to_offset(nearest_timestamp(instant))),
            None => self.fixed_offset,
        }
    }

    /// What its clocks show at `instant`.
    pub fn local(&self, instant: i64) -> Local {
        Local(instant.saturating_add(self.offset(instant)))
    }

    /// When its clocks first show `local`. A skipped time [shifts](Skipped::Shifts).
    pub fn instant(&self, local: Local) -> i64 {
        self.resolve(local, Skipped::Shifts).0
    }

    /// When its clocks first show `local`, and whether they skip it.
    pub fn resolve(&self, local: Local, skipped: Skipped) -> (i64, bool) {
        let Some(rules) = &self.rules else {
            return (local.0.saturating_sub(self.fixed_offset), false);
        };
        let at = |offset| local.0.saturating_sub(millis(offset));
        let clock = Offset::UTC.to_datetime(nearest_timestamp(local.0));
        match (rules.to_ambiguous_timestamp(clock).offset(), skipped) {
            (AmbiguousOffset::Unambiguous { offset }, _) => (at(offset), false),
            (AmbiguousOffset::Fold { before, .. }, _) => (at(before), false),
            (AmbiguousOffset::Gap { before, .. }, Skipped::Shifts) => (at(before), true),
            (AmbiguousOffset::Gap { after, .. }, Skipped::Waits) => {
                let jump = rules.following(nearest_timestamp(at(after))).next();
                (jump.map_or(at(after), |jump| jump.timestamp().as_millisecond()), true)
            }
        }
    }
}

fn millis(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1000
}

/// Rules reach from the year -9999 to 9999. Beyond, the offset at that end holds.
fn nearest_timestamp(instant: i64) -> Timestamp {
    let end = if instant < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_second(instant.div_euclid(1000)).unwrap_or(end)
}
