//! What is read from the disk. Checksums catch accidents, so these targets get past them, to show that
//! even a file that was written wrongly gives an error and no panic.

use std::sync::LazyLock;

use trefoil_engine::index::Entry;
use trefoil_engine::testing::{Moment, SimulatedDisk, open_on};
use trefoil_engine::{
    Direction, Family, Key, KeyRange, Options, Part, Transaction, check, key, queue,
};
use trefoil_session::Session;
use trefoil_session::series::model::{
    self, Aggregate, Precision, Predicate, TimeRange, parse_lines,
};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::database::{Database, scratch};

fn entries(tx: &Transaction) -> trefoil_engine::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let (mut cursor, mut entries) =
        (tx.scan(&KeyRange::prefix(&[]), Direction::Ascending)?, Vec::new());
    while let Some((key, value)) = cursor.next()? {
        entries.push((key.to_vec(), value.to_vec()));
    }
    Ok(entries)
}

/// Parts that decode give the same parts when they are encoded again, in either direction.
pub(crate) fn key(input: &[u8]) -> bool {
    key::describe(input);
    _ = (key::unordered_run(input), Entry::decode(input, &[]), queue::Position::of(input));
    let Ok(decoded) = key::decode(input) else { return false };
    let Ok(parts) = decoded.parts.collect::<Result<Vec<_>, _>>() else { return false };
    for part in parts.iter().filter(|part| !matches!(part, Part::Shortened(_) | Part::Key(_))) {
        if let Part::Bytes(bytes) = part {
            trefoil_mql::value::key::decode_scalar(bytes);
        }
        for direction in [Direction::Ascending, Direction::Descending] {
            let mut again = Key::new(decoded.object, decoded.family);
            if !again.push(part.clone(), direction) {
                let again = key::decode(&again).unwrap();
                let found: Vec<_> = again.parts.map(|part| part.unwrap().to_string()).collect();
                assert_eq!((again.object, found), (decoded.object, vec![part.to_string()]));
            }
        }
    }
    true
}

pub(crate) fn key_seeds() -> Vec<Vec<u8>> {
    let mut database = Database::with_keyspace();
    let documents = "db.c.createIndex({a: -1}); db.c.insertOne({_id: 1.5, a: ['x', null, true, new Date(5), -7]})";
    database.session.mongo(documents).unwrap().for_each(|outcome| drop(outcome.unwrap()));
    let rows = format!(
        "CREATE TABLE t (k text, c int, s set<double>, PRIMARY KEY (k, c)) WITH CLUSTERING ORDER BY (c DESC);
         INSERT INTO t (k, c, s) VALUES ('{}', -300, {{0.5}}) USING TTL 9",
        "long".repeat(80)
    );
    database.session.execute_cql_script::<trefoil_session::wide::Error>(&rows, |_| Ok(())).unwrap();
    let stored = entries(&database.session.scope().read().unwrap()).unwrap();
    stored.into_iter().map(|(key, _)| key).collect()
}

