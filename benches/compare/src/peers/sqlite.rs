//! SQLite in WAL mode: `synchronous=FULL` when synced, and `NORMAL` when relaxed. Documents are JSONB.
//!
//! Each client reads through its own connection. All write through one, since waiting for a mutex is
//! much quicker than SQLite's sleeping busy handler.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rusqlite::{Connection, Row, ToSql, params_from_iter};

use super::embedded::AsDocument;
use super::{BOTH, DATA, Instance, MEMORY_BYTES, Peer, Setup, connector};
use crate::clients::{Records, cql};
use crate::data::{FIELDS, Record};
use crate::settings::{Contest, Durability};

pub(super) const PEER: Peer = Peer {
    name: "sqlite",
    contests: &[Contest::EmbeddedDocuments, Contest::EmbeddedRows],
    durabilities: BOTH,
    programs: &[],
    logs: &[],
    start,
};

fn start(&Setup { folder, durability }: &Setup) -> Result<Instance> {
    let path = folder.join(DATA);
    let writer = Arc::new(Mutex::new(open(&path, durability)?));
    let client = |holds_json| {
        let (path, writer) = (path.clone(), Arc::clone(&writer));
        connector(move || {
            Ok(Client { reader: open(&path, durability)?, writer: Arc::clone(&writer), holds_json })
        })
    };
    let (documents, rows) = (client(true), client(false));
    let compact = Box::new(move || Ok(Connection::open(&path)?.execute_batch("VACUUM")?));
    Ok(Instance { documents, rows, compact: Some(compact), ..Instance::default() })
}

fn open(path: &Path, durability: Durability) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(
        None,
        "synchronous",
        if durability == Durability::Synced { "FULL" } else { "NORMAL" },
    )?;
    // A connection drops its own cache whenever another writes, and mapped pages are shared.
    connection.pragma_update(None, "mmap_size", MEMORY_BYTES as i64)?;
    Ok(connection)
}

struct Client {
    reader: Connection,
    writer: Arc<Mutex<Connection>>,
    holds_json: bool,
}

impl Client {
    fn select(&self, condition: &str, values: &[&dyn ToSql]) -> Result<Vec<Record>> {
        let columns = if self.holds_json { "json(body)" } else { &cql::COLUMNS };
        let mut statement = self
            .reader
            .prepare_cached(&format!("SELECT {columns} FROM records WHERE {condition}"))?;
        statement.query_and_then(values, |row| self.record(row))?.collect()
    }

    fn record(&self, row: &Row) -> Result<Record> {
        if self.holds_json {
            return Ok(serde_json::from_str::<AsDocument>(row.get_ref(0)?.as_str()?)?.into());
        }
        let mut record = Record {
            id: row.get(0)?,
            owner: row.get(1)?,
            amount: row.get(2)?,
            texts: Default::default(),
        };
        for (text, column) in record.texts.iter_mut().zip(3_usize..) {
            *text = row.get(column)?;
        }
        Ok(record)
    }
}

impl Records for Client {
    fn create(&mut self) -> Result<()> {
        let columns = if self.holds_json {
            "body".into()
        } else {
            format!("owner, amount, {}", FIELDS.join(", "))
        };
        Ok(self
            .writer
            .lock()
            .execute_batch(&format!("CREATE TABLE records (id INTEGER PRIMARY KEY, {columns})"))?)
    }

    fn insert(&mut self, records: &[Record]) -> Result<()> {
        let mut writer = self.writer.lock();
        let transaction = writer.transaction()?;
        let values = if self.holds_json { ", jsonb(?)".into() } else { ", ?".repeat(12) };
        let mut insert =
            transaction.prepare_cached(&format!("INSERT INTO records VALUES (?{values})"))?;
        for record in records {
            if self.holds_json {
                insert.execute((record.id, serde_json::to_string(&AsDocument::from(record))?))?;
            } else {
                let numbers =
                    [&record.id, &record.owner, &record.amount].map(|it| it as &dyn ToSql);
                let texts = record.texts.iter().map(|it| it as &dyn ToSql);
                insert.execute(params_from_iter(numbers.into_iter().chain(texts)))?;
            }
        }
        drop(insert);
        Ok(transaction.commit()?)
    }

    fn read(&mut self, id: i64) -> Result<Option<Record>> {
        Ok(self.select("id = ?", &[&id])?.pop())
    }

    fn update(&mut self, id: i64, field: usize, text: &str) -> Result<()> {
        let field = FIELDS[field];
        let change = if self.holds_json {
            format!("body = jsonb_set(body, '$.{field}', ?)")
        } else {
            format!("{field} = ?")
        };
        let writer = self.writer.lock();
        let changed = writer
            .prepare_cached(&format!("UPDATE records SET {change} WHERE id = ?"))?
            .execute((text, id))?;
        ensure!(changed == 1, "record {id} is missing");
        Ok(())
    }

    fn scan(&mut self, id: i64, limit: i32) -> Result<Vec<Record>> {
        self.select("id >= ? ORDER BY id LIMIT ?", &[&id, &limit])
    }
}
