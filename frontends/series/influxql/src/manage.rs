//! The statements that change databases and retention policies, or delete points.
//!
//! A retention policy is a bucket, and a database is a name that some buckets share.

use trefoil_series::{BucketSettings, DEFAULT_POLICY, Mapping, TimeRange};

use crate::error::require;
use crate::selection::{Policies, each_source};
use crate::syntax::{Change, PolicyOptions};
use crate::{Context, Result, continuous};

/// `context` is inside a transaction.
pub(crate) fn run(context: &Context, change: &Change) -> Result<()> {
    let Context { store, organization, .. } = context;
    match change {
        Change::CreateDatabase { database, policy } => {
            let exists = store
                .snapshot()?
                .mappings(organization)?
                .iter()
                .any(|mapping| mapping.database == *database);
            let (name, options) = policy.clone().unwrap_or_default();
            let name = name.as_deref().unwrap_or(DEFAULT_POLICY);
            if exists && policy.is_some() {
                require!(
                    find_policy(context, database, name)?.is_some(),
                    "retention policy conflicts with an existing policy"
                );
            }
            if !exists || policy.is_some() {
                create_policy(context, database, name, PolicyOptions { default: true, ..options })?;
            }
        }
        Change::DropDatabase(database) => store.drop_database(organization, database)?,
        Change::CreatePolicy { database, policy, options } => {
            store.snapshot()?.policies(organization, database)?;
            create_policy(context, database, policy, *options)?;
        }
        Change::AlterPolicy { database, policy, options } => {
            let bucket = store.snapshot()?.bucket_of(organization, database, Some(policy))?;
            if options.duration.or(options.shard_duration).is_some() {
                bucket.require_named_after(database, policy)?;
            }
            // The shard duration stays as it was, unless it is given or no longer fits.
            let width = Some(bucket.partition_width())
                .filter(|&width| options.duration.is_none_or(|kept| kept == 0 || width <= kept));
            let settings = options
                .applied_to(BucketSettings { partition_width: width, ..bucket.settings.clone() });
            let bucket = store.update_bucket(bucket.id, |_, stored| *stored = settings.clone())?;
            if options.default {
                store.map(&bucket, database, policy, true)?;
            }
        }
        Change::DropPolicy { database, policy } => {
            if find_policy(context, database, policy)?.is_some() {
                let bucket = store.snapshot()?.bucket_of(organization, database, Some(policy))?;
                bucket.require_named_after(database, policy)?;
                store.drop_bucket(bucket.id)?;
            }
        }
        Change::Delete { selection, whole_series } => {
            // As in InfluxDB 2, `DELETE` spares the policies that it does not name.
            let policies = if *whole_series { Policies::All } else { Policies::Default };
            each_source(context, selection, policies, |source| {
                require!(
                    !whole_series || source.range == TimeRange::ALL,
                    "DROP SERIES doesn't support time in WHERE clause"
                );
                let predicate = source.name.predicate().and(source.condition.clone());
                Ok(store.delete(source.bucket, source.range, &predicate)?)
            })?;
        }
        Change::CreateContinuousQuery(query) => continuous::create(context, query)?,
        Change::DropContinuousQuery { database, name } => {
            continuous::remove(context, database, name)?
        }
    }
    Ok(())
}

fn find_policy(context: &Context, database: &str, policy: &str) -> Result<Option<Mapping>> {
    let mappings = context.store.snapshot()?.mappings(&context.organization)?;
    Ok(mappings
        .into_iter()
        .find(|mapping| mapping.database == database && mapping.policy == policy))
}

/// Creating the same policy again is no error.
fn create_policy(
    context: &Context,
    database: &str,
    policy: &str,
    options: PolicyOptions,
) -> Result<()> {
    let settings = options.applied_to(BucketSettings::default());
    let Some(existing) = find_policy(context, database, policy)? else {
        return Ok(context
            .store
            .create_policy(&context.organization, database, policy, settings, options.default)
            .map(drop)?);
    };
    let bucket = context.store.snapshot()?.bucket_by_id(existing.bucket)?;
    let is_same = bucket.settings.retention == settings.retention
        && settings.partition_width.is_none_or(|width| width == bucket.partition_width())
        && (existing.default || !options.default);
    require!(is_same, "retention policy already exists");
    Ok(())
}

impl PolicyOptions {
    fn applied_to(self, settings: BucketSettings) -> BucketSettings {
        let given = |duration: Option<i64>, otherwise| {
            duration.map_or(otherwise, |duration| (duration != 0).then_some(duration))
        };
        BucketSettings {
            retention: given(self.duration, settings.retention),
            partition_width: given(self.shard_duration, settings.partition_width),
            ..settings
        }
    }
}
