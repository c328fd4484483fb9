//! `/api/v2/authorizations`: the stored tokens, with their rights as InfluxDB's permissions.
//!
//! | Permission | Right |
//! |---|---|
//! | `read` on `buckets` | read, on one bucket, those of an organization, or all |
//! | `write` on `buckets` | write and admin, on the same |
//! | `read` or `write` on `tasks` | read-tasks or write-tasks, on an organization or all |
//! | `write` on `orgs` | organizations, on one or all |
//! | `write` on `authorizations`, with `write` on `users` | accounts, on an organization or all |
//! | any other | none: Trefoil has no such resource, or shows it to whoever has a right in it |

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trefoil_session::Session;
use trefoil_session::access::{Account, Entry, Grant, Kind, Right};
use trefoil_session::series::model::FRONT_END;

use super::parse_id;
use super::tasks::Status;
use crate::error::{ApiError, Result};
use crate::request::Request;

#[derive(Deserialize)]
struct Body {
    #[serde(rename = "orgID")]
    organization: Option<String>,
    description: Option<String>,
    status: Option<Status>,
    permissions: Option<Vec<Permission>>,
}

#[derive(Deserialize)]
struct Permission {
    action: Action,
    resource: Resource,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Read,
    Write,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    name: Option<String>,
    org: Option<String>,
    #[serde(rename = "orgID")]
    org_id: Option<String>,
}

impl Permission {
    /// `session` is in the token's organization.
    fn grants(&self, session: &Session, writes_users: bool) -> Result<Vec<Grant>> {
        let Resource { kind, id, name, org, org_id } = &self.resource;
        let (one, owner) =
            (id.as_deref().or(name.as_deref()), org_id.as_deref().or(org.as_deref()));
        let organization =
            |name| session.in_organization(name).organization().map(|it| it.id.to_string());
        let within = |name: Option<_>| name.map(|name| organization(Some(name))).transpose();
        let on_buckets: &[Right] = match self.action {
            Action::Read => &[Right::Read],
            Action::Write => &[Right::Write, Right::Admin],
        };
        let (rights, organization): (&[Right], _) = match (kind.as_str(), self.action, one) {
            ("buckets", _, Some(one)) => {
                let bucket = match (id, owner) {
                    (Some(id), None) => session.series().snapshot()?.bucket_by_id(parse_id(id)?)?,
                    _ => session.in_organization(owner).bucket(one)?,
                };
                return Ok(Grant::each(on_buckets, &bucket.place()));
            }
            ("buckets", _, None) => (on_buckets, owner),
            ("tasks", Action::Read, None) => (&[Right::ReadTasks], owner),
            ("tasks", Action::Write, None) => (&[Right::WriteTasks], owner),
            ("tasks", _, Some(_)) => {
                return Err(ApiError::invalid("a permission on one task is not supported"));
            }
            // An organization lies in no other, so InfluxDB matches nothing to `orgID` alone.
            ("orgs", Action::Write, _) if one.is_some() || owner.is_none() => {
                (&[Right::Organizations], one)
            }
            ("authorizations", Action::Write, None) if writes_users => (&[Right::Accounts], owner),
            _ => return Ok(Vec::new()),
        };
        let place = [FRONT_END.to_owned()].into_iter().chain(within(organization)?);
        Ok(Grant::each(rights, &Vec::from_iter(place)))
    }
}

fn render(session: &Session, token: &Entry) -> Json {
    let mut permissions = Vec::new();
    for (place, rights) in token.rights() {
        if place.first().is_some_and(|model| model != FRONT_END) {
            continue;
        }
        for right in rights {
            let (action, kind) = match right {
                Right::Read => ("read", "buckets"),
                Right::Write => ("write", "buckets"),
                Right::ReadTasks => ("read", "tasks"),
                Right::WriteTasks => ("write", "tasks"),
                Right::Organizations => ("write", "orgs"),
                Right::Accounts if place.len() <= 2 => ("write", "authorizations"),
                _ => continue,
            };
            let resource = match place.get(1..).unwrap_or_default() {
                [] => json!({"type": kind}),
                [org] if right == Right::Organizations => json!({"type": kind, "id": org}),
                [org] => json!({"type": kind, "orgID": org}),
                [org, id, ..] => json!({"type": kind, "id": id, "orgID": org}),
            };
            permissions.push(json!({"action": action, "resource": resource}));
        }
    }
    if permissions.iter().any(|it| it["resource"]["type"] == "authorizations") {
        permissions.push(json!({"action": "write", "resource": {"type": "users"}}));
    }
    let organization = session.in_organization(token.home.as_deref()).organization().ok();
    json!({
        "id": token.name(),
        "status": if token.enabled { "active" } else { "inactive" },
        "description": token.description,
        "orgID": token.home.clone().or(organization.as_ref().map(|it| it.id.to_string())),
        "org": organization.map(|it| it.name),
        "permissions": permissions,
        "links": {"self": format!("/api/v2/authorizations/{}", token.name())},
    })
}

pub(super) fn list(request: &Request) -> Result<Json> {
    if let Some(name) =
        ["user", "userID", "token"].iter().find(|it| request.parameter(it).is_some())
    {
        return Err(ApiError::invalid(format!("finding tokens by {name} is not supported")));
    }
    let tokens = request.session.accounts().list(Kind::Token)?;
    let mut items = tokens.iter().map(|token| render(&request.session, token)).collect();
    super::filter(request, &mut items, &[("orgID", "orgID"), ("org", "org"), ("id", "id")]);
    super::listing(request, "authorizations", items, usize::MAX)
}

pub(super) fn get(request: &Request, id: &str) -> Result<Json> {
    Ok(render(&request.session, &request.session.accounts().get(Kind::Token, id)?))
}

/// Only this answer holds the secret.
pub(super) fn create(request: &Request) -> Result<Json> {
    request.session.accounts().check_is_admin()?;
    let body: Body = request.json()?;
    let session = request.session.in_organization(body.organization.as_deref());
    let mut account = Account::new();
    account.home = Some(session.organization()?.id.to_string());
    account.enabled = body.status != Some(Status::Inactive);
    account.description = body.description.unwrap_or_default();
    let permissions = body.permissions.filter(|permissions| !permissions.is_empty());
    let permissions =
        permissions.ok_or_else(|| ApiError::invalid("an authorization needs permissions"))?;
    let writes_users =
        permissions.iter().any(|it| it.action == Action::Write && it.resource.kind == "users");
    for permission in permissions {
        account.grant(&permission.grants(&session, writes_users)?);
    }
    let (token, secret) = session.accounts().create_token(&account)?;
    let mut json = render(&session, &token);
    json["token"] = secret.into();
    Ok(json)
}

/// As in InfluxDB, permissions are fixed. Clients send them back along with the changes.
pub(super) fn update(request: &Request, id: &str) -> Result<Json> {
    let body: Body = request.json()?;
    let token = request.session.accounts().change(Kind::Token, id, |account| {
        account.enabled = body.status.map_or(account.enabled, |status| status == Status::Active);
        body.description.iter().for_each(|description| account.description.clone_from(description));
    })?;
    Ok(render(&request.session, &token))
}

pub(super) fn delete(request: &Request, id: &str) -> Result<()> {
    Ok(request.session.accounts().remove(Kind::Token, id)?)
}
