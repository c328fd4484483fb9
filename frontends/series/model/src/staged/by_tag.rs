//! An index of the staged series' tags, for a reader that looks up many values one at a time.

use foldhash::HashMap;

use super::Staged;
use crate::series_key::tags_of;
use crate::{Predicate, Subject};

/// The numbers of the staged series under each tag and value.
pub(crate) struct ByTag(HashMap<String, HashMap<String, Vec<usize>>>);

impl ByTag {
    pub(crate) fn new(staged: &Staged) -> Self {
        let mut index = Self(HashMap::default());
        for series in 0..staged.names.len() {
            for (tag, value) in tags_of(staged.name(series)) {
                let values = index.0.entry(tag.into()).or_default();
                values.entry(value.into()).or_default().push(series);
            }
        }
        index
    }

    /// At least the series that `predicate` holds for, if it pins a tag to one value.
    pub(crate) fn candidates(&self, predicate: &Predicate) -> Option<&[usize]> {
        match predicate {
            Predicate::Equals(Subject::Tag(tag), value) if !value.is_empty() => {
                let found = self.0.get(tag).and_then(|values| values.get(value));
                Some(found.map_or(&[], Vec::as_slice))
            }
            Predicate::And(parts) => {
                parts.iter().filter_map(|part| self.candidates(part)).min_by_key(|it| it.len())
            }
            _ => None,
        }
    }
}
