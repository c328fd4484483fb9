//! How the model plugs into the engine.

use std::sync::{Arc, LazyLock};

use trefoil_engine::check::Checker;
use trefoil_engine::{Engine, FrontEnd, Job, ObjectId, Timestamp, Transaction};

use crate::fold::{Backlog, FoldJob};
use crate::{Error, Organization, Snapshot, delete, layout, staged};

/// What the engine calls this model.
pub const NAME: &str = "series";

/// Catalog entries that a layer above keeps in an organization, such as tasks. They end with what they belong to.
pub trait Dependents: Send + Sync {
    /// Removes those of an organization that is being dropped, or only those of one of its databases.
    fn remove(
        &self,
        snapshot: &Snapshot,
        owner: &Organization,
        database: Option<&str>,
    ) -> crate::Result<()>;

    /// Fails if `id` is one of them and cannot be read.
    fn verify(&self, tx: &Transaction, id: ObjectId) -> trefoil_engine::Result<()>;

    /// Their background work.
    fn job(&self) -> Box<dyn Job>;
}

impl Snapshot {
    pub(crate) fn dependents(&self) -> Option<&dyn Dependents> {
        TimeSeries::of(self.tx.engine()).dependents.as_deref()
    }
}

/// The time-series front end and its settings. Register it with the engine's options.
#[must_use]
pub struct TimeSeries {
    pub(crate) runaway_tag_values: u64,
    pub(crate) dependents: Option<Box<dyn Dependents>>,
    pub(crate) backlog: Backlog,
    pub(crate) staged: staged::Cache,
}

impl Default for TimeSeries {
    fn default() -> Self {
        Self {
            runaway_tag_values: 100_000,
            dependents: None,
            backlog: Backlog::default(),
            staged: staged::Cache::default(),
        }
    }
}

impl TimeSeries {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// A tag with this many values in one measurement is named in the log. By default 100,000.
    pub fn runaway_tag_values(self, count: u64) -> Self {
        Self { runaway_tag_values: count.max(1), ..self }
    }

    /// Says who else keeps entries in its organizations.
    pub fn dependents(self, dependents: impl Dependents + 'static) -> Self {
        Self { dependents: Some(Box::new(dependents)), ..self }
    }

    /// A bucket's queue as `tx` sees it.
    pub(crate) fn read_queue(
        tx: &Transaction,
        keys: layout::Keys,
    ) -> crate::Result<Arc<staged::Staged>> {
        match tx.engine().front_end::<Self>() {
            Some(registered) => registered.staged.read(tx, keys),
            // The default settings are shared among databases, and a cache must not be.
            None => staged::Cache::default().read(tx, keys),
        }
    }

    /// The settings that `engine` was opened with.
    pub(crate) fn of(engine: &Engine) -> &Self {
        static UNREGISTERED: LazyLock<TimeSeries> = LazyLock::new(TimeSeries::new);
        engine.front_end::<Self>().unwrap_or_else(|| &UNREGISTERED)
    }
}

impl FrontEnd for TimeSeries {
    fn name(&self) -> &'static str {
        NAME
    }

    fn explain(
        &self,
        _tx: &Transaction,
        key: &[u8],
        value: &[u8],
    ) -> trefoil_engine::Result<String> {
        layout::explain(key, value).map_err(Error::into_engine)
    }

    fn shown_name(
        &self,
        tx: &Transaction,
        _kind: &str,
        mut name: Vec<String>,
    ) -> trefoil_engine::Result<Vec<String>> {
        // Every name but an organization's own begins with its owner's id.
        if let [owner, _, ..] = &mut name[..] {
            *owner =
                Snapshot { tx: tx.clone() }.organization(owner).map_err(Error::into_engine)?.name;
        }
        // A dependent may belong to no database.
        name.retain(|part| !part.is_empty());
        Ok(name)
    }

    fn verify(&self, checker: &mut Checker, object: ObjectId) -> trefoil_engine::Result<()> {
        crate::verify::verify(checker, object).map_err(Error::into_engine)
    }

    fn expire(&self, tx: &Transaction, key: &[u8]) -> trefoil_engine::Result<Option<Timestamp>> {
        delete::expire_partition(&Snapshot { tx: tx.clone() }, key).map_err(Error::into_engine)
    }

    fn compact(&self, engine: &Engine) -> trefoil_engine::Result<()> {
        crate::Store::new(engine.scope()).pack().map_err(Error::into_engine)
    }

    fn jobs(&self) -> Vec<Box<dyn Job>> {
        let mut jobs: Vec<Box<dyn Job>> = vec![Box::new(FoldJob)];
        jobs.extend(self.dependents.iter().map(|it| it.job()));
        jobs
    }
}
