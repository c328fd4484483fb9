//! Working out the candidates that each index offers for a filter and a sort.

use std::collections::BTreeSet;
use std::ops::Bound;

use trefoil_engine::{Direction, Key, KeyRange, Transaction};

use super::bounds::{Bounds, Target};
use super::candidate::Candidate;
use super::intervals::{Intervals, everything, point};
use super::partial;
use crate::collection::Collection;
use crate::filter::Node;
use crate::filter::partial::conditions as required;
use crate::index::{Field, Index, Kind, PartialFilter, hashed};
use crate::value::key;
use crate::{Collation, Doc, Path, Result, SortOrder, ensure, layout};

/// Lists of values on several fields multiply; past this many ranges, later fields are checked
/// entry by entry.
const MAX_RANGES: usize = 4096;
/// Candidates with more ranges than that together take this part of what one query may.
const CANDIDATES_DIVISOR: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    pub(super) tx: &'a Transaction,
    pub(super) collection: &'a Collection,
    pub(super) order: Option<&'a SortOrder>,
    /// The query's collation.
    pub(super) collation: &'a Collation,
}

/// An ordered index, or the records seen as an index on `_id`.
struct Shape<'a> {
    prefix: Key,
    fields: Vec<Field>,
    collation: &'a Collation,
    multikey: u32,
}

impl<'a> Planner<'a> {
    pub(super) fn natural(&self, direction: Direction) -> Candidate {
        Candidate {
            direction,
            natural: true,
            ..Candidate::over(None, vec![layout::all_records(self.collection.id)])
        }
    }

    pub(super) fn terms(&self, place: usize, terms: &BTreeSet<String>) -> Candidate {
        let range = |term: &String| {
            KeyRange::prefix(
                &layout::entries(&self.collection.indexes[place]).with(term.as_bytes()),
            )
        };
        Candidate {
            repeats: terms.len() > 1,
            ..Candidate::over(Some(place), terms.iter().map(range).collect())
        }
    }

    /// The indexes that are ready, visible, and not partial in a way that would lose matches.
    pub(super) fn usable(&self, conditions: &[Node]) -> impl Iterator<Item = (usize, &'a Index)> {
        self.collection.indexes.iter().enumerate().filter(move |(_, index)| {
            let definition = &index.definition;
            let complete = |filter: &PartialFilter| {
                let same_collation = definition.collation == *self.collation;
                filter.compiled(self.tx).ok().and_then(required).is_some_and(|required| {
                    partial::implies(conditions, required, &definition.collation, same_collation)
                })
            };
            index.ready && !definition.hidden && definition.partial.as_ref().is_none_or(complete)
        })
    }

    /// Every way to find all matches through an index.
    pub(super) fn candidates(&self, conditions: &[Node]) -> Vec<Candidate> {
        if conditions.is_empty() && self.order.is_none() {
            return Vec::new();
        }
        let records = self.collection.definition.cap.is_none().then_some(None);
        let places =
            records.into_iter().chain(self.usable(conditions).map(|(place, _)| Some(place)));
        // Many indexes may serve one list. Past the memory that it was given, the first have to do.
        let mut room_bytes = self.tx.request().reservation().spare_bytes() / CANDIDATES_DIVISOR;
        let fits = |candidate: &Candidate| {
            if candidate.ranges.len() <= MAX_RANGES {
                return true;
            }
            let has_room = room_bytes > 0;
            room_bytes = room_bytes.saturating_sub(candidate.memory());
            has_room
        };
        places.flat_map(|place| self.build(place, conditions, false)).filter(fits).collect()
    }

    /// The ways to use one index that the caller insists on, even if it is sparse.
    pub(super) fn on(&self, place: Option<usize>, conditions: &[Node]) -> Vec<Candidate> {
        self.build(place, conditions, true)
    }

