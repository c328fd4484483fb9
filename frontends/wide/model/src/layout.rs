//! How a table lands on the engine's keys. All of them are in the `record` family.
//!
//! ```text
//! (token, partition key..., null, true, fork, bound, bound)  a range tombstone, under what its bounds share
//! (token, partition key..., null, bound, bound)              a partition tombstone, or one whose bounds share nothing
//! (token, partition key..., false)                           header of the static columns
//! (token, partition key..., true, clustering key...)         header of a row
//! (token, partition key...)                                  the same, in a table without clustering columns
//! (column id, the header's tuple..., path)                   one element of a collection or user type
//! ```
//!
//! A partition is one range, and a scan meets its tombstones and static cells before its rows. Column ids are unsigned
//! parts, which sort after every token, so elements lie apart: a scan that does not ask for a collection never passes
//! over it, and a dropped column is one range.
//!
//! Integers and text are stored as such; other types as the bytes of [`order::encode`]. Where those cannot be turned
//! back into the value (`1.0` and `1.00` share a key), or the engine had to shorten them, the record keeps the original.

use std::ops::Bound::{Included, Unbounded};

use trefoil_engine::catalog::Object;
use trefoil_engine::key::{self, Parts};
use trefoil_engine::{Direction, Family, Key, KeyRange, Part};

use crate::schema::{Column, ColumnId, Schema};
use crate::value::{self, as_i64, order};
use crate::{Bound, Error, Fetch, Result, Slice, Type, Value, token};

/// A table's entry in the catalog.
pub(crate) type Entry = Object<Schema>;

pub(crate) fn root(table: &Entry) -> Key {
    Key::new(table.id, Family::RECORD).for_parts(table.definition.primary_key().len() + 1)
}

/// Continues a stored key.
pub(crate) fn resume(table: &Entry, stored: &[u8]) -> Key {
    Key::from_bytes(stored).for_parts(table.definition.primary_key().len() + 1)
}

pub(crate) fn part(ty: &Type, value: &Value) -> Part<'static> {
    match ty {
        _ if order::sorts_as_integer(ty) => {
            if value.is_empty() {
                Part::Null
            } else {
                Part::Int(as_i64(value))
            }
        }
        Type::Text | Type::Ascii => Part::Text(value::text::owned(value).into()),
        _ => Part::Bytes(Vec::from(order::encode(ty, value)).into()),
    }
}

fn value_of(ty: &Type, part: Part) -> Option<Value> {
    match part {
        Part::Null => Some(Value::new()),
        Part::Int(number) => Some(value::wrapped(ty, number)),
        Part::Text(text) => Some(text.into_owned().into()),
        Part::Bytes(bytes) => order::decode(ty, bytes.into_owned().into()),
        _ => None,
    }
}

fn direction(column: &Column) -> Direction {
    if column.descending { Direction::Descending } else { Direction::Ascending }
}

/// Adds one value, and returns whether it can be read back from the key.
fn push(key: &mut Key, ty: &Type, value: &Value, direction: Direction) -> bool {
    !key.push(part(ty, value), direction)
        && (order::sorts_as_integer(ty) || order::is_reversible(ty))
}

fn push_all(key: &mut Key, columns: &[Column], values: &[Value]) -> bool {
    columns
        .iter()
        .zip(values)
        .fold(true, |all, (column, value)| push(key, &column.ty, value, direction(column)) && all)
}

/// The prefix of a partition's keys.
pub(crate) fn partition(table: &Entry, values: &[Value]) -> Key {
    let columns = table.definition.partition_key();
    let mut key = root(table).with(token(&values[..columns.len()]));
    push_all(&mut key, columns, values);
    key
}

pub(crate) fn tombstones(partition: &Key) -> Key {
    partition.clone().with(Part::Null)
}

/// The prefix of those that have a [fork](crate::fork). They come first.
pub(crate) fn forked_tombstones(partition: &Key) -> Key {
    tombstones(partition).with(true)
}

/// Bytes that sort as the leading clustering `values` do, as far as the first that is shortened.
pub(crate) fn clustering_bytes(clustering: &[Column], values: &[Value]) -> Vec<u8> {
    let mut key = Key::from_bytes([]);
    push_all(&mut key, clustering, values);
    key.into_bytes()
}

pub(crate) fn statics(partition: &Key) -> Key {
    partition.clone().with(false)
}

/// The key of the header that `values` name: a row's, or the static one if they are only a partition key.
pub(crate) fn header(schema: &Schema, partition: &Key, values: &[Value]) -> Key {
    let mut key = partition.clone();
    if !schema.clustering().is_empty() {
        let clustering = &values[schema.partition_key().len()..];
        key.push(!clustering.is_empty(), Direction::Ascending);
        push_all(&mut key, schema.clustering(), clustering);
    }
    key
}

