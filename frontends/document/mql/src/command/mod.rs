//! MongoDB's commands on data, and what they all share.

mod collections;
mod concern;
mod explain;
mod feed;
mod generic;
mod indexes;
mod query;
pub(crate) mod statistics;
mod table;
mod tail;
mod writes;

use std::sync::Arc;

use trefoil_engine::Scope;

pub use self::concern::WriteConcern;
pub use self::generic::{command_context, is_generic_option};
use self::table::Command;
pub use self::table::command_names;
use crate::namespace::{Namespace, check_right};
use crate::pipeline::{Rows, rows_of};
use crate::read::Trace;
use crate::{
    ChangeStream, CollectionRef, Context, Doc, Options, Receipt, Result, Text, Value, bail, code,
    error,
};

/// A command, and where to run it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The database, or an open transaction.
    pub scope: &'a Scope,
    /// The name of the database that the command is sent to.
    pub database: &'a Text,
    /// The command. Its first field names it.
    pub command: &'a Doc,
    /// Makes a write safe to send again.
    pub receipt: Option<&'a Receipt>,
}

/// What a command answers, without the `ok` field.
pub enum Reply {
    /// One document.
    Doc(Doc),
    /// A stream of documents.
    Cursor(Cursor),
}

/// The results of a query, computed as they are read.
pub struct Cursor {
    /// `database.collection`.
    pub namespace: String,
    /// The results. They hold their snapshot until they are dropped.
    pub rows: Rows,
    /// Fields that go in the reply beside the cursor.
    pub summary: Doc,
    /// What the rows are computed for. Whoever keeps the cursor pauses it, and resumes it for each batch.
    pub request: trefoil_engine::Request,
    /// Whether more rows may follow after `rows` has given `None`.
    pub tailable: bool,
    /// The change stream that the rows come from, for a reader that wants to wait or to resume.
    pub stream: Option<ChangeStream>,
}

/// A request on its way through a command.
struct Call<'a> {
    request: Request<'a>,
    name: Text,
    context: Context,
    /// Present under `explain`.
    trace: Option<Arc<Trace>>,
}

/// Runs one command.
pub fn execute(request: Request<'_>) -> Result<Reply> {
    let concern = WriteConcern::of(request.command)?;
    let scope = concern.durability().map(|durability| request.scope.with_durability(durability));
    let outcome = run(Request { scope: scope.as_ref().unwrap_or(request.scope), ..request });
    let Some(unmet) = concern.unmet() else { return outcome };
    let noted = |doc: Doc| doc.with("writeConcernError", unmet);
    match outcome {
        Ok(Reply::Doc(doc)) => Ok(noted(doc).into()),
        Ok(Reply::Cursor(cursor)) => {
            Ok(Reply::Cursor(Cursor { summary: noted(cursor.summary), ..cursor }))
        }
        Err(error) => {
            let details = noted(error.details().clone());
            Err(error.with_details(details))
        }
    }
}

fn run(request: Request<'_>) -> Result<Reply> {
    let call = Call::new(request)?;
    let run = call.command()?.run;
    // A wait for a shared store ends with `maxTimeMS`. Queries see to that themselves, since some have no end.
    if request.scope.engine().is_shared() && !matches!(&*call.name, "find" | "aggregate") {
        let scope = &request.scope.clone().with_request(call.context.request.clone());
        return run(&Call { request: Request { scope, ..request }, ..call });
    }
    run(&call)
}

impl<'a> Call<'a> {
    fn new(request: Request<'a>) -> Result<Self> {
        let name = request
            .command
            .first()
            .ok_or_else(|| error!(code::COMMAND_NOT_FOUND, "the command is empty"))?
            .0;
        let context = command_context(request.scope, &name, request.command)?;
        Ok(Self { request, name, context, trace: None })
    }

    /// The command's entry in the table, if the caller may run it and all of the options are its own.
    fn command(&self) -> Result<&'static Command> {
        let name = &*self.name;
        let command = table::find(name)?;
        if let Some(right) = command.needs {
            check_right(self.request.scope.caller(), right, self.request.database)?;
        }
        self.options()
            .allow_also(command.options, |option| option == name || is_generic_option(option))?;
        Ok(command)
    }

    /// For a cursor that has no end, which `maxTimeMS` therefore does not bound.
    fn endless_request(&self) -> trefoil_engine::Request {
        self.request.scope.request().clone()
    }

    fn options(&self) -> Options<'_> {
        Options::new(&self.name, self.request.command)
    }

    /// The collection that the command's first field names.
    fn namespace(&self) -> Result<Namespace> {
        match self.request.command.get(&self.name) {
            Value::String(collection) => Namespace::new(self.request.database, collection),
            other => bail!(
                code::INVALID_NAMESPACE,
                "{} needs the name of a collection, not {other}",
                self.name
            ),
        }
    }

    /// The collection that the command's first field names, in the command's setting.
    fn collection(&self) -> Result<CollectionRef<'a>> {
        Ok(self.on(self.namespace()?))
    }

    fn on(&self, namespace: Namespace) -> CollectionRef<'a> {
        let (context, trace) = (Some(self.context.clone()), self.trace.clone());
        CollectionRef { scope: self.request.scope, namespace, context, handle: None, trace }
    }

    fn cursor(&self, collection: &str, rows: Rows) -> Cursor {
        let namespace = [self.request.database, ".", collection].concat();
        Cursor {
            namespace,
            rows,
            summary: Doc::new(),
            request: self.context.request.clone(),
            tailable: false,
            stream: None,
        }
    }

    fn listing(&self, collection: &str, docs: Vec<Doc>) -> Reply {
        Reply::Cursor(self.cursor(collection, rows_of(docs)))
    }
}

impl From<Doc> for Reply {
    fn from(doc: Doc) -> Self {
        Self::Doc(doc)
    }
}

impl Reply {
    /// The reply's document; for a cursor, the fields beside it.
    pub fn into_doc(self) -> Doc {
        match self {
            Self::Doc(doc) | Self::Cursor(Cursor { summary: doc, .. }) => doc,
        }
    }

    /// The cursor's rows; for any other reply, that reply alone.
    pub fn into_rows(self) -> Rows {
        match self {
            Self::Doc(doc) => rows_of(vec![doc]),
            Self::Cursor(cursor) => cursor.rows,
        }
    }
}
