//! CQL, and typed calls on a table.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PySet, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use trefoil_common::{Row, Value};
use trefoil_session::wide::call::{Action, Call, Operator};
use trefoil_session::wide::names::quote_name;
use trefoil_session::wide::{
    Outcome, Param, Prepared, Request, Spec, Type, from_neutral, neutral_rows,
};
use trefoil_session::{Session, overwrites};

use crate::failure::{Failure, Result, invalid};
use crate::overwrites::{self as frames, Found};
use crate::rows::Rows;
use crate::scope::Scope;
use crate::values::{FrameColumn, frame_rows, from_python, helper, to_python};

#[pyclass(frozen, module = "trefoildb._native")]
pub(crate) struct Wide(pub(crate) Scope);

#[pymethods]
impl Wide {
    /// With values, one statement; without, a script. The rows are those of its last statement.
    fn cql(&self, py: Python<'_>, text: &str, values: &Bound<'_, PyAny>) -> Result<Rows> {
        let values = from_python(values)?;
        self.0.run(py, |scope| {
            let (session, mut last) = (scope.session(), Outcome::Done);
            if values == Value::Null {
                session.run_cql_script(text, |outcome| {
                    last = outcome;
                    Ok::<_, Failure>(())
                })?;
            } else {
                last = execute(session, &*session.cql_statement(text, true)?, &values)?;
            }
            Ok(rows_of(scope, last))
        })
    }

    fn call(&self, py: Python<'_>, call: TableCall, values: &Bound<'_, PyAny>) -> Result<Rows> {
        let values = from_python(values)?;
        self.0.run(py, |scope| {
            Ok(rows_of(scope, execute(scope.session(), &*call.plan(scope.session())?, &values)?))
        })
    }

    /// Makes a call with each row of a frame, and then `ttl`, for its values, all or none.
    fn call_for_each(
        &self,
        py: Python<'_>,
        call: TableCall,
        ttl: Option<i64>,
        columns: Vec<FrameColumn<'_>>,
        first: usize,
    ) -> Result<()> {
        let values = |row| Value::List(cells_of(row).chain(ttl.map(Value::Int)).collect());
        let rows = Vec::from_iter(frame_rows(columns, first)?.into_iter().map(values));
        self.0.run(py, |scope| {
            let statement = call.plan(scope.session())?;
            scope.session().atomically(|session| {
                rows.iter().zip(first..).try_for_each(|(row, number)| {
                    let outcome = execute(session, &statement, row).map(drop);
                    outcome.map_err(|failure| failure.at(format_args!("row {number}")))
                })
            })
        })
    }

    /// Each of `parts` has the columns of `table` that `names` lists.
    fn first_overwrite(
        &self,
        table: &str,
        names: Vec<String>,
        parts: &Bound<'_, PyAny>,
    ) -> Result<Option<Found>> {
        let table = self.0.run(parts.py(), |scope| Ok(scope.session().table(table)?))?;
        let columns = names.iter().map(|name| Ok(&table.columns[table.position(name)?]));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let mut seen = overwrites::Rows::new(self.0.request()?, &columns);
        let encode = |row| {
            let cells = cells_of(row).zip(&columns);
            let encoded = cells.map(|(cell, column)| {
                from_neutral(&column.ty, &cell)
                    .map_err(|cause| Failure::from(cause).at(&column.name))
            });
            encoded.collect::<Result<Vec<_>>>()
        };
        let bad = frames::until_bad(parts, encode, |number, cells| seen.add(number, &cells))?;
        frames::found(parts.py().detach(|| seen.first_overwrite()), bad)
    }

    /// A table's name as CQL spells it, and the columns of its primary key.
    fn describe(&self, py: Python<'_>, name: &str) -> Result<(String, Vec<String>)> {
        self.0.run(py, |scope| {
            let table = scope.session().table(name)?;
            let name = format!("{}.{}", quote_name(&table.keyspace), quote_name(&table.name));
            Ok((name, table.primary_key().iter().map(|column| column.name.clone()).collect()))
        })
    }
}

/// The table, the verb, the columns of a new row or those of the key that are given, and whether a TTL is.
#[derive(FromPyObject)]
struct TableCall(String, String, Vec<String>, bool);

impl TableCall {
    fn plan(self, session: &Session) -> Result<Arc<Prepared>> {
        let Self(table, verb, columns, has_ttl) = self;
        let (action, key) = match &*verb {
            "insert" => (Action::Insert(columns), Vec::new()),
            "insert_new" => (Action::InsertNew(columns), Vec::new()),
            "read" => (Action::Read(Vec::new()), columns),
            "delete" => (Action::Delete, columns),
            other => return Err(invalid(format!("a table has no call {other:?}"))),
        };
        let call = Call::new(&session.table(&table)?, action).using(has_ttl, false);
        Ok(session.plan_call(key.iter().fold(call, |call, it| call.test(it, Operator::Equal)))?)
    }
}

