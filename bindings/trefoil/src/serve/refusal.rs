//! Why a server did not start.

use std::io;
use std::net::{IpAddr, SocketAddr};

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The address lies beyond loopback, and clients would need no login.
    #[error(
        "anyone who can reach {0} could read and change the database; add a login with \
         `trefoil user add`, give both a user and a token, or set allow_anonymous"
    )]
    Exposed(IpAddr),
    /// An option has a value that cannot work.
    #[error("{0}")]
    Invalid(&'static str),
    /// A port could not be opened.
    #[error("cannot listen for {} clients on {} port {}: {}", .0, .1.ip(), .1.port(), .2)]
    Listen(&'static str, SocketAddr, io::Error),
    /// The certificate could not be read, or a thread could not be started.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The logins could not be read or made.
    #[error(transparent)]
    Access(#[from] trefoil_session::access::Error),
    /// The record of retryable writes could not be made.
    #[cfg(feature = "documents")]
    #[error(transparent)]
    Documents(#[from] trefoil_session::documents::Error),
    /// The organization or the bucket could not be made.
    #[cfg(feature = "series")]
    #[error(transparent)]
    Series(#[from] trefoil_session::series::model::Error),
}
