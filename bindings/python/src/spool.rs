//! Keeps the rows of Flux and InfluxQL, which push their results, until Python asks for them.
//!
//! All but a small result waits in a temporary file. Names, tags and bounds mostly repeat the row above, and are then
//! left out.

use std::io;

use trefoil_common::sort::Sorter;
use trefoil_common::{Error, Kind, Name, Result, Row, Rows, Value};
use trefoil_engine::Request;

const CHUNK_BYTES: usize = 16 << 10;
/// The rows are in order already, so longer runs would gain little.
const RUN_BYTES: usize = 4 << 20;

const END_OF_ROW: u8 = 0;
const NAME: u8 = 1;
const AS_ABOVE: u8 = 2;
const NULL: u8 = 3;
const BOOL: u8 = 4;
const INT: u8 = 5;
const UINT: u8 = 6;
const FLOAT: u8 = 7;
const TIME: u8 = 8;
const TEXT: u8 = 9;

pub(crate) struct Spool {
    chunks: Sorter,
    chunk: Vec<u8>,
    above: Row,
    /// Why a row could not be taken. The query hears only that it must stop.
    refusal: Option<Error>,
}

impl Spool {
    /// The rows that `query` pushes.
    pub(crate) fn fill(
        request: &Request,
        query: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Rows> {
        let chunks = Sorter::new(request).run_bytes(RUN_BYTES);
        let mut spool = Self { chunks, chunk: Vec::new(), above: Row::new(), refusal: None };
        let outcome = query(&mut spool);
        spool.refusal.map_or(outcome, Err)?;
        spool.chunks.push(&[], &spool.chunk)?;
        let mut chunks = spool.chunks.finish()?.entries()?;
        let (mut chunk, mut read, mut above) = (Vec::new(), 0, Row::new());
        Ok(Box::new(std::iter::from_fn(move || {
            while read == chunk.len() {
                match chunks.next()? {
                    Ok((_, next)) => (chunk, read) = (next, 0),
                    Err(error) => return Some(Err(error.into())),
                }
            }
            let mut rest = &chunk[read..];
            let row = decode(&mut rest, &mut above).map(|()| above.clone());
            read = chunk.len() - rest.len();
            let damaged = "a temporary file does not hold what was written to it";
            Some(row.ok_or_else(|| trefoil_engine::Error::damaged(damaged).into()))
        })))
    }

    pub(crate) fn push(&mut self, row: Result<Row>) -> io::Result<()> {
        self.refusal = row.and_then(|row| self.add(row)).err();
        self.refusal.as_ref().map_or(Ok(()), |_| Err(io::ErrorKind::Other.into()))
    }

    fn add(&mut self, row: Row) -> Result<()> {
        let mut put = |tag: u8, parts: &[&[u8]]| {
            self.chunk.push(tag);
            parts.iter().for_each(|part| self.chunk.extend_from_slice(part));
        };
        for (place, (name, value)) in row.iter().enumerate() {
            let above = self.above.get(place).filter(|(above, _)| above == name);
            if above.is_none() {
                put(NAME, &[&name.len().to_le_bytes(), name.as_bytes()]);
            }
            match value {
                // Zero equals minus zero.
                Value::Float(number) => put(FLOAT, &[&number.to_le_bytes()]),
                _ if above.is_some_and(|(_, above)| above == value) => put(AS_ABOVE, &[]),
                Value::Null => put(NULL, &[]),
                Value::Bool(flag) => put(BOOL, &[&[u8::from(*flag)]]),
                Value::Int(number) => put(INT, &[&number.to_le_bytes()]),
                Value::UInt(number) => put(UINT, &[&number.to_le_bytes()]),
                Value::Time(time) => put(TIME, &[&time.to_le_bytes()]),
                Value::Text(text) => put(TEXT, &[&text.len().to_le_bytes(), text.as_bytes()]),
                _ => {
                    let fault = format!("column {name:?} of a series is {}", value.type_name());
                    return Err(Kind::Unsupported.because(fault));
                }
            }
        }
        put(END_OF_ROW, &[]);
        self.above = row;
        if self.chunk.len() >= CHUNK_BYTES {
            self.chunks.push(&[], &self.chunk)?;
            self.chunk.clear();
        }
        Ok(())
    }
}

/// Turns the row above into the next one.
fn decode(bytes: &mut &[u8], row: &mut Row) -> Option<()> {
    let mut place = 0;
    loop {
        let value = match take(bytes)? {
            [END_OF_ROW] => {
                row.truncate(place);
                return Some(());
            }
            [NAME] => {
                let cell = (take_text(bytes)?, Value::Null);
                match row.get_mut(place) {
                    Some(above) => *above = cell,
                    None => row.push(cell),
                }
                continue;
            }
            [AS_ABOVE] => row.get(place)?.1.clone(),
            [NULL] => Value::Null,
            [BOOL] => Value::Bool(take(bytes)? == [1]),
            [INT] => Value::Int(i64::from_le_bytes(take(bytes)?)),
            [UINT] => Value::UInt(u64::from_le_bytes(take(bytes)?)),
            [FLOAT] => Value::Float(f64::from_le_bytes(take(bytes)?)),
            [TIME] => Value::Time(i128::from_le_bytes(take(bytes)?)),
            [TEXT] => Value::Text(take_text(bytes)?),
            _ => return None,
        };
        row.get_mut(place)?.1 = value;
        place += 1;
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn take_text(bytes: &mut &[u8]) -> Option<Name> {
    let length = usize::from_le_bytes(take(bytes)?);
    Some(str::from_utf8(bytes.split_off(..length)?).ok()?.into())
}
