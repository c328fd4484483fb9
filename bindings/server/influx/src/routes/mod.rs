//! Which function answers which request.

mod authorizations;
mod buckets;
mod console;
mod delete;
mod flux;
mod health;
mod influxql;
mod mappings;
mod organizations;
mod tasks;
mod write;

use std::io::Write;

use http::StatusCode;
use serde_json::{Value as Json, json};
use trefoil_net::{Host, Underway};
use trefoil_session::series::model::{Id, time};

use crate::error::{ApiError, Result};
use crate::reply::{JSON, Reply, Response, whole};
use crate::request::Request;
use crate::server::VERSION;

/// The routes that tell a client what it has reached, and the console's own files.
pub(crate) fn without_login(request: &Request) -> Option<Response> {
    let body = match (request.method().as_str(), request.path()) {
        ("GET" | "HEAD", "/ping") if request.parameter("verbose").is_none() => {
            return Some(whole(StatusCode::NO_CONTENT, None, Vec::new()));
        }
        ("GET" | "HEAD", "/ping") => json!({"version": VERSION}),
        ("GET" | "HEAD", "/health") => return Some(health::report(request)),
        ("GET", "/ready") => json!({"status": "ready"}),
        ("GET", "/api/v2/setup") => json!({"allowed": false}),
        ("GET" | "HEAD", path) => return console::file(path),
        _ => return None,
    };
    Some(whole(StatusCode::OK, Some(JSON), body.to_string().into()))
}

pub(crate) fn dispatch(
    request: &Request,
    underway: &mut Underway,
    reply: &mut Reply,
) -> Result<()> {
    let path = request.path();
    let segments: Vec<&str> = path.strip_prefix("/api/v2/").unwrap_or(path).split('/').collect();
    let store = request.session.series();
    let (ok, created) = (StatusCode::OK, StatusCode::CREATED);
    let (status, body) = match (request.method().as_str(), segments.as_slice()) {
        ("POST", ["", "write"]) => return write::version_1(request),
        ("GET" | "POST", ["", "query"]) => return influxql::query(request, underway, reply),
        ("POST", ["write"]) => return write::version_2(request),
        ("POST", ["query"]) => return flux::query(request, underway, reply),
        ("POST", ["delete"]) => return delete::delete(request),
        ("GET", ["", "metrics"]) => return metrics(request, reply),
        ("POST", ["", "console", call]) => (ok, console::call(request, call)?),

        ("GET", ["authorizations"]) => (ok, authorizations::list(request)?),
        ("POST", ["authorizations"]) => (created, authorizations::create(request)?),
        ("GET", ["authorizations", id]) => (ok, authorizations::get(request, id)?),
        ("PATCH", ["authorizations", id]) => (ok, authorizations::update(request, id)?),
        ("DELETE", ["authorizations", id]) => return authorizations::delete(request, id),

        ("GET", ["orgs"]) => (ok, organizations::list(request)?),
        ("POST", ["orgs"]) => (created, organizations::create(request)?),
        ("GET", ["orgs", id]) => (ok, organizations::get(request, parse_id(id)?)?),
        ("PATCH", ["orgs", id]) => (ok, organizations::update(request, parse_id(id)?)?),
        ("DELETE", ["orgs", id]) => return Ok(store.drop_organization(parse_id(id)?)?),

        ("GET", ["buckets"]) => (ok, buckets::list(request)?),
        ("POST", ["buckets"]) => (created, buckets::create(request)?),
        ("GET", ["buckets", id]) => (ok, buckets::get(request, parse_id(id)?)?),
        ("PATCH", ["buckets", id]) => (ok, buckets::update(request, parse_id(id)?)?),
        ("DELETE", ["buckets", id]) => return Ok(store.drop_bucket(parse_id(id)?)?),

        ("GET", ["dbrps"]) => (ok, mappings::list(request)?),
        ("POST", ["dbrps"]) => (created, mappings::create(request)?),
        ("GET", ["dbrps", id]) => (ok, mappings::get(request, parse_id(id)?)?),
        ("PATCH", ["dbrps", id]) => (ok, mappings::update(request, parse_id(id)?)?),
        ("DELETE", ["dbrps", id]) => return Ok(store.unmap(parse_id(id)?)?),

        ("GET", ["tasks"]) => (ok, tasks::list(request)?),
        ("POST", ["tasks"]) => (created, tasks::create(request)?),
        ("GET", ["tasks", id]) => (ok, tasks::get(request, parse_id(id)?)?),
        ("PATCH", ["tasks", id]) => (ok, tasks::update(request, parse_id(id)?)?),
        ("DELETE", ["tasks", id]) => return Ok(request.session.tasks().remove(parse_id(id)?)?),
        ("GET", ["tasks", id, "runs"]) => (ok, tasks::runs(request, parse_id(id)?)?),
        ("POST", ["tasks", id, "runs"]) => (created, tasks::run_now(request, parse_id(id)?)?),
        ("GET", ["tasks", id, "runs", run]) => (ok, tasks::run(request, parse_id(id)?, run)?),
        ("POST", ["tasks", id, "runs", run, "retry"]) => {
            (ok, tasks::retry(request, parse_id(id)?, run)?)
        }
        ("GET", ["tasks", id, "logs"]) => (ok, tasks::logs(request, parse_id(id)?)?),

        (method, ["", "write" | "query"] | ["write" | "query" | "delete"]) => {
            return Err(ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                format!("{path} does not take {method}"),
            ));
        }
        (method, _) => {
            return Err(ApiError::new(
                StatusCode::NOT_FOUND,
                format!("{method} {path} is not supported"),
            ));
        }
    };
    reply.json(status, &body)
}

