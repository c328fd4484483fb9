//! The change feed. Each change is a model, a name, an operation and a dictionary of details.

use std::time::Duration;

use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use trefoil_common::{Row, Value};
use trefoil_mql::doc;
use trefoil_session::changes::wide::{ColumnValue, Edit, RowBound, TableChange, TableOperation};
use trefoil_session::changes::{self, Change, documents, series};
use trefoil_session::series::model::{FieldValue, TimeRange};
use trefoil_session::wide::to_neutral;

use crate::failure::Result;
use crate::process::Owned;
use crate::values::to_python;
use crate::wide;

type Described<'py> = (&'static str, String, &'static str, Bound<'py, PyAny>);
/// Its position, its time in nanoseconds, and its changes.
type Commit<'py> = (String, i64, Vec<Described<'py>>);

#[pyclass(frozen, module = "trefoildb._native")]
pub(crate) struct Changes(Owned<Mutex<changes::Changes>>);

impl Changes {
    pub(crate) fn new(reader: changes::Changes) -> Self {
        Self(Owned::new(Mutex::new(reader)))
    }
}

#[pymethods]
impl Changes {
    fn position(&self, py: Python<'_>) -> Result<String> {
        py.detach(|| Ok(self.0.get()?.lock().position().to_string()))
    }

    fn next_within<'py>(&self, py: Python<'py>, limit: Duration) -> Result<Option<Commit<'py>>> {
        let next = py.detach(|| {
            Ok::<_, crate::failure::Failure>(self.0.get()?.lock().next_within(limit)?)
        })?;
        let Some((position, changes)) = next else { return Ok(None) };
        let changes = changes.into_iter().map(|change| match change {
            Change::Documents(change) => of_documents(py, change),
            Change::Series(change) => of_series(py, change),
            Change::Wide(change) => of_table(py, change),
        });
        Ok(Some((position.to_string(), position.time().nanos(), changes.collect::<Result<_>>()?)))
    }
}

