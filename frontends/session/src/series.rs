//! The session's calls on the series model.

use std::time::Duration;

use trefoil_engine::Options;
pub use trefoil_flux as flux;
pub use trefoil_influxql as influxql;
pub use trefoil_series as model;
use trefoil_series::{Organization, QUERY_TIME_LIMIT, Store, TimeSeries};
pub use trefoil_tasks as tasks;
use trefoil_tasks::{TaskRun, Tasks};

use crate::Session;

/// The language of Flux tasks in the task store.
pub const FLUX: &str = "flux";

/// What a session remembers between statements of this model.
#[derive(Clone, Default)]
pub(crate) struct State {
    /// The name or id of the current organization; by default the oldest.
    organization: Option<String>,
    timeout: Option<Duration>,
}

pub(crate) fn register(options: Options) -> Options {
    let run_flux = |run: &_| flux::run_task(&as_author(run)?);
    let run_influxql = |run: &_| influxql::run_continuous_query(&as_author(run)?);
    tasks::register(
        options,
        TimeSeries::new(),
        &[(FLUX, run_flux), (influxql::LANGUAGE, run_influxql)],
    )
}

fn as_author(run: &TaskRun) -> model::Result<TaskRun> {
    run.as_author(crate::access::rights_of_author)
        .map_err(|error| model::Error::Invalid(error.to_string()))
}

impl Session {
    /// Buckets and points, in this session's scope.
    pub fn series(&self) -> Store {
        Store::new(self.scope.clone())
    }

    /// Flux tasks and continuous queries, in this session's scope.
    pub fn tasks(&self) -> Tasks {
        Tasks::of(&self.series())
    }

    /// The store for a query that starts now, and the current organization, found within the query's time.
    fn begin_series_query(&self) -> model::Result<(Store, Organization)> {
        let store = self.series().within(self.series_timeout());
        let organization = self.with_request(store.request().clone()).organization()?;
        Ok((store, organization))
    }

    /// How long one Flux or InfluxQL query may run.
    pub fn series_timeout(&self) -> Duration {
        self.series.timeout.unwrap_or(QUERY_TIME_LIMIT)
    }

    /// The same session with another limit on how long one Flux or InfluxQL query may run.
    #[must_use]
    pub fn with_series_timeout(&self, limit: Duration) -> Self {
        Self { series: State { timeout: Some(limit), ..self.series.clone() }, ..self.clone() }
    }

    /// The same session with another current organization, given by name or id. `None` keeps it.
    #[must_use]
    pub fn in_organization(&self, name_or_id: Option<&str>) -> Self {
        let organization =
            name_or_id.map(String::from).or_else(|| self.series.organization.clone());
        Self { series: State { organization, ..self.series }, ..self.clone() }
    }

    /// The current organization. If none was chosen and there is none, one is made.
    pub fn organization(&self) -> model::Result<Organization> {
        match &self.series.organization {
            Some(name_or_id) => self.series().snapshot()?.organization(name_or_id),
            None => self.series().default_organization(),
        }
    }

    /// The current organization's bucket with this name or id.
    pub fn bucket(&self, name_or_id: &str) -> model::Result<model::Bucket> {
        let organization = self.organization()?;
        self.series().snapshot()?.bucket(&organization, name_or_id)
    }

    /// Where one query's InfluxQL statements run: in the current organization, with these defaults for their names.
    pub fn influxql(
        &self,
        database: Option<&str>,
        policy: Option<&str>,
    ) -> model::Result<influxql::Context> {
        let (store, organization) = self.begin_series_query()?;
        Ok(influxql::Context::new(store, organization).defaults(database, policy))
    }

    /// Runs InfluxQL up to its first failure, handing over each row as an object: the series' name, its
    /// tags and the columns. A bucket `b/p` is the database `b` with the retention policy `p`.
    pub fn influxql_records(
        &self,
        bucket: Option<&str>,
        text: &str,
        visit: &mut influxql::VisitRecord,
    ) -> influxql::Result<()> {
        let mut parts = bucket.into_iter().flat_map(|name| name.splitn(2, '/'));
        let context = self.influxql(parts.next(), parts.next())?;
        let mut records = influxql::Records::new(visit);
        let mut memory = self.scope.request().reservation();
        influxql::parse_within(text, &influxql::Parameters::new(), &mut memory)?
            .iter()
            .try_for_each(|statement| context.execute(statement, &mut records))
    }

    /// Runs a Flux script in the current organization.
    pub fn flux(
        &self,
        script: &str,
        options: &flux::Options,
        sink: &mut dyn FnMut(flux::Output) -> std::io::Result<()>,
    ) -> flux::Result<()> {
        let (store, organization) = self.begin_series_query()?;
        flux::run(&store, &organization, script, options, sink)
    }
}
