//! Cassandra's native protocol, version 4, and the prepared statements that the workloads send with it.

mod orders;

use std::collections::HashMap;
use std::io::{BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut, Bytes};

use super::{LIFETIME_SECONDS, Records, count_reply};
use crate::data::{FIELDS, Record};

const VERSION: u8 = 4;
const ERROR: u8 = 0x00;
const STARTUP: u8 = 0x01;
const QUERY: u8 = 0x07;
const PREPARE: u8 = 0x09;
const EXECUTE: u8 = 0x0a;
const CONSISTENCY_ONE: u16 = 1;
const VALUES_AND_SKIP_METADATA: u8 = 0x03;

const KEYSPACE: &str =
    "CREATE KEYSPACE bench WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}";

pub(crate) static COLUMNS: LazyLock<String> =
    LazyLock::new(|| format!("id, owner, amount, {}", FIELDS.join(", ")));

pub(crate) fn schema() -> [String; 4] {
    let texts = FIELDS.join(" text, ");
    [
        KEYSPACE.into(),
        format!(
            "CREATE TABLE bench.records (id bigint PRIMARY KEY, owner bigint, amount bigint, {texts} text)"
        ),
        "CREATE TABLE bench.tagged (id bigint PRIMARY KEY, tags set<text>)".into(),
        "CREATE TABLE bench.events (id bigint PRIMARY KEY, note text) WITH gc_grace_seconds = 0"
            .into(),
    ]
}

/// Rows are in token order, so a scan goes by token, as YCSB's own binding does.
pub(crate) const SCAN: &str = "token(id) >= token(?) LIMIT ?";

pub(crate) struct Client {
    stream: BufReader<TcpStream>,
    prepared: HashMap<String, Bytes>,
}

impl Client {
    pub(crate) fn connect(port: u16) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        let mut client = Self { stream: BufReader::new(stream), prepared: HashMap::new() };
        client.call(STARTUP, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0").map(|_| client)
    }

    fn send(&mut self, frames: &[u8]) -> Result<()> {
        Ok(self.stream.get_mut().write_all(frames)?)
    }

    fn receive(&mut self) -> Result<Bytes> {
        let mut header = [0; 9];
        self.stream.read_exact(&mut header)?;
        let mut body = vec![0; u32::from_be_bytes(header[5..].try_into()?) as usize];
        self.stream.read_exact(&mut body)?;
        count_reply(header.len() + body.len());
        ensure!(header[4] != ERROR, "{}", String::from_utf8_lossy(&body[6..]));
        let (mut body, has_warnings) = (Bytes::from(body), header[1] & 0x08 != 0);
        for _ in 0..if has_warnings { body.try_get_u16()? } else { 0 } {
            short_bytes(&mut body)?;
        }
        Ok(body)
    }

    fn call(&mut self, opcode: u8, body: &[u8]) -> Result<Bytes> {
        self.send(&frame(0, opcode, body))?;
        self.receive()
    }

    pub(crate) fn query(&mut self, text: &str) -> Result<()> {
        let mut body = sized(text.as_bytes());
        body.put_u16(CONSISTENCY_ONE);
        body.put_u8(0);
        self.call(QUERY, &body).map(drop)
    }

    fn execution(&mut self, text: &str, values: &[&[u8]]) -> Result<Vec<u8>> {
        if !self.prepared.contains_key(text) {
            let mut reply = self.call(PREPARE, &sized(text.as_bytes()))?;
            reply.try_get_u32()?;
            self.prepared.insert(text.to_owned(), short_bytes(&mut reply)?);
        }
        let (id, mut body) = (&self.prepared[text], Vec::new());
        body.put_u16(id.len() as u16);
        body.put_slice(id);
        body.put_u16(CONSISTENCY_ONE);
        body.put_u8(VALUES_AND_SKIP_METADATA);
        body.put_u16(values.len() as u16);
        values.iter().for_each(|value| body.extend(sized(value)));
        Ok(body)
    }

    pub(crate) fn execute(&mut self, text: &str, values: &[&[u8]]) -> Result<Bytes> {
        let body = self.execution(text, values)?;
        self.call(EXECUTE, &body)
    }

    /// The number of rows, and their cells.
    pub(crate) fn select(&mut self, text: &str, values: &[&[u8]]) -> Result<(u32, Bytes)> {
        const ROWS_WITHOUT_METADATA: [u32; 2] = [2, 0x04];
        let mut reply = self.execute(text, values)?;
        let [kind, flags, _columns, rows] = [(); 4].map(|()| reply.try_get_u32());
        ensure!(
            [kind?, flags? & !0x01] == ROWS_WITHOUT_METADATA,
            "the reply is not one page of bare rows"
        );
        Ok((rows?, reply))
    }

