//! The standard library: which names each package has.

mod scalars;
mod tables;

use scalars::{collections, convert, date, json, math, strings};
pub(crate) use tables::rows::{for_each_record, is_true, keep_rows};
use tables::{
    aggregates, columns, experimental, extract, histograms, indicators, joins, pivot, rows,
    selectors, sorting, sources, trends, windows,
};
pub(crate) use tables::{pivot::fields_as_columns, reshaped::Reshaped};

use crate::error::{invalid, unsupported};
use crate::runtime::{Call, Function, Native, Value};
use crate::time::Duration;
use crate::{Result, storage};

/// A list of [`Native`]s: `"name"("parameters") => function,`.
macro_rules! natives {
    ($($name:literal($parameters:literal) => $function:expr,)*) => {
        &[$($crate::runtime::Native::new($name, $parameters, |call| $crate::library::adapt(call, $function)),)*]
    };
}
pub(crate) use natives;

/// Lets each function return its own type.
pub(crate) fn adapt<T: Into<Value>>(
    call: &Call,
    function: impl Fn(&Call) -> Result<T>,
) -> Result<Value> {
    function(call).map(Into::into)
}

pub(crate) struct Package {
    path: &'static str,
    functions: &'static [&'static &'static [Native]],
    constant: fn(&str) -> Option<Value>,
    /// Whether its functions are all refused, because they leave the database.
    reaches_out: bool,
}

const fn functions(
    path: &'static str,
    functions: &'static [&'static &'static [Native]],
) -> Package {
    Package { path, functions, constant: |_| None, reaches_out: false }
}

const fn reaching_out(path: &'static str) -> Package {
    Package { reaches_out: true, ..functions(path, &[]) }
}

static UNIVERSE: Package = Package {
    constant: |name| match name {
        "true" => Some(true.into()),
        "false" => Some(false.into()),
        "inf" => Some(Duration::INFINITE.into()),
        "location" => date::utc(),
        _ => None,
    },
    ..functions(
        "universe",
        &[
            &storage::UNIVERSAL,
            &rows::UNIVERSAL,
            &sorting::UNIVERSAL,
            &columns::UNIVERSAL,
            &aggregates::UNIVERSAL,
            &selectors::UNIVERSAL,
            &windows::UNIVERSAL,
            &convert::UNIVERSAL,
            &pivot::UNIVERSAL,
            &trends::UNIVERSAL,
            &joins::UNIVERSAL,
            &indicators::UNIVERSAL,
            &histograms::UNIVERSAL,
            &extract::UNIVERSAL,
            &collections::UNIVERSAL,
            &date::UNIVERSAL,
        ],
    )
};

static PACKAGES: &[Package] = &[
    functions("array", &[&collections::ARRAY, &sources::ARRAY]),
    functions("bitwise", &[&math::BITWISE]),
    functions("contrib/tomhollingworth/events", &[&trends::EVENTS]),
    functions("csv", &[&sources::CSV]),
    Package { constant: date::constant, ..functions("date", &[&date::DATE]) },
    functions("date/boundaries", &[&date::BOUNDARIES]),
    functions("dict", &[&collections::DICT]),
    functions(
        "experimental",
        &[
            &experimental::EXPERIMENTAL,
            &storage::EXPERIMENTAL,
            &joins::EXPERIMENTAL,
            &date::EXPERIMENTAL,
            // The package repeats these functions of the universe.
            &aggregates::UNIVERSAL,
            &selectors::UNIVERSAL,
            &windows::UNIVERSAL,
            &histograms::UNIVERSAL,
            &indicators::UNIVERSAL,
            &rows::UNIVERSAL,
            &sorting::UNIVERSAL,
        ],
    ),
    functions("experimental/aggregate", &[&experimental::AGGREGATE]),
    functions("experimental/array", &[&collections::ARRAY, &sources::ARRAY, &convert::ARRAY]),
    functions("experimental/bitwise", &[&math::BITWISE]),
    functions("experimental/date/boundaries", &[&date::BOUNDARIES]),
    functions("experimental/json", &[&json::PARSE]),
    functions("experimental/query", &[&storage::QUERY]),
    functions("experimental/record", &[&collections::RECORD]),
    functions("experimental/table", &[&experimental::TABLE]),
    functions("generate", &[&sources::GENERATE]),
    functions(
        "influxdata/influxdb",
        &[&storage::UNIVERSAL, &storage::WIDE_TO, &storage::CARDINALITY],
    ),
    functions("influxdata/influxdb/schema", &[&storage::SCHEMA]),
    functions("influxdata/influxdb/tasks", &[&date::TASKS]),
    functions("influxdata/influxdb/v1", &[&storage::SCHEMA, &storage::DATABASES]),
    functions("interpolate", &[&trends::INTERPOLATE]),
    functions("join", &[&joins::JOIN]),
    functions("json", &[&json::ENCODE]),
    Package { constant: math::constant, ..functions("math", &[&math::UNARY, &math::OTHERS]) },
    functions("regexp", &[&strings::REGEXP]),
    functions("strings", &[&strings::STRINGS]),
    functions("system", &[&date::SYSTEM]),
    Package {
        constant: |name| date::utc().filter(|_| name == "utc"),
        ..functions("timezone", &[&date::TIMEZONE])
    },
    functions("trefoil", &[&crate::foreign::TREFOIL]),
    functions("types", &[&convert::TYPES]),
    reaching_out("experimental/csv"),
    reaching_out("experimental/http"),
    reaching_out("experimental/http/requests"),
    reaching_out("experimental/mqtt"),
    reaching_out("experimental/prometheus"),
    reaching_out("http"),
    reaching_out("http/requests"),
    reaching_out("influxdata/influxdb/sample"),
    reaching_out("kafka"),
    reaching_out("pagerduty"),
    reaching_out("pushbullet"),
    reaching_out("slack"),
    reaching_out("socket"),
    reaching_out("sql"),
];

pub(crate) fn package(path: &str) -> Result<&'static Package> {
    let found = PACKAGES.iter().chain([&UNIVERSE]).find(|package| package.path == path);
    found.ok_or_else(|| unsupported(format!("the package {path:?}")))
}

/// A name that needs no import.
pub(crate) fn universal(name: &str) -> Result<Value> {
    UNIVERSE.find(name).ok_or_else(|| invalid!("undefined identifier {name}"))
}

impl Package {
    fn find(&self, name: &str) -> Option<Value> {
        let native =
            self.functions.iter().flat_map(|list| list.iter()).find(|native| native.name == name);
        native.map(|native| Function::Native(native).into()).or_else(|| (self.constant)(name))
    }

    pub(crate) fn member(&self, name: &str) -> Result<Value> {
        let path = self.path;
        self.find(name).ok_or_else(|| match self.reaches_out {
            true => unsupported(format!("{path}.{name}(), which reaches the network or files,")),
            false => invalid!("the package {path:?} has no member {name} in Trefoil"),
        })
    }
}
