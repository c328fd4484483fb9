//! The session's calls on the documents model.

use trefoil_document::mql::doc;
pub use trefoil_document::mql::value::MAX_DOCUMENT_BYTES;
pub use trefoil_document::mql::{Doc, Error, Result, Text, Value};
pub(crate) use trefoil_document::shell::State;
pub use trefoil_document::shell::{COLLECTION_METHODS, CURSOR_METHODS, DATABASE_METHODS};
use trefoil_document::{Documents, Receipt, Reply, Request, shell};
use trefoil_engine::Options;

use crate::Session;
pub use crate::across::commands::ACROSS_COMMANDS;

pub(crate) fn register(options: Options) -> Options {
    options.front_end(Documents)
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
        trefoil_document::execute(Request { scope: &self.scope, database, command, receipt })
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

    /// Whether there is a collection or view of this name.
    pub fn has_collection(&self, database: &Text, name: &str) -> Result<bool> {
        let command =
            doc! { "listCollections": 1, "filter": doc! { "name": name }, "nameOnly": true };
        Ok(self.command(database, &command, None)?.into_rows().next().transpose()?.is_some())
    }

    /// Every document of a collection or view, read as it is taken.
    pub fn all_documents(
        &self,
        database: &Text,
        collection: &str,
    ) -> Result<impl Iterator<Item = Result<Doc>> + use<>> {
        let reply = self.command(database, &doc! { "find": collection }, None)?;
        Ok(reply.into_rows().map(|row| Ok(row?.doc)))
    }

    /// Inserts documents in order, and fails with the first that is refused.
    pub fn insert_documents(
        &self,
        database: &Text,
        collection: &str,
        documents: Vec<Value>,
    ) -> Result<()> {
        let reply =
            self.command(database, &doc! { "insert": collection, "documents": documents }, None)?;
        let errors = reply.into_doc().get("writeErrors");
        errors
            .as_list()
            .iter()
            .find_map(Value::as_doc)
            .map_or(Ok(()), |error| Err(Error::from_doc(error)))
    }
}
