//! Organizations and their buckets, as objects of the engine's catalog.

use std::fmt;
use std::sync::Arc;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use trefoil_engine::ObjectId;
use trefoil_engine::catalog::{self, Definition, Object};
use trefoil_engine::rights::Right;

use crate::changes::{self, Kind};
use crate::layout::Keys;
use crate::time::{DAY, HOUR};
use crate::{Error, Result, Snapshot, Store, TimeRange, upkeep};

const DEFAULT_ORGANIZATION: &str = "default";
const MAX_NAME_BYTES: usize = 1024;

/// Names an organization, bucket, mapping or task for good. It prints as 16 hexadecimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(pub ObjectId);

impl Id {
    /// Reads the printed form.
    pub fn parse(text: &str) -> Option<Self> {
        let number = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16)?;
        Self::deserialize(IntoDeserializer::<serde::de::value::Error>::into_deserializer(number))
            .ok()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0.get())
    }
}

/// A group of buckets with names of their own.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Organization {
    /// Its id.
    pub id: Id,
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: String,
}

/// What can be chosen about a bucket.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BucketSettings {
    /// How long points are kept, in nanoseconds: at least an hour, or `None` for ever.
    pub retention: Option<i64>,
    /// The span of time that is dropped at once, in nanoseconds. By default it follows retention.
    pub partition_width: Option<i64>,
    /// What it is for.
    pub description: String,
}

/// A named set of series with one retention.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bucket {
    /// Its id.
    pub id: Id,
    /// Its organization's id.
    pub organization: Id,
    /// Its name.
    pub name: String,
    /// Its retention and so on.
    pub settings: BucketSettings,
    /// When it was made.
    pub created_at: i64,
}

impl Bucket {
    /// The width of new partitions: whole hours, by default as InfluxDB's shard groups have.
    pub fn partition_width(&self) -> i64 {
        let default = match self.settings.retention {
            Some(retention) if retention < 2 * DAY => HOUR,
            Some(retention) if retention < 180 * DAY => DAY,
            _ => 7 * DAY,
        };
        self.settings.partition_width.map_or(default, |width| (width / HOUR).max(1) * HOUR)
    }

    /// The times that are within retention at `now`.
    pub(crate) fn retained(&self, now: i64) -> TimeRange {
        TimeRange::new(
            self.settings.retention.map_or(i64::MIN, |kept| now.saturating_sub(kept)),
            i64::MAX,
        )
    }

    /// What a right on this bucket names. It is made of ids, so a rename keeps the right.
    pub fn place(&self) -> [String; 3] {
        [crate::FRONT_END.into(), self.organization.to_string(), self.id.to_string()]
    }