/// The keys of a slice's rows, and how many of their bytes are the same throughout. Where a bound is long enough to be
/// shortened, the range is widened, and holds other rows too.
pub(crate) fn rows(schema: &Schema, partition: &Key, slice: &Slice) -> (KeyRange, usize) {
    let columns = schema.clustering();
    let shared = slice
        .start
        .prefix
        .iter()
        .zip(&slice.end.prefix)
        .take_while(|(start, end)| start == end)
        .count();
    let mut base = partition.clone().with(true);
    push_all(&mut base, columns, &slice.start.prefix[..shared]);
    let edge = |bound: &Bound, is_start: bool| {
        let (mut key, mut under) = (base.clone(), KeyRange::prefix(&base));
        for (column, value) in columns.iter().zip(&bound.prefix).skip(shared) {
            let part = part(&column.ty, value);
            under = KeyRange::between(
                &key,
                Included(part.clone()),
                Included(part.clone()),
                direction(column),
            );
            if key.push(part, direction(column)) {
                break;
            }
        }
        let takes_end = if under.is_widened() { !is_start } else { bound.after };
        if takes_end { under.end() } else { under.start() }.to_vec()
    };
    (KeyRange::new(edge(&slice.start, true), edge(&slice.end, false)), base.len())
}

/// If a part of `stored` after its first `exact_len` bytes was shortened, how many bytes it shares with the neighbours
/// that may be out of order with it.
pub(crate) fn unordered_len(
    table: &Entry,
    stored: &[u8],
    exact_len: usize,
) -> Result<Option<usize>> {
    let root = root(table);
    let tail = [&root[..], &stored[exact_len..]].concat();
    Ok(key::unordered_run(&tail)?.map(|run| run.len() - root.len() + exact_len))
}

/// The prefix of every element of a column.
pub(crate) fn column(table: &Entry, id: ColumnId) -> Key {
    root(table).with(u64::from(id))
}

/// The prefix of the elements that a header has in a column.
pub(crate) fn elements(table: &Entry, id: ColumnId, header: &[u8]) -> Key {
    resume(table, &[&column(table, id)[..], &header[root(table).len()..]].concat())
}

/// An element's key, and whether its path can be read back from it.
pub(crate) fn element(elements: &Key, column: &Column, path: &Value) -> (Key, bool) {
    let mut key = elements.clone();
    let gives_path = push(&mut key, column.path_type(), path, Direction::Ascending);
    (key, gives_path)
}

pub(crate) fn element_range(elements: &Key, column: &Column, fetch: &Fetch) -> KeyRange {
    let edge = |path: &Option<Value>| {
        path.as_ref().map_or(Unbounded, |path| Included(part(column.path_type(), path)))
    };
    KeyRange::between(elements, edge(&fetch.from), edge(&fetch.to), Direction::Ascending)
}

/// The path of an element: `kept` if the record has it, or else from what follows the prefix of its key.
pub(crate) fn path(column: &Column, tail: &[u8], kept: Option<Value>) -> Result<Value> {
    kept.or_else(|| value_of(column.path_type(), Parts::new(tail).next()?.ok()?))
        .ok_or_else(|| Error::damaged("element key"))
}

/// What a stored key is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Tombstone,
    Statics,
    Row,
}

/// A stored key, taken apart.
pub(crate) struct Place {
    /// The column, if the key is an element's. The other fields then describe its header.
    pub column: Option<ColumnId>,
    pub kind: Kind,
    pub token: i64,
    /// The partition and clustering values, if the key gives them all back.
    pub values: Option<Vec<Value>>,
    /// Where in the key the token starts, the partition ends, and the header's tuple ends.
    pub offsets: [usize; 3],
}

impl Place {
    pub(crate) fn of(schema: &Schema, stored: &[u8]) -> Result<Place> {
        let mut parts = key::decode(stored)?.parts;
        let offset = |parts: &Parts| stored.len() - parts.rest().len();
        let is_element = matches!(parts.clone().next(), Some(Ok(Part::Uint(_))));
        let column = is_element.then(|| parts.uint()).transpose()?.map(|id| id as ColumnId);
        let (start, token) = (offset(&parts), parts.int()?);
        let mut values = Some(Vec::with_capacity(schema.primary_key().len()));
        let mut read = |parts: &mut Parts, columns: &[Column]| -> Result<()> {
            for column in columns {
                match (
                    value_of(&column.ty, parts.next().ok_or_else(|| Error::damaged("key"))??),
                    &mut values,
                ) {
                    (Some(value), Some(values)) => values.push(value),
                    _ => values = None,
                }
            }
            Ok(())
        };
        read(&mut parts, schema.partition_key())?;
        let partition_end = offset(&parts);
        let kind =
            match if schema.clustering().is_empty() { None } else { parts.next().transpose()? } {
                Some(Part::Null) => Kind::Tombstone,
                Some(Part::Bool(false)) => Kind::Statics,
                _ => read(&mut parts, schema.clustering()).map(|()| Kind::Row)?,
            };
        Ok(Place { column, kind, token, values, offsets: [start, partition_end, offset(&parts)] })
    }

    pub(crate) fn partition(&self, table: &Entry, stored: &[u8]) -> Key {
        resume(table, &[&root(table)[..], &stored[self.offsets[0]..self.offsets[1]]].concat())
    }

    pub(crate) fn header(&self, table: &Entry, stored: &[u8]) -> Key {
        resume(table, &[&root(table)[..], &stored[self.offsets[0]..self.offsets[2]]].concat())
    }

    /// What follows the header's tuple: an element's path.
    pub(crate) fn tail<'a>(&self, stored: &'a [u8]) -> &'a [u8] {
        &stored[self.offsets[2]..]
    }
}

/// Whether a header's key gives back all the values it was made from.
pub(crate) fn gives_values(table: &Entry, values: &[Value]) -> bool {
    push_all(&mut root(table), table.definition.primary_key(), values)
}
