//! One client's connection: who it is, and where each of its commands goes.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use trefoil_mql::{Doc, Error, Options, Receipt, Reply, Result, Text, Value, code, doc, error};
use trefoil_net::{Conversation, Input, Protocol, Rights, Socket, Underway};
use trefoil_session::Session;
use trefoil_session::access::Identity;

use crate::expansion::PEAK_PER_BYTE;
use crate::login::{self, Login};
use crate::wire::{Header, MAX_MESSAGE_BYTES, Message};
use crate::{Shared, brief, operations, snapshots, stable_api, status};

/// All that a client may send before it has logged in.
const MAX_HANDSHAKE_BYTES: usize = 64 << 10;
pub(crate) const SESSION_ID_BYTES: usize = 16;
/// The commands that are answered here.
pub(crate) const OWN_COMMANDS: &str = "hello isMaster ismaster saslStart saslContinue logout connectionStatus \
    getMore killCursors commitTransaction abortTransaction";

pub(crate) struct Connection {
    pub(crate) server: Arc<Shared>,
    pub(crate) id: i32,
    pub(crate) socket: Arc<Socket>,
    login: Login,
    rights: Rights,
    /// Whether it was let in when last asked. Only the size of its messages depends on this.
    is_in: bool,
}

/// A command with its name, its database and its sender.
#[derive(Clone, Copy)]
pub(crate) struct Command<'a> {
    pub(crate) name: &'a str,
    pub(crate) database: &'a Text,
    pub(crate) body: &'a Doc,
    pub(crate) sender: &'a Identity,
}

impl Command<'_> {
    pub(crate) fn options(&self) -> Options<'_> {
        Options::new(self.name, self.body)
    }

    /// What names a session: its id, then the sender's account, so that nobody reaches another's.
    pub(crate) fn session_key(&self, lsid: &Value) -> Option<Vec<u8>> {
        let Value::Binary(_, id) = lsid.get("id") else { return None };
        (id.len() == SESSION_ID_BYTES)
            .then(|| id.iter().copied().chain(account_bytes(self.sender)).collect())
    }

    /// The key of the session that it was sent in.
    pub(crate) fn session(&self) -> Option<Vec<u8>> {
        self.session_key(&self.body.get("lsid"))
    }

    pub(crate) fn owns_session(&self, key: &[u8]) -> bool {
        is_session_of(key, self.sender)
    }

    /// Whether it has a pipeline that writes.
    pub(crate) fn writes_out(&self) -> bool {
        let writes =
            |stage: &Value| !stage.get("$out").is_missing() || !stage.get("$merge").is_missing();
        self.body.get("pipeline").as_list().iter().any(writes)
    }
}

pub(crate) fn is_session_of(key: &[u8], owner: &Identity) -> bool {
    key.iter().copied().skip(SESSION_ID_BYTES).eq(account_bytes(owner))
}

fn account_bytes(owner: &Identity) -> impl Iterator<Item = u8> {
    let id = if let Identity::Stored(id, _) = owner { Some(id.get()) } else { None };
    id.into_iter().flat_map(u64::to_be_bytes)
}

impl Conversation for Connection {
    fn serve(&mut self, input: &mut Input) -> io::Result<bool> {
        if !self.is_in {
            self.admit().map_err(io::Error::other)?;
        }
        let limit = if self.is_in { MAX_MESSAGE_BYTES } else { MAX_HANDSHAKE_BYTES };
        let header = Header::read(input, limit)?;
        let body = self.server.host.receive(input.take(header.body_bytes() as u64))?;
        if body.bytes() < header.body_bytes() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let Some(mut underway) = self.begin() else { return Ok(false) };
        let peak_bytes = if self.is_in { body.bytes() * PEAK_PER_BYTE } else { 0 };
        let body = underway.admit(body, peak_bytes).map_err(Error::from);
        let mut message = Message::decode(&header, body, underway.request())?;
        while self.reply(&mut message, underway)? {
            let Some(next) = self.begin() else { return Ok(false) };
            underway = next;
        }
        Ok(true)
    }

