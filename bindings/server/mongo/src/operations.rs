//! `currentOp`, `$currentOp` and `killOp`: the live requests of every port, as MongoDB shows them.

use std::any::Any;
use std::fmt::{self, Display};
use std::net::SocketAddr;
use std::sync::Arc;

use trefoil_engine::request::LiveRequest;
use trefoil_mql::{Doc, Options, Reply, Result, Value, bail, code, doc, ensure, is_generic_option};
use trefoil_net::{Redacted, Underway, is_own, may_hold_secret};
use trefoil_session::Session;
use trefoil_session::access::{Model, Right};

use crate::connection::{Command, Connection};

/// Drivers and shells pass an operation's id on as a 32-bit integer, so the ids wrap.
const IDS: u64 = 1 << 31;
/// These stages reach no stored data.
const CLOSED_STAGES: &str =
    "$match $project $set $addFields $unset $unwind $group $sort $skip $limit $count";
const MOST_SHOWN_BYTES: usize = 1024;
const UNSHOWN: [&str; 5] = ["$db", "lsid", "$clusterTime", "$readPreference", "documents"];

struct Operation {
    command: Doc,
    connection: i32,
    client: SocketAddr,
}

impl Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        logged(&self.command).fmt(out)
    }
}

pub(crate) fn logged(command: &Doc) -> impl Display {
    fmt::from_fn(|out| {
        let database = command.get("$db");
        write!(out, "{} {}", database.as_str().unwrap_or_default(), command.without(&UNSHOWN))
    })
}

pub(crate) fn list(
    connection: &Connection,
    underway: &mut Underway,
    session: &Session,
    command: &Doc,
) {
    let (client, connection) = (connection.socket.peer, connection.id);
    let operation = Operation { command: command.clone(), connection, client };
    underway.list(session, Arc::new(Redacted(operation)));
}

fn describe(live: &LiveRequest) -> Doc {
    let (text, time) = (live.listing.text.to_string(), live.running_time());
    let user = live.request.caller();
    let described = doc! {
        "type": "op",
        "opid": (live.number % IDS) as i32,
        "active": true,
        "desc": live.listing.origin,
        "effectiveUsers": user.map(|user| vec![Value::from(doc! { "user": user.name.as_str() })]),
        "secs_running": time.as_secs() as i64,
        "microsecs_running": time.as_micros() as i64,
        "op": "command",
        "command": doc! { "$truncated": text.as_str() },
    };
    let found = (&*live.listing.text as &dyn Any).downcast_ref::<Redacted<Operation>>();
    let Some(Redacted(operation)) = found else { return described };
    let command = &operation.command;
    let name = command.names().next().unwrap_or_default();
    let collection = command.get(if name == "getMore" { "collection" } else { name });
    let database = command.get("$db");
    let namespace = [database.as_str().unwrap_or_default(), collection.as_str().unwrap_or("$cmd")];
    let kind = match name {
        "find" => "query",
        "getMore" => "getmore",
        "delete" => "remove",
        "insert" | "update" => name,
        _ => "command",
    };
    // What is long, or may hold a secret, is shown only as far as the slow log would show it.
    let whole = command.without(&UNSHOWN[1..]);
    let shown = match is_showable(&whole) {
        true => whole,
        false => {
            doc! { "$truncated": text, "comment": command.get("comment").as_str().map(|it| Redacted(it).to_string()) }
        }
    };
    (described.with("op", kind).with("command", shown).with("ns", namespace.join(".")))
        .with("connectionId", operation.connection)
        .with("client", operation.client.to_string())
}

/// It looks at the bytes, since a document's text leaves out the ends of long strings and lists.
fn is_showable(command: &Doc) -> bool {
    command.size() <= MOST_SHOWN_BYTES && {
        let mut bytes = Vec::new();
        command.write_to(&mut bytes);
        !may_hold_secret(&bytes)
    }
}

fn ensure_admin(command: Command<'_>, name: &str) -> Result<()> {
    ensure!(
        &**command.database == "admin",
        code::UNAUTHORIZED,
        "{name} may only be run against the admin database"
    );
    Ok(())
}

