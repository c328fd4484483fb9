//! Creating, renaming and dropping objects.

use super::notes::{self, Book, Notes};
use super::*;
use crate::{catalog, inspect};

fn options() -> Options {
    small().front_end(Notes)
}

fn names(tx: &Transaction, prefix: &[&str]) -> Vec<String> {
    catalog::list::<Book>(tx, prefix).unwrap().iter().map(|book| book.name.join("/")).collect()
}

#[test]
fn transactions_conflict_over_one_name_but_not_over_two() {
    on_each_backend(options, |engine| {
        let [a, b, c] = [(); 3].map(|()| begin(&engine));
        for (tx, name) in [(&a, ["x", "one"]), (&b, ["xy", "two"]), (&c, ["x", "one"])] {
            catalog::create(tx, &name, Book {}).unwrap();
        }
        a.commit().and(b.commit()).unwrap();
        assert!(matches!(c.commit(), Err(Error::Conflict)));
        let tx = begin(&engine);
        assert_eq!(
            (names(&tx, &[]), names(&tx, &["x"])),
            (vec!["x/one".into(), "xy/two".into()], vec!["x/one".into()])
        );
        assert!(matches!(
            catalog::create(&tx, &["x", "one"], Book {}),
            Err(Error::AlreadyExists { .. })
        ));
    });
}

#[test]
fn a_handle_finds_what_each_snapshot_sees_and_guards_it_for_a_writer() {
    on_each_backend(options, |engine| {
        let handle = catalog::Handle::<Book>::default();
        let id_in = |tx: &Transaction| handle.get(tx, &["diary"]).unwrap().map(|book| book.id);
        let first = write(&engine, notes::book);
        let (old, writer) = (engine.scope().read().unwrap(), begin(&engine));
        assert_eq!([&old, &old, &writer].map(id_in), [Some(first.id); 3]);
        let second = write(&engine, |tx| catalog::truncate(tx, &first));
        let new = engine.scope().read().unwrap();
        assert_eq!([&new, &old, &new].map(id_in), [second.id, first.id, second.id].map(Some));
        assert!(matches!(set(&writer, 1, 1).and(writer.commit()), Err(Error::Conflict)));
        // It has kept no guards, so it must not commit.
        assert!(matches!(set(&new, 1, 1).and(new.commit()), Err(Error::FrontEnd(_))));
    });
}

#[test]
fn a_rename_keeps_the_id_and_the_records() {
    on_each_backend(options, |engine| {
        let before = write(&engine, |tx| notes::put(tx, 1, &[], None).and(notes::book(tx)));
        write(&engine, |tx| catalog::rename(tx, &before, &["journal"]));
        let tx = begin(&engine);
        let after = catalog::get_by_id::<Book>(&tx, before.id).unwrap().unwrap();
        assert_eq!(
            (names(&tx, &[]), count(&tx, &notes::records(&after))),
            (vec!["journal".into()], 1)
        );
    });
}

#[test]
fn a_drop_stops_late_writers_spares_old_readers_and_frees_every_key() {
    on_each_backend(options, |engine| {
        notes::add_index(&engine, false).unwrap();
        write(&engine, |tx| {
            (0..2500).try_for_each(|number| notes::put(tx, number, &[number], None))
        });
        let (reader, writer) = (begin(&engine), begin(&engine));
        notes::put(&writer, 9999, &[], None).unwrap();
        write(&engine, |tx| catalog::remove(tx, &*notes::book(tx)?));
        engine.settle().unwrap();
        assert!(matches!(writer.commit(), Err(Error::Conflict)));
        assert_eq!(count(&reader, &notes::records(&notes::book(&reader).unwrap())), 2500);
        assert_eq!(
            count(&begin(&engine), &KeyRange::prefix(&[])),
            2,
            "only the id counter and the time remain"
        );
    });
}

#[test]
fn ids_are_not_reused_after_a_drop_and_a_restart() {
    let disk = SimulatedDisk::new(0);
    let create_and_drop = || {
        let engine = open_on(&disk, options()).unwrap();
        let book = write(&engine, notes::book);
        write(&engine, |tx| catalog::remove(tx, &book));
        book.id
    };
    assert!(create_and_drop() < create_and_drop());
}

#[test]
fn inspection_counts_and_explains_keys() {
    let engine = Engine::in_memory(options()).unwrap();
    notes::add_index(&engine, false).unwrap();
    write(&engine, |tx| notes::put(tx, 5, &[1, 2], None));
    let tx = begin(&engine);
    let objects = inspect::objects(&tx).unwrap();
    let sizes: Vec<_> =
        objects[1..].iter().map(|object| (object.name.join("."), object.keys)).collect();
    assert_eq!(sizes, [("diary".to_owned(), 1), ("diary.tags".to_owned(), 2)]);
    let shown = inspect::keys(&tx, objects[2].id, 1).unwrap();
    let shown: Vec<_> = shown.iter().map(|key| (&*key.decoded, &*key.meaning)).collect();
    assert_eq!(shown, [("#2 index (1, -> #1 record (5))", "part of a book")]);
}
