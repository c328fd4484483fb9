//! From text to terms: split into words, drop the common ones, stem, and fold case and accents.

use icu_normalizer::DecomposingNormalizerBorrowed;
use rust_stemmers::{Algorithm, Stemmer};

use crate::{Result, code, error};

const LANGUAGES: [(&str, &str, Algorithm); 15] = [
    ("danish", "da", Algorithm::Danish),
    ("dutch", "nl", Algorithm::Dutch),
    ("english", "en", Algorithm::English),
    ("finnish", "fi", Algorithm::Finnish),
    ("french", "fr", Algorithm::French),
    ("german", "de", Algorithm::German),
    ("hungarian", "hu", Algorithm::Hungarian),
    ("italian", "it", Algorithm::Italian),
    ("norwegian", "nb", Algorithm::Norwegian),
    ("portuguese", "pt", Algorithm::Portuguese),
    ("romanian", "ro", Algorithm::Romanian),
    ("russian", "ru", Algorithm::Russian),
    ("spanish", "es", Algorithm::Spanish),
    ("swedish", "sv", Algorithm::Swedish),
    ("turkish", "tr", Algorithm::Turkish),
];
/// Where MongoDB's English stop words differ from NLTK's: those it adds, and those it keeps.
const ENGLISH_EXTRA: &str = "can't cannot could here's how's let's ought that's there's what's when's where's who's why's would";
const ENGLISH_KEPT: &str = "ain aren can couldn d didn doesn don hadn hasn haven isn just ll m ma mightn mustn needn now o re s \
    shan shouldn t ve wasn weren will won wouldn y";

/// The stemmer and stop words of one language, or neither for `none`.
#[derive(Clone, Copy)]
pub struct Language(Option<(Algorithm, &'static [&'static str])>);

/// Which distinctions between letters survive.
#[derive(Clone, Copy, Default)]
pub struct Folding {
    /// Whether capitals stay.
    pub keep_case: bool,
    /// Whether accents stay.
    pub keep_marks: bool,
}

impl Folding {
    /// The text without the other distinctions.
    pub fn apply(self, text: &str) -> String {
        let cased = if self.keep_case { text.to_owned() } else { text.to_lowercase() };
        if self.keep_marks || cased.is_ascii() {
            return cased;
        }
        DecomposingNormalizerBorrowed::new_nfd()
            .normalize(&cased)
            .chars()
            .filter(|&letter| !is_mark(letter))
            .collect()
    }
}

fn is_mark(letter: char) -> bool {
    matches!(letter, '\u{300}'..='\u{36f}')
}

impl Language {
    /// A language by its English name or its two-letter code.
    pub fn parse(name: &str) -> Result<Self> {
        let name = name.to_lowercase();
        if name == "none" {
            return Ok(Self(None));
        }
        let known = LANGUAGES.iter().find(|language| language.0 == name || language.1 == name);
        let &(_, code, algorithm) =
            known.ok_or_else(|| error!(code::BAD_VALUE, "text search has no language '{name}'"))?;
        Ok(Self(Some((algorithm, stop_words::get(if code == "nb" { "no" } else { code })))))
    }

    /// The stems of the words in `text`, without stop words.
    pub fn terms(self, text: &str, folding: Folding) -> Vec<String> {
        let english = matches!(self.0, Some((Algorithm::English, _)));
        let in_word = |letter: char| {
            letter.is_alphanumeric()
                || is_mark(letter)
                || letter == '_'
                || english && letter == '\''
        };
        let words = text.split(|letter| !in_word(letter)).filter(|word| !word.is_empty());
        let Some((algorithm, stop_words)) = self.0 else {
            return words.map(|word| folding.apply(word)).collect();
        };
        let stemmer = Stemmer::create(algorithm);
        let terms = words.filter_map(|word| {
            let lower = word.to_lowercase();
            let among = |list: &str| english && list.split(' ').any(|listed| listed == lower);
            let common =
                stop_words.contains(&&*lower) && !among(ENGLISH_KEPT) || among(ENGLISH_EXTRA);
            (!common).then(|| {
                folding.apply(&stemmer.stem(if folding.keep_case { word } else { &lower }))
            })
        });
        terms.collect()
    }
}
