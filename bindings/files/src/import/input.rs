//! The file to import, as bytes or as text, once or several times.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::console::{Console, Metered};
use crate::place::FileFormat;

const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 8];
const ZIP_MAGIC: [u8; 4] = *b"PK\x03\x04";

pub(super) type Stream = Box<dyn BufRead>;

pub(super) struct Input<'a> {
    pub(super) path: &'a Path,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) console: Rc<dyn Console>,
}

impl Input<'_> {
    fn is_standard_input(&self) -> bool {
        self.path == Path::new("-")
    }

    pub(super) fn check(&self) -> Result<()> {
        let Some(path) = self.located() else { return Ok(()) };
        ensure!(!path.metadata()?.is_dir(), "it is a directory; import one file at a time");
        Ok(())
    }

    fn located(&self) -> Option<PathBuf> {
        self.console.locate(self.path).filter(|_| !self.is_standard_input())
    }

    /// Its name without `.gz`.
    fn plain_name(&self) -> Option<&Path> {
        let name = self.path.file_name().filter(|_| !self.is_standard_input())?.to_str()?;
        Some(Path::new(name.strip_suffix(".gz").unwrap_or(name)))
    }

    pub(super) fn stem(&self) -> Option<&str> {
        self.plain_name()?.file_stem()?.to_str()
    }

    pub(super) fn format_by_name(&self) -> Option<FileFormat> {
        match self.plain_name()?.extension()?.to_ascii_lowercase().to_str()? {
            "json" | "jsonl" | "ndjson" => Some(FileFormat::Json),
            "bson" => Some(FileFormat::Bson),
            "lp" => Some(FileFormat::LineProtocol),
            "csv" | "tsv" => Some(FileFormat::Csv),
            _ => None,
        }
    }

    /// Its size, unless it is a pipe or out of this process's reach.
    fn size(&self) -> Option<u64> {
        let metadata = self.located()?.metadata().ok()?;
        metadata.is_file().then_some(metadata.len())
    }

    pub(super) fn bytes(&self) -> Result<Stream> {
        let file = Metered::new(self.console.open(self.path)?, &self.console, self.size());
        let (start, stream) = peek(buffered(file), ZIP_MAGIC.len())?;
        ensure!(
            start != ZIP_MAGIC,
            "it is a spreadsheet's workbook or a zip archive; save it as CSV, or unpack it"
        );
        Ok(if start.starts_with(&GZIP_MAGIC) {
            buffered(MultiGzDecoder::new(stream))
        } else {
            stream
        })
    }

    /// UTF-8 is passed on unchecked, so that a reader can name the line where it is wrong.
    pub(super) fn text(&self) -> Result<Stream> {
        let encoding = self.encoding.filter(|&it| it != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(buffered(decoder.build(self.bytes()?)))
    }

    /// Makes its unread `text` readable again and again. What cannot be opened twice is copied.
    pub(super) fn repeatable(&self, mut text: Stream) -> Result<Repeatable<'_>> {
        if self.size().is_some() {
            return Ok(Repeatable::Original(self));
        }
        let mut copy = tempfile::tempfile().context("cannot make a temporary file; see TMPDIR")?;
        io::copy(&mut text, &mut copy)?;
        Ok(Repeatable::Copy(copy, Rc::clone(&self.console)))
    }
}

pub(super) enum Repeatable<'a> {
    Original(&'a Input<'a>),
    Copy(File, Rc<dyn Console>),
}

impl Repeatable<'_> {
    /// The text from its start. An earlier stream must not be read any more.
    pub(super) fn text(&self) -> Result<Stream> {
        match self {
            Self::Original(input) => input.text(),
            Self::Copy(file, console) => {
                let mut file = file.try_clone()?;
                file.rewind()?;
                let size = file.metadata()?.len();
                Ok(buffered(Metered::new(file, console, Some(size))))
            }
        }
    }
}

fn buffered(stream: impl Read + 'static) -> Stream {
    Box::new(BufReader::with_capacity(1 << 16, stream))
}

/// The first bytes of a stream, and the whole of it.
pub(super) fn peek(mut stream: Stream, length: usize) -> io::Result<(Vec<u8>, Stream)> {
    let mut start = Vec::new();
    stream.by_ref().take(length as u64).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(stream))))
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    let text = str::from_utf8(bytes).ok();
    text.context("the text is not UTF-8; give --encoding, such as windows-1252")
}
