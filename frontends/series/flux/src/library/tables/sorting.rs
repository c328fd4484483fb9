//! Functions that order the rows of each table, or keep its first or last.

use trefoil_common::sort::Sorter;

use super::reshaped::{Points, Reshaped};
use crate::library::natives;
use crate::runtime::{Call, Name, Native, Origin, Stream};
use crate::table::{GroupKey, Leading, SortedRows};
use crate::{Result, Table};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "sort"("<-tables columns desc") => |call| {
        let (input, columns) = (call.tables()?, call.columns()?);
        let order = Leading { columns, descending: call.or("desc", false)?, count: usize::MAX };
        Ok(sort(call, input.clone(), order.clone())?.with_origin(Origin::Sorted(input, order.into())))
    },
    "limit"("<-tables n offset") => limit,
    "tail"("<-tables n offset") => tail,
};

/// The first `count` rows of each table in order of `columns`. What makes `input` holds or reads no more, where it can.
pub(super) fn sorted(
    call: &Call,
    input: Stream,
    columns: Vec<Name>,
    descending: bool,
    count: usize,
) -> Result<Stream> {
    let leading = Leading { columns, descending, count };
    let input = match input.origin() {
        _ if !call.context.push_down => input,
        Origin::Foreign(read) => read.leading(&leading).stream(call)?,
        _ => Reshaped::of(&input).leading(call, &leading)?,
    };
    sort(call, input, leading)
}

fn sort(call: &Call, input: Stream, leading: Leading) -> Result<Stream> {
    Stream::new(call, input.bounds(), move |context, sink| {
        let mut open: Option<(GroupKey, Table, Sorter)> = None;
        let mut finish = |table: Option<(GroupKey, Table, Sorter)>| match table {
            Some((_, heading, rows)) => SortedRows::new(context, rows)?.drain(&[], &heading, sink),
            None => Ok(()),
        };
        let (mut order, mut value) = (Vec::new(), Vec::new());
        input.for_each_part(context, &mut |part| {
            let key = part.key();
            finish(open.take_if(|(open_key, ..)| *open_key != key))?;
            let (_, heading, sorter) = open.get_or_insert_with(|| {
                (key, part.heading_with_usual_cells(), context.sorter().limit(leading.count))
            });
            let (encoder, write_key) = (heading.encoder(&part)?, leading.keys(&part));
            for row in 0..part.len() {
                context.tick()?;
                write_key(row, &mut order);
                if sorter.wants(&order) {
                    value.clear();
                    encoder.encode(row, &mut value);
                    sorter.push(&order, &value)?;
                }
            }
            Ok(())
        })?;
        finish(open)
    })
}

fn limit(call: &Call) -> Result<Stream> {
    let (input, count, offset): (_, usize, usize) =
        (call.tables()?, call.get("n")?, call.or("offset", 0)?);
    let (needed, reshaped) = (offset.saturating_add(count), Reshaped::of(&input));
    let input = match (input.origin(), reshaped.read(Points::Dropped)) {
        (Origin::Foreign(read), _) => read.first(needed).stream(call)?,
        _ if !call.context.push_down => input,
        (Origin::Sorted(unsorted, order), _) => {
            sorted(call, unsorted.clone(), order.columns.clone(), order.descending, needed)?
        }
        (_, Some(read)) => reshaped.replay(call, read.ends(needed, false).stream_alone(call)?)?,
        _ => input,
    };
    Stream::new(call, input.bounds(), move |context, sink| {
        let (mut key, mut seen) = (None, 0);
        input.for_each_part(context, &mut |part| {
            if key.replace(part.key()) != key {
                seen = 0;
            }
            let rows = offset.saturating_sub(seen)..needed.saturating_sub(seen).min(part.len());
            seen += part.len();
            sink(part.take(rows))
        })
    })
}

fn tail(call: &Call) -> Result<Stream> {
    let (mut input, count, offset): (_, usize, usize) =
        (call.tables()?, call.get("n")?, call.or("offset", 0)?);
    let reshaped = Reshaped::of(&input);
    if let Some(read) = reshaped.read(Points::Dropped).filter(|_| call.context.push_down) {
        input = reshaped
            .replay(call, read.ends(offset.saturating_add(count), true).stream_alone(call)?)?;
    }
    input.map_tables(call, move |_, table| {
        let end = table.len().saturating_sub(offset);
        Ok(table.take(end.saturating_sub(count)..end))
    })
}
