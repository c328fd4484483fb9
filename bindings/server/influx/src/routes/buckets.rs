//! `/api/v2/buckets`.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use trefoil_session::series::model::time::SECOND;
use trefoil_session::series::model::{Bucket, BucketSettings, Id};

use crate::error::{ApiError, Result};
use crate::request::Request;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    #[serde(rename = "orgID")]
    organization: Option<String>,
    name: Option<String>,
    description: Option<String>,
    retention_rules: Option<Vec<Rule>>,
    schema_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    every_seconds: Option<i64>,
    shard_group_duration_seconds: Option<i64>,
}

impl Body {
    fn read(request: &Request) -> Result<Self> {
        let body: Self = request.json()?;
        if body.schema_type.as_deref() == Some("explicit") {
            return Err(ApiError::invalid("explicit bucket schemas are not supported"));
        }
        let problem = match body.retention_rules.as_deref() {
            Some([_, _, ..]) => "a bucket cannot have more than one retention rule",
            Some([Rule { shard_group_duration_seconds: Some(..0), .. }]) => {
                "the duration of a shard group cannot be negative"
            }
            _ => return Ok(body),
        };
        Err(ApiError::new(http::StatusCode::UNPROCESSABLE_ENTITY, problem))
    }

    /// Zero means for ever. What the body leaves out, as an empty list of rules does, stays as it is.
    fn apply(&self, settings: &mut BucketSettings) {
        let nanoseconds = |seconds: i64| (seconds != 0).then_some(seconds.saturating_mul(SECOND));
        if let Some([rule]) = self.retention_rules.as_deref() {
            settings.retention = rule.every_seconds.map_or(settings.retention, nanoseconds);
            settings.partition_width =
                rule.shard_group_duration_seconds.map_or(settings.partition_width, nanoseconds);
        }
        self.description
            .iter()
            .for_each(|description| settings.description.clone_from(description));
    }
}

fn render(bucket: &Bucket) -> Json {
    json!({
        "id": bucket.id.to_string(),
        "orgID": bucket.organization.to_string(),
        "type": "user",
        "name": bucket.name,
        "description": bucket.settings.description,
        "retentionRules": [{
            "type": "expire",
            "everySeconds": bucket.settings.retention.unwrap_or(0) / SECOND,
            "shardGroupDurationSeconds": bucket.partition_width() / SECOND,
        }],
        "createdAt": super::time_json(bucket.created_at),
        "labels": [],
        "links": {"self": format!("/api/v2/buckets/{}", bucket.id)},
    })
}

pub(super) fn list(request: &Request) -> Result<Json> {
    let snapshot = request.session.series().snapshot()?;
    let buckets = match (request.named_organization(), request.parameter("name")) {
        (Some(_), Some(name)) => vec![request.session.bucket(name)?],
        (Some(_), None) => snapshot.buckets(&request.session.organization()?)?,
        (None, _) => snapshot.all_buckets()?,
    };
    let mut items = buckets.iter().map(render).collect();
    super::filter(request, &mut items, &[("name", "name"), ("id", "id")]);
    super::listing(request, "buckets", items, 20)
}

pub(super) fn get(request: &Request, id: Id) -> Result<Json> {
    Ok(render(&request.session.series().snapshot()?.bucket_by_id(id)?))
}

pub(super) fn create(request: &Request) -> Result<Json> {
    let (body, mut settings) = (Body::read(request)?, BucketSettings::default());
    body.apply(&mut settings);
    let organization =
        request.session.in_organization(body.organization.as_deref()).organization()?;
    let created = request.session.series().create_bucket(
        &organization,
        &body.name.unwrap_or_default(),
        settings,
    );
    Ok(render(&created.map_err(ApiError::unprocessable)?))
}

pub(super) fn update(request: &Request, id: Id) -> Result<Json> {
    let body = Body::read(request)?;
    let updated = request.session.series().update_bucket(id, |name, settings| {
        body.name.iter().for_each(|new_name| name.clone_from(new_name));
        body.apply(settings);
    });
    Ok(render(&updated.map_err(ApiError::unprocessable)?))
}
