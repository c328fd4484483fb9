//! Typed access to the named options of a command, stage or operator.

use crate::{Doc, Result, Text, Value, bail, code, ensure, error, suggestion};

/// A document of options. Null counts as absent, and errors name the option and its owner.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    owner: &'a str,
    doc: &'a Doc,
}

impl<'a> Options<'a> {
    /// The options of `owner`.
    pub fn new(owner: &'a str, doc: &'a Doc) -> Self {
        Self { owner, doc }
    }

    /// The options of `owner`, which must be a document of the `known` names.
    pub fn of(owner: &'a str, spec: &'a Value, known: &str) -> Result<Self> {
        let Value::Doc(doc) = spec else {
            bail!(code::FAILED_TO_PARSE, "{owner} takes an object, not {}", spec.type_name());
        };
        Self::new(owner, doc).allow(known)
    }

    /// Refuses every option that is not among the space-separated `known` names, or is given twice.
    pub fn allow(self, known: &str) -> Result<Self> {
        self.allow_also(known, |_| false)
    }

    /// Like [`allow`](Self::allow), with a test for further names.
    pub fn allow_also(self, known: &str, also: impl Fn(&str) -> bool) -> Result<Self> {
        let known = || known.split_ascii_whitespace();
        let (owner, mut seen) = (self.owner, 0_u64);
        for name in self.doc.names().filter(|name| !also(name)) {
            let Some(position) = known().position(|known| known == name) else {
                let hint = suggestion(name, known());
                bail!(code::UNKNOWN_FIELD, "BSON field '{owner}.{name}' is an unknown field{hint}")
            };
            let bit = 1_u64.checked_shl(position as u32).unwrap_or(0);
            ensure!(seen & bit == 0, 40413, "BSON field '{owner}.{name}' is given twice");
            seen |= bit;
        }
        Ok(self)
    }

    /// An option of any type, or [`Value::Missing`].
    pub fn get(&self, name: &str) -> Value {
        self.doc.get(name)
    }

    /// An option that must be there, read by one of the other methods.
    pub fn required<T>(&self, name: &str, read: fn(&Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, name)?.ok_or_else(|| {
            error!(
                code::MISSING_FIELD,
                "BSON field '{}.{name}' is missing but required", self.owner
            )
        })
    }

    fn typed<T>(
        &self,
        name: &str,
        wanted: &str,
        read: fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let value = self.doc.get(name);
        if value.is_nullish() {
            return Ok(None);
        }
        let (owner, found) = (self.owner, value.type_name());
        read(&value).map(Some).ok_or_else(|| {
            error!(
                code::TYPE_MISMATCH,
                "BSON field '{owner}.{name}' is the wrong type '{found}', expected {wanted}"
            )
        })
    }

    /// An option of any type, null included.
    pub fn any(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.doc.get(name).present())
    }

    /// A string.
    pub fn text(&self, name: &str) -> Result<Option<Text>> {
        self.typed(name, "a string", |value| match value {
            Value::String(text) => Some(text.clone()),
            _ => None,
        })
    }

    /// A document.
    pub fn doc(&self, name: &str) -> Result<Option<Doc>> {
        self.typed(name, "an object", |value| value.as_doc().cloned())
    }

    /// An array of documents.
    pub fn docs(&self, name: &str) -> Result<Option<Vec<Doc>>> {
        self.typed(name, "an array of objects", |value| {
            value.as_array()?.iter().map(|item| item.as_doc().cloned()).collect()
        })
    }

    /// An array.
    pub fn array(&self, name: &str) -> Result<Option<Vec<Value>>> {
        self.typed(name, "an array", |value| value.as_array().map(<[Value]>::to_vec))
    }

    /// A boolean, or a number that stands for one.
    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.typed(name, "a boolean", |value| {
            (value.is_number() || matches!(value, Value::Bool(_))).then(|| value.is_truthy())
        })
    }

    /// A flag that is off unless given.
    pub fn is_set(&self, name: &str) -> Result<bool> {
        Ok(self.flag(name)?.unwrap_or(false))
    }

    /// The whole part of any number.
    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        self.typed(name, "a number", |value| value.truncated().or(Some(value.as_f64()? as i64)))
    }

    /// A number that is not negative.
    pub fn count(&self, name: &str) -> Result<Option<u64>> {
        let number = self.integer(name)?;
        let valid = number.is_none_or(|number| number >= 0);
        ensure!(valid, code::BAD_VALUE, "BSON field '{}.{name}' must be >= 0", self.owner);
        Ok(number.map(i64::unsigned_abs))
    }

    /// One of a few named alternatives.
    pub fn choice<T: Clone>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(given) = self.text(name)? else { return Ok(None) };
        let chosen = choices.iter().find(|choice| given == choice.0).ok_or_else(|| {
            let names = choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
            error!(code::BAD_VALUE, "'{}.{name}' must be one of {names}, not '{given}'", self.owner)
        })?;
        Ok(Some(chosen.1.clone()))
    }
}
