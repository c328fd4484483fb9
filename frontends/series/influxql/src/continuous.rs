//! Continuous queries: a `SELECT ... INTO` that runs as a task, so its output
//! commits together with its progress.

use trefoil_series::time::Windows;
use trefoil_series::{Id, TimeRange};
use trefoil_tasks::{Schedule, Task, TaskRun, Tasks};

use crate::error::require;
use crate::select::{Plan, write_into};
use crate::syntax::{Change, Command, ContinuousQuery, Measurement, Parameters, Statement, parse};
use crate::{Context, Error, Result};

/// The name to register [`run_continuous_query`] under.
pub const LANGUAGE: &str = "influxql";

/// Recomputes the windows that a continuous query covers at the time of `run`.
pub fn run_continuous_query(run: &TaskRun) -> trefoil_series::Result<()> {
    let context = Context::new(run.store.clone(), run.organization.clone());
    let outcome =
        parse(&run.task.text, &Parameters::new()).and_then(|statements| match &statements[..] {
            [Statement(Command::Manage(Change::CreateContinuousQuery(query)))] => {
                let context = query.context(&context);
                let (target, windows) = query.check(&context)?;
                write_into(
                    &context,
                    &query.select,
                    target,
                    query.covered(&windows, run.scheduled_for),
                )
            }
            _ => Err(Error::invalid("the task is not a continuous query")),
        });
    outcome.map(drop).map_err(|error| match error {
        Error::Series(cause) => cause,
        other => trefoil_series::Error::Invalid(other.to_string()),
    })
}

pub(crate) fn of_database(context: &Context, database: &str) -> Result<Vec<(Id, Task)>> {
    let mut tasks = Tasks::of(&context.store).list(&context.organization)?;
    tasks.retain(|(_, task)| task.language == LANGUAGE && task.database == database);
    Ok(tasks)
}

pub(crate) fn create(context: &Context, query: &ContinuousQuery) -> Result<()> {
    // The text is parsed again for each run, when there are no parameters.
    parse(&query.text, &Parameters::new())?;
    let (_, windows) = query.check(&query.context(context))?;
    if let Some((_, existing)) =
        of_database(context, &query.database)?.iter().find(|(_, task)| task.name == query.name)
    {
        require!(
            existing.text.eq_ignore_ascii_case(&query.text),
            "continuous query already exists"
        );
        return Ok(());
    }
    let schedule =
        Schedule::at_ends_of(&Windows { width: query.every.unwrap_or(windows.width), ..windows })?;
    let mut task = Task::new(&context.organization, LANGUAGE, &query.name, &query.text, schedule);
    task.database.clone_from(&query.database);
    Ok(Tasks::of(&context.store).create(&task).map(drop)?)
}

pub(crate) fn remove(context: &Context, database: &str, name: &str) -> Result<()> {
    context.store.snapshot()?.policies(&context.organization, database)?;
    let mut named =
        of_database(context, database)?.into_iter().filter(|(_, task)| task.name == name);
    Ok(named.try_for_each(|(id, _)| Tasks::of(&context.store).remove(id))?)
}

impl ContinuousQuery {
    fn context(&self, caller: &Context) -> Context {
        caller.clone().defaults(Some(&self.database), None)
    }

    fn check(&self, context: &Context) -> Result<(&Measurement, Windows)> {
        let target = self
            .select
            .into
            .as_ref()
            .ok_or_else(|| Error::invalid("a continuous query needs INTO"))?;
        context.bucket(
            &context.store.snapshot()?,
            target.database.as_deref(),
            target.policy.as_deref(),
        )?;
        let windows = Plan::new(context, &self.select, TimeRange::ALL)?.windows;
        let windows =
            windows.ok_or_else(|| Error::invalid("a continuous query needs GROUP BY time(...)"))?;
        let least = self.every.unwrap_or(0).max(windows.width);
        require!(
            self.covering.is_none_or(|covering| covering >= least),
            "FOR duration must be >= GROUP BY time duration and EVERY duration"
        );
        Ok((target, windows))
    }

    /// The whole windows in the `FOR` duration before `now`. A query that runs more often than its
    /// windows close also covers the one that is open.
    fn covered(&self, windows: &Windows, now: i64) -> TimeRange {
        let every = self.every.unwrap_or(windows.width);
        let covering = self.covering.unwrap_or(every.max(windows.width));
        let start_of = |shift: i64| windows.around(now.saturating_add(shift)).start;
        TimeRange::new(
            start_of(windows.width - covering - 1),
            start_of(windows.width - every.min(windows.width)),
        )
    }
}