    fn records(&mut self, condition: &str, values: &[&[u8]]) -> Result<Vec<Record>> {
        let text = format!("SELECT {} FROM bench.records WHERE {condition}", *COLUMNS);
        let (rows, mut cells) = self.select(&text, values)?;
        let read = |_| {
            let [id, owner, amount] =
                [(); 3].map(|()| anyhow::Ok(cell(&mut cells)?.try_get_i64()?));
            let mut record =
                Record { id: id?, owner: owner?, amount: amount?, texts: Default::default() };
            for text in &mut record.texts {
                *text = str::from_utf8(&cell(&mut cells)?)?.to_owned();
            }
            Ok(record)
        };
        (0..rows).map(read).collect()
    }
}

fn frame(stream: u16, opcode: u8, body: &[u8]) -> Vec<u8> {
    [&[VERSION, 0], &stream.to_be_bytes()[..], &[opcode], &(body.len() as u32).to_be_bytes(), body]
        .concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn take(body: &mut Bytes, length: usize) -> Result<Bytes> {
    (length <= body.len()).then(|| body.split_to(length)).context("a cell is null or cut short")
}

fn short_bytes(body: &mut Bytes) -> Result<Bytes> {
    let length = body.try_get_u16()?;
    take(body, length.into())
}

fn cell(body: &mut Bytes) -> Result<Bytes> {
    let length = body.try_get_u32()?;
    take(body, length as usize)
}

impl Records for Client {
    fn create(&mut self) -> Result<()> {
        schema().iter().try_for_each(|statement| self.query(statement))
    }

    /// Many requests at once on their own streams, as Cassandra's manual advises in place of batches.
    fn insert(&mut self, records: &[Record]) -> Result<()> {
        let text =
            format!("INSERT INTO bench.records ({}) VALUES (?{})", *COLUMNS, ", ?".repeat(12));
        let mut frames = Vec::new();
        for (stream, record) in (0..).zip(records) {
            let numbers = [record.id, record.owner, record.amount].map(i64::to_be_bytes);
            let texts = record.texts.iter().map(String::as_bytes);
            let values: Vec<_> = numbers.iter().map(|number| &number[..]).chain(texts).collect();
            frames.extend(frame(stream, EXECUTE, &self.execution(&text, &values)?));
        }
        self.send(&frames)?;
        records.iter().try_for_each(|_| self.receive().map(drop))
    }

    fn read(&mut self, id: i64) -> Result<Option<Record>> {
        Ok(self.records("id = ?", &[&id.to_be_bytes()])?.pop())
    }

    fn update(&mut self, id: i64, field: usize, text: &str) -> Result<()> {
        let update = format!("UPDATE bench.records SET {} = ? WHERE id = ?", FIELDS[field]);
        self.execute(&update, &[text.as_bytes(), &id.to_be_bytes()]).map(drop)
    }

    fn scan(&mut self, id: i64, limit: i32) -> Result<Vec<Record>> {
        self.records(SCAN, &[&id.to_be_bytes(), &limit.to_be_bytes()])
    }

    fn index_owners(&mut self) -> Result<()> {
        self.query("CREATE INDEX ON bench.records (owner) USING 'sai'")?;
        // Cassandra builds it in the background, and refuses queries meanwhile.
        for _ in 0..6000 {
            if self.of_owner(0).is_ok() {
                break;
            }
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn of_owner(&mut self, owner: i64) -> Result<Vec<Record>> {
        self.records("owner = ?", &[&owner.to_be_bytes()])
    }

    fn total_amount(&mut self) -> Result<i64> {
        let (_, mut cells) = self.select("SELECT sum(amount) FROM bench.records", &[])?;
        Ok(cell(&mut cells)?.try_get_i64()?)
    }

    fn add_tag(&mut self, id: i64, tag: &str) -> Result<()> {
        let set_of_one = [&1_u32.to_be_bytes()[..], &sized(tag.as_bytes())].concat();
        let update = "UPDATE bench.tagged SET tags = tags + ? WHERE id = ?";
        self.execute(update, &[&set_of_one, &id.to_be_bytes()]).map(drop)
    }

    fn has_tag(&mut self, id: i64, tag: &str) -> Result<bool> {
        let select = "SELECT id FROM bench.tagged WHERE id = ? AND tags CONTAINS ? ALLOW FILTERING";
        Ok(self.select(select, &[&id.to_be_bytes(), tag.as_bytes()])?.0 == 1)
    }

    fn insert_expiring(&mut self, id: i64, text: &str) -> Result<()> {
        let insert = "INSERT INTO bench.events (id, note) VALUES (?, ?) USING TTL ?";
        self.execute(insert, &[&id.to_be_bytes(), text.as_bytes(), &LIFETIME_SECONDS.to_be_bytes()])
            .map(drop)
    }
}
