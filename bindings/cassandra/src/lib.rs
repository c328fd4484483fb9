//! Cassandra's native protocol, version 4: framing, login and events. Statements go to the session.
//!
//! Each connection has a thread that reads requests. It answers brief queries itself, which saves a hop. Whatever may
//! wait (a write for its sync, a scan) goes to a worker, so other streams go on and concurrent writes share one sync.

mod connection;
mod error;
mod frame;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod outbox;
mod request;
mod response;
mod statements;
mod workers;

use std::io;
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use outbox::Outbox;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use trefoil_engine::Engine;
use trefoil_session::wide::SchemaChange;

/// Connections beyond this many are closed at once.
const MAX_CONNECTIONS: usize = 4096;
/// How long to wait when the process has run out of descriptors or threads.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves one database to Cassandra clients.
pub struct Server {
    engine: Engine,
    /// The name and password, with a zero byte between, as clients send them.
    login: Option<Vec<u8>>,
    /// The connections that asked to hear of schema changes.
    listeners: Mutex<Vec<Weak<Outbox>>>,
    connections: AtomicUsize,
}

/// Holds one of the server's connection slots.
struct Slot(Arc<Server>);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Server {
    /// A server that asks for a name and password, if `login` gives them.
    pub fn new(engine: &Engine, login: Option<(&str, &str)>) -> Server {
        let login = login.map(|(name, password)| format!("{name}\0{password}").into_bytes());
        Server {
            engine: engine.clone(),
            login,
            listeners: Mutex::default(),
            connections: AtomicUsize::new(0),
        }
    }

    /// Accepts connections for as long as the process runs.
    pub fn serve(self, listener: TcpListener) -> io::Result<()> {
        let server = Arc::new(self);
        for stream in listener.incoming() {
            let (is_full, slot) = (
                server.connections.fetch_add(1, Ordering::Relaxed) >= MAX_CONNECTIONS,
                Slot(server.clone()),
            );
            if is_full {
                continue;
            }
            let spawned = stream.and_then(|stream| {
                std::thread::Builder::new().name("cql".into()).spawn(move || {
                    if let Err(error) = connection::serve(&slot.0, stream) {
                        tracing::debug!(%error, "a Cassandra client's connection ended");
                    }
                })
            });
            if let Err(error) = spawned {
                tracing::warn!(%error, "could not take a Cassandra client's connection");
                std::thread::sleep(ACCEPT_PAUSE);
            }
        }
        Ok(())
    }

    /// Checks a SASL PLAIN token: an identity to act for, the name and the password, with zero bytes between.
    fn admits(&self, token: &[u8]) -> bool {
        let given = token.splitn(2, |byte| *byte == 0).nth(1).unwrap_or_default();
        self.login.as_ref().is_some_and(|login| login.ct_eq(given).into())
    }

    fn subscribe(&self, outbox: &Arc<Outbox>) {
        let mut listeners = self.listeners.lock();
        listeners.retain(|known| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(outbox));
        listeners.push(Arc::downgrade(outbox));
    }

    fn announce(&self, change: &SchemaChange) {
        let listeners: Vec<Arc<Outbox>> =
            self.listeners.lock().iter().filter_map(Weak::upgrade).collect();
        for outbox in listeners {
            outbox.send(frame::EVENT_STREAM, &response::schema_event(change));
        }
    }
}
