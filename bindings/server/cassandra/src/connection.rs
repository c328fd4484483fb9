//! One client's connection: the greeting, the login, then requests on any number of streams.

use std::fmt::Display;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use trefoil_engine::{Error as EngineError, ErrorKind};
use trefoil_net::{Conversation, Input, Protocol, Redacted, Rights, Socket, Underway};
use trefoil_session::Session;
use trefoil_session::access::Identity;
use trefoil_session::wide::{Error as CqlError, Outcome};

use crate::Server;
use crate::announced::Announced;
use crate::error::{Error, Result, violation};
use crate::events::Listener;
use crate::frame::{self, Header};
use crate::outbox::Outbox;
use crate::request::{Call, Message, Statement};
use crate::response::{self, Response};
use crate::statements::{self, Bound};
use crate::writes::{Write, Writes};

/// The memory that a write takes at its peak, for each byte of its message.
const PEAK_PER_BYTE: usize = 6;
/// What a long text of short words takes beside that, once parsed. The limit on words ends the range.
const PARSED_PER_BYTE: usize = 32;
const LONG_TEXT_BYTES: std::ops::Range<usize> = 64 << 10..3 << 20;
/// With this many requests on other threads, the connection reads no more until one ends.
const MAX_HANDED_OVER: usize = 64;
/// A write in place keeps its connection from reading. One that must wait longer for others goes to the queue.
const LONGEST_WAIT_IN_PLACE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Greeting,
    Login,
    Ready,
}

pub(crate) struct Connection {
    server: Arc<Server>,
    outbox: Arc<Outbox>,
    socket: Arc<Socket>,
    stage: Stage,
    identity: Identity,
    /// It holds the keyspace and never a transaction. Each request gets a copy with the rights of that moment.
    session: Session,
    rights: Rights,
    announced: Announced,
    listener: Option<Arc<Listener>>,
    handed_over: Arc<(Mutex<usize>, Condvar)>,
    writes: Arc<Writes>,
    /// Whether another request came with the present one.
    has_more_input: bool,
}

fn peak_bytes(header: &Header, size: usize) -> usize {
    let long_bytes = size.min(LONG_TEXT_BYTES.end).saturating_sub(LONG_TEXT_BYTES.start);
    size * PEAK_PER_BYTE + if header.is_text() { long_bytes * PARSED_PER_BYTE } else { 0 }
}

impl Conversation for Connection {
    fn serve(&mut self, input: &mut Input) -> io::Result<bool> {
        let header = Header::read(input).map_err(io::Error::other)?;
        let stream = header.stream;
        match self.receive(header, input) {
            Ok(()) => {}
            Err(error @ (Error::Statement(_) | Error::Unprepared(_) | Error::Stopping)) => {
                self.outbox.hold(stream, &response::error(&error))
            }
            Err(error) => {
                self.outbox.send(stream, &response::error(&error));
                return Err(io::Error::other(error));
            }
        }
        // Replies to requests that came together leave together, but none is held while input is awaited.
        if input.buffered_bytes() < frame::HEADER_BYTES {
            self.outbox.flush();
        }
        Ok(true)
    }

    fn idle_limit(&self) -> Option<Duration> {
        (self.stage != Stage::Ready).then_some(self.server.host.settings.client_timeout)
    }
}

impl Connection {
    pub(crate) fn new(server: &Arc<Server>, socket: Arc<Socket>) -> Self {
        Self {
            server: server.clone(),
            outbox: Arc::new(Outbox::new(socket.clone())),
            socket,
            stage: Stage::Greeting,
            identity: Identity::Anonymous,
            session: server.host.session.clone(),
            rights: Rights::default(),
            announced: Announced::default(),
            listener: None,
            handed_over: Arc::default(),
            writes: Arc::default(),
            has_more_input: false,
        }
    }

    fn receive(&mut self, mut header: Header, input: &mut Input) -> Result<()> {
        let (host, is_in) = (&self.server.host, self.stage == Stage::Ready);
        let limit = if is_in { frame::MAX_BODY_BYTES } else { frame::MAX_GREETING_BYTES };
        if input.buffered_bytes() < header.length {
            self.outbox.flush();
        }
        header.begin_body(input, limit)?;
        let body = host.receive(input.take(header.length as u64))?;
        let size =
            header.check(body.bytes(), limit, self.outbox.compresses.load(Ordering::Relaxed))?;
        // Before admission, since these may be waiting for the client to read.
        let (count, has_room) = &*self.handed_over;
        has_room.wait_while(&mut count.lock(), |count| *count == MAX_HANDED_OVER);
        let mut underway = host.begin(Protocol::Cql, &self.socket).ok_or(Error::Stopping)?;
        let peak_bytes = if is_in { peak_bytes(&header, size) } else { 0 };
        let body = underway
            .admit_after(body, peak_bytes, || self.writes.wait_until_idle())
            .map_err(CqlError::Engine)?;
        let message = Message::decode(&header, header.unpack(body)?)?;
        self.has_more_input = input.buffered_bytes() > 0;
        if let Some(response) = self.handle(header.stream, message, underway)? {
            self.outbox.hold(header.stream, &response);
        }
        Ok(())
    }

