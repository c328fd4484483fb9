//! What can be known of a projection without applying it.

use super::{Level, Projection, Rule};
use crate::Text;
use crate::needs::Needs;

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
