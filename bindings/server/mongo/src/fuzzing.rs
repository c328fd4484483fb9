//! The fuzzer's way to the decoder.

use trefoil_engine::{Request, Timestamp};
use trefoil_mql::Doc;

use crate::wire::{Header, MAX_MESSAGE_BYTES, Message};

/// Has `answer` reply to each well-formed command in `input`, up to what would end a connection.
pub fn converse(mut input: &[u8], mut answer: impl FnMut(&Doc) -> Doc) {
    let request = Request::with_own_memory(MAX_MESSAGE_BYTES);
    while let Ok(header) = Header::read(&mut input, MAX_MESSAGE_BYTES)
        && let Some(body) = input.split_off(..header.body_bytes())
        && let Ok(mut message) = Message::decode(&header, Ok(body.to_vec()), &request)
    {
        let reply = message.command.as_ref().map_or_else(|error| error.to_doc(), &mut answer);
        message.reply(&reply, Timestamp::MIN, false);
    }
}
