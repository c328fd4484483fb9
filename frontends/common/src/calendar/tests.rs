use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::*;

const MINUTE: i64 = 60_000;

fn at([year, month, day]: [i64; 3], hour: i64, minute: i64) -> Local {
    Local::at(day_number(year, month, day), (hour * 60 + minute) * MINUTE).unwrap()
}

#[test]
fn dates_agree_with_jiff() {
    for day in (-3_000_000..2_900_000).step_by(97) {
        let date = TimeZone::UTC.to_datetime(Timestamp::from_second(day * 86_400).unwrap()).date();
        let [year, month, day_of_month] =
            [date.year().into(), date.month().into(), date.day().into()];
        let local = Local(day * DAY);
        assert_eq!(local.date(), [year, month, day_of_month]);
        assert_eq!(day_number(year, month, day_of_month), day);
        assert_eq!(local.iso_date()[1], i64::from(date.iso_week_date().week()));
        assert_eq!(local.weekday(), i64::from(date.weekday().to_sunday_zero_offset()));
        let later = date.checked_add(jiff::Span::new().months(day % 40)).unwrap();
        let later: [i64; 3] = [later.year().into(), later.month().into(), later.day().into()];
        assert_eq!(date_of(add_months(day, day % 40)), later);
    }
}

#[test]
fn the_furthest_dates_come_back() {
    for local in [Local(i64::MIN), Local(i64::MAX)] {
        let [year, month, day] = local.date();
        assert_eq!(day_number(year, month, day), local.day_number());
    }
}

#[test]
fn a_skipped_time_shifts_or_waits_and_a_repeated_one_is_its_first() {
    let zone = Zone::named("Europe/Berlin").unwrap();
    let (spring, autumn) = ([2024, 3, 31], [2024, 10, 27]);
    assert_eq!(zone.instant(at(spring, 2, 30)), at(spring, 1, 30).0);
    assert_eq!(zone.resolve(at(spring, 2, 30), Skipped::Waits), (at(spring, 1, 0).0, true));
    assert_eq!(zone.resolve(at(autumn, 2, 30), Skipped::Waits), (at(autumn, 0, 30).0, false));
    assert_eq!(zone.local(at(autumn, 1, 30).0).time(), [2, 30, 0, 0]);
}

#[test]
fn a_zone_is_found_again_by_its_name() {
    for name in ["UTC", "Asia/Kathmandu", "US/Eastern"] {
        assert_eq!(Zone::named(name).unwrap().name(), Some(name));
    }
    assert!(Zone::named("Mars/Olympus").is_none());
}
