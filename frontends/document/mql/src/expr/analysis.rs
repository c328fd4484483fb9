//! What can be known of an expression without evaluating it.

use super::Expr;
use crate::Path;
use crate::needs::Needs;

/// The functions that take any values, and give the same result for them each time.
const TOTAL_FUNCTIONS: [&str; 6] = ["$ne", "$cmp", "$not", "$type", "$isArray", "$isNumber"];

/// Calls `$visit` with each expression directly below `$expr`, by shared or by mutable reference.
macro_rules! each_child {
    ($expr:expr, $visit:ident, $iter:ident, $($reference:tt)+) => {
        match $expr {
            Expr::Literal(_) | Expr::Field(_) | Expr::Root | Expr::Local(_) | Expr::TextScore => {}
            Expr::Descend(start, _) => $visit(start),
            Expr::Array(terms) | Expr::And(terms) | Expr::Or(terms) | Expr::IfNull(terms) => {
                terms.$iter().for_each($visit)
            }
            Expr::Object(fields) => fields.$iter().for_each(|(_, field)| $visit(field)),
            Expr::Call(_, arguments) => arguments.$iter().flatten().for_each($visit),
            Expr::Compare(_, sides) => sides.$iter().for_each($visit),
            Expr::Switch(cases, default) => {
                cases.$iter().flatten().for_each(&mut *$visit);
                default.$iter().for_each(|default| $visit(default));
            }
            Expr::SetFields(input, changes) => {
                $visit(input);
                changes.$iter().flatten().for_each($visit);
            }
            Expr::Let(bindings, body) => {
                bindings.$iter().for_each(|(_, value)| $visit(value));
                $visit(body);
            }
            Expr::Map(each) | Expr::Filter(each) | Expr::Reduce(each) => {
                $visit($($reference)+ each.input);
                $visit($($reference)+ each.body);
                $visit($($reference)+ each.extra);
            }
        }
    };
}

impl Expr {
    /// Visits this expression and all below it.
    fn walk(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
        let below = &mut |child: &Self| child.walk(visit);
        each_child!(self, below, iter, &)
    }

    fn walk_mut(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        visit(self);
        let below = &mut |child: &mut Self| child.walk_mut(visit);
        each_child!(self, below, iter_mut, &mut)
    }

    /// How many nodes it has.
    pub(crate) fn size(&self) -> usize {
        let mut nodes = 0;
        self.walk(&mut |_| nodes += 1);
        nodes
    }

    /// Whether some document could make it fail, or give a random value.
    pub(crate) fn can_fail(&self) -> bool {
        let mut can_fail = false;
        self.walk(&mut |expr| {
            can_fail |= match expr {
                Self::Call(function, _) => !TOTAL_FUNCTIONS.contains(&function.name),
                Self::Switch(_, default) => default.is_none(),
                Self::TextScore
                | Self::SetFields(..)
                | Self::Map(_)
                | Self::Filter(_)
                | Self::Reduce(_) => true,
                _ => false,
            }
        });
        can_fail
    }

    /// The same expression on other paths, if each has one and it does not read the whole document.
    pub(crate) fn renamed(&self, rename: &dyn Fn(&Path) -> Option<Path>) -> Option<Self> {
        let (mut copy, mut is_complete) = (self.clone(), true);
        copy.walk_mut(&mut |expr| match expr {
            Self::Field(path) => match rename(path) {
                Some(renamed) => *path = renamed,
                None => is_complete = false,
            },
            Self::Root => is_complete = false,
            _ => {}
        });
        is_complete.then_some(copy)
    }

    /// Adds the fields that it reads.
    pub(crate) fn add_needs(&self, needs: &mut Needs) {
        self.walk(&mut |expr| match expr {
            Self::Field(path) => needs.add(path),
            Self::Root => *needs = Needs::whole(),
            _ => {}
        });
    }
}
