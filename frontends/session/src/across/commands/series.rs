//! The commands `writeLines`, `flux` and `influxql`.
//!
//! Both languages push their results, so a query runs to its end and the cursor reads a spool.

use std::io;
use std::sync::Arc;

use trefoil_common::{self as rows, Row};
use trefoil_flux as flux;
use trefoil_mql::code::TYPE_MISMATCH;
use trefoil_mql::{Doc, Error, Options, Reply, Result, Spool, Value, doc, error};
use trefoil_series::{Precision, parse_lines};

use super::Call;
use crate::Session;
use crate::across::bucket::{failure, find};

pub(super) fn write_lines(call: Call<'_>) -> Result<Reply> {
    let lines = call.options.required("lines", Options::any)?;
    let lines: Option<Vec<&str>> = lines.as_list().iter().map(Value::as_str).collect();
    let lines =
        lines.ok_or_else(|| error!(TYPE_MISMATCH, "'lines' is a string or an array of them"))?;
    let precision = call.options.text("precision")?.map(|it| it.parse::<Precision>());
    let precision = precision.transpose().map_err(failure)?.unwrap_or_default();
    let parsed = parse_lines(lines.join("\n").as_bytes(), precision);
    if let Some(first) = parsed.errors.into_iter().next() {
        return Err(failure(first.into()).into());
    }
    let (store, organization) = (call.session.series(), call.options.text("org")?);
    let bucket = store.snapshot().and_then(|it| find(&it, organization.as_deref(), &call.text));
    bucket.and_then(|bucket| store.write(&bucket, &parsed.batch)).map_err(failure)?;
    Ok(call.summary.with("n", Value::count(parsed.batch.len())).into())
}

pub(super) fn flux(mut call: Call<'_>) -> Result<Reply> {
    let examined = Arc::new(flux::Examined::default());
    let mut options = flux::Options::default()
        .push_down(call.options.flag("pushDown")?.unwrap_or(true))
        .count_in(examined.clone());
    if let Some(params) = call.options.doc("params")? {
        options = options.bind(Value::Doc(params).to_neutral()?);
    }
    let mut results = Results::new(&call);
    let outcome = session(&call)?.flux_rows(&call.text, &options, &mut |mut rows| {
        rows.try_for_each(|row| results.push(row))
    });
    let rows = results.finish(outcome)?;
    let counts =
        doc! { "series": Value::count(examined.series()), "rows": Value::count(examined.rows()) };
    call.summary.set("examined", counts);
    Ok(call.cursor(rows))
}

pub(super) fn influxql(call: Call<'_>) -> Result<Reply> {
    let params = call.options.doc("params")?.unwrap_or_default();
    let params = params.iter().map(|(name, given)| Ok(((*name).into(), given.to_neutral()?)));
    let (database, policy) =
        (call.options.text("database")?, call.options.text("retentionPolicy")?);
    let mut results = Results::new(&call);
    let outcome = session(&call)?.influxql_rows(
        &call.text,
        params.collect::<Result<_>>()?,
        (database.as_deref(), policy.as_deref()),
        &mut |row| results.push(Ok(row)),
    );
    let rows = results.finish(outcome)?;
    Ok(call.cursor(rows))
}

fn session(call: &Call<'_>) -> Result<Session> {
    Ok(call.session.in_organization(call.options.text("org")?.as_deref()))
}

/// Takes a query's rows as documents.
struct Results {
    spool: Spool,
    /// Why a row could not be taken. The query hears only that it must stop.
    refusal: Option<Error>,
}

impl Results {
    fn new(call: &Call<'_>) -> Self {
        Self { spool: Spool::new(&call.context), refusal: None }
    }

    fn push(&mut self, row: rows::Result<Row>) -> io::Result<()> {
        self.refusal = row
            .map_err(Error::from)
            .and_then(Doc::from_neutral)
            .and_then(|doc| self.spool.push(doc))
            .err();
        self.refusal.as_ref().map_or(Ok(()), |_| Err(io::ErrorKind::Other.into()))
    }

    fn finish(self, outcome: rows::Result<()>) -> Result<trefoil_mql::Rows> {
        self.refusal.map_or(Ok(()), Err)?;
        outcome?;
        self.spool.finish()
    }
}
