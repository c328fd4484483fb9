//! Library functions, and the typed access that they have to their arguments.

use std::collections::BTreeMap;
use std::rc::Rc;

use trefoil_series::Pattern;

use super::value::{Bulk, Container};
use super::{Context, Function, Name, Record, Stream, Value};
use crate::error::{bail, invalid};
use crate::time::{Duration, Location};
use crate::{Cell, Error, Position, Result};

/// A function written in Rust.
pub(crate) struct Native {
    pub(crate) name: &'static str,
    /// The names of its parameters, between spaces. The first takes piped input if marked `<-`.
    parameters: &'static str,
    run: fn(&Call) -> Result<Value>,
}

impl Native {
    pub(crate) const fn new(
        name: &'static str,
        parameters: &'static str,
        run: fn(&Call) -> Result<Value>,
    ) -> Self {
        Self { name, parameters, run }
    }
}

/// One call of a [`Native`].
pub(crate) struct Call<'a> {
    pub(crate) context: &'a Context,
    pub(crate) name: &'static str,
    pub(crate) position: Position,
    arguments: Vec<(&'a str, Value)>,
}

impl<'a> Call<'a> {
    pub(super) fn run(
        native: &Native,
        context: &'a Context,
        position: Position,
        piped: Option<Value>,
        mut arguments: Vec<(&'a str, Value)>,
    ) -> Result<Value> {
        let mut parameters = native.parameters.trim_start_matches("<-").split(' ');
        if let Some((name, _)) =
            arguments.iter().find(|(name, _)| !parameters.clone().any(|it| it == *name))
        {
            bail!("found unexpected argument {name} in the call of {}()", native.name);
        }
        if let Some(input) = piped {
            let Some(name) = parameters.next().filter(|_| native.parameters.starts_with("<-"))
            else {
                bail!("{}() takes no piped input", native.name);
            };
            arguments.push((name, input));
        }
        (native.run)(&Self { context, name: native.name, position, arguments })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.arguments.iter().any(|(found, _)| *found == name)
    }

    pub(crate) fn optional<T: FromValue>(&self, name: &str) -> Result<Option<T>> {
        let value = self.arguments.iter().find(|(found, _)| *found == name).map(|it| it.1.clone());
        value
            .map(T::convert)
            .transpose()
            .map_err(|error| invalid!("{error} (argument {name} of {})", self.name))
    }

    pub(crate) fn get<T: FromValue>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| {
            invalid!("missing required argument {name} in the call of {}()", self.name)
        })
    }

    pub(crate) fn or<T: FromValue>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// The piped tables.
    pub(crate) fn tables(&self) -> Result<Stream> {
        self.get("tables")
    }

    pub(crate) fn text(&self, name: &str, default: &str) -> Result<Name> {
        Ok(self.optional(name)?.unwrap_or_else(|| default.into()))
    }

    /// A string that must be one of `choices`, by default the first.
    pub(crate) fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let text = self.text(name, choices[0])?;
        let found = choices.iter().copied().find(|choice| **choice == *text);
        found.ok_or_else(|| invalid!("{name} must be one of {choices:?}, not {text:?}"))
    }

    pub(crate) fn column(&self) -> Result<Name> {
        self.text("column", "_value")
    }

    pub(crate) fn columns(&self) -> Result<Vec<Name>> {
        self.or("columns", vec!["_value".into()])
    }

    /// The argument `n`, which must be at least 1.
    pub(crate) fn period_count(&self) -> Result<usize> {
        match self.get("n")? {
            0 => bail!("n must be greater than 0 in {}()", self.name),
            count => Ok(count),
        }
    }

    /// A positive duration in nanoseconds; one second unless given.
    pub(crate) fn unit(&self, name: &str) -> Result<i64> {
        match self.or(name, Duration::SECOND)?.approximate() {
            ..=0 => bail!("{name} must be a positive duration in {}()", self.name),
            unit => Ok(unit),
        }
    }

    /// A time, a duration from now, or seconds since 1970.
    pub(crate) fn time(&self, name: &str) -> Result<i64> {
        match self.get(name)? {
            Value::Time(time) => Ok(time),
            Value::Duration(duration) => Ok(duration.after_time(self.context.now.get())),
            Value::Int(seconds) => Ok(seconds.saturating_mul(trefoil_series::time::SECOND)),
            other => bail!("{name} must be a time or a duration, found {}", other.type_name()),
        }
    }

    pub(crate) fn time_or(&self, name: &str, default: i64) -> Result<i64> {
        if self.has(name) { self.time(name) } else { Ok(default) }
    }

    pub(crate) fn location(&self) -> Result<Location> {
        Ok(self.optional("location")?.unwrap_or_else(|| self.context.location.borrow().clone()))
    }

    /// The bulk of a value that keeps all the arguments.
    pub(super) fn bulk(&self) -> Result<Bulk> {
        Bulk::around(self.arguments.iter().map(|(_, value)| value))
    }
}

/// A Rust type that an argument can be asked to have.
pub(crate) trait FromValue: Sized {
    fn convert(value: Value) -> Result<Self>;
}

fn expected(wanted: &str, found: &Value) -> Error {
    invalid!("expected {wanted} but found {}", found.type_name())
}

macro_rules! unwrap_variant {
    ($($variant:ident => $target:ty, $wanted:literal;)*) => {$(
        impl FromValue for $target {
            fn convert(value: Value) -> Result<Self> {
                match value {
                    Value::$variant(inner) => Ok(inner),
                    other => Err(expected($wanted, &other)),
                }
            }
        }
    )*};
}

unwrap_variant! {
    Bool => bool, "bool";
    Int => i64, "int";
    UInt => u64, "uint";
    Float => f64, "float";
    String => Name, "string";
    Bytes => Rc<[u8]>, "bytes";
    Duration => Duration, "duration";
    Regex => Rc<Pattern>, "regexp";
    Array => Rc<Container<Vec<Value>>>, "array";
    Record => Record, "record";
    Dictionary => Rc<Container<BTreeMap<Cell, Value>>>, "dictionary";
    Function => Function, "function";
    Stream => Stream, "stream";
}

impl FromValue for Value {
    fn convert(value: Value) -> Result<Self> {
        Ok(value)
    }
}

impl FromValue for Cell {
    fn convert(value: Value) -> Result<Self> {
        value.to_cell().ok_or_else(|| expected("a number, string, bool or time", &value))
    }
}

impl FromValue for usize {
    fn convert(value: Value) -> Result<Self> {
        let number = i64::convert(value)?;
        number.try_into().map_err(|_| invalid!("expected a count but found {number}"))
    }
}

impl FromValue for Location {
    fn convert(value: Value) -> Result<Self> {
        let record = Record::convert(value)?;
        let member = |name| record.get(name).cloned().unwrap_or(Value::Null);
        Self::new(&Name::convert(member("zone"))?, Duration::convert(member("offset"))?)
    }
}

/// Null is `None`.
impl<T: FromValue> FromValue for Option<T> {
    fn convert(value: Value) -> Result<Self> {
        (!value.is_null()).then(|| T::convert(value)).transpose()
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn convert(value: Value) -> Result<Self> {
        Rc::<Container<Vec<Value>>>::convert(value)?.items.iter().cloned().map(T::convert).collect()
    }
}
