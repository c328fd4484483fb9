//! The shell's own commands: those that start with a dot, and those for transactions.

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use jiff::{Span, SpanRelativeTo};
use trefoil_engine::{Isolation, TransactionOptions};

use super::language::first_words;
use super::state::{Keys, State};
use crate::console::say;
use crate::inspect;
use crate::output::{Format, Output};

const KEYS_OF_EACH_FAMILY: usize = 10;
const HELP: &str = "\
db.things.find()             MongoDB shell syntax; var x = ... keeps a value
SELECT ...;                  CQL or InfluxQL, up to a semicolon or an empty line
from(bucket: \"b\") |> ...     Flux
INSERT air,room=a temp=20.5  line protocol, into the current bucket
use NAME                     choose the current database, keyspace and bucket
begin [serializable]         start a transaction, for commit or rollback to end
NAME: STATEMENT              run it in a transaction of that name, from NAME: begin
.bucket NAME                 choose a current bucket with another name
.mongo STATEMENT             say what language it is in
.cql STATEMENT
.flux STATEMENT
.influxql STATEMENT
.format table|json|csv       choose how results are printed
.timing on|off               show how long each statement takes
.keys on|off|all             show the keys that each statement reads and writes
.inspect [NAME [COUNT]]      list the objects, or the stored keys of one
.clock                       show the database's time
.advance DURATION            move a --clock forward, such as by 90s or 2d
.settle                      run expiry, folding and the other jobs now
.help
.quit";

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    HELP.lines().filter_map(|line| line.strip_prefix('.')?.split(' ').next())
}

impl State {
    pub(super) fn command(&mut self, text: &str, output: &mut Output) -> Result<()> {
        let engine = self.place.session.scope().engine().clone();
        let words: Vec<&str> = text.split_whitespace().collect();
        let [verb] = first_words(text);
        match (verb.as_str(), &words[1..]) {
            ("use", [name]) => self.place.enter(name)?,
            (".bucket", [name]) => self.place.bucket = Some(name.trim_matches('"').to_owned()),
            (".format", [name]) if let Ok(format) = Format::from_str(name, true) => {
                self.format = format
            }
            (".timing", [switch @ ("on" | "off")]) => self.shows_time = *switch == "on",
            (".keys", ["off"]) => self.keys = Keys::Hidden,
            (".keys", ["on"]) => self.keys = Keys::Data,
            (".keys", ["all"]) => self.keys = Keys::All,
            (".inspect", []) => {
                inspect::print_objects(&inspect::find(&self.read()?, None)?, output)?
            }
            (".inspect", [name, count @ ..]) if count.len() < 2 => {
                let count = count.first().map_or(Ok(KEYS_OF_EACH_FAMILY), |it| it.parse());
                let count = count.context("the count is not a number")?;
                let tx = self.read()?;
                inspect::print_keys(&tx, &inspect::find(&tx, Some(name))?, count, false, output)?;
            }
            (".clock", []) => {
                let now = jiff::Timestamp::from_microsecond(engine.now().micros())?;
                output.scalar(&now.to_string().into())?;
            }
            (".advance", [_, ..]) => self.advance(&words[1..].join(" "))?,
            (".settle", []) => self.traced(output, |state, _| {
                engine.settle()?;
                // The job would wait for more points.
                Ok(state.place.session.within(engine.scope()).series().fold()?)
            })?,
            (".help" | "help", []) => say!("{HELP}")?,
            (".quit" | ".exit" | "quit" | "quit()" | "exit" | "exit()", []) => self.has_quit = true,
            _ => match HELP.lines().find(|line| line.split(' ').next() == Some(&verb)) {
                Some(line) => bail!("write {}", line.split("  ").next().unwrap_or(line)),
                None => bail!("there is no command {verb}; .help lists them"),
            },
        }
        Ok(())
    }

    fn read(&self) -> Result<trefoil_engine::Transaction> {
        Ok(self.place.session.scope().read()?)
    }

    fn advance(&self, text: &str) -> Result<()> {
        let clock =
            self.clock.as_ref().context("only a shell started with --clock can move time")?;
        let span: Span = text
            .parse()
            .map_err(|_| anyhow!("{text} is not a duration such as 90s, 1h30m or 2d"))?;
        let duration = span.to_duration(SpanRelativeTo::days_are_24_hours());
        let duration = duration.context("give the duration in weeks or shorter units")?;
        clock.advance(duration.try_into().context("time never runs backwards")?);
        Ok(())
    }

    /// Runs `begin`, `commit` or `rollback` for the transaction called `name`.
    pub(super) fn control(&mut self, name: &str, text: &str) -> Result<()> {
        let text = text.to_lowercase();
        let words: Vec<&str> = text.split_whitespace().filter(|&it| it != "transaction").collect();
        let isolation = match words[..] {
            ["begin"] | ["begin", "snapshot"] => Isolation::Snapshot,
            ["begin", "serializable"] => Isolation::Serializable,
            [verb @ ("commit" | "rollback")] => {
                let tx = self.transactions.remove(name).with_context(|| not_open(name))?;
                return if verb == "commit" { Ok(tx.commit()?) } else { Ok(()) };
            }
            _ => bail!("write begin, begin serializable, commit or rollback"),
        };
        ensure!(!self.transactions.contains_key(name), "that transaction is already open");
        let engine = self.place.session.scope().engine();
        let tx = engine.begin(TransactionOptions::new().isolation(isolation))?;
        self.transactions.insert(name.to_owned(), tx);
        Ok(())
    }
}

pub(super) fn not_open(name: &str) -> String {
    match name {
        "" => "no transaction is open".to_owned(),
        _ => format!("no transaction {name} is open; start it with {name}: begin"),
    }
}
