//! Keyspaces. Their replication is checked and kept, though there is one node to put data on.

use std::collections::BTreeMap;

use trefoil_engine::Transaction;
use trefoil_wide::schema::Keyspace;
use trefoil_wide::{Error, Result, catalog, require};

use super::{Effect, LONGEST_KEYSPACE_NAME, check_name};
use crate::Cql;
use crate::syntax::ast::{OptionValue, Options};

const STRATEGY_PACKAGE: &str = "org.apache.cassandra.locator.";

pub(super) fn create(tx: &Transaction, name: &str, options: &Options) -> Result<Effect> {
    check_name(name, LONGEST_KEYSPACE_NAME).map_err(Error::Invalid)?;
    require!(
        options.contains_key("replication"),
        "a keyspace needs WITH replication = {{'class': 'SimpleStrategy'}}, or the like"
    );
    let keyspace = Keyspace {
        name: name.to_owned(),
        replication: BTreeMap::new(),
        durable_writes: true,
        types: BTreeMap::new(),
    };
    configure(tx, keyspace, options).map(|()| Effect::Created)
}

pub(super) fn configure(tx: &Transaction, mut keyspace: Keyspace, options: &Options) -> Result<()> {
    for (name, value) in options {
        match (name.as_str(), value) {
            ("replication", OptionValue::Map(given)) => {
                keyspace.replication = replication(tx, given.clone())?
            }
            ("durable_writes", OptionValue::Text(text)) => {
                keyspace.durable_writes =
                    ["1", "true", "yes"].contains(&text.to_lowercase().as_str());
            }
            _ => {
                return Err(Error::Syntax(format!("a keyspace has no option {name} of this form")));
            }
        }
    }
    catalog::save_keyspace(tx, keyspace)
}

fn replication(
    tx: &Transaction,
    mut settings: BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    let wrong = |message: String| Err(Error::Configuration(message));
    let class = settings.remove("class").unwrap_or_default();
    let class = class.trim_start_matches(STRATEGY_PACKAGE);
    if let Some((name, factor)) = settings.iter().find(|(_, factor)| factor.parse::<u16>().is_err())
    {
        return wrong(format!("the replication factor {factor} for {name} is not a number"));
    }
    match class {
        "SimpleStrategy" if settings.keys().all(|name| name == "replication_factor") => {
            settings.entry("replication_factor".into()).or_insert("1".into());
        }
        "NetworkTopologyStrategy" => {
            if let Some(factor) = settings.remove("replication_factor").or(settings.is_empty().then(|| "1".into())) {
                settings.entry(Cql::of(tx.engine())?.datacenter()).or_insert(factor);
            }
        }
        _ => return wrong("replication needs the class SimpleStrategy, with only replication_factor, or NetworkTopologyStrategy".into()),
    }
    settings.insert("class".into(), format!("{STRATEGY_PACKAGE}{class}"));
    Ok(settings)
}
