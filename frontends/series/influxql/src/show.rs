//! `SHOW`: what the catalog knows. Listings from the tag index are in `listing.rs`.

use std::collections::BTreeSet;

use trefoil_series::Snapshot;

use crate::syntax::Show;
use crate::time::format_duration;
use crate::{Cell, Context, Header, Result, Sink, continuous, listing};

pub(crate) fn run(context: &Context, show: &Show, sink: &mut dyn Sink) -> Result<()> {
    let snapshot = context.store.snapshot()?;
    match show {
        Show::Databases => {
            sink.series(Header::new("databases", &["name"]))?;
            databases(context, &snapshot)?
                .into_iter()
                .try_for_each(|name| sink.row(vec![Cell::of(name)]))?;
        }
        Show::Policies { database } => {
            let policies =
                snapshot.policies(&context.organization, context.database(database.as_deref())?)?;
            sink.series(Header::new(
                "",
                &["name", "duration", "shardGroupDuration", "replicaN", "default"],
            ))?;
            for policy in policies {
                let bucket = snapshot.bucket_by_id(policy.bucket)?;
                let [retention, width] =
                    [bucket.settings.retention.unwrap_or(0), bucket.partition_width()]
                        .map(format_duration);
                sink.row(vec![
                    Cell::of(policy.policy),
                    Cell::of(retention),
                    Cell::of(width),
                    Cell::count(1),
                    Cell::of(policy.default),
                ])?;
            }
        }
        Show::ContinuousQueries => {
            for database in databases(context, &snapshot)? {
                sink.series(Header::new(&database, &["name", "query"]))?;
                for (_, task) in continuous::of_database(context, &database)? {
                    sink.row(vec![Cell::of(task.name), Cell::of(task.text)])?;
                }
            }
        }
        Show::Listing { what, counted: None, selection, page } => {
            listing::send_rows(context, what, selection, *page, sink)?
        }
        Show::Listing { what, counted: Some(counted), selection, .. } => {
            listing::send_counts(context, what, selection, *counted, sink)?
        }
    }
    Ok(())
}

fn databases(context: &Context, snapshot: &Snapshot) -> Result<Vec<String>> {
    let mut seen = BTreeSet::new();
    let names =
        snapshot.mappings(&context.organization)?.into_iter().map(|mapping| mapping.database);
    Ok(names.filter(|name| seen.insert(name.clone())).collect())
}
