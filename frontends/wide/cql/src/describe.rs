//! `DESCRIBE`: the schema as the statements that would make it again, spelled as Cassandra spells them.

use std::collections::BTreeMap;
use std::sync::Arc;

use trefoil_engine::Transaction;
use trefoil_wide::names::{quote_name, quote_text};
use trefoil_wide::schema::{Column, IndexSpec, Keyspace, Role, Schema};
use trefoil_wide::value::{self, composite, text};
use trefoil_wide::{Error, Result, Type, UserType, invalid};

use crate::define::options;
use crate::plan::keyspace_of;
use crate::syntax::ast::{Describe, ObjectKind};
use crate::system::{self, Outline, index_target};
use crate::{Rows, Spec};

/// One object of the schema.
struct Item {
    keyspace: String,
    kind: ObjectKind,
    name: String,
    /// The table, if it is an index.
    table: Option<String>,
    statement: String,
}

pub(crate) fn run(tx: &Transaction, describe: &Describe, current: Option<&str>) -> Result<Rows> {
    let outlines = system::outlines(tx)?;
    let mut items = Vec::new();
    outlines.iter().try_for_each(|outline| list(outline, &mut items))?;
    match describe {
        Describe::Cluster => {
            return Ok(answer(
                &["cluster", "partitioner", "snitch"],
                [[system::CLUSTER, "Murmur3Partitioner", "SimpleSnitch"]],
            ));
        }
        Describe::Names(kind) => {
            items.retain(|item| {
                item.kind == *kind
                    && (*kind == ObjectKind::Keyspace
                        || current.is_none_or(|current| current == item.keyspace))
            });
            items.sort_by(|left, right| {
                (&left.keyspace, &left.name).cmp(&(&right.keyspace, &right.name))
            });
        }
        Describe::Schema { full } => {
            items.retain(|item| *full || !system::has_keyspace(&item.keyspace))
        }
        Describe::Keyspace { name, only } => {
            let name = name
                .as_deref()
                .or(current)
                .ok_or_else(|| invalid!("name a keyspace, or USE one"))?;
            items.retain(|item| {
                item.keyspace == name && (!only || item.kind == ObjectKind::Keyspace)
            });
            items.first().ok_or_else(|| Error::NotFound(format!("keyspace {name}")))?;
        }
        Describe::Object(None, name)
            if name.keyspace.is_none()
                && outlines.iter().any(|it| it.keyspace.name == name.name) =>
        {
            items.retain(|item| item.keyspace == name.name);
        }
        Describe::Object(kind, name) => {
            let (keyspace, name) = (keyspace_of(name, current)?, &name.name);
            items.retain(|item| {
                let is_wanted = |own: ObjectKind| {
                    kind.map_or(matches!(own, ObjectKind::Table | ObjectKind::Index), |kind| {
                        kind == own
                    })
                };
                let belongs = item.table.as_ref() == Some(name) && is_wanted(ObjectKind::Table);
                item.keyspace == keyspace
                    && (belongs || (item.name == *name && is_wanted(item.kind)))
            });
            items.first().ok_or_else(|| Error::NotFound(format!("{keyspace}.{name}")))?;
        }
    }
    let columns = &["keyspace_name", "type", "name", "create_statement"]
        [..if matches!(describe, Describe::Names(_)) { 3 } else { 4 }];
    let row = |item: Item| {
        [
            quote_name(&item.keyspace).into_owned(),
            format!("{:?}", item.kind).to_lowercase(),
            quote_name(&item.name).into_owned(),
            item.statement,
        ]
    };
    Ok(answer(columns, items.into_iter().map(row)))
}

fn answer(
    columns: &[&str],
    rows: impl IntoIterator<Item = impl IntoIterator<Item = impl AsRef<str>>>,
) -> Rows {
    let spec = |name: &&str| Spec {
        keyspace: "system".into(),
        table: "describe".into(),
        name: (*name).into(),
        ty: Type::Text,
    };
    let rows = rows.into_iter().map(|row| {
        row.into_iter().take(columns.len()).map(|cell| Some(value::text(cell.as_ref()))).collect()
    });
    Rows::listed(columns.iter().map(spec).collect(), rows.collect())
}

/// Lists a keyspace's objects, each after those it depends on.
fn list(Outline { keyspace, tables }: &Outline, items: &mut Vec<Item>) -> Result<()> {
    let mut add = |kind, name: &str, table: Option<&String>, statement| {
        items.push(Item {
            keyspace: keyspace.name.clone(),
            kind,
            name: name.to_owned(),
            table: table.cloned(),
            statement,
        });
    };
    add(ObjectKind::Keyspace, &keyspace.name, None, create_keyspace(keyspace));
    let mut types: Vec<&Arc<UserType>> = keyspace.types.values().collect();
    types.sort_by_cached_key(|user| user_depth(&Type::User(Arc::clone(user))));
    types.into_iter().for_each(|user| add(ObjectKind::Type, &user.name, None, create_type(user)));
    for (schema, indexes) in tables {
        add(ObjectKind::Table, &schema.name, None, create_table(schema)?);
        indexes.iter().for_each(|index| {
            add(ObjectKind::Index, &index.name, Some(&schema.name), create_index(schema, index))
        });
    }
    Ok(())
}

