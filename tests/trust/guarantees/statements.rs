//! Short ways to run statements in any model.

use trefoil_mql::Value;
use trefoil_session::Session;
use trefoil_session::series::model::{Precision, Predicate, TimeRange, parse_lines};
use trefoil_session::wide::{Outcome, Values};

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) const KEYSPACE: &str =
    "CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy'}";

/// What the last statement shows.
pub(crate) fn mongo(session: &Session, script: &str) -> Result<Vec<Value>> {
    let mut shown = Vec::new();
    for values in session.clone().mongo(script)? {
        shown = values?.collect::<trefoil_mql::Result<_>>()?;
    }
    Ok(shown)
}

/// The rows of every statement.
pub(crate) fn cql(session: &Session, script: &str) -> Result<Vec<Values>> {
    let mut all = Vec::new();
    session.run_cql_script::<Failure>(script, |outcome| {
        if let Outcome::Rows(rows) = outcome {
            all.extend(rows.page(None)?.rows);
        }
        Ok(())
    })?;
    Ok(all)
}

pub(crate) fn write_points(session: &Session, bucket: &str, lines: &str) -> Result<()> {
    let parsed = parse_lines(lines.as_bytes(), Precision::Nanoseconds);
    assert_eq!(parsed.errors, []);
    Ok(session.series().write(&session.bucket(bucket)?, &parsed.batch)?)
}

/// In the bucket `b`, whose series have one field each.
pub(crate) fn count_points(session: &Session) -> Result<usize> {
    let (reader, mut count) = (session.series().snapshot()?.read(&session.bucket("b")?)?, 0);
    for series in reader.scan(TimeRange::ALL, &Predicate::ALL)? {
        for block in series?.columns[0].blocks() {
            count += block?.into_points().count();
        }
    }
    Ok(count)
}

/// A size that a long run raises through the environment.
pub(crate) fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}
