//! Parses the statements other than `SELECT`.

use super::lexer::Token;
use super::parser::Parser;
use super::{
    Change, Command, ContinuousQuery, Counted, KeyChoice, Listed, Live, Measurement, Name,
    PolicyOptions, Selection, Show,
};
use crate::Result;

impl Parser<'_> {
    pub(super) fn command(&mut self) -> Result<Command> {
        let start = self.lexer.start;
        let verb = match self.token {
            Token::Fixed("SELECT") => return Ok(Command::Select(self.select()?.into())),
            Token::Fixed(verb @ ("EXPLAIN" | "GRANT" | "REVOKE" | "SET")) => {
                return self.unsupported(verb.to_owned());
            }
            Token::Fixed(verb @ ("SHOW" | "CREATE" | "ALTER" | "DROP" | "DELETE" | "KILL")) => verb,
            _ => return Err(self.expected("SELECT, DELETE, SHOW, CREATE, DROP, ALTER")),
        };
        self.advance()?;
        match (verb, &self.token) {
            (
                "SHOW" | "CREATE" | "DROP",
                Token::Fixed(
                    noun @ ("USER" | "USERS" | "GRANTS" | "SHARD" | "SHARDS" | "SUBSCRIPTION"
                    | "SUBSCRIPTIONS" | "STATS" | "DIAGNOSTICS"),
                ),
            ) => self.unsupported(format!("{verb} {noun}")),
            ("SHOW", Token::Fixed("QUERIES")) => self.advance().map(|_| Command::Live(Live::Show)),
            ("KILL", _) => {
                self.expect("QUERY")?;
                Ok(Command::Live(Live::Kill(self.count()? as u64)))
            }
            ("SHOW", _) => self.show().map(Command::Show),
            ("CREATE", _) => self.create(start).map(Command::Manage),
            ("ALTER", _) => {
                self.expect("RETENTION POLICY")?;
                let (policy, database) = self.name_on_database()?;
                Ok(Command::Manage(Change::AlterPolicy {
                    database,
                    policy,
                    options: self.policy_options()?,
                }))
            }
            ("DROP", _) => self.drop().map(Command::Manage),
            _ => self.delete(false).map(Command::Manage),
        }
    }

    fn unsupported(&mut self, name: String) -> Result<Command> {
        while self.token != Token::End && !self.is_at(";") {
            self.advance()?;
        }
        Ok(Command::Unsupported(name))
    }

    fn name_on_database(&mut self) -> Result<(String, String)> {
        Ok((self.name()?, self.expect("ON").and_then(|()| self.name())?))
    }

    fn show(&mut self) -> Result<Show> {
        if self.accept("DATABASES")? {
            Ok(Show::Databases)
        } else if self.accept("RETENTION POLICIES")? {
            Ok(Show::Policies { database: self.after("ON", Self::name)? })
        } else if self.accept("CONTINUOUS QUERIES")? {
            Ok(Show::ContinuousQueries)
        } else {
            self.listing()
        }
    }

    fn listing(&mut self) -> Result<Show> {
        let noun = match self.token {
            Token::Fixed(noun @ ("MEASUREMENT" | "MEASUREMENTS" | "SERIES" | "TAG" | "FIELD")) => {
                noun
            }
            _ => {
                return Err(self.expected(
                    "CONTINUOUS, DATABASES, FIELD, MEASUREMENTS, RETENTION, SERIES, TAG",
                ));
            }
        };
        self.advance()?;
        let of_values = noun == "TAG" && self.accept("VALUES")?;
        let of_keys = matches!(noun, "TAG" | "FIELD") && !of_values;
        let must_count = noun == "MEASUREMENT" || (of_keys && self.accept("KEY")?);
        if of_keys && !must_count {
            self.expect("KEYS")?;
        }
        let counted = match self.accept("EXACT CARDINALITY")? {
            true => Some(Counted::Exact),
            false => self.after("CARDINALITY", |_| Ok(Counted::Estimated))?,
        };
        if must_count && counted.is_none() {
            return Err(self.expected("EXACT, CARDINALITY"));
        }

        let database = self.after("ON", Self::name)?;
        let mut measurements = self.measurements()?;
        let what = match noun {
            "SERIES" => Listed::Series,
            "FIELD" => Listed::FieldKeys,
            "TAG" if of_values => {
                Listed::TagValues(self.expect("WITH KEY").and_then(|()| self.key_choice())?)
            }
            "TAG" => Listed::TagKeys(self.after("WITH KEY", Self::key_choice)?),
            _ => {
                measurements.extend(self.after("WITH MEASUREMENT", Self::chosen_measurement)?);
                Listed::Measurements
            }
        };
        let selection =
            Selection { database, measurements, condition: self.after("WHERE", Self::expression)? };
        Ok(Show::Listing { what, counted, selection, page: self.page("LIMIT", "OFFSET")? })
    }

    fn measurements(&mut self) -> Result<Vec<Measurement>> {
        Ok(self.after("FROM", |parser| parser.list(Self::measurement))?.unwrap_or_default())
    }

    fn chosen_measurement(&mut self) -> Result<Measurement> {
        if self.accept("=")? || self.accept("=~")? {
            self.measurement()
        } else {
            Err(self.expected("=, =~"))
        }
    }

    fn key_choice(&mut self) -> Result<KeyChoice> {
        let Token::Fixed(operator @ ("IN" | "=" | "!=" | "<>" | "=~" | "!~")) = self.token else {
            return Err(self.expected("IN, =, !=, =~, !~"));
        };
        self.advance()?;
        let names = match operator {
            "IN" => {
                let names = self
                    .expect("(")
                    .and_then(|()| self.list(|parser| parser.name().map(Name::Exactly)))?;
                self.expect(")").map(|()| names)?
            }
            "=~" | "!~" => vec![Name::Matching(self.regex()?)],
            _ => vec![Name::Exactly(self.name()?)],
        };
        Ok(KeyChoice { names, negated: matches!(operator, "!=" | "<>" | "!~") })
    }

    fn create(&mut self, start: usize) -> Result<Change> {
        if let Some(database) = self.after("DATABASE", Self::name)? {
            let policy = self.after("WITH", |parser| {
                let options = parser.policy_options()?;
                Ok((parser.after("NAME", Self::name)?, options))
            })?;
            Ok(Change::CreateDatabase { database, policy })
        } else if let Some((policy, database)) =
            self.after("RETENTION POLICY", Self::name_on_database)?
        {
            if !self.is_at("DURATION") {
                return Err(self.expected("DURATION"));
            }
            Ok(Change::CreatePolicy { database, policy, options: self.policy_options()? })
        } else if let Some((name, database)) =
            self.after("CONTINUOUS QUERY", Self::name_on_database)?
        {
            let resample = |parser: &mut Self| {
                Ok((parser.after("EVERY", Self::duration)?, parser.after("FOR", Self::duration)?))
            };
            let (every, covering) = self.after("RESAMPLE", resample)?.unwrap_or_default();
            let select = self.expect("BEGIN").and_then(|()| self.select())?;
            let text = self.lexer.text[start..self.lexer.end].to_owned();
            self.expect("END")?;
            Ok(Change::CreateContinuousQuery(
                ContinuousQuery { name, database, every, covering, select, text }.into(),
            ))
        } else {
            Err(self.expected("CONTINUOUS, DATABASE, RETENTION"))
        }
    }

    fn policy_options(&mut self) -> Result<PolicyOptions> {
        let mut options = PolicyOptions::default();
        loop {
            if self.is_at("DURATION") && options.duration.is_some()
                || self.is_at("SHARD") && options.shard_duration.is_some()
            {
                return Err(self.expected("each option only once"));
            } else if let Some(duration) = self.after("DURATION", Self::duration)? {
                options.duration = Some(duration);
            } else if let Some(duration) = self.after("SHARD DURATION", Self::duration)? {
                options.shard_duration = Some(duration);
            } else if self.accept("DEFAULT")? {
                options.default = true;
            } else if self.after("REPLICATION", Self::count)?.is_none() {
                // On one node every replication factor means one copy, as in InfluxDB's own free edition.
                return Ok(options);
            }
        }
    }

    fn drop(&mut self) -> Result<Change> {
        if let Some(database) = self.after("DATABASE", Self::name)? {
            Ok(Change::DropDatabase(database))
        } else if let Some((policy, database)) =
            self.after("RETENTION POLICY", Self::name_on_database)?
        {
            Ok(Change::DropPolicy { database, policy })
        } else if let Some((name, database)) =
            self.after("CONTINUOUS QUERY", Self::name_on_database)?
        {
            Ok(Change::DropContinuousQuery { database, name })
        } else if let Some(name) = self.after("MEASUREMENT", Self::name)? {
            let measurements =
                vec![Measurement { name: Name::Exactly(name), ..Measurement::default() }];
            Ok(Change::Delete {
                selection: Selection { measurements, ..Selection::default() },
                whole_series: true,
            })
        } else if self.accept("SERIES")? {
            self.delete(true)
        } else {
            Err(self.expected("CONTINUOUS, DATABASE, MEASUREMENT, RETENTION, SERIES"))
        }
    }

    fn delete(&mut self, whole_series: bool) -> Result<Change> {
        if !self.is_at("FROM") && !self.is_at("WHERE") {
            return Err(self.expected("FROM, WHERE"));
        }
        let selection = Selection {
            database: None,
            measurements: self.measurements()?,
            condition: self.after("WHERE", Self::expression)?,
        };
        Ok(Change::Delete { selection, whole_series })
    }
}
