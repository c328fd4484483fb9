//! Where a command prints and reads: this process's terminal, or that of the process whose command a
//! server is running through its [local socket](crate::local). Each such command has a thread of its own.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::Path;
use std::rc::Rc;

use trefoil_engine::Engine;
use trefoil_session::Session;

use crate::editor::{self, Complete, Editor, Typed};
use crate::local::Remote;

thread_local! {
    static REMOTE: RefCell<Option<Rc<Remote>>> = const { RefCell::new(None) };
    static HAS_STATUS: Cell<bool> = const { Cell::new(false) };
    static EDITOR: RefCell<Option<Editor>> = const { RefCell::new(None) };
}

/// `println!` for a command that a server may run.
macro_rules! say {
    ($($text:tt)*) => { $crate::console::print_line(format_args!($($text)*)) };
}

/// `eprintln!` for a command that a server may run.
macro_rules! note {
    ($($text:tt)*) => { $crate::console::print_note(format_args!($($text)*)) };
}

pub(crate) use {note, say};

/// Makes this thread work for `remote`.
pub(crate) fn attach(remote: Rc<Remote>) {
    REMOTE.set(Some(remote));
}

fn remote() -> Option<Rc<Remote>> {
    REMOTE.with_borrow(Clone::clone)
}

/// The served database, if a server is running this command.
pub(crate) fn served() -> Option<Engine> {
    remote().map(|remote| remote.engine.clone())
}

pub(crate) fn stdout() -> Box<dyn Write> {
    match remote() {
        Some(remote) => Box::new(remote.stdout()),
        None => Box::new(io::stdout().lock()),
    }
}

pub(crate) fn print_line(text: std::fmt::Arguments) -> io::Result<()> {
    stdout().write_all(format!("{text}\n").as_bytes())
}

pub(crate) fn print_note(text: std::fmt::Arguments) {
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
pub(crate) fn show_status(text: &str) {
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
    remote().map_or_else(editor::is_interrupted, |remote| remote.is_interrupted())
}

/// The same session, working for a new request that stops once [`is_interrupted`].
pub(crate) fn interruptible(session: &Session) -> Session {
    session.with_request(session.scope().request().until(is_interrupted))
}

/// Reads statements from the terminal, or `None` at its end.
pub(crate) fn prompt(prompt: &str, complete: Complete) -> io::Result<Option<Typed>> {
    if let Some(remote) = remote() {
        return remote.prompt(prompt, &complete);
    }
    let mut editor = EDITOR.take().map_or_else(Editor::new, Ok).map_err(io::Error::other)?;
    let typed = editor.read(prompt, complete);
    EDITOR.set(Some(editor));
    typed
}

/// A new password: from `TREFOIL_PASSWORD`, asked for on the terminal, or the first line of standard input.
pub(crate) fn password() -> io::Result<String> {
    if let Some(remote) = remote() {
        return remote.password();
    }
    if let Ok(password) = std::env::var("TREFOIL_PASSWORD") {
        return Ok(password);
    }
    if !io::stdin().is_terminal() {
        return io::stdin().lock().lines().next().unwrap_or(Ok(String::new()));
    }
    let password = rpassword::prompt_password("Password: ")?;
    if password != rpassword::prompt_password("Again: ")? {
        return Err(io::Error::other("the two passwords differ"));
    }
    Ok(password)
}
