//! Reading requests from a busy connection.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use crate::Socket;
use crate::socket::Pace;

const BUFFER_BYTES: usize = 16 << 10;

/// The bytes that a client sends. Reading fails if it stalls or trickles.
pub struct Input(BufReader<Paced>);

struct Paced {
    socket: Arc<Socket>,
    is_in_request: bool,
    /// It begins when the request first needs more bytes.
    pace: Option<Pace>,
}

impl Input {
    pub(crate) fn new(socket: Arc<Socket>) -> Self {
        Self(BufReader::with_capacity(
            BUFFER_BYTES,
            Paced { socket, is_in_request: false, pace: None },
        ))
    }

    /// How much can be read without waiting.
    pub fn buffered_bytes(&self) -> usize {
        self.0.buffer().len()
    }

    /// Gives the client its whole timeout again, after the server has kept it waiting.
    pub fn restart_clock(&mut self) {
        let paced = self.0.get_mut();
        (paced.is_in_request, paced.pace) = (true, None);
    }

    /// Whether there is input that the poller would not announce.
    pub(crate) fn has_more(&self) -> bool {
        self.buffered_bytes() > 0 || self.0.get_ref().socket.has_decrypted_input()
    }

    /// Waits a moment for the start of a request. False if the client has left; `WouldBlock` if it is silent.
    pub(crate) fn await_request(&mut self) -> io::Result<bool> {
        self.0.get_mut().is_in_request = false;
        let has_begun = !self.0.fill_buf()?.is_empty();
        self.restart_clock();
        Ok(has_begun)
    }
}

impl Read for Paced {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.is_in_request {
            return self.socket.receive_soon(buffer);
        }
        self.socket.receive(buffer, self.pace.get_or_insert_with(|| self.socket.pace()))
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl BufRead for Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.0.consume(bytes);
    }
}
