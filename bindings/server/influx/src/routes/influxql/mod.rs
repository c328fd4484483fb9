//! `/query`: InfluxQL, as InfluxDB 1 serves it.

mod csv;
mod json;
mod live;

use std::collections::HashMap;
use std::io;

use http::StatusCode;
use trefoil_net::Underway;
use trefoil_session::parsed;
use trefoil_session::series::influxql::{self, Context, Error, Parameters, Sink, Statement};

use crate::error::{ApiError, Result};
use crate::reply::{JSON, Reply};
use crate::request::Request;

const FORM_FIELDS: [&str; 7] = ["q", "params", "epoch", "db", "rp", "chunked", "chunk_size"];
const DEFAULT_CHUNK_ROWS: usize = 10_000;

/// Writes the results of statements in one format.
trait Encoder: Sink {
    fn end_statement(&mut self, error: Option<String>) -> io::Result<()>;
    fn finish(&mut self) -> io::Result<()>;
}

pub(super) fn query(request: &Request, underway: &mut Underway, reply: &mut Reply) -> Result<()> {
    let content_type = request.header("content-type").unwrap_or_default();
    if content_type.starts_with("multipart/") {
        return Err(ApiError::invalid(
            "a query sent as a multipart file is not supported; send it as the form field q",
        ));
    }
    let is_form = content_type.starts_with("application/x-www-form-urlencoded");
    let form: HashMap<_, _> = form_urlencoded::parse(if is_form { &request.body } else { &[] })
        .filter(|(name, _)| FORM_FIELDS.contains(&&**name))
        .collect();
    let parameter = |name: &str| {
        form.get(name)
            .map(|value| &**value)
            .filter(|value| !value.is_empty())
            .or(request.parameter(name))
    };

    let text = match parameter("q") {
        None if content_type.starts_with("application/vnd.influxql") => {
            str::from_utf8(&request.body).ok()
        }
        text => text,
    };
    let text = text
        .filter(|text| !text.trim().is_empty())
        .ok_or_else(|| ApiError::invalid("missing required parameter \"q\""))?;
    request.count_parsed(parsed::json_bytes(parameter("params").unwrap_or_default().as_bytes()))?;
    let values: Parameters = parameter("params")
        .map_or(Ok(Parameters::new()), serde_json::from_str)
        .map_err(|error| ApiError::invalid(format!("error parsing query parameters: {error}")))?;
    let mut memory = request.session.scope().request().reservation();
    let statements =
        influxql::parse_within(text, &values, &mut memory).map_err(|error| match error {
            Error::Series(cause) => cause.into(),
            malformed => ApiError::invalid(malformed.to_string()),
        })?;
    let epoch = parameter("epoch").filter(|unit| *unit != "rfc3339").map(str::parse).transpose()?;
    let context = request.session.influxql(parameter("db"), parameter("rp"))?;
    underway.watch(statements.iter().all(Statement::only_reads));

    let accepted = request.header("accept").and_then(|list| list.split([',', ';']).next());
    if let Some("application/csv" | "text/csv") = accepted.map(str::trim) {
        reply.begin(StatusCode::OK, "text/csv");
        return Ok(run(request, &context, &statements, &mut csv::Csv::new(reply, epoch))?);
    }
    let chunk_size =
        parameter("chunk_size").and_then(|size| size.parse().ok()).filter(|&size| size > 0);
    let chunk_rows =
        (parameter("chunked") == Some("true")).then(|| chunk_size.unwrap_or(DEFAULT_CHUNK_ROWS));
    reply.begin(StatusCode::OK, JSON);
    Ok(run(request, &context, &statements, &mut json::Json::new(reply, epoch, chunk_rows))?)
}

/// A statement's failure is part of its result, and the statements after it do not run.
fn run(
    request: &Request,
    context: &Context,
    statements: &[Statement],
    encoder: &mut dyn Encoder,
) -> io::Result<()> {
    let mut has_failed = false;
    for statement in statements {
        let error = match if has_failed {
            Err(Error::Invalid("not executed".into()))
        } else if let Some(statement) = statement.live() {
            live::run(request, statement, encoder)
        } else {
            context.execute(statement, encoder)
        } {
            Err(Error::Output(cause)) => return Err(cause),
            outcome => outcome.err().map(|error| error.to_string()),
        };
        has_failed |= error.is_some();
        encoder.end_statement(error)?;
    }
    encoder.finish()
}
