//! Commands about the server and not about data.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use trefoil_mql::value::MAX_DOCUMENT_BYTES;
use trefoil_mql::{
    Doc, MAX_WRITE_BATCH, MONGODB_VERSION, Options, Result, Value, bail, code, command_names, doc,
    ensure, error, is_generic_option,
};
use trefoil_net::Protocol;
use trefoil_session::Session;
use trefoil_session::access::{Model, Right, USER_COMMANDS};

use crate::connection::{Command, Connection, OWN_COMMANDS, SESSION_ID_BYTES, is_session_of};
use crate::random_bytes;
use crate::sessions::SESSION_MINUTES;
use crate::wire::MAX_MESSAGE_BYTES;

/// That of MongoDB 8.0.
const WIRE_VERSION: i32 = 25;

/// The commands about the server, each with the right on all databases that it needs.
const COMMANDS: [(&str, Option<Right>); 17] = [
    ("currentOp", None),
    ("killOp", None),
    ("startSession", None),
    ("endSessions", None),
    ("killSessions", None),
    ("refreshSessions", None),
    ("whatsmyuri", None),
    ("listCommands", None),
    ("isdbgrid", None),
    ("getParameter", Some(Right::Monitor)),
    ("serverStatus", Some(Right::Monitor)),
    ("getCmdLineOpts", Some(Right::Monitor)),
    ("getLog", Some(Right::Monitor)),
    ("replSetGetConfig", Some(Right::Monitor)),
    ("replSetGetStatus", Some(Right::Monitor)),
    ("killAllSessions", Some(Right::Operate)),
    ("setParameter", Some(Right::Operate)),
];

pub(crate) fn is_hello(name: &str) -> bool {
    matches!(name, "hello" | "isMaster" | "ismaster")
}

fn list_commands() -> Doc {
    let names =
        OWN_COMMANDS.split(' ').chain(COMMANDS.map(|it| it.0)).chain(USER_COMMANDS.map(|it| it.0));
    let names = names.chain(trefoil_session::documents::ACROSS_COMMANDS.map(|it| it.0));
    let commands = names.chain(command_names()).map(|name| (name.into(), Doc::new().into()));
    doc! { "commands": commands.collect::<Doc>() }
}

impl Connection {
    /// Drivers offer no retries, and some no transactions, on a standalone server, and they leave the address
    /// that they were given for the one that a replica set lists. A router has neither drawback, so the
    /// server is one, unless it was told a set's name and its address.
    pub(crate) fn hello(&self, command: Command<'_>) -> Doc {
        let set = self.server.host.settings.replica_set.as_ref();
        let me = set.map(|set| Value::from(set.address.as_str()));
        let (modern, asks_mechanisms) =
            (command.name == "hello", command.body.contains("saslSupportedMechs"));
        doc! {
            "helloOk": command.body.contains("helloOk").then_some(true),
            "isWritablePrimary": modern.then_some(true),
            "ismaster": (!modern).then_some(true),
            "secondary": me.as_ref().map(|_| false),
            "msg": set.is_none().then_some("isdbgrid"),
            "setName": set.map(|set| set.name.as_str()),
            "setVersion": me.as_ref().map(|_| 1),
            "hosts": me.clone().map(|me| vec![me]),
            "primary": me.clone(),
            "me": me,
            "maxBsonObjectSize": Value::count(MAX_DOCUMENT_BYTES),
            "maxMessageSizeBytes": Value::count(MAX_MESSAGE_BYTES),
            "maxWriteBatchSize": Value::count(MAX_WRITE_BATCH),
            "localTime": self.now(),
            "logicalSessionTimeoutMinutes": Value::count(SESSION_MINUTES),
            "connectionId": self.id,
            "minWireVersion": 0,
            "maxWireVersion": WIRE_VERSION,
            "readOnly": false,
            "saslSupportedMechs": asks_mechanisms.then(|| crate::login::MECHANISMS.into_iter().collect::<Value>()),
        }
    }

    fn now(&self) -> Value {
        Value::Date(self.server.host.session.scope().engine().now().millis())
    }

