//! Conditions on measurement, tags and field name: everything known without reading a point.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::series_key::{measurement_of, tag_of};
use crate::{Pattern, SeriesKey};

/// What a condition looks at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    /// The measurement's name.
    Measurement,
    /// The field's name.
    Field,
    /// A tag's value, which is `""` in a series without the tag.
    Tag(String),
}

impl Subject {
    /// The subject that InfluxDB 2 means by `name`: `_measurement`, `_field` or a tag key.
    pub fn named(name: &str) -> Self {
        match name {
            "_measurement" => Self::Measurement,
            "_field" => Self::Field,
            _ => Self::Tag(name.to_owned()),
        }
    }
}

/// Chooses series and fields. Negate one with `!`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Predicate {
    /// The subject is exactly this text.
    Equals(Subject, String),
    /// The pattern is found in the subject.
    Matches(Subject, Pattern),
    /// The predicate does not hold.
    Not(Box<Predicate>),
    /// All hold; true if there is none.
    And(Vec<Predicate>),
    /// At least one holds; false if there is none.
    Or(Vec<Predicate>),
    /// The subject is one of these texts. However many there are, testing a series takes one search.
    Among(Subject, Arc<BTreeSet<String>>),
}

impl Predicate {
    /// Holds for everything.
    pub const ALL: Self = Self::And(Vec::new());
    /// Holds for nothing.
    pub const NONE: Self = Self::Or(Vec::new());

    /// The measurement is `name`.
    pub fn measurement(name: impl Into<String>) -> Self {
        Self::Equals(Subject::Measurement, name.into())
    }

    /// The field is `name`.
    pub fn field(name: impl Into<String>) -> Self {
        Self::Equals(Subject::Field, name.into())
    }

    /// The tag `key` is `value`.
    pub fn tag(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self::Equals(Subject::Tag(key.into()), value.into())
    }

    /// The subject is one of `texts`.
    pub fn among(subject: Subject, texts: impl IntoIterator<Item = String>) -> Self {
        let mut texts: BTreeSet<String> = texts.into_iter().collect();
        match texts.len() {
            0 => Self::NONE,
            1 => Self::Equals(subject, texts.pop_first().unwrap_or_default()),
            _ => Self::Among(subject, texts.into()),
        }
    }

    /// Both hold.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let mut all = if let Self::And(all) = self { all } else { vec![self] };
        match other {
            Self::And(more) => all.extend(more),
            other => all.push(other),
        }
        Self::And(all)
    }

    /// At least one holds.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        let mut any = if let Self::Or(any) = self { any } else { vec![self] };
        any.push(other);
        Self::Or(any)
    }

    /// Whether it holds for `field` of `series`.
    pub fn holds(&self, series: &SeriesKey, field: &str) -> bool {
        self.decide_for(series.as_str(), Some(field)) == Some(true)
    }

    /// Whether it holds when every subject is `""`, as a tag is in a series that lacks it.
    pub fn holds_for_absent_tags(&self) -> bool {
        self.decide(&|_| Some("")) == Some(true)
    }

    pub(crate) fn decide_for(&self, series: &str, field: Option<&str>) -> Option<bool> {
        self.decide(&|subject| match subject {
            Subject::Measurement => Some(measurement_of(series)),
            Subject::Field => field,
            Subject::Tag(key) => Some(tag_of(series, key).unwrap_or_default()),
        })
    }

    /// Decides from the measurement alone, if that is enough.
    pub(crate) fn decide_measurement(&self, name: &str) -> Option<bool> {
        self.decide(&|subject| (*subject == Subject::Measurement).then_some(name))
    }

    /// Three-valued logic: `None` if the answer depends on a subject that `known` does not give.
    pub(crate) fn decide<'a>(&self, known: &impl Fn(&Subject) -> Option<&'a str>) -> Option<bool> {
        let combine = |parts: &[Self], decisive: bool| {
            let mut answer = Some(!decisive);
            for part in parts {
                match part.decide(known) {
                    Some(holds) if holds == decisive => return Some(decisive),
                    Some(_) => {}
                    None => answer = None,
                }
            }
            answer
        };
        match self {
            Self::Equals(subject, text) => known(subject).map(|value| value == text),
            Self::Among(subject, texts) => known(subject).map(|value| texts.contains(value)),
            Self::Matches(subject, pattern) => known(subject).map(|value| pattern.is_match(value)),
            Self::Not(inner) => inner.decide(known).map(|holds| !holds),
            Self::And(parts) => combine(parts, false),
            Self::Or(parts) => combine(parts, true),
        }
    }

    /// Of the conditions that it joins with `And`, those that look at the field. In a series that it may hold for, they
    /// decide alone.
    pub(crate) fn of_fields(&self) -> Self {
        match self {
            Self::And(parts) => parts.iter().map(Self::of_fields).fold(Self::ALL, Self::and),
            _ if self.looks_at_field() => self.clone(),
            _ => Self::ALL,
        }
    }

    fn looks_at_field(&self) -> bool {
        match self {
            Self::Equals(subject, _) | Self::Among(subject, _) | Self::Matches(subject, _) => {
                *subject == Subject::Field
            }
            Self::Not(inner) => inner.looks_at_field(),
            Self::And(parts) | Self::Or(parts) => parts.iter().any(Self::looks_at_field),
        }
    }

    /// The only measurements it can hold for, if it names them.
    pub(crate) fn named_measurements(&self) -> Option<Vec<&str>> {
        match self {
            Self::Equals(Subject::Measurement, name) => Some(vec![name]),
            Self::Among(Subject::Measurement, names) => {
                Some(names.iter().map(String::as_str).collect())
            }
            Self::And(parts) => parts.iter().find_map(Self::named_measurements),
            Self::Or(parts) => {
                let lists: Option<Vec<_>> = parts.iter().map(Self::named_measurements).collect();
                Some(lists?.concat())
            }
            _ => None,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Measurement => out.write_str("_measurement"),
            Self::Field => out.write_str("_field"),
            Self::Tag(key) if key.chars().all(|it| it.is_alphanumeric() || it == '_') => {
                out.write_str(key)
            }
            Self::Tag(key) => write!(out, "{key:?}"),
        }
    }
}

/// As in InfluxDB's deletes: `_measurement="air" AND room="den"`.
impl fmt::Display for Predicate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, joint, if_none) = match self {
            Self::Equals(subject, text) => return write!(out, "{subject}={text:?}"),
            Self::Matches(subject, pattern) => {
                return write!(out, "{subject}=~{:?}", pattern.as_str());
            }
            Self::Among(subject, texts) => return write!(out, "{subject} IN {texts:?}"),
            Self::Not(inner) => return write!(out, "NOT ({inner})"),
            Self::And(parts) => (parts, " AND ", "true"),
            Self::Or(parts) => (parts, " OR ", "false"),
        };
        let shown = parts.iter().map(|part| match part {
            Self::And(_) | Self::Or(_) => format!("({part})"),
            _ => part.to_string(),
        });
        if parts.is_empty() {
            out.write_str(if_none)
        } else {
            out.write_str(&shown.collect::<Vec<_>>().join(joint))
        }
    }
}

impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            other => Self::Not(Box::new(other)),
        }
    }
}
