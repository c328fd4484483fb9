//! A damaged file gives an error and never a wrong answer, and salvage gets the rest out.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::*;
use crate::backend::file::salvage;
use crate::salvage::Loss;

const BLOCK: usize = 4096;

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

fn value(number: i64) -> Vec<u8> {
    // Now and then one takes several pages, and is not compressed.
    let length = if number % 97 == 0 { 9000 } else { 300 };
    let mut random = fastrand::Rng::with_seed(number as u64);
    format!("value {number}.")
        .bytes()
        .chain(std::iter::repeat_with(|| random.u8(..)))
        .take(length)
        .collect()
}

fn expected(count: i64) -> Contents {
    (0..count).map(|number| (key(number).to_vec(), value(number))).collect()
}

struct Sample {
    directory: tempfile::TempDir,
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Sample {
    fn of(count: i64) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("db");
        write(&Engine::open(&path, small()).unwrap(), |tx| {
            (0..count).try_for_each(|number| tx.put(&key(number), value(number)))
        });
        Self { bytes: fs::read(&path).unwrap(), directory, path }
    }

    fn flip(&self, offset: usize) {
        let mut bytes = self.bytes.clone();
        bytes[offset] ^= 1 << (offset % 8);
        // An opening that met the last flip may have left its logs.
        for log in ["db-log0", "db-log1"] {
            _ = fs::remove_file(self.path.with_file_name(log));
        }
        fs::write(&self.path, bytes).unwrap();
    }

    fn offset_of(&self, number: i64) -> usize {
        // The rest of it may lie in another page.
        memchr::memmem::find(&self.bytes, &value(number)[..24]).unwrap()
    }

    fn salvage(&self) -> (Contents, Vec<Loss>) {
        let destination = self.directory.path().join("salvaged");
        let before = fs::read(&self.path).unwrap();
        let losses = salvage::copy_readable(&self.path, &destination).unwrap();
        assert!(fs::read(&self.path).unwrap() == before);
        let contents = read_all(&destination).unwrap();
        fs::remove_file(destination).unwrap();
        (contents, losses)
    }
}

fn read_all(path: &Path) -> Result<Contents> {
    let engine = Engine::open(path, small().background_jobs(false))?;
    let mut cursor = begin(&engine).scan(&all_keys(), Direction::Ascending)?;
    let mut contents = Contents::new();
    while let Some((key, value)) = cursor.next()? {
        contents.insert(key.to_vec(), value.to_vec());
    }
    Ok(contents)
}

/// Each block's first bytes, where its structure is, and one further in.
fn places(size: usize) -> impl Iterator<Item = usize> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..size / BLOCK).flat_map(move |block| {
        [random.usize(..4), random.usize(4..64), random.usize(..BLOCK)].map(|at| block * BLOCK + at)
    })
}

#[test]
fn a_flipped_bit_anywhere_is_an_error_or_harmless() {
    let (sample, expected) = (Sample::of(200), expected(200));
    let mut errors = 0;
    for offset in places(sample.bytes.len()).chain(0..29) {
        sample.flip(offset);
        match read_all(&sample.path) {
            Ok(contents) => assert!(contents == expected, "a wrong answer, at byte {offset}"),
            Err(Error::Damaged { .. } | Error::ForeignFile { .. } | Error::NewerFormat { .. }) => {
                errors += 1
            }
            Err(other) => panic!("at byte {offset}: {other}"),
        }
    }
    assert!(errors > 80, "only {errors} flips were noticed");
}

#[test]
fn either_copy_of_the_root_is_enough() {
    let sample = Sample::of(20);
    for offset in [BLOCK + 33, 2 * BLOCK + 33] {
        sample.flip(offset);
        assert_eq!(read_all(&sample.path).unwrap(), expected(20));
    }
}

/// What a drive that only pretends to flush can leave, or `cp` of an open database.
#[test]
fn pages_older_than_the_root_are_damage_though_their_checksums_match() {
    let sample = Sample::of(200);
    let mut versions = vec![sample.bytes.clone()];
    for round in 1..12 {
        write(&Engine::open(&sample.path, small()).unwrap(), |tx| {
            (0..200).step_by(round).try_for_each(|at| tx.put(&key(at), value(at + round as i64)))
        });
        versions.push(fs::read(&sample.path).unwrap());
    }
    let mut errors = 0;
    for (place, newer) in versions.iter().enumerate() {
        for older in &versions[..place] {
            let (mut bytes, pages) = (newer.clone(), 3 * BLOCK..older.len().min(newer.len()));
            bytes[pages.clone()].copy_from_slice(&older[pages]);
            let path = sample.directory.path().join(format!("mixed-{place}-{errors}"));
            fs::write(&path, bytes).unwrap();
            let outcome = read_all(&path).and_then(|_| {
                let engine = Engine::open(&path, small())?;
                engine.scope().write(|tx| (0..200).try_for_each(|number| set(tx, number, 0)))?;
                engine.close()
            });
            if let Err(error) = outcome {
                assert!(error.to_string().contains("is damaged"), "{error}");
                errors += 1;
            }
        }
    }
    assert!(errors > 30, "only {errors} mixtures were noticed");
}