/// A bucket with chunks in every encoding, pages and a staged batch, and its keys that have values.
static BUCKET: LazyLock<(Database, Vec<Vec<u8>>)> = LazyLock::new(|| {
    let line = |series: &str, step: i64, time: i64| {
        let (float, flag) = ((step as f64).sqrt(), step % 3 == 0);
        format!(
            "{series} d={}.25,f={float},i={}i,u={step}u,b={flag},s=\"{flag}\" {time}\n",
            step % 7,
            -step * step
        )
    };
    let long = (0..260).map(|step| line("long", step, step * step * 1000));
    // Its chunk lists the sums of its hours.
    let hourly = (0..300_i64)
        .map(|step| format!("hourly v={}.5 {}\n", step.pow(4) % 1009, step * 60_000_000_000));
    let lines: String =
        long.chain(hourly).chain((0..4).map(|step| line("short,t=a", step, step * 10))).collect();
    let database = Database::with_points(&lines);
    let (store, bucket) = (database.session.series(), database.session.bucket("b").unwrap());
    store.fold().unwrap();
    // Once there are many series, short runs go into pages.
    let fleet: String = (0..64).map(|device| format!("fleet,d={device} v=1 1\n")).collect();
    let uneven: String = (0..14).map(|step| line("short,t=a", step, step * step)).collect();
    for lines in [fleet + &line("long", 1, 7) + &line("long", 2, 9), uneven] {
        store.write(&bucket, &parse_lines(lines.as_bytes(), Precision::Nanoseconds).batch).unwrap();
        store.fold().unwrap();
    }
    store
        .write(
            &bucket,
            &parse_lines(line("short,t=a", 9, 15).as_bytes(), Precision::Nanoseconds).batch,
        )
        .unwrap();
    store.delete(&bucket, TimeRange::new(9, 11), &Predicate::tag("t", "a")).unwrap();
    let stored = entries(&database.session.scope().read().unwrap()).unwrap();
    let is_wanted = |key: &Vec<u8>| {
        let mut key = key::decode(key).unwrap();
        let first = key.parts.text().ok().flatten();
        match key.family {
            Family::STATE => first.as_deref() == Some("recent"),
            Family::RECORD => first.as_deref() != Some("fleet"),
            family => [Family::CHUNK, Family::QUEUE].contains(&family),
        }
    };
    (database, stored.into_iter().map(|(key, _)| key).filter(is_wanted).collect())
});

/// The first byte picks a chunk, a page, a series' record or a staged entry, and the rest replaces its value.
pub(crate) fn chunk(input: &[u8]) -> bool {
    let (database, keys) = &*BUCKET;
    let Some((&choice, value)) = input.split_first() else { return false };
    let (session, key) = (scratch(database), &keys[usize::from(choice) % keys.len()]);
    let tx = session.scope().read().unwrap();
    tx.put(key, value.to_vec()).unwrap();
    let series = tx.engine().front_end::<model::TimeSeries>().unwrap();
    trefoil_engine::FrontEnd::explain(series, &tx, key, value).is_ok()
        && read_every_way(&session).is_ok()
}

fn read_every_way(session: &Session) -> model::Result<()> {
    let reader = session.series().snapshot()?.read(&session.bucket("b")?)?;
    for range in [TimeRange::ALL, TimeRange::new(5, 9_000_000)] {
        for series in reader.scan(range, &Predicate::ALL)? {
            for column in series?.columns {
                column.blocks_reversed().try_for_each(|block| block.map(drop))?;

                for aggregate in [Aggregate::Mean, Aggregate::Max]
                    .into_iter()
                    .filter(|it| it.accepts(column.field_type()))
                {
                    for width in [1 << 40, model::time::HOUR] {
                        let window = |time| TimeRange::window(time, width, 0);
                        column
                            .aggregate(aggregate, window)
                            .try_for_each(|value| value.map(drop))?;
                    }
                }
            }
        }
    }
    Ok(())
}

pub(crate) fn chunk_seeds() -> Vec<Vec<u8>> {
    let (database, keys) = &*BUCKET;
    let tx = database.session.scope().read().unwrap();
    let mut seeds: Vec<_> = (0..)
        .zip(keys)
        .map(|(choice, key)| [&[choice][..], &tx.get(key).unwrap().unwrap()].concat())
        .collect();
    // These are not in the bucket, where every input would have to read them.
    let (plain, compressed) = (staged_fleet("a", 1), staged_fleet(&"a".repeat(64), 12));
    let zstd_frames =
        |entry: &[u8]| entry.windows(4).filter(|it| it == b"\x28\xb5\x2f\xfd").count();
    assert_eq!((zstd_frames(&plain), zstd_frames(&compressed)), (0, 2));
    let choice = keys.iter().position(|key| is_staged(key)).unwrap() as u8;
    seeds.extend([plain, compressed].map(|entry| [vec![choice], entry].concat()));
    seeds
}

fn is_staged(key: &[u8]) -> bool {
    key::decode(key).unwrap().family == Family::QUEUE
}

