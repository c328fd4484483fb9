//! The values of the language.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use trefoil_series::Pattern;

use super::{Function, Stream};
use crate::error::{bail, limit};
use crate::time::Duration;
use crate::{Cell, Result};

pub(crate) type Name = Arc<str>;

/// How deep values may lie inside each other, so that printing and dropping them is safe.
const MAX_DEPTH: usize = 200;
/// The size of one string, array, record or dictionary, counting shared parts each time.
pub(crate) const MAX_VALUE_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f64),
    String(Arc<str>),
    Bytes(Rc<[u8]>),
    Time(i64),
    Duration(Duration),
    Regex(Rc<Pattern>),
    Array(Rc<Container<Vec<Value>>>),
    Record(Record),
    Dictionary(Rc<Container<BTreeMap<Cell, Value>>>),
    Function(Function),
    Stream(Stream),
}

/// How much hangs from a value. It is known without a walk, and checked as each value is made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bulk {
    depth: usize,
    bytes: usize,
}

impl Bulk {
    /// The bulk of something that holds `values`.
    pub(crate) fn around<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<Self> {
        let mut total = Self { depth: 1, bytes: 0 };
        for inner in values.into_iter().map(Value::bulk) {
            total =
                Self { depth: total.depth.max(inner.depth + 1), bytes: total.bytes + inner.bytes };
        }
        if total.depth > MAX_DEPTH {
            return Err(limit(format!(
                "values and pipelines may be nested at most {MAX_DEPTH} deep"
            )));
        }
        Value::check_size(total.bytes).map(|()| total)
    }
}

#[derive(Clone)]
pub(crate) struct Container<T> {
    pub(crate) items: T,
    bulk: Bulk,
}

/// Named values, in the order they were written. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Record(Rc<Container<Vec<(Name, Value)>>>);

impl Record {
    pub(crate) fn new(items: Vec<(Name, Value)>) -> Result<Self> {
        let bulk = Bulk::around(items.iter().map(|(_, value)| value))?;
        Ok(Self(Rc::new(Container { items, bulk })))
    }

    pub(crate) fn of_cells(cells: impl IntoIterator<Item = (Name, Cell)>) -> Self {
        let items: Vec<_> = cells.into_iter().map(|(name, cell)| (name, cell.into())).collect();
        let bulk = Bulk { depth: 1, bytes: size_of_val(items.as_slice()) };
        Self(Rc::new(Container { items, bulk }))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(found, _)| **found == *name).map(|(_, value)| value)
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, (Name, Value)> {
        self.0.items.iter()
    }

    /// Overwrites the value at `index`, in place unless the record is shared.
    pub(crate) fn set_cell(&mut self, index: usize, cell: Cell) {
        Rc::make_mut(&mut self.0).items[index].1 = cell.into();
    }
}

impl Value {
    pub(crate) fn array(items: Vec<Self>) -> Result<Self> {
        let mut types = items.iter().filter(|item| !item.is_null()).map(Self::type_name);
        if let Some(first) = types.next()
            && let Some(other) = types.find(|other| *other != first)
        {
            bail!("the elements of an array must have one type, found {first} and {other}");
        }
        Ok(Self::Array(Rc::new(Container { bulk: Bulk::around(&items)?, items })))
    }

    pub(crate) fn dictionary(items: BTreeMap<Cell, Self>) -> Result<Self> {
        Ok(Self::Dictionary(Rc::new(Container { bulk: Bulk::around(items.values())?, items })))
    }

    pub(crate) fn record<const N: usize>(members: [(&str, Self); N]) -> Result<Self> {
        Record::new(members.map(|(name, value)| (name.into(), value)).into()).map(Self::Record)
    }

    /// Refuses to make a value of `bytes`.
    pub(crate) fn check_size(bytes: usize) -> Result<()> {
        match bytes > MAX_VALUE_BYTES {
            true => Err(limit(format!("one value may take at most {} MiB", MAX_VALUE_BYTES >> 20))),
            false => Ok(()),
        }
    }

    fn bulk(&self) -> Bulk {
        let flat = |bytes| Bulk { depth: 0, bytes };
        let inner = match self {
            Self::String(text) => flat(text.len()),
            Self::Bytes(bytes) => flat(bytes.len()),
            Self::Array(array) => array.bulk,
            Self::Record(record) => record.0.bulk,
            Self::Dictionary(dictionary) => dictionary.bulk,
            Self::Function(Function::Closure(closure)) => closure.bulk,
            Self::Stream(stream) => stream.bulk(),
            _ => flat(0),
        };
        Bulk { bytes: inner.bytes + size_of::<Self>(), ..inner }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        self.bulk().bytes
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::UInt(_) => "uint",
            Self::Float(_) => "float",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Time(_) => "time",
            Self::Duration(_) => "duration",
            Self::Regex(_) => "regexp",
            Self::Array(_) => "array",
            Self::Record(_) => "record",
            Self::Dictionary(_) => "dictionary",
            Self::Function(_) => "function",
            Self::Stream(_) => "stream",
        }
    }

    /// The value as a table holds it, if a table can.
    pub(crate) fn to_cell(&self) -> Option<Cell> {
        Some(match self {
            Self::Null => Cell::Null,
            Self::Bool(flag) => Cell::Bool(*flag),
            Self::Int(number) => Cell::Int(*number),
            Self::UInt(number) => Cell::UInt(*number),
            Self::Float(number) => Cell::Float(*number),
            Self::String(text) => Cell::String(text.clone()),
            Self::Time(time) => Cell::Time(*time),
            _ => return None,
        })
    }
}

/// As `display()` prints it.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |items: Vec<String>| items.join(", ");
        match self {
            Self::Null => out.write_str("<null>"),
            Self::Time(time) => write!(out, "{:.9}", trefoil_series::time::instant(*time)),
            Self::Duration(duration) => duration.fmt(out),
            Self::Regex(pattern) => out.write_str(pattern.as_str()),
            Self::Bytes(bytes) => {
                out.write_str("0x")?;
                bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
            }
            Self::Array(array) => {
                write!(out, "[{}]", joined(array.items.iter().map(Self::to_string).collect()))
            }
            Self::Record(record) => {
                let mut members: Vec<_> =
                    record.iter().map(|(name, value)| format!("{name}: {value}")).collect();
                members.sort();
                write!(out, "{{{}}}", joined(members))
            }
            Self::Dictionary(dictionary) if dictionary.items.is_empty() => out.write_str("[:]"),
            Self::Dictionary(dictionary) => {
                let pairs = dictionary.items.iter().map(|(key, value)| format!("{key}: {value}"));
                write!(out, "[{}]", joined(pairs.collect()))
            }
            other => match other.to_cell() {
                Some(cell) => cell.fmt(out),
                None => write!(out, "<{}>", other.type_name()),
            },
        }
    }
}

impl From<Cell> for Value {
    fn from(cell: Cell) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Bool(flag) => Self::Bool(flag),
            Cell::Int(number) => Self::Int(number),
            Cell::UInt(number) => Self::UInt(number),
            Cell::Float(number) => Self::Float(number),
            Cell::String(text) => Self::String(text),
            Cell::Time(time) => Self::Time(time),
        }
    }
}

macro_rules! wrap {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
wrap!(bool => Bool, i64 => Int, i32 => Int, u64 => UInt, f64 => Float);
wrap!(&str => String, String => String, Name => String, Duration => Duration);
wrap!(Record => Record, Stream => Stream, Function => Function);
