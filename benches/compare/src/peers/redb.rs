//! Bare redb, holding each record as one BSON value: the floor under what reading a model can cost.
//!
//! Relaxed here is `Durability::None`, which, unlike the others' relaxed mode, a crash of the process undoes.

use std::sync::Arc;

use anyhow::{Context, Result};
use redb::{Database, ReadableDatabase, ReadableTable, Table, TableDefinition};

use super::embedded::AsDocument;
use super::{BOTH, DATA, Instance, MEMORY_BYTES, Peer, Setup, connector};
use crate::clients::Records;
use crate::data::Record;
use crate::settings::{Contest, Durability};

const TABLE: TableDefinition<i64, &[u8]> = TableDefinition::new("records");

pub(super) const PEER: Peer = Peer {
    name: "redb",
    contests: &[Contest::EmbeddedDocuments],
    durabilities: BOTH,
    programs: &[],
    logs: &[],
    start,
};

fn start(&Setup { folder, durability }: &Setup) -> Result<Instance> {
    let database =
        Arc::new(Database::builder().set_cache_size(MEMORY_BYTES).create(folder.join(DATA))?);
    let documents = connector(move || Ok(Client { database: Arc::clone(&database), durability }));
    Ok(Instance { documents, ..Instance::default() })
}

struct Client {
    database: Arc<Database>,
    durability: Durability,
}

impl Client {
    fn write(&self, change: impl FnOnce(&mut Table<i64, &[u8]>) -> Result<()>) -> Result<()> {
        let mut transaction = self.database.begin_write()?;
        if self.durability == Durability::Relaxed {
            transaction.set_durability(redb::Durability::None)?;
        }
        change(&mut transaction.open_table(TABLE)?)?;
        Ok(transaction.commit()?)
    }
}

fn store(table: &mut Table<i64, &[u8]>, record: &Record) -> Result<()> {
    Ok(table.insert(record.id, &*bson::serialize_to_vec(&AsDocument::from(record))?).map(drop)?)
}

fn decode(stored: &[u8]) -> Result<Record> {
    Ok(bson::deserialize_from_slice::<AsDocument>(stored)?.into())
}

impl Records for Client {
    fn create(&mut self) -> Result<()> {
        self.write(|_| Ok(()))
    }

    fn insert(&mut self, records: &[Record]) -> Result<()> {
        self.write(|table| records.iter().try_for_each(|record| store(table, record)))
    }

    fn read(&mut self, id: i64) -> Result<Option<Record>> {
        let table = self.database.begin_read()?.open_table(TABLE)?;
        table.get(id)?.map(|stored| decode(stored.value())).transpose()
    }

    fn update(&mut self, id: i64, field: usize, text: &str) -> Result<()> {
        self.write(|table| {
            let mut record = decode(table.get(id)?.context("the record is missing")?.value())?;
            record.texts[field] = text.to_owned();
            store(table, &record)
        })
    }

    fn scan(&mut self, id: i64, limit: i32) -> Result<Vec<Record>> {
        let table = self.database.begin_read()?.open_table(TABLE)?;
        table.range(id..)?.take(limit as usize).map(|entry| decode(entry?.1.value())).collect()
    }
}
