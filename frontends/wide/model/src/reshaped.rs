//! Which names of tables have had other columns than they have now.
//!
//! A client keeps the types of a prepared statement for as long as it lives, through restarts of the server and drops
//! of the table. So this is stored, and outlasts the table. It keeps a short hash of each name, which bounds its
//! size; a name that is taken for another only costs its clients a round trip.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use trefoil_engine::Transaction;
use trefoil_engine::catalog::{self, Definition};

use crate::{Result, Value, front_end, token};

/// No keyspace can have this name.
const NAME: [&str; 1] = ["reshaped tables"];
const SLOTS: i64 = 4096;

#[derive(Clone, Serialize, Deserialize)]
struct Reshaped {
    slots: BTreeSet<i64>,
}

impl Definition for Reshaped {
    const FRONT_END: &str = front_end::NAME;
    const KIND: &str = "history";
    type Index = ();
}

fn slot(keyspace: &str, table: &str) -> i64 {
    token(&[Value::from(format!("{keyspace}.{table}"))]).rem_euclid(SLOTS)
}

/// Notes that a table is dropped, or that its columns change.
pub(crate) fn record(tx: &Transaction, keyspace: &str, table: &str) -> Result<()> {
    let (tx, slot) = (&tx.clone().for_caller(None), slot(keyspace, table));
    match catalog::get::<Reshaped>(tx, &NAME)? {
        Some(known) if known.definition.slots.contains(&slot) => return Ok(()),
        Some(known) => catalog::alter(tx, &known, |it| it.definition.slots.extend([slot]))?,
        None => catalog::create(tx, &NAME, Reshaped { slots: [slot].into() })?,
    };
    Ok(())
}

/// Whether a table of this name may once have had other columns.
pub fn may_have_been_reshaped(tx: &Transaction, keyspace: &str, table: &str) -> Result<bool> {
    let known = catalog::get::<Reshaped>(&tx.clone().for_caller(None), &NAME)?;
    Ok(known.is_some_and(|known| known.definition.slots.contains(&slot(keyspace, table))))
}
