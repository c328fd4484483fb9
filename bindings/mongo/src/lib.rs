//! The MongoDB wire protocol: framing, login, cursors and sessions. Commands on data go to the
//! document model unchanged.
//!
//! Each connection has a thread that reads a request, runs it and writes the reply, so a short
//! request never changes threads. Cursors and sessions belong to the server, because a driver
//! may continue either on any of its connections.

mod connection;
mod cursors;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod login;
mod sessions;
mod snapshots;
mod stable_api;
mod status;
mod wire;

use std::io;
use std::net::TcpListener;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use trefoil_document::Receipt;
use trefoil_document::mql::{self, Result, code, error};
use trefoil_engine::Engine;
use trefoil_session::Session;

const MAX_CONNECTIONS: usize = 4096;
/// Room for the deepest filter, expression and pipeline that the limits allow, unoptimized.
const STACK_BYTES: usize = 32 << 20;
const REAP_INTERVAL: Duration = Duration::from_secs(15);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// A server for MongoDB clients.
pub struct Server(Arc<Shared>);

struct Shared {
    session: Session,
    account: Option<login::Account>,
    cursors: cursors::Cursors,
    sessions: sessions::Sessions,
    snapshots: snapshots::Snapshots,
    started: Instant,
    connections_made: AtomicI32,
}

impl Server {
    /// A server on an open database. With a `login` of name and password, clients must give it.
    pub fn new(engine: &Engine, login: Option<(&str, &str)>) -> Result<Self> {
        engine.scope().write(Receipt::prepare)?;
        Ok(Self(Arc::new(Shared {
            session: Session::new(engine),
            account: login
                .map(|(name, password)| login::Account::new(name, password))
                .transpose()?,
            cursors: cursors::Cursors::default(),
            sessions: sessions::Sessions::default(),
            snapshots: snapshots::Snapshots::default(),
            started: Instant::now(),
            connections_made: AtomicI32::new(0),
        })))
    }

    /// Serves connections for as long as the process runs.
    pub fn serve(self, listener: &TcpListener) -> io::Result<()> {
        let shared = Arc::downgrade(&self.0);
        thread::Builder::new().name("mongo reaper".to_owned()).spawn(move || reap(&shared))?;
        loop {
            if let Err(cause) = self.accept(listener) {
                // Running out of descriptors or threads passes when other connections end.
                tracing::warn!(%cause, "could not take a MongoDB connection");
                thread::sleep(ACCEPT_BACKOFF);
            }
        }
    }

    fn accept(&self, listener: &TcpListener) -> io::Result<()> {
        let (stream, peer) = listener.accept()?;
        if self.0.open_connections() >= MAX_CONNECTIONS {
            return Err(io::Error::other(format!("{MAX_CONNECTIONS} connections are open")));
        }
        let (shared, id) = (self.0.clone(), self.0.connections_made.fetch_add(1, Relaxed));
        let serve = move || {
            if let Err(cause) = connection::serve(&shared, &stream, id) {
                tracing::debug!(%peer, %cause, "a MongoDB connection ended");
            }
        };
        thread::Builder::new()
            .name(format!("mongo {id}"))
            .stack_size(STACK_BYTES)
            .spawn(serve)
            .map(drop)
    }
}

impl Shared {
    /// Each connection holds one reference, and the server another.
    fn open_connections(self: &Arc<Self>) -> usize {
        Arc::strong_count(self) - 1
    }
}

/// Lets go of the snapshots that vanished clients left behind.
fn reap(shared: &Weak<Shared>) {
    loop {
        thread::sleep(REAP_INTERVAL);
        let Some(shared) = shared.upgrade() else { return };
        shared.cursors.reap();
        shared.sessions.reap();
        shared.snapshots.reap();
    }
}

fn random_bytes<const COUNT: usize>() -> Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    getrandom::fill(&mut bytes)
        .map_err(|cause| error!(code::INTERNAL_ERROR, "no random numbers: {cause}"))?;
    Ok(bytes)
}

/// The bytes that name the session of a command.
fn session_id(lsid: &mql::Value) -> Option<Vec<u8>> {
    if let mql::Value::Binary(_, id) = lsid.get("id") {
        Some(id.to_vec()).filter(|id| id.len() == 16)
    } else {
        None
    }
}
