//! `trefoil query`: runs text in one of the four languages.

use std::time::Duration;

use anyhow::Result;
use trefoil_engine::Options;
use trefoil_session::Session;
use trefoil_session::answers::{self, Language};

use crate::console;
use crate::database::DatabaseArguments;
use crate::output::{Format, Output};

/// Run a MongoDB shell, CQL, Flux or InfluxQL statement
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  trefoil query data.trefoil --mongo 'db.quakes.find({mag: {$gte: 4.5}}).limit(3)'"
)]
pub struct Query {
    #[command(flatten)]
    database: DatabaseArguments,

    #[command(flatten)]
    statement: Statement,

    /// The database that --mongo's `db` stands for
    #[arg(long = "database", value_name = "NAME", default_value = "test", conflicts_with_all = ["cql", "flux", "influxql"])]
    mongo_database: String,

    /// The keyspace of the tables that --cql names without one
    #[arg(long, value_name = "NAME", conflicts_with_all = ["mongo", "flux", "influxql"])]
    keyspace: Option<String>,

    /// The bucket that --influxql reads as its database
    #[arg(long, value_name = "NAME", conflicts_with_all = ["mongo", "cql", "flux"])]
    bucket: Option<String>,

    /// The organization whose buckets are read, if there are several
    #[arg(long, value_name = "NAME", conflicts_with_all = ["mongo", "cql"])]
    org: Option<String>,

    /// How results are printed
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Statement {
    /// What you would type into the MongoDB shell
    #[arg(long, value_name = "TEXT")]
    mongo: Option<String>,

    /// CQL statements, separated by semicolons
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    cql: Option<String>,

    /// A Flux script
    #[arg(long, value_name = "TEXT")]
    flux: Option<String>,

    /// InfluxQL statements, separated by semicolons
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    influxql: Option<String>,
}

impl Query {
    pub(crate) fn run(self) -> Result<()> {
        self.database.with_session(Options::new(), |session| {
            let mut output = Output::new(self.format);
            let answered = self.answer(&mut console::interruptible(session), &mut output);
            // What came before a failure is still printed.
            let printed = output.finish();
            answered.and(printed.map_err(Into::into))
        })
    }

    fn answer(&self, session: &mut Session, output: &mut Output) -> Result<()> {
        #[cfg(feature = "documents")]
        session.use_database(&self.mongo_database);
        #[cfg(feature = "wide")]
        if let Some(name) = &self.keyspace {
            session.use_keyspace(&trefoil_session::wide::names::unquote_name(name));
        }
        // There is no time limit, since whoever waits for the answer can stop it.
        #[cfg(feature = "series")]
        let session =
            session.in_organization(self.org.as_deref()).with_series_timeout(Duration::MAX);
        let Statement { mongo, cql, flux, influxql } = &self.statement;
        let given = [
            (Language::Mongo, mongo),
            (Language::Cql, cql),
            (Language::Flux, flux),
            (Language::InfluxQl { bucket: self.bucket.as_deref() }, influxql),
        ];
        for (language, text) in given {
            let Some(text) = text else { continue };
            session.answer_alone(language, text, output).map_err(unwrap_sink_error)?;
        }
        Ok(())
    }
}

/// A reader that has left is recognized by the type of its error.
pub(crate) fn unwrap_sink_error(error: answers::Error) -> anyhow::Error {
    match error {
        answers::Error::Sink(cause) => cause.into(),
        other => other.into(),
    }
}
