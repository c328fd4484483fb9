//! The fuzzer's way to the decoder.

use trefoil_document::mql::Doc;

use crate::wire::{MAX_MESSAGE_BYTES, Message};

/// Has `answer` reply to each well-formed command in `input`, up to what would end a connection.
pub fn converse(mut input: &[u8], mut answer: impl FnMut(&Doc) -> Doc) {
    while let Ok(mut message) = Message::read(&mut input, MAX_MESSAGE_BYTES) {
        let reply = message.command.as_ref().map_or_else(|error| error.to_doc(), &mut answer);
        message.reply(&reply, false);
    }
}
