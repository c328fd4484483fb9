//! `/api/v2/dbrps`: which bucket each database and retention policy of version 1 stands for.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trefoil_session::Session;
use trefoil_session::series::model::{self, Id, Mapping};

use crate::error::Result;
use crate::request::Request;

#[derive(Deserialize)]
struct Create {
    org: Option<String>,
    #[serde(rename = "orgID")]
    org_id: Option<String>,
    #[serde(rename = "bucketID")]
    bucket: String,
    database: String,
    retention_policy: String,
    default: Option<bool>,
}

#[derive(Deserialize)]
struct Update {
    retention_policy: Option<String>,
    default: Option<bool>,
}

fn render(organization: Id, mapping: &Mapping) -> Json {
    json!({
        "id": mapping.id.to_string(),
        "orgID": organization.to_string(),
        "bucketID": mapping.bucket.to_string(),
        "database": mapping.database,
        "retention_policy": mapping.policy,
        "default": mapping.default,
        "virtual": mapping.implied,
    })
}

fn all(session: &Session) -> Result<(Id, Vec<Mapping>)> {
    let organization = session.organization()?;
    Ok((organization.id, session.series().snapshot()?.mappings(&organization)?))
}

fn find(session: &Session, id: Id) -> Result<(Id, Mapping)> {
    let (organization, mappings) = all(session)?;
    let found = mappings.into_iter().find(|mapping| mapping.id == id);
    Ok((
        organization,
        found.ok_or(model::Error::NotFound { kind: "mapping", name: id.to_string() })?,
    ))
}

/// Stores a mapping, unless that would silently replace another.
fn add(
    session: &Session,
    bucket: &str,
    database: &str,
    policy: &str,
    default: bool,
) -> Result<Json> {
    let (organization, mappings) = all(session)?;
    if mappings.iter().any(|old| !old.implied && old.database == database && old.policy == policy) {
        return Err(model::Error::AlreadyExists {
            kind: "mapping",
            name: format!("{database}/{policy}"),
        }
        .into());
    }
    Ok(render(
        organization,
        &session.series().map(&session.bucket(bucket)?, database, policy, default)?,
    ))
}

pub(super) fn list(request: &Request) -> Result<Json> {
    let (organization, mappings) = all(&request.session)?;
    let mut items = mappings.iter().map(|mapping| render(organization, mapping)).collect();
    let filters = [
        ("id", "id"),
        ("bucketID", "bucketID"),
        ("db", "database"),
        ("rp", "retention_policy"),
        ("default", "default"),
    ];
    super::filter(request, &mut items, &filters);
    Ok(json!({"content": items}))
}

pub(super) fn get(request: &Request, id: Id) -> Result<Json> {
    find(&request.session, id)
        .map(|(organization, mapping)| json!({"content": render(organization, &mapping)}))
}

pub(super) fn create(request: &Request) -> Result<Json> {
    let body: Create = request.json()?;
    let session = request.session.in_organization(body.org_id.as_deref().or(body.org.as_deref()));
    session.atomically(|session| {
        add(
            session,
            &body.bucket,
            &body.database,
            &body.retention_policy,
            body.default == Some(true),
        )
    })
}

pub(super) fn update(request: &Request, id: Id) -> Result<Json> {
    let body: Update = request.json()?;
    request.session.atomically(|session| {
        let (organization, old) = find(session, id)?;
        let (bucket, default) = (old.bucket.to_string(), body.default.unwrap_or(old.default));
        let content = match body.retention_policy.as_ref().filter(|policy| **policy != old.policy) {
            Some(policy) => {
                session.series().unmap(id)?;
                add(session, &bucket, &old.database, policy, default)?
            }
            None => render(
                organization,
                &session.series().map(
                    &session.bucket(&bucket)?,
                    &old.database,
                    &old.policy,
                    default,
                )?,
            ),
        };
        Ok(json!({"content": content}))
    })
}
