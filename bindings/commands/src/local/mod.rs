//! The private socket through which commands reach a file that another process has open.
//!
//! That process is the *server* here, whether it is `trefoil serve` or a program that embeds the database. A command that
//! finds its file in use sends its arguments to the server, which runs the very same code on the open database. The
//! client is then only that command's terminal:
//!
//! ```text
//! client   its arguments
//! server   output | note | status | open PATH
//! server   read | password | terminal? | interrupted? | prompt      the client answers these
//! client   complete TEXT                                            while it answers a prompt
//! server   done | failed MESSAGE
//! ```
//!
//! A backup is the exception. Its client asks for a snapshot, and [writes the copy itself](trefoil_engine::backup).
//!
//! Each message is a tag, a length and that many bytes. Whoever connects acts as the file's owner, so
//! the socket lies in a directory, `FILE-served`, that only the server's user may enter.

mod listener;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use trefoil_engine::{Engine, backup};

pub use self::listener::listen;
use crate::console::{self, Complete, Typed};

const SOCKET: &str = "socket";
const CHUNK_BYTES: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const ACCEPTED_WITHIN: Duration = Duration::from_secs(10);

const ARGUMENTS: u8 = b'a';
const SNAPSHOT: u8 = b'b';
const OUTPUT: u8 = b'o';
const NOTE: u8 = b'n';
const STATUS: u8 = b's';
const OPEN: u8 = b'f';
const READ: u8 = b'r';
const PASSWORD: u8 = b'p';
const IS_TERMINAL: u8 = b't';
const PRINTS_TO_TERMINAL: u8 = b'w';
const IS_INTERRUPTED: u8 = b'i';
const PROMPT: u8 = b'>';
const COMPLETE: u8 = b'c';
const DONE: u8 = b'd';
const FAILED: u8 = b'x';

