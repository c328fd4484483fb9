//! Who stored a task's script, and so whose rights it runs with.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trefoil_engine::ObjectId;
use trefoil_engine::rights::Caller;

/// Whoever stored a script.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Author {
    /// Someone with every right.
    Owner,
    /// An account with limited rights.
    Account(ObjectId),
    /// A client without a login.
    Anonymous,
    /// The owner or a client without a login, in a task from before they were told apart.
    /// It lasts until [`Tasks::record_authors`](crate::Tasks::record_authors).
    #[default]
    Unrecorded,
}

impl Author {
    /// Whoever has these rights.
    pub fn of(caller: Option<&Arc<Caller>>) -> Self {
        caller.map_or(Self::Owner, |caller| caller.account.map_or(Self::Anonymous, Self::Account))
    }
}
