//! `check` names each kind of fault, and mending restores exactly the keys that can be derived.

use std::collections::BTreeMap;

use trefoil_engine::testing::{SimulatedDisk, open_on};
use trefoil_engine::{
    Direction, Engine, Family, Key, KeyRange, ManualClock, ObjectId, Options, Timestamp, check,
    inspect,
};
use trefoil_mql::doc;
use trefoil_session::Session;
use trefoil_session::series::model::{BucketSettings, time::HOUR};

use crate::statements::{KEYSPACE, cql, mongo, write_points};

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

fn options() -> Options {
    let clock = ManualClock::new(Timestamp::from_millis(0));
    trefoil_session::with_front_ends(Options::new().clock(clock).background_jobs(false))
}

fn filled(engine: Engine) -> Engine {
    let session = Session::new(&engine);
    let documents = "db.c.createIndex({u: 1}, {unique: true}); db.c.createIndex({p: 1})
        db.c.createIndex({at: 1}, {expireAfterSeconds: 60})
        db.c.insertMany([{_id: 1, u: 'first', p: 1, at: new Date(5)}, {_id: 2, u: 'second', p: 2}])
        db.createCollection('log', {capped: true, size: 4096}); db.log.insertMany([{_id: 1}, {_id: 2}])";
    mongo(&session, documents).unwrap();
    let rows = "CREATE TABLE ks.t (k decimal PRIMARY KEY, v int, s set<int>); CREATE INDEX by_v ON ks.t (v);
        INSERT INTO ks.t (k, v) VALUES (1, 1) USING TTL 90; INSERT INTO ks.t (k, v) VALUES (2, 2);
        UPDATE ks.t SET s = s + {7, 8} WHERE k = 2";
    cql(&session, &format!("{KEYSPACE}; {rows}")).unwrap();
    let settings = BucketSettings { retention: Some(HOUR), ..BucketSettings::default() };
    session.series().create_bucket(&session.organization().unwrap(), "b", settings).unwrap();
    write_points(&session, "b", "m,t=a v=1 1\nm,t=a v=2 2\nm,t=b v=3 3").unwrap();
    engine.settle().unwrap();
    write_points(&session, "b", "m,t=a v=4 4").unwrap();
    engine
}

fn contents(engine: &Engine) -> Contents {
    let tx = engine.scope().read().unwrap();
    let mut cursor = tx.scan(&KeyRange::prefix(&[]), Direction::Ascending).unwrap();
    std::iter::from_fn(|| cursor.next().unwrap().map(|(key, value)| (key.into(), value.into())))
        .collect()
}

/// One family of keys of the object with this name.
struct Keys {
    engine: Engine,
    prefix: Key,
    entries: Vec<(Vec<u8>, Vec<u8>)>,
    sound: Contents,
}

fn keys(name: &str, family: Family) -> Keys {
    let engine = filled(Engine::in_memory(options()).unwrap());
    let objects = inspect::objects(&engine.scope().read().unwrap()).unwrap();
    let object = objects.iter().find(|object| object.name.last().unwrap() == name).unwrap();
    let (prefix, sound) = (Key::new(object.id, family), contents(&engine));
    let entries = sound.clone().into_iter().filter(|(key, _)| key.starts_with(&prefix)).collect();
    Keys { engine, prefix, entries, sound }
}

impl Keys {
    fn set(self, key: &[u8], value: Option<&[u8]>) -> Self {
        let change = |tx: &trefoil_engine::Transaction| match value {
            Some(value) => tx.put(key, value.to_vec()),
            None => tx.delete(key),
        };
        self.engine.scope().write(change).unwrap();
        self
    }

    fn without(self, place: usize) -> Self {
        let key = self.entries[place].0.clone();
        self.set(&key, None)
    }

    fn with_value(self, place: usize, value: &[u8]) -> Self {
        let key = self.entries[place].0.clone();
        self.set(&key, Some(value))
    }

    fn with_value_of(self, place: usize, other: usize) -> Self {
        let value = self.entries[other].1.clone();
        self.with_value(place, &value)
    }

