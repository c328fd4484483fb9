//! What all parts of one operation share.

use std::sync::Arc;

use trefoil_engine::{Error as EngineError, Request, Scope, Transaction};

use crate::collection::Collection;
use crate::expr::{self, Expr};
use crate::tally::{NODE_BYTES, Tally};
use crate::value::memory::ALLOCATION_BYTES;
use crate::{Collation, Doc, Error, Result, Text, Value, code, error};

/// The setting of one operation. Cloning is cheap.
#[derive(Clone)]
pub struct Context {
    /// How strings compare.
    pub(crate) collation: Collation,
    /// `$$NOW`, in milliseconds since 1970.
    pub(crate) now: i64,
    /// The values of `let` variables. Parsing puts them into expressions as constants.
    pub(crate) variables: Doc,
    /// Whether a sort or group may spill to disk.
    pub(crate) allow_disk_use: bool,
    /// Whether expressions must fail where they would unfolded, and nowhere else.
    pub(crate) fails_as_written: bool,
    /// The request, which has the operation's time and memory.
    pub request: Request,
    /// What has been parsed in it. Absent until something is.
    pub(crate) tally: Option<Arc<Tally>>,
}

impl Context {
    /// A context at the given time, with the simple collation.
    pub(crate) fn new(now: i64, request: Request) -> Self {
        let (collation, variables) = (Collation::SIMPLE, Doc::new());
        Self {
            collation,
            now,
            variables,
            allow_disk_use: true,
            fails_as_written: false,
            request,
            tally: None,
        }
    }

    /// The setting of a statement that runs in `scope` now.
    pub(crate) fn of(scope: &Scope) -> Self {
        let now = scope.transaction().map_or_else(|| scope.engine().now(), Transaction::now);
        Self::new(now.millis(), scope.request().clone())
    }

    /// With the collation of `spec` or, if that is empty, of the collection.
    pub(crate) fn collated(self, spec: &Doc, collection: Option<&Collection>) -> Result<Self> {
        let collation = match spec.non_empty() {
            Some(spec) => Collation::parse(spec)?,
            None => collection.map(|it| it.definition.collation.clone()).unwrap_or_default(),
        };
        Ok(Self { collation, ..self })
    }

    /// The context in which to parse one part of a statement. That part is counted while a clone of this lives.
    pub(crate) fn for_part(&self) -> Self {
        let tally = Tally::within(self.tally.as_deref(), &self.request);
        Self { tally: Some(Arc::new(tally)), ..self.clone() }
    }

    /// Counts memory of the [part](Self::for_part) that is being parsed or planned.
    pub(crate) fn count(&self, bytes: usize) -> Result<()> {
        self.tally.as_ref().map_or(Ok(()), |tally| tally.add(bytes))
    }

    /// Counts a node that is made of a field: its path, and its value as far as that is decoded.
    pub(crate) fn count_field(&self, path: &str, value: &Value) -> Result<()> {
        let parts = 1 + path.bytes().filter(|&byte| byte == b'.').count();
        self.count(NODE_BYTES + 2 * (parts.max(4) * size_of::<Text>() + ALLOCATION_BYTES))?;
        self.count_array(value)
    }

    /// Counts the elements of `value`, if it is an array. Strings and documents stay in their message.
    pub(crate) fn count_array(&self, value: &Value) -> Result<()> {
        let Value::Array(items) = value else { return Ok(()) };
        self.count(value.shallow_memory())?;
        items.iter().try_for_each(|item| self.count_array(item))
    }

    /// Evaluates the expressions of a `let` option and makes them variables.
    pub(crate) fn bind(&mut self, definitions: &Doc) -> Result<()> {
        *self = self.for_part();
        for (name, definition) in definitions.iter() {
            expr::check_variable_name(&name)?;
            let value = Expr::parse(&definition, self)?.evaluate(&Doc::new(), self)?;
            self.count(NODE_BYTES + value.memory())?;
            self.define(name, value);
        }
        Ok(())
    }

    /// Defines one variable. Each is boxed in a document, because its value may be missing.
    pub(crate) fn define(&mut self, name: impl Into<Text>, value: Value) {
        self.variables.set(name, crate::doc! { "value": value });
    }

    pub(crate) fn variable(&self, name: &str) -> Option<Value> {
        Some(self.variables.get(name).present()?.get("value"))
    }

    /// Fails once the request should stop. Every long loop calls this.
    #[inline]
    pub fn step(&self) -> Result<()> {
        Ok(self.request.step()?)
    }
}

/// Work that could have spilled runs out of memory only if it was told not to, which has a code of its own.
pub(crate) fn without_disk(cause: EngineError) -> Error {
    match cause {
        EngineError::MemoryLimit { limit_bytes } => error!(
            code::NO_DISK_USE_ALLOWED,
            "a sort or group exceeded its memory limit of {limit_bytes} bytes, and allowDiskUse is false"
        ),
        other => other.into(),
    }
}
