use bytes::Bytes;

use super::*;

/// An archive with two bases, and its latest state.
fn archived(seed: u64) -> (Host, Contents) {
    let host = Host::primary(seed);
    host.write(&host.open_plainly(), 12);
    let database = host.open().unwrap();
    host.write_and_send(&database, 45);
    assert_eq!(host.names("bases").len(), 2);
    let state = contents(&database.engine);
    (host, state)
}

#[test]
fn whichever_object_is_missing_damaged_or_foreign_it_is_named_and_no_restore_is_wrong() {
    let ((sound, state), (other, _)) = (archived(1), archived(2));
    let (names, mut refusals) = (sound.names(""), 0);
    let last_segment = sound.names("log").pop().unwrap();
    for (place, name) in names.iter().enumerate() {
        let own = sound.store().tamper(|all| all[name].clone());
        let mut flipped = own.to_vec();
        flipped[own.len() / 2] ^= 1;
        // A part is known by its checksum, and its twin in the other archive has the same entries.
        let stranger =
            if name.starts_with("parts") { other.names("parts") } else { other.names(&name[..3]) };
        let stranger = stranger
            .iter()
            .map(|it| other.store().tamper(|all| all[it].clone()))
            .rfind(|it| *it != own);
        let misplaced = sound.store().tamper(|all| all[&names[(place + 1) % names.len()]].clone());
        let spoilt = [
            None,
            Some(Bytes::from(flipped)),
            Some(own.slice(..own.len() - 1)),
            stranger,
            Some(misplaced),
        ];
        for (way, spoilt) in spoilt.into_iter().enumerate() {
            // Nothing names these, so an archive without one is an earlier or a shorter archive.
            if spoilt.is_none() && (*name == last_segment || name.starts_with("bases")) {
                continue;
            }
            let mut host = sound.another(3);
            host.rig.archive = Some(sound.store().fork());
            host.store().tamper(|all| match spoilt {
                Some(spoilt) => all.insert(name.clone(), spoilt),
                None => all.remove(name),
            });
            let problems = match host.store().archive().check(&mut |_, _| ()) {
                Ok(survey) => survey.problems,
                Err(error) => vec![error],
            };
            let is_named = |it: &Error| it.is_damage() && it.to_string().contains(name.as_str());
            assert!(problems.iter().any(is_named), "{name}, in way {way}: {problems:?}");
            match host.restore_here(None) {
                Ok(_) => assert!(contents(&host.open_plainly()) == state, "{name}, in way {way}"),
                Err(error) => {
                    assert!(is_named(&error), "{name}, in way {way}: {error}");
                    refusals += 1;
                }
            }
        }
    }
    assert!(refusals >= 4, "{refusals}");
}

#[test]
fn a_damaged_base_gives_way_to_the_one_before_with_a_warning() {
    let (sound, state) = archived(1);
    let part = sound.names("parts").pop().unwrap();
    sound.store().tamper(|all| all.remove(&part));
    let host = sound.another(2);
    assert!(host.restore_here(None).unwrap().warnings[0].contains(&part));
    assert!(contents(&host.open_plainly()) == state);
}

#[test]
fn what_comes_before_a_damaged_segment_can_be_restored_at_the_time_that_is_named() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    let (time, state) = (host.write_and_send(&database, 10), contents(&database.engine));
    host.write_and_send(&database, 10);
    let segment = &host.names("log")[3];
    host.store().tamper(|all| all.remove(segment));
    let other = host.another(2);
    assert!(
        matches!(other.restore_here(None), Err(Error::Interrupted { reached, .. }) if reached == time)
    );
    assert!(other.restore_here(Some(time)).unwrap().warnings[0].contains(segment));
    assert!(contents(&other.open_plainly()) == state);
}

#[test]
fn an_object_of_a_later_version_is_refused_as_such() {
    let (host, _) = archived(1);
    let name = host.names("log").pop().unwrap();
    host.store()
        .tamper(|all| all.insert(name, Bytes::from_static(b"TrefoilA\x02 of another form")));
    assert!(matches!(host.restored(None), Err(Error::Newer { .. })));
}

#[test]
fn an_archive_that_was_emptied_is_begun_again() {
    let (host, state) = archived(1);
    host.store().tamper(BTreeMap::clear);
    assert!(matches!(host.restored(None), Err(Error::Empty { .. })));
    assert_eq!(host.open().unwrap().engine.replication().unwrap().gaps, 1);
    assert!(host.restored(None).unwrap() == state);
}

#[test]
fn a_log_that_is_cut_off_beneath_a_running_database_gets_a_new_base() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 10);
    host.store().tamper(BTreeMap::clear);
    host.clock.advance(Duration::from_hours(1));
    host.write_and_send(&database, 5);
    assert!(host.restored(None).unwrap() == contents(&database.engine));
}

#[test]
fn a_damaged_version_does_not_pass_for_a_later_one() {
    let (host, _) = archived(1);
    let name = host.names("log").pop().unwrap();
    host.store().tamper(|all| {
        let damaged = [b"TrefoilA\x09", &all[&name][9..]].concat();
        all.insert(name, damaged.into())
    });
    assert!(refusal(host.restored(None)).to_string().contains("fails its checksum"));
}

#[test]
fn an_archive_that_is_emptied_gets_a_new_base_within_a_minute_or_on_closing() {
    for (commits, is_closed) in [(70, false), (5, true)] {
        let host = Host::primary(1);
        let database = host.open().unwrap();
        host.write_and_send(&database, 5);
        host.store().tamper(BTreeMap::clear);
        host.write_and_send(&database, commits);
        let state = contents(&database.engine);
        if is_closed {
            database.engine.close().unwrap();
        }
        assert!(host.restored(None).unwrap() == state);
        assert_eq!(host.names("identity").len(), 1);
    }
}
