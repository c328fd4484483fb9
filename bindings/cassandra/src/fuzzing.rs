//! The fuzzer's way to the decoder.

use std::net::{Ipv4Addr, SocketAddr};

use trefoil_session::Session;

use crate::error::{Error, Result};
use crate::frame::{self, Header};
use crate::request::Message;
use crate::response::{self, Response};
use crate::statements::{self, Bound};

/// Answers the frames in `input`, up to what would end a connection, and returns how many succeeded.
pub fn converse(mut input: &[u8], session: &Session) -> usize {
    let mut succeeded = 0;
    loop {
        match answer(&mut input, session) {
            Ok(_) => succeeded += 1,
            Err(error @ (Error::Statement(_) | Error::Unprepared(_))) => {
                drop(response::error(&error))
            }
            Err(_) => return succeeded,
        }
    }
}

fn answer(input: &mut &[u8], session: &Session) -> Result<Response> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let header = Header::read(input)?;
    match Message::decode(&header, header.body(input, frame::MAX_BODY_BYTES, true)?)? {
        Message::Prepare(text) => {
            Ok(session.prepare_cql(&text).map(|(id, shape)| response::prepared(&id, &shape))?)
        }
        Message::Batch { kind, calls, timestamp } => {
            statements::batch(session, kind, calls, timestamp, address)
        }
        Message::Run(call) => {
            let bound = Bound::new(session, call, address)?;
            bound.respond(bound.run(session)?)
        }
        _ => Ok(response::ready()),
    }
}
