//! Where a command prints and reads: this process's terminal, or that of the process whose command this
//! one is running through its [local socket](crate::listen). Each such command has a thread of its own.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::rc::Rc;
use std::sync::OnceLock;

use trefoil_engine::Engine;
use trefoil_session::Session;

use crate::local::Remote;

thread_local! {
    static REMOTE: RefCell<Option<Rc<Remote>>> = const { RefCell::new(None) };
    static HAS_STATUS: Cell<bool> = const { Cell::new(false) };
}

static OWN: OnceLock<OwnTerminal> = OnceLock::new();

/// What only the `trefoil` program brings, so that no other program has to link a line editor.
#[allow(missing_docs, reason = "they are named as the functions that call them")]
pub struct OwnTerminal {
    pub prompt: fn(&str, Complete) -> io::Result<Option<Typed>>,
    pub password: fn() -> io::Result<String>,
    pub is_interrupted: fn() -> bool,
    /// Tells whoever started the command, in the form of the log.
    pub announce: fn(std::fmt::Arguments),
}

impl OwnTerminal {
    /// Makes it that of every command which this process runs for itself.
    pub fn install(self) {
        OWN.get_or_init(|| self);
    }
}

fn own() -> io::Result<&'static OwnTerminal> {
    OWN.get().ok_or_else(|| io::Error::other("this program has no terminal"))
}

/// Gives the words that the [`last_word`] of some text may be the start of.
pub type Complete = Rc<dyn Fn(&str) -> Vec<String>>;

/// One or more whole statements.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Typed {
    /// As it was typed.
    pub text: String,
    /// How many columns the terminal had.
    pub width: Option<usize>,
}

/// The name that `text` ends in, which may be empty.
pub fn last_word(text: &str) -> &str {
    &text[text.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_').len()..]
}

/// `println!` for a command that another process may run.
#[macro_export]
macro_rules! say {
    ($($text:tt)*) => { $crate::console::print_line(format_args!($($text)*)) };
}

/// `eprintln!` for a command that another process may run.
#[macro_export]
macro_rules! note {
    ($($text:tt)*) => { $crate::console::print_note(format_args!($($text)*)) };
}

pub use {note, say};

/// Makes this thread work for `remote`.
pub(crate) fn attach(remote: Rc<Remote>) {
    REMOTE.set(Some(remote));
}

fn remote() -> Option<Rc<Remote>> {
    REMOTE.with_borrow(Clone::clone)
}

/// The open database, if this process is running the command for another.
pub(crate) fn served() -> Option<Engine> {
    remote().map(|remote| remote.engine.clone())
}

/// Where results go.
pub fn stdout() -> Box<dyn Write> {
    match remote() {
        Some(remote) => Box::new(remote.stdout()),
        None => Box::new(io::stdout().lock()),
    }
}

#[doc(hidden)]
pub fn print_line(text: std::fmt::Arguments) -> io::Result<()> {
    stdout().write_all(format!("{text}\n").as_bytes())
}

#[doc(hidden)]
pub fn print_note(text: std::fmt::Arguments) {
    match remote() {
        // A client that has left is noticed at the next result.
        Some(remote) => _ = remote.note(&text.to_string()),
        None => {
            show_status("");
            eprintln!("{text}");
        }
    }
}

/// Shows a line on a terminal, until the next status or note takes its place.
pub fn show_status(text: &str) {
    match remote() {
        Some(remote) => _ = remote.show_status(text),
        None if io::stderr().is_terminal()
            && HAS_STATUS.replace(!text.is_empty()) | !text.is_empty() =>
        {
            eprint!("\r\x1b[K{text}")
        }
        None => {}
    }
}

pub(crate) fn announce(text: std::fmt::Arguments) {
    OWN.get().inspect(|own| (own.announce)(text));
}

/// Opens a file, or standard input for `-`.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(match remote() {
        Some(remote) => Box::new(remote.open(path)?),
        None if path == Path::new("-") => Box::new(io::stdin()),
        None => Box::new(File::open(path)?),
    })
}

/// Whether somebody types the standard input.
pub(crate) fn is_terminal() -> bool {
    remote().map_or_else(|| io::stdin().is_terminal(), |remote| remote.is_terminal())
}

/// Whether somebody watches the standard output.
pub(crate) fn prints_to_terminal() -> bool {
    remote().map_or_else(|| io::stdout().is_terminal(), |remote| remote.prints_to_terminal())
}

/// Whether Ctrl-C has been pressed since the last prompt, or the client has left.
pub(crate) fn is_interrupted() -> bool {
    match remote() {
        Some(remote) => remote.is_interrupted(),
        None => OWN.get().is_some_and(|own| (own.is_interrupted)()),
    }
}

/// The same session, working for a new request that stops once [`is_interrupted`].
pub(crate) fn interruptible(session: &Session) -> Session {
    session.with_request(session.scope().request().until(is_interrupted))
}

/// Reads statements from the terminal, or `None` at its end.
pub(crate) fn prompt(prompt: &str, complete: Complete) -> io::Result<Option<Typed>> {
    match remote() {
        Some(remote) => remote.prompt(prompt, &complete),
        None => (own()?.prompt)(prompt, complete),
    }
}

/// A new password.
pub(crate) fn password() -> io::Result<String> {
    remote().map_or_else(|| (own()?.password)(), |remote| remote.password())
}
