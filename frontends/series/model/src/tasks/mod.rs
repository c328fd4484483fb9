//! Recurring queries: Flux tasks and InfluxQL's continuous queries.
//!
//! A run is one transaction that holds both the query's output and the task's progress, so after a
//! crash each scheduled time has been run exactly once. Times missed while the database was closed
//! are made up, oldest first. A run that fails is recorded, and the task goes on to the next time.

mod author;
mod job;
mod schedule;

pub use author::Author;
pub(crate) use job::TaskJob;
pub use schedule::Schedule;
use serde::{Deserialize, Serialize};
use trefoil_engine::rights::{Caller, Right};
use trefoil_engine::{Engine, ObjectId, Timestamp, Transaction, catalog};

use crate::buckets::catalog_kind;
use crate::{Error, Id, Organization, Result, Snapshot, Store, TimeSeries};

const JOB: &str = "series tasks";
const RUNS_KEPT: usize = 10;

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

catalog_kind!(Task, "task", WriteTasks, |it| [it.name[0].as_str(), "tasks"]);

impl Task {
    /// An active task, to be given to [`Store::create_task`].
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
        if let Some(tx) = self.store.scope.transaction() {
            store.scope = store.scope.for_caller(look_up(tx, self.task.author())?);
        }
        Ok(Self {
            store,
            organization: self.organization.clone(),
            task: self.task.clone(),
            ..*self
        })
    }
}

impl Snapshot {
    /// Keeps a caller with limited rights from storing a script under another's name.
    fn sign(&self, task: &mut Task) {
        if let caller @ Some(_) = self.tx.caller() {
            task.set_author(Author::of(caller));
        }
    }

    /// The tasks of an organization in every language, oldest first.
    pub fn tasks(&self, owner: &Organization) -> Result<Vec<(Id, Task)>> {
        self.tasks_under(&[&owner.id.to_string()])
    }

    /// The task with this id.
    pub fn task(&self, id: Id) -> Result<Task> {
        Ok(self.entry::<Task>(id)?.definition.clone())
    }

    fn tasks_under(&self, prefix: &[&str]) -> Result<Vec<(Id, Task)>> {
        let objects = catalog::list::<Task>(&self.tx, prefix)?;
        let mut tasks: Vec<_> =
            objects.iter().map(|object| (Id(object.id), object.definition.clone())).collect();
        tasks.sort_by_key(|(id, _)| *id);
        Ok(tasks)
    }

    fn put_task(&self, id: Option<Id>, task: &Task) -> Result<Id> {
        if let Some((_, due)) = task.next_run() {
            self.tx.wake_on_commit(JOB, due);
        }
        let name = [&task.organization.to_string(), &task.language, &task.database, &task.name];
        Ok(Id(self.put_entry(id, &name.map(String::as_str), task.clone())?.id))
    }

    /// Runs the task for `scheduled_for`, and stores it with the record of that run.
    /// With `may_wait`, a run that lacked only the memory which others hold is an error, and is not recorded.
    fn run_task(
        &self,
        id: Id,
        task: Task,
        scheduled_for: i64,
        may_wait: bool,
    ) -> Result<RunRecord> {
        let place = [crate::FRONT_END, &task.organization.to_string()];
        self.tx.require(Right::WriteTasks, &place, format_args!("task {}", task.name))?;
        let engine = self.tx.engine();
        let runner = runner(engine, &task)
            .ok_or_else(|| Error::Invalid(format!("no runner for {}", task.language)))?;
        let organization = self.organization(&task.organization.to_string())?;
        let store = self.store().within(crate::QUERY_TIME_LIMIT);
        let run = TaskRun { store, organization, task, scheduled_for };
        let savepoint = self.tx.savepoint();
        let error = match runner(&run) {
            Err(error) if may_wait && error.is_busy() => return Err(error),
            outcome => outcome.err().map(|error| error.to_string()),
        };
        let mut task = run.task;
        match &error {
            None => task.last_success = task.last_success.max(Some(scheduled_for)),
            Some(error) => {
                self.tx.rollback_to(savepoint);
                tracing::warn!(task = task.name, error, "a task failed");
            }
        }
        let number = task.runs.last().map_or(1, |last| last.number + 1);
        let record = RunRecord {
            number,
            scheduled_for,
            started_at: self.now(),
            finished_at: engine.now().nanos(),
            error,
        };
        task.runs.push(record.clone());
        task.runs.drain(..task.runs.len().saturating_sub(RUNS_KEPT));
        self.put_task(Some(id), &task).map(|_| record)
    }
}

fn runner(engine: &Engine, task: &Task) -> Option<TaskRunner> {
    TimeSeries::of(engine)
        .languages
        .iter()
        .find(|(language, _)| *language == task.language)
        .map(|(_, runner)| *runner)
}

impl Store {
    /// Stores a task. It first runs for the next scheduled time.
    pub fn create_task(&self, task: &Task) -> Result<Id> {
        self.statement(|snapshot| {
            let now = snapshot.now();
            let mut task = Task { created_at: now, completed_through: now, ..task.clone() };
            snapshot.sign(&mut task);
            snapshot.put_task(None, &task)
        })
    }

    /// Changes a task. One that is switched on again does not make up the times that it was off.
    /// A `change` that stores a caller's script must [set the author](Task::set_author).
    pub fn update_task(&self, id: Id, change: impl Fn(&mut Task)) -> Result<Task> {
        self.statement(|snapshot| {
            let mut task = snapshot.task(id)?;
            if !task.active {
                task.completed_through = snapshot.now();
            }
            let author = task.author();
            change(&mut task);
            if task.author() != author {
                snapshot.sign(&mut task);
            }
            snapshot.put_task(Some(id), &task).map(|_| task)
        })
    }

    /// Gives this author to the tasks whose own is [unrecorded](Author::Unrecorded).
    pub fn record_authors(&self, author: Author) -> Result<()> {
        self.statement(|snapshot| {
            for (id, mut task) in snapshot.tasks_under(&[])? {
                if task.author() == Author::Unrecorded {
                    task.set_author(author);
                    snapshot.sign(&mut task);
                    snapshot.put_task(Some(id), &task)?;
                }
            }
            Ok(())
        })
    }

    /// Runs a task now, as if for the time `scheduled_for`. Its schedule is unaffected.
    pub fn run_task(&self, id: Id, scheduled_for: i64) -> Result<RunRecord> {
        self.statement(|snapshot| snapshot.run_task(id, snapshot.task(id)?, scheduled_for, true))
    }

    /// Drops a task.
    pub fn drop_task(&self, id: Id) -> Result<()> {
        self.statement(|snapshot| snapshot.remove_entry::<Task>(id))
    }
}
