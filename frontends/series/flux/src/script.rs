//! Runs a script from text to results.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::Value as Json;
use trefoil_series::{Organization, Store};

use crate::error::{bail, invalid};
use crate::runtime::{Context, Frame, FromValue, Function, Name, Stream, Value};
use crate::syntax::{self, Expr, Statement};
use crate::time::Location;
use crate::{Result, Table};

pub(crate) const DEFAULT_RESULT: &str = "_result";

/// How to run a script.
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    pub(crate) now: Option<i64>,
    pub(crate) push_down: bool,
    pub(crate) last_success: Option<i64>,
    external: Json,
    params: Json,
    bound: Option<trefoil_common::Value>,
    pub(crate) examined: Arc<Examined>,
}

/// How much the scripts that share it have read.
#[derive(Debug, Default)]
pub struct Examined {
    series: AtomicU64,
    points: AtomicU64,
    rows: AtomicU64,
}

impl Examined {
    /// The series that buckets have given.
    pub fn series(&self) -> u64 {
        self.series.load(Relaxed)
    }

    /// The points that buckets have given, in whole chunks. Those that storage aggregates are not among them.
    pub fn points(&self) -> u64 {
        self.points.load(Relaxed)
    }

    /// The documents and rows that collections and tables have given.
    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    pub(crate) fn count_series(&self) {
        self.series.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_points(&self, count: usize) {
        self.points.fetch_add(count as u64, Relaxed);
    }

    pub(crate) fn count_row(&self) {
        self.rows.fetch_add(1, Relaxed);
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            now: None,
            push_down: true,
            last_success: None,
            external: Json::Null,
            params: Json::Null,
            bound: None,
            examined: Arc::default(),
        }
    }
}

impl Options {
    /// What `now()` gives, in nanoseconds. By default it is the time of the snapshot.
    pub fn now(self, now: i64) -> Self {
        Self { now: Some(now), ..self }
    }

    /// Statements to run first, as the JSON syntax tree that InfluxDB's clients send as `extern`.
    pub fn external(self, external: Json) -> Self {
        Self { external, ..self }
    }

    /// The members of the record `params`.
    pub fn params(self, params: Json) -> Self {
        Self { params, bound: None, ..self }
    }

    /// The record `params`, with types that JSON lacks, such as times.
    pub fn bind(self, params: trefoil_common::Value) -> Self {
        Self { bound: Some(params), params: Json::Null, ..self }
    }

    /// Adds what the script reads to `examined`.
    pub fn count_in(self, examined: Arc<Examined>) -> Self {
        Self { examined, ..self }
    }

    /// With `false`, filters and aggregates run on rows and not in storage. For checking the latter.
    pub fn push_down(self, push_down: bool) -> Self {
        Self { push_down, ..self }
    }
}

/// Some rows of a result. A long table comes in several, with the same `number`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output<'a> {
    /// The name given to `yield`.
    pub result: &'a str,
    /// The table's number within its result, from 0.
    pub number: usize,
    /// At least one row.
    pub table: Table,
}

impl Output<'_> {
    /// One row as a JSON object: `result`, `table`, and each column under its name.
    pub fn json_row(&self, row: usize) -> serde_json::Map<String, Json> {
        let cells = self
            .table
            .columns
            .iter()
            .map(|column| (column.name().to_owned(), column.get(row).to_json()));
        [("result".into(), self.result.into()), ("table".into(), self.number.into())]
            .into_iter()
            .chain(cells)
            .collect()
    }
}

/// Runs `script` on one snapshot of `store`, and gives its results to `sink` as they are made.
/// What it writes with `to()` is stored at the end, all or nothing.
pub fn run(
    store: &Store,
    organization: &Organization,
    script: &str,
    options: &Options,
    sink: &mut dyn FnMut(Output) -> std::io::Result<()>,
) -> Result<()> {
    let preamble = syntax::preamble(&options.external, &options.params, options.bound.as_ref())?;
    let mut memory = store.request().reservation();
    let statements = syntax::parse(&[&preamble, script], &mut memory)?;
    let context = Context::new(store, organization, options)?;
    let mut frame = Frame::top(&context);
    let mut unnamed = Vec::new();
    for statement in &statements {
        unnamed.extend(execute(&context, &mut frame, statement)?);
    }
    for (name, stream) in results(&context, unnamed)? {
        let mut current = None;
        let mut count = 0;
        stream.for_each_part(&context, &mut |table| {
            if table.is_empty() {
                return Ok(());
            }
            let key = Some(table.key());
            if key != current {
                (current, count) = (key, count + 1);
            }
            Ok(sink(Output { result: &name, number: count - 1, table })?)
        })?;
    }
    for (stream, has_run) in context.effects.take().into_iter().rev() {
        if !has_run.get() {
            stream.for_each_part(&context, &mut |_| Ok(()))?;
        }
    }
    context.writes.take().commit(store)
}

/// Runs one statement, and gives the stream that it leaves unnamed.
pub(crate) fn execute(
    context: &Context,
    frame: &mut Frame,
    statement: &Statement,
) -> Result<Option<Stream>> {
    let value = match statement {
        Statement::Evaluate(expr) => return Ok(Stream::convert(frame.evaluate(expr)?).ok()),
        Statement::Assign(expr) => frame.evaluate(expr)?,
        Statement::Option(name, expr) => {
            let value = frame.evaluate(expr)?;
            set_option(context, name, expr, value.clone())
                .map_err(|error| error.at(expr.position))?;
            value
        }
    };
    context.memory.keep(value.size_bytes())?;
    frame.locals.push(value);
    Ok(None)
}

fn set_option(context: &Context, name: &str, expr: &Expr, value: Value) -> Result<()> {
    match name {
        "now" => match Function::convert(value)?.apply(context, expr.position, [])? {
            Value::Time(now) => context.now.set(now),
            other => bail!("option now must return a time, found {}", other.type_name()),
        },
        "location" => *context.location.borrow_mut() = Location::convert(value)?,
        _ => {}
    }
    Ok(())
}

/// Each `yield`, and a stream that stands alone as `_result`.
fn results(context: &Context, mut unnamed: Vec<Stream>) -> Result<Vec<(Name, Stream)>> {
    let mut results = context.results.take();
    unnamed.retain(|stream| !results.iter().any(|(_, named)| named.is(stream)));
    if unnamed.len() + results.len() > 1 {
        unnamed
            .retain(|stream| !context.effects.borrow().iter().any(|(effect, _)| effect.is(stream)));
    }
    results.extend(unnamed.into_iter().map(|stream| (DEFAULT_RESULT.into(), stream)));
    let mut names = std::collections::BTreeSet::new();
    if let Some((name, _)) = results.iter().find(|(name, _)| !names.insert(name)) {
        bail!(
            "tried to produce more than one result with the name {name:?}; name each with yield()"
        );
    }
    if results.is_empty() && context.effects.borrow().is_empty() {
        return Err(invalid!(
            "this Flux script returns no streaming data. Consider adding a \"yield\" or invoking streaming functions directly, without performing an assignment"
        ));
    }
    Ok(results)
}
