//! What can be known of an expression without evaluating it.

use super::Expr;
use crate::needs::Needs;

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

    /// Adds the fields that it reads.
    pub(crate) fn add_needs(&self, needs: &mut Needs) {
        self.walk(&mut |expr| match expr {
            Self::Field(path) => needs.add(path),
            Self::Root => *needs = Needs::whole(),
            _ => {}
        });
    }
}
