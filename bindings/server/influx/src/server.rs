//! Reads requests within their limits, and hands them to the routes.

use std::io::{self, BufRead};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use trefoil_net::{Conversation, Host, Input, Port, Protocol, Redacted, Socket, Underway};
use trefoil_session::Session;

use crate::error::{ApiError, Result};
use crate::login::Offer;
use crate::reply::Reply;
use crate::request::{MAX_BODY_BYTES, Request};
use crate::routes;
use crate::wire::{self, Body, Terms};

/// Clients choose their features by the version, so it names the API that is spoken.
pub(crate) const VERSION: &str = concat!("v2.7.0-trefoil-", env!("CARGO_PKG_VERSION"));
/// The memory that a write takes at its peak, for each byte of line protocol.
const PEAK_PER_BYTE: usize = 6;
/// A refused body is still read, up to this much, or the client would see a broken pipe and not the refusal.
const MOST_DISCARDED_BYTES: u64 = 8 * MAX_BODY_BYTES as u64;

/// The port, for a poller to serve. Requests that name no organization go to the session's.
pub fn port(host: &Arc<Host>, listener: TcpListener, session: Session) -> Port {
    let shared = Arc::new(Server { host: host.clone(), session });
    Port::new(Protocol::Influx, listener, move |socket| Connection {
        server: shared.clone(),
        socket,
    })
}

pub(crate) struct Server {
    pub(crate) session: Session,
    pub(crate) host: Arc<Host>,
}

struct Connection {
    server: Arc<Server>,
    socket: Arc<Socket>,
}

/// What answering a request needs of its connection.
pub(crate) trait Client {
    fn peer(&self) -> SocketAddr;
    fn begin(&self, host: &Arc<Host>) -> Option<Underway>;
    fn send(&self, bytes: &[u8]) -> io::Result<()>;
}

impl Client for Arc<Socket> {
    fn peer(&self) -> SocketAddr {
        self.peer
    }

    fn begin(&self, host: &Arc<Host>) -> Option<Underway> {
        host.begin(Protocol::Influx, self)
    }

    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        Socket::send(self, bytes)
    }
}

impl Conversation for Connection {
    fn serve(&mut self, input: &mut Input) -> io::Result<bool> {
        let goes_on = self.server.answer(&self.socket, input, Input::restart_clock)?;
        if !goes_on {
            self.socket.send_end()?;
        }
        Ok(goes_on)
    }

    /// Clients keep their idle connections for 90 seconds.
    fn idle_limit(&self) -> Option<Duration> {
        Some(3 * self.server.host.settings.client_timeout)
    }
}

impl Server {
    /// Answers the next request, and returns whether another may follow.
    pub(crate) fn answer<R: BufRead>(
        &self,
        client: &(impl Client + Clone + 'static),
        input: &mut R,
        before_body: impl FnOnce(&mut R),
    ) -> io::Result<bool> {
        let framed = wire::read_head(input)?.and_then(|head| Ok((wire::body_length(&head)?, head)));
        let (length, head) = match framed {
            Ok(framed) => framed,
            Err(error) => {
                return Reply::new(client, Terms::default()).send(error.into_response(false));
            }
        };
        let mut reply = Reply::new(client, Terms::of(&head));
        if wire::awaits_leave(&head) {
            client.send(wire::CONTINUE)?;
        }
        let mut request = Request::new(head, &self.host, &self.session, client.peer());
        let is_v1 = request.is_v1();
        let unguarded = routes::without_login(&request);
        let admitted = if unguarded.is_some() { Ok(()) } else { self.log_in(&mut request) };
        before_body(input);
        let mut body = Body::new(input, length);
        let received = match unguarded {
            Some(response) => Err(response),
            None => admitted
                .and_then(|()| request.receive(&mut body))
                .map_err(|error| error.into_response(is_v1)),
        };
        if !body.discard(MOST_DISCARDED_BYTES).unwrap_or(false) {
            reply.close_afterwards();
        }
        let message = match received {
            Ok(message) => message,
            Err(response) => return reply.send(response),
        };
        let Some(mut underway) = client.begin(&self.host) else {
            let stopping = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping");
            return reply.send(stopping.into_response(is_v1));
        };
        let peak_bytes = message.bytes() * PEAK_PER_BYTE;
        let mut admitted = underway.admit(message, peak_bytes).map(|body| request.body = body);
        if !request.is_write() {
            // Its answer is streamed, as slowly as the client likes. It keeps the body and the text that is in it.
            admitted = admitted.and_then(|()| underway.stop_holding_others_out(2));
        }
        request.session = underway.carry(&request.session);
        let shown = Arc::new(Redacted(request));
        let request = &shown.0;
        underway.list(&request.session, shown.clone());
        let outcome = admitted
            .map_err(ApiError::from)
            .and_then(|()| routes::dispatch(request, &mut underway, &mut reply));
        underway.finish(request.session.identity(), outcome.is_ok(), request);
        drop(shown);
        reply.finish(outcome, is_v1)
    }

    fn log_in(&self, request: &mut Request) -> Result<()> {
        let offer = Offer::of(request);
        if offer.is_some() {
            std::thread::sleep(self.host.password_delay(request.peer));
        }
        request.log_in(offer)
    }
}
