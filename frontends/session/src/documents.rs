//! The session's calls on the documents model.

use trefoil_engine::Options;
pub(crate) use trefoil_mql::shell::State;
pub use trefoil_mql::shell::{COLLECTION_METHODS, CURSOR_METHODS, DATABASE_METHODS};
pub use trefoil_mql::value::MAX_DOCUMENT_BYTES;
use trefoil_mql::{CollectionRef, Query, Receipt, Reply, Request, code, error, shell};
pub use trefoil_mql::{Doc, Error, Result, Text, Value};

use crate::Session;
pub use crate::across::commands::ACROSS_COMMANDS;

pub(crate) fn register(options: Options) -> Options {
    options.front_end(trefoil_mql::front_end())
}

impl Session {
    /// Runs one of MongoDB's commands. With a receipt, a write that is sent again is not applied again.
    pub fn command(
        &self,
        database: &Text,
        command: &Doc,
        receipt: Option<&Receipt>,
    ) -> Result<Reply> {
        if let Some(reply) = crate::access::mongo_users::run(self, database, command) {
            return reply.map(Reply::Doc);
        }
        if let Some(reply) = crate::across::commands::run(self, database, command) {
            return reply;
        }
        trefoil_mql::execute(Request { scope: &self.scope, database, command, receipt })
    }

    /// Sets the database that `db` stands for in shell syntax.
    pub fn use_database(&mut self, name: &str) {
        self.documents.database = name.into();
    }

    /// Runs one statement of shell syntax for each item that is taken. Nothing runs if there is a
    /// mistake in the text, unless an assignment comes before it.
    pub fn mongo(&mut self, text: &str) -> Result<impl Iterator<Item = Result<shell::Values>>> {
        let mut script = shell::Script::new(text, self.scope.engine().now().millis());
        let mut parsed = script.next_statements(&self.documents.variables)?.into_iter();
        Ok(std::iter::from_fn(move || {
            if parsed.as_slice().is_empty() {
                match script.next_statements(&self.documents.variables) {
                    Ok(more) => parsed = more.into_iter(),
                    Err(error) => {
                        script = shell::Script::new("", 0);
                        return Some(Err(error));
                    }
                }
            }
            let mut state = self.documents.clone();
            let execute = |database: &Text, command: &Doc| self.command(database, command, None);
            let values = shell::run(execute, &mut state, parsed.next()?);
            self.documents = state;
            Some(values)
        }))
    }

    /// The typed calls on a collection or view, which need not exist.
    pub fn collection(&self, database: &Text, name: impl Into<Text>) -> Result<CollectionRef<'_>> {
        CollectionRef::new(&self.scope, database, name)
    }

    /// Every document of a collection or view, read as it is taken.
    pub fn all_documents(
        &self,
        database: &Text,
        collection: &str,
    ) -> Result<impl Iterator<Item = Result<Doc>> + use<>> {
        let rows = self.collection(database, collection)?.find(&Query::default())?;
        Ok(rows.map(|row| Ok(row?.doc)))
    }

    /// Inserts documents in order, and fails with the first that is refused.
    pub fn insert_documents(
        &self,
        database: &Text,
        collection: &str,
        documents: &[Value],
    ) -> Result<()> {
        let document = |value: &Value| match value {
            Value::Doc(doc) => Ok(doc.clone()),
            other => Err(error!(code::TYPE_MISMATCH, "a document must be an object, not {other}")),
        };
        let documents = documents.iter().map(document).collect::<Result<Vec<_>>>()?;
        self.collection(database, collection)?.insert(documents)
    }
}
