//! One client's connection: the greeting, the login, then requests on any number of streams.

use std::fmt::Display;
use std::io::{self, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use trefoil_net::{Protocol, Socket, Underway};
use trefoil_session::Session;
use trefoil_session::access::Identity;
use trefoil_session::wide::Outcome;

use crate::Server;
use crate::announced::Announced;
use crate::error::{Error, Result, violation};
use crate::events::Listener;
use crate::frame::{self, Header};
use crate::outbox::Outbox;
use crate::request::{Call, Message};
use crate::response::{self, Response};
use crate::statements::{self, Bound};
use crate::workers::Workers;
use crate::writes::{Write, Writes};

const READ_BUFFER_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Greeting,
    Login,
    Ready,
}

struct Connection<'a> {
    server: &'a Arc<Server>,
    outbox: Arc<Outbox>,
    socket: &'a Socket,
    stage: Stage,
    identity: Identity,
    /// It holds the keyspace and never a transaction. Each request gets a copy with the rights of that moment.
    session: Session,
    announced: Announced,
    listener: Option<Arc<Listener>>,
    workers: Workers,
    writes: Arc<Writes>,
}

pub(crate) fn serve(server: &Arc<Server>, socket: &Arc<Socket>) -> Result<()> {
    let mut connection = Connection {
        server,
        outbox: Arc::new(Outbox::new(socket.clone())),
        socket,
        stage: Stage::Greeting,
        identity: Identity::Anonymous,
        session: server.host.session.clone(),
        announced: Announced::default(),
        listener: None,
        workers: Workers::new(),
        writes: Arc::default(),
    };
    let mut input =
        BufReader::with_capacity(READ_BUFFER_BYTES, Flushing(socket, connection.outbox.clone()));
    while socket.await_request(&mut input, connection.stage == Stage::Ready)? {
        let header = Header::read(&mut input)?;
        let limit = if connection.stage == Stage::Ready {
            frame::MAX_BODY_BYTES
        } else {
            frame::MAX_GREETING_BYTES
        };
        let body =
            header.body(&mut input, limit, connection.outbox.compresses.load(Ordering::Relaxed));
        match body
            .and_then(|body| connection.handle(header.stream, Message::decode(&header, body)?))
        {
            Ok(None) => {}
            Ok(Some(response)) => connection.outbox.hold(header.stream, &response),
            Err(error @ (Error::Statement(_) | Error::Unprepared(_) | Error::Stopping)) => {
                connection.outbox.hold(header.stream, &response::error(&error))
            }
            Err(error) => {
                connection.outbox.send(header.stream, &response::error(&error));
                connection.outbox.close();
                return Err(error);
            }
        }
    }
    Ok(())
}

/// Sends the replies held back before each wait for input. Those to requests that came together leave together.
struct Flushing<'a>(&'a Socket, Arc<Outbox>);

impl io::Read for Flushing<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.flush();
        self.0.read(buffer)
    }
}

impl Connection<'_> {
    fn admitted(&self) -> Result<Option<Session>> {
        Ok(self.server.host.admit(Protocol::Cql, &self.session, &self.identity)?)
    }

    fn begin(&self) -> Result<(Session, Underway)> {
        let session = self.admitted()?.ok_or(Error::LoggedOut)?;
        Ok((session, self.server.host.begin(Protocol::Cql).ok_or(Error::Stopping)?))
    }

    /// Gives the response, unless a worker will send it.
    fn handle(&mut self, stream: i16, message: Message) -> Result<Option<Response>> {
        Ok(Some(match (message, self.stage) {
            (Message::Options, _) => response::supported(),
            (Message::Startup(options), Stage::Greeting) => self.start(&options)?,
            (Message::AuthResponse(token), Stage::Login) => self.log_in(&token)?,
            (Message::Register(events), Stage::Ready) => {
                // One node never changes its topology or status.
                if self.listener.is_none() && events.iter().any(|event| event == "SCHEMA_CHANGE") {
                    let Server { host, listeners } = &**self.server;
                    self.listener = Some(listeners.add(host, &self.identity, &self.outbox)?);
                }
                response::ready()
            }
            (Message::Prepare(text), Stage::Ready) => {
                let (session, underway) = self.begin()?;
                let prepared = session.prepare_cql(&text);
                underway.finish(&self.identity, prepared.is_ok(), format_args!("PREPARE {text}"));
                let (id, shape) = prepared?;
                self.announced.note(id, &shape);
                response::prepared(&id, &shape)
            }
            (Message::Batch { kind, mut calls, timestamp }, Stage::Ready) => {
                calls.iter_mut().try_for_each(|call| self.announced.recall(&self.session, call))?;
                let (address, count) = (self.socket.local, calls.len());
                let text =
                    std::fmt::from_fn(move |out| write!(out, "a batch of {count} statements"));
                return self.hand_over(stream, self.begin()?, text, move |session, _| {
                    statements::batch(session, kind, calls, timestamp, address)
                });
            }
            (Message::Run(call), Stage::Ready) => return self.run(stream, call),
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
        (self.stage, response) = if self.admitted()?.is_none() {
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

    fn run(&mut self, stream: i16, mut call: Call) -> Result<Option<Response>> {
        let (session, underway) = self.begin()?;
        let recalled = self.announced.recall(&session, &mut call);
        let bound = recalled.and_then(|()| Bound::new(&session, call, self.socket.local));
        let bound = bound.inspect_err(|_| {
            underway.finish(&self.identity, false, "a statement that was refused")
        })?;
        if bound.prepared.is_write() {
            let write = Write { stream, bound, session, underway };
            return self.writes.add(write, &self.workers, &self.outbox).map(|()| None);
        }
        if !bound.is_brief && !bound.prepared.is_use() {
            let prepared = bound.prepared.clone();
            let text = std::fmt::from_fn(move |out| out.write_str(prepared.opening()));
            return self.hand_over(stream, (session, underway), text, move |session, server| {
                let outcome = bound.run(session)?;
                if let Outcome::SchemaChange(change) = &outcome {
                    server.listeners.announce(change);
                }
                bound.respond(outcome)
            });
        }
        let response = bound.run(&session).and_then(|outcome| {
            if let Outcome::Keyspace(name) = &outcome {
                self.session.use_keyspace(name);
                self.announced.keyspace = Some(name.clone());
            }
            bound.respond(outcome)
        });
        underway.finish(&self.identity, response.is_ok(), bound.prepared.opening());
        response.map(Some)
    }

    fn hand_over(
        &self,
        stream: i16,
        (session, underway): (Session, Underway),
        text: impl Display + Send + 'static,
        work: impl FnOnce(&Session, &Server) -> Result<Response> + Send + 'static,
    ) -> Result<Option<Response>> {
        let (server, outbox) = (self.server.clone(), self.outbox.clone());
        self.workers.run(move || {
            match catch_unwind(AssertUnwindSafe(|| work(&session, &server))) {
                Ok(outcome) => {
                    underway.finish(session.identity(), outcome.is_ok(), text);
                    outbox.send(stream, &outcome.unwrap_or_else(|error| response::error(&error)))
                }
                // The client must not wait for ever on a reply that a bug has lost.
                Err(_) => outbox.close(),
            }
        })?;
        Ok(None)
    }
}
