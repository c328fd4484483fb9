//! A running server, and how it stops.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use trefoil_net::{Host, Poller};

/// How long a stop waits for requests. Docker kills a process ten seconds after asking it to stop.
const DRAIN_TIME: Duration = Duration::from_secs(5);
/// How long it then waits for the threads of the closed connections.
const PARTING_TIME: Duration = Duration::from_secs(1);

/// The protocols, served by threads of their own. It keeps the database open, and dropping it stops it.
#[must_use = "dropping a server stops it"]
pub struct Server {
    #[cfg(feature = "documents")]
    pub(crate) mongo: SocketAddr,
    #[cfg(feature = "series")]
    pub(crate) influx: SocketAddr,
    #[cfg(feature = "wide")]
    pub(crate) cql: SocketAddr,
    pub(crate) poller: Option<Poller>,
    pub(crate) host: Arc<Host>,
}

impl Server {
    /// Where MongoDB clients connect.
    #[cfg(feature = "documents")]
    pub fn mongo_address(&self) -> SocketAddr {
        self.mongo
    }

    /// Where InfluxDB clients connect.
    #[cfg(feature = "series")]
    pub fn influx_address(&self) -> SocketAddr {
        self.influx
    }

    /// Where Cassandra clients connect.
    #[cfg(feature = "wide")]
    pub fn cql_address(&self) -> SocketAddr {
        self.cql
    }

    /// Waits up to five seconds for the requests under way, then closes the ports and every connection.
    /// The clients' open transactions are rolled back.
    pub fn stop(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        if let unanswered @ 1.. = self.host.drain(DRAIN_TIME) {
            tracing::warn!(
                unanswered,
                "gave up waiting for requests; each commit is whole or absent"
            );
        }
        self.poller = None;
        // Whatever still works for a client holds the host, and with it the database.
        let started = Instant::now();
        while Arc::strong_count(&self.host) > 1 && started.elapsed() < PARTING_TIME {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Server").finish_non_exhaustive()
    }
}
