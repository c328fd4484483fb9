//! What a filter says about one indexed field: the keys among which each match has an entry.
//!
//! Arrays make this subtle. `{a: {$gt: 1, $lt: 3}}` matches `a: [0, 4]` through two different
//! elements, so once a field has held an array its conditions cannot be intersected, unless an
//! `$elemMatch` ties them to one element.

use std::ops::Range;

use super::intervals::{Intervals, after, everything, point};
use crate::expr::Expr;
use crate::filter::{Comparison, Node, Test};
use crate::value::{Rank, key};
use crate::{Collation, Path, Text, Value};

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
#[derive(Clone)]
pub(super) struct Bounds {
    pub(super) keys: Intervals,
    pub(super) present: bool,
}

impl Target<'_> {
    /// `None` if the conditions say nothing of use about this field.
    pub(super) fn bounds(&self, conditions: &[Node]) -> Option<Bounds> {
        if self.multikey && self.path.has_position() {
            return None;
        }
        let mut found = Vec::new();
        conditions
            .iter()
            .for_each(|condition| self.collect(condition, self.path.parts(), &mut found));
        found.retain(|bounds| bounds.present || !self.leaves_only);
        let present = found.iter().any(|bounds| bounds.present) && !self.multikey;
        let best = if self.multikey {
            found
                .into_iter()
                .max_by_key(|bounds| (bounds.keys.is_points(), bounds.keys.0 != [everything()]))
        } else {
            found
                .into_iter()
                .reduce(|left, right| Bounds { keys: left.keys.intersect(&right.keys), present })
        };
        best.map(|bounds| Bounds { present: present || bounds.present, ..bounds })
    }

    /// `parts` is what remains of the field's path below any enclosing `$elemMatch`.
    fn collect(&self, condition: &Node, parts: &[Text], found: &mut Vec<Bounds>) {
        match condition {
            Node::Field(path, Test::Exists) if path.parts() == parts && !self.leaves_only => {
                found.push(Bounds { keys: Intervals::of([everything()]), present: true });
            }
            Node::Field(path, test) if path.parts() == parts => {
                found.extend(self.test(test).map(|keys| self.wrap(keys)))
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
            Node::Not(inner) if !self.multikey => {
                if let Node::Field(path, test) = &**inner
                    && path.parts() == parts
                    && is_exact(test)
                {
                    found.extend(self.test(test).map(|keys| self.wrap(keys.complement())));
                }
            }
            Node::Expr(expr) if !self.multikey => self.expression(expr, found),
            _ => {}
        }
    }

    fn wrap(&self, keys: Intervals) -> Bounds {
        Bounds { present: !keys.contains(&[Rank::Null as u8]), keys }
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
                vec![key::of_prefix(pattern.prefix()), point(self.key(&pattern.to_value())?)]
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
            found.extend(
                self.key(value)
                    .map(|key| self.wrap(Intervals::of([side(comparison, key, everything())]))),
            );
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