    /// A driver's monitor never logs in, and is silent between heartbeats.
    fn idle_limit(&self) -> Option<Duration> {
        None
    }
}

/// A command's `maxTimeMS`. That of `getMore` is no limit, but how long to wait for more.
pub(crate) fn time_limit(name: &str, body: &Doc) -> Option<Duration> {
    let millis = Options::new(name, body).count("maxTimeMS").ok()??;
    (millis > 0 && name != "getMore").then(|| Duration::from_millis(millis))
}

fn has_waited(reply: &Doc) -> bool {
    let cursor = reply.get("cursor");
    let is_stream = !cursor.get("postBatchResumeToken").is_missing();
    continues_cursor(reply) && (is_stream || cursor.get("nextBatch").as_list().is_empty())
}

fn continues_cursor(reply: &Doc) -> bool {
    let cursor = reply.get("cursor");
    !cursor.get("nextBatch").is_missing() && cursor.get("id").is_truthy()
}

fn failure(error: &Error) -> Doc {
    doc! { "ok": 0.0 }.iter().chain(error.to_doc().iter()).collect()
}

impl Connection {
    pub(crate) fn new(server: Arc<Shared>, socket: Arc<Socket>) -> Self {
        let id = server.connections_made.fetch_add(1, Relaxed);
        Self { server, id, socket, login: Login::new(), rights: Rights::default(), is_in: false }
    }

    fn begin(&self) -> Option<Underway> {
        self.server.host.begin(Protocol::Mongo, &self.socket)
    }

    /// Runs the message's command and sends the reply. Returns whether another is to follow unasked.
    fn reply(&mut self, message: &mut Message, mut underway: Underway) -> io::Result<bool> {
        let began = self.server.host.session.scope().engine().now();
        let reply = match &message.command {
            Ok(command) => {
                let outcome = self.answer(command, &mut underway);
                // A tailing cursor waits on purpose.
                if !outcome.as_ref().is_ok_and(has_waited) {
                    underway.finish(
                        &self.login.identity,
                        outcome.is_ok(),
                        operations::logged(command),
                    );
                }
                outcome.map_or_else(|error| failure(&error), |reply| reply.with("ok", 1.0))
            }
            Err(error) => failure(error),
        };
        let more = message.wants_reply && message.allows_stream && continues_cursor(&reply);
        if message.wants_reply {
            let bytes = message.reply(&reply, began, more);
            underway.hold(bytes.len());
            self.socket.send(&bytes)?;
        }
        Ok(more)
    }

    /// A session with the rights that the connection has now.
    fn admit(&mut self) -> Result<Option<Arc<Session>>> {
        self.admit_within(None)
    }

    fn admit_within(&mut self, limit: Option<Duration>) -> Result<Option<Arc<Session>>> {
        let host = &self.server.host;
        let session =
            self.rights.now(host, Protocol::Mongo, &host.session, &self.login.identity, limit)?;
        self.is_in = session.is_some();
        Ok(session)
    }

    pub(crate) fn current_session(&self) -> Result<Option<Session>> {
        let host = &self.server.host;
        Ok(host.admit(Protocol::Mongo, &host.session, &self.login.identity)?)
    }

    fn answer(&mut self, body: &Doc, underway: &mut Underway) -> Result<Doc> {
        let name = body
            .names()
            .next()
            .ok_or_else(|| error!(code::COMMAND_NOT_FOUND, "the command is empty"))?;
        let database = &Options::new(name, body).required("$db", Options::text)?;
        if let Some(session) = self.rights.presumed(&self.login.identity)
            && brief::is_brief(name, body)
        {
            match self.answer_in(Some(session.into()), (name, database, body), underway) {
                Err(error) if error.code() == code::UNAUTHORIZED => {}
                outcome => return outcome,
            }
        }
        let is_shared = self.server.host.session.scope().engine().is_shared();
        let limit = if is_shared { time_limit(name, body) } else { None };
        let session = match self.admit_within(limit) {
            Err(cause) if name == "getMore" => {
                let command = Command { name, database, body, sender: &self.login.identity };
                return self.server.cursors.get_nothing_more(command, cause);
            }
            admitted => admitted?,
        };
        self.answer_in(session, (name, database, body), underway)
    }

