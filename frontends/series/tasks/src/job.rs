//! Runs each task when it is due.
//!
//! Tasks wait out a leap of the clock. If they have run by one that is then taken back, they go back too.
//!
//! A script whose author is unrecorded has the least rights that it could have, until a server says which. A run that
//! fails meanwhile may only have lacked the others, so it does not count, and is made up then.

use std::collections::HashSet;
use std::time::Duration;

use trefoil_engine::{Engine, Job, Next, Setback, Timestamp, catalog};
use trefoil_series::{Error, Id, Result, Snapshot, Store};

use crate::store::{list_under, put, run, runner};
use crate::{Author, Task};

pub(crate) const JOB: &str = "series tasks";
/// A task that is less far ahead of the clock simply waits for it.
const LONGEST_LEAD: Duration = Duration::from_secs(60);
/// A run that finds the memory taken is tried again this often, so many times, before it counts as failed.
const RETRY_EVERY: Duration = Duration::from_secs(5);
const MOST_RETRIES: u32 = 60;

#[derive(Default)]
pub(crate) struct TaskJob {
    /// The tasks that wait for their author to be recorded.
    waiting: HashSet<Id>,
    /// The attempts in a row that found the memory taken, and when the next is due.
    retries: u32,
    retry_at: Option<Timestamp>,
}

impl Job for TaskJob {
    fn name(&self) -> &'static str {
        JOB
    }

    fn run(&mut self, engine: &Engine) -> trefoil_engine::Result<Next> {
        let later = engine.now().plus(RETRY_EVERY);
        if let Some(due) = self.retry_at.filter(|due| engine.now() < *due && *due <= later) {
            return Ok(Next::At(due));
        }
        match run_earliest(engine, &mut self.waiting, self.retries < MOST_RETRIES) {
            Err(error) if error.is_busy() => {
                (self.retries, self.retry_at) = (self.retries.saturating_add(1), Some(later));
                Ok(Next::At(later))
            }
            outcome => {
                (self.retries, self.retry_at) = (0, None);
                outcome.map_err(Error::into_engine)
            }
        }
    }
}

fn run_earliest(engine: &Engine, waiting: &mut HashSet<Id>, may_wait: bool) -> Result<Next> {
    let store = Store::new(engine.scope());
    let tasks = list_under(&store.snapshot()?, &[])?;
    let wait = engine.clock_unsteady_for();
    if !wait.is_zero() {
        return Ok(Next::At(engine.now().plus(wait)));
    }
    if let Some((id, _)) = tasks.iter().find(|(_, task)| is_ahead(task, engine.now())) {
        return store.statement(|snapshot| set_back(snapshot, *id)).map(|()| Next::Now);
    }
    let runnable = tasks.iter().filter(|(id, task)| {
        runner(engine, task).is_some() && !(lacks_author(task) && waiting.contains(id))
    });
    let Some((due, id)) = runnable.filter_map(|(id, task)| Some((task.next_run()?.1, *id))).min()
    else {
        return Ok(Next::WhenWoken);
    };
    if due > engine.now() {
        return Ok(Next::At(due));
    }
    store.keep_up()?;
    if store.statement(|snapshot| run_if_due(snapshot, id, may_wait))? == Turn::AwaitsAuthor {
        tracing::warn!(%id, "a task of an earlier release failed, and waits until the database is served");
        waiting.insert(id);
    }
    Ok(Next::Now)
}

#[derive(PartialEq)]
enum Turn {
    Over,
    AwaitsAuthor,
}

fn run_if_due(snapshot: &Snapshot, id: Id, may_wait: bool) -> Result<Turn> {
    let tx = snapshot.transaction();
    // It may have been changed or dropped since the listing.
    let Some(object) = catalog::get_by_id::<Task>(tx, id.0)? else { return Ok(Turn::Over) };
    let task = &object.definition;
    let Some((time, due)) = task.next_run() else { return Ok(Turn::Over) };
    if due > tx.now() || !tx.engine().clock_unsteady_for().is_zero() {
        return Ok(Turn::Over);
    }
    let before = tx.savepoint();
    let run = run(snapshot, id, Task { completed_through: time, ..task.clone() }, time, may_wait)?;
    if run.error.is_some() && lacks_author(task) {
        tx.rollback_to(before);
        return Ok(Turn::AwaitsAuthor);
    }
    Ok(Turn::Over)
}

/// A continuous query reaches only series, which an unrecorded author always may.
fn lacks_author(task: &Task) -> bool {
    task.author() == Author::Unrecorded && task.database.is_empty()
}

fn is_ahead(task: &Task, now: Timestamp) -> bool {
    // With a negative offset it rightly runs for times that are still to come.
    let reached = task.completed_through.saturating_add(task.schedule.delay().min(0));
    reached > now.plus(LONGEST_LEAD).nanos()
}

/// What it did while the clock was wrong saw the wrong data, so those times are run again.
fn set_back(snapshot: &Snapshot, id: Id) -> Result<()> {
    let (tx, now) = (snapshot.transaction(), snapshot.transaction().now());
    let Some(object) = catalog::get_by_id::<Task>(tx, id.0)? else { return Ok(()) };
    let mut task = object.definition.clone();
    if !is_ahead(&task, now) {
        return Ok(());
    }
    tracing::warn!(task = task.name, "a task had run ahead of the clock, and is set back");
    task.completed_through = tx.setback().map_or(now, Setback::wrong_since).min(now).nanos();
    task.created_at = task.created_at.min(task.completed_through);
    task.last_success = task.last_success.filter(|time| *time <= task.completed_through);
    put(snapshot, Some(id), &task).map(drop)
}
