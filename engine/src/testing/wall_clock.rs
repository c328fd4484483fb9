//! A machine's two clocks, of which a test can set one wrong.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Clock, Timestamp, Uptime};

/// Clones are the same clock.
#[derive(Clone)]
pub struct WallClock(Arc<Mutex<(Timestamp, Uptime)>>);

impl WallClock {
    /// A clock standing at `start`.
    pub fn new(start: Timestamp) -> Self {
        Self(Arc::new(Mutex::new((start, Uptime { boot: 1, elapsed: Duration::ZERO }))))
    }

    /// Lets time pass, which both clocks show.
    pub fn pass(&self, duration: Duration) {
        let (time, uptime) = &mut *self.0.lock();
        *time = time.plus(duration);
        uptime.elapsed += duration;
    }

    /// Sets the time of day alone ahead, or back if `seconds` is negative.
    pub fn leap(&self, seconds: i64) {
        let (time, _) = &mut *self.0.lock();
        *time = Timestamp::from_micros(time.micros() + seconds * 1_000_000);
    }

    /// Starts the machine again, so that its uptime says nothing of the time before.
    pub fn reboot(&self) {
        let (_, uptime) = &mut *self.0.lock();
        *uptime = Uptime { boot: uptime.boot + 1, elapsed: Duration::ZERO };
    }
}

impl Clock for WallClock {
    fn now(&self) -> Timestamp {
        self.0.lock().0
    }

    fn uptime(&self) -> Option<Uptime> {
        Some(self.0.lock().1)
    }
}
