//! Cassandra's native protocol, version 4: framing, login and events. Statements go to the session.
//!
//! The thread that reads a connection answers brief queries itself, which saves a hop. Whatever may wait (a write for
//! its sync, a scan) goes to another of the pool, so other streams go on and concurrent writes share one sync.

#![cfg(feature = "wide")]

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
mod watcher;
mod writes;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use trefoil_net::{Host, Port, Protocol};

/// Serves one database to Cassandra clients.
pub struct Server {
    host: Arc<Host>,
    listeners: events::Listeners,
    watcher: watcher::Watcher,
}

impl Server {
    /// A server on the host's database.
    pub fn new(host: Arc<Host>) -> Server {
        Server { host, listeners: Default::default(), watcher: Default::default() }
    }

    /// Its port, for a poller to serve.
    pub fn port(self, listener: TcpListener) -> io::Result<Port> {
        let server = Arc::new(self);
        watcher::start(&server, listener.local_addr()?)?;
        Ok(Port::new(Protocol::Cql, listener, move |socket| {
            connection::Connection::new(&server, socket)
        }))
    }
}
