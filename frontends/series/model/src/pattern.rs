//! Regular expressions as InfluxDB's users write them.
//!
//! Go's syntax is nearly that of the `regex` crate, so a pattern is respelled where the two part:
//! `\w`, `\d`, `\s` and `\b` know only ASCII, `\Q...\E` quotes, any punctuation may be escaped,
//! a brace that starts no repetition is itself, and a class has no nesting or set operators.

use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Result};

/// The most memory that one compiled regular expression may take. A dashboard's choice "All" lists
/// every value of a tag.
const MAX_PATTERN_BYTES: usize = 16 << 20;
/// How many characters of a bad pattern its error repeats.
const QUOTED_CHARACTERS: usize = 200;

/// A regular expression in the syntax of Go, which matches in linear time.
#[derive(Debug, Clone)]
pub struct Pattern {
    source: Arc<str>,
    compiled: Regex,
}

impl Pattern {
    /// Compiles `source`.
    pub fn new(source: &str) -> Result<Self> {
        let compiled = RegexBuilder::new(&respell(source)).size_limit(MAX_PATTERN_BYTES).build();
        let compiled = compiled.map_err(|error| {
            let text = error.to_string();
            let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::Invalid(format!(
                "invalid regular expression /{source:.QUOTED_CHARACTERS$}/: {cause}"
            ))
        })?;
        Ok(Self { source: source.into(), compiled })
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.source
    }
}

fn respell(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some(character) = next(&mut rest) {
        match character {
            '\\' if rest.starts_with('Q') => {
                let (quoted, after) = rest[1..].split_once(r"\E").unwrap_or((&rest[1..], ""));
                out.push_str(&regex::escape(quoted));
                rest = after;
            }
            '\\' => _ = escape(&mut rest, &mut out),
            '[' => class(&mut rest, &mut out),
            '{' if !is_repetition(rest) => out.push_str(r"\{"),
            plain => out.push(plain),
        }
    }
    out
}

fn next(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    let first = characters.next();
    *rest = characters.as_str();
    first
}

/// Whether what follows a `{` is `n}`, `n,}` or `n,m}`.
fn is_repetition(rest: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let after = rest.trim_start_matches(is_digit);
    let after = after.strip_prefix(',').map_or(after, |most| most.trim_start_matches(is_digit));
    rest.starts_with(is_digit) && after.starts_with('}')
}

fn literal(character: char, out: &mut String) {
    out.push_str(&regex::escape(character.encode_utf8(&mut [0; 4])));
}

/// Respells what follows a backslash, and says whether it stands for a set of characters.
fn escape(rest: &mut &str, out: &mut String) -> bool {
    let letter = next(rest);
    match letter {
        Some('d') => out.push_str("[0-9]"),
        Some('D') => out.push_str("[^0-9]"),
        Some('w') => out.push_str("[0-9A-Za-z_]"),
        Some('W') => out.push_str("[^0-9A-Za-z_]"),
        Some('s') => out.push_str(r"[\t\n\f\r ]"),
        Some('S') => out.push_str(r"[^\t\n\f\r ]"),
        Some('b') => out.push_str(r"(?-u:\b)"),
        Some('B') => out.push_str(r"(?-u:\B)"),
        Some(mark) if mark.is_ascii_punctuation() => literal(mark, out),
        Some(letter @ ('p' | 'P' | 'x')) => {
            let length = match rest.starts_with('{') {
                true => rest.chars().take_while(|&it| it != '}').count() + 1,
                false => 1 + usize::from(letter == 'x'),
            };
            out.extend(['\\', letter]);
            out.extend(std::iter::from_fn(|| next(rest)).take(length));
        }
        other => out.extend(std::iter::once('\\').chain(other)),
    }
    letter.is_some_and(|letter| "dDwWsSpP".contains(letter))
}

/// Respells what follows a `[`, up to its `]`.
fn class(rest: &mut &str, out: &mut String) {
    out.push('[');
    if rest.starts_with('^') {
        out.extend(next(rest));
    }
    // The first member may be a `]`.
    loop {
        let is_set = member(rest, out);
        if !is_set && rest.starts_with('-') && !rest.starts_with("-]") {
            out.extend(next(rest));
            member(rest, out);
        }
        if rest.is_empty() || rest.starts_with(']') {
            return out.extend(next(rest));
        }
    }
}

/// Respells one member of a class, and says whether it is a set of characters.
fn member(rest: &mut &str, out: &mut String) -> bool {
    let after_name = rest.strip_prefix("[:").and_then(|name| {
        name.trim_start_matches(|it: char| it == '^' || it.is_ascii_lowercase()).strip_prefix(":]")
    });
    if let Some(after) = after_name {
        out.push_str(&rest[..rest.len() - after.len()]);
        *rest = after;
        return true;
    }
    match next(rest) {
        Some('\\') => return escape(rest, out),
        Some(character) => literal(character, out),
        None => {}
    }
    false
}

impl std::ops::Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.compiled
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
