//! The rows of the system tables, as named cells.

use std::net::{Ipv4Addr, SocketAddr};

use md5::{Digest, Md5};
use trefoil_engine::Transaction;
use trefoil_wide::names::quote_name;
use trefoil_wide::schema::{Column, IndexSpec, IndexTarget, Role, Schema};
use trefoil_wide::value::{self, composite, int, text};
use trefoil_wide::{Result, Type, Value};
use uuid::Uuid;

use super::{CLUSTER, CQL_VERSION, Node, Outline, VIRTUAL, has_keyspace, outlines};
use crate::define::options::{self, text_map};
use crate::{Cql, Request};

/// The Cassandra release whose behaviour is followed. Clients choose their schema queries by it.
const RELEASE: &str = "5.0.9";
const HOST_ID: Uuid = uuid::uuid!("74726566-6f69-4c00-8000-000000000001");
/// Drivers that route by token spread their requests more evenly with more.
const TOKENS_PER_NODE: usize = 16;

type Cells = Vec<(&'static str, Value)>;

pub(super) fn rows(tx: &Transaction, request: &Request, table: &Schema) -> Result<Vec<Cells>> {
    let mut rows = Vec::new();
    match (table.keyspace.as_str(), table.name.as_str()) {
        ("system", "local") => rows.push(local(tx, reached(request))?),
        ("system", "peers") => rows = peers(tx, reached(request), false)?,
        ("system", "peers_v2") => rows = peers(tx, reached(request), true)?,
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

fn reached(request: &Request) -> SocketAddr {
    let socket = request.address.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
    SocketAddr::new(socket.ip().to_canonical(), socket.port())
}

fn uuid_of(digest: Md5) -> Uuid {
    uuid::Builder::from_md5_bytes(digest.finalize().into()).into_uuid()
}

/// Every server reads the one schema, so they always agree.
fn schema_version(tx: &Transaction) -> Result<Value> {
    let stored = outlines(tx)?.into_iter().filter(|outline| !has_keyspace(&outline.keyspace.name));
    let digest = stored.fold(Md5::new(), |digest, it| digest.chain_update(format!("{it:?}")));
    Ok(value::uuid(uuid_of(digest)))
}

/// What `local` and both tables of peers say of a node. Of several nodes, each has all the data, and an id and tokens
/// that follow from its address, so that they outlast a restart.
fn node(address: Option<SocketAddr>, datacenter: &str, schema_version: Value) -> Cells {
    let (id, mut tokens) = match address {
        None => (HOST_ID, vec!["0".to_owned()]),
        Some(address) => {
            let hash = |number| uuid_of(Md5::new().chain_update(format!("{address} {number}")));
            let token = |number| hash(number).as_u64_pair().0.cast_signed().to_string();
            (hash(0), (1..=TOKENS_PER_NODE).map(token).collect())
        }
    };
    tokens.sort();
    vec![
        ("data_center", text(datacenter)),
        ("host_id", value::uuid(id)),
        ("rack", text("rack1")),
        ("release_version", text(RELEASE)),
        ("schema_version", schema_version),
        ("tokens", texts(tokens)),
    ]
}

fn local(tx: &Transaction, socket: SocketAddr) -> Result<Cells> {
    let (address, port) = (value::text::address(socket.ip()), int(socket.port().into()));
    let (engine, version) = (tx.engine(), schema_version(tx)?);
    let mut cells =
        node(engine.is_shared().then_some(socket), &Cql::of(engine)?.datacenter(), version);
    cells.extend([
        ("key", text("local")),
        ("bootstrapped", text("COMPLETED")),
        ("broadcast_address", address.clone()),
        ("broadcast_port", port.clone()),
        ("cluster_name", text(CLUSTER)),
        ("cql_version", text(CQL_VERSION)),
        ("listen_address", address.clone()),
        ("listen_port", port.clone()),
        ("native_protocol_version", text("4")),
        ("partitioner", text("org.apache.cassandra.dht.Murmur3Partitioner")),
        ("rpc_address", address),
        ("rpc_port", port),
    ]);
    Ok(cells)
}

/// A driver that reads the table without ports takes every node to have the port that it has `reached`.
fn peers(tx: &Transaction, reached: SocketAddr, has_ports: bool) -> Result<Vec<Cells>> {
    let nodes = Cql::of(tx.engine())?.roster.peers(tx)?;
    let mut peers = Node::seen_from(&nodes, reached);
    peers.retain(|socket, _| has_ports || socket.port() == reached.port());
    if peers.is_empty() {
        return Ok(Vec::new());
    }
    let version = schema_version(tx)?;
    let row = |(socket, peer): (SocketAddr, &Node)| {
        let (address, port) = (value::text::address(socket.ip()), int(socket.port().into()));
        let mut cells = node(Some(socket), &peer.datacenter, version.clone());
        cells.push(("peer", address.clone()));
        if has_ports {
            cells.extend([("peer_port", port.clone()), ("native_port", port)]);
        }
        cells.push((if has_ports { "native_address" } else { "rpc_address" }, address));
        cells
    };
    Ok(peers.into_iter().map(row).collect())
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
