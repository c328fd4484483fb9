use super::*;
use crate::Progress;

#[test]
fn a_restore_holds_exactly_what_was_committed_by_its_time() {
    let host = Host::primary(1);
    let (database, opened) = (host.open().unwrap(), host.clock.now());
    let mut states = vec![(opened, Contents::new())];
    for commit in 0..90 {
        states.push((host.write(&database.engine, 1), contents(&database.engine)));
        // So bases are taken in the middle of segments, and are uploaded while the log goes on.
        _ = (commit % 7 == 0 && database.send().unwrap(), database.copy().unwrap());
    }
    database.engine.close().unwrap();
    assert!(host.names("bases").len() > 1);
    host.assert_whole(1);
    for (place, (time, state)) in states.iter().enumerate().step_by(3) {
        let at = time.plus(Duration::from_millis(if place % 2 == 0 { 0 } else { 999 }));
        assert!(host.restored(Some(at)).unwrap() == *state, "after commit {place}");
    }
    assert!(host.restored(None).unwrap() == states[90].1);
    for outside in [opened.micros() - 1, host.clock.now().micros() + 1] {
        let refusal = refusal(host.restored(Some(Timestamp::from_micros(outside)))).to_string();
        assert!(
            refusal.ends_with("it holds 2027-01-15T08:00:00Z to 2027-01-15T08:01:30Z"),
            "{refusal}"
        );
    }
}

#[test]
fn an_idle_database_sends_nothing_and_a_closed_one_has_sent_everything() {
    let host = Host::primary(1);
    for _ in 0..3 {
        let database = host.open().unwrap();
        host.write_and_send(&database, 5);
        let before = host.store().requests();
        database.settle().unwrap();
        assert_eq!(host.store().requests(), before);
        assert_eq!(database.engine.replication().unwrap(), Default::default());

        host.write(&database.engine, 3);
        let state = contents(&database.engine);
        database.engine.close().unwrap();
        assert!(host.restored(None).unwrap() == state);
        assert_eq!(host.rig.spool.tamper(|files| files.len()), 0);
    }
    assert_eq!(host.names("bases").len(), 1);
}

#[test]
fn a_relaxed_commit_is_sent_only_once_it_is_synced() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    let scope = database.engine.scope().with_durability(trefoil_engine::Durability::Relaxed);
    scope.write(|tx| tx.put(b"\x7fkey", &b"value"[..])).unwrap();
    database.settle().unwrap();
    assert_eq!(host.restored(None).unwrap().len(), 0);
    step(&database.engine, Step::SyncLog);
    database.settle().unwrap();
    assert_eq!(host.restored(None).unwrap().len(), 1);
}

#[test]
fn a_base_counts_only_once_the_log_has_reached_its_commit() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    host.clock.advance(host.rig.settings.keep);
    let scope = database.engine.scope().with_durability(trefoil_engine::Durability::Relaxed);
    scope.write(|tx| tx.put(b"\x7fkey", &b"value"[..])).unwrap();
    database.settle().unwrap();
    assert!(!host.names("parts").is_empty() && host.names("bases").len() == 1);
    step(&database.engine, Step::SyncLog);
    database.settle().unwrap();
    assert_eq!(host.names("bases").len(), 2);
    assert!(host.restored(None).unwrap() == contents(&database.engine));
}

#[test]
fn what_waits_for_an_archive_that_is_away_outlasts_checkpoints_crashes_and_stops() {
    let mut host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    host.store().set_away(true);
    let (early, early_state) = (host.write(&database.engine, 20), contents(&database.engine));
    host.write(&database.engine, 100);
    assert!(matches!(database.send(), Err(Error::Away { .. })));
    let status = database.engine.replication().unwrap();
    assert!(status.is_failing && status.unsent_bytes > 120_000, "{status:?}");
    assert!(host.rig.spool.tamper(|files| !files.is_empty()));

    (host.disk, host.rig.spool) =
        (host.disk.moment().after_power_cut(2).without_threads(), host.rig.spool.fork());
    host.rig.archive = Some(host.store().fork());
    host.store().set_away(true);
    let database = host.open().unwrap();
    host.write(&database.engine, 10);
    assert!(matches!(database.engine.close().map_err(Error::from), Err(Error::Unsent { .. })));

    host.store().set_away(false);
    let database = host.open().unwrap();
    database.settle().unwrap();
    assert_eq!(database.engine.replication().unwrap(), Default::default());
    host.assert_whole(1);
    assert!(host.restored(Some(early)).unwrap() == early_state);
    assert!(host.restored(None).unwrap() == contents(&database.engine));
}

