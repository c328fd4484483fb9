//! InfluxDB 1.x's databases and retention policies, which are other names for buckets.
//!
//! Bucket `b` is database `b` with policy `autogen`, and bucket `b/p` is database `b` with policy
//! `p`. A stored mapping adds another name, overrides one of these, or chooses the default policy.
//!
//! A mapping gives no claim on a bucket of another name: dropping the database or the policy, or
//! changing its duration, is then refused.

use serde::{Deserialize, Serialize};
use trefoil_engine::catalog;
use trefoil_engine::rights::Right;

use crate::buckets::catalog_kind;
use crate::{Bucket, BucketSettings, Error, Id, Organization, Result, Snapshot, Store};

/// The policy that a bucket without a `/` in its name stands for.
pub const DEFAULT_POLICY: &str = "autogen";

/// A database and policy, and the bucket behind them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mapping {
    /// Its id; the bucket's if it is implied.
    pub id: Id,
    /// The database's name.
    pub database: String,
    /// The retention policy's name.
    pub policy: String,
    /// The bucket's id.
    pub bucket: Id,
    /// Whether it is used when no policy is named.
    pub default: bool,
    /// Whether it follows from the bucket's name and is not stored.
    pub implied: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct MappingEntry {
    bucket: Id,
    default: bool,
}

catalog_kind!(MappingEntry, "mapping", Admin, |it| [
    it.name[0].clone(),
    it.definition.bucket.to_string()
]);

fn bucket_name(database: &str, policy: &str) -> String {
    if policy == DEFAULT_POLICY { database.into() } else { format!("{database}/{policy}") }
}

impl Bucket {
    /// The database and policy that its name stands for.
    fn implied_names(&self) -> (&str, &str) {
        self.name.split_once('/').unwrap_or((&self.name, DEFAULT_POLICY))
    }

    /// Fails unless it is named after this database and policy, and not only mapped to them.
    pub fn require_named_after(&self, database: &str, policy: &str) -> Result<()> {
        if self.implied_names() == (database, policy) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "{database}.{policy} is mapped to the bucket {}, which this statement does not name: \
             remove the mapping at /api/v2/dbrps, or change the bucket at /api/v2/buckets",
            self.name
        )))
    }
}

impl Snapshot {
    /// Every database and policy, in the order that their buckets were made.
    pub fn mappings(&self, owner: &Organization) -> Result<Vec<Mapping>> {
        let mut all = self.stored_mappings(owner.id, None)?;
        let stored = all.len();
        for bucket in self.buckets(owner)? {
            let (database, policy) = bucket.implied_names();
            let rivals = || all[..stored].iter().filter(|mapping| mapping.database == database);
            if !rivals().any(|mapping| mapping.policy == policy) {
                let default = policy == DEFAULT_POLICY && !rivals().any(|mapping| mapping.default);
                let (database, policy) = (database.into(), policy.into());
                all.push(Mapping {
                    id: bucket.id,
                    database,
                    policy,
                    bucket: bucket.id,
                    default,
                    implied: true,
                });
            }
        }
        all.sort_by_key(|mapping| mapping.bucket);
        Ok(all)
    }

    /// The policies of one database, oldest first.
    pub fn policies(&self, owner: &Organization, database: &str) -> Result<Vec<Mapping>> {
        let mut policies = self.mappings(owner)?;
        policies.retain(|mapping| mapping.database == database);
        if policies.is_empty() {
            Err(Error::DatabaseNotFound { name: database.into() })
        } else {
            Ok(policies)
        }
    }

    /// The bucket behind a database and a policy; without one, behind its default policy.
    pub fn bucket_of(
        &self,
        owner: &Organization,
        database: &str,
        policy: Option<&str>,
    ) -> Result<Bucket> {
        let is_wanted =
            |mapping: &Mapping| policy.map_or(mapping.default, |name| mapping.policy == name);
        if let Some(mapping) =
            self.stored_mappings(owner.id, Some(database))?.into_iter().find(is_wanted)
        {
            return self.bucket_by_id(mapping.bucket);
        }
        if let Some(bucket) =
            self.bucket_named(owner, &bucket_name(database, policy.unwrap_or(DEFAULT_POLICY)))?
        {
            return Ok(bucket);
        }
        let found = self.policies(owner, database)?.into_iter().find(is_wanted);
        self.bucket_by_id(
            found
                .ok_or_else(|| Error::PolicyNotFound { name: policy.unwrap_or_default().into() })?
                .bucket,
        )
    }

    /// Makes the oldest stored mapping of `database`, other than `except`, its default. False if there is none.
    fn pass_on_default(&self, owner: Id, database: &str, except: Id) -> Result<bool> {
        let others = self.stored_mappings(owner, Some(database))?.into_iter();
        let Some(heir) = others.filter(|it| it.id != except).min_by_key(|it| it.id) else {
            return Ok(false);
        };
        let entry = MappingEntry { bucket: heir.bucket, default: true };
        self.put_entry(Some(heir.id), &[&owner.to_string(), database, &heir.policy], entry)?;
        Ok(true)
    }

