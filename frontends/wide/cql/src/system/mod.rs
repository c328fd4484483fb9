//! The system keyspaces, through which drivers learn the cluster and the schema. Nothing in them is stored.

mod changes;
mod contents;
mod nodes;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub use changes::SchemaDigest;
pub(crate) use contents::index_target;
pub use nodes::Node;
pub(crate) use nodes::Roster;
use trefoil_engine::Transaction;
use trefoil_wide::schema::{IndexSpec, Keyspace, Schema};
use trefoil_wide::{
    Cell, Datum, Error, Partitions, Result, Row, Scan, Value, catalog, compare_keys, token,
};

use crate::syntax::ast::{Action, Definition, Statement};
use crate::{Request, define, syntax};

/// The version of CQL that Cassandra 5 speaks.
pub const CQL_VERSION: &str = "3.4.7";
pub(crate) const CLUSTER: &str = "Trefoil";
/// As in Cassandra, `system_schema` does not list this keyspace.
const VIRTUAL: &str = "system_virtual_schema";
const KEYSPACES: [&str; 3] = ["system", "system_schema", VIRTUAL];

pub(crate) struct SystemTable {
    pub schema: Schema,
}

static TABLES: LazyLock<Vec<SystemTable>> = LazyLock::new(|| {
    let define = |text| {
        let Ok(Statement::Define(Definition { name, action: Action::CreateTable(new), .. })) =
            syntax::parse(text)
        else {
            return None;
        };
        define::new_schema(&keyspace(&name.keyspace?), &name.name, &new)
            .ok()
            .map(|schema| SystemTable { schema })
    };
    syntax::split_script(include_str!("tables.cql"))
        .into_iter()
        .flatten()
        .filter_map(define)
        .collect()
});

fn keyspace(name: &str) -> Keyspace {
    let replication =
        BTreeMap::from([("class".into(), "org.apache.cassandra.locator.LocalStrategy".into())]);
    Keyspace { name: name.to_owned(), replication, durable_writes: true, types: BTreeMap::new() }
}

pub(crate) fn has_keyspace(name: &str) -> bool {
    KEYSPACES.contains(&name)
}

pub(crate) fn table(keyspace: &str, name: &str) -> Result<&'static SystemTable> {
    let found =
        TABLES.iter().find(|table| table.schema.keyspace == keyspace && table.schema.name == name);
    found.ok_or_else(|| Error::NotFound(format!("table {keyspace}.{name}")))
}

/// A keyspace, with its tables and their indexes.
#[derive(Debug)]
pub(crate) struct Outline {
    pub keyspace: Keyspace,
    pub tables: Vec<(Schema, Vec<IndexSpec>)>,
}

/// The whole schema, system keyspaces included, by name.
pub(crate) fn outlines(tx: &Transaction) -> Result<Vec<Outline>> {
    let mut outlines = Vec::new();
    for keyspace in catalog::keyspaces(tx)? {
        let tables = catalog::tables(tx, &keyspace.name)?;
        let tables = tables
            .iter()
            .map(|table| (Schema::clone(table), table.indexes().cloned().collect()))
            .collect();
        outlines.push(Outline { keyspace, tables });
    }
    for name in KEYSPACES {
        let tables = TABLES
            .iter()
            .filter(|table| table.schema.keyspace == name)
            .map(|table| (table.schema.clone(), Vec::new()));
        outlines.push(Outline { keyspace: keyspace(name), tables: tables.collect() });
    }
    outlines.sort_by(|left, right| left.keyspace.name.cmp(&right.keyspace.name));
    Ok(outlines)
}

impl SystemTable {
    /// The rows that a scan asks for, in the order that a stored table would give them.
    pub(crate) fn read(
        &self,
        tx: &Transaction,
        request: &Request,
        scan: &Scan,
    ) -> Result<Vec<Row>> {
        let schema = &self.schema;
        let (partition_len, key_len) = (schema.partition_key().len(), schema.primary_key().len());
        let mut rows = Vec::new();
        for cells in contents::rows(tx, request, schema)? {
            let mut values = vec![None; schema.columns.len()];
            for (name, value) in cells {
                values[schema.position(name)?] = Some(value);
            }
            let data = values.drain(key_len..).map(|value| {
                value.map_or(Datum::Null, |value| Datum::Single(Cell::lasting(value, 0)))
            });
            let data = data.collect();
            rows.push(Row { key: values.into_iter().flatten().collect(), data, is_inserted: true });
        }
        let order = |left: &[Value], right: &[Value]| {
            let token = |key: &[Value]| {
                matches!(scan.partitions, Partitions::Tokens(..))
                    .then(|| token(&key[..partition_len]))
            };
            let within =
                compare_keys(schema.clustering(), &left[partition_len..], &right[partition_len..]);
            let between = token(left).cmp(&token(right)).then(compare_keys(
                schema.partition_key(),
                left,
                right,
            ));
            between.then(if scan.reversed { within.reverse() } else { within })
        };
        rows.retain(|row| {
            let (partition, clustering) = row.key.split_at(partition_len);
            let is_named = match &scan.partitions {
                Partitions::Keys(keys) => keys.iter().any(|key| key == partition),
                Partitions::Tokens(tokens, _) => tokens.contains(&token(partition)),
            };
            is_named
                && scan.slices.iter().any(|slice| slice.contains(schema.clustering(), clustering))
                && scan.after.as_ref().is_none_or(|after| order(&row.key, after).is_gt())
        });
        rows.sort_by(|left, right| order(&left.key, &right.key));
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_system_table_is_defined() {
        assert_eq!(super::TABLES.len(), include_str!("tables.cql").matches("CREATE TABLE").count());
    }
}
