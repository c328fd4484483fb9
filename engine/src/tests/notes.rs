//! A tiny front end for the tests: numbered notes with indexed tags and an optional deadline.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::{self, Definition, Object};
use crate::index::{self, Index, Indexed};
use crate::{
    Direction, Engine, Error, Family, FrontEnd, Job, Key, KeyRange, Result, Timestamp, Transaction,
    expiry, key,
};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Book {}

impl Definition for Book {
    const FRONT_END: &str = "notes";
    const KIND: &str = "book";
    type Index = ();
}

#[derive(Serialize, Deserialize)]
struct Note {
    tags: Vec<i64>,
    deadline: Option<i64>,
}

fn decode(value: &[u8]) -> Note {
    rmp_serde::from_slice(value).unwrap()
}

impl Indexed for Book {
    type Error = Error;

    const WRITERS_REMOVE_ENTRIES: bool = true;

    fn entries(
        _: &Transaction,
        _: &Object<Self>,
        index: &Index<()>,
        _: &[u8],
        value: &[u8],
    ) -> Result<Vec<Key>> {
        Ok(decode(value).tags.into_iter().map(|tag| index.key().with(tag)).collect())
    }
}

pub(super) struct Notes;

impl FrontEnd for Notes {
    fn name(&self) -> &'static str {
        Book::FRONT_END
    }

    fn explain(&self, _: &Transaction, _: &[u8], _: &[u8]) -> Result<String> {
        Ok("part of a book".to_owned())
    }

    fn expire(&self, tx: &Transaction, key: &[u8]) -> Result<Option<Timestamp>> {
        let deadline =
            tx.get(key)?.and_then(|value| decode(&value).deadline).map(Timestamp::from_micros);
        if deadline.is_none_or(|deadline| deadline > tx.now()) {
            return Ok(deadline);
        }
        let book = catalog::get_by_id::<Book>(tx, key::decode(key)?.object)?.unwrap();
        replace(tx, &book, key, None).map(|()| None)
    }

    fn jobs(&self) -> Vec<Box<dyn Job>> {
        vec![index::resume_builds::<Book>()]
    }
}

pub(super) fn book(tx: &Transaction) -> Result<Arc<Object<Book>>> {
    catalog::get(tx, &["diary"])?.map_or_else(|| catalog::create(tx, &["diary"], Book {}), Ok)
}

pub(super) fn records(book: &Object<Book>) -> KeyRange {
    KeyRange::prefix(&Key::new(book.id, Family::RECORD))
}

pub(super) fn put(
    tx: &Transaction,
    number: i64,
    tags: &[i64],
    deadline: Option<Timestamp>,
) -> Result<()> {
    let book = book(tx)?;
    let key = Key::new(book.id, Family::RECORD).with(number);
    deadline.map_or(Ok(()), |deadline| expiry::schedule(tx, deadline, &key))?;
    let note = Note { tags: tags.to_vec(), deadline: deadline.map(Timestamp::micros) };
    replace(tx, &book, &key, Some(rmp_serde::to_vec(&note).unwrap()))
}

pub(super) fn remove(tx: &Transaction, number: i64) -> Result<()> {
    let book = book(tx)?;
    replace(tx, &book, &Key::new(book.id, Family::RECORD).with(number), None)
}

fn replace(
    tx: &Transaction,
    book: &Object<Book>,
    key: &[u8],
    value: Option<Vec<u8>>,
) -> Result<()> {
    let old = tx.get(key)?;
    for index in &book.indexes {
        let entries = |value: Option<&[u8]>| {
            value.map_or(Ok(Vec::new()), |value| Book::entries(tx, book, index, key, value))
        };
        index.update(tx, key, entries(old.as_deref())?, entries(value.as_deref())?)?;
    }
    value.map_or_else(|| tx.delete(key), |value| tx.put(key, value))
}

pub(super) fn add_index(engine: &Engine, unique: bool) -> Result<()> {
    let id = engine.scope().write(|tx| index::create(tx, &*book(tx)?, "tags", unique, ()))?;
    index::finish::<Book>(&engine.scope(), id)
}

/// The index must be ready, and hold exactly the entries that its records call for.
pub(super) fn assert_index_matches_records(tx: &Transaction) {
    let book = book(tx).unwrap();
    let index = book.index("tags").unwrap();
    assert!(index.ready);
    let mut expected = std::collections::BTreeSet::new();
    for (key, value) in super::entries(tx, &records(&book), Direction::Ascending) {
        let entries = Book::entries(tx, &book, index, &key, &value).unwrap();
        expected.extend(entries.into_iter().map(|entry| (entry.into_bytes(), key.clone())));
    }
    let mut cursor = index.scan(tx, &KeyRange::prefix(&index.key()), Direction::Ascending).unwrap();
    let found = std::iter::from_fn(|| {
        cursor.next().unwrap().map(|entry| (entry.values.to_vec(), entry.record.to_vec()))
    });
    assert!(found.eq(expected));
}
