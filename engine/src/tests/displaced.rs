//! Files that are moved, deleted or replaced: after a crash, or while they are open.

use std::fs;

use super::*;

fn open(path: &Path) -> Result<Engine> {
    Engine::open(path, small().background_jobs(false))
}

fn names(directory: &Path) -> Vec<String> {
    let files = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        files.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// What a killed process leaves of the database at `running`, with `number` under key 1 in the log alone.
fn killed(running: &Path, number: i64) -> tempfile::TempDir {
    let (engine, copy) = (open(running).unwrap(), tempfile::tempdir().unwrap());
    write(&engine, |tx| set(tx, 1, number));
    for name in ["db", "db-log0", "db-log1"] {
        fs::copy(running.with_file_name(name), copy.path().join(name)).unwrap();
    }
    copy
}

#[test]
fn the_logs_of_a_crashed_file_outlive_whatever_takes_its_name() {
    let home = tempfile::tempdir().unwrap();
    let [running, older, other] = ["db", "older", "other"].map(|name| home.path().join(name));
    for path in [&running, &other] {
        open(path).unwrap().close().unwrap();
    }
    fs::copy(&running, &older).unwrap();
    let crashed = killed(&running, 7);
    let (path, aside) = (crashed.path().join("db"), home.path().join("aside"));
    fs::rename(&path, &aside).unwrap();

    assert!(matches!(open(&path), Err(Error::ForeignLog { .. })));
    assert_eq!(names(crashed.path()), ["db-log0", "db-log1"]);
    for usurper in [&other, &older] {
        fs::copy(usurper, &path).unwrap();
        assert!(matches!(open(&path), Err(Error::ForeignLog { .. })), "{usurper:?}");
    }
    fs::rename(&aside, &path).unwrap();
    assert_eq!(read(&begin(&open(&path).unwrap()), 1), Some(7));
}

#[test]
fn a_new_database_begins_once_the_old_logs_are_deleted() {
    let home = tempfile::tempdir().unwrap();
    let crashed = killed(&home.path().join("db"), 7);
    names(crashed.path()).iter().for_each(|it| fs::remove_file(crashed.path().join(it)).unwrap());
    assert_eq!(read(&begin(&open(&crashed.path().join("db")).unwrap()), 1), None);
}

#[test]
fn no_write_is_acknowledged_once_a_file_is_gone_and_reads_go_on() {
    for name in ["db", "db-log0", "db-log1"] {
        let home = tempfile::tempdir().unwrap();
        let engine = open(&home.path().join("db")).unwrap();
        write(&engine, |tx| set(tx, 1, 1));
        fs::remove_file(home.path().join(name)).unwrap();
        let error = engine.scope().write(|tx| set(tx, 1, 2)).unwrap_err().to_string();
        assert!(error.contains(&format!("{name} was deleted, moved or replaced")), "{error}");
        assert!(engine.statistics().is_read_only);
        engine.backup(home.path().join("rescued")).unwrap();
        assert!(engine.close().is_err());
        assert_eq!(read(&begin(&open(&home.path().join("rescued")).unwrap()), 1), Some(1));
    }
}

#[test]
fn a_backup_put_over_the_open_file_is_left_as_it_is() {
    let replacements: [fn(&Path, &Path); 2] =
        [|from, to| fs::rename(from, to).unwrap(), |from, to| _ = fs::copy(from, to).unwrap()];
    for (replace, is_written_to) in
        replacements.into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let home = tempfile::tempdir().unwrap();
        let [path, backup] = ["db", "backup"].map(|name| home.path().join(name));
        let engine = open(&path).unwrap();
        engine.backup(&backup).unwrap();
        write(&engine, |tx| set(tx, 1, 1));
        let restored = fs::read(&backup).unwrap();
        replace(&backup, &path);
        if is_written_to {
            assert!(engine.scope().write(|tx| set(tx, 1, 2)).is_err());
        }
        assert!(engine.close().is_err());
        assert!(fs::read(&path).unwrap() == restored);
    }
}

#[test]
fn a_file_that_is_moved_while_open_and_put_back_has_every_acknowledged_commit() {
    let home = tempfile::tempdir().unwrap();
    let [path, aside] = ["db", "aside"].map(|name| home.path().join(name));
    let engine = open(&path).unwrap();
    write(&engine, |tx| set(tx, 1, 1));
    fs::rename(&path, &aside).unwrap();
    assert!(engine.statistics().is_read_only);
    assert!(engine.close().is_err());
    fs::rename(&aside, &path).unwrap();
    assert_eq!(read(&begin(&open(&path).unwrap()), 1), Some(1));
}

#[test]
fn compaction_leaves_a_copy_that_was_put_over_the_open_file_as_it_is() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("db");
    let engine = open(&path).unwrap();
    write(&engine, |tx| set(tx, 1, 1));
    engine.backup(home.path().join("backup")).unwrap();
    // The next compaction then has nothing to checkpoint.
    engine.scope().compact().unwrap();
    let restored = fs::read(home.path().join("backup")).unwrap();
    fs::write(&path, &restored).unwrap();
    let error = engine.scope().compact().unwrap_err().to_string();
    assert!(error.contains("db was deleted, moved or replaced"), "{error}");
    assert!(engine.close().is_err());
    assert!(fs::read(&path).unwrap() == restored);
}