    /// The answer, if this is such a command.
    pub(crate) fn about_server(
        &self,
        session: &Session,
        command: Command<'_>,
    ) -> Option<Result<Doc>> {
        let (_, needed) = COMMANDS.iter().find(|(name, _)| *name == command.name)?;
        let check =
            |right| session.scope().require(right, &[Model::Documents.place()], "all databases");
        if let Some(Err(denied)) = needed.map(check) {
            return Some(Err(denied.into()));
        }
        Some(match command.name {
            "startSession" => random_bytes::<16>().map(|id| {
                doc! { "id": doc! { "id": Value::Binary(4, id.to_vec().into()) }, "timeoutMinutes": Value::count(SESSION_MINUTES) }
            }),
            "endSessions" | "killSessions" | "refreshSessions" => self.end_sessions(command),
            "killAllSessions" => self.end_sessions_of_users(command),
            "currentOp" => self.current_operations(session, command),
            "killOp" => self.kill_operation(session, command),
            "getParameter" => self.get_parameters(command),
            "setParameter" => self.set_parameter(command),
            "serverStatus" => Ok(self.server_status()),
            "listCommands" => Ok(list_commands()),
            "whatsmyuri" => Ok(doc! { "you": self.socket.peer.to_string() }),
            // The real arguments may hold a password.
            "getCmdLineOpts" => Ok(doc! { "argv": vec!["trefoil".into()], "parsed": Doc::new() }),
            "getLog" if command.body.get("getLog").as_str() == Some("startupWarnings") => Ok(doc! { "totalLinesWritten": 0, "log": Vec::new() }),
            "isdbgrid" | "replSetGetConfig" | "replSetGetStatus" => self.topology(command.name),
            _ => return None,
        })
    }

    /// The commands that only a router answers, or only a member of a replica set.
    fn topology(&self, name: &str) -> Result<Doc> {
        Ok(match (name, &self.server.host.settings.replica_set) {
            ("isdbgrid", None) => doc! { "isdbgrid": 1, "hostname": self.socket.known_address() },
            ("replSetGetConfig", Some(set)) => {
                let members = vec![doc! { "_id": 0, "host": set.address.as_str() }.into()];
                doc! { "config": doc! { "_id": set.name.as_str(), "version": 1, "members": members } }
            }
            ("replSetGetStatus", Some(set)) => {
                let member = doc! { "_id": 0, "name": set.address.as_str(), "health": 1.0, "state": 1, "stateStr": "PRIMARY", "self": true };
                doc! { "set": set.name.as_str(), "date": self.now(), "myState": 1, "members": vec![member.into()] }
            }
            (_, None) => bail!(code::COMMAND_NOT_FOUND, "{name} needs serve --replica-set"),
            (_, Some(_)) => {
                bail!(code::COMMAND_NOT_FOUND, "{name} is for routers, and this is a replica set")
            }
        })
    }

    /// The command with the sessions written out, if its pipeline starts with `$listLocalSessions`.
    pub(crate) fn with_sessions_listed(&self, command: Command<'_>) -> Option<Doc> {
        let mut stages = Some(command)
            .filter(|command| command.name == "aggregate")?
            .body
            .get("pipeline")
            .as_array()?
            .to_vec();
        stages.first()?.get("$listLocalSessions").as_doc()?;
        let mut ids = self.server.sessions.ids();
        ids.extend(command.session());
        ids.retain(|key| command.owns_session(key));
        let rows =
            ids.into_iter().map(|id| doc! { "_id": doc! { "id": Value::Binary(4, Bytes::copy_from_slice(&id[..SESSION_ID_BYTES])) } });
        stages[0] = doc! { "$documents": rows.collect::<Value>() }.into();
        Some(command.body.clone().with("pipeline", stages))
    }

