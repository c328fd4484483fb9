//! HTTP/1.1 messages (RFC 9112) on a blocking connection. `httparse` reads the head; this finds where the body ends.
//!
//! A proxy in front must agree on where each request ends, so whatever leaves that in doubt is refused.

mod body;

use std::io::{self, BufRead, Write};
use std::time::SystemTime;

use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HeaderName, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode, Version};

pub(crate) use self::body::Body;
use crate::error::{ApiError, Result};

const MAX_HEAD_BYTES: usize = 400 << 10;
const MAX_HEADERS: usize = 100;
const MAX_TARGET_BYTES: usize = 65_534;
pub(crate) const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

/// The outer error is the connection's, and the inner one is to be answered before the connection is closed.
pub(crate) fn read_head(input: &mut impl BufRead) -> io::Result<Result<Parts>> {
    let (mut bytes, mut has_begun) = (Vec::with_capacity(512), false);
    loop {
        let (start, room) = (bytes.len(), MAX_HEAD_BYTES - bytes.len());
        if room == 0 {
            return Ok(Err(head_too_large()));
        }
        if io::Read::take(&mut *input, room as u64).read_until(b'\n', &mut bytes)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let is_blank = matches!(&bytes[start..], b"\r\n" | b"\n");
        // Parsing the first line at once turns away a client that speaks something else.
        if is_blank == has_begun
            && let Some(head) = parse_head(&bytes).transpose()
        {
            return Ok(head);
        }
        has_begun |= !is_blank;
    }
}

fn head_too_large() -> ApiError {
    let message = format!("a request may have {MAX_HEADERS} headers, in {MAX_HEAD_BYTES} bytes");
    ApiError::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message)
}

fn malformed(cause: impl std::fmt::Display) -> ApiError {
    ApiError::invalid(format!("malformed HTTP request: {cause}"))
}

/// Gives nothing if the head is not whole yet.
fn parse_head(bytes: &[u8]) -> Result<Option<Parts>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    match parsed.parse(bytes) {
        Ok(httparse::Status::Complete(_)) => {}
        Ok(httparse::Status::Partial) => return Ok(None),
        Err(httparse::Error::TooManyHeaders) => return Err(head_too_large()),
        Err(cause) => return Err(malformed(cause)),
    }
    let target = parsed.path.unwrap_or_default();
    if target.len() > MAX_TARGET_BYTES {
        let message =
            format!("a URL may have {MAX_TARGET_BYTES} bytes; send the query as the body");
        return Err(ApiError::new(StatusCode::URI_TOO_LONG, message));
    }
    let version = if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    let head = http::Request::builder().method(parsed.method.unwrap_or_default()).uri(target);
    let head = parsed.headers.iter().fold(head, |head, it| head.header(it.name, it.value));
    Ok(Some(head.version(version).body(()).map_err(malformed)?.into_parts().0))
}

/// The items of a header that is a list, in all of its lines.
fn items(head: &Parts, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = head.headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

fn lists(head: &Parts, name: HeaderName, wanted: &str) -> bool {
    items(head, name).any(|item| item.eq_ignore_ascii_case(wanted.as_bytes()))
}

/// The length of the body, or nothing if it comes in chunks.
pub(crate) fn body_length(head: &Parts) -> Result<Option<u64>> {
    let mut lengths = items(head, CONTENT_LENGTH);
    if head.headers.contains_key(TRANSFER_ENCODING) {
        let is_chunked = items(head, TRANSFER_ENCODING).count() == 1
            && lists(head, TRANSFER_ENCODING, "chunked");
        if !is_chunked || lengths.next().is_some() || head.version == Version::HTTP_10 {
            return Err(malformed(
                "Transfer-Encoding must be chunked alone, in HTTP/1.1, without Content-Length",
            ));
        }
        return Ok(None);
    }
    let Some(first) = lengths.next() else { return Ok(Some(0)) };
    let is_sound = first.iter().all(u8::is_ascii_digit) && lengths.all(|other| other == first);
    match String::from_utf8_lossy(first).parse() {
        Ok(length) if is_sound => Ok(Some(length)),
        _ => Err(malformed("Content-Length must be one number")),
    }
}

/// Whether the client waits for [`CONTINUE`] before it sends the body.
pub(crate) fn awaits_leave(head: &Parts) -> bool {
    head.version == Version::HTTP_11 && lists(head, EXPECT, "100-continue")
}

/// What a request says about the form of its response.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub(crate) keeps_alive: bool,
    /// HTTP/1.0 has no chunks, so a stream ends with its connection.
    pub(crate) is_legacy: bool,
    pub(crate) wants_only_head: bool,
}

