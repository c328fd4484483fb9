//! A clock that is set wrong, while the database is open or between two openings.

use super::notes::{self, Notes};
use super::*;
use crate::testing::WallClock;
use crate::{Clock, Timestamp};

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 365 * DAY;
const START: i64 = 60 * YEAR;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_millis((START + seconds) * 1000)
}

#[derive(Debug, Clone, Copy)]
enum When {
    Open,
    Closed,
    Off,
}

struct Device {
    clock: WallClock,
    disk: SimulatedDisk,
    engine: Engine,
}

impl Device {
    /// With a note for each of these lifetimes.
    fn new(lifetimes: &[i64]) -> Self {
        let (clock, disk) = (WallClock::new(at(0)), SimulatedDisk::new(0));
        let device = Self { engine: Self::open(&clock, &disk, false), clock, disk };
        for &lifetime in lifetimes {
            write(&device.engine, |tx| notes::put(tx, lifetime, &[], Some(at(lifetime))));
        }
        device
    }

    fn open(clock: &WallClock, disk: &SimulatedDisk, trust_clock: bool) -> Engine {
        let options = small().front_end(Notes).clock(clock.clone()).background_jobs(false);
        open_on(disk, options.trust_clock(trust_clock)).unwrap()
    }

    fn change(&mut self, when: When, change: impl Fn(&WallClock)) {
        if let When::Open = when {
            return change(&self.clock);
        }
        self.engine.close().unwrap();
        change(&self.clock);
        if let When::Off = when {
            self.clock.reboot();
        }
        self.engine = Self::open(&self.clock, &self.disk, false);
    }

    fn pass(&mut self, when: When, seconds: i64) {
        self.change(when, |clock| clock.pass(Duration::from_secs(seconds as u64)));
    }

    fn leap(&mut self, when: When, seconds: i64) {
        self.change(when, |clock| clock.leap(seconds));
    }

    fn stored_after_sweep(&self) -> usize {
        self.engine.settle().unwrap();
        let tx = begin(&self.engine);
        count(&tx, &notes::records(&notes::book(&tx).unwrap()))
    }
}

#[test]
fn a_leap_that_is_taken_back_destroys_nothing_and_leaves_no_trace_in_the_time() {
    for when in [When::Open, When::Closed, When::Off] {
        for leap in [2 * MINUTE, 2 * DAY, 9 * YEAR, -HOUR, -2 * YEAR] {
            let mut device = Device::new(&[MINUTE]);
            for step in [leap, -leap] {
                device.leap(when, step);
                assert_eq!(device.engine.now(), device.clock.now());
                assert_eq!(device.stored_after_sweep(), 1, "{when:?}, {leap}");
                device.pass(When::Open, 1);
            }
            assert!(device.engine.clock_unsteady_for().is_zero());
            device.pass(When::Open, MINUTE);
            assert_eq!(device.stored_after_sweep(), 0, "{when:?}, {leap}");
        }
    }
}

#[test]
fn during_a_leap_what_has_truly_expired_is_swept_and_after_a_day_the_rest() {
    let mut device = Device::new(&[HOUR, 7 * DAY]);
    device.leap(When::Open, 30 * DAY);
    assert_eq!(device.stored_after_sweep(), 2);
    device.pass(When::Open, DAY - 1);
    assert_eq!(device.stored_after_sweep(), 1);
    device.pass(When::Closed, 1);
    assert_eq!(device.stored_after_sweep(), 0);

    device.leap(When::Open, -30 * DAY);
    assert_eq!(device.engine.now(), at(DAY));
}

#[test]
fn time_that_the_uptime_confirms_is_believed_at_once_however_long() {
    for when in [When::Open, When::Closed] {
        let mut device = Device::new(&[YEAR]);
        device.pass(when, 2 * YEAR);
        assert!(device.engine.clock_unsteady_for().is_zero());
        assert_eq!(device.stored_after_sweep(), 0);
    }
}

#[test]
fn a_device_that_is_only_ever_on_for_a_moment_still_sweeps() {
    let mut device = Device::new(&[DAY, 3 * DAY]);
    let stored = [(); 4].map(|()| {
        device.pass(When::Off, DAY);
        device.stored_after_sweep()
    });
    assert_eq!(stored, [2, 1, 1, 0]);
}

#[test]
fn the_operator_can_vouch_for_a_leap() {
    let mut device = Device::new(&[DAY]);
    device.pass(When::Off, 2 * DAY);
    assert_eq!(device.stored_after_sweep(), 1);
    device.engine.close().unwrap();
    device.engine = Device::open(&device.clock, &device.disk, true);
    assert_eq!(device.stored_after_sweep(), 0);
}

#[test]
fn other_work_waits_as_long_as_the_leap_is_and_ten_minutes_at_most() {
    for (leap, wait) in [(30, 30), (-30, 30), (DAY, 10 * MINUTE), (-DAY, 10 * MINUTE)] {
        let mut device = Device::new(&[]);
        device.leap(When::Open, leap);
        assert_eq!(device.engine.clock_unsteady_for().as_secs() as i64, wait);
        device.pass(When::Closed, wait);
        assert!(device.engine.clock_unsteady_for().is_zero());
    }
}

#[test]
fn drift_is_not_followed_back() {
    let mut device = Device::new(&[]);
    device.leap(When::Open, -1);
    let times = [(); 3].map(|()| device.engine.now());
    assert!(times[0] >= at(0) && times.is_sorted_by(|earlier, later| earlier < later));
}

#[test]
fn a_clock_that_has_lost_its_time_is_not_followed() {
    let mut device = Device::new(&[]);
    device.pass(When::Open, DAY);
    device.leap(When::Off, -START);
    device.pass(When::Open, 5);
    assert_eq!(device.engine.now(), at(DAY + 5));
    device.leap(When::Open, START + HOUR);
    assert_eq!(device.engine.now(), at(DAY + HOUR + 5));
}

#[test]
fn the_times_that_were_taken_back_are_remembered_until_they_come() {
    let mut device = Device::new(&[]);
    device.leap(When::Open, 2 * DAY);
    begin(&device.engine);
    device.pass(When::Open, HOUR);
    device.leap(When::Closed, -2 * DAY);
    device.pass(When::Closed, DAY);
    let setback = begin(&device.engine).setback().unwrap();
    assert_eq!(setback.wrong_since(), at(0));
    let was_shown = |time| setback.times().contains(&at(time));
    assert_eq!([47, 48, 49, 50].map(|hours| was_shown(hours * HOUR)), [false, true, true, false]);
    device.pass(When::Open, DAY + HOUR);
    assert_eq!(begin(&device.engine).setback(), None);
}

#[test]
fn a_wrong_time_that_the_first_release_stored_is_given_up() {
    let (clock, disk) = (WallClock::new(at(0)), SimulatedDisk::new(0));
    let stopped = small().clock(crate::ManualClock::new(at(0)));
    write(&open_on(&disk, stopped).unwrap(), |tx| {
        let key = Key::new(ObjectId::SYSTEM, Family::STATE).with("time");
        tx.put(&key, at(2 * DAY).micros().to_le_bytes().to_vec())
    });
    let engine = Device::open(&clock, &disk, false);
    assert_eq!((engine.now(), engine.clock_unsteady_for()), (at(0), Duration::ZERO));
    assert!(begin(&engine).setback().unwrap().times().contains(&at(DAY)));
}
