//! The rights that a task runs with: those that its author has now.

use std::sync::Arc;

use trefoil_engine::Transaction;
use trefoil_tasks::Author;

use super::gate::anonymous_caller;
use super::latches::Latch;
use super::{Caller, Entry, Error, Identity, Model, Result};
use crate::Session;

impl Session {
    /// The author of the scripts that this session stores.
    pub fn author(&self) -> Author {
        match self.identity {
            Identity::Anonymous => Author::Anonymous,
            _ => Author::of(self.scope.caller()),
        }
    }
}

/// `None` is every right.
pub(crate) fn rights_of_author(tx: &Transaction, author: Author) -> Result<Option<Arc<Caller>>> {
    let tx = &tx.clone().for_caller(None);
    let is_limited = match author {
        Author::Owner => false,
        Author::Account(id) => {
            let gone =
                "the account that stored the task is removed or disabled; store its script again";
            let entry = Entry::by_id(tx, id)?.filter(|entry| entry.enabled);
            return entry.ok_or_else(|| Error::Invalid(gone.into()))?.caller(tx);
        }
        Author::Anonymous => Latch::Logins.is_set(tx)? || Latch::User.is_set(tx)?,
        // Jobs run before a server has said which models it closes.
        Author::Unrecorded => true,
    };
    // Series were open to the author, so adding a login does not stop the downsampling.
    Ok(is_limited.then(|| anonymous_caller([Model::Series])))
}
