//! MongoDB's OP_MSG, and the commands that the workloads send with it.

mod orders;

use std::io::{BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use anyhow::{Context, Result, ensure};
use bson::{DateTime, RawArrayBuf, RawDocument, RawDocumentBuf, cstr, rawdoc};
use bytes::BufMut;

use super::{LIFETIME_SECONDS, Records, count_reply};
use crate::data::{FIELDS, Record};
use crate::settings::Durability;

const OP_MSG: i32 = 2013;
/// The header, the flags and the kind of the one section.
const PREAMBLE_BYTES: usize = 21;

pub(crate) struct Client {
    stream: BufReader<TcpStream>,
    synced: bool,
}

impl Client {
    pub(crate) fn connect(port: u16, durability: Durability) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        let mut client =
            Self { stream: BufReader::new(stream), synced: durability == Durability::Synced };
        client.command(rawdoc! { "hello": 1 }).map(|_| client)
    }

    pub(crate) fn command(&mut self, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        self.command_in("bench", command)
    }

    pub(crate) fn command_in(
        &mut self,
        database: &str,
        mut command: RawDocumentBuf,
    ) -> Result<RawDocumentBuf> {
        command.append(cstr!("$db"), database);
        let mut message = Vec::with_capacity(PREAMBLE_BYTES + command.as_bytes().len());
        for word in [message.capacity() as i32, 1, 0, OP_MSG, 0] {
            message.put_i32_le(word);
        }
        message.put_u8(0);
        message.put_slice(command.as_bytes());
        self.stream.get_mut().write_all(&message)?;

        let mut preamble = [0; PREAMBLE_BYTES];
        self.stream.read_exact(&mut preamble)?;
        let mut body =
            vec![0; u32::from_le_bytes(preamble[..4].try_into()?) as usize - PREAMBLE_BYTES];
        self.stream.read_exact(&mut body)?;
        count_reply(preamble.len() + body.len());
        let reply = RawDocumentBuf::from_bytes(body)?;
        ensure!(
            reply.get_f64("ok")? == 1.0 && reply.get("writeErrors")?.is_none(),
            "{}",
            bson::Document::try_from(reply)?
        );
        Ok(reply)
    }

    /// Fails unless it touched `expected` documents.
    pub(crate) fn write(&mut self, mut command: RawDocumentBuf, expected: usize) -> Result<()> {
        command.append(cstr!("writeConcern"), rawdoc! { "w": 1, "j": self.synced });
        let touched = self.command(command)?.get_i32("n")?;
        ensure!(touched as usize == expected, "it wrote {touched} documents, not {expected}");
        Ok(())
    }

    pub(crate) fn first_batch<T>(
        &mut self,
        command: RawDocumentBuf,
        read: impl Fn(&RawDocument) -> Result<T>,
    ) -> Result<Vec<T>> {
        let reply = self.command(command)?;
        let batch = reply.get_document("cursor")?.get_array("firstBatch")?;
        batch.into_iter().map(|item| read(item?.as_document().context("not a document")?)).collect()
    }
}

fn to_document(record: &Record) -> Result<RawDocumentBuf> {
    let mut document = rawdoc! { "_id": record.id, "owner": record.owner, "amount": record.amount };
    for (name, text) in FIELDS.into_iter().zip(&record.texts) {
        document.append(<&bson::raw::CStr>::try_from(name)?, text.as_str());
    }
    Ok(document)
}

fn from_document(document: &RawDocument) -> Result<Record> {
    // One pass, since looking each field up would walk the document again and again.
    let mut record = Record { id: -1, owner: -1, amount: -1, texts: Default::default() };
    for field in document {
        let (name, value) = field?;
        match (name.as_str(), value.as_i64()) {
            ("_id", Some(number)) => record.id = number,
            ("owner", Some(number)) => record.owner = number,
            ("amount", Some(number)) => record.amount = number,
            (name, _) => {
                let position =
                    FIELDS.iter().position(|it| *it == name).context("a strange field")?;
                record.texts[position] = value.as_str().context("not text")?.to_owned();
            }
        }
    }
    Ok(record)
}

impl Records for Client {
    fn create(&mut self) -> Result<()> {
        let index =
            rawdoc! { "key": { "at": 1 }, "name": "at", "expireAfterSeconds": LIFETIME_SECONDS };
        self.command(rawdoc! { "createIndexes": "events", "indexes": [index] })?;
        self.command(rawdoc! { "create": "records" }).map(drop)
    }

    fn insert(&mut self, records: &[Record]) -> Result<()> {
        let mut documents = RawArrayBuf::new();
        for record in records {
            documents.push(to_document(record)?);
        }
        self.write(rawdoc! { "insert": "records", "documents": documents }, records.len())
    }

    fn read(&mut self, id: i64) -> Result<Option<Record>> {
        let find =
            rawdoc! { "find": "records", "filter": { "_id": id }, "limit": 1, "singleBatch": true };
        Ok(self.first_batch(find, from_document)?.pop())
    }

    fn update(&mut self, id: i64, field: usize, text: &str) -> Result<()> {
        let mut change = RawDocumentBuf::new();
        change.append(<&bson::raw::CStr>::try_from(FIELDS[field])?, text);
        let update = rawdoc! { "q": { "_id": id }, "u": { "$set": change } };
        self.write(rawdoc! { "update": "records", "updates": [update] }, 1)
    }

    fn scan(&mut self, id: i64, limit: i32) -> Result<Vec<Record>> {
        let filter = rawdoc! { "_id": { "$gte": id } };
        let find =
            rawdoc! { "find": "records", "filter": filter, "sort": { "_id": 1 }, "limit": limit };
        self.first_batch(find, from_document)
    }

    fn index_owners(&mut self) -> Result<()> {
        let index = rawdoc! { "key": { "owner": 1 }, "name": "owner" };
        self.command(rawdoc! { "createIndexes": "records", "indexes": [index] }).map(drop)
    }

    fn of_owner(&mut self, owner: i64) -> Result<Vec<Record>> {
        self.first_batch(rawdoc! { "find": "records", "filter": { "owner": owner } }, from_document)
    }

    fn total_amount(&mut self) -> Result<i64> {
        let group = rawdoc! { "$group": { "_id": { "$mod": ["$owner", 16] }, "total": { "$sum": "$amount" } } };
        let aggregate = rawdoc! { "aggregate": "records", "pipeline": [group], "cursor": {} };
        Ok(self.first_batch(aggregate, |group| Ok(group.get_i64("total")?))?.into_iter().sum())
    }

    fn add_tag(&mut self, id: i64, tag: &str) -> Result<()> {
        let update =
            rawdoc! { "q": { "_id": id }, "u": { "$addToSet": { "tags": tag } }, "upsert": true };
        self.write(rawdoc! { "update": "tagged", "updates": [update] }, 1)
    }

    fn has_tag(&mut self, id: i64, tag: &str) -> Result<bool> {
        let find = rawdoc! { "find": "tagged", "filter": { "_id": id, "tags": tag } };
        Ok(!self.first_batch(find, |_| Ok(()))?.is_empty())
    }

    fn insert_expiring(&mut self, id: i64, text: &str) -> Result<()> {
        let event = rawdoc! { "_id": id, "at": DateTime::now(), "text": text };
        self.write(rawdoc! { "insert": "events", "documents": [event] }, 1)
    }
}