#[test]
fn a_file_cut_short_is_refused_and_salvaged() {
    let (sample, expected) = (Sample::of(200), expected(200));
    for length in (20..sample.bytes.len()).step_by(3001).chain([BLOCK, sample.bytes.len() - 1]) {
        fs::write(&sample.path, &sample.bytes[..length]).unwrap();
        let error = Engine::open(&sample.path, small()).unwrap_err();
        assert!(matches!(error, Error::Damaged { .. }), "at {length} bytes: {error}");
        if length > 3 * BLOCK {
            let (contents, losses) = sample.salvage();
            assert!(contents.iter().all(|(key, value)| expected[key] == *value));
            assert!(contents == expected || !losses.is_empty());
        }
    }
}

#[test]
fn a_damaged_page_fails_only_the_reads_that_need_it() {
    let sample = Sample::of(200);
    sample.flip(sample.offset_of(50));
    let engine = Engine::open(&sample.path, small()).unwrap();
    let tx = begin(&engine);
    let error = tx.get(&key(50)).unwrap_err().to_string();
    assert!(error.contains("fails its checksum"), "{error}");
    assert_eq!(tx.get(&key(150)).unwrap().unwrap(), value(150));

    let mut cursor = tx.scan(&all_keys(), Direction::Ascending).unwrap();
    while matches!(cursor.next(), Ok(Some(_))) {}
    assert!(cursor.next().is_err(), "a scan does not step over damage");
    write(&engine, |tx| set(tx, 1000, 1));
    engine.close().unwrap();
}

#[test]
fn salvage_loses_at_most_the_damaged_page_and_says_so() {
    let (sample, expected) = (Sample::of(100), expected(100));
    let mut whole = 0;
    for offset in places(sample.bytes.len()).filter(|&offset| offset >= BLOCK) {
        sample.flip(offset);
        let (contents, losses) = sample.salvage();
        assert!(contents.iter().all(|(key, value)| expected[key] == *value), "at byte {offset}");
        let lost = expected.len() - contents.len();
        assert!(lost == 0 || !losses.is_empty(), "at byte {offset}");
        whole += usize::from(lost <= 2 * BLOCK / 300);
    }
    assert_eq!(whole, places(sample.bytes.len() - BLOCK).count());
}

#[test]
fn salvage_names_the_keys_around_a_loss_in_a_deep_tree() {
    let sample = Sample::of(12_000);
    assert_eq!(sample.salvage(), (expected(12_000), vec![]));
    sample.flip(sample.offset_of(11_000));
    let (contents, losses) = sample.salvage();
    let lost: Vec<_> =
        (0..12_000).filter(|&number| !contents.contains_key(&key(number)[..])).collect();
    assert!(lost.contains(&11_000) && lost.len() < 30);
    let beside = |number| Some(crate::key::describe(&key(number)));
    assert_eq!(
        losses,
        [Loss::Keys { after: beside(lost[0] - 1), before: beside(lost[lost.len() - 1] + 1) }]
    );
}

#[test]
fn whichever_page_is_zeroed_salvage_keeps_the_catalog_and_all_but_two_blocks() {
    let (mut sample, expected) = (Sample::of(300), expected(300));
    let name = Key::new(ObjectId::SYSTEM, Family::CATALOG).with("name");
    write(&Engine::open(&sample.path, small()).unwrap(), |tx| tx.put(&name, &b"definition"[..]));
    sample.bytes = fs::read(&sample.path).unwrap();
    let mut lossy_pages = 0;
    for page in 0..sample.bytes.len() / BLOCK {
        let mut bytes = sample.bytes.clone();
        bytes[page * BLOCK..][..BLOCK].fill(0);
        fs::write(&sample.path, bytes).unwrap();
        let copy = sample.directory.path().join(format!("copy-{page}"));
        let losses = salvage::copy_readable(&sample.path, &copy).unwrap();
        let contents = read_all(&copy).unwrap();
        assert!(contents.iter().all(|(key, value)| expected[key] == *value), "at page {page}");
        let lost = expected.len() - contents.len();
        assert!(
            lost <= 2 * BLOCK / 300 && (lost == 0 || !losses.is_empty()),
            "{lost} at page {page}"
        );
        lossy_pages += usize::from(lost > 0);
        let tx = begin(&Engine::open(&copy, small().background_jobs(false)).unwrap());
        assert_eq!(tx.get(&name).unwrap().unwrap(), &b"definition"[..], "at page {page}");
    }
    assert!(lossy_pages > 20);
}

#[test]
fn with_both_manifests_gone_salvage_orders_the_runs_by_their_age() {
    let (mut sample, mut expected) = (Sample::of(300), expected(300));
    write(&Engine::open(&sample.path, small()).unwrap(), |tx| {
        tx.put(&key(7), value(8)).and(tx.delete(&key(9)))
    });
    expected.insert(key(7).to_vec(), value(8));
    expected.remove(&key(9)[..]);
    sample.bytes = fs::read(&sample.path).unwrap();
    // A manifest's first piece begins with a block of kind 5, after the 20 bytes of redb's leaf.
    sample
        .bytes
        .chunks_mut(BLOCK)
        .skip(4)
        .filter(|page| page[20] == 5 && page[BLOCK - 14..BLOCK - 6] == [0; 8])
        .for_each(|page| page.fill(0));
    fs::write(&sample.path, &sample.bytes).unwrap();
    assert!(sample.salvage() == (expected, vec![Loss::Keys { after: None, before: None }]));
}

