//! What the shell remembers between statements, and what it does with each.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use trefoil_engine::{ManualClock, Transaction, trace};

use super::commands::not_open;
use super::habits;
use super::language::{Form, Prefixed, Tongue, assigned, first_words, split_prefixes};
use super::place::Place;
use crate::console::{self, note};
use crate::output::{Format, Output};

/// Which keys are listed after a statement.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keys {
    Hidden,
    /// All but the reads that look up a name.
    Data,
    All,
}

pub(super) struct State {
    pub(super) place: Place,
    /// The open ones. The unnamed transaction has the empty name.
    pub(super) transactions: BTreeMap<String, Transaction>,
    pub(super) clock: Option<ManualClock>,
    pub(super) format: Format,
    /// The terminal's, if somebody is typing.
    pub(super) width: Option<usize>,
    pub(super) keys: Keys,
    pub(super) shows_time: bool,
    pub(super) has_quit: bool,
}

impl State {
    pub(super) fn prompt(&self) -> String {
        format!(
            "{}{}> ",
            self.place.name,
            if self.transactions.contains_key("") { "*" } else { "" }
        )
    }

    pub(super) fn execute(&mut self, code: &str) -> Result<()> {
        let started = Instant::now();
        let statement = split_prefixes(code);
        let mut output = Output::new(self.format).within_width(self.width);
        let idle = self.place.session.scope().request().clone();
        self.place.session = console::interruptible(&self.place.session);
        let outcome = self.in_its_transaction(statement, &mut output);
        self.place.session = self.place.session.with_request(idle);
        // What came before a failure is still printed.
        output.finish()?;
        if self.shows_time && (Form::of(statement) != Form::Line || code.ends_with("commit")) {
            note!("{:.1} ms", started.elapsed().as_secs_f64() * 1000.0);
        }
        outcome.map_err(|error| match habits::advice(statement.body) {
            _ if console::is_interrupted() => anyhow!("interrupted"),
            Some(advice) => anyhow!(advice),
            None => error,
        })
    }

    fn in_its_transaction(&mut self, statement: Prefixed, output: &mut Output) -> Result<()> {
        let Prefixed { transaction: name, body, .. } = statement;
        let [verb] = first_words(body);
        if Form::of(statement) == Form::Line && matches!(&*verb, "begin" | "commit" | "rollback") {
            return self.control(name, body);
        }
        let outside = self.place.session.scope().clone();
        match self.transactions.get(name) {
            Some(tx) => self.place.session = self.place.session.within(tx.scope()),
            None if name.is_empty() => {}
            None => bail!(not_open(name)),
        }
        let outcome = self.dispatch(statement, output);
        self.place.session = self.place.session.within(outside);
        outcome
    }

    fn dispatch(&mut self, statement: Prefixed, output: &mut Output) -> Result<()> {
        let body = statement.body;
        match Form::of(statement) {
            Form::Line => self.command(body, output),
            Form::Point => {
                let bucket = self.place.current_bucket()?;
                let line = body.split_once(char::is_whitespace).unwrap_or_default().1;
                let line = line.trim_start().trim_end_matches(';');
                self.traced(output, |state, _| state.place.write_point(&bucket, line))
            }
            Form::Script if body == "db" => Ok(output.scalar(&self.place.name.as_str().into())?),
            form @ (Form::Sql | Form::Batch | Form::Script) => {
                if form != Form::Script {
                    self.place.adopt_keyspace();
                }
                let tongue = self.place.tongue_of(statement)?;
                self.traced(output, |state, output| {
                    state.place.run(tongue, statement, output)?;
                    let is_table = output.format() == Format::Table;
                    if is_table && output.is_empty() && is_question(tongue, body) {
                        output.scalar(&"(no results)".into())?;
                    }
                    Ok(())
                })
            }
        }
    }

    /// Runs `work`, and then lists the keys that it used, if they are wanted.
    pub(super) fn traced(
        &mut self,
        output: &mut Output,
        work: impl FnOnce(&mut Self, &mut Output) -> Result<()>,
    ) -> Result<()> {
        if self.keys == Keys::Hidden {
            return work(self, output);
        }
        let (outcome, trace) = trace::record(self.keys == Keys::All, || work(self, output));
        for line in trace.lines(&self.place.session.scope().read()?)? {
            output.line(&format!("  {line}"))?;
        }
        outcome
    }
}

/// Whether silence would mean that nothing was found.
fn is_question(tongue: Tongue, body: &str) -> bool {
    let [verb] = first_words(body);
    match tongue {
        Tongue::Cql | Tongue::InfluxQl => verb == "select" || verb == "show",
        Tongue::Mongo => verb == "show" || verb.starts_with("db."),
        Tongue::Flux => assigned(body).is_none() && verb != "import" && verb != "option",
    }
}