    /// Adds an entry like the last, with one more part in front.
    fn with_stray(self) -> Self {
        let (mut key, value) = self.entries.last().unwrap().clone();
        let extra = Key::from_bytes(key.split_off(self.prefix.len()));
        self.set(&[&Key::from_bytes(key).with(99_u64)[..], &extra].concat(), Some(&value))
    }

    #[track_caller]
    fn gets_named(self, fault: &str) -> Self {
        let findings = check::verify(&self.engine).unwrap().findings;
        assert!(findings.iter().any(|it| it.to_string().contains(fault)), "{findings:#?}");
        self
    }

    #[track_caller]
    fn gets_mended(self) -> Self {
        let report = check::mend(&self.engine).unwrap();
        assert!(report.is_sound() && report.mended > 0, "{report:#?}");
        self
    }

    #[track_caller]
    fn gets_restored(self) {
        let mended = self.gets_mended();
        assert_eq!(contents(&mended.engine), mended.sound);
    }

    #[track_caller]
    fn remains(self) {
        let report = check::mend(&self.engine).unwrap();
        assert!(
            !report.is_sound() && report.findings.iter().all(|it| !it.is_mendable),
            "{report:#?}"
        );
    }
}

#[test]
fn a_sound_database_has_every_key_read_and_none_changed() {
    let Keys { engine, sound, .. } = keys("c", Family::RECORD);
    let report = check::mend(&engine).unwrap();
    assert_eq!(
        (report.faults, report.mended, report.objects, report.keys),
        (0, 0, 6, sound.len() as u64)
    );
    assert_eq!(contents(&engine), sound);
}

#[test]
fn faults_in_indexes_are_named_and_mended() {
    for (object, index) in
        [("collection test.c", "u_1"), ("collection test.c", "p_1"), ("table ks.t", "by_v")]
    {
        let entry = format!("{object}: an entry of index {index}");
        keys(index, Family::INDEX)
            .without(0)
            .gets_named(&format!("{entry} is missing"))
            .gets_restored();
        keys(index, Family::INDEX)
            .with_stray()
            .gets_named(&format!("{entry} is stray"))
            .gets_restored();
    }
    keys("u_1", Family::INDEX)
        .with_value_of(0, 1)
        .gets_named("u_1 has the wrong value")
        .gets_restored();
    keys("c", Family::RECORD).without(1).gets_named("p_1 is stray").gets_mended();
}

#[test]
fn more_mends_than_a_batch_holds_are_all_made_and_few_are_listed() {
    let Keys { engine, prefix, .. } = keys("p_1", Family::INDEX);
    let strays = |tx: &trefoil_engine::Transaction| {
        (0..1200_u64).try_for_each(|number| tx.put(&prefix.clone().with(number), Vec::new()))
    };
    engine.scope().write(strays).unwrap();
    let report = check::verify(&engine).unwrap();
    // With the strays the index is also larger than its kept size, which is mended before they go and after.
    assert_eq!((report.faults, report.findings.len()), (1200 + 1, 100));
    let report = check::mend(&engine).unwrap();
    assert_eq!((report.faults, report.mended), (0, 1200 + 2));
}

#[test]
fn faults_in_the_catalog_are_named() {
    let system = |family| keys("system", family);
    system(Family::INDEX).without(0).gets_named("the entry of an id is missing").gets_restored();
    system(Family::INDEX)
        .with_value_of(0, 7)
        .gets_named("an id has the wrong value")
        .gets_restored();
    system(Family::INDEX).with_stray().gets_named("the entry of an id is stray").gets_restored();
    system(Family::CATALOG)
        .with_value(0, b"?")
        .gets_named("the catalog: a catalog entry")
        .remains();
    system(Family::CATALOG)
        .with_value_of(0, 1)
        .gets_named("under another name")
        .gets_named("two objects")
        .remains();
    system(Family::CATALOG).without(0).gets_named("has keys but is not in the catalog").remains();

    let state = |name| Key::new(ObjectId::SYSTEM, Family::STATE).with(name);
    system(Family::STATE)
        .set(&state("next id"), None)
        .gets_named("the next id is not past")
        .gets_mended();
    let request = state("dropped").with(1_u64);
    system(Family::STATE)
        .set(&request, Some(&[]))
        .gets_named("reclaim an object in use")
        .gets_restored();
    let malformed = [&state("x")[..], &[0x7f]].concat();
    system(Family::STATE)
        .set(&malformed, Some(&[]))
        .gets_named("does not have the expected parts")
        .remains();
}

