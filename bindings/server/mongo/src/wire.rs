//! Messages on the wire.
//!
//! ```text
//! header    length, request id, response to, operation         four 32-bit integers
//! OP_MSG    flags, sections, [checksum]
//!   kind 0  the command
//!   kind 1  length, name, documents      an array field of the command, sent beside it
//! OP_QUERY  flags, "db.$cmd", skip, limit, the command         only for a first `hello`
//! ```

use std::io::{self, Read};

use bytes::Bytes;
use trefoil_engine::{Request, Timestamp};
use trefoil_mql::{Doc, Result, Text, Value, cluster_time, code, doc, ensure, error};

use crate::expansion::Expansion;

pub(crate) const MAX_MESSAGE_BYTES: usize = 48_000_000;
const HEADER_BYTES: usize = 16;
const FLAG_BYTES: usize = 4;
const OP_REPLY: u32 = 1;
const OP_QUERY: u32 = 2004;
const OP_MSG: u32 = 2013;
const CHECKSUM_PRESENT: u32 = 1;
const MORE_TO_COME: u32 = 2;
const EXHAUST_ALLOWED: u32 = 1 << 16;
/// A message with an unknown flag among these must be refused.
const REQUIRED_FLAGS: u32 = 0xffff;
const COMMAND_SECTION: u8 = 0;
const SEQUENCE_SECTION: u8 = 1;
const MAX_SEQUENCES: usize = 16;
/// The BSON of `$clusterTime: {clusterTime: TIME, signature: {hash: BinData(0, 20 zeros), keyId: 0}}, operationTime: TIME`,
/// cut at each time. Every reply ends with it, and building it as a document would take several allocations.
const TIMES: [&[u8]; 2] = [
    b"\x03$clusterTime\0\x58\0\0\0\x11clusterTime\0",
    b"\x03signature\0\x33\0\0\0\
      \x05hash\0\x14\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\
      \x12keyId\0\0\0\0\0\0\0\0\0\
      \0\0\x11operationTime\0",
];

pub(crate) struct Message {
    id: u32,
    pub(crate) is_legacy: bool,
    pub(crate) wants_reply: bool,
    /// Whether the client takes every further batch of a cursor without asking for it.
    pub(crate) allows_stream: bool,
    /// An intact message that holds bad BSON is answered with an error.
    pub(crate) command: Result<Doc>,
    _expansion: Expansion,
}

fn malformed(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("malformed message: {problem}"))
}

fn word(bytes: &[u8], at: usize) -> io::Result<u32> {
    let word = bytes
        .get(at..)
        .and_then(<[u8]>::first_chunk)
        .ok_or_else(|| malformed("it is cut short"))?;
    Ok(u32::from_le_bytes(*word))
}

/// Takes something that begins with its own length.
fn take_sized(bytes: &mut Bytes) -> io::Result<Bytes> {
    let length = word(bytes, 0)? as usize;
    (5..=bytes.len())
        .contains(&length)
        .then(|| bytes.split_to(length))
        .ok_or_else(|| malformed("a length is wrong"))
}

fn take_name(bytes: &mut Bytes) -> io::Result<Text> {
    let end =
        bytes.iter().position(|&byte| byte == 0).ok_or_else(|| malformed("a name has no end"))?;
    Text::try_from(bytes.split_to(end + 1).slice(..end))
        .map_err(|_| malformed("a name is not UTF-8"))
}

fn skip(bytes: &mut Bytes, count: usize) -> io::Result<()> {
    (count <= bytes.len())
        .then(|| drop(bytes.split_to(count)))
        .ok_or_else(|| malformed("it is cut short"))
}

/// The start of a message, which says how long it is and how to answer it.
pub(crate) struct Header([u8; HEADER_BYTES + FLAG_BYTES]);

impl Header {
    /// Reads the header of a message of at most `limit` bytes. Any error must end the connection.
    pub(crate) fn read(input: &mut impl Read, limit: usize) -> io::Result<Self> {
        let mut bytes = [0; HEADER_BYTES + FLAG_BYTES];
        input.read_exact(&mut bytes[..HEADER_BYTES])?;
        if !(bytes.len()..=limit).contains(&(word(&bytes, 0)? as usize)) {
            return Err(malformed("its length is out of range"));
        }
        input.read_exact(&mut bytes[HEADER_BYTES..])?;
        Ok(Self(bytes))
    }

    /// How many bytes follow the flags.
    pub(crate) fn body_bytes(&self) -> usize {
        let [a, b, c, d, ..] = self.0;
        u32::from_le_bytes([a, b, c, d]) as usize - self.0.len()
    }
}

