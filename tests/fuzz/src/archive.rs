//! The objects of an archive. Their checksums are made to fit, as in the targets for stored data.

use std::path::Path;
use std::sync::LazyLock;

use trefoil_archive::testing::{MemoryStore, Rig};
use trefoil_engine::testing::{SimulatedDisk, on};
use trefoil_engine::{Engine, ManualClock, Options, Timestamp};

/// The magic, the version and the checksum.
const UNCHECKED_BYTES: usize = 17;

type Objects = Vec<(String, Vec<u8>)>;

fn options() -> Options {
    let options = Options::new().memory_budget(0).background_jobs(false);
    on(
        &SimulatedDisk::new(0).without_threads(),
        options.clock(ManualClock::new(Timestamp::from_micros(0))),
    )
}

/// It has one base, a plain segment and a compressed one. Also gives its objects.
static ARCHIVE: LazyLock<(MemoryStore, Objects)> = LazyLock::new(|| {
    let (store, options) = (MemoryStore::default(), options());
    let write = |engine: &Engine, key: &[u8], bytes| {
        engine.scope().write(|tx| tx.put(key, vec![7; bytes])).unwrap()
    };
    write(&Engine::open("db", options.clone()).unwrap(), b"\x7fa", 3);
    let database =
        Rig { archive: Some(store.clone()), ..Rig::default() }.open("db", &options).unwrap();
    for bytes in [3, 2000] {
        write(&database.engine, b"\x7fb", bytes);
        write(&database.engine, b"\x7fc", 0);
        database.settle().unwrap();
    }
    let objects = store.tamper(|all| {
        all.iter().map(|(name, it)| (name.clone(), it[UNCHECKED_BYTES..].to_vec())).collect()
    });
    (store, objects)
});

/// The first byte picks an object, and the rest replaces it. The archive is then checked and restored.
pub(crate) fn archive(input: &[u8]) -> bool {
    let (sound, objects) = &*ARCHIVE;
    let Some((&choice, forged)) = input.split_first() else { return false };
    let store = sound.fork();
    store.forge(&objects[usize::from(choice) % objects.len()].0, forged);
    let is_whole = store.archive().check(&mut |_, _| ()).is_ok_and(|it| it.problems.is_empty());
    let is_restored = store.restore(Path::new("db"), None, options(), &mut |_| ()).is_ok();
    is_whole && is_restored
}

pub(crate) fn archive_seeds() -> Vec<Vec<u8>> {
    (0..).zip(&ARCHIVE.1).map(|(choice, (_, object))| [&[choice][..], object].concat()).collect()
}
