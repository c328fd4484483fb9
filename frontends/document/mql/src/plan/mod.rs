//! The planner: which keys to read for a filter and a sort, and what those keys tell without their documents.
//!
//! ```text
//!  conditions -> bounds of each column -> a candidate for each index -> contenders -> one plan
//!                bounds                   ranges, shape, planner        contenders    scan::race
//! ```
//!
//! A plan has to find a superset of the matches. Whatever its bounds do not answer exactly is tested again, on the
//! keys or on the document. The planner keeps no statistics: where it cannot tell which plan is best, it offers
//! several, and the scan tries them side by side.

mod bounds;
mod candidate;
mod contenders;
mod describe;
mod distinct;
mod intervals;
mod partial;
mod planner;
mod ranges;
mod shape;
mod slices;
mod switches;

use std::sync::Arc;

use trefoil_engine::{Direction, Key};

pub(crate) use self::candidate::{Candidate, FETCH_COST};
pub(crate) use self::distinct::Repeats;
pub(crate) use self::planner::Planner;
pub(crate) use self::shape::Column;
pub(crate) use self::slices::Slices;
pub(crate) use self::switches::Optimization;
use crate::code::{self, BAD_VALUE};
use crate::collection::Collection;
use crate::filter::{Comparison, Node, Test};
use crate::index::Kind;
use crate::search::{Matcher, Search};
use crate::{Doc, Path, Result, SortOrder, Value, bail, ensure, error, index_spec, layout, scan};

/// What the caller asks of the planner beside the filter.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// An index's name or key pattern, or `{$natural: 1 or -1}`.
    pub(crate) index: Option<Value>,
    /// The least and the first excluded key of the hinted index, unless they are empty.
    pub(crate) min: Doc,
    pub(crate) max: Doc,
    /// The caller wants no more than the different values at this path.
    pub(crate) distinct: Option<Path>,
}

impl Hints {
    /// Insists on an index, given by its name or its key pattern.
    pub fn index(hint: Value) -> Result<Self> {
        let index = match hint {
            Value::Doc(empty) if empty.is_empty() => None,
            Value::Doc(_) | Value::String(_) => Some(hint),
            Value::Missing => None,
            other => bail!(code::FAILED_TO_PARSE, "a hint is a name or a key pattern, not {other}"),
        };
        Ok(Self { index, ..Self::default() })
    }

    fn has_bounds(&self) -> bool {
        !self.min.is_empty() || !self.max.is_empty()
    }
}

/// The union of what some scans find.
pub(crate) struct Plan {
    pub(crate) scans: Vec<Arc<Candidate>>,
    /// The order in which its rows come, if that is the one asked for. Several scans are then merged.
    pub(crate) order: Option<Arc<SortOrder>>,
    /// The rest of a long list, of which `scans` has only the first slice.
    pub(crate) slices: Option<Slices>,
    /// For `$text`. The first scan is of the text index, and others are for the rest of an `$or` around it.
    pub(crate) matcher: Option<Box<Matcher>>,
    pub(crate) repeats: Option<Repeats>,
}

impl Plan {
    fn of(scans: Vec<Arc<Candidate>>, order: Option<Arc<SortOrder>>) -> Self {
        Self { scans, order, slices: None, matcher: None, repeats: None }
    }

    /// The first case, which needs no parsed filter: the key of the one record that `filter` matches, if
    /// that is nothing but an `_id` which can be no operator or pattern.
    pub(crate) fn for_bare_id(collection: &Collection, filter: &Doc, hints: &Hints) -> Option<Key> {
        let id = Self::bare_id(filter, hints).filter(|_| collection.definition.is_keyed_by_id())?;
        Some(layout::record(collection, &id))
    }

    /// The `_id` that is the whole of `filter`, if no hint is in the way.
    pub(crate) fn bare_id(filter: &Doc, hints: &Hints) -> Option<Value> {
        let (name, id) = filter.only()?;
        let is_plain = !matches!(id, Value::Doc(_) | Value::Regex(_) | Value::Undefined);
        let is_free = hints.index.is_none() && !hints.has_bounds();
        (name == "_id" && is_plain && is_free).then_some(id)
    }

    /// Its scan, if it has just one.
    pub(crate) fn only_scan(&self) -> Option<&Arc<Candidate>> {
        let [only] = &self.scans[..] else { return None };
        Some(only).filter(|_| self.slices.is_none() && self.matcher.is_none())
    }

    /// Whether it reads every record, from the first to the last.
    pub(crate) fn is_whole_collection(&self) -> bool {
        self.only_scan().is_some_and(|scan| scan.natural && scan.direction == Direction::Ascending)
    }

    /// Whether its keys tell which documents match.
    pub(crate) fn is_conclusive(&self) -> bool {
        self.matcher.is_none() && self.scans.iter().all(|scan| scan.is_conclusive)
    }

