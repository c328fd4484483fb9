use std::os::unix::fs::PermissionsExt;

use bytes::Bytes;
use trefoil_engine::Options;

use crate::segment;
use crate::settings::Settings;
use crate::store::{Folder, Store};
use crate::testing::MemoryStore;

#[test]
fn a_folder_answers_as_the_store_in_memory_does() {
    let parent = tempfile::tempdir().unwrap();
    let (folder, memory) = (Folder::new(parent.path().join("archive")), MemoryStore::default());
    folder.prepare().unwrap();
    let mut random = fastrand::Rng::with_seed(0);
    for round in 0..300_u32 {
        let (name, call, most) =
            (segment::name(random.u64(..12) * 333), random.u8(..5), random.usize(1..9));
        let [found, expected] = [&folder as &dyn Store, &memory].map(|store| match call {
            0 | 1 => format!("{:?}", store.create(&name, round.to_string().into())),
            2 => format!("{:?}", store.get(&name)),
            3 => format!("{:?} {:?}", store.list("log", &name, most), store.list("log", "", most)),
            _ => format!("{:?}", store.delete(&name)),
        });
        assert_eq!(found, expected, "call {call} on {name}");
    }
}

#[test]
fn a_folder_is_its_owners_alone_and_one_that_is_gone_is_away() {
    let parent = tempfile::tempdir().unwrap();
    let (root, name) = (parent.path().join("archive"), segment::name(1));
    let folder = Folder::new(root.clone());
    assert!(folder.get(&name).is_err() && folder.list("log", "", 1).is_err());
    assert!(folder.create(&name, Bytes::new()).is_err() && !root.exists());
    folder.prepare().unwrap();
    folder.create(&name, Bytes::new()).unwrap();
    for path in root.join(name).ancestors().take(4) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn a_standby_that_is_promoted_while_its_folder_is_gone_does_not_make_it_again() {
    let parent = tempfile::tempdir().unwrap();
    let at = |name| parent.path().join(name);
    let mut settings = Settings { archive: Some(at("archive")), ..Settings::default() };
    crate::open(&at("primary"), Options::new(), &settings).unwrap().close().unwrap();
    settings.follow = Some(at("archive"));
    let standby = crate::open(&at("standby"), Options::new(), &settings).unwrap();
    std::fs::rename(at("archive"), at("elsewhere")).unwrap();
    assert!(standby.promote().unwrap().is_some());
    assert!(standby.close().is_err() && !at("archive").exists());
}
