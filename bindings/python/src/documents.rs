//! A collection's typed calls and MongoDB's commands, as BSON in and BSON out.

use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyBytes;
use trefoil_engine::{Bytes, Request};
use trefoil_mql::{Action, Change, Doc, Options, Outcome, Reply, Value, WriteOptions, doc};

use crate::columns::Columns;
use crate::failure::{Result, invalid};
use crate::process::Owned;
use crate::scope::Scope;
use crate::work;

/// A batch ends once it is this large.
const BATCH_BYTES: usize = 1 << 20;

fn parse(bson: &[u8]) -> Result<Doc> {
    Ok(Doc::from_bytes(Bytes::copy_from_slice(bson))?)
}

/// The collection's database and name, and the options that all writes of a call share, if any.
type Target<'a> = (&'a str, &'a str, Option<&'a [u8]>);
/// `insert` and a document, or `update` or `delete` and pymongo's description of one.
type Write = (PyBackedStr, PyBackedBytes);
/// The documents dealt with and changed, `{_id}` of one that was upserted, and the report of an error.
type Written = (u64, u64, Option<Vec<u8>>, Option<Vec<u8>>);

fn write(
    scope: &trefoil::Scope,
    target: Target<'_>,
    writes: &[Write],
    ordered: bool,
) -> Result<Vec<Outcome>> {
    let (database, name, shared) = target;
    let mut collection = scope.session().collection(&database.into(), name)?;
    let shared = shared.map(parse).transpose()?.unwrap_or_default();
    let shared = Options::new("write", &shared);
    if let Some(definitions) = shared.doc("let")? {
        collection = collection.with_variables(&definitions)?;
    }
    let bypass_validation = shared.is_set("bypassDocumentValidation")?;
    let action = |(kind, bson): &Write| {
        Ok(match &**kind {
            "insert" => Action::Insert(parse(bson)?),
            "update" => Change::of_update(&parse(bson)?)?.into(),
            "delete" => Change::of_delete(&parse(bson)?)?.into(),
            other => return Err(invalid(format!("a collection has no write {other:?}"))),
        })
    };
    let actions = writes.iter().map(action).collect::<Result<Vec<_>>>()?;
    let options = WriteOptions { unordered: !ordered, bypass_validation, receipt: None };
    Ok(collection.write(actions, options)?)
}

fn written(outcome: Outcome) -> Written {
    match outcome.error {
        // As over the wire, a write that failed halfway counts for nothing.
        Some(error) => (0, 0, None, Some(error.to_doc().without(&["codeName"]).to_vec())),
        None => {
            let upserted = outcome.upserted.map(|id| doc! { "_id": id }.to_vec());
            (outcome.count, outcome.modified, upserted, None)
        }
    }
}

#[pyclass(frozen, module = "trefoildb._native")]
pub(crate) struct Documents(pub(crate) Scope);

#[derive(IntoPyObject)]
enum Answer {
    Reply(Vec<u8>),
    Cursor(Cursor),
}

#[pymethods]
impl Documents {
    /// The first document that matches.
    fn find_one<'py>(
        &self,
        py: Python<'py>,
        database: &str,
        collection: &str,
        filter: &[u8],
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        let found = self.0.run(py, |scope| {
            Ok(scope
                .session()
                .collection(&database.into(), collection)?
                .find_one(parse(filter)?)?)
        })?;
        Ok(found.map(|doc| PyBytes::new(py, &doc.to_bytes())))
    }

    /// Raises if the write fails.
    fn write_one(&self, py: Python<'_>, target: Target<'_>, one: Write) -> Result<Written> {
        let outcome = self.0.run(py, |scope| write(scope, target, &[one], true))?.pop();
        Ok(written(outcome.unwrap_or_default().into_result()?))
    }

    /// The outcome of each write that ran.
    fn write_many(
        &self,
        py: Python<'_>,
        target: Target<'_>,
        writes: Vec<Write>,
        ordered: bool,
    ) -> Result<Vec<Written>> {
        let outcomes = self.0.run(py, |scope| write(scope, target, &writes, ordered))?;
        Ok(outcomes.into_iter().map(written).collect())
    }

    fn command(&self, py: Python<'_>, database: &str, command: &[u8]) -> Result<Answer> {
        self.0.run(py, |scope| {
            Ok(match scope.session().command(&database.into(), &parse(command)?, None)? {
                Reply::Doc(reply) => Answer::Reply(reply.to_vec()),
                Reply::Cursor(cursor) => Answer::Cursor(Cursor {
                    request: cursor.request.clone(),
                    cursor: Owned::new(Mutex::new(cursor)),
                }),
            })
        })
    }
}

#[pyclass(frozen, module = "trefoildb._native")]
pub(crate) struct Cursor {
    request: Request,
    cursor: Owned<Mutex<trefoil_mql::Cursor>>,
}

impl Cursor {
    /// `maxTimeMS` counts only the time spent here, as over the wire.
    fn read<T: Send>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(&mut trefoil_mql::Cursor) -> Result<T> + Send,
    ) -> Result<T> {
        work::run(py, &self.request, |driver| {
            let mut cursor = self.cursor.get()?.lock();
            let _running = self.request.resume(&driver);
            read(&mut cursor)
        })
    }
}

#[pymethods]
impl Cursor {
    /// Up to `most` documents, one after another. It is empty at the end.
    fn batch(&self, py: Python<'_>, most: usize) -> Result<Vec<u8>> {
        self.read(py, |cursor| {
            let mut batch = Vec::new();
            for row in cursor.rows.by_ref().take(most) {
                row?.doc.write_to(&mut batch);
                if batch.len() >= BATCH_BYTES {
                    break;
                }
            }
            Ok(batch)
        })
    }

    /// All that is left, with a column for each top-level field.
    fn columns(&self, py: Python<'_>) -> Result<Columns> {
        self.read(py, |cursor| {
            let mut columns = Columns::default();
            for row in &mut cursor.rows {
                if let trefoil_common::Value::Record(row) = Value::Doc(row?.doc).to_neutral()? {
                    columns.push(row)?;
                }
            }
            Ok(columns)
        })
    }

    /// Of a change stream: an event if one is ready or, after a wait, may be; the resume token; and
    /// whether more can come.
    fn event(&self, py: Python<'_>, wait: Duration) -> Result<(Option<Vec<u8>>, Vec<u8>, bool)> {
        self.read(py, |cursor| {
            let stream = cursor.stream.as_ref().ok_or_else(|| invalid("not a change stream"))?;
            let event = stream.batch(1)?.pop();
            if event.is_none() && stream.is_open() {
                stream.wait(wait)?;
            }
            Ok((event.map(|it| it.to_vec()), stream.resume_token().to_vec(), stream.is_open()))
        })
    }

    /// Of a change stream that has not been read yet.
    fn resume_token(&self, py: Python<'_>) -> Result<Option<Vec<u8>>> {
        self.read(py, |cursor| Ok(cursor.stream.as_ref().map(|it| it.resume_token().to_vec())))
    }
}
