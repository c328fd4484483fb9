//! The results of CQL, Flux and InfluxQL.

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use trefoil_common::{Name, Value};
use trefoil_engine::Request;
use trefoil_session::wide::Type;

use crate::columns::Columns;
use crate::failure::Result;
use crate::process::Owned;
use crate::values::to_python;
use crate::{wide, work};

#[pyclass(frozen, module = "trefoildb._native")]
pub(crate) struct Rows {
    rows: Owned<Mutex<trefoil_common::Rows>>,
    /// What the rows are computed for.
    request: Request,
    /// Only CQL knows its columns beforehand.
    heading: Vec<(Name, Type)>,
}

impl Rows {
    pub(crate) fn new(
        scope: &trefoil::Scope,
        rows: trefoil_common::Rows,
        heading: Vec<(Name, Type)>,
    ) -> Self {
        let request = scope.session().scope().request().clone();
        Self { rows: Owned::new(Mutex::new(rows)), request, heading }
    }

    fn read<T: Send>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(&mut trefoil_common::Rows) -> Result<T> + Send,
    ) -> Result<T> {
        work::run(py, &self.request, |driver| {
            let mut rows = self.rows.get()?.lock();
            let _running = self.request.resume(&driver);
            read(&mut rows)
        })
    }
}

/// A cell, with the Python objects that were made for it.
struct Made<'py> {
    name: Name,
    value: Value,
    key: Bound<'py, PyString>,
    object: Bound<'py, PyAny>,
}

#[pymethods]
impl Rows {
    /// Up to `most` rows. It is empty at the end.
    fn batch<'py>(&self, py: Python<'py>, most: usize) -> Result<Vec<Bound<'py, PyDict>>> {
        let rows: Vec<_> =
            self.read(py, |rows| Ok(rows.take(most).collect::<Result<_, _>>()?))?;
        // Names, tags and bounds mostly repeat the row above, whose objects are then shared.
        let mut above: Vec<Made<'py>> = Vec::new();
        let dict_of = |row: trefoil_common::Row| {
            let (dict, mut earlier) = (PyDict::new(py), std::mem::take(&mut above).into_iter());
            for (position, (name, value)) in row.into_iter().enumerate() {
                let earlier = earlier.next().filter(|made| made.name == name);
                let can_share = matches!(value, Value::Text(_) | Value::Time(_));
                let object = match (&earlier, self.heading.get(position)) {
                    (Some(made), _) if can_share && made.value == value => made.object.clone(),
                    (_, Some((_, ty))) => wide::typed(py, ty, &value)?,
                    (_, None) => to_python(py, &value)?,
                };
                let key = earlier.map_or_else(|| PyString::new(py, &name), |made| made.key);
                dict.set_item(&key, &object)?;
                above.push(Made { name, value, key, object });
            }
            Ok(dict)
        };
        rows.into_iter().map(dict_of).collect()
    }

    /// All that is left.
    fn columns(&self, py: Python<'_>) -> Result<Columns> {
        self.read(py, |rows| {
            let mut columns = Columns::default();
            for (name, ty) in &self.heading {
                columns.declare(name.clone(), ty)?;
            }
            for row in rows {
                self.request.step()?;
                columns.push(row?)?;
            }
            Ok(columns)
        })
    }
}
