//! Finds what has changed in the schema, whoever changed it: a client, a program, another server or a primary.

use std::collections::BTreeMap;
use std::fmt::Debug;

use md5::{Digest, Md5};
use trefoil_engine::Transaction;
use trefoil_wide::Result;

use super::{Outline, has_keyspace, outlines};
use crate::SchemaChange;

/// In the order in which they can be made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Keyspace,
    Type,
    Table,
}

/// The keyspace, and for a type or a table its own name.
type Name = (String, Target, Option<String>);

/// A digest of each keyspace, type and table.
pub struct SchemaDigest(BTreeMap<Name, [u8; 16]>);

impl SchemaDigest {
    /// Of the schema that `tx` sees.
    pub fn of(tx: &Transaction) -> Result<Self> {
        let mut digests = BTreeMap::new();
        for Outline { keyspace, tables } in outlines(tx)? {
            if has_keyspace(&keyspace.name) {
                continue;
            }
            let mut add = |target, name: Option<&String>, definition: &dyn Debug| {
                let digest = Md5::digest(format!("{definition:?}")).into();
                digests.insert((keyspace.name.clone(), target, name.cloned()), digest);
            };
            add(Target::Keyspace, None, &(&keyspace.replication, keyspace.durable_writes));
            keyspace.types.iter().for_each(|(name, it)| add(Target::Type, Some(name), it));
            tables.iter().for_each(|table| add(Target::Table, Some(&table.0.name), table));
        }
        Ok(Self(digests))
    }

    /// What leads from `earlier` to this. The drop of a keyspace stands for all that was in it.
    pub fn changes_since(&self, earlier: &Self) -> Vec<SchemaChange> {
        let is_told = |(keyspace, target, _): &&Name| {
            *target == Target::Keyspace
                || self.0.contains_key(&(keyspace.clone(), Target::Keyspace, None))
        };
        let gone = earlier.0.keys().rev().filter(|name| !self.0.contains_key(name)).filter(is_told);
        let others = self.0.iter().filter_map(|(name, digest)| match earlier.0.get(name) {
            None => Some(("CREATED", name)),
            Some(before) if before != digest => Some(("UPDATED", name)),
            Some(_) => None,
        });
        let changes = gone.map(|name| ("DROPPED", name)).chain(others);
        Vec::from_iter(changes.map(|(change, (keyspace, target, name))| {
            let target = match target {
                Target::Keyspace => "KEYSPACE",
                Target::Type => "TYPE",
                Target::Table => "TABLE",
            };
            SchemaChange { change, target, keyspace: keyspace.clone(), name: name.clone() }
        }))
    }
}
