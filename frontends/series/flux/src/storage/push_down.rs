//! Turns a filter function into a predicate that the tag index can answer.
//!
//! The two disagree about a missing tag. In Flux it is null, and a comparison with null is neither
//! true nor false; in a predicate it is `""`. So the translation asks for the series where a
//! condition is *true*, or where it is *false*, and each comparison also requires the tag to exist,
//! unless it is one that follows the rules of storage (see [`super::filter`]).

use trefoil_series::{Predicate, Subject};

use super::filter::{Term, subject, terms};
use crate::runtime::{Context, Frame, FromValue, Function, Name, Native, Value};
use crate::syntax::{Binary, Expr, Node, Unary};

/// A predicate that holds wherever `filter` can, and whether it says all that `filter` says.
pub(super) fn translate(context: &Context, filter: &Function) -> (Predicate, bool) {
    let Some((closure, terms)) = terms(filter).filter(|_| context.push_down) else {
        return (Predicate::ALL, false);
    };
    let frame = &closure.frame(context, Vec::new());
    let translate = |&Term { expr, follows_storage }: &Term| {
        Translator { frame, follows_storage }.where_it_is(true, expr)
    };
    let predicates: Vec<_> = terms.iter().filter_map(translate).collect();
    let complete = predicates.len() == terms.len();
    (Predicate::And(predicates), complete)
}

struct Translator<'a> {
    frame: &'a Frame<'a>,
    follows_storage: bool,
}

impl Translator<'_> {
    /// The series for which `expr` is `wanted`, if a predicate can say.
    fn where_it_is(&self, wanted: bool, expr: &Expr) -> Option<Predicate> {
        if let Some(constant) = self.constant::<Option<bool>>(expr) {
            return Some(if constant == Some(wanted) { Predicate::ALL } else { Predicate::NONE });
        }
        match &expr.node {
            Node::And(operands) | Node::Or(operands) => {
                let parts = operands
                    .iter()
                    .map(|it| self.where_it_is(wanted, it))
                    .collect::<Option<_>>()?;
                let needs_all = matches!(expr.node, Node::And(_)) == wanted;
                Some(if needs_all { Predicate::And(parts) } else { Predicate::Or(parts) })
            }
            Node::Unary(Unary::Not, inner) => self.where_it_is(!wanted, inner),
            Node::Unary(Unary::Exists, inner) => Some(polarize(wanted, exists(subject(inner)?))),
            Node::Binary(operator, left, right) => self.comparison(wanted, *operator, left, right),
            Node::Conditional(parts) => {
                let taken =
                    if self.constant::<Option<bool>>(&parts[0])? == Some(true) { 1 } else { 2 };
                self.where_it_is(wanted, &parts[taken])
            }
            Node::Call { callee, piped: None, arguments } if arguments.len() == 2 => {
                let Function::Native(Native { name: "contains", .. }) = self.constant(callee)?
                else {
                    return None;
                };
                let argument =
                    |name: &str| arguments.iter().find(|it| *it.0 == *name).map(|it| &it.1);
                let subject = subject(argument("value")?)?;
                let set: Vec<Name> = self.constant(argument("set")?)?;
                let options = set.iter().filter(|text| !text.is_empty());
                Some(polarize(wanted, Predicate::among(subject, options.map(Name::to_string))))
            }
            _ => None,
        }
    }

    fn comparison(
        &self,
        wanted: bool,
        operator: Binary,
        left: &Expr,
        right: &Expr,
    ) -> Option<Predicate> {
        let (subject, operand) = match operator {
            Binary::Equal | Binary::NotEqual if subject(left).is_none() => (subject(right)?, left),
            _ => (subject(left)?, right),
        };
        let test = match (operator, self.constant(operand)?) {
            (Binary::Equal | Binary::NotEqual, Value::String(text)) => {
                Predicate::Equals(subject.clone(), text.to_string())
            }
            (Binary::Matches | Binary::NotMatches, Value::Regex(pattern)) => {
                Predicate::Matches(subject.clone(), (*pattern).clone())
            }
            _ => return None,
        };
        let test = polarize(wanted == matches!(operator, Binary::Equal | Binary::Matches), test);
        let absent_is_null = !self.follows_storage || operator == Binary::Equal;
        Some(if absent_is_null && test.holds_for_absent_tags() {
            test.and(exists(subject))
        } else {
            test
        })
    }

    /// The value of an expression that does not look at the row. A failure is left for the row
    /// filter to report.
    fn constant<T: FromValue>(&self, expr: &Expr) -> Option<T> {
        (!expr.uses_locals()).then(|| self.frame.evaluate(expr).and_then(T::convert).ok())?
    }
}

pub(super) fn exists(subject: Subject) -> Predicate {
    !Predicate::Equals(subject, String::new())
}

fn polarize(wanted: bool, predicate: Predicate) -> Predicate {
    if wanted { predicate } else { !predicate }
}
