//! Recurring queries: Flux tasks and InfluxQL's continuous queries.
//!
//! A run is one transaction that holds both the query's output and the task's progress, so after a
//! crash each scheduled time has been run exactly once. Times missed while the database was closed
//! are made up, oldest first. A run that fails is recorded, and the task goes on to the next time.

mod author;
mod job;
mod schedule;
mod store;
#[cfg(test)]
mod tests;

pub use author::Author;
pub use schedule::Schedule;
use serde::{Deserialize, Serialize};
pub use store::{Tasks, register};
use trefoil_engine::catalog::{Definition, Object};
use trefoil_engine::rights::{Caller, Right};
use trefoil_engine::{ObjectId, Timestamp, Transaction};
use trefoil_series::{Id, Organization, Result, Store};

/// Runs a task of one language. It must write only through the run's store.
pub type TaskRunner = fn(&TaskRun) -> Result<()>;

/// A recurring query, and how far it has got.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Unique within its organization, language and database.
    pub name: String,
    /// The name that its runner is registered under.
    pub language: String,
    /// The database of a continuous query, with which it is dropped; otherwise empty.
    pub database: String,
    /// The query.
    pub text: String,
    /// When it runs.
    pub schedule: Schedule,
    /// What it is for.
    pub description: String,
    /// Whether it runs at all.
    pub active: bool,
    /// Its organization's id.
    pub organization: Id,
    /// When it was made.
    pub created_at: i64,
    /// It next runs for the first scheduled time after this one.
    pub completed_through: i64,
    /// The scheduled time of its latest run that succeeded.
    pub last_success: Option<i64>,
    /// Its latest ten runs, oldest first.
    pub runs: Vec<RunRecord>,
    /// Its author, if that is an account.
    #[serde(default, rename = "author")]
    account: Option<ObjectId>,
    /// Its author otherwise.
    #[serde(default)]
    stored_by: Author,
}

impl Definition for Task {
    const FRONT_END: &'static str = trefoil_series::FRONT_END;
    const KIND: &'static str = "task";
    const TO_CHANGE: Right = Right::WriteTasks;
    type Index = ();

    fn place(object: &Object<Self>) -> Vec<String> {
        vec![object.name[0].clone(), "tasks".into()]
    }
}

impl Task {
    /// An active task, to be given to [`Tasks::create`].
    pub fn new(
        owner: &Organization,
        language: &str,
        name: &str,
        text: &str,
        schedule: Schedule,
    ) -> Self {
        Self {
            name: name.into(),
            language: language.into(),
            database: String::new(),
            text: text.into(),
            schedule,
            description: String::new(),
            active: true,
            organization: owner.id,
            created_at: 0,
            completed_through: 0,
            last_success: None,
            runs: Vec::new(),
            account: None,
            stored_by: Author::Owner,
        }
    }

    /// Whoever last stored its script.
    pub fn author(&self) -> Author {
        self.account.map_or(self.stored_by, Author::Account)
    }

    /// Changes its author. A caller with limited rights who stores that change becomes the author instead.
    pub fn set_author(&mut self, author: Author) {
        self.account = if let Author::Account(id) = author { Some(id) } else { None };
        self.stored_by = author;
    }

    /// The next scheduled time, and when to run for it.
    fn next_run(&self) -> Option<(i64, Timestamp)> {
        let time = self.schedule.next_after(self.completed_through).filter(|_| self.active)?;
        Some((
            time,
            Timestamp::from_micros(time.saturating_add(self.schedule.delay()).div_euclid(1000)),
        ))
    }
}

/// How one run went.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// Counts the task's runs, from 1.
    pub number: u64,
    /// The time that it ran for.
    pub scheduled_for: i64,
    /// When it began.
    pub started_at: i64,
    /// When it ended.
    pub finished_at: i64,
    /// Why it failed, if it did.
    pub error: Option<String>,
}

/// What a [`TaskRunner`] is given.
#[non_exhaustive]
pub struct TaskRun {
    /// The store inside the run's transaction.
    pub store: Store,
    /// The task's organization.
    pub organization: Organization,
    /// The task.
    pub task: Task,
    /// The time to run for.
    pub scheduled_for: i64,
}

impl TaskRun {
    /// The same run with the rights of the task's author, which `look_up` gives as they are now.
    pub fn as_author<E>(
        &self,
        look_up: impl FnOnce(&Transaction, Author) -> Result<Option<std::sync::Arc<Caller>>, E>,
    ) -> Result<Self, E> {
        let mut store = self.store.clone();
        if let Some(tx) = self.store.scope().transaction() {
            store = Store::new(store.scope().clone().for_caller(look_up(tx, self.task.author())?));
        }
        Ok(Self {
            store,
            organization: self.organization.clone(),
            task: self.task.clone(),
            ..*self
        })
    }
}
