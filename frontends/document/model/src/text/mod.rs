//! Text search: which terms a document has, what a `$text` query asks for, and the score.

mod language;

use std::collections::{BTreeMap, BTreeSet};

pub use language::Language;

use self::language::Folding;
use crate::{Doc, Options, Result, Text, Value, error};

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
struct Passage {
    text: Text,
    weight: f64,
    language: Language,
}

impl TextFields {
    /// The terms under which a document is indexed.
    pub fn terms(&self, doc: &Doc) -> Result<BTreeSet<String>> {
        Ok(terms(&self.passages(doc)?, Folding::default()))
    }

    fn passages(&self, doc: &Doc) -> Result<Vec<Passage>> {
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

fn terms(passages: &[Passage], folding: Folding) -> BTreeSet<String> {
    passages.iter().flat_map(|passage| passage.language.terms(&passage.text, folding)).collect()
}

/// A parsed `$text` condition.
#[derive(Clone)]
pub struct Search {
    query: Text,
    language: Option<Language>,
    folding: Folding,
}

/// A search, read in the language of an index.
pub struct Matcher {
    fields: TextFields,
    folding: Folding,
    /// The wanted terms as the index holds them.
    pub index_terms: BTreeSet<String>,
    /// Each of these is a pair: what is wanted, then what is excluded.
    terms: [BTreeSet<String>; 2],
    phrases: [Vec<String>; 2],
}

impl Search {
    pub(crate) fn parse(spec: &Value) -> Result<Self> {
        let options =
            Options::of("$text", spec, "$search $language $caseSensitive $diacriticSensitive")?;
        Ok(Self {
            query: options.required("$search", Options::text)?,
            language: options.text("$language")?.map(|name| Language::parse(&name)).transpose()?,
            folding: Folding {
                keep_case: options.is_set("$caseSensitive")?,
                keep_marks: options.is_set("$diacriticSensitive")?,
            },
        })
    }

    /// Splits the query into words and "phrases". A minus sign before either excludes it.
    pub fn matcher(&self, fields: &TextFields) -> Matcher {
        let language = self.language.unwrap_or(fields.language);
        let mut matcher = Matcher {
            fields: fields.clone(),
            folding: self.folding,
            index_terms: BTreeSet::new(),
            terms: Default::default(),
            phrases: Default::default(),
        };
        let pieces: Vec<&str> = self.query.split('"').collect();
        for (number, piece) in pieces.iter().enumerate() {
            let is_phrase = number % 2 == 1 && number + 1 < pieces.len();
            if is_phrase {
                let excluded = pieces[number - 1].rsplit(char::is_whitespace).next() == Some("-");
                matcher.phrases[usize::from(excluded)].push(self.folding.apply(piece));
                if excluded {
                    continue;
                }
            }
            for word in piece.split_whitespace() {
                let excluded = !is_phrase && word.starts_with('-');
                matcher.terms[usize::from(excluded)].extend(language.terms(word, self.folding));
                if !excluded {
                    matcher.index_terms.extend(language.terms(word, Folding::default()));
                }
            }
        }
        matcher
    }
}

impl Matcher {
    /// The score of a document, if it has a wanted term, every wanted phrase and nothing excluded.
    pub fn score(&self, doc: &Doc) -> Result<Option<f64>> {
        let passages = self.fields.passages(doc)?;
        let present = terms(&passages, self.folding);
        let has_phrase = |phrase: &String| {
            passages.iter().any(|passage| self.folding.apply(&passage.text).contains(phrase))
        };
        let matches = !present.is_disjoint(&self.terms[0])
            && present.is_disjoint(&self.terms[1])
            && self.phrases[0].iter().all(has_phrase)
            && !self.phrases[1].iter().any(has_phrase);
        Ok(matches.then(|| passages.iter().map(|passage| self.passage_score(passage)).sum()))
    }

    /// Each repeat of a term counts half as much as the one before, and short passages count more.
    fn passage_score(&self, passage: &Passage) -> f64 {
        let terms = passage.language.terms(&passage.text, Folding::default());
        let mut counts = BTreeMap::new();
        for term in terms.iter().filter(|term| self.index_terms.contains(*term)) {
            *counts.entry(term).or_insert(0) += 1;
        }
        let scores = counts.into_iter().map(|(term, count)| {
            let frequency = 2.0 - 0.5f64.powi(count - 1);
            let density = 0.5 * f64::from(count) / terms.len() as f64 + 0.5;
            let whole_passage_bonus =
                if passage.text.eq_ignore_ascii_case(term) { 1.1 } else { 1.0 };
            passage.weight * frequency * density * whole_passage_bonus
        });
        scores.sum()
    }
}
