//! Decoding requests. Every length is checked against the bytes that remain before it is used.

use bytes::{Buf, Bytes};
use trefoil_session::wide::{BatchKind, Error as CqlError, Param, Request};

use crate::error::{Error, Result, violation};
use crate::frame::Header;

const HAS_VALUES: u8 = 0x01;
const SKIP_METADATA: u8 = 0x02;
const HAS_PAGE_SIZE: u8 = 0x04;
const HAS_PAGING_STATE: u8 = 0x08;
const HAS_SERIAL_CONSISTENCY: u8 = 0x10;
const HAS_TIMESTAMP: u8 = 0x20;
const HAS_NAMES: u8 = 0x40;
const HIGHEST_CONSISTENCY: usize = 0x0a;
/// A null of four bytes takes a hundred once it is bound.
const MAX_BATCH_VALUES: usize = 1_000_000;

pub(crate) enum Message {
    Options,
    Startup(Vec<(String, String)>),
    AuthResponse(Bytes),
    Register(Vec<String>),
    Prepare(String),
    Run(Call),
    Batch { kind: BatchKind, calls: Vec<Call>, timestamp: Option<i64> },
}

/// A statement, with what to run it on.
pub(crate) struct Call {
    pub statement: Statement,
    pub request: Request,
    /// The names of the values, if they are not in the markers' order.
    pub names: Vec<String>,
    pub skip_metadata: bool,
}

pub(crate) enum Statement {
    Text(String),
    Prepared(Bytes),
}

impl Message {
    pub(crate) fn decode(header: &Header, body: Bytes) -> Result<Message> {
        let mut body = Body(body);
        if header.has_custom_payload() {
            body.list(|body| body.string().and_then(|_| body.bytes()))?;
        }
        Ok(match header.opcode {
            0x01 => Message::Startup(body.list(|body| Ok((body.string()?, body.string()?)))?),
            0x05 => Message::Options,
            0x07 => Message::Run(body.statement(0).and_then(|statement| body.call(statement))?),
            0x09 => Message::Prepare(body.long_string()?),
            0x0a => Message::Run(body.statement(1).and_then(|statement| body.call(statement))?),
            0x0b => Message::Register(body.list(Body::string)?),
            0x0d => body.batch()?,
            0x0f => Message::AuthResponse(body.bytes()?.unwrap_or_default()),
            other => return violation(format!("opcode {other:#04x} is not a request")),
        })
    }
}

struct Body(Bytes);

impl Body {
    fn take(&mut self, length: usize) -> Result<Bytes> {
        if length <= self.0.len() { Ok(self.0.split_to(length)) } else { truncated() }
    }

    fn byte(&mut self) -> Result<u8> {
        self.0.try_get_u8().or_else(|_| truncated())
    }

    fn short(&mut self) -> Result<usize> {
        self.0.try_get_u16().map(usize::from).or_else(|_| truncated())
    }

    fn int(&mut self) -> Result<i32> {
        self.0.try_get_i32().or_else(|_| truncated())
    }

    fn bytes(&mut self) -> Result<Option<Bytes>> {
        usize::try_from(self.int()?).ok().map(|length| self.take(length)).transpose()
    }

    fn short_bytes(&mut self) -> Result<Bytes> {
        self.short().and_then(|length| self.take(length))
    }

    fn string(&mut self) -> Result<String> {
        text(self.short_bytes()?)
    }

    fn long_string(&mut self) -> Result<String> {
        text(self.bytes()?.map_or_else(truncated, Ok)?)
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Body) -> Result<T>) -> Result<Vec<T>> {
        (0..self.short()?).map(|_| item(self)).collect()
    }

    fn value(&mut self) -> Result<Param> {
        match self.int()? {
            -1 => Ok(Param::Null),
            -2 => Ok(Param::Unset),
            length => {
                self.take(usize::try_from(length).or_else(|_| truncated())?).map(Param::Value)
            }
        }
    }

    fn statement(&mut self, kind: u8) -> Result<Statement> {
        match kind {
            0 => self.long_string().map(Statement::Text),
            1 => self.short_bytes().map(Statement::Prepared),
            _ => violation(format!("{kind} is not a kind of batch member")),
        }
    }

    /// Every level is met by the one node, so it is only checked.
    fn consistency(&mut self) -> Result<()> {
        if self.short()? <= HIGHEST_CONSISTENCY {
            Ok(())
        } else {
            violation("unknown consistency level")
        }
    }

    fn timestamp(&mut self, flags: u8) -> Result<Option<i64>> {
        if flags & HAS_SERIAL_CONSISTENCY != 0 {
            self.consistency()?;
        }
        (flags & HAS_TIMESTAMP != 0)
            .then(|| self.0.try_get_i64().or_else(|_| truncated()))
            .transpose()
    }

    fn call(&mut self, statement: Statement) -> Result<Call> {
        self.consistency()?;
        let (flags, mut request, mut names) = (self.byte()?, Request::default(), Vec::new());
        if flags & HAS_VALUES != 0 {
            request.params = self.list(|body| {
                names.extend((flags & HAS_NAMES != 0).then(|| body.string()).transpose()?);
                body.value()
            })?;
        }
        if flags & HAS_PAGE_SIZE != 0 {
            request.page_size = usize::try_from(self.int()?).ok().filter(|size| *size > 0);
        }
        if flags & HAS_PAGING_STATE != 0 {
            request.paging_state = self.bytes()?.filter(|state| !state.is_empty());
        }
        request.timestamp = self.timestamp(flags)?;
        Ok(Call { statement, request, names, skip_metadata: flags & SKIP_METADATA != 0 })
    }

    fn batch(&mut self) -> Result<Message> {
        let kinds = [BatchKind::Logged, BatchKind::Unlogged, BatchKind::Counter];
        let Some(&kind) = kinds.get(usize::from(self.byte()?)) else {
            return violation("unknown kind of batch");
        };
        let mut values = 0;
        let calls = self.list(|body| {
            let statement = body.byte().and_then(|kind| body.statement(kind))?;
            let request = Request { params: body.list(Body::value)?, ..Request::default() };
            values += request.params.len();
            if values > MAX_BATCH_VALUES {
                let problem = format!("a batch may have at most {MAX_BATCH_VALUES} bound values");
                return Err(CqlError::Invalid(problem).into());
            }
            Ok(Call { statement, request, names: Vec::new(), skip_metadata: false })
        })?;
        self.consistency()?;
        let flags = self.byte()?;
        Ok(Message::Batch { kind, calls, timestamp: self.timestamp(flags)? })
    }
}

fn truncated<T>() -> Result<T> {
    violation("a length in the request does not fit its frame")
}

fn text(bytes: Bytes) -> Result<String> {
    String::from_utf8(bytes.into())
        .map_err(|_| Error::Protocol("a string in the request is not UTF-8".into()))
}
