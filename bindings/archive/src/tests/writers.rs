//! Two databases never write one history.

use super::*;

fn is_refused(host: &Host, words: &str) -> bool {
    let before = host.store().tamper(|all| all.clone());
    let refusal = refusal(host.open());
    assert!(host.store().tamper(|all| *all == before));
    matches!(refusal, Error::Taken { reason, .. } if reason.contains(words))
}

#[test]
fn another_database_and_a_restored_copy_are_refused() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 5);
    assert!(is_refused(&host.another(2), "another database's"));
    let mut restored = host.another(3);
    restored.restore_here(None).unwrap();
    assert!(is_refused(&restored, "restored copy"));
    restored.rig.archive = Some(MemoryStore::default());
    drop(restored.open().unwrap());
    restored.assert_whole(1);
}

#[test]
fn of_a_file_and_its_copy_only_the_first_to_open_goes_on() {
    for commits_alone in [0, 3, 50] {
        let host = Host::primary(1);
        host.write_and_send(&host.open().unwrap(), 5);
        let copy = host.copied(2);
        host.write_and_send(&host.open().unwrap(), 10);
        copy.write(&copy.open_plainly(), commits_alone);
        assert!(is_refused(&copy, "another copy"));
        drop(host.open().unwrap());
        host.assert_whole(1);
    }
}

#[test]
fn a_copy_of_an_open_file_is_refused_once_the_original_has_gone_on() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    let copy = host.copied(2);
    host.write_and_send(&database, 5);
    assert!(is_refused(&copy, "another copy"));
}

#[test]
fn a_copy_that_opened_while_the_archive_was_away_turns_read_only_when_it_is_back() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    let copy = host.copied(2);
    host.write_and_send(&database, 5);
    host.store().set_away(true);
    let rival = copy.open().unwrap();
    // Its numbers now reach past the original's.
    copy.write(&rival.engine, 20);
    host.store().set_away(false);
    assert!(matches!(rival.send(), Err(Error::Taken { .. })));
    assert!(copy.try_to_write(&rival.engine).unwrap_err().to_string().contains("another copy"));
    assert!(rival.engine.statistics().is_read_only && !contents(&rival.engine).is_empty());
    assert!(host.restored(None).unwrap() == contents(&database.engine));
}

#[test]
fn a_promoted_standby_shuts_out_its_old_primary_whether_that_runs_or_comes_back() {
    let host = Host::primary(1);
    let old = host.open().unwrap();
    let early = (host.write_and_send(&old, 5), contents(&old.engine));
    let (standby, stopped) = (host.standby(2), host.copied(3));
    let new = standby.open().unwrap();
    host.write_and_send(&old, 10);
    new.engine.promote().unwrap();
    assert!(contents(&new.engine) == contents(&old.engine));

    host.write(&old.engine, 1);
    assert!(matches!(old.send(), Err(Error::Taken { .. })));
    assert!(host.try_to_write(&old.engine).is_err());
    assert!(is_refused(&stopped, "has been promoted"));

    standby.write_and_send(&new, 10);
    host.assert_whole(1);
    assert!(host.restored(Some(early.0)).unwrap() == early.1);
    assert!(host.restored(None).unwrap() == contents(&new.engine));
    drop(new);
    // With the same settings, it starts as the primary that it now is.
    standby.write_and_send(&standby.open().unwrap(), 5);
    host.assert_whole(1);
}

#[test]
fn of_two_standbys_only_the_first_to_be_promoted_gets_the_archive() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 5);
    let [first, second] = [2, 3].map(|seed| host.standby(seed));
    drop(second.open().unwrap());
    second.open_plainly().promote().unwrap();
    first.open().unwrap().engine.promote().unwrap();
    assert!(is_refused(&second, "has been promoted"));
}

#[test]
fn a_standby_promoted_long_ago_does_not_take_the_archive_from_a_primary_that_went_on() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    let standby = host.standby(2);
    drop(standby.open().unwrap());
    standby.open_plainly().promote().unwrap();
    host.write_and_send(&database, 5);
    assert!(is_refused(&standby, "old primary has written"));
}

#[test]
fn a_standby_promoted_while_it_was_behind_starts_from_a_new_base() {
    let host = Host::primary(1);
    let old = host.open().unwrap();
    host.write_and_send(&old, 5);
    let (standby, onlooker) = (host.standby(2), host.standby(3));
    let new = standby.open().unwrap();
    let unseen = (host.write_and_send(&old, 10), contents(&old.engine));
    let watching = onlooker.open().unwrap();
    host.store().set_away(true);
    new.engine.promote().unwrap();
    host.store().set_away(false);
    standby.write_and_send(&new, 20);
    host.assert_whole(2);
    assert!(host.restored(None).unwrap() == contents(&new.engine));
    // What the failover lost is still in the archive.
    assert!(host.restored(Some(unseen.0)).unwrap() == unseen.1);

    assert!(matches!(watching.settle(), Err(Error::LeftBehind { .. })));
    drop(watching);
    assert!(contents(&onlooker.open().unwrap().engine) == contents(&new.engine));
}

#[test]
fn a_copy_of_an_open_file_is_refused_however_little_the_original_has_gone_on() {
    for openings_alone in 0..3 {
        let host = Host::primary(1);
        let database = host.open().unwrap();
        host.write_and_send(&database, 5);
        let copy = host.copied(2);
        host.write(&database.engine, 1);
        database.settle().unwrap();
        (0..openings_alone).for_each(|_| _ = copy.write(&copy.open_plainly(), 2));
        assert!(is_refused(&copy, "another copy"));
    }
}

#[test]
fn a_file_knows_its_archive_however_often_it_was_opened_while_that_was_away() {
    let host = Host::primary(1);
    let open_often = || (0..crate::terms::MOST_TERMS + 5).for_each(|_| drop(host.open().unwrap()));
    open_often();
    host.store().set_away(true);
    open_often();
    host.store().set_away(false);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    assert!(host.restored(None).unwrap() == contents(&database.engine));
}
