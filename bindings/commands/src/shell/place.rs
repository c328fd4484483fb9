//! Where the shell stands in the database, and how a statement of any language runs there.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::Regex;
use trefoil_session::Session;
use trefoil_session::answers::{Language, Sink};
use trefoil_session::series::model::{self, Bucket, Precision};
use trefoil_session::wide::names::unquote_name;

use super::flux::Definitions;
use super::language::{self, Form, Prefixed, Sql, Tongue};
use super::names::Collected;
use crate::query::unwrap_sink_error;
use trefoil_files::text::pattern;

#[derive(Clone)]
pub(super) struct Place {
    pub(super) session: Session,
    /// The current database, keyspace and bucket.
    pub(super) name: String,
    /// The current bucket, if it has another name.
    pub(super) bucket: Option<String>,
    has_keyspace: bool,
    flux: Definitions,
}

impl Place {
    pub(super) fn new(session: Session) -> Self {
        Self {
            session,
            name: "test".into(),
            bucket: None,
            has_keyspace: false,
            flux: Definitions::default(),
        }
    }

    pub(super) fn enter(&mut self, spelling: &str) -> Result<()> {
        let name = spelling.trim_matches('"');
        ensure!(!name.is_empty() && !name.contains(char::is_whitespace), "use takes one name");
        self.answer(Tongue::Mongo, &format!("use {name}"), &mut Collected::default())?;
        self.session.use_keyspace(&unquote_name(spelling));
        (self.name, self.has_keyspace) = (name.to_owned(), true);
        Ok(())
    }

    /// Before any `use`, the name becomes the keyspace's once there is one. Until then
    /// `DESCRIBE TABLES` lists every keyspace.
    pub(super) fn adopt_keyspace(&mut self) {
        if !self.has_keyspace && self.keyspace_exists() {
            self.session.use_keyspace(&self.name);
            self.has_keyspace = true;
        }
    }

    fn keyspace_exists(&self) -> bool {
        self.ask(Tongue::Cql, &format!("USE {}", self.name)).is_some()
    }

    fn bucket_name(&self) -> &str {
        self.bucket.as_ref().unwrap_or(&self.name)
    }

    /// Looking makes no organization.
    pub(super) fn current_bucket(&self) -> Result<Bucket> {
        let snapshot = self.session.series().snapshot()?;
        let name = self.bucket_name();
        let missing = || {
            format!(
                "there is no bucket {name}; make it with CREATE DATABASE, or choose one with .bucket"
            )
        };
        ensure!(!snapshot.organizations()?.is_empty(), missing());
        let (database, policy) = name.split_once('/').map_or((name, None), |it| (it.0, Some(it.1)));
        match snapshot.bucket_of(&self.session.organization()?, database, policy) {
            Err(model::Error::DatabaseNotFound { .. }) => bail!(missing()),
            found => Ok(found?),
        }
    }

    /// The language of a statement that is neither a command nor a point.
    pub(super) fn tongue_of(&self, statement: Prefixed) -> Result<Tongue> {
        Ok(match (statement.tongue, Form::of(statement)) {
            (Some(tongue), _) => tongue,
            (_, Form::Batch) => Tongue::Cql,
            (_, Form::Sql) => match language::of_sql(statement.body) {
                Sql::Known(tongue) => tongue,
                Sql::From(name) => self.tongue_of_source(name)?,
            },
            _ => language::of_script(statement.body),
        })
    }

    fn tongue_of_source(&self, name: &str) -> Result<Tongue> {
        if self.session.table(name).is_ok() {
            return Ok(Tongue::Cql);
        }
        // To InfluxQL an unknown measurement is an empty one, which would hide a misspelt table.
        let is_measurement = match self.current_bucket() {
            Err(_) => false,
            Ok(_) if !self.keyspace_exists() => true,
            Ok(bucket) => {
                let reader = self.session.series().snapshot()?.read(&bucket)?;
                !reader.fields(name.trim_matches('"'))?.is_empty()
            }
        };
        ensure!(
            is_measurement,
            "{name} is neither a table in the keyspace {} nor a measurement in the bucket {}; see use and .bucket",
            self.name,
            self.bucket_name()
        );
        Ok(Tongue::InfluxQl)
    }

    pub(super) fn run(
        &mut self,
        tongue: Tongue,
        statement: Prefixed,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let body = statement.body;
        match (tongue, self.flux.with(body)) {
            (Tongue::Flux, Some(extended)) => self.define(extended, body),
            (Tongue::Flux, None) => self.answer(tongue, &self.flux.before(body), sink),
            // `limit = 5` is good in both languages.
            (Tongue::Mongo, Some(extended)) if statement.tongue.is_none() => {
                let in_flux = self.define(extended, body);
                self.answer(tongue, body, sink).or_else(|error| in_flux.map_err(|_| error))
            }
            _ => self.answer(tongue, body, sink),
        }
    }

    fn define(&mut self, extended: Definitions, body: &str) -> Result<()> {
        static EFFECT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?-u:\b)(?:to|wideTo|yield) *\("));
        ensure!(
            !EFFECT.is_match(body),
            "a definition runs again with each later query, so it cannot hold to() or yield()"
        );
        // The trial may make an organization, which must not stay.
        let trial = self.session.scope().engine().begin(Default::default())?;
        let mut aside = Self { session: self.session.within(trial.scope()), ..self.clone() };
        aside.answer(Tongue::Flux, &extended.trial(), &mut Collected::default())?;
        self.flux = extended;
        Ok(())
    }

    fn answer(&mut self, tongue: Tongue, text: &str, sink: &mut dyn Sink) -> Result<()> {
        let bucket = self.bucket_name().to_owned();
        let language = match tongue {
            Tongue::Mongo => Language::Mongo,
            Tongue::Cql => Language::Cql,
            Tongue::Flux => Language::Flux,
            Tongue::InfluxQl => Language::InfluxQl { bucket: Some(&bucket) },
        };
        self.session.answer(language, text, sink).map_err(unwrap_sink_error)
    }

    /// The answer to a question of the shell's own, unless it fails.
    pub(super) fn ask(&self, tongue: Tongue, text: &str) -> Option<Collected> {
        let mut collected = Collected::default();
        self.clone().answer(tongue, text, &mut collected).ok().map(|()| collected)
    }

    pub(super) fn write_point(&self, bucket: &Bucket, line: &str) -> Result<()> {
        let parsed = model::parse_lines(line.as_bytes(), Precision::Nanoseconds);
        if let Some(error) = parsed.errors.first() {
            bail!("unable to parse '{}': {}", error.text, error.cause);
        }
        Ok(self.session.series().write(bucket, &parsed.batch)?)
    }
}
