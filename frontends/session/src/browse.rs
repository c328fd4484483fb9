//! What a caller may look at, and the keys that lie beneath one of its records.

#![cfg_attr(
    not(all(feature = "documents", feature = "series", feature = "wide")),
    allow(unused, reason = "a build without some model leaves shared code unused")
)]

use serde_json::{Map, Value as Json};
use trefoil_engine::inspect::{self, Explained, Summary};
use trefoil_engine::rights::Right;

use crate::Session;
use crate::access::Model;

/// Why a listing or a record's keys could not be had. Each model has errors of its own.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// A collection, bucket or table. Its name has two parts: a database, organization or keyspace, and its own.
pub struct Listed {
    /// Which of the three it is.
    pub model: Model,
    /// Its id and name, not yet measured.
    pub object: Summary,
    /// The same of its indexes.
    pub indexes: Vec<Summary>,
}

impl Session {
    /// The collections, buckets and tables that the caller may read.
    pub fn readable_objects(&self) -> Result<Vec<Listed>, Error> {
        // Listed as the owner, since a bucket's name includes its organization's.
        let tx = self.scope.read()?.for_caller(None);
        let mut summaries = inspect::unmeasured_objects(&tx)?.into_iter().peekable();
        let mut listed = Vec::new();
        while let Some(object) = summaries.next() {
            let indexes =
                std::iter::from_fn(|| summaries.next_if(|it| it.kind == "index")).collect();
            let (model, place) = match (object.front_end.as_str(), object.kind.as_str()) {
                ("documents", "collection") => (Model::Documents, object.name.clone()),
                ("wide", "table") => (Model::Wide, object.name.clone()),
                #[cfg(feature = "series")]
                ("series", "bucket") => {
                    let snapshot = trefoil_series::Store::new(tx.scope()).snapshot()?;
                    let bucket = snapshot
                        .bucket(&snapshot.organization(&object.name[0])?, &object.name[1])?;
                    (Model::Series, bucket.place()[1..].to_vec())
                }
                _ => continue,
            };
            let place = [vec![model.place().to_owned()], place].concat();
            if self.scope.caller().is_none_or(|caller| caller.may(Right::Read, &place)) {
                listed.push(Listed { model, object, indexes });
            }
        }
        Ok(listed)
    }

    /// The keys that a record occupies. It is given as an [answer](crate::answers) shows it.
    #[allow(unreachable_patterns, reason = "a build may have any of the models")]
    pub fn footprint(
        &self,
        model: Model,
        [owner, name]: [&str; 2],
        record: &Map<String, Json>,
    ) -> Result<Vec<Explained>, Error> {
        let tx = self.scope.read()?;
        let member = |name: &str| record.get(name).ok_or_else(|| lacking(name));
        match model {
            #[cfg(feature = "documents")]
            Model::Documents => {
                let id = crate::documents::Value::from_json(member("_id")?.clone())?;
                Ok(trefoil_document::footprint(&tx, &owner.into(), name, &id)?)
            }
            #[cfg(feature = "wide")]
            Model::Wide => {
                let table = trefoil_cql::stored_table(&tx, owner, name)?;
                let mut key = Vec::new();
                for column in table.primary_key() {
                    let json = member(&column.name)?.to_string();
                    key.extend(trefoil_wide::value::json::parse(&column.ty, &json)?);
                }
                Ok(trefoil_wide::footprint(&tx, &table, &key)?)
            }
            #[cfg(feature = "series")]
            Model::Series => {
                const NOT_TAGS: [&str; 7] =
                    ["result", "_start", "_stop", "_time", "_value", "_field", "_measurement"];
                let text = |name: &str| member(name)?.as_str().ok_or_else(|| lacking(name));
                let time = crate::series::flux::parse_time(text("_time")?)
                    .ok_or_else(|| lacking("_time"))?;
                let tags = record.iter().filter(|(name, _)| !NOT_TAGS.contains(&name.as_str()));
                let mut tags: Vec<_> = tags
                    .filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
                    .collect();
                let snapshot = trefoil_series::Store::new(tx.scope()).snapshot()?;
                let bucket = snapshot.bucket(&snapshot.organization(owner)?, name)?;
                Ok(snapshot.footprint(
                    &bucket,
                    text("_measurement")?,
                    &mut tags,
                    text("_field")?,
                    time,
                )?)
            }
            _ => Err("this build of Trefoil lacks that model".into()),
        }
    }
}

fn lacking(member: &str) -> Error {
    format!("a record cannot be found without its {member}").into()
}
