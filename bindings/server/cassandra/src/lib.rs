//! Cassandra's native protocol, version 4: framing, login and events. Statements go to the session.
//!
//! Each connection has a thread that reads requests. It answers brief queries itself, which saves a hop. Whatever may
//! wait (a write for its sync, a scan) goes to a worker, so other streams go on and concurrent writes share one sync.

mod announced;
mod connection;
mod error;
mod events;
mod frame;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod outbox;
mod request;
mod response;
mod statements;
mod workers;
mod writes;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use trefoil_net::{Door, Host, Protocol};

/// Rust's default, which the limits on nesting are made for.
const STACK_BYTES: usize = 2 << 20;

/// Serves one database to Cassandra clients.
pub struct Server {
    host: Arc<Host>,
    listeners: events::Listeners,
}

impl Server {
    /// A server on the host's database.
    pub fn new(host: Arc<Host>) -> Server {
        Server { host, listeners: events::Listeners::default() }
    }

    /// Serves connections until the door is closed.
    pub fn serve(self, listener: TcpListener) -> io::Result<Door> {
        let (host, server) = (self.host.clone(), Arc::new(self));
        host.serve(Protocol::Cql, listener, STACK_BYTES, move |socket| {
            connection::serve(&server, &Arc::new(socket)).map_err(io::Error::other)
        })
    }
}
