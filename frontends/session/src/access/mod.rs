//! Users, tokens and their rights: one store for every way in.
//!
//! ```text
//! password or token --Gate--> Identity --Gate::admit, for each request--> Session with rights
//! ```
//!
//! A connection keeps only an [`Identity`]. Its rights are read from the database for each request, so
//! a change binds open connections at once, whichever server made it. The session's scope then carries
//! them to wherever an object is looked up: see [`trefoil_engine::rights`].

mod accounts;
#[cfg(feature = "series")]
mod authors;
#[cfg(feature = "wide")]
mod cql_roles;
mod gate;
mod latches;
mod levels;
#[cfg(feature = "documents")]
pub(crate) mod mongo_users;
mod password;
mod stored;

use std::sync::Arc;

pub use accounts::{Account, Accounts, Entry, Kind};
pub use gate::{Challenge, Gate, Model};
pub use levels::{LEVELS, rights_of_level};
#[cfg(feature = "documents")]
pub use mongo_users::{USER_COMMANDS, mongo_roles};
pub use password::{Mechanism, Password, random_bytes};
pub use trefoil_engine::rights::{Caller, Grant, Right};
use trefoil_engine::{FrontEnd, ObjectId, Transaction};

#[cfg(feature = "series")]
pub(crate) use self::authors::rights_of_author;

/// The place that holds everything.
pub const EVERYWHERE: [&str; 0] = [];

/// The result of a call on accounts.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on accounts failed. A missing account, a taken name and a lack of rights are the engine's errors.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A name, password or membership is not acceptable.
    #[error("{0}")]
    Invalid(String),
    /// The engine refused or failed.
    #[error(transparent)]
    Engine(#[from] trefoil_engine::Error),
}

/// Who a session works for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Identity {
    /// Whoever opened the file.
    Owner,
    /// A client that has not logged in.
    Anonymous,
    /// The holder of a login that the server was started with. It has every right.
    Configured(Arc<str>),
    /// A stored user or token. Its id is never given to another of the same name.
    Stored(ObjectId, Arc<str>),
}

impl Identity {
    /// What logs and messages call it.
    pub fn name(&self) -> &str {
        match self {
            Self::Owner => "owner",
            Self::Anonymous => "anonymous",
            Self::Configured(name) | Self::Stored(_, name) => name,
        }
    }
}

/// Whether someone has lost any of the rights that they had. `None` is every right.
pub fn has_lost_rights(then: Option<&Arc<Caller>>, now: Option<&Arc<Caller>>) -> bool {
    now.is_some_and(|now| {
        then.is_none_or(|then| then.grants.iter().any(|had| !now.may(had.right, &had.place)))
    })
}

/// The owner of the accounts in the catalog. They have no keys of their own.
pub(crate) struct Access;

impl FrontEnd for Access {
    fn name(&self) -> &'static str {
        accounts::FRONT_END
    }

    fn explain(&self, _: &Transaction, key: &[u8], _: &[u8]) -> trefoil_engine::Result<String> {
        Ok(trefoil_engine::key::describe(key))
    }

    /// As in Cassandra, a right ends with its keyspace or table. MongoDB's roles go by name.
    fn removed(&self, tx: &Transaction, place: &[String]) -> trefoil_engine::Result<()> {
        if place.first().is_some_and(|model| model == Model::Wide.place()) {
            accounts::revoke_within(&tx.clone().for_caller(None), place)?;
        }
        Ok(())
    }
}
