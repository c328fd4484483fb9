//! The shell's line editor, and the prompt for a password. They run where the terminal is, even if another process runs
//! the command.

use std::cell::RefCell;
use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Helper};
use signal_hook::consts::SIGINT;
use trefoil_commands::console::{Complete, Typed, last_word};

const HISTORY_ENTRIES: usize = 1000;

thread_local! {
    static EDITOR: RefCell<Option<Editor>> = const { RefCell::new(None) };
}

/// Set by Ctrl-C while a statement runs, and cleared when the next is typed.
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// Reads statements, or `None` at the end of the input.
pub(crate) fn prompt(prompt: &str, complete: Complete) -> io::Result<Option<Typed>> {
    let mut editor = EDITOR.take().map_or_else(Editor::new, Ok).map_err(io::Error::other)?;
    let typed = editor.read(prompt, complete);
    EDITOR.set(Some(editor));
    typed
}

/// A new password: from `TREFOIL_PASSWORD`, asked for on the terminal, or the first line of standard input.
pub(crate) fn password() -> io::Result<String> {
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

struct Editor {
    lines: rustyline::Editor<Assistant, DefaultHistory>,
    history_file: Option<PathBuf>,
}

impl Editor {
    fn new() -> rustyline::Result<Self> {
        signal_hook::flag::register(SIGINT, INTERRUPTED.clone())?;
        let config = Config::builder().max_history_size(HISTORY_ENTRIES)?;
        let mut lines =
            rustyline::Editor::with_config(config.completion_type(CompletionType::List).build())?;
        let in_home = || Some(std::env::home_dir()?.join(".trefoil_history"));
        let history_file = std::env::var_os("TREFOIL_HISTORY").map(PathBuf::from).or_else(in_home);
        // The shell works without a history.
        _ = history_file.as_ref().map(|path| lines.load_history(path));
        Ok(Self { lines, history_file })
    }

    /// Gives `None` for Ctrl-D. Ctrl-C discards what has been typed.
    fn read(&mut self, prompt: &str, complete: Complete) -> io::Result<Option<Typed>> {
        self.lines.set_helper(Some(Assistant(complete)));
        let typed = self.lines.readline(prompt);
        // It holds the database open.
        self.lines.set_helper(None);
        let text = match typed {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => String::new(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(other) => return Err(io::Error::other(other)),
        };
        let lower_case = text.to_lowercase();
        if !["password", "pwd"].iter().any(|secret| lower_case.contains(secret)) {
            _ = self.lines.add_history_entry(text.trim_end());
            _ = self.history_file.as_ref().map(|path| self.lines.append_history(path));
        }
        Ok(Some(Typed { text, width: self.lines.dimensions().map(|(columns, _)| columns.into()) }))
    }
}

struct Assistant(Complete);

impl Helper for Assistant {}

impl rustyline::highlight::Highlighter for Assistant {}

impl rustyline::hint::Hinter for Assistant {
    type Hint = String;
}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        end: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok((end - last_word(&line[..end]).len(), (self.0)(&line[..end])))
    }
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        // Enter has been pressed but not yet shown. Any later, this could undo a quick Ctrl-C.
        INTERRUPTED.store(false, Relaxed);
        #[cfg(all(feature = "documents", feature = "series", feature = "wide"))]
        if !trefoil_commands::is_complete(context.input()) {
            return Ok(ValidationResult::Incomplete);
        }
        Ok(ValidationResult::Valid(None))
    }
}
