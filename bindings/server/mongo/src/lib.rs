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
use std::sync::atomic::AtomicI32;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use trefoil_document::Receipt;
use trefoil_document::mql::{Result, code, error};
use trefoil_net::{Door, Host, Protocol};

/// Room for the deepest filter, expression and pipeline that the limits allow, unoptimized.
const STACK_BYTES: usize = 32 << 20;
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

    /// Serves connections until the door is closed.
    pub fn serve(self, listener: TcpListener) -> io::Result<Door> {
        let shared = Arc::downgrade(&self.0);
        thread::Builder::new().name("mongo reaper".to_owned()).spawn(move || reap(&shared))?;
        let host = self.0.host.clone();
        let shared = self.0;
        host.serve(Protocol::Mongo, listener, STACK_BYTES, move |socket| {
            connection::serve(&shared, &socket.into())
        })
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
