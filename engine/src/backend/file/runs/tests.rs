//! The runs against a map. One thread does everything, so a seed replays its run.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::output::Output;
use super::*;
use crate::backend::file::disk::Disk;
use crate::backend::local::Base;
use crate::testing::SimulatedDisk;
use crate::{Direction, Family, Key, KeyRange, ObjectId};

type Model = BTreeMap<Vec<u8>, Vec<u8>>;
type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

const ALLOWED: Permission<'static> = &|| Ok(());

fn open(disk: &SimulatedDisk, is_new: bool) -> Result<Runs> {
    let path = Path::new("db");
    let file = disk.open(path, true).map_err(|cause| Error::io(path, cause))?;
    let options = Options::new().memory_budget(0);
    let runs =
        if is_new { Runs::create } else { Runs::open }(file, path, Space::default(), &options)?;
    disk.sync_directory_of(path).map_err(|cause| Error::io(path, cause))?;
    Ok(runs)
}

fn stem(random: &mut Rng) -> Key {
    Key::new(ObjectId(random.u64(1..4)), Family::RECORD).with(random.i64(0..300))
}

fn any_key(random: &mut Rng) -> Vec<u8> {
    if random.u8(..4) == 0 { stem(random) } else { stem(random).with(random.i64(0..4)) }.to_vec()
}

/// Now scattered, now a stretch of deletes; values from empty to several blocks, some of which compress.
fn any_changes(random: &mut Rng, model: &Model) -> Changes {
    if random.u8(..8) == 0 {
        let stretch = model.range(any_key(random)..).take(random.usize(..800));
        return stretch.map(|(key, _)| (key.clone(), None)).collect();
    }
    let change = |_| {
        let longest = if random.u8(..100) == 0 { 40_000 } else { 900 };
        let mut value = vec![random.u8(..); random.usize(..longest)];
        let noisy = if random.bool() { value.len() } else { value.len() / 8 };
        random.fill(&mut value[..noisy]);
        (any_key(random), Some(value).filter(|_| random.u8(..6) > 0))
    };
    (0..150).map(change).collect()
}

fn begin_flush<'a>(runs: &'a Runs, changes: &Changes) -> Result<Flush<'a>> {
    let mut flush = Flush::begin(runs, ALLOWED)?;
    changes.iter().try_for_each(|(key, value)| flush.add(key, value.as_deref()))?;
    Ok(flush)
}

fn changed(mut model: Model, changes: Changes) -> Model {
    for (key, value) in changes {
        match value {
            Some(value) => model.insert(key, value),
            None => model.remove(&key),
        };
    }
    model
}

fn read(
    version: &Arc<Version>,
    range: &KeyRange,
    direction: Direction,
) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let (mut entries, mut read) = (Arc::clone(version).scan(range, direction)?, Vec::new());
    while entries.advance()? {
        read.push((entries.entry().0.to_vec(), entries.entry().1.to_vec()));
    }
    if direction == Direction::Descending {
        read.reverse();
    }
    Ok(read)
}

fn assert_agrees(version: &Arc<Version>, model: &Model, random: &mut Rng) {
    let mut ranges = vec![KeyRange::new(any_key(random), any_key(random))];
    // The same keys each time, so that cached entries meet later flushes and older versions.
    let mut same = Rng::with_seed(0);
    for _ in 0..60 {
        let key = any_key(&mut same);
        assert!(version.get(&key).unwrap().as_deref() == model.get(&key).map(|value| &**value));
    }
    ranges.extend((0..20).map(|_| KeyRange::prefix(&stem(random))));
    for range in ranges {
        let direction = if random.bool() { Direction::Ascending } else { Direction::Descending };
        let expected =
            model.range::<[u8], _>(range.bounds()).map(|(key, value)| (key.clone(), value.clone()));
        assert!(read(version, &range, direction).unwrap().into_iter().eq(expected));
    }
}

fn contents(runs: &Runs) -> Result<Model> {
    Ok(read(&runs.version(), &KeyRange::all(), Direction::Ascending)?.into_iter().collect())
}

