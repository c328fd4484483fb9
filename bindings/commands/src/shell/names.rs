//! The words that Tab completes. Names are asked of the database at that moment.

use std::collections::BTreeSet;
use std::io;

use serde_json::{Map, Value};
use trefoil_session::answers::Sink;
use trefoil_session::documents::{COLLECTION_METHODS, CURSOR_METHODS, DATABASE_METHODS};

use super::commands;
use super::language::{CONTROL_WORDS, Tongue, split_prefixes};
use super::place::Place;
use crate::console::last_word;

const WORDS: &str = "db show dbs collections serializable snapshot ObjectId ISODate \
    from range filter aggregateWindow group keep limit pivot \
    SELECT INSERT INTO VALUES UPDATE DELETE FROM WHERE GROUP ORDER LIMIT CREATE ALTER DROP DESCRIBE \
    SHOW KEYSPACE TABLE INDEX PRIMARY DATABASE MEASUREMENTS";

/// The names and the strings in an answer.
#[derive(Default)]
pub(super) struct Collected {
    keys: BTreeSet<String>,
    strings: BTreeSet<String>,
}

impl Sink for Collected {
    fn record(&mut self, record: Map<String, Value>) -> io::Result<()> {
        self.keys.extend(record.keys().cloned());
        record.values().try_for_each(|value| self.scalar(value))
    }

    fn scalar(&mut self, value: &Value) -> io::Result<()> {
        self.strings.extend(value.as_str().map(String::from));
        Ok(())
    }

    fn end_table(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What the last word of `typed` may be the start of.
pub(super) fn complete(place: &Place, typed: &str) -> Vec<String> {
    let word = last_word(typed);
    let mut names = candidates(place, split_prefixes(&typed[..typed.len() - word.len()]).body);
    names.retain(|name| name.starts_with(word) && !name.contains(char::is_control));
    names.into_iter().collect()
}

fn candidates(place: &Place, before: &str) -> BTreeSet<String> {
    let words = |text: &str| text.split_whitespace().map(String::from).collect::<BTreeSet<_>>();
    let ask = |tongue, text: &str| place.ask(tongue, text).unwrap_or_default();
    if before == "." {
        return commands::names().map(String::from).collect();
    }
    if let Some((_, chain)) = before.split_once("db.") {
        let Some((collection, calls)) = chain.split_once('.') else {
            return &ask(Tongue::Mongo, "show collections").strings | &words(DATABASE_METHODS);
        };
        return match calls {
            "" => words(COLLECTION_METHODS),
            _ if calls.ends_with(").") => words(CURSOR_METHODS),
            _ => {
                ask(Tongue::Mongo, &format!("db[{}].find().limit(20)", Value::from(collection)))
                    .keys
            }
        };
    }
    let mut names = words(WORDS);
    names.extend(CONTROL_WORDS.map(String::from));
    let columns = "SELECT keyspace_name, table_name, column_name FROM system_schema.columns";
    names.extend(ask(Tongue::Cql, columns).strings);
    let buckets = place.session.series().snapshot().and_then(|it| it.all_buckets());
    names.extend(buckets.into_iter().flatten().map(|bucket| bucket.name.clone()));
    if place.current_bucket().is_ok() {
        names.extend(ask(Tongue::InfluxQl, "SHOW FIELD KEYS; SHOW TAG KEYS").strings);
    }
    if before.trim() == "use" {
        names.extend(ask(Tongue::Mongo, "show dbs").strings);
    }
    names
}
