//! What can be known of a filter without applying it.

use super::{Filter, Node};
use crate::needs::Needs;

impl Filter {
    /// Adds the fields that it reads. `$text` reads those of its index, which it does not know.
    pub(crate) fn add_needs(&self, needs: &mut Needs) {
        if self.search.is_some() {
            *needs = Needs::whole();
        }
        self.root.add_needs(needs);
    }
}

impl Node {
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
