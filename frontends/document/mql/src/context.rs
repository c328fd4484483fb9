//! What all parts of one operation share.

use trefoil_engine::{Error as EngineError, Request, Scope, Transaction};

use crate::collection::Collection;
use crate::expr::{self, Expr};
use crate::{Collation, Doc, Error, Result, code, error};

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
    /// The request, which has the operation's time and memory.
    pub request: Request,
}

impl Context {
    /// A context at the given time, with the simple collation.
    pub(crate) fn new(now: i64, request: Request) -> Self {
        let (collation, variables) = (Collation::SIMPLE, Doc::new());
        Self { collation, now, variables, allow_disk_use: true, request }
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

    /// Evaluates the expressions of a `let` option and makes them variables.
    pub(crate) fn bind(&mut self, definitions: &Doc) -> Result<()> {
        for (name, definition) in definitions.iter() {
            expr::check_variable_name(&name)?;
            let value = Expr::parse(&definition, self)?.evaluate(&Doc::new(), self)?;
            self.define(name, value);
        }
        Ok(())
    }

    /// Defines one variable. Each is boxed in a document, because its value may be missing.
    pub(crate) fn define(&mut self, name: impl Into<crate::Text>, value: crate::Value) {
        self.variables.set(name, crate::doc! { "value": value });
    }

    pub(crate) fn variable(&self, name: &str) -> Option<crate::Value> {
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
