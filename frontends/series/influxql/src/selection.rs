//! The series that a listing or a delete is about.

use std::collections::HashSet;

use trefoil_common::calendar::Zone;
use trefoil_series::{Bucket, Predicate, Reader, TimeRange};

use crate::condition::{self, Calendar};
use crate::error::require;
use crate::syntax::{Expression, Measurement, Name, Selection};
use crate::{Context, Result};

/// The chosen series of one measurement in one bucket.
pub(crate) struct Chosen<'a> {
    pub(crate) reader: &'a Reader,
    pub(crate) measurement: String,
    pub(crate) range: TimeRange,
    pub(crate) predicate: Predicate,
}

/// The chosen series of one item of `FROM` in one bucket.
pub(crate) struct Source<'a> {
    pub(crate) bucket: &'a Bucket,
    reader: &'a Reader,
    pub(crate) name: &'a Name,
    /// Those that `name` stands for; at least one.
    measurements: Vec<String>,
    pub(crate) range: TimeRange,
    /// The rest of `WHERE`.
    pub(crate) condition: Predicate,
}

/// The retention policies that an item of `FROM` means if it names none.
#[derive(Clone, Copy)]
pub(crate) enum Policies {
    All,
    Default,
}

/// Visits each measurement that a listing is about, in every retention policy unless it names one.
pub(crate) fn each_chosen(
    context: &Context,
    selection: &Selection,
    mut visit: impl FnMut(Chosen) -> Result<()>,
) -> Result<()> {
    each_source(context, selection, Policies::All, |source| {
        let Source { reader, measurements, range, condition, .. } = source;
        measurements.into_iter().try_for_each(|measurement| {
            let predicate = Predicate::measurement(&measurement).and(condition.clone());
            visit(Chosen { reader, measurement, range, predicate })
        })
    })
}

pub(crate) fn each_source(
    context: &Context,
    selection: &Selection,
    policies: Policies,
    mut visit: impl FnMut(Source) -> Result<()>,
) -> Result<()> {
    let snapshot = context.store.snapshot()?;
    let (range, condition) =
        Calendar { now: snapshot.now(), zone: Zone::UTC }.split(selection.condition.as_ref())?;
    let everything = [Measurement::default()];
    for named in
        if selection.measurements.is_empty() { &everything[..] } else { &selection.measurements }
    {
        let database = named.database.as_deref().or(selection.database.as_deref());
        let buckets = match policies {
            Policies::All => context.buckets(&snapshot, database, named.policy.as_deref())?,
            Policies::Default => {
                vec![context.bucket(&snapshot, database, named.policy.as_deref())?]
            }
        };
        for bucket in &buckets {
            let (reader, name) = (&snapshot.read(bucket)?, &named.name);
            let measurements = reader.candidate_measurements(&name.predicate())?;
            if measurements.is_empty() {
                continue;
            }
            let condition = match &condition {
                Some(condition) => on_tags(condition, reader, &measurements)?,
                None => Predicate::ALL,
            };
            visit(Source { bucket, reader, name, measurements, range, condition })?;
        }
    }
    Ok(())
}

/// A condition that names no field of any of `measurements`.
fn on_tags(condition: &Expression, reader: &Reader, measurements: &[String]) -> Result<Predicate> {
    let mut fields = HashSet::new();
    for measurement in measurements {
        fields.extend(reader.fields(measurement)?.into_iter().map(|(field, _)| field));
    }
    let narrowed = condition::narrow(condition, &|name| fields.contains(name));
    require!(
        narrowed.is_exact,
        "fields not supported in WHERE clause of SHOW, DELETE or DROP: compare tags with strings"
    );
    Ok(narrowed.predicate)
}
