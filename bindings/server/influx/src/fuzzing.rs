//! The fuzzer's way to the framing and the routes.

use std::cell::OnceCell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use trefoil_net::{Host, Protocol, Settings, Underway};
use trefoil_session::Session;
use trefoil_session::access::Gate;

use crate::server::{Client, Server};
use crate::wire::CONTINUE;

/// Keeps the status of the answer, and leaves before a second part of it.
#[derive(Clone, Default)]
struct Listener(Rc<OnceCell<Option<u16>>>);

impl Client for Listener {
    fn peer(&self) -> SocketAddr {
        ([127, 0, 0, 1], 0).into()
    }

    fn begin(&self, host: &Arc<Host>) -> Option<Underway> {
        host.begin_until(Protocol::Influx, || false)
    }

    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        if bytes == CONTINUE {
            return Ok(());
        }
        let status = bytes.get(9..12).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        self.0.set(status).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// The status of the answer to a request, if it gets one. Unless its headers frame the body, it is given a length.
pub fn status(
    session: &Session,
    (method, target): (&str, &str),
    headers: &[(&str, &str)],
    body: &[u8],
) -> Option<u16> {
    let mut head = format!("{method} {target} HTTP/1.1\r\n");
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    let lowercase = head.to_ascii_lowercase();
    if !["content-length", "transfer-encoding"].iter().any(|name| lowercase.contains(name)) {
        head += &format!("Content-Length: {}\r\n", body.len());
    }
    let gate = Gate::new(session.scope().engine(), true).ok()?;
    let host = Host::new(session.clone(), gate, Settings::default());
    let (client, input) = (Listener::default(), [head.as_bytes(), b"\r\n", body].concat());
    _ = Server { session: session.clone(), host }.answer(&client, &mut &input[..], |_| ());
    *client.0.get()?
}
