//! InfluxQL over Trefoil's time series.
//!
//! [`parse`] turns text into statements, and [`Context::execute`] runs one, handing each row to a
//! [`Sink`] as it is computed. Tag conditions, time ranges and the common window aggregates are left to
//! the series model's scan, which Flux uses too.
//!
//! ```
//! use trefoil_engine::{Engine, Options};
//! use trefoil_influxql::{Context, Parameters, Table};
//! use trefoil_series::{Precision, Store, TimeSeries};
//!
//! let store = Store::new(Engine::in_memory(Options::new().front_end(TimeSeries::new()))?.scope());
//! let organization = store.default_organization()?;
//! let points = trefoil_series::parse_lines(b"air temp=20 10\nair temp=22 20", Precision::Seconds);
//! store.write(&store.ensure_bucket(&organization, "home")?, &points.batch)?;
//!
//! let context = Context::new(store, organization).defaults(Some("home"), None);
//! let mut tables: Vec<Table> = Vec::new();
//! for statement in trefoil_influxql::parse("SELECT mean(temp) FROM air", &Parameters::new())? {
//!     context.execute(&statement, &mut tables)?;
//! }
//! assert_eq!(tables[0].rows[0][1].to_json(None), 21.0);
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

mod condition;
mod continuous;
mod error;
mod listing;
mod manage;
mod output;
mod select;
mod selection;
mod show;
mod syntax;
mod term;
#[cfg(test)]
mod tests;
mod time;

pub use continuous::{LANGUAGE, run_continuous_query};
pub use error::{Error, Result};
pub use output::{Cell, Header, Records, Sink, Table, VisitRecord};
pub use syntax::{Live, Parameters, Statement, parse, parse_within};
use trefoil_series::{Bucket, Organization, Snapshot, Store};

use crate::syntax::Command;

/// Where statements run.
#[derive(Clone)]
pub struct Context {
    store: Store,
    organization: Organization,
    database: Option<String>,
    policy: Option<String>,
    /// Whether storage is left to filter and aggregate. Tests turn it off to compare the answers.
    pushes_down: bool,
}

impl Context {
    /// Runs statements in `store`, which may be inside a transaction, on the databases of `organization`.
    pub fn new(store: Store, organization: Organization) -> Self {
        Self { store, organization, database: None, policy: None, pushes_down: true }
    }

    /// Sets the database and the retention policy of statements that name none.
    #[must_use]
    pub fn defaults(self, database: Option<&str>, policy: Option<&str>) -> Self {
        Self { database: database.map(String::from), policy: policy.map(String::from), ..self }
    }

    /// Runs one statement. One that writes does so atomically.
    pub fn execute(&self, statement: &Statement, sink: &mut dyn Sink) -> Result<()> {
        match &statement.0 {
            Command::Select(select) => select::run(self, select, sink),
            Command::Show(show) => show::run(self, show, sink),
            Command::Manage(change) => self.atomically(|context| manage::run(context, change)),
            Command::Live(_) => {
                Err(Error::invalid("SHOW QUERIES and KILL QUERY need a server's /query"))
            }
            Command::Unsupported(name) => Err(Error::Unsupported(name.clone())),
        }
    }

    fn atomically<T>(&self, mut work: impl FnMut(&Self) -> Result<T>) -> Result<T> {
        self.store.atomically(|store| work(&Self { store: store.clone(), ..self.clone() }))
    }

    fn database<'a>(&'a self, named: Option<&'a str>) -> Result<&'a str> {
        named.or(self.database.as_deref()).ok_or_else(|| Error::invalid("database name required"))
    }

    fn bucket(
        &self,
        snapshot: &Snapshot,
        database: Option<&str>,
        policy: Option<&str>,
    ) -> Result<Bucket> {
        Ok(snapshot.bucket_of(
            &self.organization,
            self.database(database)?,
            policy.or(self.policy.as_deref()),
        )?)
    }

    /// The bucket of one policy if it is named, and otherwise those of the whole database.
    fn buckets(
        &self,
        snapshot: &Snapshot,
        database: Option<&str>,
        policy: Option<&str>,
    ) -> Result<Vec<Bucket>> {
        if policy.is_some() {
            return Ok(vec![self.bucket(snapshot, database, policy)?]);
        }
        let policies = snapshot.policies(&self.organization, self.database(database)?)?;
        policies.iter().map(|policy| Ok(snapshot.bucket_by_id(policy.bucket)?)).collect()
    }
}
