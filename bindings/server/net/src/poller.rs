//! The one thread that accepts connections on every port, and watches those that are idle.
//!
//! ```text
//!   accepted -> idle, on the poller -- bytes arrive --> on a thread of the pool: read, run, reply
//!                     ^                                    |               ^
//!                     +---- nothing more for a moment -----+-- more bytes -+
//! ```
//!
//! An idle connection has no thread and no buffer. A busy one stays on its thread, where a request costs one system call
//! to read and one to write.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token, Waker};
use parking_lot::Mutex;

use crate::{ACCEPT_PAUSE, Host, Input, Protocol, Slot, Socket};

/// The tokens below the number of ports are theirs, and those above are connections'.
const CLOSING: Token = Token(usize::MAX);
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// A protocol's side of one connection.
pub trait Conversation: Send {
    /// Reads one request, whose first bytes have come, and sees to its answer. False or an error ends the connection.
    fn serve(&mut self, input: &mut Input) -> io::Result<bool>;

    /// How long the client may now be silent, if not for ever. Before its first request it has the client timeout.
    fn idle_limit(&self) -> Option<Duration>;
}

type Greet = Box<dyn Fn(Arc<Socket>) -> Box<dyn Conversation> + Send>;

/// A listening socket, and what is spoken on it.
pub struct Port {
    protocol: Protocol,
    listener: TcpListener,
    greet: Greet,
}

impl Port {
    /// `greet` runs on the poller for each new connection, so it must not wait.
    pub fn new<C: Conversation + 'static>(
        protocol: Protocol,
        listener: TcpListener,
        greet: impl Fn(Arc<Socket>) -> C + Send + 'static,
    ) -> Self {
        Self { protocol, listener, greet: Box::new(move |socket| Box::new(greet(socket))) }
    }
}

/// Serves ports. Dropping it closes them and their connections.
pub struct Poller {
    waker: Waker,
    thread: Option<JoinHandle<()>>,
}

impl Poller {
    /// Every port accepts connections when this returns.
    pub fn start(host: &Arc<Host>, ports: Vec<Port>) -> io::Result<Self> {
        let poll = Poll::new()?;
        for (number, port) in ports.iter().enumerate() {
            port.listener.set_nonblocking(true)?;
            let source = &mut SourceFd(&port.listener.as_raw_fd());
            poll.registry().register(source, Token(number), Interest::READABLE)?;
        }
        let waker = Waker::new(poll.registry(), CLOSING)?;
        let idle = Idle { registry: poll.registry().try_clone()?, connections: Mutex::default() };
        let event_loop = EventLoop {
            host: host.clone(),
            last_token: ports.len(),
            ports,
            idle: Arc::new(idle),
            sockets: Vec::new(),
            warned: None,
        };
        let thread = thread::Builder::new().name("poller".into()).spawn(|| event_loop.run(poll))?;
        Ok(Self { waker, thread: Some(thread) })
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        match self.waker.wake() {
            Ok(()) => drop(self.thread.take().map(JoinHandle::join)),
            Err(cause) => tracing::error!(%cause, "could not close the ports"),
        }
    }
}

struct Connection {
    token: Token,
    socket: Arc<Socket>,
    conversation: Box<dyn Conversation>,
    /// When it is closed, unless a request has begun.
    deadline: Option<Instant>,
    slot: Slot,
}

impl Connection {
    /// Answers requests until the client pauses. Returns whether the connection goes on.
    fn converse(&mut self) -> io::Result<bool> {
        let mut input = Input::new(self.socket.clone());
        let mut arrived = input.await_request();
        loop {
            match arrived {
                Ok(true) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(true),
                ended => return ended,
            }
            if !self.conversation.serve(&mut input)? {
                return Ok(false);
            }
            self.deadline = self.conversation.idle_limit().map(|limit| Instant::now() + limit);
            arrived = if input.has_more() {
                input.await_request()
            } else {
                let lingered = self.slot.0.pool.linger(|| input.await_request());
                lingered.unwrap_or_else(|| Err(ErrorKind::WouldBlock.into()))
            };
        }
    }

    fn run(mut self, idle: &Weak<Idle>) {
        match self.converse() {
            Ok(true) => {
                if let Some(idle) = idle.upgrade() {
                    idle.add(self);
                }
            }
            Ok(false) => {}
            Err(cause) => {
                let (protocol, peer) = (self.slot.1.name(), self.socket.peer);
                tracing::debug!(protocol, %peer, %cause, "a connection ended");
                self.socket.close();
            }
        }
    }
}

