//! Scripts that run on a schedule, which they declare as `option task = {name: ..., every: ...}`.

use trefoil_series::{Organization, QUERY_TIME_LIMIT, Store};
use trefoil_tasks::{Schedule, TaskRun};

use crate::error::{bail, invalid};
use crate::runtime::{Context, Frame, FromValue, Name, Record, Value};
use crate::syntax::{self, Statement};
use crate::time::Duration;
use crate::{Cause, Options, Result, script};

/// What a script's `option task` says.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TaskOptions {
    /// The task's name.
    pub name: String,
    /// When it runs.
    pub schedule: Schedule,
    /// `every`, as Flux prints it.
    pub every: Option<String>,
    /// `cron`.
    pub cron: Option<String>,
    /// `offset`, as Flux prints it.
    pub offset: Option<String>,
}

impl TaskOptions {
    /// Checks the syntax of the whole script, and runs it as far as its `option task`.
    pub fn of(store: &Store, organization: &Organization, script: &str) -> Result<Self> {
        let mut memory = store.request().reservation();
        let statements = syntax::parse(&[script], &mut memory)?;
        let store = store.within(QUERY_TIME_LIMIT);
        let context = Context::new(&store, organization, &Options::default())?;
        let mut frame = Frame::top(&context);
        for statement in &statements {
            script::execute(&context, &mut frame, statement)?;
            if let Statement::Option(name, expr) = statement
                && **name == *"task"
            {
                let option = frame.locals.pop().unwrap_or(Value::Null);
                return Self::read(option).map_err(|error| error.at(expr.position));
            }
        }
        bail!("a task needs `option task = {{name: \"...\", every: 1h}}`")
    }

    fn read(option: Value) -> Result<Self> {
        let option = Record::convert(option)?;
        let member = |name| option.get(name).cloned().unwrap_or(Value::Null);
        let name = Option::<Name>::convert(member("name"))?
            .ok_or_else(|| invalid!("a task needs a name"))?;
        let every = Option::<Duration>::convert(member("every"))?;
        let offset = Option::<Duration>::convert(member("offset"))?;
        let cron = Option::<Name>::convert(member("cron"))?;
        let schedule = match (every, &cron) {
            (Some(Duration { months: 0, nanoseconds }), None) => Schedule::every(nanoseconds, 0)?,
            (Some(_), None) => bail!("a task cannot run every so many months; use cron"),
            (None, Some(cron)) => Schedule::cron(cron)?,
            _ => bail!("a task needs exactly one of every and cron"),
        };
        Ok(Self {
            name: name.to_string(),
            schedule: schedule.delayed(offset.unwrap_or_default().approximate()),
            every: every.map(|every| every.to_string()),
            cron: cron.map(|cron| cron.to_string()),
            offset: offset.map(|offset| offset.to_string()),
        })
    }

    /// `script` with its `option task` replaced by, or else preceded by, one with these members.
    /// `every` and `offset` are durations; `None` leaves the member out.
    pub fn rewrite(
        script: &str,
        name: &str,
        every: Option<&str>,
        cron: Option<&str>,
        offset: Option<&str>,
    ) -> Result<String> {
        let mut members = vec![format!("name: {}", syntax::quote(name))];
        members.extend(cron.map(|cron| format!("cron: {}", syntax::quote(cron))));
        for (member, text) in [("every", every), ("offset", offset)] {
            if let Some(text) = text {
                members.push(format!("{member}: {}", text.parse::<Duration>()?));
            }
        }
        let place = syntax::find_option(script, "task")?.unwrap_or(0..0);
        let separator = if place.is_empty() { "\n\n" } else { "" };
        let (before, after) = (&script[..place.start], &script[place.end..]);
        Ok(format!("{before}option task = {{{}}}{separator}{after}", members.join(", ")))
    }
}

/// Runs a Flux task once, with `now()` set to the time it was scheduled for.
pub fn run_task(run: &TaskRun) -> trefoil_series::Result<()> {
    let mut options = Options::default().now(run.scheduled_for);
    options.last_success = run.task.last_success;
    let outcome =
        crate::run(&run.store, &run.organization, &run.task.text, &options, &mut |_| Ok(()));
    outcome.map_err(|error| match error.cause() {
        Cause::Series(cause) if cause.is_busy() => cause.clone(),
        _ => trefoil_series::Error::Invalid(error.to_string()),
    })
}
