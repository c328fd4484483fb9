//! The terms under which a text index holds a document.

mod language;

use std::collections::BTreeSet;

pub use language::{Folding, Language};

use crate::{Doc, Result, Text, Value, error};

/// The name that stands for every string field.
pub const ALL_FIELDS: &str = "$**";

/// What a text index reads from each document.
#[derive(Clone)]
pub struct TextFields {
    /// Paths and their weights.
    pub weights: Doc,
    /// The language of documents that name none.
    pub language: Language,
    /// The field in which a document or subdocument names its language.
    pub language_field: Text,
}

/// One indexed string.
pub struct Passage {
    /// The string.
    pub text: Text,
    /// The weight of its field.
    pub weight: f64,
    /// The language that it is read in.
    pub language: Language,
}

impl TextFields {
    /// The terms under which a document is indexed.
    pub(crate) fn terms(&self, doc: &Doc) -> Result<BTreeSet<String>> {
        Ok(terms(&self.passages(doc)?, Folding::default()))
    }

    /// The indexed strings of a document.
    pub fn passages(&self, doc: &Doc) -> Result<Vec<Passage>> {
        let mut passages = Vec::new();
        self.collect(&doc.clone().into(), "", self.language, &mut passages)?;
        Ok(passages)
    }

    fn collect(
        &self,
        value: &Value,
        path: &str,
        language: Language,
        passages: &mut Vec<Passage>,
    ) -> Result<()> {
        match value {
            Value::String(text) => {
                let weight = self
                    .weights
                    .get(path)
                    .as_f64()
                    .or_else(|| self.weights.get(ALL_FIELDS).as_f64());
                passages.extend(weight.map(|weight| Passage {
                    text: text.clone(),
                    weight,
                    language,
                }));
            }
            Value::Array(items) => {
                items.iter().try_for_each(|item| self.collect(item, path, language, passages))?
            }
            Value::Doc(doc) => {
                let language = match doc.get(&self.language_field) {
                    Value::Missing => language,
                    Value::String(name) => Language::parse(&name)
                        .map_err(|_| error!(17262, "language override unsupported: {name}"))?,
                    _ => crate::bail!(
                        17261,
                        "the language override field '{}' must be a string",
                        self.language_field
                    ),
                };
                for (name, value) in doc.iter().filter(|field| field.0 != self.language_field) {
                    let path =
                        if path.is_empty() { name.to_string() } else { format!("{path}.{name}") };
                    if self
                        .weights
                        .names()
                        .any(|indexed| indexed == ALL_FIELDS || indexed.starts_with(&path))
                    {
                        self.collect(&value, &path, language, passages)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The different terms of some passages.
pub fn terms(passages: &[Passage], folding: Folding) -> BTreeSet<String> {
    passages.iter().flat_map(|passage| passage.language.terms(&passage.text, folding)).collect()
}
