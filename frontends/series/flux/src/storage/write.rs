//! `to()` and `wideTo()`. Points are held until the script has succeeded, so that it never reads
//! its own output and never leaves half of it.

use std::cell::Cell as Flag;
use std::rc::Rc;

use trefoil_series::{Batch, Bucket, Point, Store};

use crate::error::{bail, invalid};
use crate::runtime::{Call, Context, FromValue, Function, Name, Record, Stream};
use crate::{Cell, Column, Kind, Result, Table};

#[derive(Default)]
pub(crate) struct Writes(Vec<(Bucket, Batch)>);

impl Writes {
    fn batch(&mut self, bucket: &Bucket) -> &mut Batch {
        let place =
            self.0.iter().position(|(found, _)| found.id == bucket.id).unwrap_or(self.0.len());
        if place == self.0.len() {
            self.0.push((bucket.clone(), Batch::new()));
        }
        &mut self.0[place].1
    }

    pub(crate) fn commit(self, store: &Store) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        Ok(store.atomically(|store| {
            self.0.iter().try_for_each(|(bucket, batch)| store.write(bucket, batch))
        })?)
    }
}

/// The tags and fields of one row.
type Members = (Vec<(Name, Cell)>, Vec<(Name, Cell)>);

pub(super) fn to(call: &Call) -> Result<Stream> {
    let measurement = call.text("measurementColumn", "_measurement")?;
    let tag_columns: Option<Vec<Name>> = call.optional("tagColumns")?;
    let field_function: Option<Function> = call.optional("fieldFn")?;
    let position = call.position;
    writer(call, measurement.clone(), move |context, table, row| {
        let fields: Vec<(Name, Cell)> = match &field_function {
            Some(function) => {
                let record = Record::convert(function.apply(
                    context,
                    position,
                    [("r", table.record(row).into())],
                )?)?;
                record
                    .iter()
                    .map(|(name, value)| Ok((name.clone(), Cell::convert(value.clone())?)))
                    .collect::<Result<_>>()?
            }
            None => vec![(text(table, "_field", row)?, table.column("_value")?.get(row))],
        };
        let is_tag = |column: &&Column| match &tag_columns {
            Some(names) => names.contains(&column.name),
            None => {
                column.kind() == Kind::String
                    && ![&*measurement, "_measurement", "_field", "_value"].contains(&column.name())
                    && !fields
                        .iter()
                        .any(|(name, _)| field_function.is_some() && *name == column.name)
            }
        };
        Ok((cells(table.columns.iter().filter(is_tag), row), fields))
    })
}

pub(super) fn wide_to(call: &Call) -> Result<Stream> {
    writer(call, "_measurement".into(), |_, table, row| {
        if table.find("_field").is_some() {
            bail!(
                "found column \"_field\"; wideTo() expects pivoted data, and to() writes the other kind"
            );
        }
        let data = || {
            table
                .columns
                .iter()
                .filter(|it| !["_measurement", "_start", "_stop", "_time"].contains(&it.name()))
        };
        Ok((cells(data().filter(|it| it.in_key), row), cells(data().filter(|it| !it.in_key), row)))
    })
}

fn cells<'a>(columns: impl Iterator<Item = &'a Column>, row: usize) -> Vec<(Name, Cell)> {
    columns.map(|column| (column.name.clone(), column.get(row))).collect()
}

fn text(table: &Table, column: &str, row: usize) -> Result<Name> {
    let Cell::String(text) = table.column(column)?.get(row) else {
        bail!("column {column:?} must hold a string in every row that is written");
    };
    Ok(text)
}

/// Passes tables on, writing their rows the first time that it runs.
fn writer(
    call: &Call,
    measurement_column: Name,
    members: impl Fn(&Context, &Table, usize) -> Result<Members> + 'static,
) -> Result<Stream> {
    let (input, bucket, position) = (call.tables()?, super::bucket(call)?, call.position);
    let time_column = call.text("timeColumn", "_time")?;
    let write = move |context: &Context, table: &Table| {
        for row in 0..table.len() {
            let (tags, fields) = members(context, table, row)?;
            let fields: Vec<_> = fields
                .into_iter()
                .filter_map(|(name, cell)| Some((name, cell.into_field()?)))
                .collect();
            if fields.is_empty() {
                continue;
            }
            let time = table.column(&time_column)?.get(row).time();
            let mut point = Point::new(&*text(table, &measurement_column, row)?).time(
                time.ok_or_else(|| {
                    invalid!("column {time_column:?} must hold a time in every row that is written")
                })?,
            );
            point =
                tags.iter().fold(point, |point, (name, cell)| point.tag(&**name, cell.to_string()));
            point =
                fields.into_iter().fold(point, |point, (name, value)| point.field(&*name, value));
            let mut writes = context.writes.borrow_mut();
            let batch = writes.batch(&bucket);
            let before = batch.size_bytes();
            batch.push(&point)?;
            context.memory.keep(batch.size_bytes() - before)?;
            context.tick()?;
        }
        Ok(())
    };
    let has_run = Rc::new(Flag::new(false));
    let flag = has_run.clone();
    let stream = Stream::new(call, input.bounds(), move |context, sink| {
        let first_time = !flag.replace(true);
        input.for_each_part(context, &mut |table| {
            if first_time {
                write(context, &table).map_err(|error: crate::Error| error.at(position))?;
            }
            sink(table)
        })
    })?;
    call.context.effects.borrow_mut().push((stream.clone(), has_run));
    Ok(stream)
}