/// The connections that wait for a request. Only these are registered, so a busy one never wakes the poller.
struct Idle {
    registry: Registry,
    connections: Mutex<HashMap<Token, Connection>>,
}

impl Idle {
    fn add(&self, connection: Connection) {
        let (source, token) = (&mut SourceFd(&connection.socket.descriptor()), connection.token);
        // Bytes that are there already are announced at once, so the poller must find the connection from now on.
        let mut connections = self.connections.lock();
        match self.registry.register(source, token, Interest::READABLE) {
            Ok(()) => drop(connections.insert(token, connection)),
            Err(cause) => tracing::warn!(%cause, "could not watch a connection"),
        }
    }

    fn take(&self, token: Token) -> Option<Connection> {
        let connection = self.connections.lock().remove(&token)?;
        self.registry.deregister(&mut SourceFd(&connection.socket.descriptor())).ok()?;
        Some(connection)
    }

    fn close_overdue(&self, now: Instant) {
        let is_overdue = |it: &&Connection| it.deadline.is_some_and(|deadline| deadline <= now);
        let overdue: Vec<Token> =
            self.connections.lock().values().filter(is_overdue).map(|it| it.token).collect();
        overdue.into_iter().filter_map(|token| self.take(token)).for_each(|it| it.socket.close());
    }
}

struct EventLoop {
    host: Arc<Host>,
    ports: Vec<Port>,
    idle: Arc<Idle>,
    /// Of the busy connections too, whose threads are woken by closing them.
    sockets: Vec<Weak<Socket>>,
    last_token: usize,
    /// When a failure to accept was last logged.
    warned: Option<Instant>,
}

impl EventLoop {
    fn run(mut self, mut poll: Poll) {
        let (mut events, mut swept) = (Events::with_capacity(256), Instant::now());
        // An arrival is announced once, so a port is asked until it has no more.
        let mut unfinished: Vec<usize> = Vec::new();
        while events.iter().all(|event| event.token() != CLOSING) {
            for token in events.iter().map(mio::event::Event::token) {
                if token.0 >= self.ports.len() {
                    self.dispatch(token);
                } else if !unfinished.contains(&token.0) {
                    unfinished.push(token.0);
                }
            }
            let mut wait = SWEEP_INTERVAL;
            unfinished.retain(|&port| {
                let pause = self.accept(port);
                wait = wait.min(pause.unwrap_or(wait));
                pause.is_some()
            });
            if swept.elapsed() >= SWEEP_INTERVAL {
                swept = Instant::now();
                self.idle.close_overdue(swept);
            }
            // Only a signal makes this fail.
            let _ = poll.poll(&mut events, Some(wait));
        }
        self.sockets.iter().filter_map(Weak::upgrade).for_each(|socket| socket.close());
    }

    fn dispatch(&self, token: Token) {
        let Some(connection) = self.idle.take(token) else { return };
        let idle = Arc::downgrade(&self.idle);
        self.host.spawn(move || connection.run(&idle));
    }

    /// Takes one connection. Returns when to ask again, unless none was waiting.
    fn accept(&mut self, port: usize) -> Option<Duration> {
        let Port { protocol, listener, greet } = &self.ports[port];
        let (stream, peer) = match listener.accept() {
            Ok(accepted) => accepted,
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => return None,
            Err(cause) => {
                if self.warned.is_none_or(|warned| warned.elapsed() >= ACCEPT_PAUSE) {
                    self.warned = Some(Instant::now());
                    tracing::warn!(protocol = protocol.name(), %cause, "could not take a connection");
                }
                return Some(ACCEPT_PAUSE);
            }
        };
        // Setting a socket up fails if its client has left already.
        if let Some(slot) = self.host.connect(*protocol, peer)
            && let Ok(socket) = Socket::new(stream, &self.host.settings).map(Arc::new)
        {
            if self.sockets.len() == self.sockets.capacity() {
                self.sockets.retain(|known| known.strong_count() > 0);
            }
            self.sockets.push(Arc::downgrade(&socket));
            self.last_token += 1;
            self.idle.add(Connection {
                token: Token(self.last_token),
                conversation: greet(socket.clone()),
                socket,
                deadline: Some(Instant::now() + self.host.settings.client_timeout),
                slot,
            });
        }
        Some(Duration::ZERO)
    }
}
