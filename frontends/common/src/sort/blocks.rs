//! Compresses a run on its way to a temporary file, which may lie in memory or on a small disk.
//!
//! LZ4's own frames would keep 128 KiB for each run that an idle cursor has open. These blocks keep an eighth of that.

use std::io::{self, BufRead, Cursor, Read, Write};

pub(super) const BLOCK_BYTES: usize = 16 << 10;

pub(super) fn write_sized(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes())?;
    out.write_all(bytes)
}

pub(super) fn read_sized(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Makes a block of each write, so it belongs behind a buffer.
pub(super) struct BlockWriter<W>(pub(super) W);

impl<W: Write> Write for BlockWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let block = &bytes[..bytes.len().min(BLOCK_BYTES)];
        write_sized(&mut self.0, &lz4_flex::compress_prepend_size(block)).map(|()| block.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(super) struct BlockReader<R> {
    blocks: io::Take<R>,
    block: Cursor<Vec<u8>>,
}

impl<R: Read> BlockReader<R> {
    pub(super) fn new(blocks: io::Take<R>) -> Self {
        Self { blocks, block: Cursor::default() }
    }
}

impl<R: Read> BufRead for BlockReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.block.fill_buf()?.is_empty() && self.blocks.limit() > 0 {
            let block = lz4_flex::decompress_size_prepended(&read_sized(&mut self.blocks)?);
            self.block = Cursor::new(block.map_err(io::Error::other)?);
        }
        self.block.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.block.consume(bytes);
    }
}

impl<R: Read> Read for BlockReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.block.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_of_any_length_read_back_and_take_less_room() {
        let parts =
            [0, 1, BLOCK_BYTES, 3 * BLOCK_BYTES + 5].map(|length| vec![length as u8; length]);
        let mut out = BlockWriter(Vec::new());
        parts.iter().for_each(|part| write_sized(&mut out, part).unwrap());
        assert!(out.0.len() < BLOCK_BYTES);
        let mut input = BlockReader::new(out.0.as_slice().take(out.0.len() as u64));
        parts.iter().for_each(|part| assert_eq!(read_sized(&mut input).unwrap(), *part));
        assert!(input.fill_buf().unwrap().is_empty());
    }
}
