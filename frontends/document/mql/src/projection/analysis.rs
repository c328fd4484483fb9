//! What can be known of a projection without applying it.

use super::{Level, Projection, Rule};
use crate::needs::Needs;
use crate::pipeline::Origin;
use crate::{Path, Text};

impl Projection {
    /// What it needs of its input, if `later` is needed of its output.
    pub(crate) fn needs(&self, later: Needs) -> Needs {
        let mut needs = Needs::default();
        if self.inclusive {
            for (name, rule) in self.root.rules.iter().filter(|rule| later.has_field(&rule.0)) {
                rule.add_kept(&mut vec![name.clone()], &mut needs);
            }
        } else {
            needs = later;
            needs.forget_fields(|name| {
                matches!(self.rule(name), Some(Rule::Drop | Rule::Compute(_)))
            });
        }
        self.root.add_computed(&mut needs);
        if let Some((path, query)) = &self.positional {
            needs.add_parts(&path.parts()[..1]);
            query.add_needs(&mut needs);
        }
        needs
    }

    /// Where in its input the value at `path` of its output came from.
    pub(crate) fn origin(&self, path: &Path) -> Option<Origin> {
        if self.positional.is_some() {
            return None;
        }
        let mut level = &self.root;
        for (depth, name) in path.parts().iter().enumerate() {
            let rule = level.places.get(str::as_bytes(name)).map(|&number| &level.rules[number].1);
            match rule {
                None if !self.inclusive => return Some(Origin::Exact(path.clone())),
                Some(Rule::Keep) => return Some(Origin::Exact(path.clone())),
                Some(Rule::Compute(expr)) => {
                    return Origin::within(expr, &path.parts()[depth + 1..]);
                }
                // Computing turns scalars into documents, and including moves the elements of an array.
                Some(Rule::Nested(inner)) if !inner.computes && !path.has_position() => {
                    level = inner
                }
                _ => return None,
            }
        }
        None
    }

    /// The top-level fields that it keeps, if it does nothing else.
    pub(crate) fn kept(&self) -> Option<Vec<&Text>> {
        let rules = &self.root.rules;
        let only_keeps = rules.iter().all(|rule| matches!(rule.1, Rule::Keep | Rule::Drop));
        let kept = rules.iter().filter(|rule| matches!(rule.1, Rule::Keep)).map(|rule| &rule.0);
        (self.inclusive && self.positional.is_none() && only_keeps).then(|| kept.collect())
    }

    /// Whether it computes a top-level field and leaves it where it stands.
    pub(crate) fn overwrites(&self, name: &str) -> bool {
        !self.inclusive && matches!(self.rule(name), Some(Rule::Compute(_)))
    }

    /// The rule for a top-level field.
    fn rule(&self, name: &str) -> Option<&Rule> {
        self.root.places.get(name.as_bytes()).map(|&number| &self.root.rules[number].1)
    }
}

impl Rule {
    /// Adds what an inclusion copies from the field at `parts`.
    fn add_kept(&self, parts: &mut Vec<Text>, needs: &mut Needs) {
        match self {
            Self::Drop | Self::Compute(_) => {}
            // A computed field is set in each element, if its parent is an array.
            Self::Nested(level) if !level.computes => {
                for (name, rule) in &level.rules {
                    parts.push(name.clone());
                    rule.add_kept(parts, needs);
                    parts.pop();
                }
            }
            _ => needs.add_parts(parts),
        }
    }
}

impl Level {
    /// Adds what the expressions at and below this level read.
    fn add_computed(&self, needs: &mut Needs) {
        for (_, rule) in &self.rules {
            match rule {
                Rule::Compute(expr) => expr.add_needs(needs),
                Rule::Nested(level) => level.add_computed(needs),
                Rule::FirstMatch(filter) => filter.add_needs(needs),
                Rule::Keep | Rule::Drop | Rule::Slice(..) => {}
            }
        }
    }
}
