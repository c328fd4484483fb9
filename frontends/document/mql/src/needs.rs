//! Dependency analysis: which fields of its input a filter, an expression or a list of stages reads.

use std::collections::BTreeMap;

use crate::path::position;
use crate::{Path, Text};

/// With more paths than this, the whole document is the cheaper answer.
const MOST_PATHS: usize = 256;

/// The parts of a document on which a result depends. The default is none of it, as for a count.
///
/// A path stands for its value with everything below it, and for the documents and arrays on the way to it.
#[derive(Clone, Default)]
pub(crate) struct Needs {
    is_whole: bool,
    paths: BTreeMap<Text, Path>,
}

impl Needs {
    /// The whole document.
    pub(crate) fn whole() -> Self {
        Self { is_whole: true, paths: BTreeMap::new() }
    }

    /// The paths, of which none lies below another, unless the whole document is needed.
    pub(crate) fn paths(&self) -> Option<impl Iterator<Item = &Path> + Clone> {
        (!self.is_whole).then(|| self.paths.values())
    }

    /// Whether the top-level field `name`, or anything below it, is needed.
    pub(crate) fn has_field(&self, name: &str) -> bool {
        self.is_whole || self.paths.values().any(|path| path.parts()[0] == name)
    }

    /// Adds a path. One that may name a position in an array needs all of that array.
    pub(crate) fn add(&mut self, path: &Path) {
        if let Some(place) = path.parts()[1..].iter().position(|part| position(part).is_some()) {
            return self.add_parts(&path.parts()[..=place]);
        }
        if self.is_whole || self.paths.values().any(|own| own.covers(path)) {
            return;
        }
        self.forget(path);
        self.paths.insert(path.as_str().into(), path.clone());
        if self.paths.len() > MOST_PATHS {
            *self = Self::whole();
        }
    }

    /// Adds the path that has these parts.
    pub(crate) fn add_parts(&mut self, parts: &[Text]) {
        match Path::from_parts(parts) {
            Ok(path) => self.add(&path),
            Err(_) => *self = Self::whole(),
        }
    }

    /// Adds all that `other` needs.
    pub(crate) fn extend(&mut self, other: &Self) {
        match other.paths() {
            Some(paths) => paths.for_each(|path| self.add(path)),
            None => *self = Self::whole(),
        }
    }

    /// Drops the paths at and below `path`, which a stage overwrites.
    pub(crate) fn forget(&mut self, path: &Path) {
        self.paths.retain(|_, own| !path.covers(own));
    }

    /// Drops the paths whose top-level field is one that a stage overwrites.
    pub(crate) fn forget_fields(&mut self, is_overwritten: impl Fn(&str) -> bool) {
        self.paths.retain(|_, own| !is_overwritten(&own.parts()[0]));
    }
}
