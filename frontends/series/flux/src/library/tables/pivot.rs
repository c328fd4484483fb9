//! `pivot()`: the values of some columns become the names of new ones.

use super::sheets::Sheets;
use crate::error::bail;
use crate::library::natives;
use crate::runtime::{Call, Context, Name, Native, Origin, Stream};
use crate::table::{GroupKey, PART_BYTES};
use crate::{Cell, Column, Result, Table};

pub(crate) static UNIVERSAL: &[Native] = natives! {
    "pivot"("<-tables rowKey columnKey valueColumn") => |call| {
        Pivot { row_key: call.get("rowKey")?, column_key: call.get("columnKey")?, value: call.get("valueColumn")? }.apply(call)
    },
};

pub(crate) fn fields_as_columns(call: &Call) -> Result<Stream> {
    Pivot {
        row_key: vec!["_time".into()],
        column_key: vec!["_field".into()],
        value: "_value".into(),
    }
    .apply(call)
}

struct Pivot {
    row_key: Vec<Name>,
    column_key: Vec<Name>,
    value: Name,
}

impl Pivot {
    fn apply(self, call: &Call) -> Result<Stream> {
        if let Some(name) = self.row_key.iter().find(|name| self.column_key.contains(name)) {
            bail!("column name found in both rowKey and columnKey: {name}");
        }
        let (input, position) = (call.tables()?, call.position);
        // Storage gives the fields of a series one after another, so each sheet is soon complete.
        let in_order =
            matches!(input.origin(), Origin::Read(_)) && self.column_key == ["_field".into()];
        Stream::new(call, input.bounds(), move |context, sink| {
            let mut sheets = Sheets::new(context);
            input.for_each_part(context, &mut |table| {
                let mut key = table.key();
                key.retain(|(name, _)| !self.is_consumed(name));
                if in_order && !sheets.has(&key) {
                    std::mem::replace(&mut sheets, Sheets::new(context)).finish(sink)?;
                }
                self.add(context, &mut sheets, &key, &table).map_err(|error| error.at(position))
            })?;
            sheets.finish(sink)
        })
    }

    fn is_consumed(&self, name: &Name) -> bool {
        self.column_key.contains(name) || *name == self.value
    }

    fn add(
        &self,
        context: &Context,
        sheets: &mut Sheets,
        key: &GroupKey,
        table: &Table,
    ) -> Result<()> {
        let margin = || {
            let mut margin = table.heading();
            margin.columns.retain(|it| {
                it.in_key && !self.is_consumed(&it.name) || self.row_key.contains(&it.name)
            });
            margin
        };
        let find = |names: &[Name]| {
            names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>()
        };
        let (row_key, column_key, values) =
            (find(&self.row_key)?, find(&self.column_key)?, table.column(&self.value)?);
        let margin_cells = find(&sheets.get(key, margin)?.margin_names())?;
        let one_column = column_key.iter().all(|column| column.constant().is_some());
        let (mut place, mut rows) = (0, 0..table.len());
        while !rows.is_empty() {
            let (sheet, mut bytes) = (sheets.get(key, margin)?, 0);
            while bytes < PART_BYTES
                && let Some(row) = rows.next()
            {
                context.tick()?;
                if row == 0 || !one_column {
                    let label = |column: &&Column| match column.get(row) {
                        Cell::Null => "null".into(),
                        cell => crate::runtime::Value::from(cell).to_string(),
                    };
                    let name = column_key.iter().map(label).collect::<Vec<_>>().join("_");
                    place = sheet.place(name, values.kind())?;
                }
                let line = row_key.iter().map(|it| it.get(row)).collect();
                let margin = margin_cells.iter().map(|it| it.get(row));
                bytes += sheet.set(line, margin, place, values.get(row))?;
            }
            sheets.count(bytes)?;
        }
        Ok(())
    }
}