    fn end_sessions(&self, command: Command<'_>) -> Result<Doc> {
        // Passing over a malformed id could leave an empty list, which means every session.
        let key = |lsid: &Value| {
            let malformed = || error!(code::TYPE_MISMATCH, "{lsid} is not the id of a session");
            command.session_key(lsid).ok_or_else(malformed)
        };
        let listed = command.options().required(command.name, Options::array)?;
        let listed = listed.iter().map(key).collect::<Result<Vec<_>>>()?;
        if command.name == "refreshSessions" {
            self.server.sessions.refresh(&listed);
            self.server.cursors.refresh_sessions(&listed);
            return Ok(Doc::new());
        }
        let ends = |key: &[u8]| match command.name {
            "killSessions" if listed.is_empty() => command.owns_session(key),
            _ => listed.iter().any(|listed| listed == key),
        };
        self.server.sessions.end(&ends);
        self.server.cursors.end_sessions(&ends);
        Ok(Doc::new())
    }

    /// Ends the sessions of the users that are listed, or with an empty list everyone's.
    fn end_sessions_of_users(&self, command: Command<'_>) -> Result<Doc> {
        let users = command.options().required(command.name, Options::docs)?;
        let mut owners = Vec::new();
        for user in &users {
            let options = Options::new(command.name, user).allow("user db")?;
            let [name, database] = ["user", "db"].map(|it| options.required(it, Options::text));
            owners.extend(self.server.host.gate.user_in(&name?, &database?)?);
        }
        let ends =
            |key: &[u8]| users.is_empty() || owners.iter().any(|owner| is_session_of(key, owner));
        self.server.sessions.end(&ends);
        self.server.cursors.end_sessions(&ends);
        Ok(Doc::new())
    }

    fn server_status(&self) -> Doc {
        let [major, minor, patch] = MONGODB_VERSION;
        let uptime = self.server.started.elapsed();
        doc! {
            "host": self.socket.known_address(),
            "version": format!("{major}.{minor}.{patch}"),
            "process": "trefoil",
            "pid": i64::from(std::process::id()),
            "uptime": uptime.as_secs() as f64,
            "uptimeMillis": uptime.as_millis() as i64,
            "localTime": self.now(),
            "connections": doc! {
                "current": Value::count(self.server.host.open_connections(Protocol::Mongo)),
                "totalCreated": self.server.connections_made.load(Relaxed),
            },
            "storageEngine": doc! { "name": "trefoil" },
            "metrics": doc! { "cursor": doc! { "open": doc! { "total": Value::count(self.server.cursors.count()) } } },
        }
    }

    fn parameters(&self) -> Doc {
        doc! {
            "featureCompatibilityVersion": doc! { "version": format!("{}.{}", MONGODB_VERSION[0], MONGODB_VERSION[1]) },
            "authenticationMechanisms": crate::login::MECHANISMS.into_iter().collect::<Value>(),
            "enableTestCommands": false,
        "cursorTimeoutMillis": Value::count(self.server.cursors.timeout_millis.load(Relaxed)),
            "transactionLifetimeLimitSeconds": Value::count(self.server.sessions.lifetime_seconds.load(Relaxed)),
        }
    }

    fn get_parameters(&self, command: Command<'_>) -> Result<Doc> {
        let selector = command.body.get("getParameter");
        let all = selector.as_str() == Some("*") || selector.get("allParameters").is_truthy();
        let chosen: Doc = self
            .parameters()
            .iter()
            .filter(|(name, _)| all || command.body.contains(name))
            .collect();
        ensure!(!chosen.is_empty(), code::INVALID_OPTIONS, "no option found to get");
        Ok(chosen)
    }

    fn set_parameter(&self, command: Command<'_>) -> Result<Doc> {
        let names: Vec<&str> =
            command.body.names().skip(1).filter(|name| !is_generic_option(name)).collect();
        let setting = match names[..] {
            ["cursorTimeoutMillis"] => &self.server.cursors.timeout_millis,
            ["transactionLifetimeLimitSeconds"] => &self.server.sessions.lifetime_seconds,
            _ => bail!(
                code::INVALID_OPTIONS,
                "setParameter takes cursorTimeoutMillis or transactionLifetimeLimitSeconds"
            ),
        };
        let value = command.options().required(names[0], Options::count)?;
        ensure!(
            (1..=u64::from(u32::MAX)).contains(&value),
            code::BAD_VALUE,
            "{} is out of range",
            names[0]
        );
        Ok(doc! { "was": Value::count(setting.swap(value, Relaxed)) })
    }
}
