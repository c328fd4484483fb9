//! Running a list of inserts, updates and deletes.
//!
//! Each statement is atomic for one document, and fails alone. Consecutive statements that touch
//! one document each share a transaction, under savepoints, so a bulk write pays for few commits.
//! A statement that touches many documents commits in batches of its own.

mod change;
mod description;
pub(crate) mod output;
mod statement;
mod validation;
mod writer;

use trefoil_engine::{ErrorKind, Scope, Transaction};

pub use self::change::{Change, Returning};
pub use self::statement::Action;
pub(crate) use self::statement::{Settings, Statement};
use self::writer::Writer;
use crate::store::{self, BATCH_BYTES, BATCH_ITEMS};
use crate::{Context, Doc, Error, Receipt, Result, Value, doc};

/// How a list of writes runs.
#[derive(Clone, Copy, Default)]
pub struct WriteOptions<'a> {
    /// Whether the list goes on after a write that fails.
    pub unordered: bool,
    /// Whether the collection's validator is left out, which takes an administrator.
    pub bypass_validation: bool,
    /// Makes the list safe to send again.
    pub receipt: Option<&'a Receipt>,
}

/// What one statement did.
#[derive(Default)]
pub struct Outcome {
    /// Documents inserted, matched or deleted.
    pub count: u64,
    /// Those among the matched that changed.
    pub modified: u64,
    /// The `_id` of a document that an upsert made.
    pub upserted: Option<Value>,
    /// The document that `findAndModify` returns.
    pub value: Option<Doc>,
    /// Why it stopped. A statement on many documents may have changed some before.
    pub error: Option<Error>,
}

impl Outcome {
    /// Fails if the statement did.
    pub fn into_result(mut self) -> Result<Self> {
        self.error.take().map_or(Ok(self), Err)
    }

    fn counting(count: u64) -> Self {
        Self { count, ..Self::default() }
    }

    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.modified += other.modified;
        self.error = other.error;
    }

    /// A fault of the statement becomes its outcome. A failure of the engine ends the command.
    fn catch(result: Result<Self>) -> Result<Self> {
        result.or_else(|error| {
            if error.cause().is_some_and(|cause| cause.kind() != ErrorKind::MemoryLimit) {
                Err(error)
            } else {
                Ok(Self { error: Some(error), ..Self::default() })
            }
        })
    }

    fn to_value(&self) -> Value {
        if self.modified == 0
            && self.upserted.is_none()
            && self.value.is_none()
            && self.error.is_none()
        {
            return Value::count(self.count);
        }
        let (count, modified) = (Value::count(self.count), Value::count(self.modified));
        doc! { "n": count, "m": modified, "u": self.upserted.clone(), "v": self.value.clone(), "e": self.error.as_ref().map(Error::to_doc) }.into()
    }

    fn from_value(value: &Value) -> Self {
        let count = |value: &Value| value.as_integer().map(i64::unsigned_abs);
        Self {
            count: count(value).or_else(|| count(&value.get("n"))).unwrap_or(0),
            modified: count(&value.get("m")).unwrap_or(0),
            upserted: value.get("u").present(),
            value: value.get("v").as_doc().cloned(),
            error: value.get("e").as_doc().map(Error::from_doc),
        }
    }
}

/// The outcome of each statement that ran. An ordered list stops at its first error.
pub(crate) fn run(
    scope: &Scope,
    statements: &[Statement],
    context: Context,
    options: WriteOptions<'_>,
) -> Result<Vec<Outcome>> {
    for statement in statements {
        if let Action::Change(change) = &statement.action {
            change.check()?;
        }
    }
    let WriteOptions { unordered, bypass_validation, receipt } = options;
    // So the time spent waiting for another writer's transaction counts towards `maxTimeMS`.
    let scope = &scope.clone().with_request(context.request.clone());
    let settings = &Settings { context, ordered: !unordered, bypass_validation };
    let mut outcomes: Vec<Outcome> = Vec::with_capacity(statements.len());
    let makes_room = scope.transaction().is_none() && statements.iter().all(Statement::is_delete);
    while let Some(next) = statements.get(outcomes.len()) {
        if next.is_multi() {
            outcomes.push(Outcome::catch(next.run_on_many(scope, settings))?);
        } else {
            let first = outcomes.len();
            let group = |tx: &Transaction| {
                if makes_room {
                    tx.makes_room();
                }
                match receipt {
                    Some(receipt) => {
                        receipt.once(tx, first, Outcome::to_value, Outcome::from_value, || {
                            run_group(tx, &statements[first..], settings)
                        })
                    }
                    None => run_group(tx, &statements[first..], settings),
                }
            };
            let is_alone = statements.len() == 1;
            outcomes.extend(if is_alone {
                scope.write_briefly(group)
            } else {
                scope.write(group)
            }?);
        }
        if settings.ordered && outcomes.last().is_some_and(|outcome| outcome.error.is_some()) {
            break;
        }
    }
    Ok(outcomes)
}

fn run_group(
    tx: &Transaction,
    statements: &[Statement],
    settings: &Settings,
) -> Result<Vec<Outcome>> {
    let size_limit = tx.size_bytes() + BATCH_BYTES;
    let mut outcomes = Vec::new();
    let mut inserter: Option<Writer<'_>> = None;
    let group = statements.iter().take(BATCH_ITEMS).take_while(|statement| !statement.is_multi());
    tx.prefetch(|reads| Statement::announce(group.clone(), tx, reads));
    for statement in group {
        let savepoint = tx.savepoint();
        let outcome = Outcome::catch(statement.run_on_one(tx, settings, &mut inserter))?;
        let failed = outcome.error.is_some();
        outcomes.push(outcome);
        if failed {
            tx.rollback_to(savepoint);
            // The statement may have made the collection.
            inserter = None;
        }
        if failed && settings.ordered || tx.size_bytes() >= size_limit {
            break;
        }
    }
    Ok(outcomes)
}