#[test]
fn past_its_limit_the_backlog_stops_growing_and_the_archive_has_a_gap() {
    let mut host = Host::primary(1);
    host.rig.settings.backlog_bytes = 30_000;
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    let (kept, kept_state) = (host.write(&database.engine, 20), contents(&database.engine));
    let lost = host.write(&database.engine, 60);
    host.write(&database.engine, 200);
    assert!(
        host.rig.spool.tamper(|files| files.values().map(|it| it.len()).sum::<usize>()) <= 30_000
    );

    while database.send().unwrap() {}
    assert_eq!(database.confirmed(), None);
    let early = host.another(5).restore_here(None).unwrap();
    assert!(early.time < lost && early.warnings[0].contains("follow a gap"), "{early:?}");

    database.settle().unwrap();
    assert_eq!(database.engine.replication().unwrap().gaps, 1);
    host.assert_whole(2);
    assert!(host.restored(Some(kept)).unwrap() == kept_state);
    assert!(matches!(host.restored(Some(lost)), Err(Error::Outside { .. })));
    assert!(host.restored(None).unwrap() == contents(&database.engine));
}

#[test]
fn commits_made_without_the_archive_are_a_gap_and_come_with_the_next_base() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 5);
    host.write(&host.open_plainly(), 3);
    let database = host.open().unwrap();
    let (state, gaps) = (contents(&database.engine), database.engine.replication().unwrap().gaps);
    database.engine.close().unwrap();
    host.assert_whole(2);
    assert!(gaps == 1 && host.restored(None).unwrap() == state);
}

#[test]
fn a_new_place_must_answer_and_a_known_one_need_not() {
    let host = Host::primary(1);
    host.store().set_away(true);
    for _ in 0..2 {
        assert!(matches!(host.open(), Err(Error::Away { .. })));
    }
    host.store().set_away(false);
    drop(host.open().unwrap());
    host.store().set_away(true);
    assert!(host.open().unwrap().engine.replication().unwrap().is_failing);
}

#[test]
fn trimming_keeps_the_whole_period_and_little_more() {
    let mut host = Host::primary(1);
    host.rig.settings.keep = Duration::from_hours(4);
    let (database, mut states) = (host.open().unwrap(), Vec::new());
    for _ in 0..40 {
        host.clock.advance(Duration::from_mins(30) - Duration::from_secs(5));
        states.push((host.write_and_send(&database, 5), contents(&database.engine)));
    }
    host.assert_whole(1);
    let (time, state) = &states[39 - 8];
    assert!(host.restored(Some(*time)).unwrap() == *state);
    assert!(matches!(host.restored(Some(states[39 - 12].0)), Err(Error::Outside { .. })));
    let bases = host.names("bases");
    assert!(bases.len() <= 6 && host.names("log").len() <= 12, "{:?}", host.names(""));
    let has_base = |part: &String| bases.iter().any(|base| part[6..].starts_with(&base[6..]));
    assert!(host.names("parts").iter().all(has_base));
}

#[test]
fn trimming_gives_up_no_base_for_one_that_is_not_whole() {
    type Harm = fn(&mut BTreeMap<String, bytes::Bytes>, &[String]);
    let harms: [Harm; 3] = [
        |all, parts| _ = all.remove(&parts[0]),
        |all, parts| all.get_mut(parts.last().unwrap()).unwrap().truncate(100),
        |all, parts| _ = all.insert(parts[1].clone(), all[&parts[0]].clone()),
    ];
    for harm in harms {
        let mut host = Host::primary(1);
        host.rig.settings.keep = Duration::from_hours(4);
        let database = host.open().unwrap();
        let an_hour_passes = || {
            host.clock.advance(Duration::from_hours(1));
            (host.write_and_send(&database, 5), contents(&database.engine))
        };
        host.write_and_send(&database, 30);
        let (time, state) = an_hour_passes();
        let bases = host.names("bases");
        let parts = host.names(&bases[1].replace("bases", "parts"));
        host.store().tamper(|all| harm(all, &parts));
        (0..4).for_each(|_| _ = an_hour_passes());
        assert!(host.restored(Some(time)).unwrap() == state);
        an_hour_passes();
        assert!(host.names("bases").iter().all(|base| !bases.contains(base)));
        host.assert_whole(1);
    }
}