#[test]
fn a_merge_that_meets_damage_leaves_that_run_and_writes_go_on() {
    let sample = Sample::of(200);
    sample.flip(sample.offset_of(50));
    let engine = Engine::open(&sample.path, small()).unwrap();
    for round in 1..40 {
        write(&engine, |tx| {
            (100..300).try_for_each(|number| tx.put(&key(number), value(number + 97 * round)))
        });
    }
    assert!(matches!(engine.scope().compact(), Err(Error::Damaged { .. })));
    write(&engine, |tx| set(tx, 1000, 1));
    let tx = begin(&engine);
    assert!(tx.get(&key(50)).is_err());
    assert_eq!(tx.get(&key(5)).unwrap().unwrap(), value(5));
    assert_eq!(tx.get(&key(150)).unwrap().unwrap(), value(150 + 97 * 39));
    engine.close().unwrap();
}

#[test]
fn whichever_piece_is_damaged_the_file_opens_and_takes_writes() {
    let sample = Sample::of(40);
    // A leaf of redb with one row, which ends where the page does.
    let is_piece = |page: &usize| {
        *page > 3
            && sample.bytes[page * BLOCK..][..4] == [1, 0, 1, 0]
            && sample.bytes[page * BLOCK + 4..][..4] == 4096_u32.to_le_bytes()
    };
    let pieces = Vec::from_iter((0..sample.bytes.len() / BLOCK).filter(is_piece));
    assert!(pieces.len() > 7);
    for page in pieces {
        sample.flip(page * BLOCK + 100);
        for round in 0..12 {
            let options = small().clock(crate::ManualClock::new(crate::Timestamp::from_millis(0)));
            let engine = Engine::open(&sample.path, options.background_jobs(false)).unwrap();
            write(&engine, |tx| set(tx, 1000, round));
            engine.close().unwrap_or_else(|error| panic!("at page {page}: {error}"));
        }
    }
}

/// The three files as a killed process leaves them, with every commit still in the log.
fn killed(commits: i64) -> (Sample, PathBuf) {
    let (running, copy) = (Sample::of(0), Sample::of(0));
    let engine = Engine::open(&running.path, Options::new().background_jobs(false)).unwrap();
    (0..commits).for_each(|number| write(&engine, |tx| tx.put(&key(number), value(number))));
    for file in fs::read_dir(&running.directory).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.directory.path().join(file.file_name())).unwrap();
    }
    let log = copy.directory.path().join("db-log1");
    (copy, log)
}

#[test]
fn damage_to_any_synced_commit_in_the_log_is_noticed_and_salvage_keeps_the_others() {
    for damaged in [0, 4, 9] {
        let (sample, log) = killed(10);
        assert_eq!(sample.salvage(), (expected(10), vec![]));
        let mut bytes = fs::read(&log).unwrap();
        let offset = memchr::memmem::find(&bytes, &value(damaged)).unwrap();
        bytes[offset] ^= 1;
        fs::write(&log, bytes).unwrap();
        assert!(matches!(read_all(&sample.path), Err(Error::Damaged { .. })));

        let (contents, losses) = sample.salvage();
        let mut others = expected(10);
        others.remove(&key(damaged)[..]);
        assert!(contents == others);
        assert!(matches!(losses[..], [Loss::Commits { .. }]));
    }
}

#[test]
fn a_log_that_has_lost_its_end_is_noticed_wherever_it_was_cut() {
    let (sample, log) = killed(10);
    let whole = fs::read(&log).unwrap();
    let starts: Vec<usize> = memchr::memmem::find_iter(&whole, &whole[..8]).collect();
    let end = memchr::memmem::find(&whole, &value(9)).unwrap() + value(9).len();
    for length in starts[1..].iter().copied().chain([41, 4096, 8192, end - 1]) {
        for padding in [0, whole.len() - length] {
            fs::write(&log, [&whole[..length], &vec![0; padding]].concat()).unwrap();
            let (contents, losses) = sample.salvage();
            assert!(contents.len() < 10 && contents == expected(contents.len() as i64));
            assert!(matches!(losses[..], [Loss::Commits { .. }]), "at {length}: {losses:?}");
            let error = read_all(&sample.path).unwrap_err().to_string();
            assert!(error.contains("db-log1") && error.contains("is damaged"), "{error}");
        }
    }
    fs::write(&log, &whole[..end]).unwrap();
    assert_eq!(read_all(&sample.path).unwrap(), expected(10));
}

#[test]
fn salvage_opens_a_file_whose_log_is_gone() {
    let (sample, log) = killed(3);
    fs::remove_file(log).unwrap();
    assert!(matches!(sample.salvage().1[..], [Loss::Commits { offset: 0, .. }]));
}
