//! `POST /api/v2/delete`, whose predicate is `key="value"` terms joined by `AND`.

use serde::Deserialize;
use trefoil_session::series::model::{self, Bucket, Predicate, Subject, TimeRange, time};

use crate::error::{ApiError, Result};
use crate::request::Request;

/// A misspelled `predicate` must not be taken for none, which deletes everything in the range.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Delete {
    start: String,
    stop: String,
    predicate: Option<String>,
}

pub(super) fn delete(request: &Request) -> Result<()> {
    let (bucket, body) = (bucket(request)?, request.json::<Delete>()?);
    // Unlike a query's range, this one includes its stop.
    let range = TimeRange::inclusive(bound("start", &body.start)?, bound("stop", &body.stop)?);
    if range.is_empty() {
        return Err(ApiError::invalid("start must not be after stop"));
    }
    let predicate = parse_predicate(&body.predicate.unwrap_or_default());
    let predicate = predicate
        .map_err(|cause| ApiError::invalid(format!("invalid delete predicate: {cause}")))?;
    Ok(request.session.series().delete(&bucket, range, &predicate)?)
}

/// As in InfluxDB, an id wins over a name.
fn bucket(request: &Request) -> Result<Bucket> {
    // An unset variable must not lead to the default organization's bucket of the same name.
    if request.named_organization().is_none()
        && ["org", "orgID"].iter().any(|it| request.mentions(it))
    {
        return Err(ApiError::invalid("org is empty: give an organization's name or id"));
    }
    let Some(id) = request.parameter("bucketID") else { return request.bucket() };
    let bucket = request.session.series().snapshot()?.bucket_by_id(super::parse_id(id)?)?;
    if bucket.organization != request.session.organization()?.id {
        return Err(model::Error::NotFound { kind: "bucket", name: id.into() }.into());
    }
    Ok(bucket)
}

/// A time that no point can have, such as the year 1 of an unset variable, does not mean "no limit".
fn bound(name: &str, text: &str) -> Result<i64> {
    time::parse_time(text).ok_or_else(|| {
        ApiError::invalid(format!(
            "invalid {name} time {text:?}: write it as 2009-01-02T23:00:00Z, from 1677-09-22 to 2262-04-11"
        ))
    })
}

fn parse_predicate(text: &str) -> Result<Predicate, String> {
    // With only `AND`, brackets cannot change the meaning. But one left open shows that the
    // predicate was cut short, and what remains would delete too much.
    let mut rest = text.trim();
    if rest.is_empty() && !text.is_empty() {
        return Err("it is blank; leave it out to delete everything in the range".into());
    }
    let (mut terms, mut open) = (Vec::new(), 0_usize);
    while !rest.is_empty() {
        if !terms.is_empty() {
            let joiner = word(&mut rest)?;
            if !joiner.eq_ignore_ascii_case("and") {
                return Err(format!("terms can only be joined by AND, found {joiner}"));
            }
        }
        open += brackets(&mut rest, '(');
        let key = word(&mut rest)?;
        if matches!(key.as_str(), "_time" | "_value" | "_start" | "_stop") {
            return Err(format!("{key} cannot be used"));
        }
        let value = rest.strip_prefix('=').filter(|value| !value.starts_with(['~', '=']));
        rest = value.ok_or_else(|| {
            format!("the only comparison is =, but {key} is followed by {rest:?}")
        })?;
        terms.push(match word(&mut rest)? {
            // No tag has the empty value. In a query it stands for a missing tag, but not here.
            value if value.is_empty() => Predicate::NONE,
            value => Predicate::Equals(Subject::named(&key), value),
        });
        open = open.checked_sub(brackets(&mut rest, ')')).ok_or("a ) closes no bracket")?;
    }
    if open > 0 { Err("a ( is not closed".into()) } else { Ok(Predicate::And(terms)) }
}

/// Skips and counts a run of `bracket`, with the space around each.
fn brackets(rest: &mut &str, bracket: char) -> usize {
    let after = rest.trim_start_matches(|it: char| it == bracket || it.is_whitespace());
    let count = rest[..rest.len() - after.len()].matches(bracket).count();
    *rest = after;
    count
}

/// A quoted string or a bare word, and the space around it.
fn word(rest: &mut &str) -> Result<String, String> {
    let text = rest.trim_start();
    let mut characters = text.chars();
    if text.starts_with('\'') {
        return Err(format!("names and values take double quotes, found {text}"));
    }
    let Some(quote @ '"') = characters.next() else {
        let (word, after) = text.split_at(
            text.find(|it: char| it.is_whitespace() || "=!<>()\"'".contains(it))
                .unwrap_or(text.len()),
        );
        *rest = after.trim_start();
        return if word.is_empty() {
            Err(format!("expected a name or a value, found {text:?}"))
        } else {
            Ok(word.into())
        };
    };
    let mut word = String::new();
    loop {
        match characters.next().ok_or("a quote is not closed")? {
            '\\' if characters.as_str().starts_with([quote, '\'', '\\']) => {
                word.extend(characters.next())
            }
            closing if closing == quote => break,
            plain => word.push(plain),
        }
    }
    *rest = characters.as_str().trim_start();
    Ok(word)
}
