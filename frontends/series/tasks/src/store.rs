//! Tasks as entries of the catalog, and one run of one.

use trefoil_engine::rights::Right;
use trefoil_engine::{Engine, Job, ObjectId, Options, Transaction, catalog};
use trefoil_series::{
    Dependents, Error, FRONT_END, Id, Organization, QUERY_TIME_LIMIT, Result, Snapshot, Store,
    TimeSeries,
};

use crate::job::{JOB, TaskJob};
use crate::{Author, RunRecord, Task, TaskRun, TaskRunner};

const RUNS_KEPT: usize = 10;

/// Registers the series model with its tasks, and how to run those of each language. Others wait untouched.
pub fn register(
    options: Options,
    model: TimeSeries,
    runners: &[(&'static str, TaskRunner)],
) -> Options {
    options.front_end(model.dependents(Entries)).service(Runners(runners.to_vec()))
}

struct Runners(Vec<(&'static str, TaskRunner)>);

pub(crate) fn runner(engine: &Engine, task: &Task) -> Option<TaskRunner> {
    let Runners(runners) = engine.service()?;
    runners.iter().find(|(language, _)| *language == task.language).map(|(_, runner)| *runner)
}

struct Entries;

impl Dependents for Entries {
    fn remove(
        &self,
        snapshot: &Snapshot,
        owner: &Organization,
        database: Option<&str>,
    ) -> Result<()> {
        let mut tasks = list_under(snapshot, &[&owner.id.to_string()])?;
        // A Flux task's database is empty, and it does not go with a database of that name.
        tasks.retain(|(_, task)| {
            database.is_none_or(|name| task.database == name && !name.is_empty())
        });
        tasks.into_iter().try_for_each(|(id, _)| snapshot.remove_entry::<Task>(id))
    }

    fn verify(&self, tx: &Transaction, id: ObjectId) -> trefoil_engine::Result<()> {
        catalog::get_by_id::<Task>(tx, id).map(drop)
    }

    fn job(&self) -> Box<dyn Job> {
        Box::<TaskJob>::default()
    }
}

/// The tasks of a store. Each call is atomic.
pub struct Tasks(Store);

impl Tasks {
    /// Those of `store`, in its scope and with its rights.
    pub fn of(store: &Store) -> Self {
        Self(store.clone())
    }

    /// The tasks of an organization in every language, oldest first.
    pub fn list(&self, owner: &Organization) -> Result<Vec<(Id, Task)>> {
        list_under(&self.0.snapshot()?, &[&owner.id.to_string()])
    }

    /// The task with this id.
    pub fn get(&self, id: Id) -> Result<Task> {
        get(&self.0.snapshot()?, id)
    }

    /// Stores a task. It first runs for the next scheduled time.
    pub fn create(&self, task: &Task) -> Result<Id> {
        self.0.statement(|snapshot| {
            let now = snapshot.now();
            let mut task = Task { created_at: now, completed_through: now, ..task.clone() };
            sign(snapshot, &mut task);
            put(snapshot, None, &task)
        })
    }

    /// Changes a task. One that is switched on again does not make up the times that it was off.
    /// A `change` that stores a caller's script must [set the author](Task::set_author).
    pub fn update(&self, id: Id, change: impl Fn(&mut Task)) -> Result<Task> {
        self.0.statement(|snapshot| {
            let mut task = get(snapshot, id)?;
            if !task.active {
                task.completed_through = snapshot.now();
            }
            let author = task.author();
            change(&mut task);
            if task.author() != author {
                sign(snapshot, &mut task);
            }
            put(snapshot, Some(id), &task).map(|_| task)
        })
    }

    /// Gives this author to the tasks whose own is [unrecorded](Author::Unrecorded).
    pub fn record_authors(&self, author: Author) -> Result<()> {
        self.0.statement(|snapshot| {
            for (id, mut task) in list_under(snapshot, &[])? {
                if task.author() == Author::Unrecorded {
                    task.set_author(author);
                    sign(snapshot, &mut task);
                    put(snapshot, Some(id), &task)?;
                }
            }
            Ok(())
        })
    }

    /// Runs a task now, as if for the time `scheduled_for`. Its schedule is unaffected.
    pub fn run(&self, id: Id, scheduled_for: i64) -> Result<RunRecord> {
        self.0.statement(|snapshot| run(snapshot, id, get(snapshot, id)?, scheduled_for, true))
    }

    /// Drops a task.
    pub fn remove(&self, id: Id) -> Result<()> {
        self.0.statement(|snapshot| snapshot.remove_entry::<Task>(id))
    }
}

/// Keeps a caller with limited rights from storing a script under another's name.
fn sign(snapshot: &Snapshot, task: &mut Task) {
    if let caller @ Some(_) = snapshot.transaction().caller() {
        task.set_author(Author::of(caller));
    }
}

fn get(snapshot: &Snapshot, id: Id) -> Result<Task> {
    Ok(snapshot.entry::<Task>(id)?.definition.clone())
}

pub(crate) fn list_under(snapshot: &Snapshot, prefix: &[&str]) -> Result<Vec<(Id, Task)>> {
    let objects = catalog::list::<Task>(snapshot.transaction(), prefix)?;
    let mut tasks: Vec<_> =
        objects.iter().map(|object| (Id(object.id), object.definition.clone())).collect();
    tasks.sort_by_key(|(id, _)| *id);
    Ok(tasks)
}

pub(crate) fn put(snapshot: &Snapshot, id: Option<Id>, task: &Task) -> Result<Id> {
    if let Some((_, due)) = task.next_run() {
        snapshot.transaction().wake_on_commit(JOB, due);
    }
    let name = [&task.organization.to_string(), &task.language, &task.database, &task.name];
    Ok(Id(snapshot.put_entry(id, &name.map(String::as_str), task.clone())?.id))
}

/// Runs the task for `scheduled_for`, and stores it with the record of that run.
/// With `may_wait`, a run that lacked only the memory which others hold is an error, and is not recorded.
pub(crate) fn run(
    snapshot: &Snapshot,
    id: Id,
    task: Task,
    scheduled_for: i64,
    may_wait: bool,
) -> Result<RunRecord> {
    let place = [FRONT_END, &task.organization.to_string()];
    snapshot.transaction().require(
        Right::WriteTasks,
        &place,
        format_args!("task {}", task.name),
    )?;
    let engine = snapshot.transaction().engine();
    let runner = runner(engine, &task)
        .ok_or_else(|| Error::Invalid(format!("no runner for {}", task.language)))?;
    let organization = snapshot.organization(&task.organization.to_string())?;
    let store = snapshot.store().within(QUERY_TIME_LIMIT);
    let run = TaskRun { store, organization, task, scheduled_for };
    let savepoint = snapshot.transaction().savepoint();
    let error = match runner(&run) {
        Err(error) if may_wait && error.is_busy() => return Err(error),
        outcome => outcome.err().map(|error| error.to_string()),
    };
    let mut task = run.task;
    match &error {
        None => task.last_success = task.last_success.max(Some(scheduled_for)),
        Some(error) => {
            snapshot.transaction().rollback_to(savepoint);
            tracing::warn!(task = task.name, error, "a task failed");
        }
    }
    let number = task.runs.last().map_or(1, |last| last.number + 1);
    let record = RunRecord {
        number,
        scheduled_for,
        started_at: snapshot.now(),
        finished_at: engine.now().nanos(),
        error,
    };
    task.runs.push(record.clone());
    task.runs.drain(..task.runs.len().saturating_sub(RUNS_KEPT));
    put(snapshot, Some(id), &task).map(|_| record)
}
