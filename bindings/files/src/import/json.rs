//! Reads JSON objects one at a time, whether they follow each other or lie in one array.

use std::io::{self, BufRead, Read};

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;

use super::LONGEST_ITEM_BYTES;
use super::batches::Item;

pub(super) fn read<T: DeserializeOwned>(input: impl BufRead) -> impl Iterator<Item = Item<T>> {
    let mut reader = Reader { input, line: 1, bytes: 0, state: State::Start };
    std::iter::from_fn(move || {
        let has_more = reader.reach_object();
        let position = reader.line;
        reader.bytes = 0;
        let content = has_more.and_then(|has_more| has_more.then(|| reader.object()).transpose());
        Item { position, bytes: reader.bytes, content }.found()
    })
}

#[derive(Clone, Copy)]
enum State {
    Start,
    InSequence,
    InArray,
    AfterArray,
}

struct Reader<R> {
    input: R,
    line: u64,
    /// How much of the current object has been read.
    bytes: usize,
    state: State,
}

impl<R: BufRead> Reader<R> {
    /// Passes over the punctuation before the next object, and says whether there is one.
    fn reach_object(&mut self) -> Result<bool> {
        let state = self.state;
        match state {
            State::Start if self.eat(b'[')? => {
                self.state = if self.eat(b']')? { State::AfterArray } else { State::InArray };
            }
            State::Start => self.state = State::InSequence,
            State::InArray if self.eat(b']')? => self.state = State::AfterArray,
            State::InArray => {
                ensure!(self.eat(b',')?, "not JSON: the array needs a comma or its closing bracket")
            }
            State::InSequence | State::AfterArray => {}
        }
        match (self.state, self.peek()?) {
            (State::InArray, None) => bail!("not JSON: the array is never closed"),
            (_, None) => Ok(false),
            (State::AfterArray, _) => bail!("not JSON: more text follows the array"),
            (_, Some(b'{')) => Ok(true),
            (State::InArray, Some(b']')) => bail!("not JSON: a comma follows the last object"),
            (_, Some(other)) => {
                bail!(
                    "each item must be one JSON object, and this starts with '{}'; see --format",
                    other.escape_ascii()
                )
            }
        }
    }

    /// The parser reads no further than an object's closing brace.
    fn object<T: DeserializeOwned>(&mut self) -> Result<T> {
        let first_line = self.line;
        T::deserialize(&mut serde_json::Deserializer::from_reader(self)).map_err(|cause| {
            if cause.is_io() {
                return io::Error::from(cause).into();
            }
            // The parser counts from the start of the object.
            let message = cause.to_string();
            let problem = message.split(" at line ").next().unwrap_or_default();
            match cause.line() as u64 {
                0 | 1 => anyhow!("not JSON: {problem} at byte {} of the object", cause.column()),
                line => anyhow!("not JSON: {problem} in line {}", first_line + line - 1),
            }
        })
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.input.fill_buf()?.first().copied() {
                Some(space) if space.is_ascii_whitespace() => {
                    self.line += u64::from(space == b'\n');
                    self.input.consume(1);
                }
                next => return Ok(next),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> io::Result<bool> {
        let is_next = self.peek()? == Some(byte);
        self.input.consume(is_next.into());
        Ok(is_next)
    }
}

impl<R: BufRead> Read for Reader<R> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.line += buffer[..length].iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.bytes += length;
        if self.bytes > LONGEST_ITEM_BYTES {
            return Err(io::Error::other(format!(
                "the object is longer than the limit of {LONGEST_ITEM_BYTES} bytes"
            )));
        }
        Ok(length)
    }
}
