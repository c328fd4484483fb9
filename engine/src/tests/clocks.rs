//! A clock that is set wrong, while the database is open or between two openings.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use super::notes::{self, Notes};
use super::*;
use crate::{Clock, Timestamp};

const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 365 * DAY;
const START: i64 = 57 * YEAR;

#[derive(Clone)]
struct WallClock(Arc<AtomicI64>);

impl Clock for WallClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_micros(self.0.load(Ordering::SeqCst))
    }

    fn is_fallible(&self) -> bool {
        true
    }
}

struct Device {
    clock: WallClock,
    disk: SimulatedDisk,
}

impl Device {
    /// With one note, which lasts a week.
    fn new() -> (Self, Engine) {
        let device = Self { clock: WallClock(Arc::new(START.into())), disk: SimulatedDisk::new(0) };
        let engine = device.open(false);
        let deadline = Timestamp::from_micros(START + 7 * DAY);
        write(&engine, |tx| notes::put(tx, 1, &[1], Some(deadline)));
        (device, engine)
    }

    fn open(&self, trust_clock: bool) -> Engine {
        let options = small().front_end(Notes).clock(self.clock.clone()).background_jobs(false);
        open_on(&self.disk, options.trust_clock(trust_clock)).unwrap()
    }

    fn reopen(&self, engine: Engine) -> Engine {
        drop(engine);
        self.open(false)
    }

    fn set_clock(&self, micros: i64) {
        self.clock.0.store(micros, Ordering::SeqCst);
    }
}

fn stored_after_sweep(engine: &Engine) -> usize {
    engine.settle().unwrap();
    let tx = begin(engine);
    count(&tx, &notes::records(&notes::book(&tx).unwrap()))
}

#[test]
fn time_runs_on_slowly_while_the_clock_is_behind_even_after_a_restart() {
    let (device, engine) = Device::new();
    device.set_clock(START + 8 * DAY);
    assert_eq!(engine.now().micros(), START + 8 * DAY);
    device.set_clock(0);
    let engine = device.reopen(engine);
    assert_eq!(engine.now().micros(), START + 8 * DAY);
    device.set_clock(2_000_000);
    assert_eq!(engine.now().since(Timestamp::from_micros(START + 8 * DAY)), Duration::from_secs(1));
    device.set_clock(START + 9 * DAY);
    assert_eq!(engine.now().micros(), START + 9 * DAY);
}

#[test]
fn a_leap_of_years_reclaims_nothing_and_can_be_taken_back() {
    for restarts in [false, true] {
        let (device, mut engine) = Device::new();
        for (reading, is_closed_meanwhile) in [
            (START + 9 * YEAR, restarts),
            (START + 9 * YEAR + HOUR, restarts),
            (START + DAY, restarts),
        ] {
            if is_closed_meanwhile {
                engine.close().unwrap();
            }
            device.set_clock(reading);
            if is_closed_meanwhile {
                engine = device.reopen(engine);
            }
            assert_eq!(engine.now().micros(), reading);
            assert_eq!(stored_after_sweep(&engine), 1);
        }
        device.set_clock(START + 8 * DAY);
        assert_eq!(stored_after_sweep(&engine), 0);
    }
}

#[test]
fn a_leap_that_lasts_a_day_is_believed_until_the_operator_says_otherwise() {
    let (device, engine) = Device::new();
    device.set_clock(START + 2 * YEAR);
    assert_eq!(stored_after_sweep(&engine), 1);
    drop(engine);
    device.set_clock(START + 2 * YEAR + DAY);
    let engine = device.open(false);
    assert_eq!(stored_after_sweep(&engine), 0);

    device.set_clock(START);
    assert_eq!(engine.now().micros(), START + 2 * YEAR + DAY);
    drop(engine);
    assert_eq!(device.open(true).now().micros(), START);
    assert_eq!(device.open(false).now().micros(), START);
}
