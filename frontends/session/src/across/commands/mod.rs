//! MongoDB commands that write line protocol and run CQL, Flux and InfluxQL.
//!
//! They run in the session's scope like any other, so a driver's transaction holds them too. The
//! database that one is sent to only names its cursor: rights are checked on what it touches.

#[cfg(feature = "series")]
mod series;
#[cfg(feature = "wide")]
mod wide;

use trefoil_mql::{
    Context, Cursor, Doc, Options, Reply, Result, Text, WriteConcern, command_context,
    is_generic_option,
};

use crate::Session;

/// The commands that reach the other models, each with its options.
pub const ACROSS_COMMANDS: [(&str, &str); 4] = [
    ("writeLines", "lines precision org"),
    ("flux", "params org pushDown cursor"),
    ("influxql", "params database retentionPolicy org cursor"),
    ("cql", "params keyspace cursor"),
];

/// One command on its way.
#[cfg_attr(not(any(feature = "series", feature = "wide")), allow(dead_code))]
struct Call<'a> {
    session: Session,
    database: &'a Text,
    name: &'static str,
    /// The value of the command's first field.
    text: Text,
    options: Options<'a>,
    context: Context,
    /// What the reply says beside its results.
    summary: Doc,
}

/// The answer, if this is one of the [`ACROSS_COMMANDS`].
pub(crate) fn run(session: &Session, database: &Text, command: &Doc) -> Option<Result<Reply>> {
    let first = command.names().next()?;
    let &(name, known) = ACROSS_COMMANDS.iter().find(|it| it.0 == first)?;
    Some(Call::new(session, database, command, name, known).and_then(|call| match name {
        #[cfg(feature = "series")]
        "writeLines" => series::write_lines(call),
        #[cfg(feature = "series")]
        "flux" => series::flux(call),
        #[cfg(feature = "series")]
        "influxql" => series::influxql(call),
        #[cfg(feature = "wide")]
        "cql" => wide::cql(call),
        _ => Err(super::not_built(call.name, if name == "cql" { "wide" } else { "series" }).into()),
    }))
}

impl<'a> Call<'a> {
    fn new(
        session: &Session,
        database: &'a Text,
        command: &'a Doc,
        name: &'static str,
        known: &str,
    ) -> Result<Self> {
        let options = Options::new(name, command)
            .allow_also(known, |it| it == name || is_generic_option(it))?;
        let (scope, concern) = (session.scope(), WriteConcern::of(command)?);
        let context = command_context(scope, name, command)?;
        let summary = Doc::new().with("writeConcernError", concern.unmet());
        let scope =
            concern.durability().map_or_else(|| scope.clone(), |it| scope.with_durability(it));
        let session = session.within(scope).with_request(context.request.clone());
        let text = options.required(name, Options::text)?;
        Ok(Self { session, database, name, text, options, context, summary })
    }

    #[cfg_attr(not(any(feature = "series", feature = "wide")), allow(dead_code))]
    fn cursor(self, rows: trefoil_mql::Rows) -> Reply {
        Reply::Cursor(Cursor {
            namespace: format!("{}.$cmd.{}", self.database, self.name),
            rows,
            summary: self.summary,
            request: self.context.request,
            tailable: false,
            stream: None,
        })
    }
}