fn user_depth(ty: &Type) -> usize {
    usize::from(matches!(ty, Type::User(_))) + ty.inner().map(user_depth).max().unwrap_or(0)
}

fn qualified(keyspace: &str, name: &str) -> String {
    format!("{}.{}", quote_name(keyspace), quote_name(name))
}

fn joined(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

fn map_literal<'a>(entries: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    format!(
        "{{{}}}",
        joined(
            entries.into_iter().map(|(key, entry)| format!(
                "{}: {}",
                quote_text(key),
                quote_text(entry)
            )),
            ", "
        )
    )
}

fn create_keyspace(keyspace: &Keyspace) -> String {
    let mut settings: Vec<(String, String)> = keyspace.replication.clone().into_iter().collect();
    settings.sort_by_key(|(name, _)| name != "class");
    if let Some((_, class)) = settings.first_mut() {
        *class = class.rsplit('.').next().unwrap_or_default().to_owned();
    }
    let (name, replication) = (
        quote_name(&keyspace.name),
        map_literal(settings.iter().map(|(name, setting)| (name, setting))),
    );
    format!(
        "CREATE KEYSPACE {name} WITH replication = {replication}  AND durable_writes = {};",
        keyspace.durable_writes
    )
}

fn create_type(user: &UserType) -> String {
    let fields = user.fields.iter().map(|field| {
        format!("    {} {}", quote_name(&field.name), field.ty.declaration(field.unfrozen))
    });
    format!(
        "CREATE TYPE {} (\n{}\n);",
        qualified(&user.keyspace, &user.name),
        joined(fields, ",\n")
    )
}

fn create_table(schema: &Schema) -> Result<String> {
    let names = |columns: &[Column]| {
        columns.iter().map(|column| quote_name(&column.name).into_owned()).collect::<Vec<_>>()
    };
    let has_one_key = schema.primary_key().len() == 1;
    let mut columns: Vec<&Column> = schema.columns.iter().collect();
    columns.sort_by_key(|column| (column.role, column.spread));
    let line = |column: &&Column| {
        let suffix = match column.role {
            Role::Partition if has_one_key => " PRIMARY KEY",
            Role::Static => " static",
            _ => "",
        };
        format!("    {} {}{suffix}", quote_name(&column.name), column.ty.declaration(column.spread))
    };
    let mut lines: Vec<String> = columns.iter().map(line).collect();
    if !has_one_key {
        let partition = names(schema.partition_key()).join(", ");
        let partition =
            if schema.partition_key().len() > 1 { format!("({partition})") } else { partition };
        lines.push(format!(
            "    PRIMARY KEY ({})",
            joined([partition].into_iter().chain(names(schema.clustering())), ", ")
        ));
    }
    let mut settings = Vec::new();
    if !schema.clustering().is_empty() {
        let order = schema.clustering().iter().map(|it| {
            format!("{} {}", quote_name(&it.name), if it.descending { "DESC" } else { "ASC" })
        });
        settings.push(format!("CLUSTERING ORDER BY ({})", joined(order, ", ")));
    }
    for (name, ty, setting) in options::all(schema)? {
        let literal = match ty {
            Type::Text => quote_text(&text::format(ty, &setting)),
            Type::Map(..) => {
                let texts: Vec<String> = composite::items(ty, &setting)?
                    .iter()
                    .map(|item| text::format(&Type::Text, item))
                    .collect();
                map_literal(
                    texts
                        .chunks_exact(2)
                        .map(|entry| (&entry[0], &entry[1]))
                        .collect::<BTreeMap<_, _>>(),
                )
            }
            _ => text::format(ty, &setting),
        };
        settings.push(format!("{name} = {literal}"));
    }
    Ok(format!(
        "CREATE TABLE {} (\n{}\n) WITH {};",
        qualified(&schema.keyspace, &schema.name),
        lines.join(",\n"),
        settings.join("\n    AND ")
    ))
}

fn create_index(schema: &Schema, index: &IndexSpec) -> String {
    let subject = format!(
        "INDEX {} ON {} ({})",
        quote_name(&index.name),
        qualified(&schema.keyspace, &schema.name),
        index_target(schema, index)
    );
    let options = if index.options.is_empty() {
        String::new()
    } else {
        format!(" WITH OPTIONS = {}", map_literal(&index.options))
    };
    match &index.class {
        Some(class) => format!("CREATE CUSTOM {subject} USING {}{options};", quote_text(class)),
        None => format!("CREATE {subject};"),
    }
}