    fn stored_mappings(&self, owner: Id, database: Option<&str>) -> Result<Vec<Mapping>> {
        let owner = owner.to_string();
        let prefix: Vec<&str> = [owner.as_str()].into_iter().chain(database).collect();
        let mappings =
            catalog::list::<MappingEntry>(&self.tx, &prefix)?.into_iter().filter_map(|object| {
                let ([_, database, policy], MappingEntry { bucket, default }) =
                    (object.name.clone().try_into().ok()?, object.definition.clone());
                Some(Mapping {
                    id: Id(object.id),
                    database,
                    policy,
                    bucket,
                    default,
                    implied: false,
                })
            });
        Ok(mappings.collect())
    }

    pub(crate) fn remove_mappings_to(&self, bucket: &Bucket) -> Result<()> {
        let mappings = self.stored_mappings(bucket.organization, None)?;
        mappings
            .iter()
            .filter(|it| it.bucket == bucket.id)
            .try_for_each(|it| self.remove_entry::<MappingEntry>(it.id))
    }
}

impl Store {
    /// Makes `database` and `policy` a name of `bucket`, replacing any mapping of that name. A new
    /// default takes over from the old one, and a database's first policy is its default.
    pub fn map(
        &self,
        bucket: &Bucket,
        database: &str,
        policy: &str,
        default: bool,
    ) -> Result<Mapping> {
        self.statement(|snapshot| {
            let owner = snapshot.organization(&bucket.organization.to_string())?;
            // A new name could hide another bucket's, and so divert its writers.
            let place = [crate::FRONT_END, &owner.id.to_string()];
            snapshot.tx.require(
                Right::Admin,
                &place,
                format_args!("organization {}", owner.name),
            )?;
            let put = |id, policy: &str, bucket, default| {
                snapshot.put_entry(
                    id,
                    &[&owner.id.to_string(), database, policy],
                    MappingEntry { bucket, default },
                )
            };
            let mut siblings = snapshot.mappings(&owner)?;
            siblings.retain(|mapping| mapping.database == database);
            let default = default || siblings.iter().all(|mapping| mapping.policy == policy);
            for old in siblings.iter().filter(|old| default && old.default && !old.implied) {
                put(Some(old.id), &old.policy, old.bucket, false)?;
            }
            let replaced = siblings.iter().find(|old| old.policy == policy && !old.implied);
            let default = match replaced {
                Some(old) if old.default && !default => {
                    !snapshot.pass_on_default(owner.id, database, old.id)?
                }
                _ => default,
            };
            let id = Id(put(
                replaced.map(|old| old.id),
                policy,
                snapshot.bucket_by_id(bucket.id)?.id,
                default,
            )?
            .id);
            Ok(Mapping {
                id,
                database: database.into(),
                policy: policy.into(),
                bucket: bucket.id,
                default,
                implied: false,
            })
        })
    }

    /// Removes a stored mapping. Its bucket stays. If it was the default, another takes over.
    pub fn unmap(&self, id: Id) -> Result<()> {
        self.statement(|snapshot| {
            let removed = snapshot.entry::<MappingEntry>(id)?;
            if let ([_, database, _], true) = (&removed.name[..], removed.definition.default) {
                let owner = snapshot.bucket_by_id(removed.definition.bucket)?.organization;
                snapshot.pass_on_default(owner, database, id)?;
            }
            snapshot.remove_entry::<MappingEntry>(id)
        })
    }

    /// Makes the bucket for a new policy, and so the database too if it is new.
    pub fn create_policy(
        &self,
        owner: &Organization,
        database: &str,
        policy: &str,
        settings: BucketSettings,
        default: bool,
    ) -> Result<Bucket> {
        if database.contains('/') || database.is_empty() || policy.is_empty() {
            return Err(Error::Invalid("invalid name".into()));
        }
        self.atomically(|store| {
            let bucket =
                store.create_bucket(owner, &bucket_name(database, policy), settings.clone())?;
            if default
                && store.snapshot()?.bucket_of(owner, database, None).ok().as_ref() != Some(&bucket)
            {
                store.map(&bucket, database, policy, true)?;
            }
            Ok(bucket)
        })
    }

    /// Drops the bucket of each of the database's policies. An unknown database is no error.
    pub fn drop_database(&self, owner: &Organization, database: &str) -> Result<()> {
        self.statement(|snapshot| {
            let mut buckets = Vec::new();
            for mapping in snapshot.mappings(owner)?.iter().filter(|it| it.database == database) {
                let bucket = snapshot.bucket_by_id(mapping.bucket)?;
                // A second name for one of its own policies stands in nobody's way.
                if bucket.implied_names().0 != database {
                    bucket.require_named_after(database, &mapping.policy)?;
                }
                buckets.push(bucket.id);
            }
            buckets.dedup();
            snapshot
                .dependents()
                .map_or(Ok(()), |it| it.remove(snapshot, owner, Some(database)))?;
            buckets.into_iter().try_for_each(|bucket| snapshot.store().drop_bucket(bucket))
        })
    }
}
