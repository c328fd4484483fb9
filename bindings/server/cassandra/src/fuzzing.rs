//! The fuzzer's way to the decoder.

use std::net::{Ipv4Addr, SocketAddr};

use trefoil_session::Session;

use crate::announced::Announced;
use crate::error::{Error, Result};
use crate::frame::{self, Header};
use crate::request::Message;
use crate::response::{self, Response};
use crate::statements::{self, Bound};

/// Answers the frames in `input`, up to what would end a connection, and returns how many succeeded.
pub fn converse(mut input: &[u8], session: &Session) -> usize {
    let (mut succeeded, mut announced) = (0, Announced::default());
    loop {
        match answer(&mut input, session, &mut announced) {
            Ok(_) => succeeded += 1,
            Err(error @ (Error::Statement(_) | Error::Unprepared(_))) => {
                drop(response::error(&error))
            }
            Err(_) => return succeeded,
        }
    }
}

fn answer(input: &mut &[u8], session: &Session, announced: &mut Announced) -> Result<Response> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let mut header = Header::read(input)?;
    header.begin_body(input, frame::MAX_BODY_BYTES)?;
    let body = input.split_off(..header.length).unwrap_or_default();
    header.check(body.len(), frame::MAX_BODY_BYTES, true)?;
    match Message::decode(&header, header.unpack(body.to_vec())?)? {
        Message::Prepare(text) => {
            let (id, shape) = session.prepare_cql(&text)?;
            announced.note(id, &shape);
            Ok(response::prepared(&id, &shape))
        }
        Message::Batch { kind, mut calls, timestamp } => {
            calls.iter_mut().try_for_each(|call| announced.recall(session, call))?;
            statements::batch(session, kind, calls, timestamp, address)
        }
        Message::Run(mut call) => {
            announced.recall(session, &mut call)?;
            let bound = Bound::new(session, call, address)?;
            bound.respond(bound.run(session)?)
        }
        _ => Ok(response::ready()),
    }
}
