//! The four languages, and line protocol.

use std::io;

use trefoil_session::Session;
use trefoil_session::series::flux::{self, CsvWriter, Dialect};
use trefoil_session::series::model::{
    FieldValue, OnBadLine, Precision, Predicate, TimeRange, parse_lines,
};
use trefoil_session::wide::{self, Outcome};

use crate::database::{Database, scratch_with_points};

pub(crate) const MOST_ROWS: usize = 100;

/// Blank lines separate scripts, here and in CQL, so that one mistake does not stop the rest.
pub(crate) fn shell(input: &[u8]) -> bool {
    let (mut database, mut accepted) = (Database::new(), false);
    for script in String::from_utf8_lossy(input).split("\n\n") {
        for values in database.session.mongo(script).into_iter().flatten().flatten() {
            values.take(MOST_ROWS).map_while(Result::ok).for_each(|value| drop(value.to_json()));
            accepted = true;
        }
    }
    database.assert_sound();
    accepted
}

pub(crate) fn cql(input: &[u8]) -> bool {
    let (mut database, mut accepted) = (Database::with_keyspace(), false);
    for script in String::from_utf8_lossy(input).split("\n\n") {
        _ = database.session.execute_cql_script::<wide::Error>(script, |outcome| {
            accepted = true;
            if let Outcome::Rows(rows) = outcome {
                rows.page(Some(MOST_ROWS))?;
            }
            Ok(())
        });
    }
    database.session.rollback();
    database.assert_sound();
    accepted
}

pub(crate) fn flux(input: &[u8]) -> bool {
    let mut csv = CsvWriter::new(io::sink(), Dialect::default());
    let (script, options) = (String::from_utf8_lossy(input), flux::Options::default());
    scratch_with_points().flux(&script, &options, &mut |output| csv.write(&output)).is_ok()
}

pub(crate) fn influxql(input: &[u8]) -> bool {
    let mut rows = 0;
    let mut visit = |_, _| {
        rows += 1;
        if rows < MOST_ROWS { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    };
    scratch_with_points()
        .influxql_records(Some("b"), &String::from_utf8_lossy(input), &mut visit)
        .is_ok()
}

/// Whatever parses can be stored, and reads the same before and after it is folded.
pub(crate) fn lines(input: &[u8]) -> bool {
    let precision = if input.starts_with(b"#") { Precision::Hours } else { Precision::Nanoseconds };
    let parsed = parse_lines(input, precision);
    parsed.errors.iter().for_each(|error| drop(error.to_string()));
    if parsed.batch.is_empty() {
        return false;
    }
    let database = Database::with_points("");
    let (store, bucket) = (database.session.series(), database.session.bucket("b").unwrap());
    store.write_lines(&bucket, input, precision, OnBadLine::StoreTheRest).unwrap();
    let staged = points(&database.session);
    database.assert_sound();
    assert_eq!(staged, points(&database.session));
    true
}

fn points(session: &Session) -> Vec<(String, i64, FieldValue)> {
    let reader = session.series().snapshot().unwrap().read(&session.bucket("b").unwrap()).unwrap();
    let mut points = Vec::new();
    for series in reader.scan(TimeRange::ALL, &Predicate::ALL).unwrap().map(Result::unwrap) {
        for column in &series.columns {
            let name = format!("{} {}", series.key, column.field());
            let own = column.blocks().flat_map(|block| block.unwrap().into_points());
            points.extend(own.map(|(time, value)| (name.clone(), time, value)));
        }
    }
    points
}
