//! `SHOW QUERIES` and `KILL QUERY`, on the live requests of every port.

use std::time::Duration;

use trefoil_session::series::influxql::{Cell, Error, Header, Live, Result, Sink};
use trefoil_session::series::model::{self, FieldValue};

use crate::request::Request;

pub(super) fn run(request: &Request, statement: Live, sink: &mut dyn Sink) -> Result<()> {
    let Request { host, session, .. } = request;
    if let Live::Kill(number) = statement {
        return match host.stop_request(session, number).map_err(model::Error::from)? {
            true => Ok(()),
            false => Err(Error::Invalid(format!("no such query id: {number}"))),
        };
    }
    let columns = ["qid", "query", "database", "duration", "status"].map(String::from).into();
    sink.series(Header { columns, ..Header::default() }).map_err(Error::Output)?;
    for live in host.live_requests(session) {
        let text = |text: String| Cell::Value(FieldValue::String(text.into()));
        let row = vec![
            Cell::Value(FieldValue::Integer(live.number as i64)),
            text(live.listing.text.to_string()),
            // A request can reach many, and its text names them.
            Cell::Null,
            text(rounded(live.running_time())),
            text("running".into()),
        ];
        sink.row(row).map_err(Error::Output)?;
    }
    Ok(())
}

/// As Go writes a duration, cut to its largest unit up to seconds.
fn rounded(time: Duration) -> String {
    match (time.as_secs(), time.as_millis()) {
        (0, 0) => format!("{}µs", time.as_micros()),
        (0, millis) => format!("{millis}ms"),
        (seconds @ ..60, _) => format!("{seconds}s"),
        (seconds @ ..3600, _) => format!("{}m{}s", seconds / 60, seconds % 60),
        (seconds, _) => format!("{}h{}m{}s", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}