    fn shape(&self, place: Option<usize>) -> Shape<'a> {
        match place.map(|place| &self.collection.indexes[place]) {
            Some(index @ Index { definition, .. }) => Shape {
                prefix: layout::entries(index),
                fields: definition.fields.clone(),
                collation: &definition.collation,
                multikey: definition.multikey,
            },
            None => Shape {
                prefix: layout::records(self.collection.id),
                fields: vec![Field {
                    path: Path::id(),
                    direction: Direction::Ascending,
                    hashed: false,
                }],
                collation: &self.collection.definition.collation,
                multikey: 0,
            },
        }
    }

    fn build(&self, place: Option<usize>, conditions: &[Node], forced: bool) -> Vec<Candidate> {
        let index = place.map(|place| &self.collection.indexes[place]);
        let shape = self.shape(place);
        match index.map(|index| &index.definition.kind) {
            Some(Kind::Text(_)) => Vec::new(),
            Some(Kind::Wildcard(wildcard)) => {
                let paths = conditions.iter().filter_map(|condition| {
                    if let Node::Field(path, _) = condition { Some(path) } else { None }
                });
                let shapes = paths.filter(|path| wildcard.holds(path.as_str())).map(|path| Shape {
                    prefix: shape.prefix.clone().with(path.as_str().as_bytes()),
                    fields: vec![Field {
                        path: path.clone(),
                        direction: Direction::Ascending,
                        hashed: false,
                    }],
                    multikey: 1,
                    ..shape
                });
                let candidates = shapes.map(|shape| {
                    self.ordered(place, &shape, &self.bounds(&shape, conditions, true))
                });
                candidates.filter(|candidate| candidate.narrowness > 0).collect()
            }
            _ => {
                let bounds = self.bounds(&shape, conditions, false);
                let sparse = index.is_some_and(|index| index.definition.sparse);
                if sparse && !forced && !bounds.iter().flatten().any(|bounds| bounds.present) {
                    return Vec::new();
                }
                let mut candidate = self.ordered(place, &shape, &bounds);
                candidate.single &= index.is_none_or(|index| index.unique);
                // Such an index holds only some documents, so even all of it is a narrowing.
                candidate.narrowness += usize::from(
                    bounds[0].is_some()
                        && (sparse
                            || index.is_some_and(|index| index.definition.partial.is_some())),
                );
                vec![candidate]
            }
        }
    }

    fn bounds(
        &self,
        shape: &Shape<'_>,
        conditions: &[Node],
        leaves_only: bool,
    ) -> Vec<Option<Bounds>> {
        let same_collation = shape.collation == self.collation;
        // Conditions on two fields of one array may hold for different elements, and so different entries.
        let mut array_is_bound = false;
        let each = shape.fields.iter().enumerate().map(|(number, field)| {
            let multikey = shape.multikey >> number & 1 == 1;
            let target = Target {
                path: &field.path,
                multikey,
                collation: shape.collation,
                same_collation,
                leaves_only,
            };
            let mut bounds = target.bounds(conditions).filter(|_| !(multikey && array_is_bound))?;
            array_is_bound |= multikey;
            if field.hashed {
                let hashes = bounds.keys.0.iter().map(|range| point(hashed(&range.start)));
                bounds.keys = bounds.keys.is_points().then(|| Intervals::of(hashes))?;
            }
            Some(bounds)
        });
        each.collect()
    }

    /// Leading fields with listed values become prefixes, and the next field's bounds become ranges.
    fn ordered(
        &self,
        place: Option<usize>,
        shape: &Shape<'_>,
        bounds: &[Option<Bounds>],
    ) -> Candidate {
        let mut checks: Vec<Option<Intervals>> = bounds
            .iter()
            .map(|bounds| {
                bounds
                    .as_ref()
                    .map(|bounds| bounds.keys.clone())
                    .filter(|keys| keys.0 != [everything()])
            })
            .collect();
        let fixed: Vec<bool> =
            checks.iter().map(|keys| keys.as_ref().is_some_and(Intervals::is_single)).collect();
        let (mut prefixes, mut ranges) = (vec![shape.prefix.clone()], None);
        let (mut narrowness, mut shortened) = (0, false);
        for (field, check) in shape.fields.iter().zip(&mut checks) {
            let Some(keys) = check
                .take_if(|keys| prefixes.len() == 1 || prefixes.len() * keys.0.len() <= MAX_RANGES)
            else {
                break;
            };
            let pairs =
                prefixes.iter().flat_map(|prefix| keys.0.iter().map(move |range| (prefix, range)));
            if !keys.is_points() {
                let between = |(prefix, range): (&Key, &std::ops::Range<Vec<u8>>)| {
                    KeyRange::between(
                        prefix,
                        Bound::Included((&range.start).into()),
                        Bound::Excluded((&range.end).into()),
                        field.direction,
                    )
                };
                ranges = Some(pairs.map(between).collect::<Vec<_>>());
                narrowness += 1;
                break;
            }
            let extended = pairs.map(|(prefix, range)| {
                let mut prefix = prefix.clone();
                shortened |= prefix.push(&range.start, field.direction);
                prefix
            });
            prefixes = extended.collect();
            narrowness += 3;
        }
        let ranges = ranges
            .unwrap_or_else(|| prefixes.iter().map(|prefix| KeyRange::prefix(prefix)).collect());
        let single = fixed.iter().all(|&fixed| fixed);
        // Ranges that start inside a run of long values do not come in the order of those values.
        let in_order = ranges.len() <= 1 || !shortened && !ranges.iter().any(KeyRange::is_widened);
        let direction = self.direction(shape, &fixed).filter(|_| in_order);
        Candidate {
            direction: direction.unwrap_or_default(),
            sorted: direction.is_some(),
            checks: if checks.iter().any(Option::is_some) { checks } else { Vec::new() },
            repeats: fixed
                .iter()
                .enumerate()
                .any(|(number, &fixed)| !fixed && shape.multikey >> number & 1 == 1),
            single,
            narrowness,
            ..Candidate::over(place, ranges)
        }
    }

    /// The direction in which the index gives the wanted order. Fields fixed to one value may be skipped.
    fn direction(&self, shape: &Shape<'_>, fixed: &[bool]) -> Option<Direction> {
        let mut fields = shape.fields.iter().enumerate();
        let mut backwards = None;
        let only_fixed_arrays = fixed
            .iter()
            .enumerate()
            .all(|(number, &fixed)| fixed || shape.multikey >> number & 1 == 0);
        for (path, descending) in self.order?.paths()? {
            let (number, field) =
                fields.find(|(number, field)| field.path == *path || !fixed[*number])?;
            let reversed = descending != (field.direction == Direction::Descending);
            let plain = !field.hashed
                && only_fixed_arrays
                && shape.multikey >> number & 1 == 0
                && shape.collation == self.collation;
            if field.path != *path || !plain || *backwards.get_or_insert(reversed) != reversed {
                return None;
            }
        }
        Some(if backwards? { Direction::Descending } else { Direction::Ascending })
    }

    /// The entries from `min` up to, and without, `max`.
    pub(super) fn between(
        &self,
        place: Option<usize>,
        min: Option<&Doc>,
        max: Option<&Doc>,
    ) -> Result<Candidate> {
        let shape = self.shape(place);
        let edge = |values: &Doc| {
            let fits = values.names().eq(shape.fields.iter().map(|field| field.path.as_str()))
                && !shape.fields.iter().any(|field| field.hashed);
            ensure!(fits, 51174, "min and max must name the fields of the hinted index");
            let mut edge = shape.prefix.clone();
            for (field, (_, value)) in shape.fields.iter().zip(values.iter()) {
                ensure!(
                    !edge.push(key::encode(&value, shape.collation), field.direction),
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
        Ok(Candidate { repeats: shape.multikey != 0, ..Candidate::over(place, vec![range]) })
    }
}
