//! `/api/v2/tasks`: Flux scripts on a schedule, and their latest runs.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trefoil_session::Session;
use trefoil_session::access::Right;
use trefoil_session::series::FLUX;
use trefoil_session::series::flux::TaskOptions;
use trefoil_session::series::model::{self, Id, Organization};
use trefoil_session::series::tasks::{RunRecord, Task};

use super::time_json;
use crate::error::Result;
use crate::request::Request;

#[derive(Deserialize)]
struct Body {
    org: Option<String>,
    #[serde(rename = "orgID")]
    org_id: Option<String>,
    flux: Option<String>,
    status: Option<Status>,
    description: Option<String>,
    name: Option<String>,
    every: Option<String>,
    cron: Option<String>,
    offset: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ManualRun {
    scheduled_for: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Active,
    Inactive,
}

fn find(session: &Session, id: Id) -> Result<(Organization, Task)> {
    let snapshot = session.series().snapshot()?;
    let task = Some(session.tasks().get(id)?).filter(|task| task.language == FLUX);
    let task = task.ok_or(model::Error::NotFound { kind: "task", name: id.to_string() })?;
    Ok((snapshot.organization(&task.organization.to_string())?, task))
}

/// As in InfluxDB, the permission to write tasks does not let one read them.
fn check_may_read(session: &Session, organization: &Organization) -> Result<()> {
    let place = [model::FRONT_END, &organization.id.to_string()];
    let what = format_args!("organization {}", organization.name);
    Ok(session.scope().require(Right::ReadTasks, &place, what)?)
}

fn read(session: &Session, id: Id) -> Result<Task> {
    let (organization, task) = find(session, id)?;
    check_may_read(session, &organization).map(|()| task)
}

fn render(session: &Session, id: Id) -> Result<Json> {
    let (organization, task) = find(session, id)?;
    let options = TaskOptions::of(&session.series(), &organization, &task.text).ok();
    let last_run = task.runs.last();
    let mut json = json!({
        "id": id.to_string(),
        "orgID": organization.id.to_string(),
        "org": organization.name,
        "name": task.name,
        "description": task.description,
        "status": if task.active { "active" } else { "inactive" },
        "flux": task.text,
        "every": options.as_ref().map(|options| &options.every),
        "cron": options.as_ref().map(|options| &options.cron),
        "offset": options.as_ref().map(|options| &options.offset),
        "createdAt": time_json(task.created_at),
        "latestCompleted": time_json(task.completed_through),
        "lastRunStatus": last_run.map(status),
        "lastRunError": last_run.map(|run| &run.error),
        "labels": [],
        "links": {"self": format!("/api/v2/tasks/{id}"), "runs": format!("/api/v2/tasks/{id}/runs")},
    });
    json.as_object_mut()
        .into_iter()
        .for_each(|members| members.retain(|_, value| !value.is_null()));
    Ok(json)
}

pub(super) fn list(request: &Request) -> Result<Json> {
    let snapshot = request.session.series().snapshot()?;
    let organizations = match request.named_organization() {
        Some(_) => vec![request.session.organization()?],
        None => snapshot.organizations()?,
    };
    let mut items = Vec::new();
    for organization in organizations {
        if check_may_read(&request.session, &organization).is_err() {
            continue;
        }
        for (id, _) in request
            .session
            .tasks()
            .list(&organization)?
            .into_iter()
            .filter(|(_, task)| task.language == FLUX)
        {
            items.push(render(&request.session, id)?);
        }
    }
    super::filter(request, &mut items, &[("name", "name"), ("status", "status")]);
    super::listing(request, "tasks", items, 100)
}

pub(super) fn get(request: &Request, id: Id) -> Result<Json> {
    read(&request.session, id)?;
    render(&request.session, id)
}

pub(super) fn create(request: &Request) -> Result<Json> {
    let body: Body = request.json()?;
    let session = request.session.in_organization(body.org_id.as_deref().or(body.org.as_deref()));
    let (organization, script) = (session.organization()?, body.flux.unwrap_or_default());
    let options = TaskOptions::of(&session.series(), &organization, &script)?;
    let mut task = Task::new(&organization, FLUX, &options.name, &script, options.schedule);
    (task.active, task.description) =
        (body.status != Some(Status::Inactive), body.description.unwrap_or_default());
    task.set_author(session.author());
    render(&session, session.tasks().create(&task)?)
}

impl Body {
    /// Whether the sender vouches for the script, and so becomes its author. Clients send the old script
    /// back along with any other change, which must not lend it their rights or tie it to their token.
    fn stores_script(&self, old: &Task, options: &TaskOptions) -> bool {
        let keeps =
            |given: &Option<String>, old: Option<&String>| given.is_none() || given.as_ref() == old;
        let keeps_the_rest = keeps(&self.description, Some(&old.description))
            && keeps(&self.name, Some(&old.name))
            && keeps(&self.every, options.every.as_ref())
            && keeps(&self.cron, options.cron.as_ref())
            && keeps(&self.offset, options.offset.as_ref())
            && self.status.is_none_or(|status| (status == Status::Active) == old.active);
        self.flux.as_ref().is_some_and(|script| *script != old.text || keeps_the_rest)
    }
}

/// The script is the truth about the name and schedule, so changing those rewrites its `option task`.
pub(super) fn update(request: &Request, id: Id) -> Result<Json> {
    let body: Body = request.json()?;
    request.session.atomically(|session| {
        let (store, (organization, old)) = (session.series(), find(session, id)?);
        let mut script = body.flux.clone().unwrap_or_else(|| old.text.clone());
        let mut options = TaskOptions::of(&store, &organization, &script)?;
        let stores_script = body.stores_script(&old, &options);
        let (every, cron) = match (&body.every, &body.cron) {
            (None, None) => (&options.every, &options.cron),
            given => given,
        };
        let (name, offset) = (
            body.name.as_ref().unwrap_or(&options.name),
            body.offset.as_ref().or(options.offset.as_ref()),
        );
        if (name, every, cron, offset)
            != (&options.name, &options.every, &options.cron, options.offset.as_ref())
        {
            script = TaskOptions::rewrite(
                &script,
                name,
                every.as_deref(),
                cron.as_deref(),
                offset.map(String::as_str),
            )?;
            options = TaskOptions::of(&store, &organization, &script)?;
        }
        session.tasks().update(id, |task| {
            if stores_script {
                task.set_author(session.author());
            }
            (task.name, task.text, task.schedule) =
                (options.name.clone(), script.clone(), options.schedule.clone());
            task.active = body.status.map_or(task.active, |status| status == Status::Active);
            body.description
                .iter()
                .for_each(|description| task.description.clone_from(description));
        })?;
        render(session, id)
    })
}

fn status(run: &RunRecord) -> &'static str {
    if run.error.is_some() { "failed" } else { "success" }
}

