//! Takes connections, reads requests within their limits, and hands them to the routes.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use trefoil_net::{Door, Host, Pace, Protocol, keep_alive};
use trefoil_session::Session;

use crate::error::{ApiError, Result};
use crate::login::Offer;
use crate::reply::{Reply, Response};
use crate::request::{MAX_BODY_BYTES, Request, too_large};
use crate::routes;

/// Requests beyond this many wait their turn.
const MAX_CONCURRENT_REQUESTS: usize = 64;
/// Clients choose their features by the version, so it names the API that is spoken.
pub(crate) const VERSION: &str = concat!("v2.7.0-trefoil-", env!("CARGO_PKG_VERSION"));

/// Serves `listener` until the door is closed. Requests that name no organization go to the session's.
pub fn serve(host: &Arc<Host>, listener: TcpListener, session: Session) -> io::Result<Door> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(MAX_CONCURRENT_REQUESTS)
        .enable_all()
        .build()?;
    let (arrivals, mut arrived) = mpsc::unbounded_channel();
    thread::Builder::new().name("influx".into()).spawn(move || {
        runtime.block_on(async {
            while let Some(conversation) = arrived.recv().await {
                tokio::spawn(conversation);
            }
        });
        // This drops every connection, without waiting for a query that has outlasted the server.
        runtime.shutdown_background();
    })?;
    let shared = host.clone();
    host.accept(Protocol::Influx, listener, move |socket, peer, slot| {
        let client = Client { host: shared.clone(), session: session.clone(), peer };
        let conversation = async move {
            if let Err(cause) = client.converse(socket).await {
                tracing::debug!(%peer, %cause, "an InfluxDB connection ended badly");
            }
            drop((client, slot));
        };
        arrivals.send(conversation).map_err(|_| io::Error::other("its thread has ended"))
    })
}

struct Client {
    session: Session,
    host: Arc<Host>,
    peer: SocketAddr,
}

impl Client {
    fn patience(&self) -> Duration {
        self.host.settings.client_timeout
    }

    async fn converse(&self, socket: std::net::TcpStream) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        let socket = TcpStream::from_std(socket)?;
        socket.set_nodelay(true)?;
        keep_alive(&socket)?;
        let mut socket = TimeoutStream::new(socket);
        socket.set_write_timeout(Some(self.patience()));
        let socket = Box::pin(socket);
        match self.host.settings.tls.clone().map(TlsAcceptor::from) {
            Some(tls) => {
                self.speak_http(timeout(self.patience(), tls.accept(socket)).await??).await
            }
            None => self.speak_http(socket).await,
        }
    }

    async fn speak_http(&self, socket: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let service = hyper::service::service_fn(|request| self.answer(request));
        let mut http = http1::Builder::new();
        // An idle connection counts as waiting for a header, and clients keep theirs for 90 seconds.
        http.timer(TokioTimer::new())
            .header_read_timeout(3 * self.patience())
            .title_case_headers(true);
        http.serve_connection(TokioIo::new(socket), service).await.map_err(io::Error::other)
    }

    async fn answer(&self, request: hyper::Request<Incoming>) -> Result<Response, Infallible> {
        let (head, body) = request.into_parts();
        let request = Request::new(head, &self.host, &self.session, self.peer);
        let is_v1 = request.is_v1();
        let mut response =
            self.handle(request, body).await.unwrap_or_else(|error| error.into_response(is_v1));
        response.headers_mut().insert("x-influxdb-version", HeaderValue::from_static(VERSION));
        response.headers_mut().insert("x-influxdb-build", HeaderValue::from_static("OSS"));
        Ok(response)
    }

    async fn handle(&self, mut request: Request, body: Incoming) -> Result<Response> {
        if let Some(response) = routes::without_login(&request) {
            return Ok(response);
        }
        let lost = || {
            ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "the request could not be completed")
        };
        let offer = Offer::of(&request);
        let is_slow = offer.as_ref().is_some_and(Offer::has_name);
        let delay = offer.as_ref().map_or(Duration::ZERO, |_| self.host.password_delay(self.peer));
        // Even a sleep of no time would wait for the timer's next tick.
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let log_in = move || request.log_in(offer).map(|()| request);
        let admitted =
            if is_slow { spawn_blocking(log_in).await.map_err(|_| lost())? } else { log_in() };
        // A refused body is still read, or the client would see a broken pipe and not the refusal.
        let body = read_body(body, admitted.is_ok(), self.patience()).await;
        let mut request = admitted?;
        request.body = body?;
        let stopping = || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping");
        let underway = self.host.begin(Protocol::Influx).ok_or_else(stopping)?;
        let (sender, response) = oneshot::channel();
        let mut reply = Reply::new(sender, tokio::runtime::Handle::current(), self.patience());
        spawn_blocking(move || {
            let outcome =
                request.decompress().and_then(|()| routes::dispatch(&request, &mut reply));
            underway.finish(request.session.identity(), outcome.is_ok(), &request);
            reply.finish(outcome);
        });
        response.await.map_err(|_| lost())?
    }
}

async fn read_body(mut body: Incoming, keep: bool, patience: Duration) -> Result<Vec<u8>> {
    let (mut bytes, mut received, mut pace) = (Vec::new(), 0, Pace::new(patience));
    let stalled =
        || ApiError::new(StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive in time");
    while let Some(frame) = timeout(patience, body.frame()).await.map_err(|_| stalled())? {
        let frame = frame
            .map_err(|error| ApiError::invalid(format!("unable to read the body: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        pace.moved(data.len()).map_err(|_| stalled())?;
        received += data.len();
        if received > 8 * MAX_BODY_BYTES {
            break;
        } else if keep && received <= MAX_BODY_BYTES {
            bytes.extend_from_slice(&data);
        }
    }
    if received > MAX_BODY_BYTES { Err(too_large()) } else { Ok(bytes) }
}
