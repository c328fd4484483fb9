//! What the database remembers of its logins, so that stored work obeys them while no server runs.

use serde::{Deserialize, Serialize};
use trefoil_engine::catalog::{self, Definition};
use trefoil_engine::{Result, Transaction};

/// A fact that holds while its catalog entry is there.
#[derive(Clone, Copy)]
pub(super) enum Latch {
    /// A login has been stored. It outlasts the last account, so that removing one never opens the database.
    Logins,
    /// The latest server was started with `--user`.
    User,
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {}

impl Definition for Record {
    const FRONT_END: &str = super::accounts::FRONT_END;
    const KIND: &str = "latch";
    type Index = ();
}

impl Latch {
    fn name(self) -> [&'static str; 1] {
        [match self {
            Self::Logins => "logins",
            Self::User => "--user",
        }]
    }

    pub(super) fn is_set(self, tx: &Transaction) -> Result<bool> {
        Ok(catalog::get::<Record>(tx, &self.name())?.is_some())
    }

    /// Writes only if that changes it.
    pub(super) fn set(self, tx: &Transaction, is_set: bool) -> Result<()> {
        match (catalog::get::<Record>(tx, &self.name())?, is_set) {
            (None, true) => catalog::create(tx, &self.name(), Record {}).map(drop),
            (Some(record), false) => catalog::remove(tx, &record),
            _ => Ok(()),
        }
    }
}
