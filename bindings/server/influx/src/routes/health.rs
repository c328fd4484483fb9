//! `/health`. It needs no login, so it names no object, path or cause: those are in the log.

use http::StatusCode;
use serde_json::{Value, json};

use crate::reply::{JSON, Response, whole};
use crate::request::Request;
use crate::server::VERSION;

pub(super) fn report(request: &Request) -> Response {
    let engine = request.session.scope().engine();
    let statistics = engine.statistics();
    let refusal = match (statistics.is_read_only, statistics.is_full) {
        (true, true) => Some("out of space, and read-only until restarted"),
        (true, false) => Some("read-only after a failure; see the log"),
        (false, true) => Some("out of space; new data is refused, and deletes work"),
        (false, false) => None,
    };
    let mut checks: Vec<Value> = refusal.map(|why| failed("storage", why)).into_iter().collect();
    for (job, objects) in engine.job_failures().into_iter().filter(|(_, objects)| *objects > 0) {
        checks.push(failed(job, &format!("failing on {objects} of its objects; see the log")));
    }
    let archive = engine.replication();
    if let Some(status) = archive.filter(|status| status.is_failing) {
        checks.push(failed(
            "archive",
            &format!("failing, and {} s behind; see the log", status.lag.as_secs()),
        ));
    }
    // One object's failing job is no reason to take the server away from the clients of the others.
    let (code, status, message) = match refusal {
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, "fail", why),
        None if checks.is_empty() && engine.is_for_reading() => {
            (StatusCode::OK, "pass", "ready for queries")
        }
        None if checks.is_empty() => (StatusCode::OK, "pass", "ready for queries and writes"),
        None => (StatusCode::OK, "pass", "serving, but background work is failing"),
    };
    let mut body = json!({"name": "influxdb", "message": message, "status": status, "checks": checks, "version": VERSION});
    if engine.is_standby() {
        body["standby"] = true.into();
    }
    if let Some(status) = archive {
        body["archiveLagSeconds"] = status.lag.as_secs_f64().into();
    }
    whole(code, Some(JSON), body.to_string().into())
}

fn failed(name: &str, message: &str) -> Value {
    json!({"name": name, "status": "fail", "message": message})
}
