//! What names a series: a measurement and its tags.

use std::fmt;
use std::sync::Arc;

const SEPARATOR: char = '\0';
/// InfluxDB's limit on a measurement with its tags.
pub(crate) const MAX_KEY_BYTES: usize = 65_535;
const RESERVED_TAGS: [&str; 3] = ["time", "_measurement", "_field"];

/// A measurement and its tags, sorted by key. Cheap to clone.
///
/// It is one string, `measurement␀key␀value␀…`, so keys hash and compare as plain bytes and
/// sort by measurement, then tag by tag.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesKey(Arc<str>);

impl SeriesKey {
    /// Sorts and checks `tags`. The error is the reason why no series can have this name.
    pub(crate) fn new<T: AsRef<str>>(
        measurement: &str,
        tags: &mut [(T, T)],
    ) -> Result<Self, String> {
        if measurement.is_empty() {
            return Err("missing measurement".into());
        }
        tags.sort_unstable_by(|left, right| left.0.as_ref().cmp(right.0.as_ref()));
        let mut text = String::from(measurement);
        let mut previous = "";
        for (key, value) in tags.iter().map(|(key, value)| (key.as_ref(), value.as_ref())) {
            match key {
                "" => return Err("missing tag key".into()),
                _ if value.is_empty() => return Err("missing tag value".into()),
                _ if key == previous => return Err("duplicate tags".into()),
                _ if RESERVED_TAGS.contains(&key) => {
                    return Err(format!("invalid tag key: {key:?} is reserved"));
                }
                _ => previous = key,
            }
            for part in [key, value] {
                text.push(SEPARATOR);
                text.push_str(part);
            }
        }
        if text.len() > MAX_KEY_BYTES {
            return Err(format!("max key length exceeded: {} > {MAX_KEY_BYTES}", text.len()));
        }
        if memchr::memchr_iter(0, text.as_bytes()).count() != 2 * tags.len() {
            return Err("a measurement or tag contains a NUL character".into());
        }
        Ok(Self(text.into()))
    }

    /// The quick way to the key of `measurement,key=value,…` with no escapes and its tags in order. `None` for any other text,
    /// valid or not.
    pub(crate) fn plain_text<'a>(raw: &[u8], scratch: &'a mut Vec<u8>) -> Option<&'a str> {
        scratch.clear();
        scratch.extend_from_slice(Some(raw).filter(|raw| raw.len() <= MAX_KEY_BYTES)?);
        let (mut start, mut in_key, mut previous) = (0, false, &raw[..0]);
        for (place, &byte) in raw.iter().enumerate() {
            if !matches!(byte, b',' | b'=' | b'\\' | 0) {
                continue;
            }
            let part = &raw[start..place];
            if part.is_empty() || byte != if in_key { b'=' } else { b',' } {
                return None;
            }
            if in_key {
                if part <= previous || RESERVED_TAGS.iter().any(|tag| tag.as_bytes() == part) {
                    return None;
                }
                previous = part;
            }
            (scratch[place], start, in_key) = (SEPARATOR as u8, place + 1, !in_key);
        }
        str::from_utf8(scratch).ok().filter(|_| !in_key && start < raw.len())
    }

    pub(crate) fn from_stored(text: &str) -> Self {
        Self(text.into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The measurement.
    pub fn measurement(&self) -> &str {
        measurement_of(&self.0)
    }

    /// The tags, sorted by key.
    pub fn tags(&self) -> impl Iterator<Item = (&str, &str)> {
        tags_of(&self.0)
    }

    /// The value of one tag.
    pub fn tag(&self, key: &str) -> Option<&str> {
        tag_of(&self.0, key)
    }
}

pub(crate) fn measurement_of(key: &str) -> &str {
    &key[..key.bytes().position(|byte| byte == SEPARATOR as u8).unwrap_or(key.len())]
}

pub(crate) fn tags_of(key: &str) -> impl Iterator<Item = (&str, &str)> {
    // The parts are too short for `split` to pay for its setup.
    let mut rest = key.get(measurement_of(key).len() + 1..);
    let mut part = move || {
        let part = measurement_of(rest?);
        rest = rest?.get(part.len() + 1..);
        Some(part)
    };
    std::iter::from_fn(move || Some((part()?, part()?)))
}

pub(crate) fn tag_of<'a>(key: &'a str, wanted: &str) -> Option<&'a str> {
    tags_of(key).find(|(name, _)| *name == wanted).map(|(_, value)| value)
}

/// As in line protocol: `cpu,host=a`.
impl fmt::Display for SeriesKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        use crate::line_protocol::{MEASUREMENT_SPECIALS, NAME_SPECIALS, escape};
        escape(out, self.measurement(), MEASUREMENT_SPECIALS)?;
        for (key, value) in self.tags() {
            out.write_str(",")?;
            escape(out, key, NAME_SPECIALS)?;
            out.write_str("=")?;
            escape(out, value, NAME_SPECIALS)?;
        }
        Ok(())
    }
}

impl fmt::Debug for SeriesKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
