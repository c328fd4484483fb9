//! Variables, and the members and methods of the values that they hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::syntax::{Link, USE_MONGOSH};
use crate::code::FAILED_TO_PARSE;
use crate::value::MAX_DOCUMENT_BYTES;
use crate::{Result, Text, Value, bail, doc, ensure, error};

/// As deep as a document that MongoDB stores.
const MAX_LEVELS: usize = 101;

/// The values that a session has named, each with its size. Cheap to clone.
#[derive(Clone, Default)]
pub struct Variables(Option<Arc<BTreeMap<Text, (Value, usize)>>>);

impl Variables {
    /// Sets a variable, which may be as large and as deep as a document.
    pub fn set(&mut self, name: Text, value: Value) -> Result<()> {
        let bytes = value.size();
        check_size(bytes)?;
        let value = doc! { "value": value.or_null() }.encoded_within(MAX_LEVELS)?.get("value");
        Arc::make_mut(self.0.get_or_insert_default()).insert(name, (value, bytes));
        Ok(())
    }

    pub(super) fn get(&self, name: &str) -> Option<(Value, usize)> {
        self.0.as_ref()?.get(name).cloned()
    }
}

fn check_size(bytes: usize) -> Result<()> {
    ensure!(bytes <= MAX_DOCUMENT_BYTES, FAILED_TO_PARSE, "a value may hold at most 16 MiB");
    Ok(())
}

/// Makes one value of what a statement shows, as the end of `db.c.findOne().name` does.
#[derive(Debug, Default, PartialEq)]
pub struct Extraction {
    /// Whether the statement gives an array, and not one value or none.
    is_list: bool,
    members: Vec<Link>,
}

impl Extraction {
    /// Takes the links that follow the command's own off the end of `chain`.
    pub(super) fn split_from(chain: &mut Vec<Link>) -> Self {
        const LISTS: &str =
            "find aggregate distinct getIndexes getCollectionNames getCollectionInfos";
        let calls = |link: &Link, names: &str| {
            link.arguments.is_some() && names.split(' ').any(|name| link.name == name)
        };
        let is_place =
            |link: &&Link| link.arguments.is_none() || calls(link, "getSiblingDB getCollection");
        let place = chain.iter().take_while(is_place).count();
        let methods = chain[place..].iter().take_while(|link| link.arguments.is_some()).count();
        let members = chain.split_off(place + methods);
        let has = |names| chain.iter().any(|link| calls(link, names));
        Self { is_list: has(LISTS) && !has("count size itcount explain"), members }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.members.is_empty()
    }

    /// The value.
    pub fn apply(&self, shown: impl Iterator<Item = Result<Value>>) -> Result<Value> {
        let (mut values, mut bytes) = (Vec::new(), 0);
        for value in shown {
            let value = value?;
            bytes += value.size();
            check_size(bytes)?;
            values.push(value);
        }
        let whole = if self.is_list || values.len() > 1 {
            values.into()
        } else {
            values.pop().unwrap_or(Value::Null)
        };
        self.members.iter().try_fold(whole, |value, link| member(&value, link))
    }
}

pub(super) fn member(value: &Value, link: &Link) -> Result<Value> {
    let name = &*link.name;
    let is_called = link.arguments.is_some();
    ensure!(
        link.arguments.as_ref().is_none_or(Vec::is_empty),
        FAILED_TO_PARSE,
        "the method {name} is not supported with arguments; {USE_MONGOSH}"
    );
    // JavaScript would give `undefined`, and a filter on that would hide the mistake.
    let absent = || error!(FAILED_TO_PARSE, "this {} has no '{name}'", value.type_name());
    Ok(match (value, name, is_called) {
        (Value::Doc(doc), _, false) => doc.get(name).present().ok_or_else(absent)?,
        (Value::Array(items), "length", false) => Value::count(items.len()),
        (Value::String(text), "length", false) => Value::count(text.encode_utf16().count()),
        (Value::Array(items), _, false) => {
            name.parse().ok().and_then(|at: usize| items.get(at).cloned()).ok_or_else(absent)?
        }
        (Value::ObjectId(id), "getTimestamp", true) => {
            Value::Date(id.timestamp().timestamp_millis())
        }
        (Value::ObjectId(id), "toString" | "toHexString", true) => id.to_hex().into(),
        (Value::Date(millis), "getTime", true) => Value::Long(*millis),
        (_, _, false) => return Err(absent()),
        _ => {
            bail!(FAILED_TO_PARSE, "this {} has no method {name}; {USE_MONGOSH}", value.type_name())
        }
    })
}
