//! Opening real files: our own and other people's.

use std::fs;

use super::*;

fn closed_database(directory: &tempfile::TempDir) -> std::path::PathBuf {
    let path = directory.path().join("db");
    write(&Engine::open(&path, small()).unwrap(), |tx| {
        tx.put(&key(1), &b"a recognizable value"[..])
    });
    path
}

fn refusal_leaving_untouched(path: &Path, contents: &[u8]) -> Error {
    fs::write(path, contents).unwrap();
    let error = Engine::open(path, small()).unwrap_err();
    assert!(fs::read(path).unwrap() == contents);
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    error
}

#[test]
fn a_closed_database_is_one_private_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = closed_database(&directory);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).unwrap()) & 0o077, 0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_closed_file_keeps_room_that_opening_gives_back() {
    let directory = tempfile::tempdir().unwrap();
    let path = closed_database(&directory);
    let closed_bytes = std::os::unix::fs::MetadataExt::blocks(&fs::metadata(&path).unwrap()) * 512;
    let open_bytes = Engine::open(&path, small()).unwrap().statistics().file_bytes;
    assert!(closed_bytes > open_bytes + (200 << 10), "{closed_bytes} against {open_bytes}");
}

#[test]
fn a_foreign_file_is_refused_untouched() {
    let directory = tempfile::tempdir().unwrap();
    for contents in [&b"x"[..], b"SQLite format 3\0 and a good deal more than a header", &[0; 8192]]
    {
        assert!(matches!(
            refusal_leaving_untouched(&directory.path().join("db"), contents),
            Error::ForeignFile { .. }
        ));
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let directory = tempfile::tempdir().unwrap();
    let path = closed_database(&directory);
    let mut contents = fs::read(&path).unwrap();
    contents[8] = 3;
    assert!(matches!(
        refusal_leaving_untouched(&path, &contents),
        Error::NewerFormat { found: 3, supported: 2, .. }
    ));
}

#[test]
fn a_second_opener_is_told_that_the_file_is_in_use() {
    let directory = tempfile::tempdir().unwrap();
    let path = closed_database(&directory);
    let first = Engine::open(&path, small()).unwrap();
    assert!(matches!(Engine::open(&path, small()), Err(Error::InUse { .. })));
    first.close().unwrap();
    assert!(matches!(first.scope().write(|tx| set(tx, 1, 1)), Err(Error::Closed)));
    Engine::open(&path, small()).unwrap();
}

#[test]
fn a_blank_file_is_taken_for_a_new_one_only_on_request() {
    let directory = tempfile::tempdir().unwrap();
    let (path, blank) = (directory.path().join("db"), [0; 3 * 4096]);
    fs::write(&path, blank).unwrap();
    assert!(Engine::open(&path, small().create(false)).is_err());
    assert!(fs::read(&path).unwrap() == blank);
    Engine::open(&path, small()).unwrap();
}

#[test]
fn a_missing_file_is_created_only_on_request() {
    let directory = tempfile::tempdir().unwrap();
    assert!(matches!(
        Engine::open(directory.path().join("db"), small().create(false)),
        Err(Error::Io { .. })
    ));
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}
