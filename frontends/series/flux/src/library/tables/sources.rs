//! Tables that come from the script itself.

use crate::error::{bail, unsupported};
use crate::library::natives;
use crate::runtime::{Call, FromValue, Function, Name, Native, Record, Stream};
use crate::{Cell, Column, Kind, Result, Table, annotated_csv};

pub(crate) static ARRAY: &[Native] = natives! {
    "from"("<-rows") => |call| {
        let mut table = Table::default();
        call.get::<Vec<Record>>("rows")?.iter().try_for_each(|row| table.push(row))?;
        if table.is_empty() {
            bail!("rows must be a non-empty array of records");
        }
        Stream::of(call, vec![table])
    },
};

pub(crate) static CSV: &[Native] = natives! {
    "from"("csv file mode") => |call| {
        if call.has("file") {
            return Err(unsupported("csv.from(file:), which reaches files,"));
        }
        let raw = call.choice("mode", &["annotations", "raw"])? == "raw";
        Stream::of(call, annotated_csv::read(&call.get::<Name>("csv")?, raw)?)?.merged(call)
    },
};

pub(crate) static GENERATE: &[Native] = natives! {
    "from"("start stop count fn") => generate,
};

fn generate(call: &Call) -> Result<Stream> {
    let (start, stop, count) =
        (call.time("start")?, call.time("stop")?, call.get::<usize>("count")?);
    let function: Function = call.get("fn")?;
    call.context.check_room(count, 2 * size_of::<i64>())?;
    let gap = stop.saturating_sub(start) / count.max(1) as i64;
    let mut values = Column::empty("_value", Kind::Int);
    for step in 0..count as i64 {
        values.push(Cell::convert(function.apply(
            call.context,
            call.position,
            [("n", step.into())],
        )?)?)?;
    }
    let times =
        Column::of_times("_time", (0..count as i64).map(|step| start + step * gap).collect());
    Stream::of(call, vec![Table::new(vec![times, values])])
}