    /// `session` is nothing for a sender who must log in.
    fn answer_in(
        &mut self,
        session: Option<Arc<Session>>,
        (name, database, body): (&str, &Text, &Doc),
        underway: &mut Underway,
    ) -> Result<Doc> {
        let host = &self.server.host;
        let sender = session.as_deref().map_or(&Identity::Anonymous, Session::identity);
        let command = Command { name, database, body, sender };
        stable_api::check(command)?;
        let session = match (name, &session) {
            _ if status::is_hello(name) => return Ok(self.hello(command)),
            ("saslStart", _) => return self.login.start(&host.gate, body),
            ("saslContinue", _) => {
                std::thread::sleep(host.password_delay(self.socket.peer));
                let outcome = self.login.proceed(body);
                let reply = outcome
                    .inspect_err(|_| host.note_wrong_password(Protocol::Mongo, self.socket.peer))?;
                return self.admit().map(|_| reply);
            }
            ("logout", _) => {
                self.login = Login::new();
                return self.admit().map(|_| Doc::new());
            }
            ("connectionStatus", _) => return login::status(session.as_deref()),
            (_, Some(session)) => session,
            // None of a stranger's options is looked at.
            ("ping" | "buildInfo" | "buildinfo", None) => {
                let bare = Doc::from_fields(vec![(name.into(), 1.into())]);
                return host.session.command(database, &bare, None).map(Reply::into_doc);
            }
            (_, None) => {
                return Err(error!(code::UNAUTHORIZED, "Command {name} requires authentication"));
            }
        };
        let session = &underway.carry(session);
        operations::list(self, underway, session, body);
        self.server.cursors.note_use(command);
        let only_reads = matches!(
            command.name,
            "find" | "aggregate" | "count" | "distinct" | "explain" | "getMore"
        ) && !command.writes_out();
        underway.watch(only_reads);
        self.run_in_session(session, command)
    }

    fn run_in_session(&self, session: &Session, command: Command<'_>) -> Result<Doc> {
        if snapshots::is_wanted(command) {
            let run = |session: &Session, command: Command<'_>| self.run(session, command, None);
            return self.server.snapshots.run(session, command, run);
        }
        if ["txnNumber", "autocommit", "startTransaction"]
            .iter()
            .any(|it| command.body.contains(it))
        {
            let run =
                |session: &Session, receipt: Option<&Receipt>| self.run(session, command, receipt);
            return self.server.sessions.run(session, command, run);
        }
        self.run(session, command, None)
    }

    fn run(
        &self,
        session: &Session,
        command: Command<'_>,
        receipt: Option<&Receipt>,
    ) -> Result<Doc> {
        let cursors = &self.server.cursors;
        match command.name {
            "getMore" => cursors.get_more(self, session, command),
            "killCursors" => cursors.kill(command),
            "commitTransaction" | "abortTransaction" => {
                Err(error!(code::INVALID_OPTIONS, "{} needs a transaction", command.name))
            }
            _ => self.about_server(session, command).unwrap_or_else(|| {
                let rewritten = match self.with_sessions_listed(command) {
                    Some(body) => Some((body, session.clone())),
                    None => self.with_operations_listed(session, command)?,
                };
                let (body, runner) =
                    rewritten.as_ref().map_or((command.body, session), |it| (&it.0, &it.1));
                match runner.command(command.database, body, receipt)? {
                    Reply::Doc(reply) => Ok(reply),
                    Reply::Cursor(cursor) => cursors.open(cursor, session, command),
                }
            }),
        }
    }
}
