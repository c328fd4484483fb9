//! A collection's validator.

use crate::collection::Collection;
use crate::filter::Node;
use crate::{Context, Doc, Filter, Result, Value, code, doc, error};

pub(super) struct Validator {
    spec: Doc,
    filter: Filter,
    /// Whether documents that are already invalid may be changed freely.
    moderate: bool,
}

impl Validator {
    /// The validator, unless it is absent, off or only warns.
    pub(super) fn of(collection: &Collection, context: &Context) -> Result<Option<Self>> {
        let options = &collection.definition.options;
        let Value::Doc(spec) = options.get("validator") else { return Ok(None) };
        let level = options.get("validationLevel");
        if level.as_str() == Some("off") || options.get("validationAction").as_str() == Some("warn")
        {
            return Ok(None);
        }
        let context = Context::new(context.now, context.request.clone());
        let context = Context { collation: collection.definition.collation.clone(), ..context };
        Ok(Some(Self {
            filter: Filter::parse(&spec, &context)?,
            spec,
            moderate: level.as_str() == Some("moderate"),
        }))
    }

    pub(super) fn check(&self, old: Option<&Doc>, new: &Doc) -> Result<()> {
        // An expression that cannot be evaluated does not vouch for the document.
        let passes = |doc: &Doc| match self.filter.matches(doc) {
            Err(error) if error.cause().is_none() => Ok(false),
            verdict => verdict,
        };
        if passes(new)? {
            return Ok(());
        }
        if let Some(old) = old
            && self.moderate
            && !passes(old)?
        {
            return Ok(());
        }
        let details = match self.filter.root() {
            Node::Schema(schema) => {
                doc! { "operatorName": "$jsonSchema", "schemaRulesNotSatisfied": schema.violations(&new.clone().into())? }
            }
            _ => doc! { "specifiedAs": self.spec.clone(), "reason": "the document does not match" },
        };
        let info = doc! { "failingDocumentId": new.get("_id"), "details": details };
        Err(error!(code::DOCUMENT_VALIDATION_FAILURE, "Document failed validation")
            .with_details(doc! { "errInfo": info }))
    }
}
