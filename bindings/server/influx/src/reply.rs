//! The answer to a request, written by blocking code.
//!
//! The start of it is held back. So a short answer has a length, and a query that fails early
//! still gets an error status. A longer one is streamed, as fast as the client reads.

use std::io::{self, Write};
use std::time::Duration;

use http_body_util::channel::{Channel, Sender};
use http_body_util::{Either, Full};
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::error::{ApiError, Result};

const HELD_BYTES: usize = 256 << 10;
pub(crate) const JSON: &str = "application/json; charset=utf-8";

type Body = Either<Full<Bytes>, Channel<Bytes, io::Error>>;
pub(crate) type Response = hyper::Response<Body>;

pub(crate) struct Reply {
    /// 204 until something is written.
    status: StatusCode,
    content_type: Option<&'static str>,
    held: Vec<u8>,
    head: Option<oneshot::Sender<Result<Response>>>,
    stream: Option<Sender<Bytes, io::Error>>,
    runtime: Handle,
    /// How long the client may read nothing.
    patience: Duration,
}

impl Reply {
    pub(crate) fn new(
        head: oneshot::Sender<Result<Response>>,
        runtime: Handle,
        patience: Duration,
    ) -> Self {
        Self {
            status: StatusCode::NO_CONTENT,
            content_type: None,
            held: Vec::new(),
            head: Some(head),
            stream: None,
            runtime,
            patience,
        }
    }

    /// Says what is about to be written.
    pub(crate) fn begin(&mut self, status: StatusCode, content_type: &'static str) {
        (self.status, self.content_type) = (status, Some(content_type));
    }

    pub(crate) fn json(&mut self, status: StatusCode, body: &serde_json::Value) -> Result<()> {
        self.begin(status, JSON);
        Ok(self.write_all(body.to_string().as_bytes())?)
    }

    /// Whether the status has gone out, so that an error can only be reported within the body.
    pub(crate) fn is_streaming(&self) -> bool {
        self.stream.is_some()
    }

    pub(crate) fn finish(mut self, outcome: Result<()>) {
        if let Some(head) = self.head.take() {
            _ = head.send(outcome.map(|()| whole(self.status, self.content_type, self.held)));
        } else if let Err(error) = outcome.and_then(|()| self.flush().map_err(ApiError::from))
            && let Some(stream) = self.stream
        {
            // Breaking the connection keeps the client from taking a part for the whole.
            stream.abort(io::Error::other(error.message));
        }
    }
}

impl Write for Reply {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend_from_slice(bytes);
        if self.held.len() >= HELD_BYTES {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let stream = self.stream.get_or_insert_with(|| {
            let (stream, body) = Channel::new(1);
            if let Some(head) = self.head.take() {
                _ = head.send(Ok(response(self.status, self.content_type, Either::Right(body))));
            }
            stream
        });
        let data = std::mem::take(&mut self.held).into();
        let patience = self.patience;
        let sent = self
            .runtime
            .block_on(async { tokio::time::timeout(patience, stream.send_data(data)).await })?;
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

pub(crate) fn whole(
    status: StatusCode,
    content_type: Option<&'static str>,
    body: Vec<u8>,
) -> Response {
    response(status, content_type, Either::Left(Full::from(body)))
}

fn response(status: StatusCode, content_type: Option<&'static str>, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
        .headers_mut()
        .extend(content_type.map(|name| (CONTENT_TYPE, HeaderValue::from_static(name))));
    response
}
