//! MongoDB's commands, as BSON in and BSON out.

use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use trefoil_engine::{Bytes, Request};
use trefoil_mql::{self as mql, CollectionRef, Doc, Reply, Value};

use crate::columns::Columns;
use crate::failure::{Failure, Result, invalid};
use crate::process::Owned;
use crate::scope::Scope;
use crate::work;

/// A batch ends once it is this large.
const BATCH_BYTES: usize = 1 << 20;

fn parse(bson: &[u8]) -> Result<Doc> {
    Ok(Doc::from_bytes(Bytes::copy_from_slice(bson))?)
}

/// The exception for one entry of a reply's `writeErrors`.
#[pyfunction]
pub(crate) fn error_of(report: &[u8]) -> Result<PyErr> {
    Ok(Failure::from(mql::Error::from_doc(&parse(report)?)).into())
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
            let collection =
                CollectionRef::new(scope.session().scope(), &database.into(), collection)?;
            Ok(collection.find_one(&parse(filter)?)?)
        })?;
        Ok(found.map(|doc| PyBytes::new(py, &doc.to_bytes())))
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