fn rows_of(scope: &trefoil::Scope, outcome: Outcome) -> Rows {
    let columns = if let Outcome::Rows(rows) = &outcome { &rows.columns()[..] } else { &[] };
    let heading = columns.iter().map(|it| (it.name.as_str().into(), it.ty.clone())).collect();
    Rows::new(scope, neutral_rows(outcome), heading)
}

/// CQL has no unsigned type, and a decimal fits whichever type has room for it.
fn cells_of(row: Row) -> impl Iterator<Item = Value> {
    row.into_iter().map(|(_, value)| match value {
        Value::UInt(number) => Value::Decimal(number.to_string().into()),
        other => other,
    })
}

fn execute(session: &Session, statement: &Prepared, values: &Value) -> Result<Outcome> {
    let shape = statement.shape(session.scope())?;
    let markers = &shape.markers;
    let ordered: Vec<&Value> = match values {
        Value::List(values) => values.iter().collect(),
        Value::Record(named) => {
            let is_unknown = |name: &&str| markers.iter().all(|marker| marker.name != *name);
            if let Some(name) = named.iter().map(|(name, _)| &**name).find(is_unknown) {
                return Err(invalid(format!("the statement has no bind marker {name:?}")));
            }
            let value = |marker: &Spec| {
                let found = named.iter().find(|(name, _)| **name == marker.name);
                found
                    .map(|it| &it.1)
                    .ok_or_else(|| invalid(format!("{} has no value", marker.name)))
            };
            markers.iter().map(value).collect::<Result<_>>()?
        }
        other => {
            Err(invalid(format!("params is a sequence or a mapping, not {}", other.type_name())))?
        }
    };
    let (wanted, given) = (markers.len(), ordered.len());
    if wanted != given {
        return Err(invalid(format!(
            "the statement has {wanted} bind markers, but got {given} values"
        )));
    }
    let param = |(marker, value): (&Spec, &Value)| match from_neutral(&marker.ty, value) {
        Ok(encoded) => Ok(encoded.map_or(Param::Null, Param::Value)),
        Err(cause) => Err(Failure::from(cause).at(&marker.name)),
    };
    let params = markers.iter().zip(ordered).map(param).collect::<Result<_>>()?;
    Ok(session.run_cql(statement, &Request { params, shape: Some(shape), ..Request::default() })?)
}

/// Like [`to_python`], with the sets, tuples, maps, dates and integers that only the column's type tells.
pub(crate) fn typed<'py>(py: Python<'py>, ty: &Type, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    let part = |position, item| match ty.part(position) {
        Some(ty) => typed(py, ty, item),
        None => to_python(py, item),
    };
    match (ty, value) {
        (Type::Date, Value::Time(time)) => helper(py, intern!(py, "date_of"), time),
        (Type::Inet, Value::Text(text)) => helper(py, intern!(py, "address_of"), &**text),
        (Type::VarInt, Value::Decimal(text)) => helper(py, intern!(py, "integer_of"), &**text),
        (Type::Map(key, _), Value::List(pairs)) => {
            let pairs = pairs.iter().filter_map(|pair| match pair {
                Value::List(pair) => pair.first().zip(pair.last()),
                _ => None,
            });
            let pairs = pairs.map(|(key, value)| Ok((part(0, key)?, part(1, value)?)));
            let pairs = pairs.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)?;
            // Any other key may not be hashable.
            if key.is_native() {
                PyDict::from_sequence(&pairs).map(Bound::into_any)
            } else {
                Ok(pairs)
            }
        }
        (_, Value::List(items)) => {
            let items = items.iter().enumerate().map(|(position, item)| part(position, item));
            let items = items.collect::<PyResult<Vec<_>>>()?;
            match ty {
                Type::Set(member) if member.is_native() => {
                    PySet::new(py, items).map(Bound::into_any)
                }
                Type::Tuple(_) => PyTuple::new(py, items).map(Bound::into_any),
                _ => items.into_bound_py_any(py),
            }
        }
        (_, Value::Record(members)) => {
            let dict = PyDict::new(py);
            for (position, (name, member)) in members.iter().enumerate() {
                let position = if matches!(ty, Type::Map(..)) { 1 } else { position };
                dict.set_item(&**name, part(position, member)?)?;
            }
            Ok(dict.into_any())
        }
        _ => to_python(py, value),
    }
}