/// The details are BSON.
fn of_documents(py: Python<'_>, change: documents::Change) -> Result<Described<'_>> {
    use documents::Operation;
    let (operation, details) = match change.operation {
        Operation::Insert(document) => ("insert", doc! { "document": document }),
        Operation::Replace(document) => ("replace", doc! { "document": document }),
        Operation::Update(id, description) => {
            ("update", doc! { "_id": id }.iter().chain(description.iter()).collect())
        }
        Operation::Delete(id) => ("delete", doc! { "_id": id }),
        Operation::Expire(id) => ("expire", doc! { "_id": id }),
        Operation::Rename(database, name) => {
            ("rename", doc! { "to": format!("{database}.{name}") })
        }
        Operation::Drop => ("drop", doc! {}),
        Operation::DropDatabase => ("drop_database", doc! {}),
    };
    let database = change.database;
    let name = change.collection.map_or(database.to_string(), |it| format!("{database}.{it}"));
    Ok(("documents", name, operation, details.to_vec().into_bound_py_any(py)?))
}

fn of_series(py: Python<'_>, change: series::Change) -> Result<Described<'_>> {
    use series::Operation;
    let text = |text: &str| Value::Text(text.into());
    let mut details: Row = vec![("organization".into(), text(&change.organization))];
    let mut add = |name: &str, value| details.push((name.into(), value));
    let mut add_range = |range: TimeRange| {
        add("start", Value::Int(range.start));
        add("stop", Value::Int(range.stop));
    };
    let operation = match change.operation {
        Operation::Write(written) => {
            add("points", Value::List(written.points()?.into_iter().map(point).collect()));
            "write"
        }
        Operation::Delete(range, predicate) => {
            add_range(range);
            add("predicate", text(&predicate.to_string()));
            "delete"
        }
        Operation::Expire(range) => {
            add_range(range);
            "expire"
        }
        Operation::Rename(name) => {
            add("to", text(&name));
            "rename"
        }
        Operation::Drop => "drop",
    };
    Ok(("series", change.bucket, operation, to_python(py, &Value::Record(details))?))
}

/// In the form that a bucket takes. The time stays in nanoseconds, which a datetime cannot hold.
fn point(point: series::WrittenPoint) -> Value {
    let tags = point.series.tags().map(|(key, value)| (key.into(), Value::Text(value.into())));
    let field = |(name, value): (String, FieldValue)| {
        let value = match value {
            FieldValue::Float(number) => Value::Float(number),
            FieldValue::Integer(number) => Value::Int(number),
            FieldValue::Unsigned(number) => Value::UInt(number),
            FieldValue::Boolean(flag) => Value::Bool(flag),
            FieldValue::String(text) => Value::Text(text),
        };
        (name.into(), value)
    };
    Value::Record(vec![
        ("measurement".into(), Value::Text(point.series.measurement().into())),
        ("tags".into(), Value::Record(tags.collect())),
        ("fields".into(), Value::Record(point.fields.into_iter().map(field).collect())),
        ("time".into(), Value::Int(point.time)),
    ])
}

fn of_table(py: Python<'_>, change: TableChange) -> Result<Described<'_>> {
    let details = PyDict::new(py);
    let add_row = |key: &[ColumnValue], edits: &[Edit]| -> Result<()> {
        details.set_item("key", cells(py, key)?)?;
        let edits = edits.iter().map(|it| edit(py, it)).collect::<Result<Vec<_>>>()?;
        Ok(details.set_item("edits", edits)?)
    };
    let bound = |it: &RowBound| cells(py, &it.prefix).map(|prefix| (prefix, it.is_inclusive));
    let operation = match &change.operation {
        TableOperation::Write { key, edits, timestamp, ttl, .. } => {
            add_row(key, edits)?;
            details.set_item("timestamp", timestamp)?;
            details.set_item("ttl", ttl)?;
            "write"
        }
        TableOperation::Delete { partition, start, end, timestamp, .. } => {
            details.set_item("partition", cells(py, partition)?)?;
            details.set_item("start", bound(start)?)?;
            details.set_item("end", bound(end)?)?;
            details.set_item("timestamp", timestamp)?;
            "delete"
        }
        TableOperation::Expire { key, edits, .. } => add_row(key, edits).map(|()| "expire")?,
        TableOperation::Truncate => "truncate",
        TableOperation::Drop => "drop",
        other => return Err(unknown(other)),
    };
    Ok(("wide", format!("{}.{}", change.keyspace, change.table), operation, details.into_any()))
}

/// A tuple of what was done, to which column, and with which values.
fn edit<'py>(py: Python<'py>, edit: &Edit) -> Result<Bound<'py, PyAny>> {
    let (name, value) = match edit {
        Edit::Exist => return Ok(("exist",).into_bound_py_any(py)?),
        Edit::Delete(column) => return Ok(("delete", column).into_bound_py_any(py)?),
        Edit::Put(key, value) => {
            let parts = ("put", key.column(), cell(py, key)?, cell(py, value)?);
            return Ok(parts.into_bound_py_any(py)?);
        }
        Edit::Set(value) => ("set", value),
        Edit::Increment(value) => ("increment", value),
        Edit::Add(value) => ("add", value),
        Edit::Remove(value) => ("remove", value),
        Edit::Append(value) => ("append", value),
        Edit::Prepend(value) => ("prepend", value),
        other => return Err(unknown(other)),
    };
    Ok((name, value.column(), cell(py, value)?).into_bound_py_any(py)?)
}

fn unknown(change: impl std::fmt::Debug) -> crate::failure::Failure {
    crate::failure::invalid(format!("this change has no form in Python: {change:?}"))
}

fn cell<'py>(py: Python<'py>, cell: &ColumnValue) -> Result<Bound<'py, PyAny>> {
    let (ty, value) = cell.raw();
    Ok(wide::typed(py, ty, &to_neutral(ty, Some(value))?)?)
}

fn cells<'py>(py: Python<'py>, cells: &[ColumnValue]) -> Result<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for value in cells {
        dict.set_item(value.column(), cell(py, value)?)?;
    }
    Ok(dict)
}
