//! `pivot()`: the values of some columns become the names of new ones.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trefoil_series::Held;

use crate::error::bail;
use crate::library::natives;
use crate::runtime::{Call, Context, Name, Native, Origin, Sink, Stream};
use crate::table::GroupKey;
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

/// One output table in the making.
struct Sheet {
    /// The columns of the group key and the row key.
    margin: Table,
    rows: HashMap<Vec<Cell>, usize>,
    /// Each new column, empty but for its name and type, and its cells.
    columns: Vec<(Column, Vec<Cell>)>,
    places: HashMap<String, usize>,
    memory: Held,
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
            let mut sheets: BTreeMap<GroupKey, Sheet> = BTreeMap::new();
            input.for_each_part(context, &mut |table| {
                let mut key = table.key();
                key.retain(|(name, _)| !self.is_consumed(name));
                if in_order && !sheets.contains_key(&key) {
                    finish(std::mem::take(&mut sheets), sink)?;
                }
                let sheet = sheets.entry(key).or_insert_with(|| self.sheet(context, &table));
                self.add(context, sheet, &table).map_err(|error| error.at(position))
            })?;
            finish(sheets, sink)
        })
    }

    fn is_consumed(&self, name: &Name) -> bool {
        self.column_key.contains(name) || *name == self.value
    }

    fn sheet(&self, context: &Context, first: &Table) -> Sheet {
        let mut margin = first.take([]);
        margin.columns.retain(|it| {
            it.in_key && !self.is_consumed(&it.name) || self.row_key.contains(&it.name)
        });
        Sheet {
            margin,
            rows: HashMap::default(),
            columns: Vec::new(),
            places: HashMap::default(),
            memory: context.reservation(),
        }
    }

    fn add(&self, context: &Context, sheet: &mut Sheet, table: &Table) -> Result<()> {
        let find = |names: &[Name]| {
            names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>()
        };
        let (row_key, column_key, values) =
            (find(&self.row_key)?, find(&self.column_key)?, table.column(&self.value)?);
        let margin =
            find(&sheet.margin.columns.iter().map(|it| it.name.clone()).collect::<Vec<_>>())?;
        let one_column = column_key.iter().all(|column| column.constant().is_some());
        let mut place = 0;
        for row in 0..table.len() {
            context.tick()?;
            if row == 0 || !one_column {
                let label = |column: &&Column| match column.get(row) {
                    Cell::Null => "null".into(),
                    cell => crate::runtime::Value::from(cell).to_string(),
                };
                place = sheet
                    .place(column_key.iter().map(label).collect::<Vec<_>>().join("_"), values)?;
            }
            let line = *sheet
                .rows
                .entry(row_key.iter().map(|it| it.get(row)).collect())
                .or_insert(sheet.margin.length);
            let mut new_cells = 0;
            if line == sheet.margin.length {
                sheet.margin.length += 1;
                new_cells += 2 * (row_key.len() + 1);
                sheet
                    .margin
                    .columns
                    .iter_mut()
                    .zip(&margin)
                    .try_for_each(|(to, from)| to.push(from.get(row)))?;
            }
            let cells = &mut sheet.columns[place].1;
            new_cells += (line + 1).saturating_sub(cells.len());
            sheet.memory.grow(new_cells * size_of::<Cell>())?;
            cells.resize(cells.len().max(line + 1), Cell::Null);
            cells[line] = values.get(row);
        }
        Ok(())
    }
}

impl Sheet {
    fn place(&mut self, name: String, values: &Column) -> Result<usize> {
        if self.margin.find(&name).is_some() {
            bail!(
                "value {name:?} appears in a column key column, but a column named {name:?} already exists"
            );
        }
        let place = *self.places.entry(name).or_insert_with_key(|name| {
            self.columns.push((Column::empty(name.as_str(), values.kind()), Vec::new()));
            self.columns.len() - 1
        });
        self.columns[place].0.adopt(values.kind()).map(|()| place)
    }
}

fn finish(sheets: BTreeMap<GroupKey, Sheet>, sink: &mut Sink) -> Result<()> {
    for Sheet { mut margin, columns, mut memory, .. } in sheets.into_values() {
        memory
            .cover(margin.length.saturating_mul(columns.len()).saturating_mul(size_of::<u64>()))?;
        for (mut column, cells) in columns {
            cells.into_iter().try_for_each(|cell| column.push(cell))?;
            column.pad(margin.length);
            margin.columns.push(column);
        }
        sink(margin)?;
    }
    Ok(())
}
