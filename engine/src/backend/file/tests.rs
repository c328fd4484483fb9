//! Moments that two threads meet in too seldom for a test of the whole engine, set up one step at a time.

use std::thread;
use std::time::Duration;

use bytes::Bytes;
use crossbeam::channel;

use super::*;
use crate::backend::Change;
use crate::backend::local::Base;
use crate::testing::SimulatedDisk;
use crate::{Family, Key, ObjectId, Request};

/// It has no background threads.
fn store_on(disk: &SimulatedDisk) -> Arc<Store> {
    let disk: Arc<dyn Disk> = Arc::new(disk.clone());
    let options = Options::new().memory_budget(0);
    let recovery = Recovery::begin(&disk, Path::new("db"), &options).unwrap();
    let reserve = Arc::clone(&recovery.reserve);
    let (runs, log, sequence) = recovery.finish(options.overlay_bytes()).unwrap();
    let layers = Arc::new(Layers::new(sequence, Overlay::in_front(0), Some(runs.version())));
    Store::new(runs, log, layers, reserve, &options).unwrap()
}

fn key() -> Key {
    Key::new(ObjectId(1), Family::RECORD)
}

fn flush_noise(store: &Store, bytes: usize) -> Result<Bytes> {
    let (overlay, mut noise) = (Overlay::in_front(0), vec![0; bytes]);
    fastrand::Rng::with_seed(0).fill(&mut noise);
    let value = Bytes::from(noise);
    overlay.apply(1, &key()[..].into(), &Change::Put(value.clone()));
    checkpoint::flush(&store.runs, &overlay, None, |_| (), || ()).map(|()| value)
}

/// Another checkpoint would write over the log that holds this one's commits.
#[test]
fn a_checkpoint_that_finds_the_tree_closed_stops_all_writing() {
    let store = store_on(&SimulatedDisk::new(0));
    // As when it has failed to be shortened.
    store.runs.tree.close_keeping_lock().unwrap();
    let (checkpoints, due) = channel::unbounded();
    checkpoints.send(store.freeze(store.log.generation() + 1, true)).unwrap();
    drop(checkpoints);
    store.checkpoint_in_background(due);
    assert!(matches!(store.check_writable(), Err(Error::ReadOnly { .. })));
}

#[test]
fn a_compaction_that_outlasts_closing_leaves_the_next_opening_alone() {
    let disk = SimulatedDisk::new(0);
    let closed = store_on(&disk);
    closed.runs.tree.close().unwrap();
    let store = store_on(&disk);
    let value = flush_noise(&store, 100_000).unwrap();

    let punched = holes::punch(&closed.runs.tree, &|| Ok(()));
    store.runs.tree.close().unwrap();
    assert!(store_on(&disk).runs.version().get(&key()).unwrap() == Some(value));
    assert!(matches!(punched, Err(Error::Closed)));
    assert!(matches!(closed.runs.tree.check_room_to_rewrite(1 << 20, 0), Err(Error::Closed)));
}

#[test]
fn compacting_does_not_wait_behind_a_write_that_waits_for_space() {
    let disk = SimulatedDisk::new(0);
    let store = store_on(&disk);
    store.intake.lock().checkpoints = Some(channel::unbounded().0);
    disk.set_full(true);
    let (done, outcome) = channel::bounded(1);
    let refusal = thread::scope(|scope| {
        scope.spawn(|| flush_noise(&store, 8 << 20));
        while store.space().check().is_ok() {
            thread::sleep(Duration::from_millis(5));
        }
        scope.spawn(|| done.send(store.compact(&Request::with_own_memory(0))));
        let refusal = outcome.recv_timeout(Duration::from_secs(20));
        store.space().set_patient(false);
        refusal
    });
    assert!(refusal.unwrap().unwrap_err().is_out_of_space());
}