    /// Whether they also hold all that is needed of those.
    pub(crate) fn is_index_only(&self) -> bool {
        self.is_conclusive() && self.scans.iter().all(|scan| scan.is_index_only())
    }
}

impl Planner<'_> {
    /// The second case: the key of the one record that an `_id` among the conditions names.
    pub(crate) fn by_id(&self, hints: &Hints) -> Option<Key> {
        let (filter, definition) = (&self.source.filter, &self.collection.definition);
        if hints.index.is_some() || hints.has_bounds() || filter.search().is_some() {
            return None;
        }
        filter.root().conjuncts().iter().find_map(|condition| {
            let Node::Field(path, Test::Compare(Comparison::Eq, id)) = condition else {
                return None;
            };
            let same_order = !id.holds_strings() || definition.collation == *self.collation;
            (path.as_str() == "_id" && definition.is_keyed_by_id() && same_order)
                .then(|| layout::record(self.collection, id))
        })
    }

    /// Every other case: at least one plan, the most promising first. With `is_limited`, only the first rows
    /// will be read.
    pub(crate) fn plans(&self, hints: &Hints, is_limited: bool) -> Result<Vec<Plan>> {
        let conditions: Vec<&Node> = self.source.filter.root().conjuncts().iter().collect();
        if let Some(search) = self.source.filter.search() {
            ensure!(hints.index.is_none(), BAD_VALUE, "$text and hint cannot be used together");
            return Ok(vec![self.text(search, &conditions)?]);
        }
        if let Some(hint) = &hints.index {
            return Ok(vec![self.plan(self.hinted(&conditions, hint, hints)?)]);
        }
        ensure!(!hints.has_bounds(), 51173, "min and max need a hint");
        if let Some((first, rest)) = Slices::choose(self.unordered(), &conditions)? {
            return Ok(vec![Plan { slices: Some(rest), ..self.unordered().plan(first) }]);
        }
        self.contenders(&conditions, is_limited)
    }

    fn plan(&self, candidate: Candidate) -> Plan {
        let order = self.order.filter(|_| candidate.sorted.is_some()).cloned();
        Plan::of(vec![Arc::new(candidate)], order)
    }

    fn text(&self, search: &Search, conditions: &[&Node]) -> Result<Plan> {
        let found = self.usable(conditions, |_| true).find_map(|place| {
            match &self.collection.indexes[place].definition.kind {
                Kind::Text(fields) => Some((place, search.matcher(fields))),
                _ => None,
            }
        });
        let (place, matcher) = found
            .ok_or_else(|| error!(code::INDEX_NOT_FOUND, "text index required for $text query"))?;
        let mut scans = vec![Arc::new(self.terms(place, &matcher.index_terms))];
        if let Some(rest) = self.source.filter.unsearched() {
            let rest: Vec<&Node> = rest.conjuncts().iter().collect();
            let mut plans = self.unordered().contenders(&rest, false)?;
            scans.extend(plans.swap_remove(scan::cheapest(self.source, &plans)?).scans);
        }
        Ok(Plan { matcher: Some(Box::new(matcher)), ..Plan::of(scans, None) })
    }

    fn hinted(&self, conditions: &[&Node], hint: &Value, hints: &Hints) -> Result<Candidate> {
        if let Some(direction) = hint.get("$natural").present() {
            return match direction.as_whole() {
                Some(1) => Ok(self.natural(Direction::Ascending, conditions)),
                Some(-1) => Ok(self.natural(Direction::Descending, conditions)),
                _ => bail!(BAD_VALUE, "$natural takes 1 or -1"),
            };
        }
        let place = self.hinted_place(hint)?;
        if hints.has_bounds() {
            return self.between(place, hints.min.non_empty(), hints.max.non_empty());
        }
        self.build(place, conditions, true).into_iter().next().ok_or_else(|| {
            error!(code::NO_QUERY_EXECUTION_PLANS, "the hinted index cannot answer this query")
        })
    }

    /// The place of the index that a hint names; `None` is the records.
    fn hinted_place(&self, hint: &Value) -> Result<Option<usize>> {
        let indexes = &self.collection.indexes;
        let place = match &index_spec::select(self.collection, hint)[..] {
            [name] => indexes.iter().position(|index| index.name == *name),
            [] => bail!(BAD_VALUE, "hint provided does not correspond to an existing index"),
            _ => bail!(code::INDEX_NOT_FOUND, "the hint matches several indexes; hint by name"),
        };
        let usable =
            place.is_none_or(|place| indexes[place].ready && !indexes[place].definition.hidden);
        ensure!(usable, BAD_VALUE, "hint provided does not correspond to an existing index");
        Ok(place)
    }
}
