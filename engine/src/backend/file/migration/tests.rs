//! Files in the layout of format 1, large enough for several partitions. `tests/trust` opens one that 0.1.0 wrote.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::BufMut;

use super::*;
use crate::backend::file::disk::Disk;
use crate::backend::file::salvage::copy_readable;
use crate::backend::file::space::Space;
use crate::testing::{Call, SimulatedDisk, open_on};
use crate::{Direction, Engine, Family, Key, KeyRange, ObjectId, Options};

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

fn options() -> Options {
    Options::new().memory_budget(0).background_jobs(false)
}

/// A closed file with rows of all three kinds, and what it holds.
fn old_file() -> (SimulatedDisk, Contents) {
    let (disk, mut random, mut contents) =
        (SimulatedDisk::new(0), fastrand::Rng::with_seed(0), Contents::new());
    let mut entry = |length: usize| {
        let key = Key::new(ObjectId(1000), Family::RECORD).with(contents.len() as i64).to_vec();
        let mut value = vec![7; length];
        random.fill(&mut value[..length.min(900)]);
        contents.insert(key.clone(), value.clone());
        (key, value)
    };
    let mut rows = Vec::new();
    for _ in 0..120 {
        let (key, value) = entry(800);
        rows.push((key, [&[0], &value[..]].concat()));
        let (key, value) = entry(5000);
        rows.push((key, [&[1], &lz4_flex::compress_prepend_size(&value)[..]].concat()));
        let several = [entry(100), entry(0), entry(200)];
        let parts = several.iter().flat_map(|(key, value)| [key, value]);
        let (mut row, mut end) = (vec![2, 3], 14);
        for part in parts.clone() {
            end += part.len();
            row.put_u16_le(end as u16);
        }
        row.extend(parts.flatten());
        rows.push((several[2].0.clone(), row));
    }

    sample::write_rows(&disk, &rows, 40, false).unwrap();
    (disk, contents)
}

fn read(engine: &Engine) -> Contents {
    let tx = engine.scope().read().unwrap();
    let mut cursor = tx.scan(&KeyRange::object(ObjectId(1000)), Direction::Ascending).unwrap();
    std::iter::from_fn(|| cursor.next().unwrap().map(|(key, value)| (key.to_vec(), value.to_vec())))
        .collect()
}

fn bytes_of(disk: &SimulatedDisk) -> Vec<u8> {
    let mut copied = Vec::new();
    disk.moment().after_kill(0).tamper("db", |bytes| copied.clone_from(bytes));
    copied
}

fn salvaged(bytes: &[u8]) -> (Contents, Vec<Loss>) {
    let folder = tempfile::tempdir().unwrap();
    let (source, copy) = (folder.path().join("db"), folder.path().join("copy"));
    std::fs::write(&source, bytes).unwrap();
    let losses = copy_readable(&source, &copy).unwrap();
    (read(&Engine::open(copy, options()).unwrap()), losses)
}

#[test]
fn a_migration_goes_on_after_a_power_cut_at_any_point_and_salvage_reads_it_meanwhile() {
    let (disk, contents) = old_file();
    let moments = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let watched = moments.clone();
    disk.watch(move |_, moment| watched.lock().push(moment.clone()));
    let engine = open_on(&disk, options()).unwrap();
    assert!(read(&engine) == contents);
    let moments = std::mem::take(&mut *moments.lock());
    let step = if std::env::var("TREFOIL_POWER_CUT_SEEDS").is_ok() { 1 } else { 7 };
    let mut unfinished = 0;
    for (seed, moment) in moments.iter().enumerate().step_by(step) {
        let disk = moment.after_power_cut(seed as u64);
        let runs = Runs::open(
            disk.open(Path::new("db"), false).unwrap(),
            Path::new("db"),
            Space::default(),
            &options(),
        )
        .unwrap();
        let is_halfway = is_due(&runs) && runs.version().last_key().is_some();
        drop(runs);
        if is_halfway {
            unfinished += 1;
            assert!(salvaged(&bytes_of(&disk)) == (contents.clone(), vec![]), "at point {seed}");
        }
        let disk = moment.after_power_cut(seed as u64);
        assert!(read(&open_on(&disk, options()).unwrap()) == contents, "at point {seed}");
    }
    assert!(unfinished > 2, "{unfinished} of {} points", moments.len());
}

#[test]
fn a_migration_goes_on_after_a_failed_write() {
    let (original, contents) = old_file();
    for calls in (0..12).chain((12..150).step_by(9)) {
        let disk = original.moment().after_kill(calls as u64);
        disk.fail_once(Call::Write, calls);
        drop(open_on(&disk, options()));
        disk.fail_once(Call::Write, usize::MAX);
        assert!(read(&open_on(&disk, options()).unwrap()) == contents, "at write {calls}");
    }
}

#[test]
fn without_room_the_file_is_refused_and_stays_of_format_1() {
    let (disk, contents) = old_file();
    disk.leave_free(100 << 10);
    let refusal = open_on(&disk, options()).unwrap_err();
    assert!(refusal.is_out_of_space() && refusal.to_string().contains("migrating"), "{refusal}");
    assert_eq!(bytes_of(&disk)[8], 1);
    // This disk has no holes, so the file's length takes room too.
    for free_bytes in (1..80).map(|steps| steps * (50 << 10)) {
        disk.leave_free(free_bytes);
        match open_on(&disk, options()) {
            Ok(engine) => return assert!(read(&engine) == contents),
            Err(refusal) => assert!(refusal.is_out_of_space(), "{refusal}"),
        }
        assert_eq!(
            bytes_of(&disk)[8],
            1,
            "with {free_bytes} free bytes of {}",
            bytes_of(&disk).len()
        );
    }
    panic!("it never opened");
}

#[test]
fn a_damaged_file_stays_of_format_1_and_salvage_keeps_the_rest() {
    let (disk, contents) = old_file();
    let lost = &contents[&Key::new(ObjectId(1000), Family::RECORD).with(300_i64).to_vec()];
    disk.tamper("db", |bytes| {
        let place = memchr::memmem::find(bytes, lost).unwrap();
        bytes[place] ^= 1;
    });
    assert!(matches!(open_on(&disk, options()), Err(Error::Damaged { .. })));
    assert_eq!(bytes_of(&disk)[8], 1);
    let (found, losses) = salvaged(&bytes_of(&disk));
    assert!(found.iter().all(|(key, value)| contents[key] == *value));
    assert!((1..15).contains(&(contents.len() - found.len())) && losses.len() == 1);
}