    pub(crate) fn keys(&self) -> Keys {
        Keys(self.id.0)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct OrganizationEntry {
    description: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct BucketEntry {
    organization: Id,
    settings: BucketSettings,
    created_at: i64,
}

/// Makes a type a kind of catalog object of this front end, with a place that begins with its organization.
macro_rules! catalog_kind {
    ($entry:ty, $kind:literal, $to_change:ident, |$object:ident| $place:expr) => {
        impl trefoil_engine::catalog::Definition for $entry {
            const FRONT_END: &'static str = $crate::front_end::NAME;
            const KIND: &'static str = $kind;
            const TO_CHANGE: trefoil_engine::rights::Right =
                trefoil_engine::rights::Right::$to_change;
            type Index = ();

            fn place($object: &trefoil_engine::catalog::Object<Self>) -> Vec<String> {
                $place.iter().map(ToString::to_string).collect()
            }
        }
    };
}
pub(crate) use catalog_kind;

catalog_kind!(OrganizationEntry, "organization", Organizations, |it| [Id(it.id)]);
catalog_kind!(BucketEntry, "bucket", Admin, |it| [it.definition.organization, Id(it.id)]);

fn own_name<D: Definition>(object: &Object<D>) -> String {
    object.name.last().cloned().unwrap_or_default()
}

fn organization(object: Arc<Object<OrganizationEntry>>) -> Organization {
    Organization {
        id: Id(object.id),
        name: own_name(&object),
        description: object.definition.description.clone(),
    }
}

fn bucket(object: Arc<Object<BucketEntry>>) -> Bucket {
    let BucketEntry { organization, settings, created_at } = object.definition.clone();
    Bucket { id: Id(object.id), organization, name: own_name(&object), settings, created_at }
}

impl Snapshot {
    /// Every organization, oldest first.
    pub fn organizations(&self) -> Result<Vec<Organization>> {
        let mut all: Vec<_> = catalog::list(&self.tx, &[])?.into_iter().map(organization).collect();
        all.sort_by_key(|organization| organization.id);
        Ok(all)
    }

    /// The organization with this name, or else with this id.
    pub fn organization(&self, name_or_id: &str) -> Result<Organization> {
        match (catalog::get(&self.tx, &[name_or_id])?, Id::parse(name_or_id)) {
            (Some(found), _) => Ok(organization(found)),
            (None, Some(id)) => self.entry(id).map(organization),
            (None, None) => Err(Error::not_found("organization", name_or_id)),
        }
    }

    /// The buckets of one organization, by name.
    pub fn buckets(&self, owner: &Organization) -> Result<Vec<Bucket>> {
        Ok(catalog::list(&self.tx, &[&owner.id.to_string()])?.into_iter().map(bucket).collect())
    }

    /// The buckets of every organization.
    pub fn all_buckets(&self) -> Result<Vec<Bucket>> {
        Ok(catalog::list(&self.tx, &[])?.into_iter().map(bucket).collect())
    }

    /// The organization's bucket with this name, or else with this id.
    pub fn bucket(&self, owner: &Organization, name_or_id: &str) -> Result<Bucket> {
        if let Some(found) = self.bucket_named(owner, name_or_id)? {
            return Ok(found);
        }
        let by_id = Id::parse(name_or_id).map(|id| self.find_bucket(id)).transpose()?.flatten();
        by_id
            .filter(|found| found.organization == owner.id)
            .ok_or_else(|| Error::not_found("bucket", name_or_id))
    }

    /// The bucket with this id.
    pub fn bucket_by_id(&self, id: Id) -> Result<Bucket> {
        self.entry(id).map(bucket)
    }

    /// The bucket as it is now, if the caller has `right` on its points.
    pub(crate) fn bucket_to(&self, right: Right, id: Id) -> Result<Bucket> {
        let bucket = self.bucket_by_id(id)?;
        if let Some(caller) = self.tx.caller() {
            caller.require(right, &bucket.place(), format_args!("bucket {}", bucket.name))?;
        }
        Ok(bucket)
    }

    pub(crate) fn owner_of(&self, bucket: &Bucket) -> Result<Organization> {
        self.entry(bucket.organization).map(organization)
    }

    pub(crate) fn bucket_named(&self, owner: &Organization, name: &str) -> Result<Option<Bucket>> {
        Ok(catalog::get(&self.tx, &[&owner.id.to_string(), name])?.map(bucket))
    }

    pub(crate) fn find_bucket(&self, id: Id) -> Result<Option<Bucket>> {
        Ok(catalog::get_by_id(&self.tx, id.0)?.map(bucket))
    }

    /// The catalog entry with this id.
    pub fn entry<D: Definition>(&self, id: Id) -> Result<Arc<Object<D>>> {
        catalog::get_by_id(&self.tx, id.0)?.ok_or_else(|| Error::not_found(D::KIND, id))
    }

    /// Makes a catalog entry, or with `id` replaces one. The last part of `name` is the user's.
    pub fn put_entry<D: Definition>(
        &self,
        id: Option<Id>,
        name: &[&str],
        definition: D,
    ) -> Result<Arc<Object<D>>> {
        let own = name.last().copied().unwrap_or_default();
        if own.is_empty() || name.iter().any(|part| part.len() > MAX_NAME_BYTES) {
            return Err(Error::Invalid(format!(
                "the name of a {} must have 1 to {MAX_NAME_BYTES} bytes",
                D::KIND
            )));
        }
        let stored = match id {
            None => catalog::create(&self.tx, name, definition),
            Some(id) => catalog::alter(&self.tx, &*self.entry(id)?, |object| {
                (object.name, object.definition) =
                    (name.iter().map(|&part| part.into()).collect(), definition);
            }),
        };
        stored.map_err(|error| match error {
            trefoil_engine::Error::AlreadyExists { kind, .. } => {
                Error::AlreadyExists { kind, name: own.into() }
            }
            other => other.into(),
        })
    }

    /// Removes the catalog entry with this id.
    pub fn remove_entry<D: Definition>(&self, id: Id) -> Result<()> {
        Ok(catalog::remove(&self.tx, &*self.entry::<D>(id)?)?)
    }

    fn put_bucket(&self, id: Option<Id>, name: &str, entry: BucketEntry) -> Result<Bucket> {
        if entry.settings.retention.is_some_and(|retention| retention < HOUR) {
            return Err(Error::Invalid("retention policy duration must be at least 1h0m0s".into()));
        }
        self.entry::<OrganizationEntry>(entry.organization)?;
        self.put_entry(id, &[&entry.organization.to_string(), name], entry).map(bucket)
    }
}

impl Store {
    /// The oldest organization. If there is none, one called `default` is made.
    pub fn default_organization(&self) -> Result<Organization> {
        self.statement(|snapshot| match snapshot.organizations()?.into_iter().next() {
            Some(oldest) => Ok(oldest),
            None => snapshot.store().create_organization(DEFAULT_ORGANIZATION, ""),
        })
    }

    /// The organization called `name`, made if need be. An organization still called `default`
    /// takes the name if it is the only one, so that what was stored without naming one is there.
    pub fn claim_organization(&self, name: &str) -> Result<Organization> {
        self.statement(|snapshot| {
            match (snapshot.organization(name), snapshot.organizations()?.as_slice()) {
                (Err(Error::NotFound { .. }), [only]) if only.name == DEFAULT_ORGANIZATION => {
                    snapshot.store().update_organization(only.id, name, &only.description)
                }
                (Err(Error::NotFound { .. }), _) => snapshot.store().create_organization(name, ""),
                (found, _) => found,
            }
        })
    }

    /// Makes an organization.
    pub fn create_organization(&self, name: &str, description: &str) -> Result<Organization> {
        let entry = OrganizationEntry { description: description.into() };
        self.statement(|snapshot| {
            snapshot.put_entry(None, &[name], entry.clone()).map(organization)
        })
    }

    /// Renames or redescribes an organization.
    pub fn update_organization(
        &self,
        id: Id,
        name: &str,
        description: &str,
    ) -> Result<Organization> {
        let entry = OrganizationEntry { description: description.into() };
        self.statement(|snapshot| {
            snapshot.put_entry(Some(id), &[name], entry.clone()).map(organization)
        })
    }

    /// Drops an organization with its buckets and tasks.
    pub fn drop_organization(&self, id: Id) -> Result<()> {
        self.statement(|snapshot| {
            let (owner, store) = (organization(snapshot.entry(id)?), snapshot.store());
            // Buckets and tasks that the caller may not see would be left behind.
            for right in [Right::Organizations, Right::Admin, Right::WriteTasks] {
                let what = format_args!("organization {}", owner.name);
                snapshot.tx.require(right, &[crate::FRONT_END, &id.to_string()], what)?;
            }
            snapshot.buckets(&owner)?.iter().try_for_each(|bucket| store.drop_bucket(bucket.id))?;
            snapshot.dependents().map_or(Ok(()), |it| it.remove(snapshot, &owner, None))?;
            snapshot.remove_entry::<OrganizationEntry>(id)
        })
    }

    /// Makes a bucket.
    pub fn create_bucket(
        &self,
        owner: &Organization,
        name: &str,
        settings: BucketSettings,
    ) -> Result<Bucket> {
        self.statement(|snapshot| {
            let entry = BucketEntry {
                organization: owner.id,
                settings: settings.clone(),
                created_at: snapshot.now(),
            };
            snapshot.put_bucket(None, name, entry)
        })
    }

    /// The bucket with this name or id. If there is none, one that keeps points for ever is made.
    pub fn ensure_bucket(&self, owner: &Organization, name: &str) -> Result<Bucket> {
        self.statement(|snapshot| match snapshot.bucket(owner, name) {
            Err(Error::NotFound { .. }) => {
                snapshot.store().create_bucket(owner, name, BucketSettings::default())
            }
            found => found,
        })
    }

    /// Changes a bucket's name or settings. A shorter retention hides points at once.
    pub fn update_bucket(
        &self,
        id: Id,
        change: impl Fn(&mut String, &mut BucketSettings),
    ) -> Result<Bucket> {
        self.statement(|snapshot| {
            let old = snapshot.bucket_by_id(id)?;
            let Bucket { organization, mut name, mut settings, created_at, .. } = old.clone();
            change(&mut name, &mut settings);
            if name != old.name {
                changes::record(snapshot, &old, Kind::Rename, name.as_bytes())?;
            }
            let bucket = snapshot.put_bucket(
                Some(id),
                &name,
                BucketEntry { organization, settings, created_at },
            )?;
            if bucket.settings.retention != old.settings.retention {
                upkeep::after_new_retention(&snapshot.tx, &bucket)?;
            }
            Ok(bucket)
        })
    }

    /// Drops a bucket with its points and mappings.
    pub fn drop_bucket(&self, id: Id) -> Result<()> {
        self.statement(|snapshot| {
            let bucket = snapshot.bucket_by_id(id)?;
            changes::record(snapshot, &bucket, Kind::Drop, &[])?;
            snapshot.remove_mappings_to(&bucket)?;
            snapshot.remove_entry::<BucketEntry>(id)
        })
    }
}