#[test]
fn a_flood_of_new_data_gets_its_base_afterwards_and_one_of_updates_meanwhile() {
    for (keys, is_put_off) in [(u64::MAX, true), (4, false)] {
        let host = Host::primary(1);
        let database = host.open().unwrap();
        database.settle().unwrap();
        let (mut random, mut value) = (fastrand::Rng::with_seed(0), vec![0; 256 << 10]);
        for number in 0..48 {
            random.fill(&mut value);
            let key = Key::new(ObjectId::SYSTEM, Family::RECORD).with(number % keys);
            database.engine.scope().write(|tx| tx.put(&key, value.clone())).unwrap();
            [Step::Checkpoint, Step::Merge].into_iter().for_each(|it| step(&database.engine, it));
            // Below a second's worth, nothing is a flood.
            if number >= 8 {
                while database.send().unwrap() {}
                database.settle().unwrap();
            }
        }
        assert_eq!(host.names("bases").len() == 1, is_put_off, "{:?}", host.names("bases"));
        host.clock.advance(Duration::from_mins(1));
        database.settle().unwrap();
        assert!(host.names("bases").len() > 1);
    }
}

#[test]
fn a_restore_that_is_cut_short_leaves_no_database_and_goes_on_from_there() {
    let host = Host::primary(1);
    host.write(&host.open_plainly(), 60);
    let database = host.open().unwrap();
    host.write_and_send(&database, 25);
    let mut all = Vec::new();
    host.store()
        .restore(Path::new("db"), None, host.another(2).options(), &mut |it| all.push(it))
        .unwrap();
    assert!(all.len() > 6 && all.contains(&Progress::Log(5, 5)), "{all:?}");
    for (place, cut) in all[..all.len() - 1].iter().enumerate() {
        let (other, mut rest) = (host.another(3), Vec::new());
        let go_away = &mut |progress| host.store().set_away(progress == *cut);
        let outcome = host.store().restore(Path::new("db"), None, other.options(), go_away);
        assert!(matches!(outcome, Err(Error::Away { .. })));
        assert!(Engine::open("db", other.options().create(false)).is_err());
        host.store().set_away(false);
        host.store()
            .restore(Path::new("db"), None, other.options(), &mut |it| rest.push(it))
            .unwrap();
        // A base this small is stored in one step.
        assert!(matches!(cut, Progress::Base(..)) || rest == all[place + 1..], "{cut:?}: {rest:?}");
        assert!(contents(&other.open_plainly()) == contents(&database.engine));
        assert!(refusal(other.restore_here(None)).to_string().contains("exists"));
    }
}

#[test]
fn a_file_of_another_kind_is_not_taken_for_an_unfinished_restore() {
    let host = Host::primary(1);
    drop(host.open().unwrap());
    let other = host.another(2);
    other.disk.tamper("db.restoring", |file| file.extend(b"somebody's notes"));
    assert!(refusal(other.restore_here(None)).to_string().contains("not a Trefoil database"));
    other.disk.tamper("db.restoring", |file| assert_eq!(file, b"somebody's notes"));
}

#[test]
fn a_large_base_is_not_loaded_again_from_its_start() {
    let host = Host::primary(1);
    let (engine, mut random) = (host.open_plainly(), fastrand::Rng::with_seed(0));
    for number in 0..100_u64 {
        let value = Vec::from_iter((0..9000).map(|_| random.u8(..)));
        let key = Key::new(ObjectId::SYSTEM, Family::RECORD).with(number);
        engine.scope().write(|tx| tx.put(&key, value.clone())).unwrap();
    }
    let state = contents(&engine);
    drop(engine);
    drop(host.open().unwrap());
    let (other, mut rest) = (host.another(2), Vec::new());
    let go_away = &mut |progress| host.store().set_away(progress == Progress::Base(80, 100));
    host.store().restore(Path::new("db"), None, other.options(), go_away).unwrap_err();
    let partial = Engine::open("db.restoring", other.options()).unwrap_err();
    assert!(partial.to_string().contains("has not finished"), "{partial}");
    host.store().set_away(false);
    host.store().restore(Path::new("db"), None, other.options(), &mut |it| rest.push(it)).unwrap();
    assert!((20..60).contains(&rest.len()), "{rest:?}");
    assert!(contents(&other.open_plainly()) == state);
}
