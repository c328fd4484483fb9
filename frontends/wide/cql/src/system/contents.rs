//! The rows of the system tables, as named cells.

use std::net::{Ipv4Addr, SocketAddr};

use md5::{Digest, Md5};
use trefoil_engine::Transaction;
use trefoil_wide::names::quote_name;
use trefoil_wide::schema::{Column, IndexSpec, IndexTarget, Role, Schema};
use trefoil_wide::value::{self, composite, int, text};
use trefoil_wide::{Result, Type, Value};
use uuid::Uuid;

use super::{CLUSTER, CQL_VERSION, Outline, VIRTUAL, has_keyspace, outlines};
use crate::Request;
use crate::define::options::{self, text_map};

/// The Cassandra release whose behaviour is followed. Clients choose their schema queries by it.
const RELEASE: &str = "5.0.9";
const HOST_ID: Uuid = uuid::uuid!("74726566-6f69-4c00-8000-000000000001");

type Cells = Vec<(&'static str, Value)>;

pub(super) fn rows(tx: &Transaction, request: &Request, table: &Schema) -> Result<Vec<Cells>> {
    let mut rows = Vec::new();
    match (table.keyspace.as_str(), table.name.as_str()) {
        ("system", "local") => {
            rows.push(local(request, &crate::Cql::of(tx.engine())?.datacenter(), &outlines(tx)?))
        }
        ("system_schema", name) => {
            for outline in outlines(tx)?.into_iter().filter(|it| it.keyspace.name != VIRTUAL) {
                let keyspace = ("keyspace_name", text(&outline.keyspace.name));
                rows.extend(
                    of_keyspace(name, &outline)?
                        .into_iter()
                        .map(|row| [vec![keyspace.clone()], row].concat()),
                );
            }
        }
        _ => {}
    }
    Ok(rows)
}

fn texts(items: impl IntoIterator<Item = impl AsRef<str>>) -> Value {
    let items: Vec<Value> = items.into_iter().map(|item| text(item.as_ref())).collect();
    composite::collection(&Type::list(Type::Text), &items)
}

fn local(request: &Request, datacenter: &str, outlines: &[Outline]) -> Cells {
    let socket = request.address.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
    let (address, port) = (value::text::address(socket.ip()), int(socket.port().into()));
    let stored = outlines.iter().filter(|outline| !has_keyspace(&outline.keyspace.name));
    let version = stored
        .fold(Md5::new(), |digest, outline| digest.chain_update(format!("{outline:?}")))
        .finalize();
    vec![
        ("key", text("local")),
        ("bootstrapped", text("COMPLETED")),
        ("broadcast_address", address.clone()),
        ("broadcast_port", port.clone()),
        ("cluster_name", text(CLUSTER)),
        ("cql_version", text(CQL_VERSION)),
        ("data_center", text(datacenter)),
        ("host_id", value::uuid(HOST_ID)),
        ("listen_address", address.clone()),
        ("listen_port", port.clone()),
        ("native_protocol_version", text("4")),
        ("partitioner", text("org.apache.cassandra.dht.Murmur3Partitioner")),
        ("rack", text("rack1")),
        ("release_version", text(RELEASE)),
        ("rpc_address", address),
        ("rpc_port", port),
        ("schema_version", value::uuid(uuid::Builder::from_md5_bytes(version.into()).into_uuid())),
        ("tokens", texts(["0"])),
    ]
}

fn of_keyspace(system_table: &str, Outline { keyspace, tables }: &Outline) -> Result<Vec<Cells>> {
    let mut rows = Vec::new();
    match system_table {
        "keyspaces" => rows.push(vec![
            ("durable_writes", value::boolean(keyspace.durable_writes)),
            ("replication", text_map(&keyspace.replication)),
        ]),
        "types" => rows.extend(keyspace.types.values().map(|user| {
            vec![
                ("type_name", text(&user.name)),
                ("field_names", texts(user.fields.iter().map(|field| &field.name))),
                (
                    "field_types",
                    texts(user.fields.iter().map(|field| field.ty.declaration(field.unfrozen))),
                ),
            ]
        })),
        _ => {
            for (schema, indexes) in tables {
                let own = of_table(system_table, schema, indexes)?.into_iter();
                rows.extend(
                    own.map(|row| [vec![("table_name", text(&schema.name))], row].concat()),
                );
            }
        }
    }
    Ok(rows)
}

fn of_table(system_table: &str, schema: &Schema, indexes: &[IndexSpec]) -> Result<Vec<Cells>> {
    Ok(match system_table {
        "tables" => {
            let mut row: Cells = options::all(schema)?
                .into_iter()
                .map(|(name, _, setting)| (name, setting))
                .collect();
            row.push((
                "flags",
                texts(["compound"].into_iter().chain(schema.has_counters().then_some("counter"))),
            ));
            row.extend([
                ("id", value::uuid(schema.uuid)),
                ("dclocal_read_repair_chance", value::double(0.0)),
                ("read_repair_chance", value::double(0.0)),
            ]);
            vec![row]
        }
        "columns" => schema
            .columns
            .iter()
            .enumerate()
            .map(|(position, column)| column_row(schema, position, column))
            .collect(),
        "dropped_columns" => schema
            .dropped
            .iter()
            .map(|(column, when)| {
                [column_cells(column), vec![("dropped_time", value::bigint(*when))]].concat()
            })
            .collect(),
        "indexes" => indexes.iter().map(|index| index_row(schema, index)).collect(),
        _ => Vec::new(),
    })
}

fn column_cells(column: &Column) -> Cells {
    let kind = match column.role {
        Role::Partition => "partition_key",
        Role::Clustering => "clustering",
        Role::Static => "static",
        Role::Regular => "regular",
    };
    vec![
        ("column_name", text(&column.name)),
        ("kind", text(kind)),
        ("type", text(&column.ty.declaration(column.spread))),
    ]
}

fn column_row(schema: &Schema, position: usize, column: &Column) -> Cells {
    let (order, position) = match column.role {
        Role::Partition => ("none", position as i32),
        Role::Clustering => (
            if column.descending { "desc" } else { "asc" },
            (position - schema.partition_key().len()) as i32,
        ),
        _ => ("none", -1),
    };
    [
        column_cells(column),
        vec![
            ("clustering_order", text(order)),
            ("column_name_bytes", text(&column.name)),
            ("position", int(position)),
        ],
    ]
    .concat()
}

fn index_row(schema: &Schema, index: &IndexSpec) -> Cells {
    let mut options = index.options.clone();
    options.insert("target".into(), index_target(schema, index));
    options.extend(index.class.clone().map(|class| ("class_name".into(), class)));
    let kind = if index.class.is_some() { "CUSTOM" } else { "COMPOSITES" };
    vec![("index_name", text(&index.name)), ("kind", text(kind)), ("options", text_map(&options))]
}

/// What an index covers, as `CREATE INDEX` spells it.
pub(crate) fn index_target(schema: &Schema, index: &IndexSpec) -> String {
    let Some(column) = schema.position_of(index.column).map(|position| &schema.columns[position])
    else {
        return String::new();
    };
    match index.target {
        IndexTarget::Full if !column.ty.is_collection() => quote_name(&column.name).into_owned(),
        target => format!("{}({})", format!("{target:?}").to_lowercase(), quote_name(&column.name)),
    }
}