impl Terms {
    pub(crate) fn of(head: &Parts) -> Self {
        let is_legacy = head.version == Version::HTTP_10;
        let keeps_alive = !lists(head, CONNECTION, "close")
            && (!is_legacy || lists(head, CONNECTION, "keep-alive"));
        Self { keeps_alive, is_legacy, wants_only_head: head.method == Method::HEAD }
    }

    /// Appends the head of a response, whose body is a stream if it has no `length`.
    pub(crate) fn write_head(
        self,
        out: &mut Vec<u8>,
        (status, headers): (StatusCode, &HeaderMap),
        length: Option<usize>,
    ) -> io::Result<()> {
        write!(out, "HTTP/1.{} {status}\r\n", u8::from(!self.is_legacy))?;
        for (name, value) in headers {
            // Go writes each word of a name with a capital, and scripts match that.
            let mut starts_word = true;
            for byte in name.as_str().bytes() {
                out.push(if starts_word { byte.to_ascii_uppercase() } else { byte });
                starts_word = byte == b'-';
            }
            out.extend([b": ", value.as_bytes(), b"\r\n"].into_iter().flatten());
        }
        match length {
            Some(_) if status == StatusCode::NO_CONTENT => {}
            Some(length) => write!(out, "Content-Length: {length}\r\n")?,
            None if self.is_legacy => {}
            None => out.extend(b"Transfer-Encoding: chunked\r\n"),
        }
        if !self.keeps_alive {
            out.extend(b"Connection: close\r\n");
        } else if self.is_legacy {
            out.extend(b"Connection: keep-alive\r\n");
        }
        write!(out, "Date: {}\r\n\r\n", httpdate::HttpDate::from(SystemTime::now()))
    }

    /// Appends a part of a stream. An empty one ends it.
    pub(crate) fn write_part(self, out: &mut Vec<u8>, part: &[u8]) -> io::Result<()> {
        if self.is_legacy {
            return out.write_all(part);
        }
        write!(out, "{:X}\r\n", part.len())?;
        out.write_all(part)?;
        out.write_all(b"\r\n")
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, Read};

    use super::*;

    /// The body of the first request and what follows it, read in pieces of `step` bytes.
    fn split(text: &str, step: usize) -> Option<[String; 2]> {
        let mut input = BufReader::with_capacity(step, text.as_bytes());
        let length = body_length(&read_head(&mut input).ok()?.ok()?).ok()?;
        let [mut body, mut rest] = [String::new(), String::new()];
        Body::new(&mut input, length).read_to_string(&mut body).ok()?;
        input.read_to_string(&mut rest).ok()?;
        Some([body, rest])
    }

    #[test]
    fn a_request_ends_where_its_framing_says_however_it_arrives() {
        for framed in [
            "Content-Length: 5\r\n\r\nhello",
            "content-length: 5, 5\nContent-Length: 5\n\nhello",
            "Transfer-Encoding: Chunked\r\n\r\n2;a=b\r\nhe\r\n03\r\nllo\r\n0\r\nSum: 1\r\n\r\n",
        ] {
            let text = format!("\r\nPOST /write HTTP/1.1\r\n{framed}");
            for step in 1..text.len() {
                assert_eq!(split(&format!("{text}GET"), step).unwrap(), ["hello", "GET"]);
                assert_eq!(split(&text[..step], 16), None, "{:?} is cut short", &text[..step]);
            }
        }
    }

    #[test]
    fn a_request_whose_end_is_in_doubt_is_refused() {
        for framed in [
            "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
            "Content-Length: +1\r\n\r\nab",
            "Content-Length: 99999999999999999999\r\n\r\nab",
            "Content-Length : 1\r\n\r\nab",
            "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
            "Transfer-Encoding: identity\r\n\r\n0\r\n\r\n",
            "Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n0\r\n\r\n",
            "Transfer-Encoding: chunked\r\n\r\n1;\na\r\n0\r\n\r\n",
            "Transfer-Encoding: chunked\r\n\r\n\r\n\r\n",
        ] {
            assert_eq!(split(&format!("POST / HTTP/1.1\r\n{framed}"), 64), None, "{framed:?}");
        }
    }
}
