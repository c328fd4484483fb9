//! A retry may read a commit that the disk then refuses, and must leave no trace of it.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use trefoil_engine::testing::{SimulatedDisk, open_on};
use trefoil_engine::{Engine, Family, Key, ObjectId, Options, TransactionOptions};
use trefoil_session::Session;

use crate::statements::{Result, count_points, write_points};

fn key(number: u64) -> Key {
    Key::new(ObjectId::SYSTEM, Family::RECORD).with(number)
}

fn contest(session: &Session) -> Result<()> {
    // The log would compress a regular value until it fits.
    let mut noise = vec![0; 60_000];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    Ok(session.scope().read()?.put(&key(1), noise)?)
}

/// A key can be claimed until a commit that changes it has been accepted.
fn wait_until_accepted(engine: &Engine, key: &Key) -> Result<()> {
    while engine.begin(TransactionOptions::new().claim_writes(true))?.lock(key).is_ok() {
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

#[test]
fn points_that_a_retry_read_and_the_disk_refused_stay_out_of_the_cache() -> Result<()> {
    let disk = SimulatedDisk::new(0);
    let options = trefoil_session::with_front_ends(Options::new().background_jobs(false));
    let engine = open_on(&disk, options)?;
    let session = &Session::new(&engine);
    session.series().ensure_bucket(&session.organization()?, "b")?;
    write_points(session, "b", "m v=1 1")?;

    // The next write to the disk waits, so that commits pile up behind it.
    let gate = Arc::new(Barrier::new(2));
    let mut held = Some(Arc::clone(&gate));
    disk.set_full(true);
    disk.watch(move |_, _| _ = held.take().map(|gate| [gate.wait(), gate.wait()]));
    let small = || {
        let tx = engine.begin(TransactionOptions::new())?;
        write_points(&session.within(tx.scope()), "b", "m v=3 3")?;
        Result::Ok(tx.lock(&key(2)).and_then(|()| tx.commit())?)
    };
    let mut seen = Vec::new();
    thread::scope(|threads| {
        session.atomically(|retrying| {
            seen.push(count_points(retrying)?);
            if seen.len() == 1 {
                threads.spawn(|| {
                    let too_large =
                        |it: &Session| contest(it).and(write_points(it, "b", "m v=2 2"));
                    session.atomically(too_large).unwrap_err();
                });
                gate.wait();
                // It conflicts if it meets the claim that looks for it.
                threads.spawn(|| {
                    let mut tries =
                        (0..60_000).inspect(|_| thread::sleep(Duration::from_millis(1)));
                    assert!(tries.any(|_| small().is_ok()));
                });
                wait_until_accepted(&engine, &key(2))?;
                contest(retrying)?;
            } else if seen.len() == 2 {
                gate.wait();
            }
            Result::Ok(())
        })
    })?;
    assert_eq!((seen, count_points(session)?), (vec![1, 3, 2], 2));
    Ok(())
}
