//! `$text`: what a search asks for, and the score of a document.

use std::collections::{BTreeMap, BTreeSet};

use trefoil_document::text::{Folding, Language, Passage, TextFields, terms};

use crate::tally::NODE_BYTES;
use crate::{Context, Doc, Options, Result, Text, Value};

/// A parsed `$text` condition.
#[derive(Clone)]
pub(crate) struct Search {
    query: Text,
    language: Option<Language>,
    folding: Folding,
}

/// A search, read in the language of an index.
pub(crate) struct Matcher {
    fields: TextFields,
    folding: Folding,
    /// The wanted terms as the index holds them.
    pub(crate) index_terms: BTreeSet<String>,
    /// Each of these is a pair: what is wanted, then what is excluded.
    terms: [BTreeSet<String>; 2],
    phrases: [Vec<String>; 2],
}

impl Search {
    pub(crate) fn parse(spec: &Value, context: &Context) -> Result<Self> {
        let options =
            Options::of("$text", spec, "$search $language $caseSensitive $diacriticSensitive")?;
        let query = options.required("$search", Options::text)?;
        // Each word becomes two terms and a range of keys, and each quote may end a phrase.
        let words =
            query.split(|letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty());
        context.count((words.count() + query.matches('"').count()) * NODE_BYTES)?;
        Ok(Self {
            query,
            language: options.text("$language")?.map(|name| Language::parse(&name)).transpose()?,
            folding: Folding {
                keep_case: options.is_set("$caseSensitive")?,
                keep_marks: options.is_set("$diacriticSensitive")?,
            },
        })
    }

    /// Splits the query into words and "phrases". A minus sign before either excludes it.
    pub(crate) fn matcher(&self, fields: &TextFields) -> Matcher {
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
    pub(crate) fn score(&self, doc: &Doc) -> Result<Option<f64>> {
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