#[test]
fn a_missing_deadline_names_and_mended_in_each_model() {
    for (place, object) in
        ["collection test.c", "table ks.t", "bucket default.b"].into_iter().enumerate()
    {
        let fault = format!("{object}: an expiry entry is missing");
        keys("system", Family::EXPIRY).without(place).gets_named(&fault).gets_restored();
    }
}

#[test]
fn faults_in_documents_are_named() {
    let second =
        |document: trefoil_mql::Doc| keys("c", Family::RECORD).with_value(1, &document.to_vec());
    keys("c", Family::RECORD).with_value(0, b"\x05\0\0\0").gets_named("BSON").remains();
    second(doc! { "_id": 3, "u": "second", "p": 2 })
        .gets_named("_id is not the one in its key")
        .remains();
    second(doc! { "_id": 2, "u": "first", "p": 2 })
        .gets_named("has this record's value twice")
        .remains();
    let array = vec![trefoil_mql::Value::Int(2)];
    second(doc! { "_id": 2, "u": "second", "p": array })
        .gets_named("p_1 does not allow for")
        .remains();
    keys("log", Family::STATE).without(0).gets_named("totals is missing").gets_restored();
    keys("log", Family::RECORD).without(0).gets_named("totals has the wrong value").gets_mended();
}

#[test]
fn faults_in_rows_are_named() {
    // Two headers, then the two elements of one row's set.
    let table = || keys("t", Family::RECORD);
    table().with_value(0, b"\x01").gets_named("row does not decode").remains();
    table().with_value(2, b"\x01").gets_named("element does not decode").remains();
    table().with_value_of(0, 1).gets_named("primary key is not the one in its key").remains();
    table().without(3).gets_named("column s has 1 of its 2 elements").remains();
    table().without(0).without(1).gets_named("element has no row").remains();
}

#[test]
fn faults_in_series_are_named() {
    let bucket = |family| keys("b", family);
    bucket(Family::INDEX).without(0).gets_named("a tag entry is missing").gets_restored();
    bucket(Family::INDEX).without(3).gets_named("a series id is missing").gets_restored();
    bucket(Family::INDEX).with_stray().gets_named("the tag index is stray").gets_restored();
    bucket(Family::STATE).without(0).gets_named("the next series id is in use").gets_restored();
    bucket(Family::CHUNK).without(0).gets_named("the chunks of field v do not span").remains();
    bucket(Family::CHUNK).with_value(0, b"\x01").gets_named("in a bucket").remains();
    bucket(Family::CHUNK).with_value_of(0, 1).gets_named("not those of its key").remains();
    bucket(Family::RECORD).without(0).gets_named("belongs to no field").remains();
    bucket(Family::RECORD)
        .with_value_of(0, 1)
        .gets_named("a series is under another name")
        .remains();
    bucket(Family::QUEUE).with_value(0, b"\x09").gets_named("a queue entry").remains();
    bucket(Family::CATALOG).with_value(0, b"").gets_named("cut short").remains();
}

#[test]
fn a_flipped_bit_on_the_disk_names() {
    let disk = SimulatedDisk::new(0);
    let engine = filled(open_on(&disk, options()).unwrap());
    // Text that does not compress keeps the needle legible, and its page apart from other objects.
    let mut random = fastrand::Rng::with_seed(0);
    for number in 0..40 {
        let noise = String::from_iter((0..900).map(|_| random.alphanumeric()));
        let needle = if number == 20 { "needle" } else { "" };
        let insert = format!("db.z.insertOne({{_id: {number}, text: '{needle}{noise}'}})");
        mongo(&Session::new(&engine), &insert).unwrap();
    }
    engine.close().unwrap();
    disk.tamper("db", |file| {
        let place = file.windows(6).position(|bytes| bytes == b"needle").unwrap();
        file[place] ^= 1;
    });
    let findings = check::verify(&open_on(&disk, options()).unwrap()).unwrap().findings;
    assert!(findings[0].to_string().contains("checksum"), "{findings:#?}");
    assert_eq!(findings[0].object, "collection test.z");
}
