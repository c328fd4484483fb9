//! `trefoil shell`: all four languages in one session, typed or from a script.
//!
//! ```text
//! text --statements--> one statement --language--> command | transaction control | place --> output
//! ```

mod commands;
mod flux;
mod habits;
mod language;
mod names;
mod place;
mod state;
mod statements;

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use trefoil_engine::{ManualClock, Options, Timestamp};
use trefoil_session::IN_MEMORY;

use self::place::Place;
use self::state::{Keys, State};
pub use self::statements::is_complete;
use self::statements::{Statement, Statements};
use crate::console::{self, note, say};
use crate::database::DatabaseArguments;
use crate::output::Format;
use trefoil_files::text::{counted, visible};

/// Run MongoDB shell syntax, CQL, Flux and InfluxQL in one session
#[derive(clap::Args)]
#[command(
    mut_arg("path", |path| path.required(false).default_value(IN_MEMORY)),
    after_help = "Example:\n  echo 'db.quakes.countDocuments()' | trefoil shell data.trefoil"
)]
pub struct Shell {
    #[command(flatten)]
    database: DatabaseArguments,

    /// Run this script, in place of standard input
    #[arg(long, value_name = "SCRIPT")]
    file: Option<PathBuf>,

    /// Print each statement of a script after its prompt, and errors among the results
    #[arg(long)]
    echo: bool,

    /// Go on with a script after a statement fails
    #[arg(long = "continue")]
    goes_on: bool,

    /// Stop the clock at this time, such as 2026-01-01T00:00:00Z, and run no job until .settle
    #[arg(long, value_name = "TIME")]
    clock: Option<jiff::Timestamp>,

    /// Show how long each statement of a script takes
    #[arg(long)]
    timing: bool,

    /// The organization whose buckets are used, if there are several
    #[arg(long, value_name = "NAME")]
    org: Option<String>,

    /// How results are printed
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

impl Shell {
    pub(crate) fn run(self) -> Result<()> {
        let clock =
            self.clock.map(|at| ManualClock::new(Timestamp::from_micros(at.as_microsecond())));
        ensure!(
            clock.is_none() || console::served().is_none(),
            "a file that is served or open has the clock of that process, so --clock cannot be used"
        );
        let options = Options::new().background_jobs(clock.is_none());
        let options = clock.iter().cloned().fold(options, Options::clock);
        let path = self.file.as_deref().unwrap_or(Path::new("-"));
        let script = console::open(path).with_context(|| path.display().to_string())?;
        let is_typed = self.file.is_none() && console::is_terminal();
        self.database.with_session(options, |session| {
            // There is no time limit, since whoever waits for an answer can stop it.
            let session =
                session.in_organization(self.org.as_deref()).with_series_timeout(Duration::MAX);
            let mut state = State {
                place: Place::new(session),
                transactions: Default::default(),
                clock,
                format: self.format,
                width: None,
                keys: Keys::Hidden,
                shows_time: self.timing || is_typed,
                has_quit: false,
            };
            if is_typed { self.converse(&mut state) } else { self.play(&mut state, script) }?;
            let unsaved = state.transactions.values().filter(|tx| tx.size_bytes() > 0).count();
            let message = format!(
                "rolled back {} with writes but no commit",
                counted(unsaved as u64, "transaction")
            );
            match unsaved {
                0 => {}
                _ if is_typed => note!("{message}"),
                _ => bail!(message),
            }
            Ok(())
        })
    }

    fn converse(&self, state: &mut State) -> Result<()> {
        let kept = match self.database.path == Path::new(IN_MEMORY) {
            true => "in memory, so nothing is kept".to_owned(),
            false => format!("on {}", trefoil_engine::location::shown(&self.database.path)),
        };
        note!("Trefoil {}, {kept}. Type .help for help.", env!("CARGO_PKG_VERSION"));
        while !state.has_quit {
            let place = state.place.clone();
            let complete = Rc::new(move |typed: &str| names::complete(&place, typed));
            let Some(typed) = console::prompt(&state.prompt(), complete)? else { break };
            state.width = typed.width;
            for statement in Statements::new(typed.text.as_bytes()) {
                // The rest of what was pasted may rely on it.
                if let Some(message) = attempt(state, &statement?)? {
                    note!("error: {message}");
                    break;
                } else if state.has_quit {
                    break;
                }
            }
        }
        Ok(())
    }

    fn play(&self, state: &mut State, script: impl io::Read) -> Result<()> {
        let mut failures = 0;
        for statement in Statements::new(BufReader::new(script)) {
            let statement = statement?;
            if self.echo && !statement.text.is_empty() {
                say!("{}{}", state.prompt(), statement.text.replace('\n', "\n... "))?;
            }
            if let Some(message) = attempt(state, &statement)? {
                failures += 1;
                let line = statement.line;
                match (self.echo, self.goes_on) {
                    (true, _) => say!("error: {message}")?,
                    (false, true) => note!("error: line {line}: {message}"),
                    (false, false) => bail!("line {line}: {message}"),
                }
                ensure!(self.goes_on, "stopped at line {line}");
            } else if state.has_quit {
                break;
            }
        }
        ensure!(failures == 0, "{} failed", counted(failures, "statement"));
        Ok(())
    }
}

/// Runs a statement, and gives its message if it fails. Only a failure to print ends the shell.
fn attempt(state: &mut State, statement: &Statement) -> Result<Option<String>> {
    if statement.code.is_empty() {
        return Ok(None);
    }
    match state.execute(&statement.code) {
        Ok(()) => Ok(None),
        Err(error) if error.is::<io::Error>() => Err(error),
        Err(error) => Ok(Some(visible(&format!("{error:#}")))),
    }
}
