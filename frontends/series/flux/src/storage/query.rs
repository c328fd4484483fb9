//! `experimental/query`: shorthands for the reads that begin most scripts.

use trefoil_series::{Predicate, Subject, TimeRange};

use super::Read;
use crate::error::bail;
use crate::library::natives;
use crate::runtime::{Call, Function, Name, Native, Origin, Stream};
use crate::{Cell, Result};

pub(crate) static QUERY: &[Native] = natives! {
    "fromRange"("bucket start stop") => |call| from_range(call)?.stream(call),
    "inBucket"("bucket measurement start stop fields predicate") => in_bucket,
    "filterMeasurement"("<-table measurement") => |call| {
        keep_named(call, "_measurement", vec![call.get::<Name>("measurement")?])
    },
    "filterFields"("<-table fields") => |call| keep_named(call, "_field", fields(call)?),
};

fn fields(call: &Call) -> Result<Vec<Name>> {
    call.or("fields", Vec::new())
}

fn from_range(call: &Call) -> Result<Read> {
    let range = TimeRange::new(call.time("start")?, call.time_or("stop", call.context.now.get())?);
    if range.is_empty() {
        bail!("cannot query an empty range");
    }
    Ok(Read::of(call)?.within(range))
}

fn in_bucket(call: &Call) -> Result<Stream> {
    let read = among(&from_range(call)?, "_measurement", &[call.get::<Name>("measurement")?]);
    let read = among(&read, "_field", &fields(call)?);
    match call.optional::<Function>("predicate")? {
        Some(filter) => read.filtered(call, filter).stream(call),
        None => read.stream(call),
    }
}

/// `read` where `column` is one of `names`. No names stand for all.
fn among(read: &Read, column: &str, names: &[Name]) -> Read {
    let mut read = read.clone();
    if !names.is_empty() {
        let subject = Subject::named(column);
        let any = names.iter().map(|name| Predicate::Equals(subject.clone(), name.to_string()));
        read.predicate = read.predicate.and(Predicate::Or(any.collect()));
    }
    read
}

fn keep_named(call: &Call, column: &'static str, names: Vec<Name>) -> Result<Stream> {
    let input: Stream = call.get("table")?;
    if names.is_empty() {
        return Ok(input);
    }
    if let Origin::Read(read) = input.origin() {
        return among(read, column, &names).stream(call);
    }
    input.map_parts(call, move |_, table| {
        let cells = table.column(column)?;
        let is_named = |cell: Cell| matches!(cell, Cell::String(name) if names.contains(&name));
        let kept = table.take((0..table.len()).filter(|&row| is_named(cells.get(row))));
        Ok((!kept.is_empty()).then_some(kept))
    })
}
