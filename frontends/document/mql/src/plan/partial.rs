//! Whether a query may use a partial index: every match must pass the index's filter.
//!
//! The test errs on the safe side. It proves each of the index's conditions from a single one of
//! the query's.

use super::bounds::{Target, is_exact};
use crate::Collation;
use crate::filter::{Comparison, Node, Test};

pub(super) fn implies(
    query: &[&Node],
    required: &Node,
    collation: &Collation,
    same_collation: bool,
) -> bool {
    let follows =
        |query: &[&Node], required: &Node| implies(query, required, collation, same_collation);
    let in_case = |case: &Node| follows(&Vec::from_iter(case.conjuncts()), required);
    let by_cases =
        |condition: &Node| matches!(condition, Node::Or(cases) if cases.iter().all(in_case));
    match required {
        Node::And(all) => all.iter().all(|required| follows(query, required)),
        Node::Or(any) => {
            any.iter().any(|required| follows(query, required))
                || query.iter().copied().any(by_cases)
        }
        Node::Field(path, wanted) => {
            let target =
                Target { path, multikey: true, collation, same_collation, leaves_only: false };
            let proves = |condition: &Node| match condition {
                Node::Field(other, given) if other == path => {
                    test_implies(&target, condition, given, wanted)
                }
                other => by_cases(other),
            };
            query.iter().copied().any(proves)
        }
        _ => false,
    }
}

fn test_implies(target: &Target<'_>, condition: &Node, given: &Test, wanted: &Test) -> bool {
    match (given, wanted) {
        (_, Test::Exists) => target.bounds(&[condition]).is_some_and(|bounds| bounds.present),
        (Test::Type(given), Test::Type(wanted)) => given.iter().all(|code| wanted.contains(code)),
        // A number equals numbers of other types, and null matches a missing value.
        (Test::Compare(Comparison::Eq, value), Test::Type(wanted)) => {
            !value.is_number() && !value.is_nullish() && wanted.contains(&value.type_code())
        }
        _ if is_exact(given) && is_exact(wanted) => target
            .test(given)
            .zip(target.test(wanted))
            .is_some_and(|(given, wanted)| given.intersect(&wanted) == given),
        _ => false,
    }
}
