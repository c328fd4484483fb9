//! The engine beside bare redb, in one run. `docs/performance.md` gives the method and the figures.
//!
//! `--features fjall` puts fjall in redb's place.
//! `BENCH_KEYS`, `BENCH_SECONDS`, `BENCH_ROUNDS` and `BENCH_VALUE_BYTES` change the defaults below.

#[cfg(feature = "fjall")]
mod fjall_store;
#[cfg(not(feature = "fjall"))]
mod redb_store;
mod report;
mod stores;

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};

#[cfg(feature = "fjall")]
use crate::fjall_store::Fjall as Peer;
#[cfg(not(feature = "fjall"))]
use crate::redb_store::Redb as Peer;
use crate::report::{Report, Tally};
use crate::stores::{Key, Store, Trefoil};

const LOAD_BATCH: usize = 10_000;
/// Reads are timed after one key in this many has been overwritten, so the overlay is in their way.
const OVERWRITE_ONE_IN: u64 = 50;
/// The machine's speed drifts within seconds, so the stores take short turns at reading.
const READ_TURNS: u32 = 5;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()
        .map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn key(number: u64) -> Key {
    let mut key = [1; 24];
    key[16..].copy_from_slice(&number.to_be_bytes());
    key
}

struct Bench {
    criterion: Criterion,
    report: Report,
    keys: u64,
    value_bytes: usize,
    commit_time: Duration,
    round: u64,
}

impl Bench {
    /// Random, so that it does not compress.
    fn value(bytes: usize) -> Vec<u8> {
        let mut value = vec![0; bytes];
        fastrand::fill(&mut value);
        value
    }

    fn write_in_batches(&self, store: &impl Store, numbers: &[u64]) {
        for batch in numbers.chunks(LOAD_BATCH) {
            store.load(
                batch.iter().map(|&number| (key(number), Self::value(self.value_bytes))).collect(),
            );
        }
    }

    fn load<S: Store>(&self, directory: &Path) {
        let store = S::open(&directory.join(S::NAME));
        self.write_in_batches(&store, &Vec::from_iter(0..self.keys));
        store.close();
    }

    fn open_warm<S: Store>(&self, directory: &Path) -> S {
        // What the last turn left for the disk to do must not be charged to this one.
        assert!(Command::new("sync").status().unwrap().success());
        let store = S::open(&directory.join(S::NAME));
        assert_eq!(store.scan(&key(0), usize::MAX) as u64, self.keys);
        store
    }

    /// Has criterion call `run` with growing counts for about `time`, and adds up all that it did.
    fn measure<S: Store>(
        &mut self,
        work: &str,
        time: Duration,
        mut run: impl FnMut(u64) -> Tally,
    ) -> Tally {
        let mut total = Tally::default();
        let mut group = self.criterion.benchmark_group(work);
        group
            .sampling_mode(SamplingMode::Flat)
            .sample_size(10)
            .nresamples(2000)
            .warm_up_time(time / 8)
            .measurement_time(time);
        group.bench_function(format!("{} round {}", S::NAME, self.round), |bencher| {
            bencher.iter_custom(|count| {
                let tally = run(count);
                total.add(tally);
                tally.elapsed
            });
        });
        total
    }

    fn commits<S: Store>(&mut self, directory: &Path, writers: u64) {
        let store = self.open_warm::<S>(directory);
        let work = format!("{} B, durable commits, {writers} writing", self.value_bytes);
        let (keys, value_bytes) = (self.keys, self.value_bytes);
        let write = |count: u64| {
            let latencies = (0..count).map(|_| {
                let (key, value) = (key(fastrand::u64(..keys)), Self::value(value_bytes));
                timed(1, || store.commit(key, value)).elapsed
            });
            latencies.max().unwrap_or_default()
        };
        let mut tally = self.measure::<S>(&work, self.commit_time, |count| {
            let mut worst_latency = Duration::ZERO;
            let tally = timed(count * writers, || {
                thread::scope(|scope| {
                    let threads: Vec<_> =
                        (0..writers).map(|_| scope.spawn(|| write(count))).collect();
                    worst_latency =
                        threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap();
                });
            });
            Tally { worst_latency, ..tally }
        });
        // Whatever is still only in the log is paid for here.
        tally.add(timed(0, || store.close()));
        self.report.record(&work, S::NAME, tally);
    }

    fn open_overwritten<S: Store>(&self, directory: &Path) -> S {
        let store = self.open_warm::<S>(directory);
        let numbers = (0..self.keys / OVERWRITE_ONE_IN).map(|_| fastrand::u64(..self.keys));
        self.write_in_batches(&store, &Vec::from_iter(numbers));
        store
    }

    /// One turn of reads of `rows` rows each. One row is a point read.
    fn read_turn<S: Store>(&mut self, store: &S, work: &str, rows: u64, turn: u32) -> Tally {
        let keys = self.keys;
        let read = || match (key(fastrand::u64(..=keys - rows)), rows as usize) {
            (key, 1) => store.get(&key),
            (from, rows) => assert_eq!(store.scan(&from, rows), rows),
        };
        self.measure::<S>(
            &format!("{work}, turn {turn}"),
            self.commit_time / 8 / READ_TURNS,
            |count| timed(count * rows, || (0..count).for_each(|_| read())),
        )
    }

    fn reads(&mut self, directory: &Path) {
        let ours = self.open_overwritten::<Trefoil>(directory);
        let theirs = self.open_overwritten::<Peer>(directory);
        for (name, rows) in [
            ("point reads", 1),
            ("rows in scans of 100", 100),
            ("rows in scans of a tenth", self.keys / 10),
        ] {
            let work = format!("{} B, {name}", self.value_bytes);
            let (mut our_tally, mut their_tally) = (Tally::default(), Tally::default());
            for turn in 1..=READ_TURNS {
                our_tally.add(self.read_turn(&ours, &work, rows, turn));
                their_tally.add(self.read_turn(&theirs, &work, rows, turn));
            }
            self.report.record(&work, Trefoil::NAME, our_tally);
            self.report.record(&work, Peer::NAME, their_tally);
        }
        ours.close();
        theirs.close();
    }
}

fn timed(operations: u64, work: impl FnOnce()) -> Tally {
    let start = Instant::now();
    work();
    Tally { operations, elapsed: start.elapsed(), ..Tally::default() }
}

fn main() {
    let mut bench = Bench {
        criterion: Criterion::default().configure_from_args(),
        report: Report::default(),
        keys: setting("BENCH_KEYS").unwrap_or(1_000_000),
        value_bytes: 0,
        commit_time: Duration::from_secs(setting("BENCH_SECONDS").unwrap_or(10)),
        round: 0,
    };
    for value_bytes in setting("BENCH_VALUE_BYTES").map_or(vec![200, 1000], |bytes| vec![bytes]) {
        bench.value_bytes = value_bytes as usize;
        // Beside the build, since the system's temporary directory is often held in memory.
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let directory = directory.path();
        bench.load::<Trefoil>(directory);
        bench.load::<Peer>(directory);
        for round in 1..=setting("BENCH_ROUNDS").unwrap_or(2) {
            bench.round = round;
            for writers in [1, 64] {
                bench.commits::<Trefoil>(directory, writers);
                bench.commits::<Peer>(directory, writers);
            }
            bench.reads(directory);
        }
    }
    bench.report.print(Trefoil::NAME, Peer::NAME);
}
