//! Openings without the archive.

use std::sync::Arc;

use super::*;
use crate::keeper::Keeper;

impl Host {
    fn open_alone(&self) -> Engine {
        self.rig.open_alone("db", &self.options()).unwrap()
    }

    fn spooled(&self) -> usize {
        self.rig.spool.tamper(|all| all.len())
    }

    /// Opens it with the archive, which must then have so many spans and the file's latest state.
    fn assert_catches_up(&self, spans: usize) {
        let database = self.open().unwrap();
        database.settle().unwrap();
        self.assert_whole(spans);
        assert!(self.restored(None).unwrap() == contents(&database.engine));
        assert_eq!(self.spooled(), 0);
    }
}

#[test]
fn openings_without_the_archive_make_no_gap_and_no_base() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 5);
    drop(host.open_alone());
    let engine = host.open_alone();
    let (time, state) = (host.write(&engine, 3), contents(&engine));
    host.write(&engine, 3);
    drop(engine);
    drop(host.open_alone());
    host.assert_catches_up(1);
    assert_eq!(host.names("bases").len(), 1);
    assert!(host.restored(Some(time)).unwrap() == state);
}

#[test]
fn neither_does_one_that_recovers_from_a_crash_or_ends_in_one() {
    let mut host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    host.store().set_away(true);
    let mut engine = database.engine.clone();
    let mut running = Vec::new();
    for seed in 2..5 {
        host.write(&engine, 2);
        host.disk = host.disk.moment().after_kill(seed).without_threads();
        host.rig.spool = host.rig.spool.fork();
        running.push(std::mem::replace(&mut engine, host.open_alone()));
    }
    drop(engine);
    host.rig.archive = Some(host.store().fork());
    host.assert_catches_up(1);
}

#[test]
fn what_a_copy_of_the_file_has_kept_is_not_taken_for_its_own() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 5);
    let mut copy = host.copied(2);
    // Each makes as many commits, and other ones.
    [&host, &copy].iter().for_each(|host| _ = host.write(&host.open_alone(), 3));
    copy.rig.spool = host.rig.spool.clone();
    copy.assert_catches_up(2);
}

#[test]
fn what_is_kept_is_bounded_and_the_archive_still_knows_the_file() {
    let host = Host::primary(1);
    host.write_and_send(&host.open().unwrap(), 5);
    host.write(&host.open_alone(), 100);
    assert_eq!(host.spooled(), 0);
    host.assert_catches_up(2);

    let emptied_after = (1..crate::terms::MOST_TERMS).find(|_| {
        // With room for them all, so that their number is what counts.
        let keeper = Keeper::new(Arc::new(host.rig.spool.clone()), Default::default());
        drop(Engine::open("db", host.options().replicator(Arc::new(keeper))).unwrap());
        host.spooled() == 0
    });
    assert!(emptied_after > Some(100), "{emptied_after:?}");
    host.assert_catches_up(3);
}

#[test]
fn the_backlog_of_an_archive_that_is_away_is_left_alone() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    host.store().set_away(true);
    let (time, state) = (host.write(&database.engine, 100), contents(&database.engine));
    drop(database);
    drop(host.open_alone());
    host.store().set_away(false);
    host.assert_catches_up(2);
    assert!(host.restored(Some(time)).unwrap() == state);
}

#[test]
fn a_small_backlog_in_many_files_counts_as_one_opening() {
    let host = Host::primary(1);
    let database = host.open().unwrap();
    host.write_and_send(&database, 5);
    host.store().set_away(true);
    let (time, state) = (host.write(&database.engine, 1200), contents(&database.engine));
    drop(database);
    assert!(host.spooled() > crate::terms::MOST_TERMS / 2);
    let keeper = Keeper::new(Arc::new(host.rig.spool.clone()), Default::default());
    drop(Engine::open("db", host.options().replicator(Arc::new(keeper))).unwrap());
    host.store().set_away(false);
    host.assert_catches_up(1);
    assert!(host.restored(Some(time)).unwrap() == state);
}
