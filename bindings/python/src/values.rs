//! Python's values, from and to those that pass between the models.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use trefoil_common::{Row, Value};
use trefoil_mql::value::MAX_DEPTH;

use crate::failure::{Result, invalid};

/// Calls a function of `trefoildb._values`, which knows the types that are written in Python.
pub(crate) fn helper<'py>(
    py: Python<'py>,
    name: &Bound<'py, PyString>,
    argument: impl IntoPyObject<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let module =
        MODULE.get_or_try_init(py, || py.import("trefoildb._values").map(Bound::unbind))?;
    module.bind(py).call_method1(name, (argument,))
}

pub(crate) fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Int(number) => number.into_bound_py_any(py),
        Value::UInt(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Text(text) => (**text).into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::Decimal(text) => helper(py, intern!(py, "Decimal"), &**text),
        Value::Time(time) => helper(py, intern!(py, "time_of"), time),
        Value::Uuid(id) => helper(py, intern!(py, "uuid_of"), id),
        Value::ObjectId(id) => helper(py, intern!(py, "ObjectId"), id),
        Value::List(items) => {
            let items = items.iter().map(|item| to_python(py, item));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Record(members) => {
            let dict = PyDict::new(py);
            for (name, value) in members {
                dict.set_item(&**name, to_python(py, value)?)?;
            }
            Ok(dict.into_any())
        }
    }
}

pub(crate) fn from_python(given: &Bound<'_, PyAny>) -> Result<Value> {
    convert(given, MAX_DEPTH)
}

/// A mapping with text keys. `what` names it in messages.
pub(crate) fn record(what: &str, given: &Bound<'_, PyAny>) -> Result<Row> {
    match from_python(given).map_err(|failure| failure.at(what))? {
        Value::Null => Ok(Row::new()),
        Value::Record(members) => Ok(members),
        _ => Err(invalid(format!("{what} must be a mapping with strings for keys"))),
    }
}

fn convert(given: &Bound<'_, PyAny>, levels: usize) -> Result<Value> {
    let py = given.py();
    let deeper = levels.checked_sub(1);
    let deeper = deeper.ok_or_else(|| invalid(format!("a value nests over {MAX_DEPTH} levels")))?;
    let part = |part: Bound<'_, PyAny>| convert(&part, deeper);
    Ok(if given.is_none() {
        Value::Null
    } else if let Ok(text) = given.cast::<PyString>() {
        Value::Text(text.to_str().map_err(invalid)?.into())
    } else if let Ok(number) = given.cast::<PyFloat>() {
        Value::Float(number.value())
    } else if let Ok(flag) = given.cast::<PyBool>() {
        Value::Bool(flag.is_true())
    } else if given.is_instance_of::<PyInt>() {
        match given.extract() {
            Ok(number) => Value::Int(number),
            Err(_) => Value::Decimal(given.str()?.to_str()?.into()),
        }
    } else if let Ok(bytes) = given.cast_exact::<PyBytes>() {
        Value::Bytes(bytes.as_bytes().into())
    } else if given.is_instance_of::<PyList>() || given.is_instance_of::<PyTuple>() {
        Value::List(given.try_iter()?.map(|item| part(item?)).collect::<Result<_>>()?)
    } else if let Ok(dict) = given.cast::<PyDict>() {
        // A copy, since converting a member may run code that changes the dictionary.
        let items: Vec<_> = dict.iter().collect();
        let pairs = items.into_iter().map(|(key, value)| Ok((part(key)?, part(value)?)));
        mapping(pairs.collect::<Result<_>>()?)
    } else {
        let (kind, plain): (String, Bound<'_, PyAny>) =
            helper(py, intern!(py, "simplify"), given)?.extract()?;
        match &*kind {
            "time" => Value::Time(plain.extract()?),
            "decimal" => Value::Decimal(plain.extract::<String>()?.into()),
            "uuid" => Value::Uuid(plain.extract()?),
            "object id" => Value::ObjectId(plain.extract()?),
            "plain" => part(plain)?,
            _ => return Err(invalid(format!("Trefoil has no type for {plain}"))),
        }
    })
}

/// A record if every key is text, and otherwise a list of pairs.
fn mapping(pairs: Vec<(Value, Value)>) -> Value {
    if pairs.iter().all(|(key, _)| matches!(key, Value::Text(_))) {
        Value::Record(pairs.into_iter().map(|(key, value)| (key.to_text(), value)).collect())
    } else {
        Value::List(pairs.into_iter().map(|(key, value)| Value::List(vec![key, value])).collect())
    }
}

/// One column of a data frame.
#[derive(FromPyObject)]
pub(crate) struct FrameColumn<'py> {
    name: String,
    cells: Vec<Bound<'py, PyAny>>,
    /// If the cells are times, the nanoseconds in their unit.
    time_unit: Option<i64>,
    is_unsigned: bool,
}

/// The rows of a frame, whose columns are equally long. Messages number them from `first`.
pub(crate) fn frame_rows(columns: Vec<FrameColumn<'_>>, first: usize) -> Result<Vec<Row>> {
    let length = columns.first().map_or(0, |column| column.cells.len());
    let mut rows = Vec::from_iter((0..length).map(|_| Row::with_capacity(columns.len())));
    for FrameColumn { name, cells, time_unit, is_unsigned } in columns {
        let name = trefoil_common::Name::from(name);
        for ((row, cell), number) in rows.iter_mut().zip(cells).zip(first..) {
            let value = match time_unit {
                _ if cell.is_none() => Ok(Value::Null),
                Some(unit) => Ok(Value::Time(cell.extract::<i128>()? * i128::from(unit))),
                None if is_unsigned => Ok(Value::UInt(cell.extract()?)),
                None => from_python(&cell),
            };
            let place = format_args!("row {number}, column {name:?}");
            row.push((name.clone(), value.map_err(|failure| failure.at(place))?));
        }
    }
    Ok(rows)
}