/// The entry of a batch with enough series to be shuffled. If its names and runs are long, both are compressed.
fn staged_fleet(site: &str, points: usize) -> Vec<u8> {
    let line = |number: usize| {
        let (device, step) = (number / points, number % points);
        format!("fleet,d={device},site={site} v={} {step}\n", (step as f64).sqrt())
    };
    let database = Database::with_points(&(0..64 * points).map(line).collect::<String>());
    let stored = entries(&database.session.scope().read().unwrap()).unwrap();
    stored.into_iter().find(|(key, _)| is_staged(key)).unwrap().1
}

fn small() -> Options {
    Options::new().memory_budget(0).background_jobs(false)
}

/// The frames that follow a log's first. Each is `flags (1) | length (2) | synced through (2) | body`,
/// and gets its marker and checksum here, unless the first flag makes it a torn write.
pub(crate) fn log(mut input: &[u8]) -> bool {
    const OPENING_FRAME_BYTES: usize = 40;
    static CRASHED: LazyLock<Moment> = LazyLock::new(|| {
        let disk = SimulatedDisk::new(0);
        let _open = open_on(&disk, small()).unwrap();
        disk.moment()
    });
    let disk = CRASHED.after_kill(0);
    disk.tamper("db-log0", |log| {
        log.truncate(OPENING_FRAME_BYTES);
        let marker = log[..8].to_vec();
        while let Some((&[flags, a, b, c, d], rest)) = input.split_first_chunk() {
            let body;
            (body, input) = rest.split_at(usize::from(u16::from_le_bytes([a, b])).min(rest.len()));
            let numbers =
                [body.len() as u64, u16::from_le_bytes([c, d]).into()].map(u64::to_le_bytes);
            let checked = [numbers.as_flattened(), body].concat();
            let checksum = xxh3_64(&checked) ^ xxh3_64_with_seed(&marker, log.len() as u64);
            log.extend(&marker);
            log.extend(if flags & 1 == 0 {
                [&checksum.to_le_bytes()[..], &checked].concat()
            } else {
                body.to_vec()
            });
        }
    });
    let Ok(engine) = open_on(&disk, small()) else { return false };
    let report = check::verify(&engine).unwrap();
    let scope = engine.scope();
    _ = scope.write(|tx| queue::append(tx, trefoil_engine::ObjectId::SYSTEM, Vec::new()));
    let replayed = scope.read().unwrap().get(b"\x01\x10").unwrap().is_some();
    // Closing would take as long again.
    disk.cut_power_after(0);
    replayed && report.keys > 0
}

pub(crate) fn log_seeds() -> Vec<Vec<u8>> {
    let frame = |number: u64, writes: &[u8]| {
        [&[0, 8 + writes.len() as u8, 0, 40, 0][..], &number.to_le_bytes(), writes].concat()
    };
    let put = frame(1, b"\x02\0\x03\0\0\0\x01\x10abc");
    let delete = frame(2, b"\x02\0\xff\xff\xff\xff\x01\x11");
    // The same write, as literals of LZ4.
    let compressed = frame(1, b"\xff\xff\x10\0\0\0\x0b\0\0\0\xb0\x02\0\x03\0\0\0\x01\x10abc");
    // Two commits under one stamp, and then the same with its records compressed.
    let stamp = b"\xfe\xff\0\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0";
    let records = b"\x02\0\0\0\0\0\x01\x10\xfd\xff\x01\0\0\0\0\0\0\0\x02\0\xff\xff\xff\xff\x01\x11";
    let stamped = frame(2, &[&stamp[..], records].concat());
    let both = frame(2, &[&stamp[..], b"\xff\xff\x20\0\0\0\x1a\0\0\0\xf0\x0b", records].concat());
    vec![
        stamped,
        both,
        compressed,
        [&put[..], &delete].concat(),
        [&put[..], b"\x01\x04\0\0\0torn"].concat(),
    ]
}

pub(crate) fn run(input: &[u8]) -> bool {
    trefoil_engine::testing::read_run(input).is_ok_and(|entries| entries > 0)
}

pub(crate) fn run_seeds() -> Vec<Vec<u8>> {
    vec![trefoil_engine::testing::sample_run().unwrap()]
}
