//! The stored values: row headers and elements.
//!
//! ```text
//! header  = format, flags, [key values], [liveness], [deletion], cell count, (column id, cell)*, group*
//! group   = column id, element count, lowest and highest list position, flags, [deletion], [purged to]
//! element = format, has path, [path], cell
//! cell    = (length + 1, or 0 for a tombstone) * 2 + has end, timestamp - previous timestamp, [end], bytes
//! ```
//!
//! Numbers have variable length. The cells of a row mostly share a timestamp, which then costs one byte each.

use crate::schema::ColumnId;
use crate::value::vint;
use crate::{Cell, Error, Result, Value};

const FORMAT: u8 = 1;
const HAS_KEY: u8 = 1;
const HAS_LIVENESS: u8 = 2;
const HAS_DELETION: u8 = 4;
const GROUP_HAS_DELETION: u64 = 1;
const GROUP_IS_PURGING: u64 = 2;

/// All of a row, or of a partition's static columns, except the elements of spread columns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    /// The key's values, when the stored key does not give them back.
    pub key: Option<Vec<Value>>,
    /// Written by `INSERT`, and keeps an otherwise empty row alive.
    pub liveness: Option<Cell>,
    pub deletion: Option<Cell>,
    /// Sorted by column id.
    pub cells: Vec<(ColumnId, Cell)>,
    pub groups: Vec<Group>,
}

/// What a header knows about the elements of one spread column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Group {
    pub column: ColumnId,
    pub deletion: Option<Cell>,
    /// Stored elements, tombstones included. Readers skip a group that has none.
    pub count: u64,
    /// The positions that a list has used, so that appending never reads it.
    pub lowest: i64,
    pub highest: i64,
    /// While elements that `deletion` shadows may remain: the path part of the last key purged, empty before the first.
    pub purged_to: Option<Value>,
}

/// One element of a spread column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Element {
    /// Its path, when the stored key does not give it back.
    pub path: Option<Value>,
    pub cell: Cell,
}

/// The timestamp of a deletion, for comparing with others.
pub(crate) fn through(deletion: &Option<Cell>) -> Option<i64> {
    deletion.as_ref().map(|cell| cell.timestamp)
}

impl Header {
    pub(crate) fn is_empty(&self) -> bool {
        self.liveness.is_none()
            && self.deletion.is_none()
            && self.cells.is_empty()
            && self.groups.is_empty()
    }

    /// The values of its key: those it kept, or else those read from the stored key.
    pub(crate) fn values(&self, from_key: Option<Vec<Value>>) -> Result<Vec<Value>> {
        self.key.clone().or(from_key).ok_or_else(|| Error::damaged("row key"))
    }

    pub(crate) fn cell(&self, column: ColumnId) -> Option<&Cell> {
        self.cells
            .binary_search_by_key(&column, |(id, _)| *id)
            .ok()
            .map(|index| &self.cells[index].1)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let flag = |present: bool, flag: u8| if present { flag } else { 0 };
        let flags = flag(self.key.is_some(), HAS_KEY)
            | flag(self.liveness.is_some(), HAS_LIVENESS)
            | flag(self.deletion.is_some(), HAS_DELETION);
        let size: usize =
            self.cells.iter().map(|(_, cell)| cell.value.as_ref().map_or(0, Value::len) + 6).sum();
        let mut out = Encoder::new(flags, size);
        if let Some(key) = &self.key {
            out.number(key.len() as u64);
            key.iter().for_each(|part| out.bytes(part));
        }
        self.liveness.iter().chain(&self.deletion).for_each(|cell| out.cell(cell));
        out.number(self.cells.len() as u64);
        for (column, cell) in &self.cells {
            out.number((*column).into());
            out.cell(cell);
        }
        for group in &self.groups {
            let numbers = [
                group.column.into(),
                group.count,
                group.lowest.unsigned_abs(),
                group.highest.unsigned_abs(),
            ];
            numbers.into_iter().for_each(|number| out.number(number));
            out.number(
                group.deletion.as_ref().map_or(0, |_| GROUP_HAS_DELETION)
                    | group.purged_to.as_ref().map_or(0, |_| GROUP_IS_PURGING),
            );
            group.deletion.iter().for_each(|cell| out.cell(cell));
            group.purged_to.iter().for_each(|tail| out.bytes(tail));
        }
        out.out
    }

    pub(crate) fn decode(stored: &[u8]) -> Result<Header> {
        Header::decode_shared(&Value::copy_from_slice(stored))
    }