fn log_event(run: &RunRecord) -> Json {
    let message = run.error.as_deref().unwrap_or("Completed(success)");
    json!({"runID": format!("{:016x}", run.number), "time": time_json(run.finished_at), "message": message})
}

fn render_run(task: Id, run: &RunRecord) -> Json {
    json!({
        "id": format!("{:016x}", run.number),
        "taskID": task.to_string(),
        "status": status(run),
        "scheduledFor": time_json(run.scheduled_for),
        "startedAt": time_json(run.started_at),
        "finishedAt": time_json(run.finished_at),
        "log": [log_event(run)],
    })
}

pub(super) fn runs(request: &Request, id: Id) -> Result<Json> {
    let bound = |name| request.parameter(name).map(super::parse_time).transpose();
    let (after, before) = (bound("afterTime")?, bound("beforeTime")?);
    let mut runs = read(&request.session, id)?.runs;
    runs.retain(|run| {
        after.is_none_or(|after| run.scheduled_for > after)
            && before.is_none_or(|before| run.scheduled_for < before)
    });
    let runs = runs.iter().map(|run| render_run(id, run)).collect();
    Ok(json!({"runs": super::page(request, runs, 100)?.0}))
}

fn find_run(task: Task, run_id: &str) -> Result<RunRecord> {
    let found = task.runs.into_iter().find(|run| format!("{:016x}", run.number) == run_id);
    Ok(found.ok_or(model::Error::NotFound { kind: "run", name: run_id.into() })?)
}

pub(super) fn run(request: &Request, id: Id, run_id: &str) -> Result<Json> {
    Ok(render_run(id, &find_run(read(&request.session, id)?, run_id)?))
}

/// Runs the task again for the time of one of its runs.
pub(super) fn retry(request: &Request, id: Id, run_id: &str) -> Result<Json> {
    let earlier = find_run(find(&request.session, id)?.1, run_id)?;
    Ok(render_run(id, &request.session.tasks().run(id, earlier.scheduled_for)?))
}

pub(super) fn logs(request: &Request, id: Id) -> Result<Json> {
    Ok(json!({"events": read(&request.session, id)?.runs.iter().map(log_event).collect::<Json>()}))
}

pub(super) fn run_now(request: &Request, id: Id) -> Result<Json> {
    let body = if request.body.is_empty() { ManualRun::default() } else { request.json()? };
    let store = request.session.series();
    let time = body
        .scheduled_for
        .as_deref()
        .map(super::parse_time)
        .transpose()?
        .unwrap_or(store.snapshot()?.now());
    find(&request.session, id)?;
    Ok(render_run(id, &request.session.tasks().run(id, time)?))
}
