use trefoil_engine::testing::Call;

use super::*;

#[test]
fn a_standby_follows_takes_no_writes_and_stays_one_until_it_is_promoted() {
    let host = Host::primary(1);
    let standby = host.standby(2);
    assert!(matches!(standby.open(), Err(Error::Empty { .. })));
    let database = host.open().unwrap();
    for _ in 0..3 {
        host.write_and_send(&database, 30);
        let copy = standby.open().unwrap();
        assert!(contents(&copy.engine) == contents(&database.engine));
        let before = copy.engine.scope().read().unwrap();
        let seen =
            |tx: &trefoil_engine::Transaction| {
                Vec::from_iter((0..40_u64).map(|it| {
                    tx.get(&Key::new(ObjectId::SYSTEM, Family::RECORD).with(it)).unwrap()
                }))
            };
        let old = seen(&before);
        host.write_and_send(&database, 10);
        copy.settle().unwrap();
        assert!(contents(&copy.engine) == contents(&database.engine) && seen(&before) == old);
        assert_eq!(copy.engine.position().unwrap(), database.engine.position().unwrap());
    }
    let alone = standby.open_plainly();
    assert!(matches!(host.try_to_write(&alone), Err(trefoil_engine::Error::Standby)));
    assert!(alone.for_jobs().unwrap().is_none());
    alone.promote().unwrap();
    host.try_to_write(&alone).unwrap();
    assert_eq!(alone.lineage().unwrap().origin, Some(database.engine.position().unwrap()));
    assert!(alone.promote().is_err());
}

#[test]
fn only_a_standby_of_that_very_archive_follows_it() {
    let (host, other) = (Host::primary(1), Host::primary(2));
    [&host, &other].iter().for_each(|host| _ = host.write_and_send(&host.open().unwrap(), 5));
    let mut standby = host.standby(3);
    let state = contents(&standby.open().unwrap().engine);
    standby.rig.follow = Some(other.store().clone());
    assert!(matches!(standby.open(), Err(Error::NotFollowed { .. })));
    assert!(contents(&standby.open_plainly()) == state);

    let primary = Host { rig: host.standby(4).rig, ..host.clone() };
    assert!(refusal(primary.open()).to_string().contains("no standby"));
}

#[test]
fn a_standby_goes_on_serving_while_its_archive_is_away() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    let standby = host.standby(2);
    let state = contents(&standby.open().unwrap().engine);
    host.write_and_send(&database, 5);
    host.store().set_away(true);
    let copy = standby.open().unwrap();
    assert!(copy.engine.replication().unwrap().is_failing && contents(&copy.engine) == state);
    host.store().set_away(false);
    copy.settle().unwrap();
    assert_eq!(copy.engine.replication().unwrap(), Default::default());
    assert!(contents(&copy.engine) == contents(&database.engine));
}

#[test]
fn a_standby_crosses_a_gap_in_one_commit_once_the_base_is_there() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 30);
    let copy = host.standby(2).open().unwrap();
    host.write(&host.open_plainly(), 30);
    let database = host.open().unwrap();
    assert!(matches!(copy.settle(), Err(Error::AwaitingBase { .. })));
    host.write_and_send(&database, 5);
    let commits = copy.engine.statistics().commits;
    assert!(copy.follow().unwrap());
    assert_eq!(copy.engine.statistics().commits, commits + 1);
    copy.settle().unwrap();
    assert!(contents(&copy.engine) == contents(&database.engine));
    assert_eq!(copy.engine.replication().unwrap().gaps, 1);
}

#[test]
fn a_standby_names_a_missing_segment_and_gets_around_it_at_the_next_base() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    let copy = host.standby(2).open().unwrap();
    host.write_and_send(&database, 10);
    let segment = &host.names("log")[2];
    host.store().tamper(|all| all.remove(segment));
    let failure = (0..50).find_map(|_| copy.follow().err()).unwrap();
    assert!(failure.to_string().contains(segment.as_str()), "{failure}");
    host.write_and_send(&database, 40);
    copy.settle().unwrap();
    assert!(contents(&copy.engine) == contents(&database.engine));
}

/// A primary with a gap that no standby can cross in one commit.
fn after_large_gap(host: &Host) -> Stepped {
    host.open_plainly().scope().write(|tx| tx.put(b"\x7flarge", vec![7; 200_000])).unwrap();
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    database
}

#[test]
fn a_standby_too_far_behind_gets_a_new_file_whether_it_runs_or_starts() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 5);
    let [running, stopped] = [2, 3].map(|seed| host.standby(seed));
    let copy = running.open().unwrap();
    drop(stopped.open().unwrap());
    let database = after_large_gap(&host);
    for copy in [copy, stopped.open().unwrap()] {
        host.write_and_send(&database, 5);
        copy.settle().unwrap();
        assert!(contents(&copy.engine) == contents(&database.engine));
        assert_eq!(copy.engine.replication().unwrap().gaps, 1);
    }
    let copy = running.open().unwrap();
    assert!(contents(&copy.engine) == contents(&database.engine));
    copy.engine.promote().unwrap();
    host.try_to_write(&copy.engine).unwrap();
}

