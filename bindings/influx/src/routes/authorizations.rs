//! `/api/v2/authorizations`: the stored tokens, with their rights as InfluxDB's permissions.
//!
//! | Permission | Right |
//! |---|---|
//! | `read` or `write` on `buckets` | the same, on one bucket, those of an organization, or all |
//! | `read` or `write` on `tasks` | the same, on the tasks of an organization |
//! | `write` on `orgs` | admin, on an organization or all |
//! | any other | none: Trefoil has no such resource, or shows it to whoever has a right in it |

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trefoil_session::Session;
use trefoil_session::access::{Account, Entry, Grant, Kind, Right};
use trefoil_session::series::model::{FRONT_END, TASKS_PLACE};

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

#[derive(Clone, Copy, Deserialize)]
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
    fn grants(&self, session: &Session) -> Result<Vec<Grant>> {
        let Resource { kind, id, name, org, org_id } = &self.resource;
        let (one, owner) =
            (id.as_deref().or(name.as_deref()), org_id.as_deref().or(org.as_deref()));
        let organization =
            |name| session.in_organization(name).organization().map(|it| it.id.to_string());
        let within = |name: Option<_>| name.map(|name| organization(Some(name))).transpose();
        let right = match self.action {
            Action::Read => Right::Read,
            Action::Write => Right::Write,
        };
        let (right, inner) = match (kind.as_str(), one) {
            ("buckets", Some(one)) => {
                let bucket = match (id, owner) {
                    (Some(id), None) => session.series().snapshot()?.bucket_by_id(parse_id(id)?)?,
                    _ => session.in_organization(owner).bucket(one)?,
                };
                return Ok(Grant::each(&[right], &bucket.place()));
            }
            ("buckets", None) => (right, Vec::from_iter(within(owner)?)),
            ("tasks", None) => (right, vec![organization(owner)?, TASKS_PLACE.into()]),
            ("tasks", Some(_)) => {
                return Err(ApiError::invalid("a permission on one task is not supported"));
            }
            ("orgs", _) if right == Right::Write => {
                (Right::Admin, Vec::from_iter(within(one.or(owner))?))
            }
            _ => return Ok(Vec::new()),
        };
        Ok(Grant::each(&[right], &[vec![FRONT_END.to_owned()], inner].concat()))
    }
}

fn render(session: &Session, token: &Entry) -> Json {
    let mut permissions = Vec::new();
    for (place, rights) in token.rights() {
        if place.first().is_some_and(|model| model != FRONT_END) {
            continue;
        }
        for right in rights {
            let resource = match (right, place.get(1..).unwrap_or_default()) {
                (Right::Admin, []) => json!({"type": "orgs"}),
                (Right::Admin, [org]) => json!({"type": "orgs", "id": org}),
                (Right::Admin, _) => continue,
                (_, []) => json!({"type": "buckets"}),
                (_, [org]) => json!({"type": "buckets", "orgID": org}),
                (_, [org, tasks]) if tasks == TASKS_PLACE => json!({"type": "tasks", "orgID": org}),
                (_, [org, id, ..]) => json!({"type": "buckets", "id": id, "orgID": org}),
            };
            let action = if right == Right::Read { "read" } else { "write" };
            permissions.push(json!({"action": action, "resource": resource}));
        }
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
    for permission in
        permissions.ok_or_else(|| ApiError::invalid("an authorization needs permissions"))?
    {
        account.grant(&permission.grants(&session)?);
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
