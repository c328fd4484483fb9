//! `SELECT ... INTO`: writes the result as points.

use trefoil_series::{Batch, FieldValue, Point, TimeRange};

use super::Plan;
use crate::syntax::{Measurement, Name, Select};
use crate::{Context, Result};

const BATCH_POINTS: usize = 10_000;

/// Returns the number of points written. `context` must be inside a transaction.
pub(crate) fn write_into(
    context: &Context,
    select: &Select,
    target: &Measurement,
    within: TimeRange,
) -> Result<usize> {
    let bucket = context.bucket(
        &context.store.snapshot()?,
        target.database.as_deref(),
        target.policy.as_deref(),
    )?;
    let request = context.store.request();
    let plan = Plan::new(context, select, within)?;
    let (mut batch, mut written) = (Batch::new(), 0);
    for group in plan.groups(request)?.each {
        let group = group?;
        let measurement =
            if let Name::Exactly(name) = &target.name { name } else { &group.measurement };
        let series = plan
            .dimensions
            .iter()
            .zip(&group.tags)
            .fold(Point::new(measurement), |point, (key, value)| point.tag(key, value));
        for row in plan.rows(&group, plan.range, request) {
            let row = row?;
            let (mut point, mut has_field) = (series.clone().time(row.time), false);
            for (column, value) in plan.columns.iter().zip(row.values) {
                match value.filter(super::is_finite) {
                    Some(FieldValue::String(tag)) if column.identifies_point => {
                        point = point.tag(&column.name, &*tag)
                    }
                    Some(value) => (point, has_field) = (point.field(&column.name, value), true),
                    None => {}
                }
            }
            if has_field {
                batch.push(&point)?;
                written += 1;
            }
            if batch.len() == BATCH_POINTS {
                context.store.write(&bucket, &std::mem::take(&mut batch))?;
            }
        }
    }
    context.store.write(&bucket, &batch)?;
    Ok(written)
}
