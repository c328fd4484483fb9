//! The body of one request, which has a length or comes in chunks.

use std::io::{self, BufRead, ErrorKind, Read};

const MAX_LINE_BYTES: u64 = 4096;
const MAX_TRAILERS: usize = 100;

/// Reads a body and nothing after it. Once it has failed it stays so, since the next request cannot be found.
pub(crate) struct Body<R> {
    input: R,
    /// What remains of the whole, or of the present chunk.
    left_bytes: u64,
    next: Next,
}

#[derive(Clone, Copy)]
enum Next {
    FirstChunk,
    LaterChunk,
    End,
    Failure(ErrorKind),
}

fn bad_chunk() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "a chunk is malformed")
}

impl<R: BufRead> Body<R> {
    pub(crate) fn new(input: R, length: Option<u64>) -> Self {
        let next = if length.is_some() { Next::End } else { Next::FirstChunk };
        Self { input, left_bytes: length.unwrap_or(0), next }
    }

    /// Reads and drops up to `most_bytes` of the rest. Returns whether that reached the end.
    pub(crate) fn discard(&mut self, most_bytes: u64) -> io::Result<bool> {
        Ok(self.fill_buf()?.is_empty()
            || io::copy(&mut self.take(most_bytes), &mut io::sink())? < most_bytes)
    }

    fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        if line.ends_with(b"\r\n") { Ok(line) } else { Err(bad_chunk()) }
    }

    fn begin_chunk(&mut self) -> io::Result<()> {
        if matches!(self.next, Next::LaterChunk) && self.line()? != b"\r\n" {
            return Err(bad_chunk());
        }
        let line = self.line()?;
        let has_digit = line.first().is_some_and(u8::is_ascii_hexdigit);
        match httparse::parse_chunk_size(&line) {
            Ok(httparse::Status::Complete((_, size))) if has_digit => self.left_bytes = size,
            _ => return Err(bad_chunk()),
        }
        if self.left_bytes > 0 {
            self.next = Next::LaterChunk;
            return Ok(());
        }
        self.next = Next::End;
        for _ in 0..=MAX_TRAILERS {
            if self.line()? == b"\r\n" {
                return Ok(());
            }
        }
        Err(bad_chunk())
    }

    /// Waits until the input holds the next byte of the body, unless that has ended.
    fn advance(&mut self) -> io::Result<()> {
        match self.next {
            Next::Failure(kind) => return Err(kind.into()),
            Next::FirstChunk | Next::LaterChunk if self.left_bytes == 0 => self.begin_chunk()?,
            _ => {}
        }
        if self.left_bytes > 0 && self.input.fill_buf()?.is_empty() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }
}

impl<R: BufRead> BufRead for Body<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.advance().inspect_err(|error| self.next = Next::Failure(error.kind()))?;
        if self.left_bytes == 0 {
            return Ok(&[]);
        }
        let bytes = self.input.fill_buf()?;
        Ok(&bytes[..self.left_bytes.min(bytes.len() as u64) as usize])
    }

    fn consume(&mut self, bytes: usize) {
        self.left_bytes -= bytes as u64;
        self.input.consume(bytes);
    }
}

impl<R: BufRead> Read for Body<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