/// A flush and the merges that are due, begun and committed in any order that two threads could give.
fn flush_beside_merges(runs: &Runs, changes: &Changes, random: &mut Rng) -> Result<()> {
    let pressure =
        [Pressure::Busy, Pressure::Busy, Pressure::Idle, Pressure::Short][random.usize(..4)];
    let (version, mut output) = (runs.private_version(), Output::new(runs, ALLOWED)?);
    let merges = runs.policy.due(&version, pressure);
    let replacements =
        merges.iter().map(|merge| merge::rewrite(&version, merge, &mut output, ALLOWED));
    let replacements = replacements.collect::<Result<Vec<_>>>()?;
    let mut flush = Some(begin_flush(runs, changes)?);
    flush.take_if(|_| random.bool()).map_or(Ok(()), |flush| flush.commit(None))?;
    output.publish(|manifest| {
        replacements.into_iter().for_each(|it| it.apply(&mut manifest.partitions))
    })?;
    flush.map_or(Ok(()), |flush| flush.commit(None))
}

#[test]
fn every_version_agrees_with_a_map_through_flushes_merges_splits_and_joins() {
    let (mut most_partitions, mut has_shared, mut has_joined) = (0, false, false);
    for seed in 0..3 {
        let (disk, mut random) = (SimulatedDisk::new(seed), Rng::with_seed(seed));
        let (runs, mut model, mut kept) = (open(&disk, true).unwrap(), Model::new(), Vec::new());
        for step in 0..70 {
            let (changes, before) =
                (any_changes(&mut random, &model), runs.version().partitions.len());
            flush_beside_merges(&runs, &changes, &mut random).unwrap();
            model = changed(model, changes);
            let version = runs.version();
            assert_agrees(&version, &model, &mut random);
            most_partitions = most_partitions.max(version.partitions.len());
            has_joined |= version.partitions.len() < before;
            has_shared |= version.runs().map(|run| run.id).collect::<HashSet<_>>().len()
                < version.runs().count();
            kept.last()
                .iter()
                .for_each(|(version, then)| assert_agrees(version, then, &mut random));
            if step % 20 == 0 {
                kept.push((version, model.clone()));
            }
        }
        kept.drain(..).for_each(|(version, then)| assert_agrees(&version, &then, &mut random));
        assert!(!runs.remove_unused(ALLOWED).unwrap());
        drop(runs);
        assert!(contents(&open(&disk, false).unwrap()).unwrap() == model);
    }
    assert!(most_partitions > 5 && has_shared && has_joined);
}

#[test]
fn a_power_cut_amid_flushes_merges_and_punching_leaves_one_whole_version() {
    let seeds = std::env::var("TREFOIL_POWER_CUT_SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (disk, mut random) = (SimulatedDisk::new(seed), Rng::with_seed(seed));
        drop(open(&disk, true).unwrap());
        let mut model = Model::new();
        for _ in 0..12 {
            let mut attempted = model.clone();
            disk.cut_power_after(random.usize(..1500));
            let cut = open(&disk, false).and_then(|runs| -> Result<()> {
                loop {
                    let changes = any_changes(&mut random, &model);
                    attempted = changed(model.clone(), changes.clone());
                    flush_beside_merges(&runs, &changes, &mut random)?;
                    model.clone_from(&attempted);
                    super::super::holes::punch(&runs.tree, ALLOWED)?;
                }
            });
            assert!(matches!(cut, Err(Error::Io { .. })), "seed {seed}: {cut:?}");
            disk.restore_power();
            let found = contents(&open(&disk, false).unwrap()).unwrap();
            assert!(found == model || found == attempted, "seed {seed}");
            model = found;
        }
    }
}

