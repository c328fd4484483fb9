//! The web console: a page, and the calls that it makes.
//!
//! This crate knows no HTTP. The server hands it a session that already has its sender's rights.
//! The calls belong to the page and change with it, so they are no part of Trefoil's stable routes.

mod keys;
mod overview;
mod query;
mod requests;

use serde_json::Value as Json;
use trefoil_net::Host;
use trefoil_session::{Session, browse};

/// The page may reach only its own server, and no stored text can become a script.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

/// Why a call gave no answer.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message explains itself")]
pub enum Failure {
    #[error("the console has no call named {0}")]
    NoSuchCall(String),
    #[error("the call's arguments are wrong: {0}")]
    Arguments(#[from] serde_json::Error),
    #[error(transparent)]
    Engine(#[from] trefoil_engine::Error),
    #[error(transparent)]
    Model(#[from] browse::Error),
}

/// The type and the text of the page's file at `path`. The page itself is at the root.
pub fn file(path: &str) -> Option<(&'static str, &'static str)> {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    Some(match path {
        "" => ("text/html; charset=utf-8", include_str!("../page/index.html")),
        "/console/style.css" => ("text/css; charset=utf-8", include_str!("../page/style.css")),
        "/console/icon.svg" => ("image/svg+xml", include_str!("../page/icon.svg")),
        "/console/main.js" => (SCRIPT, include_str!("../page/main.js")),
        "/console/server.js" => (SCRIPT, include_str!("../page/server.js")),
        "/console/dom.js" => (SCRIPT, include_str!("../page/dom.js")),
        "/console/results.js" => (SCRIPT, include_str!("../page/results.js")),
        "/console/chart.js" => (SCRIPT, include_str!("../page/chart.js")),
        "/console/storage.js" => (SCRIPT, include_str!("../page/storage.js")),
        "/console/requests.js" => (SCRIPT, include_str!("../page/requests.js")),
        "/console/record.js" => (SCRIPT, include_str!("../page/record.js")),
        _ => return None,
    })
}

/// Answers one of the page's calls.
pub fn call(host: &Host, session: &Session, name: &str, arguments: Json) -> Result<Json, Failure> {
    match name {
        "overview" => overview::describe(session, &serde_json::from_value(arguments)?),
        "query" => Ok(query::run(session, &serde_json::from_value(arguments)?)),
        "keys" => keys::explain(session, &serde_json::from_value(arguments)?),
        "requests" => Ok(requests::list(host, session)),
        "stop" => requests::stop(host, session, &serde_json::from_value(arguments)?),
        _ => Err(Failure::NoSuchCall(name.to_owned())),
    }
}
