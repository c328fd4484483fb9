//! Answers in MongoDB's shell syntax, as relaxed Extended JSON.

use serde_json::Value as Json;

use super::{Error, Sink};
use crate::Session;

pub(super) fn answer(session: &mut Session, text: &str, sink: &mut dyn Sink) -> Result<(), Error> {
    for values in session.mongo(text)? {
        for value in values? {
            let value = value?;
            match value.to_json()? {
                // A date or an id is an object too, in JSON.
                Json::Object(document) if value.as_doc().is_some() => sink.record(document)?,
                scalar => sink.scalar(&scalar)?,
            }
        }
        sink.end_table()?;
    }
    Ok(())
}