impl Message {
    /// A message whose body was not admitted is answered with the reason. Any error must end the connection.
    pub(crate) fn decode(
        Header(header): &Header,
        body: Result<Vec<u8>>,
        request: &Request,
    ) -> io::Result<Self> {
        let mut expansion = Expansion::new(body.as_ref().map_or(0, Vec::len), request);
        let (id, operation, flags) =
            (word(header, 4)?, word(header, 12)?, word(header, HEADER_BYTES)?);
        let mut body = match body {
            Ok(body) => Bytes::from(body),
            Err(refusal) => {
                let is_legacy = operation == OP_QUERY;
                let wants_reply = is_legacy || flags & MORE_TO_COME == 0;
                return Ok(Self {
                    id,
                    is_legacy,
                    wants_reply,
                    allows_stream: false,
                    command: Err(refusal),
                    _expansion: expansion,
                });
            }
        };
        match operation {
            OP_MSG if flags & REQUIRED_FLAGS & !(CHECKSUM_PRESENT | MORE_TO_COME) != 0 => {
                Err(malformed("it has an unknown flag"))
            }
            OP_MSG => {
                if flags & CHECKSUM_PRESENT != 0 {
                    let stated = word(&body.split_off(body.len().saturating_sub(4)), 0)?;
                    if stated != crc32c::crc32c_append(crc32c::crc32c(header), &body) {
                        return Err(malformed("its checksum is wrong"));
                    }
                }
                Ok(Self {
                    id,
                    is_legacy: false,
                    wants_reply: flags & MORE_TO_COME == 0,
                    allows_stream: flags & EXHAUST_ALLOWED != 0,
                    command: sections(body, &mut expansion)?,
                    _expansion: expansion,
                })
            }
            OP_QUERY => {
                let namespace = take_name(&mut body)?;
                skip(&mut body, 8)?;
                let command = Doc::from_bytes(take_sized(&mut body)?).and_then(|query| {
                    expansion.count_command(&query)?;
                    legacy_command(&namespace, query)
                });
                Ok(Self {
                    id,
                    is_legacy: true,
                    wants_reply: true,
                    allows_stream: false,
                    command,
                    _expansion: expansion,
                })
            }
            _ => Err(malformed("its operation is not supported")),
        }
    }

    /// The bytes of the next reply to this message. `more` says that another follows unasked.
    ///
    /// It carries a cluster's logical clock. Every read sees all acknowledged writes, so whatever time a client hands back
    /// for causal consistency has been reached. It is when the command `began`, so a change stream from then has its writes.
    pub(crate) fn reply(&mut self, reply: &Doc, began: Timestamp, more: bool) -> Vec<u8> {
        let mut out = Vec::with_capacity(reply.size() + 36 + TIMES[0].len() + TIMES[1].len() + 16);
        // Each reply of a stream answers the one before it, and all replies have the id 0.
        let answered = std::mem::take(&mut self.id);
        if self.is_legacy {
            // After the header: flags, a cursor id of two words, a position and a count.
            out.extend(
                [0, 0, answered, OP_REPLY, 0, 0, 0, 0, 1].map(u32::to_le_bytes).as_flattened(),
            );
        } else {
            let flags = if more { MORE_TO_COME } else { 0 };
            out.extend([0, 0, answered, OP_MSG, flags].map(u32::to_le_bytes).as_flattened());
            out.push(COMMAND_SECTION);
        }
        let start = out.len();
        reply.write_to(&mut out);
        // The times go before the zero that ends the document.
        out.pop();
        for before_time in TIMES {
            out.extend_from_slice(before_time);
            cluster_time(began).write_body(&mut out);
        }
        out.push(0);
        for at in [0, start] {
            let length = (out.len() - at) as u32;
            out[at..at + 4].copy_from_slice(&length.to_le_bytes());
        }
        out
    }
}

fn sections(mut rest: Bytes, expansion: &mut Expansion) -> io::Result<Result<Doc>> {
    let (mut body, mut sequences) = (None, Vec::new());
    while let Some(&kind) = rest.first() {
        skip(&mut rest, 1)?;
        let mut section = take_sized(&mut rest)?;
        match kind {
            COMMAND_SECTION if body.is_none() => body = Some(section),
            SEQUENCE_SECTION if sequences.len() < MAX_SEQUENCES => {
                skip(&mut section, 4)?;
                let (name, mut documents) = (take_name(&mut section)?, Vec::new());
                while !section.is_empty() && documents.len() <= trefoil_mql::MAX_WRITE_BATCH {
                    documents.push(take_sized(&mut section)?);
                }
                sequences.push((name, documents));
            }
            _ => return Err(malformed("a section is repeated or of an unknown kind")),
        }
    }
    let body = body.ok_or_else(|| malformed("it has no command"))?;
    // The command's own fields are decoded once, since each is looked up several times.
    Ok(Doc::from_bytes(body).and_then(|body| {
        expansion.count_command(&body)?;
        let mut fields = body.into_fields();
        for (name, documents) in sequences {
            ensure!(
                fields.iter().all(|field| field.0 != name),
                40413,
                "the field '{name}' is sent twice"
            );
            fields.push((
                name,
                documents.into_iter().map(Doc::from_bytes).collect::<Result<Value>>()?,
            ));
        }
        let command = Doc::from_fields(fields);
        expansion.count_statements(&command)?;
        Ok(command)
    }))
}

fn legacy_command(namespace: &str, query: Doc) -> Result<Doc> {
    let command = query.get("$query").as_doc().cloned().unwrap_or(query);
    let is_hello = command.names().next().is_some_and(crate::status::is_hello);
    let database = namespace.strip_suffix(".$cmd").filter(|_| is_hello);
    let database = database.ok_or_else(|| {
        error!(
            code::UNSUPPORTED_OP_QUERY_COMMAND,
            "OP_QUERY is supported only for hello; upgrade the driver"
        )
    })?;
    Ok(command.iter().chain(doc! { "$db": database }.iter()).collect())
}
