//! `$setWindowFields`, and `$fill`, which is built from it.
//!
//! Rows are sorted by partition and order, spilling if need be. Each partition is then held in
//! memory while its output columns are computed.

mod frame;
mod function;
mod numeric;
mod sliding;

use trefoil_engine::Reservation;

use self::function::WindowFunction;
use super::{Row, Rows, deferred};
use crate::code::{FAILED_TO_PARSE, TYPE_MISMATCH};
use crate::expr::Expr;
use crate::spill::{Sorter, holding};
use crate::value::key;
use crate::{Context, Doc, Options, Path, Result, SortOrder, Value, bail, doc, ensure};

/// A parsed `$setWindowFields`.
#[derive(Clone)]
pub(crate) struct Window {
    partition: Expr,
    order: Option<SortOrder>,
    outputs: Vec<(Path, WindowFunction)>,
}

impl Window {
    pub(super) fn parse(operand: &Value, context: &Context) -> Result<Self> {
        let options = Options::of("$setWindowFields", operand, "partitionBy sortBy output")?;
        let order = options
            .doc("sortBy")?
            .filter(|spec| !spec.is_empty())
            .map(|spec| SortOrder::parse(&spec, &context.collation))
            .transpose()?;
        let outputs = options.required("output", Options::doc)?;
        let outputs = outputs.iter().map(|(path, spec)| {
            Ok((Path::strict(path)?, WindowFunction::parse(&spec, order.as_ref(), context)?))
        });
        Ok(Self {
            partition: Expr::parse(&options.get("partitionBy"), context)?,
            outputs: outputs.collect::<Result<_>>()?,
            order,
        })
    }

    fn partition_key(&self, row: &Row, context: &Context) -> Result<Vec<u8>> {
        let partition = self.partition.evaluate_row(row, context)?.or_null();
        ensure!(partition.as_array().is_none(), TYPE_MISMATCH, "partitionBy cannot be an array");
        Ok(key::encode(&partition, &context.collation))
    }

    pub(super) fn run(self, input: Rows, context: Context) -> Rows {
        deferred(move || {
            let mut sorter = Sorter::new(usize::MAX, &context);
            for row in input {
                let row = row?;
                let mut key = self.partition_key(&row, &context)?;
                key.extend(self.order.as_ref().map_or(Ok(Vec::new()), |order| order.key(&row))?);
                sorter.push(&key, &row)?;
            }
            let mut sorted = sorter.finish()?.entries()?.peekable();
            let partitions = std::iter::from_fn(move || {
                let first = sorted.next()?;
                Some(first.and_then(|(_, first)| {
                    let prefix = self.partition_key(&first, &context)?;
                    let (mut rows, mut memory) = (vec![first], context.request.reservation());
                    while let Some(entry) = sorted.next_if(|entry| {
                        entry.as_ref().map_or(true, |entry| entry.0.starts_with(&prefix))
                    }) {
                        let row = entry?.1;
                        memory.grow(row.doc.memory())?;
                        rows.push(row);
                    }
                    self.compute(rows, memory, &context)
                }))
            });
            Ok(Box::new(partitions.flat_map(|rows| deferred(|| rows))))
        })
    }

    fn compute(&self, rows: Vec<Row>, mut memory: Reservation, context: &Context) -> Result<Rows> {
        let columns = self.outputs.iter().map(|(path, function)| {
            Ok((path.clone(), function.column(&rows, &mut memory, context)?.into_iter()))
        });
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let rows = rows.into_iter().map(move |mut row| {
            for (path, column) in &mut columns {
                path.set(&mut row.doc, column.next().unwrap_or_default());
            }
            Ok(row)
        });
        Ok(holding(Box::new(rows), memory))
    }
}

/// `$fill` is `$setWindowFields` for its methods and `$set` for its values.
pub(super) fn expand_fill(operand: &Value) -> Result<Vec<Doc>> {
    let options = Options::of("$fill", operand, "partitionBy partitionByFields sortBy output")?;
    let (mut methods, mut values) = (Doc::new(), Doc::new());
    for (path, spec) in options.required("output", Options::doc)?.iter() {
        let field = format!("${path}");
        match (spec.get("method").as_str(), spec.get("value").present()) {
            (Some("locf"), None) => methods.set(path, doc! { "$locf": field }),
            (Some("linear"), None) => methods.set(path, doc! { "$linearFill": field }),
            (None, Some(value)) => values.set(path, doc! { "$ifNull": vec![field.into(), value] }),
            _ => bail!(
                FAILED_TO_PARSE,
                "$fill of '{path}' needs either a value or the method 'locf' or 'linear'"
            ),
        }
    }
    let partition = match options.array("partitionByFields")? {
        Some(_) if !options.get("partitionBy").is_missing() => {
            bail!(6050204, "$fill takes partitionBy or partitionByFields, not both")
        }
        Some(paths) => {
            let field = |(number, path): (usize, &Value)| {
                (format!("key{number}").into(), format!("${}", path.as_str().unwrap_or("")).into())
            };
            Value::Doc(paths.iter().enumerate().map(field).collect())
        }
        None => options.get("partitionBy"),
    };
    let windows = (!methods.is_empty())
        .then(|| doc! { "$setWindowFields": doc! { "partitionBy": partition, "sortBy": options.get("sortBy"), "output": methods } });
    Ok(windows.into_iter().chain([doc! { "$set": values }]).collect())
}
