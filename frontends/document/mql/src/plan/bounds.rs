//! What a filter says about one indexed field: the keys among which each match has an entry.
//!
//! Arrays make this subtle. `{a: {$gt: 1, $lt: 3}}` matches `a: [0, 4]` through two different
//! elements, so once a field has held an array its conditions cannot be intersected, unless an
//! `$elemMatch` ties them to one element.

use std::ops::Range;

use super::candidate::{Conditions, condition};
use super::intervals::{Intervals, after, everything, point};
use crate::expr::Expr;
use crate::filter::{Comparison, Node, Test};
use crate::value::{Rank, TYPE_NAMES, key};
use crate::{Collation, Path, Text, Value};

/// The key of null, and of a missing field.
const NULL: &[u8] = &[Rank::Null as u8];

/// One field of an index, as a query sees it.
pub(super) struct Target<'a> {
    pub(super) path: &'a Path,
    pub(super) multikey: bool,
    /// The index's collation.
    pub(super) collation: &'a Collation,
    /// Whether the query compares strings as the index does.
    pub(super) same_collation: bool,
    /// A wildcard index has no entry for a missing value, a document or a whole array.
    pub(super) leaves_only: bool,
}

/// The keys that a match must have, and whether it must have the field at all.
pub(super) struct Bounds {
    pub(super) keys: Intervals,
    pub(super) present: bool,
    /// The conditions that they come from.
    pub(super) uses: Conditions,
    /// Those of them that every document with such a key meets.
    pub(super) answers: Conditions,
    /// The number of the `$elemMatch` that they come from, if the field is one of its element's own.
    pub(super) element_match: Option<usize>,
}

/// What one condition gives for [`Bounds::answers`], before its number is known.
const ANSWERED: Conditions = Conditions::MAX;

