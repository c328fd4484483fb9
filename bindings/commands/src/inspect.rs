//! `trefoil inspect`: shows objects, their sizes and their keys.

use anyhow::{Result, ensure};
use serde_json::{Map, Value};
use trefoil_engine::inspect::{self, Explained, Summary};
use trefoil_engine::{Options, Transaction};

use crate::database::DatabaseArguments;
use crate::output::{Format, Output};

/// List objects and their sizes, and show how each lands on the key layout
#[derive(clap::Args)]
#[command(after_help = "Example:\n  trefoil inspect data.trefoil geo.airports --keys 5 --bytes")]
pub struct Inspect {
    #[command(flatten)]
    database: DatabaseArguments,

    /// Show only the objects with this name, or inside it, such as geo or geo.airports
    name: Option<String>,

    /// How many keys of each family to show for each object
    #[arg(long, value_name = "N", default_value_t = 2)]
    keys: usize,

    /// Show each key's bytes too
    #[arg(long)]
    bytes: bool,

    /// How results are printed
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

impl Inspect {
    pub(crate) fn run(self) -> Result<()> {
        // With no background job running, looking changes nothing.
        self.database.with_session(Options::new().create(false).background_jobs(false), |session| {
            let tx = session.scope().read()?;
            let objects = find(&tx, self.name.as_deref())?;
            let mut output = Output::new(self.format);
            print_objects(&objects, &mut output)?;
            print_keys(&tx, &objects, self.keys, self.bytes, &mut output)?;
            Ok(output.finish()?)
        })
    }
}

/// The objects with this name or inside it, or else all of them.
pub(crate) fn find(tx: &Transaction, name: Option<&str>) -> Result<Vec<Summary>> {
    let mut objects = inspect::objects(tx)?;
    if let Some(name) = name {
        objects
            .retain(|object| format!(".{}.", object.name.join(".")).contains(&format!(".{name}.")));
        ensure!(
            !objects.is_empty(),
            "no object is called {name}; leave the name out to list them all"
        );
    }
    objects.sort_by_key(|object| object.id);
    Ok(objects)
}

fn record<const N: usize>(fields: [(&str, Value); N]) -> Map<String, Value> {
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub(crate) fn print_objects(objects: &[Summary], output: &mut Output) -> Result<()> {
    for object in objects {
        output.record(record([
            ("id", object.id.to_string().into()),
            ("model", object.front_end.as_str().into()),
            ("kind", object.kind.as_str().into()),
            ("name", object.name.join(".").into()),
            ("keys", object.keys.into()),
            ("bytes", object.bytes.into()),
        ]))?;
    }
    Ok(output.end_table()?)
}

/// Explains the first `limit` keys in each family of each object.
pub fn print_keys(
    tx: &Transaction,
    objects: &[Summary],
    limit: usize,
    with_bytes: bool,
    output: &mut Output,
) -> Result<()> {
    for object in objects {
        let name = object.name.join(".");
        let keys = inspect::keys(tx, object.id, limit)?;
        let bytes = |key: &Explained| with_bytes.then(|| hexadecimal(&key.key));
        if output.format() != Format::Table {
            for key in keys {
                let bytes = bytes(&key);
                let mut row = record([
                    ("object", name.as_str().into()),
                    ("key", key.decoded.into()),
                    ("meaning", key.meaning.into()),
                    ("value bytes", key.value_bytes.into()),
                ]);
                row.extend(bytes.map(|bytes| ("key bytes".to_owned(), bytes.into())));
                output.record(row)?;
            }
        } else if !keys.is_empty() {
            // A key beside its meaning is too wide for a terminal, so they go one under the other.
            let mut lines = vec![format!("{} {name}", object.kind)];
            for key in &keys {
                lines.push(format!("  {} = {} B", key.decoded, key.value_bytes));
                let details = bytes(key).into_iter().chain([key.meaning.clone()]);
                lines.extend(details.filter(|it| !it.is_empty()).map(|it| format!("      {it}")));
            }
            output.lines(lines.iter().map(String::as_str))?;
        }
    }
    Ok(output.end_table()?)
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}