    /// Its values are views of `stored`.
    pub(crate) fn decode_shared(stored: &Value) -> Result<Header> {
        Decoder::run(stored, "row", |input, flags| {
            let mut header = Header::default();
            if flags & HAS_KEY != 0 {
                header.key =
                    Some((0..input.number()?).map(|_| input.bytes()).collect::<Option<_>>()?);
            }
            header.liveness = input.cell_if(flags & HAS_LIVENESS != 0)?;
            header.deletion = input.cell_if(flags & HAS_DELETION != 0)?;
            let count = input.number()? as usize;
            header.cells.reserve(count.min(input.rest.len()));
            for _ in 0..count {
                header.cells.push((input.number()? as ColumnId, input.cell()?));
            }
            while !input.rest.is_empty() {
                let (column, count) = (input.number()? as ColumnId, input.number()?);
                let (lowest, highest) =
                    ((input.number()? as i64).wrapping_neg(), input.number()? as i64);
                let flags = input.number()?;
                let deletion = input.cell_if(flags & GROUP_HAS_DELETION != 0)?;
                let purged_to =
                    if flags & GROUP_IS_PURGING != 0 { Some(input.bytes()?) } else { None };
                header.groups.push(Group { column, count, lowest, highest, deletion, purged_to });
            }
            Some(header)
        })
    }
}

impl Element {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::new(
            self.path.is_some().into(),
            self.cell.value.as_ref().map_or(0, Value::len),
        );
        self.path.iter().for_each(|path| out.bytes(path));
        out.cell(&self.cell);
        out.out
    }

    pub(crate) fn decode(stored: &[u8]) -> Result<Element> {
        Decoder::run(&Value::copy_from_slice(stored), "element", |input, flags| {
            let path = if flags & HAS_KEY != 0 { Some(input.bytes()?) } else { None };
            Some(Element { path, cell: input.cell()? })
        })
    }
}

struct Encoder {
    out: Vec<u8>,
    timestamp: i64,
}

impl Encoder {
    fn new(flags: u8, size: usize) -> Encoder {
        let mut out = Vec::with_capacity(size + 32);
        out.extend([FORMAT, flags]);
        Encoder { out, timestamp: 0 }
    }

    fn number(&mut self, number: u64) {
        vint::put(&mut self.out, number);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.out.extend_from_slice(bytes);
    }

    fn cell(&mut self, cell: &Cell) {
        let length = cell.value.as_ref().map_or(0, |value| value.len() as u64 + 1);
        self.number(length * 2 + u64::from(cell.ends_at.is_some()));
        vint::put_signed(&mut self.out, cell.timestamp.wrapping_sub(self.timestamp));
        self.timestamp = cell.timestamp;
        cell.ends_at.iter().for_each(|end| vint::put_signed(&mut self.out, *end));
        self.out.extend_from_slice(cell.value.as_deref().unwrap_or_default());
    }
}

/// Hands out values as views of one shared copy of the record.
struct Decoder<'a> {
    whole: &'a Value,
    rest: &'a [u8],
    timestamp: i64,
}

impl Decoder<'_> {
    fn run<T>(
        stored: &Value,
        what: &'static str,
        read: impl FnOnce(&mut Decoder, u8) -> Option<T>,
    ) -> Result<T> {
        let [FORMAT, flags, body @ ..] = &stored[..] else { return Err(Error::damaged(what)) };
        read(&mut Decoder { whole: stored, rest: body, timestamp: 0 }, *flags)
            .ok_or_else(|| Error::damaged(what))
    }

    #[inline]
    fn number(&mut self) -> Option<u64> {
        vint::take(&mut self.rest)
    }

    fn take(&mut self, length: u64) -> Option<Value> {
        Some(self.whole.slice_ref(self.rest.split_off(..usize::try_from(length).ok()?)?))
    }

    fn bytes(&mut self) -> Option<Value> {
        let length = self.number()?;
        self.take(length)
    }

    #[inline]
    fn cell(&mut self) -> Option<Cell> {
        let shape = self.number()?;
        self.timestamp = self.timestamp.wrapping_add(vint::take_signed(&mut self.rest)?);
        let ends_at = if shape % 2 == 1 { Some(vint::take_signed(&mut self.rest)?) } else { None };
        let value = if shape >= 2 { Some(self.take(shape / 2 - 1)?) } else { None };
        Some(Cell { timestamp: self.timestamp, value, ends_at })
    }

    fn cell_if(&mut self, present: bool) -> Option<Option<Cell>> {
        if present { self.cell().map(Some) } else { Some(None) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{int, text};

    #[test]
    fn headers_round_trip_and_truncation_is_noticed() {
        let header = Header {
            key: Some(vec![text("key"), Value::new()]),
            liveness: Some(Cell { ends_at: Some(99), ..Cell::lasting(Value::new(), i64::MAX) }),
            deletion: Some(Cell::tombstone(i64::MIN + 1, 7)),
            cells: vec![(2, Cell::lasting(int(1), -5)), (300, Cell::tombstone(1 << 50, 8))],
            groups: vec![Group {
                column: 4,
                deletion: Some(Cell::tombstone(3, 9)),
                count: 70_000,
                lowest: -2,
                highest: 9,
                purged_to: Some(text("tail")),
            }],
        };
        let stored = header.encode();
        assert_eq!(Header::decode(&stored).unwrap(), header);
        assert!(
            (0..stored.len())
                .all(|cut| Header::decode(&stored[..cut]).ok() != Some(header.clone()))
        );
    }
}
