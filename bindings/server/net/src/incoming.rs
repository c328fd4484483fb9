//! A message between its arrival and its admission.
//!
//! Parsing and committing a message take several times its size, and a request waits until that much is free. If it
//! were reserved before the bytes came, one slow client would keep all others waiting. So the bytes are first put
//! aside: in memory if they are few and the pool has room for them, and otherwise in a temporary file.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, Write};

use trefoil_engine::{Request, Reservation};

const MOST_IN_MEMORY_BYTES: usize = 2 << 20;

/// The bytes of one message. [`Underway::admit`](crate::Underway::admit) hands them over.
pub struct Incoming {
    /// The start of the message.
    spilled: Option<File>,
    spilled_bytes: usize,
    can_spill: bool,
    /// The rest of it.
    held: Vec<u8>,
    memory: Reservation,
}

impl Incoming {
    pub(crate) fn read(request: &Request, mut input: impl BufRead) -> io::Result<Self> {
        let (held, memory) = (Vec::new(), request.reservation());
        let mut incoming = Self { spilled: None, spilled_bytes: 0, can_spill: true, held, memory };
        loop {
            let bytes = input.fill_buf()?;
            let count = bytes.len();
            if count == 0 {
                return Ok(incoming);
            }
            incoming.add(bytes);
            input.consume(count);
        }
    }

    /// The size of the message.
    pub fn bytes(&self) -> usize {
        self.spilled_bytes + self.held.len()
    }

    fn add(&mut self, bytes: &[u8]) {
        self.held.extend_from_slice(bytes);
        let fits = self.spilled.is_none() && self.held.len() <= MOST_IN_MEMORY_BYTES;
        if fits && self.memory.try_grow(bytes.len()) {
            return;
        }
        // A full or missing temporary folder must not refuse what fits in memory.
        self.can_spill = self.can_spill && self.spill().is_ok();
        if !self.can_spill {
            self.memory.record(bytes.len());
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.spilled {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.held)?;
        self.spilled_bytes += std::mem::take(&mut self.held).len();
        self.memory.shrink(usize::MAX);
        Ok(())
    }

    pub(crate) fn into_bytes(mut self) -> io::Result<Vec<u8>> {
        let Some(mut file) = self.spilled.take() else {
            self.held.shrink_to_fit();
            return Ok(self.held);
        };
        let mut bytes = Vec::with_capacity(self.bytes());
        file.rewind()?;
        file.take(self.spilled_bytes as u64).read_to_end(&mut bytes)?;
        bytes.extend_from_slice(&self.held);
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_comes_back_whole_and_waits_in_little_memory() {
        for (pool_bytes, size) in [(1 << 30, 0), (1 << 30, 999), (1 << 30, 5 << 20), (0, 300_000)] {
            let message: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
            let input = io::BufReader::with_capacity(7001, &message[..]);
            let incoming = Incoming::read(&Request::with_own_memory(pool_bytes), input).unwrap();
            assert_eq!((incoming.bytes(), incoming.held.len() < 1000), (size, true));
            assert!(incoming.into_bytes().unwrap() == message);
        }
    }
}
