//! `/api/v2/orgs`.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trefoil_session::series::model::{Id, Organization};

use crate::error::Result;
use crate::request::Request;

#[derive(Deserialize)]
struct Body {
    name: Option<String>,
    description: Option<String>,
}

fn render(organization: &Organization) -> Json {
    let Organization { id, name, description, .. } = organization;
    json!({"id": id.to_string(), "name": name, "description": description, "links": {"self": format!("/api/v2/orgs/{id}")}})
}

pub(super) fn list(request: &Request) -> Result<Json> {
    let organizations = match request.named_organization() {
        Some(_) => vec![request.session.organization()?],
        None => request.session.series().snapshot()?.organizations()?,
    };
    super::listing(request, "orgs", organizations.iter().map(render).collect(), 20)
}

pub(super) fn get(request: &Request, id: Id) -> Result<Json> {
    Ok(render(&request.session.series().snapshot()?.organization(&id.to_string())?))
}

pub(super) fn create(request: &Request) -> Result<Json> {
    let Body { name, description } = request.json()?;
    Ok(render(
        &request
            .session
            .series()
            .create_organization(&name.unwrap_or_default(), &description.unwrap_or_default())?,
    ))
}

pub(super) fn update(request: &Request, id: Id) -> Result<Json> {
    let Body { name, description } = request.json()?;
    let updated = request.session.series().atomically(|store| {
        let old = store.snapshot()?.organization(&id.to_string())?;
        store.update_organization(
            id,
            name.as_ref().unwrap_or(&old.name),
            description.as_ref().unwrap_or(&old.description),
        )
    })?;
    Ok(render(&updated))
}
