//! The answer to a request.
//!
//! The start of it is held back. So a short answer has a length, and a query that fails early
//! still gets an error status. A longer one is streamed, as fast as the client reads.

use std::io::{self, Write};

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderValue};

use crate::error::Result;
use crate::server::{Client, VERSION};
use crate::wire::Terms;

const HELD_BYTES: usize = 256 << 10;
pub(crate) const JSON: &str = "application/json; charset=utf-8";

pub(crate) type Response = http::Response<Vec<u8>>;

pub(crate) struct Reply {
    client: Box<dyn Client>,
    terms: Terms,
    /// 204 until something is written.
    status: StatusCode,
    content_type: Option<&'static str>,
    held: Vec<u8>,
    is_streaming: bool,
    /// Whether sending has failed, perhaps halfway, so that nothing more may be sent.
    is_broken: bool,
}

impl Reply {
    pub(crate) fn new(client: &(impl Client + Clone + 'static), terms: Terms) -> Self {
        Self {
            client: Box::new(client.clone()),
            terms,
            status: StatusCode::NO_CONTENT,
            content_type: None,
            held: Vec::new(),
            is_streaming: false,
            is_broken: false,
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
        self.is_streaming
    }

    pub(crate) fn close_afterwards(&mut self) {
        self.terms.keeps_alive = false;
    }

    /// Sends `response` in place of all that was written. Returns whether the connection goes on.
    pub(crate) fn send(self, response: Response) -> io::Result<bool> {
        let mut out = Vec::with_capacity(256 + response.body().len());
        let (head, body) = response.into_parts();
        self.terms.write_head(&mut out, (head.status, &head.headers), Some(body.len()))?;
        if !self.terms.wants_only_head {
            out.extend_from_slice(&body);
        }
        self.client.send(&out).map(|()| self.terms.keeps_alive)
    }

    /// Sends the rest. Returns whether the connection goes on.
    pub(crate) fn finish(mut self, outcome: Result<()>, is_v1: bool) -> io::Result<bool> {
        if !self.is_streaming {
            let response = match outcome {
                Ok(()) => whole(self.status, self.content_type, std::mem::take(&mut self.held)),
                Err(error) => error.into_response(is_v1),
            };
            return self.send(response);
        }
        // Breaking the connection keeps the client from taking a part for the whole.
        outcome.map_err(|error| io::Error::other(error.message))?;
        self.stream(true).map(|()| self.terms.keeps_alive)
    }

    fn stream(&mut self, is_last: bool) -> io::Result<()> {
        if self.is_broken {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let mut out = Vec::with_capacity(256 + self.held.len());
        if !std::mem::replace(&mut self.is_streaming, true) {
            self.terms.keeps_alive &= !self.terms.is_legacy;
            let head = whole(self.status, self.content_type, Vec::new());
            self.terms.write_head(&mut out, (self.status, head.headers()), None)?;
        }
        if !self.held.is_empty() {
            self.terms.write_part(&mut out, &self.held)?;
            self.held.clear();
        }
        if is_last {
            self.terms.write_part(&mut out, &[])?;
        }
        self.client.send(&out).inspect_err(|_| self.is_broken = true)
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
        self.stream(false)
    }
}

pub(crate) fn whole(
    status: StatusCode,
    content_type: Option<&'static str>,
    body: Vec<u8>,
) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.extend(content_type.map(|name| (CONTENT_TYPE, HeaderValue::from_static(name))));
    headers.insert("x-influxdb-version", HeaderValue::from_static(VERSION));
    headers.insert("x-influxdb-build", HeaderValue::from_static("OSS"));
    response
}
