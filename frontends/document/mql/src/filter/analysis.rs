//! What can be known of a filter without applying it.

use super::{Filter, Node, Test};
use crate::needs::Needs;
use crate::tally::NODE_BYTES;
use crate::value::Rank;
use crate::{Path, Value};

impl Filter {
    /// Adds the fields that it reads. `$text` reads those of its index, which it does not know.
    pub(crate) fn add_needs(&self, needs: &mut Needs) {
        if self.search.is_some() {
            *needs = Needs::whole();
        }
        self.root.add_needs(needs);
    }
}

impl Test {
    fn can_fail(&self) -> bool {
        match self {
            Self::Regex(pattern) => pattern.can_give_up(),
            Self::In(_, patterns) => patterns.iter().any(|pattern| pattern.can_give_up()),
            Self::ElementFields(node) | Self::ElementValue(node) => node.can_fail(),
            _ => false,
        }
    }
}

impl Node {
    /// Whether some document could make it fail, or it is random.
    pub(crate) fn can_fail(&self) -> bool {
        self.any(&mut |node| match node {
            Self::And(_) | Self::Or(_) | Self::Not(_) => false,
            Self::Field(_, test) => test.can_fail(),
            Self::Expr(expr) => expr.can_fail(),
            Self::Schema(_) | Self::Sample(_) => true,
        })
    }

    /// Whether it only compares fields with values, and so cannot tell equal values apart, nor null from nothing.
    pub(crate) fn only_compares(&self) -> bool {
        !self.any(&mut |node| match node {
            Self::And(_) | Self::Or(_) | Self::Not(_) | Self::Field(_, Test::Compare(..)) => false,
            Self::Field(_, Test::In(_, patterns)) => !patterns.is_empty(),
            _ => true,
        })
    }

    /// Whether it holds only by the scalars that it finds, so that finding more of them cannot make it false.
    pub(crate) fn needs_a_scalar(&self) -> bool {
        let is_scalar = |value: &Value| {
            !value.is_nullish()
                && !matches!(value.rank(), Rank::MinKey | Rank::MaxKey | Rank::Doc | Rank::Array)
        };
        !self.any(&mut |node| match node {
            Self::And(_) | Self::Or(_) | Self::Field(_, Test::Regex(_)) => false,
            Self::Field(_, Test::Compare(_, value)) => !is_scalar(value),
            Self::Field(_, Test::In(values, _)) => !values.values().all(is_scalar),
            _ => true,
        })
    }

    /// The same condition on other paths, if each has one and it does not read the whole document.
    pub(crate) fn renamed(&self, rename: &dyn Fn(&Path) -> Option<Path>) -> Option<Self> {
        let each =
            |nodes: &[Self]| nodes.iter().map(|node| node.renamed(rename)).collect::<Option<_>>();
        Some(match self {
            Self::And(children) => Self::And(each(children)?),
            Self::Or(children) => Self::Or(each(children)?),
            Self::Not(child) => child.renamed(rename)?.negated(),
            Self::Field(path, test) => Self::Field(rename(path)?, test.clone()),
            Self::Expr(expr) => Self::Expr(expr.renamed(rename)?),
            Self::Schema(_) => return None,
            Self::Sample(rate) => Self::Sample(*rate),
        })
    }

    /// About what a copy of it takes. Its values are shared.
    pub(crate) fn memory(&self) -> usize {
        let mut bytes = 0;
        self.any(&mut |node| {
            bytes += match node {
                Self::Field(_, Test::ElementFields(inner) | Test::ElementValue(inner)) => {
                    inner.memory()
                }
                Self::Expr(expr) => expr.size() * NODE_BYTES,
                _ => NODE_BYTES,
            };
            false
        });
        bytes
    }

    /// Adds the fields that it reads.
    pub(crate) fn add_needs(&self, needs: &mut Needs) {
        match self {
            Self::And(children) | Self::Or(children) => {
                children.iter().for_each(|child| child.add_needs(needs));
            }
            Self::Not(child) => child.add_needs(needs),
            Self::Field(path, _) => needs.add(path),
            Self::Expr(expr) => expr.add_needs(needs),
            Self::Schema(_) => *needs = Needs::whole(),
            Self::Sample(_) => {}
        }
    }
}
