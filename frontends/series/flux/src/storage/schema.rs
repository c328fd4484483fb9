//! Listings of buckets, measurements, tags and fields. They come from the index, unless a
//! predicate looks at values.

use std::collections::BTreeSet;

use trefoil_series::time::DAY;
use trefoil_series::{Predicate, Subject, TimeRange};

use super::Read;
use crate::library::{fields_as_columns, natives};
use crate::runtime::{Call, Context, Name, Native, Record, Stream};
use crate::{Cell, Column, Kind, Result, Table};

const DEFAULT_LOOK_BACK: i64 = 30 * DAY;

pub(crate) static SCHEMA: &[Native] = natives! {
    "fieldsAsCols"("<-tables") => fields_as_columns,
    "tagKeys"("bucket predicate start stop") => |call| list(call, None),
    "measurementTagKeys"("bucket measurement start stop") => |call| list(call, None),
    "tagValues"("bucket tag predicate start stop") => |call| list(call, Some(call.get("tag")?)),
    "measurementTagValues"("bucket measurement tag start stop") => |call| list(call, Some(call.get("tag")?)),
    "fieldKeys"("bucket predicate start stop") => |call| list(call, Some("_field".into())),
    "measurementFieldKeys"("bucket measurement start stop") => |call| list(call, Some("_field".into())),
    "measurements"("bucket start stop") => |call| list(call, Some("_measurement".into())),
};

fn selection(call: &Call) -> Result<Read> {
    let now = call.context.now.get();
    let range = TimeRange::new(
        call.time_or("start", now.saturating_sub(DEFAULT_LOOK_BACK))?,
        call.time_or("stop", now)?,
    );
    let mut read = Read::of(call)?.within(range);
    if call.name.starts_with("measurement") && call.name != "measurements" {
        read.predicate = Predicate::measurement(&*call.get::<Name>("measurement")?);
    }
    Ok(match call.optional("predicate")? {
        Some(filter) => read.filtered(call, filter),
        None => read,
    })
}

/// The values of `tag`, or the names of the key columns.
fn list(call: &Call, tag: Option<Name>) -> Result<Stream> {
    let read = selection(call)?;
    Stream::new(call, None, move |context, sink| {
        let names = match read.is_pushed_down(context) {
            true => from_index(context, &read, tag.as_deref())?,
            false => from_tables(context, &read, tag.as_deref())?,
        };
        let cells = names.iter().map(|name| name.as_str().into());
        sink(Table::new(vec![Column::collect("_value", Kind::String, cells)?]))
    })
}

const ALWAYS_IN_KEY: [&str; 4] = ["_start", "_stop", "_field", "_measurement"];

fn from_index(context: &Context, read: &Read, tag: Option<&str>) -> Result<Vec<String>> {
    let (reader, range) = (context.snapshot.read(&read.bucket)?, read.range()?);
    Ok(match tag.map(Subject::named) {
        Some(Subject::Measurement) => reader.measurements(range, &read.predicate)?,
        Some(Subject::Field) => reader.field_keys(range, &read.predicate)?,
        Some(Subject::Tag(key)) => reader.tag_values(range, &read.predicate, &key)?,
        None if reader.series(range, &read.predicate)?.next().transpose()?.is_none() => Vec::new(),
        None => [ALWAYS_IN_KEY.map(String::from).into(), reader.tag_keys(range, &read.predicate)?]
            .concat(),
    })
}

fn from_tables(context: &Context, read: &Read, tag: Option<&str>) -> Result<Vec<String>> {
    let mut found = BTreeSet::new();
    read.produce(context, &mut |table| {
        match tag {
            Some(tag) => found.extend(table.key_cell(tag).map(|value| value.to_string())),
            None => found.extend(table.key_columns().map(|column| column.name().to_owned())),
        }
        Ok(())
    })?;
    let fixed = ALWAYS_IN_KEY.iter().filter(|_| tag.is_none()).filter_map(|name| found.take(*name));
    Ok(fixed.collect::<Vec<_>>().into_iter().chain(found).collect())
}

/// The number of fields of series with points in the range.
pub(super) fn cardinality(call: &Call) -> Result<Stream> {
    let read = selection(call)?;
    Stream::new(call, None, move |context, sink| {
        let mut count = 0;
        if read.is_pushed_down(context) {
            read.for_each_column(context, &mut |_, column| {
                count += i64::from(!column.is_empty()?);
                Ok(())
            })?;
        } else {
            let mut previous = None;
            read.produce(context, &mut |part| {
                count += i64::from(previous.replace(part.key()) != previous);
                Ok(())
            })?;
        }
        let range = read.range()?;
        let edge = |name: &str, time| Column::key(name, Cell::Time(time), 1);
        let value = Column::repeated("_value", Cell::Int(count), 1);
        sink(Table::new(vec![edge("_start", range.start), edge("_stop", range.stop), value]))
    })
}

pub(super) fn buckets(call: &Call) -> Result<Stream> {
    let organization = super::organization(call)?;
    let mut table = Table::default();
    for bucket in call.context.snapshot.buckets(&organization)? {
        table.push(&row([
            ("name", bucket.name.as_str().into()),
            ("id", bucket.id.to_string().as_str().into()),
            ("organizationID", organization.id.to_string().as_str().into()),
            ("retentionPolicy", "".into()),
            ("retentionPeriod", Cell::Int(bucket.settings.retention.unwrap_or(0))),
        ]))?;
    }
    by_organization(call, table)
}

pub(super) fn databases(call: &Call) -> Result<Stream> {
    let organization = super::organization(call)?;
    let mut table = Table::default();
    for mapping in call.context.snapshot.mappings(&organization)? {
        let bucket = call.context.snapshot.bucket_by_id(mapping.bucket)?;
        table.push(&row([
            ("organizationID", organization.id.to_string().as_str().into()),
            ("databaseName", mapping.database.as_str().into()),
            ("retentionPolicy", mapping.policy.as_str().into()),
            ("retentionPeriod", Cell::Int(bucket.settings.retention.unwrap_or(0))),
            ("default", Cell::Bool(mapping.default)),
            ("bucketId", bucket.id.to_string().as_str().into()),
        ]))?;
    }
    by_organization(call, table)
}

fn row<const N: usize>(cells: [(&str, Cell); N]) -> Record {
    Record::of_cells(cells.map(|(name, cell)| (name.into(), cell)))
}

fn by_organization(call: &Call, mut table: Table) -> Result<Stream> {
    table.columns.iter_mut().for_each(|column| column.in_key = column.name() == "organizationID");
    Stream::of(call, vec![table])
}