    /// By which its client knows this server.
    fn address(&self) -> SocketAddr {
        self.server.host.settings.cql_address.unwrap_or(self.socket.local)
    }

    fn admitted(&mut self, limit: Option<Duration>) -> Result<Option<Arc<Session>>> {
        Ok(self.rights.now(
            &self.server.host,
            Protocol::Cql,
            &self.session,
            &self.identity,
            limit,
        )?)
    }

    /// A session that works for `underway`, with the rights that the connection has now.
    fn session_for(&mut self, underway: &Underway) -> Result<Session> {
        Ok(underway.carry(&*self.admitted(None)?.ok_or(Error::LoggedOut)?))
    }

    /// The same for a query on a shared store, whose time limit covers every wait for that. With `may_presume`, its rights
    /// are the [presumed](Rights::presumed) ones if there are any.
    fn session_for_query(&mut self, underway: &Underway, may_presume: bool) -> Result<Session> {
        let limit = self.server.host.settings.cql_timeout;
        let request = underway.request().within(limit);
        let session = match self.rights.presumed(&self.identity).filter(|_| may_presume) {
            Some(presumed) => Arc::new(presumed),
            None => self.admitted(Some(limit))?.ok_or(Error::LoggedOut)?,
        };
        Ok(session.with_request(request.for_caller(session.scope().caller().cloned())))
    }

    /// The session for a call whose statement has not been parsed yet.
    fn session_for_call(&mut self, call: &Call, underway: &Underway) -> Result<Session> {
        if !self.session.scope().engine().is_shared() {
            return self.session_for(underway);
        }
        let id = match &call.statement {
            Statement::Prepared(id) => id[..].try_into().ok(),
            Statement::Text(text) => {
                let is_query =
                    text.trim_start().get(..6).is_some_and(|it| it.eq_ignore_ascii_case("select"));
                return if is_query {
                    self.session_for_query(underway, false)
                } else {
                    self.session_for(underway)
                };
            }
        };
        let found = id.map(|id| self.session.find_cql(&id)).transpose()?.flatten();
        let Some((prepared, _)) = found else { return self.session_for(underway) };
        // With a known shape, nothing is read before the statement runs.
        let shape = id.and_then(|id| self.announced.shape(&id));
        if prepared.is_query() {
            return self.session_for_query(underway, shape.is_some_and(|shape| shape.is_brief));
        }
        if prepared.is_write()
            && shape.is_some()
            && self.writes.is_idle()
            && let Some(presumed) = self.rights.presumed(&self.identity)
        {
            return Ok(underway.carry(&presumed));
        }
        self.session_for(underway)
    }

    /// Gives the response, unless another thread will send it.
    fn handle(
        &mut self,
        stream: i16,
        message: Message,
        mut underway: Underway,
    ) -> Result<Option<Response>> {
        Ok(Some(match (message, self.stage) {
            (Message::Options, _) => response::supported(),
            (Message::Startup(options), Stage::Greeting) => self.start(&options)?,
            (Message::AuthResponse(token), Stage::Login) => self.log_in(&token)?,
            (Message::Register(events), Stage::Ready) => {
                let (listeners, address) = (&self.server.listeners, self.address());
                let add = || listeners.add(&self.identity, &self.outbox, address);
                self.listener.get_or_insert_with(add).register(&events);
                self.server.announce_schema_changes()?;
                response::ready()
            }
            (Message::Prepare(text), Stage::Ready) => {
                let prepared = self.session_for(&underway)?.prepare_cql(&text);
                underway.finish(&self.identity, prepared.is_ok(), format_args!("PREPARE {text}"));
                let (id, shape) = prepared?;
                self.announced.note(id, &shape);
                response::prepared(&id, &shape)
            }
            (Message::Batch { kind, mut calls, timestamp }, Stage::Ready) => {
                calls.iter_mut().try_for_each(|call| self.announced.recall(&self.session, call))?;
                let (address, count) = (self.address(), calls.len());
                let text =
                    std::fmt::from_fn(move |out| write!(out, "a batch of {count} statements"));
                let session = self.session_for(&underway)?;
                self.hand_over(stream, (session, underway), text, move |session, _| {
                    statements::batch(session, kind, calls, timestamp, address)
                });
                return Ok(None);
            }
            (Message::Run(call), Stage::Ready) => return self.run(stream, call, underway),
            (_, Stage::Greeting) => return violation("expected STARTUP or OPTIONS"),
            (_, Stage::Login) => return violation("expected AUTH_RESPONSE"),
            (_, Stage::Ready) => return violation("the connection has already been started"),
        }))
    }

    fn start(&mut self, options: &[(String, String)]) -> Result<Response> {
        let option =
            |wanted: &str| options.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
        if option("CQL_VERSION").is_none() {
            return violation("STARTUP needs CQL_VERSION");
        }
        if let Some(other) = option("COMPRESSION").filter(|name| !name.eq_ignore_ascii_case("lz4"))
        {
            return violation(format!(
                "Trefoil does not support the compression {other}; it has lz4"
            ));
        }
        self.outbox.compresses.store(option("COMPRESSION").is_some(), Ordering::Relaxed);
        let response;
        (self.stage, response) = if self.admitted(None)?.is_none() {
            (Stage::Login, response::authenticate())
        } else {
            (Stage::Ready, response::ready())
        };
        Ok(response)
    }

