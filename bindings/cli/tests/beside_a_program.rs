//! The command works on a file that a Rust program has open.

#![cfg(feature = "documents")]
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::path::Path;
use std::process::Command;

use trefoil::documents::doc;
use trefoil::{Database, Options};

/// What it prints, or its error.
fn trefoil(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trefoil"));
    let output = command.current_dir(folder).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn commands_reach_the_file_until_the_last_handle_is_dropped_unless_they_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, path) = (folder.path(), folder.path().join("db"));
    let count = |file| trefoil(folder, &["query", file, "--mongo", "db.lamps.countDocuments()"]);

    let lamps = Database::open(&path).unwrap().collection("test.lamps");
    lamps.insert_one(doc! {}).unwrap();
    trefoil(folder, &["query", "db", "--mongo", "db.lamps.insertOne({})"]).unwrap();
    assert_eq!(lamps.count(doc! {}).unwrap(), 2);
    trefoil(folder, &["backup", "db", "copy"]).unwrap();
    assert_eq!(count("copy").unwrap(), "2\n");
    drop(lamps);
    assert_eq!(folder.read_dir().unwrap().count(), 2);

    let _db = Database::open_with(&path, Options::new().commands(false)).unwrap();
    assert!(count("db").unwrap_err().contains("in use"));
    assert!(!folder.join("db-served").exists());
}