#[test]
fn a_standby_shows_only_states_of_its_primary_while_its_new_file_fails_to_load() {
    for seed in 0..8 {
        let host = Host::primary(1);
        let first = host.open().unwrap();
        host.write_and_send(&first, 30);
        let (standby, old) = (host.standby(2), contents(&first.engine));
        let copy = standby.open().unwrap();
        drop(first);
        host.open_plainly().scope().write(|tx| tx.put(b"\x7flarge", vec![7; 200_000])).unwrap();
        let database = host.open().unwrap();
        database.settle().unwrap();
        host.store().set_faults(Some(seed));
        let new = contents(&database.engine);
        let has_arrived = (0..200).any(|round| {
            standby.disk.set_full(round == seed);
            let _ = copy.follow();
            let state = contents(&copy.engine);
            assert!(state == old || state == new);
            state == new
        });
        assert!(has_arrived, "seed {seed}");
    }
}

#[test]
fn a_power_cut_while_a_standby_gets_its_new_file_leaves_the_old_state_or_the_new() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 5);
    let standby = host.standby(2);
    drop(standby.open().unwrap());
    let copy = standby.open().unwrap();
    host.open_plainly().scope().write(|tx| tx.put(b"\x7flarge", vec![7; 200_000])).unwrap();
    let database = host.open().unwrap();
    database.settle().unwrap();
    let states = [contents(&copy.engine), contents(&database.engine)];

    let (sender, moments) = std::sync::mpsc::channel();
    standby.disk.watch(move |call, moment| {
        if call == Call::Sync {
            _ = sender.send(moment.clone());
        }
    });
    copy.settle().unwrap();
    let mut is_seen = [false; 2];
    for (seed, moment) in (0..).zip(Vec::from_iter(moments.try_iter())) {
        let disk = moment.after_power_cut(seed).without_threads();
        let survivor = Host { disk, ..standby.clone() };
        let state = contents(&survivor.open_plainly());
        is_seen[states.iter().position(|known| *known == state).unwrap()] = true;
        assert!(contents(&survivor.open().unwrap().engine) == states[1], "{seed}");
    }
    assert_eq!(is_seen, [true; 2]);
}

#[test]
fn a_second_standby_follows_a_failover() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 5);
    let [new, copy] = [2, 3].map(|seed| host.standby(seed).open().unwrap());
    new.engine.promote().unwrap();
    host.write_and_send(&new, 5);
    copy.settle().unwrap();
    assert!(contents(&copy.engine) == contents(&new.engine));
    assert_eq!(copy.engine.position().unwrap(), new.engine.position().unwrap());
}

#[test]
fn a_standby_whose_disk_was_full_goes_on_and_skips_no_commit() {
    use trefoil_engine::Error::{Closed, ReadOnly};
    let mut was_read_only = Vec::new();
    // With the second, the log has grown to its full size before the disk is full.
    for before in [0, 60] {
        let host = Host::primary(1);
        let database = host.open().unwrap();
        host.write_and_send(&database, 5);
        let standby = host.standby(2);
        let copy = standby.open().unwrap();
        let write = |numbers: std::ops::Range<u64>| {
            for number in numbers {
                let key = Key::new(ObjectId::SYSTEM, Family::RECORD).with(number);
                let mut value = vec![0; 50_000];
                fastrand::Rng::with_seed(number).fill(&mut value);
                database.engine.scope().write(|tx| tx.put(&key, value.clone())).unwrap();
                while database.send().unwrap() {}
            }
        };
        write(0..before);
        copy.settle().unwrap();
        write(before..before + 60);
        standby.disk.set_full(true);
        let reader = copy.engine.scope().read().unwrap();
        was_read_only.push(matches!(refusal(copy.settle()), Error::Engine(ReadOnly { .. })));
        (0..4).for_each(|_| assert!(copy.settle().is_err()));
        assert!(!matches!(reader.get(b"\x7fabsent"), Err(Closed)));
        standby.disk.set_full(false);
        copy.settle().unwrap();
        assert!(contents(&copy.engine) == contents(&database.engine));
        drop((reader, copy));
        assert!(contents(&standby.open_plainly()) == contents(&database.engine));
    }
    // Both the log and a checkpoint have been the first to be refused.
    assert!(was_read_only.contains(&true) && was_read_only.contains(&false), "{was_read_only:?}");
}

#[test]
fn a_standby_goes_on_after_any_one_write_or_sync_has_failed() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    let calls = [Call::Write, Call::Sync].into_iter().flat_map(|it| (0..6).map(move |n| (it, n)));
    let standbys = Vec::from_iter(calls.map(|call| {
        let standby = host.standby(2);
        (standby.open().unwrap(), standby, call)
    }));
    host.write_and_send(&database, 150);
    for (copy, standby, (call, after)) in standbys {
        standby.disk.fail_once(call, after);
        assert!((0..4).any(|_| copy.settle().is_ok()) && !standby.disk.will_fail());
        assert!(contents(&copy.engine) == contents(&database.engine));
    }
}

#[test]
fn a_standby_goes_on_once_a_last_segment_that_it_has_is_deleted() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 10);
    let (standby, last) = (host.standby(2), host.names("log").pop().unwrap());
    drop(standby.open().unwrap());
    host.store().tamper(|all| all.remove(&last));
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    assert!(contents(&standby.open().unwrap().engine) == contents(&database.engine));
}

#[test]
fn promotion_tells_what_it_could_not_get() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    let copy = host.standby(2).open().unwrap();
    host.write_and_send(&database, 10);
    let segments = host.names("log");
    let lost = &segments[segments.len() - 2];
    host.store().tamper(|all| all.remove(lost));
    assert!(copy.engine.promote().unwrap().unwrap().to_string().contains(lost));
}