fn send(mut stream: &UnixStream, tag: u8, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(&[&[tag][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat())
}

fn receive(mut stream: &UnixStream) -> io::Result<(u8, Vec<u8>)> {
    let mut head = [0; 5];
    stream.read_exact(&mut head)?;
    let [tag, length @ ..] = head;
    let length = Some(u32::from_le_bytes(length) as usize).filter(|&it| it <= MAX_MESSAGE_BYTES);
    let mut bytes = vec![0; length.ok_or(ErrorKind::InvalidData)?];
    stream.read_exact(&mut bytes).map(|()| (tag, bytes))
}

fn directory_of(database: &Path) -> io::Result<PathBuf> {
    // A file that was deleted or moved may still be served.
    let name = database.canonicalize().or_else(|_| std::path::absolute(database))?;
    let mut name = name.into_os_string();
    name.push("-served");
    Ok(name.into())
}

/// A socket's address has room for about 100 bytes. Linux can name a deeper directory by a descriptor.
fn at_socket<T>(directory: &Path, act: impl Fn(PathBuf) -> io::Result<T>) -> io::Result<T> {
    match act(directory.join(SOCKET)) {
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            let opened = File::open(directory)?;
            act(format!("/proc/self/fd/{}/{SOCKET}", opened.as_raw_fd()).into())
        }
        outcome => outcome,
    }
}

/// The process that a server runs a command for.
pub(crate) struct Remote {
    stream: Arc<UnixStream>,
    pub(crate) engine: Engine,
}

/// The client's standard output, or a file that it has opened.
pub(crate) struct Pipe(Rc<Remote>, Cursor<Vec<u8>>);

impl Remote {
    pub(crate) fn stdout(self: Rc<Self>) -> Pipe {
        Pipe(self, Cursor::default())
    }

    pub(crate) fn note(&self, text: &str) -> io::Result<()> {
        send(&self.stream, NOTE, text.as_bytes())
    }

    pub(crate) fn show_status(&self, text: &str) -> io::Result<()> {
        send(&self.stream, STATUS, text.as_bytes())
    }

    pub(crate) fn open(self: Rc<Self>, path: &Path) -> io::Result<Pipe> {
        send(&self.stream, OPEN, path.as_os_str().as_bytes())
            .map(|()| Pipe(self, Cursor::default()))
    }

    pub(crate) fn password(&self) -> io::Result<String> {
        String::from_utf8(self.ask(PASSWORD)?).map_err(io::Error::other)
    }

    pub(crate) fn is_terminal(&self) -> bool {
        self.ask(IS_TERMINAL).is_ok_and(|answer| answer == [1])
    }

    pub(crate) fn prints_to_terminal(&self) -> bool {
        self.ask(PRINTS_TO_TERMINAL).is_ok_and(|answer| answer == [1])
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        !self.ask(IS_INTERRUPTED).is_ok_and(|answer| answer == [0])
    }

    pub(crate) fn prompt(&self, prompt: &str, complete: &Complete) -> io::Result<Option<Typed>> {
        send(&self.stream, PROMPT, prompt.as_bytes())?;
        loop {
            let (tag, bytes) = receive(&self.stream)?;
            if tag != COMPLETE {
                return Ok(serde_json::from_slice(&bytes)?);
            }
            let words = complete(&String::from_utf8_lossy(&bytes));
            send(&self.stream, COMPLETE, &serde_json::to_vec(&words)?)?;
        }
    }

    fn ask(&self, tag: u8) -> io::Result<Vec<u8>> {
        send(&self.stream, tag, &[])?;
        Ok(receive(&self.stream)?.1)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(CHUNK_BYTES);
        send(&self.0.stream, OUTPUT, &bytes[..taken]).map(|()| taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Only an empty answer ends the input, so a client that dies is not taken for the end of its file.
impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.position() == self.1.get_ref().len() as u64 {
            self.1 = Cursor::new(self.0.ask(READ)?);
        }
        self.1.read(buffer)
    }
}

/// The way to the server of a file that could not be opened. As an error, it carries the command back to `main`.
#[derive(Debug, thiserror::Error)]
#[error("the file is in use by another process")]
pub struct Served(UnixStream);

impl Served {
    /// `None` unless a process that can be trusted takes commands for `database`.
    pub fn find(database: &Path) -> Result<Option<Self>> {
        // A socket takes connections even if nobody accepts them. A server hangs up on one that says nothing.
        let Some(Self(mut probe)) = Self::connect(database) else { return Ok(None) };
        let hung_up = probe.set_read_timeout(Some(ACCEPTED_WITHIN)).and_then(|()| {
            probe.shutdown(Shutdown::Write)?;
            probe.read_to_end(&mut Vec::new())
        });
        ensure!(
            !hung_up.is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock),
            "{} is in use by a process that does not answer; it may be suspended, or the forked child of one that has ended",
            database.display()
        );
        Ok(Self::connect(database))
    }

    fn connect(database: &Path) -> Option<Self> {
        let directory = directory_of(database).ok()?;
        // In a shared directory, somebody else could have made one, to collect passwords.
        let maker = directory.symlink_metadata().ok()?.uid();
        let owner = database.metadata().ok().or_else(|| directory.parent()?.metadata().ok())?.uid();
        let is_trusted = [0, owner, rustix::process::geteuid().as_raw()].contains(&maker);
        is_trusted.then(|| at_socket(&directory, UnixStream::connect).ok().map(Self))?
    }

    fn send(&self, tag: u8, bytes: &[u8]) -> Result<()> {
        send(&self.0, tag, bytes).map_err(cut_short)
    }

    /// Copies a snapshot of the server's database to `destination`, as this process sees it.
    pub fn back_up(self, destination: &Path) -> Result<()> {
        self.send(SNAPSHOT, &[])?;
        Ok(backup::from_lender(self.0, destination)?)
    }

    /// Has the server run this process's command.
    pub fn forward(&self, arguments: &[OsString]) -> Result<()> {
        self.send(ARGUMENTS, arguments.join(OsStr::new("\0")).as_bytes())?;
        let (mut input, mut chunk): (Box<dyn Read>, _) =
            (Box::new(io::empty()), vec![0; CHUNK_BYTES]);
        loop {
            let (tag, bytes) = receive(&self.0)
                .context("the process that had the file closed it before the command ended")?;
            match tag {
                OUTPUT => io::stdout().write_all(&bytes)?,
                NOTE => console::note!("{}", String::from_utf8_lossy(&bytes)),
                STATUS => console::show_status(&String::from_utf8_lossy(&bytes)),
                PRINTS_TO_TERMINAL => self.send(tag, &[console::prints_to_terminal().into()])?,
                OPEN => {
                    let path = Path::new(OsStr::from_bytes(&bytes));
                    input = console::open(path).with_context(|| path.display().to_string())?;
                }
                READ => {
                    let read = input.read(&mut chunk)?;
                    self.send(READ, &chunk[..read])?
                }
                PASSWORD => self.send(PASSWORD, console::password()?.as_bytes())?,
                IS_TERMINAL => self.send(tag, &[console::is_terminal().into()])?,
                IS_INTERRUPTED => self.send(tag, &[console::is_interrupted().into()])?,
                PROMPT => self.answer_prompt(&String::from_utf8_lossy(&bytes))?,
                DONE => return Ok(io::stdout().flush()?),
                _ => bail!("{}", String::from_utf8_lossy(&bytes)),
            }
        }
    }

    fn answer_prompt(&self, prompt: &str) -> Result<()> {
        let stream = self.0.try_clone()?;
        let complete = move |typed: &str| -> io::Result<Vec<String>> {
            send(&stream, COMPLETE, typed.as_bytes())?;
            Ok(serde_json::from_slice(&receive(&stream)?.1)?)
        };
        let typed =
            console::prompt(prompt, Rc::new(move |typed| complete(typed).unwrap_or_default()))?;
        self.send(PROMPT, &serde_json::to_vec(&typed)?)
    }
}

/// It hides the type of its cause, since a broken pipe would be taken for a reader that has seen enough.
fn cut_short(cause: io::Error) -> anyhow::Error {
    anyhow!("the process that had the file closed it before the command ended: {cause}")
}