/// The rows have been chosen by their reader's rights. Going through them takes none on the `admin` database.
fn without_rights_check(session: &Session) -> Session {
    session.with_request(session.scope().request().clone().for_caller(None))
}

impl Connection {
    /// A first stage that gives the operations.
    fn operations_stage(&self, session: &Session, of_all_users: bool) -> Result<Value> {
        if of_all_users {
            session.scope().require(
                Right::Monitor,
                &[Model::Documents.place()],
                "all databases",
            )?;
        }
        let live = self.server.host.live_requests(session);
        let shown = live.iter().filter(|live| of_all_users || is_own(session, live));
        let rows: Value = shown.map(describe).collect();
        Ok(doc! { "$documents": doc! { "$literal": rows } }.into())
    }

    /// The command with the operations written out, and its session, if its pipeline starts with `$currentOp`.
    pub(crate) fn with_operations_listed(
        &self,
        session: &Session,
        command: Command<'_>,
    ) -> Result<Option<(Doc, Session)>> {
        if command.name != "aggregate" || command.body.get("aggregate").as_str().is_some() {
            return Ok(None);
        }
        let pipeline = command.body.get("pipeline");
        let Some([first, rest @ ..]) = pipeline.as_array() else { return Ok(None) };
        let Value::Doc(wanted) = first.get("$currentOp") else { return Ok(None) };
        ensure_admin(command, "$currentOp")?;
        let options = Options::new("$currentOp", &wanted).allow(
            "allUsers idleConnections idleCursors idleSessions localOps truncateOps targetAllNodes",
        )?;
        for idle in ["idleConnections", "idleCursors", "idleSessions"] {
            ensure!(!options.is_set(idle)?, code::BAD_VALUE, "$currentOp does not support {idle}");
        }
        let first = self.operations_stage(session, options.is_set("allUsers")?)?;
        let stages: Value = [first].into_iter().chain(rest.iter().cloned()).collect();
        let is_closed = |stage: &Value| {
            let is_listed = |name: &str| CLOSED_STAGES.split(' ').any(|closed| closed == name);
            stage.as_doc().is_some_and(|stage| stage.names().all(is_listed))
        };
        let session = if rest.iter().all(is_closed) {
            without_rights_check(session)
        } else {
            session.clone()
        };
        Ok(Some((command.body.clone().with("pipeline", stages), session)))
    }

    pub(crate) fn current_operations(
        &self,
        session: &Session,
        command: Command<'_>,
    ) -> Result<Doc> {
        ensure_admin(command, "currentOp")?;
        let is_set = |name| command.body.get(name).is_truthy();
        ensure!(!is_set("$all"), code::BAD_VALUE, "currentOp does not support $all");
        let is_condition =
            |name: &str| !is_generic_option(name) && !["$all", "$ownOps"].contains(&name);
        let filter: Doc =
            command.body.iter().skip(1).filter(|(name, _)| is_condition(name)).collect();
        let stages = vec![
            self.operations_stage(session, !is_set("$ownOps"))?,
            doc! { "$match": filter }.into(),
        ];
        let aggregate = doc! { "aggregate": 1, "pipeline": stages, "cursor": Doc::new() };
        let Reply::Cursor(cursor) =
            without_rights_check(session).command(command.database, &aggregate, None)?
        else {
            bail!(code::INTERNAL_ERROR, "an aggregation gave no cursor");
        };
        Ok(doc! { "inprog": cursor.rows.map(|row| Ok(row?.doc)).collect::<Result<Value>>()? })
    }

    pub(crate) fn kill_operation(&self, session: &Session, command: Command<'_>) -> Result<Doc> {
        ensure_admin(command, "killOp")?;
        let id = command.options().required("op", Options::count)?;
        let live = session.scope().engine().live_requests();
        if let Some(live) = live.iter().find(|live| live.number % IDS == id) {
            self.server.host.stop_request(session, live.number)?;
        }
        Ok(doc! { "info": "attempting to kill op" })
    }
}
