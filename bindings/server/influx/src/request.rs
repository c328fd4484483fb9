//! A request: its head, its sender's session and its body.

use std::fmt;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use http::request::Parts;
use http::{Method, StatusCode};
use serde::de::DeserializeOwned;
use trefoil_engine::Reservation;
use trefoil_net::{Host, Incoming};
use trefoil_session::{Session, parsed};

use crate::error::{ApiError, Result};

/// The limit on a body, both as sent and decompressed.
pub(crate) const MAX_BODY_BYTES: usize = 32 << 20;
/// The limit on a body that is JSON, which takes many times its size once parsed.
const MAX_JSON_BYTES: usize = 4 << 20;

pub(crate) struct Request {
    head: Parts,
    parameters: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
    /// In the organization that the URL names, or else the sender's or the server's.
    pub(crate) session: Session,
    pub(crate) host: Arc<Host>,
    pub(crate) peer: SocketAddr,
    /// What its body has been parsed into.
    parsed: Mutex<Reservation>,
}

impl Request {
    pub(crate) fn new(head: Parts, host: &Arc<Host>, session: &Session, peer: SocketAddr) -> Self {
        let query = head.uri.query().unwrap_or_default();
        let parameters = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let mut request = Self {
            head,
            parameters,
            body: Vec::new(),
            session: session.clone(),
            host: host.clone(),
            peer,
            parsed: Mutex::new(session.scope().request().reservation()),
        };
        request.session = session.in_organization(request.named_organization());
        request
    }

    pub(crate) fn method(&self) -> &Method {
        &self.head.method
    }

    pub(crate) fn path(&self) -> &str {
        self.head.uri.path().trim_end_matches('/')
    }

    /// Whether it is for a route of version 1, whose logins and errors differ.
    pub(crate) fn is_v1(&self) -> bool {
        matches!(self.path(), "/write" | "/query")
    }

    /// Whether its body is line protocol.
    pub(crate) fn is_write(&self) -> bool {
        matches!(self.path(), "/write" | "/api/v2/write")
    }

    /// Whether it is a call of the web console.
    pub(crate) fn is_console(&self) -> bool {
        self.path().starts_with("/console/")
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub(crate) fn has_header(&self, name: &str) -> bool {
        self.head.headers.contains_key(name)
    }

    /// A parameter of the URL. An empty one counts as missing.
    pub(crate) fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters
            .iter()
            .find(|(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    /// Whether the URL has the parameter, even without a value.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.parameters.iter().any(|(key, _)| key == name)
    }

    /// The URL's query with `name` set to `value`, and without the parameter `dropped`.
    pub(crate) fn query_with(&self, name: &str, value: &str, dropped: &str) -> String {
        let kept = self.parameters.iter().filter(|(key, _)| key != name && key != dropped);
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(kept)
            .append_pair(name, value)
            .finish()
    }

    pub(crate) fn named_organization(&self) -> Option<&str> {
        self.parameter("orgID").or(self.parameter("org"))
    }

    /// The bucket that the URL names.
    pub(crate) fn bucket(&self) -> Result<trefoil_session::series::model::Bucket> {
        let name = self.parameter("bucket").or(self.parameter("bucketID"));
        Ok(self.session.bucket(name.ok_or_else(|| ApiError::invalid("bucket is required"))?)?)
    }

    /// Counts, until the request ends, what a part of it is about to be parsed into.
    pub(crate) fn count_parsed(&self, bytes: usize) -> Result<()> {
        Ok(self.parsed.lock().unwrap_or_else(PoisonError::into_inner).grow_parsed(bytes)?)
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if self.body.len() > MAX_JSON_BYTES {
            return Err(ApiError::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("a JSON body may have at most {MAX_JSON_BYTES} bytes"),
            ));
        }
        self.count_parsed(parsed::json_bytes(&self.body))?;
        serde_json::from_slice(&self.body)
            .map_err(|error| ApiError::invalid(format!("failed to decode request body: {error}")))
    }

    /// Reads the body, and decompresses it on the way.
    pub(crate) fn receive(&self, body: impl BufRead) -> Result<Incoming> {
        let limit = MAX_BODY_BYTES as u64 + 1;
        let mut body = body.take(limit);
        let encoding = self.header("content-encoding").map(str::to_ascii_lowercase);
        let (received, problem) = match encoding.as_deref() {
            None | Some("" | "identity") => {
                (self.host.receive(&mut body), "unable to read the body")
            }
            // Some clients name the encoding on every request, even one without a body.
            Some("gzip" | "x-gzip") if body.fill_buf().is_ok_and(<[u8]>::is_empty) => {
                (self.host.receive(&mut body), "unable to read the body")
            }
            Some("gzip" | "x-gzip") => {
                let plain = flate2::bufread::MultiGzDecoder::new(&mut body).take(limit);
                (
                    self.host.receive(BufReader::with_capacity(32 << 10, plain)),
                    "the body is not valid gzip",
                )
            }
            Some(other) => {
                return Err(ApiError::new(
                    StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    format!("Content-Encoding {other} is not supported"),
                ));
            }
        };
        match received {
            _ if body.limit() == 0 => Err(too_large()),
            Ok(message) if message.bytes() > MAX_BODY_BYTES => Err(too_large()),
            Ok(message) => Ok(message),
            Err(cause) if cause.kind() == ErrorKind::TimedOut => Err(ApiError::new(
                StatusCode::REQUEST_TIMEOUT,
                "the request's body did not arrive in time",
            )),
            Err(cause) => Err(ApiError::invalid(format!("{problem}: {cause}"))),
        }
    }
}

/// For the slow log and the list of live requests. It shows only parameters that hold no secret, and no body but a query.
impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.method(), self.path())?;
        let is_form = self.header("content-type").is_some_and(|it| it.contains("form-urlencoded"));
        let form = form_urlencoded::parse(if is_form && self.path() == "/query" {
            &self.body
        } else {
            &[]
        });
        for (name, value) in self.parameters.iter().cloned().chain(form.into_owned()) {
            if ["org", "bucket", "db", "rp", "q"].contains(&name.as_str()) {
                write!(out, " {name}={value}")?;
            }
        }
        let is_influxql = self.header("content-type").is_some_and(|it| it.contains("vnd.influxql"));
        if self.path() != "/api/v2/query" && !(is_influxql && self.path() == "/query") {
            return Ok(());
        }
        /// Its other members are skipped, not kept.
        #[derive(serde::Deserialize)]
        struct Shown {
            query: Option<String>,
        }
        match serde_json::from_slice(&self.body) {
            Ok(Shown { query }) => write!(out, " {}", query.unwrap_or_default()),
            Err(_) if self.body.starts_with(b"{") => Ok(()),
            Err(_) => write!(out, " {}", String::from_utf8_lossy(&self.body)),
        }
    }
}

fn too_large() -> ApiError {
    let message =
        format!("unable to read data: the body is larger than the limit of {MAX_BODY_BYTES} bytes");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}
