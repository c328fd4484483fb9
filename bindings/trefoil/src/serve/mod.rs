//! Serving an open database to the clients of MongoDB, InfluxDB and Cassandra.

#![cfg_attr(
    not(all(feature = "documents", feature = "series", feature = "wide")),
    allow(unused, reason = "a build without some model leaves shared code unused")
)]

mod options;
mod plan;
mod refusal;
mod server;

use std::io;

use trefoil_session::access;

pub use self::options::ServeOptions;
pub use self::plan::Plan;
pub use self::refusal::Refusal;
pub use self::server::Server;
use crate::{Database, Error, ErrorKind, Result};

impl Database {
    /// Opens the protocol of each model that is built in, while this handle goes on working. Every port
    /// accepts connections when this returns. An address beyond loopback is refused unless clients need logins.
    ///
    /// ```
    /// let db = trefoil::Database::in_memory()?;
    /// let server = db.serve(trefoil::ServeOptions::new().free_ports())?;
    /// # #[cfg(feature = "documents")]
    /// println!("mongodb://{}", server.mongo_address());
    /// server.stop();
    /// # Ok::<_, trefoil::Error>(())
    /// ```
    pub fn serve(&self, options: ServeOptions) -> Result<Server> {
        Plan::new(options).and_then(|plan| plan.start(&self.session)).map_err(failure)
    }
}

fn failure(refusal: Refusal) -> Error {
    let kind = match refusal {
        Refusal::Access(access::Error::Engine(cause)) => return cause.into(),
        #[cfg(feature = "documents")]
        Refusal::Documents(cause) => return cause.into(),
        #[cfg(feature = "series")]
        Refusal::Series(cause) => return cause.into(),
        Refusal::Listen(.., ref cause) if cause.kind() == io::ErrorKind::AddrInUse => {
            ErrorKind::InUse
        }
        Refusal::Listen(..) | Refusal::Io(_) => ErrorKind::Io,
        _ => ErrorKind::Invalid,
    };
    Error::new(kind, refusal)
}
