//! `POST /api/v2/query`: a Flux script in, annotated CSV out.

use http::StatusCode;
use serde::Deserialize;
use serde_json::Value as Json;
use trefoil_net::Underway;
use trefoil_session::series::flux::{Cause, CsvWriter, Dialect, Options};

use crate::error::{ApiError, Result};
use crate::reply::Reply;
use crate::request::Request;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Query {
    query: String,
    #[serde(rename = "type")]
    language: Option<String>,
    dialect: Option<DialectBody>,
    #[serde(rename = "extern")]
    external: Json,
    params: Json,
    now: Option<String>,
}

#[derive(Default, Deserialize)]
struct DialectBody {
    header: Option<bool>,
    delimiter: Option<String>,
    annotations: Option<Vec<String>>,
}

pub(super) fn query(request: &Request, underway: &mut Underway, reply: &mut Reply) -> Result<()> {
    let query = match request
        .header("content-type")
        .is_some_and(|media| media.starts_with("application/vnd.flux"))
    {
        true => Query {
            query: str::from_utf8(&request.body)
                .map_err(|_| ApiError::invalid("the script is not UTF-8"))?
                .into(),
            ..Query::default()
        },
        false => request.json()?,
    };
    if let Some(language) =
        query.language.filter(|language| !matches!(language.as_str(), "" | "flux"))
    {
        return Err(ApiError::invalid(format!("the query type {language:?} is not supported")));
    }
    underway.watch(!may_write(&query.query) && !may_write(&query.external.to_string()));
    let mut options = Options::default().external(query.external).params(query.params);
    // Go's clients send their zero time to mean none.
    if let Some(now) = query.now.filter(|now| !now.starts_with("0001-")) {
        options = options.now(super::parse_time(&now)?);
    }
    reply.begin(StatusCode::OK, "text/csv; charset=utf-8");
    let mut csv = CsvWriter::new(reply, dialect(query.dialect.unwrap_or_default())?);
    match request.session.flux(&query.query, &options, &mut |output| csv.write(&output)) {
        Err(error)
            if csv.get_mut().is_streaming() && !matches!(error.cause(), Cause::Output(_)) =>
        {
            csv.write_error(&error.to_string())?
        }
        outcome => outcome?,
    }
    csv.finish()?;
    Ok(())
}

/// Whether a script names a function that writes. Only running it would tell whether it calls one.
fn may_write(script: &str) -> bool {
    let mut words = script.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.any(|word| matches!(word, "to" | "wideTo"))
}

fn dialect(body: DialectBody) -> Result<Dialect> {
    let mut dialect = Dialect::default();
    dialect.header = body.header.unwrap_or(true);
    if let Some(delimiter) = body.delimiter.filter(|delimiter| !delimiter.is_empty()) {
        let usable =
            delimiter.parse().ok().filter(|delimiter| !['"', '\r', '\n'].contains(delimiter));
        dialect.delimiter = usable.ok_or_else(|| {
            ApiError::invalid("invalid dialect delimiter: it must be one character")
        })?;
    }
    for annotation in body.annotations.unwrap_or_default() {
        if !["datatype", "group", "default"].contains(&annotation.as_str()) {
            return Err(ApiError::invalid(format!(
                "unknown dialect annotation type: {annotation}"
            )));
        }
        if !dialect.annotations.contains(&annotation) {
            dialect.annotations.push(annotation);
        }
    }
    Ok(dialect)
}