impl Target<'_> {
    /// `None` if the conditions say nothing of use about this field.
    pub(super) fn bounds(&self, conditions: &[&Node]) -> Option<Bounds> {
        if self.multikey && self.path.has_position() {
            return None;
        }
        let mut found: Vec<Bounds> = Vec::new();
        for (number, node) in conditions.iter().enumerate() {
            let start = found.len();
            self.collect(node, self.path.parts(), &mut found);
            let is_of_element = matches!(node, Node::Field(array, Test::ElementFields(_))
                if array.parts().len() + 1 == self.path.parts().len());
            for bounds in &mut found[start..] {
                bounds.uses = condition(number);
                bounds.answers &= bounds.uses;
                bounds.element_match = is_of_element.then_some(number);
            }
        }
        found.retain(|bounds| bounds.present || !self.leaves_only);
        if self.multikey {
            return found.into_iter().max_by_key(|it| (it.keys.is_points(), !it.keys.is_all()));
        }
        found.into_iter().reduce(|left, right| Bounds {
            keys: left.keys.intersect(&right.keys),
            present: left.present || right.present,
            uses: left.uses | right.uses,
            answers: left.answers | right.answers,
            element_match: None,
        })
    }

    /// `parts` is what remains of the field's path below any enclosing `$elemMatch`.
    fn collect(&self, condition: &Node, parts: &[Text], found: &mut Vec<Bounds>) {
        match condition {
            Node::Field(path, Test::Exists) if path.parts() == parts && !self.leaves_only => {
                found.push(Bounds {
                    present: true,
                    ..self.wrap(Intervals::of([everything()]), false)
                });
            }
            Node::Field(path, test) if path.parts() == parts => {
                let is_exact = parts.len() == self.path.parts().len()
                    && match test {
                        Test::Regex(pattern) => pattern.prefix().is_all,
                        other => is_exact(other),
                    };
                found.extend(self.test(test).map(|keys| self.wrap(keys, is_exact)))
            }
            Node::Field(path, Test::ElementFields(inner)) => {
                if let Some(rest) = parts.strip_prefix(path.parts()) {
                    inner
                        .conjuncts()
                        .iter()
                        .filter(|inner| matches!(inner, Node::Field(..)))
                        .for_each(|inner| self.collect(inner, rest, found));
                }
            }
            Node::Not(inner) => match &**inner {
                Node::Field(path, Test::Exists) if path.parts() == parts => {
                    found.push(self.wrap(Intervals::of([point(NULL.to_vec())]), false));
                }
                Node::Field(path, test)
                    if path.parts() == parts && !self.multikey && is_exact(test) =>
                {
                    found.extend(self.test(test).map(|keys| self.wrap(keys.complement(), true)));
                }
                _ => {}
            },
            Node::Or(branches) => found.extend(self.union(branches)),
            Node::Expr(expr) if !self.multikey => self.expression(expr, found),
            _ => {}
        }
    }

    /// The bounds of an `$or` that is about this field alone, and so like an `$in`.
    fn union(&self, branches: &[Node]) -> Option<Bounds> {
        let (mut ranges, mut is_exact, mut present) = (Vec::new(), true, true);
        for branch in branches {
            let conditions: Vec<&Node> = branch.conjuncts().iter().collect();
            let bounds = self.bounds(&conditions)?;
            if bounds.uses.count_ones() as usize != conditions.len() {
                return None;
            }
            is_exact &= bounds.answers == bounds.uses;
            present &= bounds.present;
            ranges.extend(bounds.keys.0);
        }
        Some(Bounds { present, ..self.wrap(Intervals::of(ranges), is_exact) })
    }

    /// With `is_exact`, the keys are those of the values that pass, and no others.
    fn wrap(&self, keys: Intervals, is_exact: bool) -> Bounds {
        let present = !keys.contains(NULL);
        // An array has a null key for an element that is no document, which no filter takes for null. A wildcard
        // index has the same entries for a name with a dot as for a path.
        let is_answered = is_exact && (present || !self.multikey) && !self.leaves_only;
        let answers = if is_answered { ANSWERED } else { 0 };
        Bounds { keys, present, uses: 0, answers, element_match: None }
    }

    pub(super) fn test(&self, test: &Test) -> Option<Intervals> {
        let ranges = match test {
            Test::Compare(Comparison::Eq, value) => self.equal_to(value)?,
            Test::Compare(_, Value::Array(_) | Value::MinKey | Value::MaxKey) => return None,
            Test::Compare(comparison, value) if value.is_nan() => self
                .equal_to(value)
                .filter(|_| comparison.accepts(std::cmp::Ordering::Equal))
                .unwrap_or_default(),
            Test::Compare(comparison, value) => {
                vec![side(*comparison, self.key(value)?, key::of_rank(value.rank()))]
            }
            Test::In(values, patterns) if !values.is_long() => {
                let equal = values.values().map(|value| self.equal_to(value));
                let matching = patterns
                    .iter()
                    .map(|pattern| self.test(&Test::Regex(pattern.clone())).map(|keys| keys.0));
                let mut ranges = Vec::with_capacity(values.len());
                for some in equal.chain(matching) {
                    ranges.extend(some?);
                }
                ranges
            }
            Test::Regex(pattern) if self.collation.is_simple() => {
                vec![key::of_prefix(&pattern.prefix().text), point(self.key(&pattern.to_value())?)]
            }
            Test::Type(codes) => {
                codes.iter().map(|&code| self.of_type(code)).collect::<Option<_>>()?
            }
            Test::ElementValue(inner) => {
                let each = inner.conjuncts().iter().filter_map(|condition| match condition {
                    Node::Field(_, test @ (Test::Compare(..) | Test::In(..) | Test::Regex(_))) => {
                        self.test(test)
                    }
                    _ => None,
                });
                return each.reduce(|left, right| left.intersect(&right));
            }
            _ => return None,
        };
        Some(Intervals::of(ranges))
    }

    /// The keys of the rank that one of BSON's types belongs to.
    fn of_type(&self, code: u8) -> Option<Range<Vec<u8>>> {
        let rank = match TYPE_NAMES.iter().find(|(known, _)| *known == code)?.1 {
            "double" | "int" | "long" | "decimal" => Rank::Number,
            "string" | "symbol" => Rank::String,
            "object" if !self.leaves_only => Rank::Doc,
            "binData" => Rank::Binary,
            "objectId" => Rank::ObjectId,
            "bool" => Rank::Bool,
            "date" => Rank::Date,
            "null" => Rank::Null,
            "timestamp" => Rank::Timestamp,
            _ => return None,
        };
        // NaN is a number here, and lies before the others.
        Some(vec![rank as u8]..key::of_rank(rank).end)
    }

    /// An array equals a stored array, which is indexed by its elements, or an element of one.
    fn equal_to(&self, value: &Value) -> Option<Vec<Range<Vec<u8>>>> {
        let first = value.as_array().map(|items| items.first().unwrap_or(&Value::Undefined));
        [value].into_iter().chain(first).map(|value| self.key(value).map(point)).collect()
    }

    fn key(&self, value: &Value) -> Option<Vec<u8>> {
        let has_entry = !self.leaves_only || !matches!(value.rank(), Rank::Doc | Rank::Array);
        (has_entry && (self.same_collation || !value.holds_strings()))
            .then(|| key::encode(value, self.collation))
    }

    /// Expressions compare across types, and tell a missing value from null, which an index does not.
    fn expression(&self, expr: &Expr, found: &mut Vec<Bounds>) {
        let (comparison, path, value) = match expr {
            Expr::And(terms) => return terms.iter().for_each(|term| self.expression(term, found)),
            Expr::Compare(comparison, sides) => match &**sides {
                [Expr::Field(path), Expr::Literal(value)] => (*comparison, path, value),
                [Expr::Literal(value), Expr::Field(path)] => (comparison.flipped(), path, value),
                _ => return,
            },
            _ => return,
        };
        if path == self.path && value.rank() > Rank::Null {
            let keys = self.key(value).map(|key| side(comparison, key, everything()));
            found.extend(keys.map(|keys| self.wrap(Intervals::of([keys]), false)));
        }
    }
}

/// Whether the keys of a test are those of its matches and no others.
pub(super) fn is_exact(test: &Test) -> bool {
    match test {
        Test::Compare(_, value) => value.as_array().is_none(),
        Test::In(values, patterns) => {
            patterns.is_empty() && values.values().all(|value| value.as_array().is_none())
        }
        _ => false,
    }
}

fn side(comparison: Comparison, key: Vec<u8>, within: Range<Vec<u8>>) -> Range<Vec<u8>> {
    match comparison {
        Comparison::Eq => point(key),
        Comparison::Lt => within.start..key,
        Comparison::Lte => within.start..after(&key),
        Comparison::Gt => after(&key)..within.end,
        Comparison::Gte => key..within.end,
    }
}