    /// Checks a SASL PLAIN token: an identity to act for, the name and the password, with zero bytes between.
    fn log_in(&mut self, token: &[u8]) -> Result<Response> {
        let host = &self.server.host;
        let parts: Vec<&str> = str::from_utf8(token).unwrap_or_default().splitn(3, '\0').collect();
        std::thread::sleep(host.password_delay(self.socket.peer));
        let identity = match parts[..] {
            [_, name, password] => host.gate.check_password(name, password)?,
            _ => None,
        };
        let Some(identity) = identity else {
            host.note_wrong_password(Protocol::Cql, self.socket.peer);
            return Err(Error::BadLogin);
        };
        (self.identity, self.stage) = (identity, Stage::Ready);
        Ok(response::auth_success())
    }

    fn run(
        &mut self,
        stream: i16,
        mut call: Call,
        mut underway: Underway,
    ) -> Result<Option<Response>> {
        let mut session = self.session_for_call(&call, &underway)?;
        let recalled = self.announced.recall(&session, &mut call);
        let bound = recalled.and_then(|()| Bound::new(&session, call, self.address()));
        let bound = bound.inspect_err(|_| {
            underway.finish(&self.identity, false, "a statement that was refused")
        })?;
        let prepared = bound.prepared.clone();
        let text = std::fmt::from_fn(move |out| out.write_str(prepared.opening()));
        if bound.prepared.is_write() {
            underway.list(&session, Arc::new(Redacted(text)));
            return self.write(Write { stream, bound, session, underway });
        }
        if bound.prepared.is_query() {
            underway.watch(true);
            let limit = self.server.host.settings.cql_timeout;
            session = session.with_request(session.scope().request().within(limit));
        }
        if !bound.is_brief && !bound.prepared.is_use() {
            self.hand_over(stream, (session, underway), text, move |session, server| {
                let outcome = bound.run(session)?;
                if let Outcome::SchemaChange(_) = &outcome {
                    // The change is made, and if this fails, the watcher tells of it.
                    let _ = server.announce_schema_changes();
                }
                bound.respond(outcome)
            });
            return Ok(None);
        }
        underway.list(&session, Arc::new(Redacted(text)));
        let outcome = match bound.run(&session) {
            Err(Error::Statement(CqlError::Engine(EngineError::RightsOutdated))) => {
                self.session_for_query(&underway, false).and_then(|session| bound.run(&session))
            }
            outcome => outcome,
        };
        let response = outcome.and_then(|outcome| {
            if let Outcome::Keyspace(name) = &outcome {
                self.session.use_keyspace(name);
                self.rights = Rights::default();
                self.announced.keyspace = Some(name.clone());
            }
            bound.respond(outcome)
        });
        underway.finish(&self.identity, response.is_ok(), bound.prepared.opening());
        response.map(Some)
    }

    fn write(&self, mut write: Write) -> Result<Option<Response>> {
        let Write { bound, session, underway, .. } = &mut write;
        if self.has_more_input {
            self.writes.note_overlap();
        }
        // A shared store can be out of reach for longer than drivers wait for a heartbeat.
        let is_brief = !underway.holds_others_out() && !session.scope().engine().is_shared();
        if is_brief && self.writes.may_run_in_place() {
            let hurried = session.scope().request().within(LONGEST_WAIT_IN_PLACE);
            match bound.run(&session.with_request(hurried)) {
                Err(Error::Statement(CqlError::Engine(error)))
                    if error.kind() == ErrorKind::TimeLimit => {}
                outcome => {
                    if self.socket.has_unread_input() {
                        self.writes.note_overlap();
                    }
                    let response = outcome.and_then(|outcome| bound.respond(outcome));
                    underway.finish(&self.identity, response.is_ok(), bound.prepared.opening());
                    return response.map(Some);
                }
            }
        }
        self.writes.add(write, &self.server.host, &self.outbox);
        Ok(None)
    }

    fn hand_over(
        &self,
        stream: i16,
        (session, mut underway): (Session, Underway),
        text: impl Display + Send + Sync + 'static,
        work: impl FnOnce(&Session, &Server) -> Result<Response> + Send + 'static,
    ) {
        let text = Arc::new(Redacted(text));
        underway.list(&session, text.clone());
        *self.handed_over.0.lock() += 1;
        let (server, outbox) = (self.server.clone(), self.outbox.clone());
        let handed_over = self.handed_over.clone();
        self.server.host.spawn(move || {
            outbox.close_on_panic(|| {
                let outcome = work(&session, &server);
                underway.finish(session.identity(), outcome.is_ok(), &text.0);
                let response = outcome.unwrap_or_else(|error| response::error(&error));
                // Its frame is a second copy.
                underway.hold(2 * response.body.len());
                outbox.send(stream, &response);
            });
            *handed_over.0.lock() -= 1;
            handed_over.1.notify_one();
        });
    }
}
