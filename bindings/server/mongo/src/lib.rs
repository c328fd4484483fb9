//! The MongoDB wire protocol: framing, login, cursors and sessions. Commands on data go to the
//! document model unchanged.
//!
//! A connection has one request at a time. Cursors and sessions belong to the server, because a driver
//! may continue either on any of its connections.

#![cfg(feature = "documents")]

mod brief;
mod connection;
mod cursors;
mod expansion;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod login;
mod operations;
mod sessions;
mod snapshots;
mod stable_api;
mod status;
mod wire;

use std::io;
use std::net::TcpListener;
use std::sync::atomic::AtomicI32;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use trefoil_mql::Receipt;
use trefoil_mql::{Result, code, error};
use trefoil_net::{Host, Port, Protocol};

const REAP_INTERVAL: Duration = Duration::from_secs(5);

/// A server for MongoDB clients.
pub struct Server(Arc<Shared>);

struct Shared {
    cursors: cursors::Cursors,
    sessions: sessions::Sessions,
    snapshots: snapshots::Snapshots,
    started: Instant,
    connections_made: AtomicI32,
    /// Declared last, so that the snapshots are gone when a stopping server sees this released.
    host: Arc<Host>,
}

impl Server {
    /// A server on the host's database.
    pub fn new(host: Arc<Host>) -> Result<Self> {
        host.session.scope().write(Receipt::prepare)?;
        Ok(Self(Arc::new(Shared {
            host,
            cursors: cursors::Cursors::default(),
            sessions: sessions::Sessions::default(),
            snapshots: snapshots::Snapshots::default(),
            started: Instant::now(),
            connections_made: AtomicI32::new(0),
        })))
    }

    /// Its port, for a poller to serve.
    pub fn port(self, listener: TcpListener) -> io::Result<Port> {
        let shared = Arc::downgrade(&self.0);
        thread::Builder::new().name("mongo reaper".to_owned()).spawn(move || reap(&shared))?;
        let greet = move |socket| connection::Connection::new(self.0.clone(), socket);
        Ok(Port::new(Protocol::Mongo, listener, greet))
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
