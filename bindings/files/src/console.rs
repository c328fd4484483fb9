//! Whoever asked for an import or export: where their files are, and how they are told of its progress.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

const TIME_BETWEEN_REPORTS: Duration = Duration::from_millis(200);

/// The caller's side of an import or export.
pub trait Console {
    /// Tells of a guess that was made, or of what was passed over.
    fn note(&self, text: &str);

    /// Opens a file to import.
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(File::open(path)?))
    }

    /// Where this process finds what the caller calls `path`, if it can.
    fn locate(&self, path: &Path) -> Option<PathBuf> {
        Some(path.to_owned())
    }

    /// Says how many bytes have been read or written, and of how many.
    fn show_progress(&self, _done: u64, _total: Option<u64>) {}

    /// Takes that away again.
    fn end_progress(&self) {}
}

/// `format!` for a [`Console::note`].
macro_rules! note {
    ($console:expr, $($text:tt)*) => { $console.note(&format!($($text)*)) };
}

pub(crate) use note;

/// A stream that reports the bytes that pass, until it is dropped.
pub(crate) struct Metered<T> {
    stream: T,
    console: Rc<dyn Console>,
    done: u64,
    total: Option<u64>,
    reported: Instant,
}

impl<T> Metered<T> {
    pub(crate) fn new(stream: T, console: &Rc<dyn Console>, total: Option<u64>) -> Self {
        Self { stream, console: Rc::clone(console), done: 0, total, reported: Instant::now() }
    }

    fn advance(&mut self, bytes: usize) {
        self.done += bytes as u64;
        if self.reported.elapsed() >= TIME_BETWEEN_REPORTS {
            self.reported = Instant::now();
            self.console.show_progress(self.done, self.total);
        }
    }
}

impl<T> Drop for Metered<T> {
    fn drop(&mut self) {
        self.console.end_progress();
    }
}

impl<T: Read> Read for Metered<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|&bytes| self.advance(bytes))
    }
}

impl<T: Write> Write for Metered<T> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.stream.write(buffer).inspect(|&bytes| self.advance(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
