//! Answers in Flux and InfluxQL: a record for each row.

use super::{Error, Sink};
use crate::Session;
use crate::series::flux;

pub(super) fn answer_flux(session: &Session, text: &str, sink: &mut dyn Sink) -> Result<(), Error> {
    let mut heading = Vec::new();
    session.flux(text, &flux::Options::default(), &mut |part| {
        // Tables with the same columns are shown as one, told apart by their number.
        let names =
            [part.result].into_iter().chain(part.table.columns().iter().map(flux::Column::name));
        if !names.clone().eq(&heading) {
            heading = names.map(String::from).collect();
            sink.end_table()?;
        }
        (0..part.table.len()).try_for_each(|row| sink.record(part.json_row(row)))
    })?;
    Ok(sink.end_table()?)
}

pub(super) fn answer_influxql(
    session: &Session,
    bucket: Option<&str>,
    text: &str,
    sink: &mut dyn Sink,
) -> Result<(), Error> {
    session.influxql_records(bucket, text, &mut |record, has_new_members| {
        if has_new_members {
            sink.end_table()?;
        }
        sink.record(record)
    })?;
    Ok(sink.end_table()?)
}