/// It names no data, so any login will do, even one without rights.
fn metrics(request: &Request, reply: &mut Reply) -> Result<()> {
    reply.begin(StatusCode::OK, Host::METRICS_TYPE);
    Ok(reply.write_all(request.host.metrics().map_err(std::io::Error::other)?.as_bytes())?)
}

fn parse_id(text: &str) -> Result<Id> {
    Id::parse(text).ok_or_else(|| {
        ApiError::invalid(format!("invalid id {text:?}: it must have 16 hexadecimal digits"))
    })
}

fn parse_time(text: &str) -> Result<i64> {
    trefoil_session::series::flux::parse_time(text).ok_or_else(|| {
        ApiError::invalid(format!("invalid time {text:?}: write it as 2009-01-02T23:00:00Z"))
    })
}

fn time_json(time: i64) -> Json {
    time::format_time(time).to_string().into()
}

/// The items that the parameters `after`, `offset`, `limit` and `descending` ask for, by id,
/// and whether more follow.
fn page(
    request: &Request,
    mut items: Vec<Json>,
    default_limit: usize,
) -> Result<(Vec<Json>, bool)> {
    let number = |name, default| {
        let parsed = request.parameter(name).map_or(Ok(default), str::parse);
        parsed.map_err(|_| ApiError::invalid(format!("{name} must be a whole number")))
    };
    let descending =
        request.parameter("descending").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let order = |left: Option<&str>, right: Option<&str>| match descending {
        true => right.cmp(&left),
        false => left.cmp(&right),
    };
    items.sort_by(|left, right| order(left["id"].as_str(), right["id"].as_str()));
    if let after @ Some(_) = request.parameter("after") {
        items.retain(|item| order(item["id"].as_str(), after).is_gt());
    }
    let items = items.into_iter().skip(number("offset", 0)?);
    let (limit, left) = (number("limit", default_limit)?, items.len());
    Ok((items.take(limit).collect(), left > limit))
}

/// A page of a list in its envelope, with a link to the next page unless it is the last.
fn listing(request: &Request, kind: &str, items: Vec<Json>, default_limit: usize) -> Result<Json> {
    let (items, has_more) = page(request, items, default_limit)?;
    let mut links = json!({"self": format!("/api/v2/{kind}")});
    if let Some(id) = items.last().and_then(|item| item["id"].as_str()).filter(|_| has_more) {
        links["next"] =
            format!("/api/v2/{kind}?{}", request.query_with("after", id, "offset")).into();
    }
    Ok(json!({"links": links, kind: items}))
}

/// Keeps the items whose member is what the URL's parameter says, for each such pair that it gives.
fn filter(request: &Request, items: &mut Vec<Json>, pairs: &[(&str, &str)]) {
    for (parameter, member) in pairs {
        if let Some(wanted) = request.parameter(parameter) {
            items.retain(|item| {
                item[member] == wanted
                    || item[member]
                        .as_bool()
                        .is_some_and(|flag| wanted.eq_ignore_ascii_case(&flag.to_string()))
            });
        }
    }
}