#[test]
fn data_that_is_only_written_is_rewritten_a_few_times_and_lies_in_few_runs() {
    let runs = open(&SimulatedDisk::new(0), true).unwrap();
    let (mut random, mut written, mut deepest) = (Rng::with_seed(0), BTreeMap::new(), 0);
    for _ in 0..60 {
        let entry = |_| {
            let mut value = vec![0; 1000];
            random.fill(&mut value);
            (Key::new(ObjectId(1), Family::RECORD).with(random.i64(..)).to_vec(), Some(value))
        };
        begin_flush(&runs, &(0..400).map(entry).collect()).unwrap().commit(None).unwrap();
        loop {
            written.extend(runs.version().runs().map(|run| (run.id, run.bytes())));
            if !runs.merge_some(Pressure::Busy, u64::MAX, ALLOWED).unwrap() {
                break;
            }
        }
        deepest =
            deepest.max(runs.version().partitions.iter().map(|it| it.runs.len()).max().unwrap());
    }
    let times_written = written.values().sum::<u64>() as f64 / (60.0 * 400.0 * 1000.0);
    assert!(times_written < 4.5 && deepest <= 16, "{times_written} times, {deepest} runs");
}

#[test]
fn scans_that_seek_in_many_runs_have_them_merged() {
    let runs = open(&SimulatedDisk::new(0), true).unwrap();
    let key = |number: i64| Key::new(ObjectId(1), Family::RECORD).with(number).to_vec();
    for first in 0..4 {
        let changes = (first..400).step_by(4).map(|number| (key(number), Some(vec![1; 50])));
        begin_flush(&runs, &changes.collect()).unwrap().commit(None).unwrap();
    }
    assert!(!runs.merge_some(Pressure::Idle, u64::MAX, ALLOWED).unwrap());
    for first in 0..300 {
        let range = KeyRange::new(key(first), key(first + 8));
        assert_eq!(read(&runs.version(), &range, Direction::Ascending).unwrap().len(), 8);
    }
    assert!(runs.merge_some(Pressure::Idle, u64::MAX, ALLOWED).unwrap());
    assert_eq!(runs.version().runs().count(), 1);
}

#[test]
fn long_keys_keep_little_of_a_run_in_memory() {
    let runs = open(&SimulatedDisk::new(0), true).unwrap();
    for length in [700, 2000] {
        let key = |number: u32| [&vec![1; length][..], &number.to_be_bytes()].concat();
        let changes = (0..2000).map(|number| (key(number), Some(vec![1])));
        begin_flush(&runs, &changes.collect()).unwrap().commit(None).unwrap();
        let version = runs.version();
        let run = version.runs().next().unwrap();
        let kept_bytes = run.sections(&runs.cache).unwrap().list.bytes().len() as u64;
        assert!(kept_bytes < run.bytes() / 16, "{kept_bytes} of {}", run.bytes());
        assert!((0..2000).all(|number| version.get(&key(number)).unwrap().is_some()));
    }
}

#[test]
fn a_block_too_large_to_read_back_is_not_written() {
    let disk = SimulatedDisk::new(0);
    let (runs, largest) = (open(&disk, true).unwrap(), vec![0; crate::MAX_VALUE_BYTES]);
    let changes = Changes::from([(vec![1, 1], Some(largest))]);
    begin_flush(&runs, &changes).unwrap().commit(None).unwrap();
    let refusal = runs.change_manifest(|manifest| {
        let start = vec![2; crate::MAX_VALUE_BYTES].into();
        manifest.partitions.push(partition::Partition { start, ..Default::default() });
    });
    drop(runs);
    assert!(contents(&open(&disk, false).unwrap()).unwrap() == changed(Model::new(), changes));
    assert!(matches!(refusal, Err(Error::TooLarge { .. })));
}

/// `tests/fuzz` does the same with coverage to guide it.
#[test]
fn a_malformed_run_that_passes_its_checksums_is_an_error_and_no_panic() {
    let mutations = std::env::var("TREFOIL_MUTATIONS").map_or(150, |count| count.parse().unwrap());
    let (sample, mut random) = (fuzzing::sample_run().unwrap(), Rng::with_seed(0));
    assert_eq!(fuzzing::read_run(&sample).unwrap(), 8);
    let is_refused = |_: &usize| {
        let mut input = sample.clone();
        for _ in 0..random.usize(1..4) {
            let byte = &mut input[random.usize(..sample.len())];
            *byte = [0, 0xff, random.u8(..), byte.wrapping_add(1)][random.usize(..4)];
        }
        fuzzing::read_run(&input).is_err()
    };
    assert!((0..mutations).filter(is_refused).count() > mutations / 4);
}
