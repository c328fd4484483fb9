//! Working out the candidates that each index offers for a filter and a sort.

use std::collections::BTreeSet;
use std::sync::Arc;

use trefoil_engine::{Direction, KeyRange};

use super::bounds::{Bounds, Target};
use super::candidate::{Candidate, Conditions, condition, disjoint};
use super::intervals::{Intervals, point};
use super::ranges::{self, MAX_RANGES};
use super::shape::{Column, Shape};
use super::{Optimization, partial};
use crate::collection::Collection;
use crate::filter::partial::conditions as required;
use crate::filter::{Node, Test};
use crate::index::{Index, Kind, hashed};
use crate::scan::Source;
use crate::value::key;
use crate::{Collation, Doc, Path, Result, SortOrder, ensure, layout};

/// Candidates with more than [`MAX_RANGES`] together take this part of what one query may.
const CANDIDATES_DIVISOR: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Planner<'a> {
    pub(super) source: &'a Arc<Source>,
    pub(super) collection: &'a Collection,
    pub(super) order: Option<&'a Arc<SortOrder>>,
    /// The query's collation.
    pub(super) collation: &'a Collation,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(source: &'a Arc<Source>, order: Option<&'a Arc<SortOrder>>) -> Self {
        let collation = &source.filter.context().collation;
        Self { source, collection: &source.collection, order, collation }
    }

    pub(super) fn unordered(self) -> Self {
        Self { order: None, ..self }
    }

    /// Whether all that is wanted of a match is that there is one.
    pub(super) fn needs_no_field(&self) -> bool {
        self.source.needs.paths().is_some_and(|mut paths| paths.next().is_none())
    }

    pub(super) fn natural(&self, direction: Direction, conditions: &[&Node]) -> Candidate {
        Candidate {
            ranges: vec![layout::all_records(self.collection.id)],
            direction,
            natural: true,
            is_conclusive: conditions.is_empty(),
            cover: (self.needs_no_field() && Optimization::Covering.is_on()).then(Vec::new),
            ..Candidate::default()
        }
    }

    pub(super) fn terms(&self, place: usize, terms: &BTreeSet<String>) -> Candidate {
        let prefix = layout::entries(&self.collection.indexes[place]);
        let range = |term: &String| KeyRange::prefix(&prefix.clone().with(term.as_bytes()));
        Candidate {
            index: Some(place),
            prefix_bytes: prefix.len(),
            ranges: disjoint(terms.iter().map(range).collect()),
            repeats: terms.len() > 1,
            ..Candidate::default()
        }
    }

    /// The places of the indexes that pass `is_wanted`, and are ready, visible, and not partial in a way that
    /// would lose matches.
    pub(super) fn usable(
        &self,
        conditions: &[&Node],
        is_wanted: impl Fn(&Index) -> bool,
    ) -> impl Iterator<Item = usize> {
        (0..self.collection.indexes.len()).filter(move |&place| {
            let index = &self.collection.indexes[place];
            let collation = &index.definition.collation;
            let is_complete = || {
                self.partial_filter(index).is_some_and(|required| {
                    partial::implies(conditions, required, collation, collation == self.collation)
                })
            };
            index.ready
                && !index.definition.hidden
                && is_wanted(index)
                && (index.definition.partial.is_none() || is_complete())
        })
    }

    fn partial_filter(&self, index: &'a Index) -> Option<&'a Node> {
        index.definition.partial.as_ref()?.compiled(&self.source.tx).ok().and_then(required)
    }

    /// Every way through an index that narrows the search or gives the order, the most promising first.
    pub(super) fn candidates(&self, conditions: &[&Node]) -> Vec<Candidate> {
        if conditions.is_empty() && self.order.is_none() {
            return Vec::new();
        }
        // Most indexes have nothing to do with a query, and it should not pay for them.
        let may_lead = |path: &Path| {
            self.order.is_some_and(|order| order.has(path))
                || conditions.iter().any(|condition| may_bound(condition, path))
        };
        let is_wanted =
            |index: &Index| index.definition.fields.first().is_none_or(|it| may_lead(&it.path));
        let by_id = self.collection.definition.cap.is_none()
            && may_lead(Column::of(self.collection, None, 0).path);
        let places =
            by_id.then_some(None).into_iter().chain(self.usable(conditions, is_wanted).map(Some));
        // Many indexes may serve one list. Past the memory that it was given, the first have to do.
        let mut room_bytes = None;
        let fits = |candidate: &Candidate| {
            let checked: usize = candidate.checks.iter().map(|check| check.1.len()).sum();
            if candidate.ranges.len().max(checked) <= MAX_RANGES {
                return true;
            }
            let room_bytes = room_bytes.get_or_insert_with(|| {
                self.source.tx.request().reservation().spare_bytes() / CANDIDATES_DIVISOR
            });
            let has_room = *room_bytes > 0;
            *room_bytes = room_bytes.saturating_sub(candidate.memory());
            has_room
        };
        let all = places.flat_map(|place| self.build(place, conditions, false));
        let mut found: Vec<_> =
            all.filter(|it| it.narrowness > 0 || it.sorted.is_some()).filter(fits).collect();
        found.sort_by_key(|candidate| std::cmp::Reverse(candidate.promise()));
        found
    }

    /// The ways to use one index. If `is_forced`, even one that is sparse and would lose matches.
    pub(super) fn build(
        &self,
        place: Option<usize>,
        conditions: &[&Node],
        is_forced: bool,
    ) -> Vec<Candidate> {
        let index = place.map(|place| &self.collection.indexes[place]);
        match place.zip(index.map(|index| &index.definition.kind)) {
            Some((_, Kind::Text(_))) => Vec::new(),
            Some((place, Kind::Wildcard(wildcard))) => {
                let paths = conditions.iter().filter_map(|condition| {
                    if let Node::Field(path, _) = condition { Some(path) } else { None }
                });
                let candidates = paths.filter(|path| wildcard.holds(path.as_str())).map(|path| {
                    let shape = Shape::of_wildcard(self.collection, place, path);
                    self.within(&shape, &self.bounds(&shape, conditions), conditions)
                });
                candidates.filter(|candidate| candidate.narrowness > 0).collect()
            }
            _ => {
                let shape = Shape::new(self.collection, place);
                let bounds = self.bounds(&shape, conditions);
                let is_sparse = index.is_some_and(|index| index.definition.sparse);
                let has_field = bounds.iter().take(shape.fields).flatten().any(|it| it.present);
                if is_sparse && !is_forced && !has_field {
                    return Vec::new();
                }
                let mut candidate = self.within(&shape, &bounds, conditions);
                candidate.is_partial =
                    is_sparse || index.is_some_and(|index| index.definition.partial.is_some());
                // Such an index holds only some documents, so even all of it is a narrowing.
                candidate.narrowness += usize::from(candidate.is_partial && bounds[0].is_some());
                vec![candidate]
            }
        }
    }

    /// The bounds of each column that is in the keys.
    fn bounds(&self, shape: &Shape<'_>, conditions: &[&Node]) -> Vec<Option<Bounds>> {
        let mut found: Vec<Option<Bounds>> = Vec::with_capacity(shape.columns.len());
        for column in &shape.columns[..shape.columns_in_key()] {
            let target = Target {
                path: column.path,
                multikey: column.multikey,
                collation: column.collation,
                same_collation: column.collation == self.collation,
                leaves_only: shape.is_wildcard(),
            };
            // Conditions on two fields of one array may hold for different elements, and so for different
            // entries, unless one `$elemMatch` has both.
            let in_same_array = found.iter().zip(&shape.columns).find_map(|(bounds, other)| {
                let may_share = other.path.parts()[0] == column.path.parts()[0];
                bounds.as_ref().filter(|_| column.multikey && other.multikey && may_share)
            });
            let bounds = match in_same_array {
                Some(other) => other.element_match.and_then(|number| {
                    let bounds = target.bounds(&conditions[number..=number])?;
                    bounds.element_match?;
                    Some(Bounds {
                        uses: other.uses,
                        answers: 0,
                        element_match: Some(number),
                        ..bounds
                    })
                }),
                None => target.bounds(conditions),
            };
            found.push(bounds.and_then(|bounds| match column.hashed {
                false => Some(bounds),
                true if bounds.keys.is_points() => {
                    let hashes = bounds.keys.0.iter().map(|range| point(hashed(&range.start)));
                    Some(Bounds { keys: Intervals::of(hashes), answers: 0, ..bounds })
                }
                true => None,
            }));
        }
        found
    }

    /// The candidate for these bounds, with all that its entries tell without their documents.
    fn within(
        &self,
        shape: &Shape<'_>,
        bounds: &[Option<Bounds>],
        conditions: &[&Node],
    ) -> Candidate {
        let sort_terms = self.order.and_then(|order| shape.sort_terms(order, self.collation));
        let (mut candidate, mut answered) = ranges::within(shape, bounds, sort_terms);
        if candidate.single && self.order.is_some() && candidate.sorted.is_none() {
            candidate.sorted = Some(std::iter::once(0..candidate.ranges.len()).collect());
        }
        answered |= self.answered_by_partial(shape, conditions);
        if !Optimization::ExactBounds.is_on() {
            answered = 0;
        }

        candidate.is_conclusive = true;
        let open = conditions.iter().enumerate().filter(|(at, _)| answered & condition(*at) == 0);
        for (_, &node) in open {
            let mut paths = Vec::new();
            let is_of_fields = Optimization::KeyFilter.is_on() && tested_paths(node, &mut paths);
            let Some(columns) = shape.cover(paths.into_iter()).filter(|_| is_of_fields) else {
                candidate.is_conclusive = false;
                continue;
            };
            let (nodes, all_columns) = candidate.key_filter.get_or_insert_default();
            nodes.push(node.clone());
            all_columns.extend(columns);
            all_columns.sort_unstable();
            all_columns.dedup();
        }
        let needed = self.source.needs.paths().filter(|_| Optimization::Covering.is_on());
        candidate.cover = needed.and_then(|paths| shape.cover(paths));
        candidate
    }

    /// The conditions that every document in a partial index meets.
    fn answered_by_partial(&self, shape: &Shape<'_>, conditions: &[&Node]) -> Conditions {
        let index = shape.index().filter(|index| index.definition.collation == *self.collation);
        let Some(given) = index.and_then(|index| self.partial_filter(index)) else { return 0 };
        let given: Vec<&Node> = given.conjuncts().iter().collect();
        let follows = |node: &Node| {
            matches!(node, Node::Field(_, Test::Compare(..) | Test::In(..)))
                && partial::implies(&given, node, self.collation, true)
        };
        let numbered = conditions.iter().enumerate().filter(|(_, node)| follows(node));
        numbered.fold(0, |all, (number, _)| all | condition(number))
    }

    /// The entries from `min` up to, and without, `max`.
    pub(super) fn between(
        &self,
        place: Option<usize>,
        min: Option<&Doc>,
        max: Option<&Doc>,
    ) -> Result<Candidate> {
        let shape = Shape::new(self.collection, place);
        let fields = &shape.columns[..shape.fields];
        let edge = |values: &Doc| {
            let fits = values.names().eq(fields.iter().map(|field| field.path.as_str()))
                && !fields.iter().any(|field| field.hashed);
            ensure!(fits, 51174, "min and max must name the fields of the hinted index");
            let mut edge = shape.prefix.clone();
            for (field, (_, value)) in fields.iter().zip(values.iter()) {
                ensure!(
                    !edge.push(key::encode(&value, field.collation), field.direction),
                    51174,
                    "a value of min or max is too long"
                );
            }
            Ok(edge.into_bytes())
        };
        let all = KeyRange::prefix(&shape.prefix);
        let range = KeyRange::new(
            min.map_or(Ok(all.start().to_vec()), edge)?,
            max.map_or(Ok(all.end().to_vec()), edge)?,
        );
        ensure!(!range.is_empty(), 51175, "min must lie before max");
        Ok(Candidate {
            index: place,
            prefix_bytes: shape.prefix.len(),
            ranges: vec![range],
            repeats: fields.iter().any(|field| field.multikey),
            ..Candidate::default()
        })
    }
}

/// False only if a condition certainly says nothing about `path`.
fn may_bound(condition: &Node, path: &Path) -> bool {
    condition.any(&mut |node| match node {
        Node::Field(tested, _) => tested.covers(path),
        other => matches!(other, Node::Expr(_)),
    })
}

/// Gathers the paths that a condition tests. False if it does more than test paths: an expression may be random,
/// and must then not be evaluated twice.
fn tested_paths<'a>(node: &'a Node, paths: &mut Vec<&'a Path>) -> bool {
    match node {
        Node::And(nodes) | Node::Or(nodes) => nodes.iter().all(|node| tested_paths(node, paths)),
        Node::Not(node) => tested_paths(node, paths),
        Node::Field(path, _) => {
            paths.push(path);
            true
        }
        _ => false,
    }
}
