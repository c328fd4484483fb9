//! The planner: which keys to read for a filter and a sort.
//!
//! A plan only has to find a superset of the matches, because the filter runs again on every
//! document. The planner keeps no statistics. When several indexes could serve, it reads their
//! keys in step and takes the one that ends first, so it pays a small multiple of the best cost.

mod bounds;
mod candidate;
mod intervals;
mod partial;
mod planner;
mod slices;

use trefoil_engine::{Direction, Key, KeyRange, Transaction};

pub(crate) use self::candidate::Candidate;
use self::planner::Planner;
pub(crate) use self::slices::Slices;
use crate::code::{self, BAD_VALUE};
use crate::collection::Collection;
use crate::filter::{Comparison, Node, Test};
use crate::index::{ID_INDEX, Kind};
use crate::search::Matcher;
use crate::{
    Context, Doc, Filter, Result, SortOrder, Value, bail, doc, ensure, error, index_spec, layout,
};

/// The most keys of each index that a race reads: more for a query that wants more rows.
const RACE_KEYS: std::ops::RangeInclusive<u64> = 100..=20_000;

/// What the caller asks of the planner beside the filter.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// An index's name or key pattern, or `{$natural: 1 or -1}`.
    pub(crate) index: Option<Value>,
    /// The least and the first excluded key of the hinted index, unless they are empty.
    pub(crate) min: Doc,
    pub(crate) max: Doc,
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

pub(crate) enum Plan {
    /// The one record that an `_id` names.
    ById(Key),
    /// The union of what these find.
    Scans(Vec<Candidate>),
    /// The scan for the first slice of a long list, and the other slices.
    Sliced(Candidate, Slices),
    /// A scan of the text index, and those for the other branches of an `$or` around `$text`.
    Text(Vec<Candidate>, Box<Matcher>),
}

impl Plan {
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

    /// Every other case.
    pub(crate) fn choose(
        tx: &Transaction,
        collection: &Collection,
        filter: &Filter,
        order: Option<&SortOrder>,
        needed: u64,
        hints: &Hints,
    ) -> Result<Self> {
        let planner = Planner { tx, collection, order, collation: &filter.context().collation };
        let conditions = filter.root().conjuncts();
        let race_keys = needed.clamp(*RACE_KEYS.start(), *RACE_KEYS.end());
        if let Some(search) = filter.search() {
            ensure!(hints.index.is_none(), BAD_VALUE, "$text and hint cannot be used together");
            let found = planner.usable(conditions).find_map(|(place, index)| {
                match &index.definition.kind {
                    Kind::Text(fields) => Some((place, search.matcher(fields))),
                    _ => None,
                }
            });
            let (place, matcher) = found.ok_or_else(|| {
                error!(code::INDEX_NOT_FOUND, "text index required for $text query")
            })?;
            let mut scans = vec![planner.terms(place, &matcher.index_terms)];
            if let Some(rest) = filter.unsearched() {
                let unordered = Planner { order: None, ..planner };
                scans.extend(best_scans(unordered, rest.conjuncts(), race_keys, filter.context())?);
            }
            return Ok(Self::Text(scans, Box::new(matcher)));
        }
        if let Some(hint) = &hints.index {
            return Ok(Self::Scans(vec![hinted(&planner, conditions, hint, hints)?]));
        }
        ensure!(!hints.has_bounds(), 51173, "min and max need a hint");
        if let Some(id) = conditions.iter().find_map(|condition| planner.exact_id(condition)) {
            return Ok(Self::ById(layout::record(collection, id)));
        }

        if let Some((first, rest)) = Slices::choose(planner, conditions)? {
            return Ok(Self::Sliced(first, rest));
        }
        Ok(Self::Scans(best_scans(planner, conditions, race_keys, filter.context())?))
    }

    /// The scan that follows those of a [sliced](Self::Sliced) plan so far.
    pub(crate) fn next_slice(
        tx: &Transaction,
        collection: &Collection,
        filter: &Filter,
        slices: &mut Slices,
    ) -> Result<Option<Candidate>> {
        let planner =
            Planner { tx, collection, order: None, collation: &filter.context().collation };
        slices.next(planner, filter.root().conjuncts())
    }

    /// Whether the rows come in the order that was asked for.
    pub(crate) fn is_sorted(&self) -> bool {
        match self {
            Self::ById(_) => true,
            Self::Scans(scans) => matches!(&scans[..], [only] if only.sorted),
            Self::Sliced(..) | Self::Text(..) => false,
        }
    }

    /// The plan in the words of MongoDB's `explain`.
    pub(crate) fn describe(&self, collection: &Collection) -> Doc {
        let fetch = |input: Doc| doc! { "stage": "FETCH", "inputStage": input };
        let union = |scans: &[Candidate]| match scans {
            [only] if only.is_natural() => only.describe(collection),
            [only] => fetch(only.describe(collection)),
            _ => {
                let inputs: Value = scans.iter().map(|scan| scan.describe(collection)).collect();
                fetch(doc! { "stage": "OR", "inputStages": inputs })
            }
        };
        match self {
            Self::ById(_) => {
                doc! { "stage": "IDHACK", "keyPattern": doc! { "_id": 1 }, "indexName": ID_INDEX }
            }
            Self::Text(scans, _) => doc! { "stage": "TEXT_MATCH", "inputStage": union(scans) },
            Self::Scans(scans) => union(scans),
            Self::Sliced(first, _) => union(std::slice::from_ref(first)),
        }
    }
}

impl Planner<'_> {
    fn exact_id<'a>(&self, condition: &'a Node) -> Option<&'a Value> {
        let Node::Field(path, Test::Compare(Comparison::Eq, id)) = condition else { return None };
        let definition = &self.collection.definition;
        let same_order = !id.holds_strings() || definition.collation == *self.collation;
        (path.as_str() == "_id" && definition.is_keyed_by_id() && same_order).then_some(id)
    }
}

/// One index if any narrows the search, else one for each branch of an `$or`, else a full scan.
fn best_scans(
    planner: Planner<'_>,
    conditions: &[Node],
    race_keys: u64,
    context: &Context,
) -> Result<Vec<Candidate>> {
    let mut candidates = planner.candidates(conditions);
    let for_order = candidates.iter().find(|candidate| candidate.sorted).cloned();
    candidates.retain(|candidate| candidate.narrowness > 0);
    if let Some(best) = race(planner.tx, candidates, race_keys)? {
        return Ok(vec![best]);
    }
    for condition in conditions {
        let Node::Or(branches) = condition else { continue };
        let unordered = Planner { order: None, ..planner };
        let scans = branches.iter().map(|branch| {
            let mut candidates = unordered.candidates(branch.conjuncts());
            candidates.retain(|candidate| candidate.narrowness > 0);
            let best = race(planner.tx, candidates, race_keys)?;
            // Lists on several fields multiply, so a short branch can have thousands of ranges.
            context.count(best.as_ref().map_or(0, Candidate::memory))?;
            Ok(best)
        });
        if let Some(scans) = scans.collect::<Result<Option<Vec<_>>>>()? {
            return Ok(scans);
        }
    }
    Ok(vec![for_order.unwrap_or_else(|| planner.natural(Direction::Ascending))])
}

fn hinted(
    planner: &Planner<'_>,
    conditions: &[Node],
    hint: &Value,
    hints: &Hints,
) -> Result<Candidate> {
    if let Some(direction) = hint.get("$natural").present() {
        ensure!(matches!(direction.as_whole(), Some(1 | -1)), BAD_VALUE, "$natural takes 1 or -1");
        return Ok(planner.natural(if direction.as_whole() == Some(1) {
            Direction::Ascending
        } else {
            Direction::Descending
        }));
    }
    let names = index_spec::select(planner.collection, hint);
    let indexes = &planner.collection.indexes;
    let place = match &names[..] {
        [name] => indexes.iter().position(|index| index.name == *name),
        [] => bail!(BAD_VALUE, "hint provided does not correspond to an existing index"),
        _ => bail!(code::INDEX_NOT_FOUND, "the hint matches several indexes; hint by name"),
    };
    let usable =
        place.is_none_or(|place| indexes[place].ready && !indexes[place].definition.hidden);
    ensure!(usable, BAD_VALUE, "hint provided does not correspond to an existing index");
    if hints.has_bounds() {
        return planner.between(place, hints.min.non_empty(), hints.max.non_empty());
    }
    planner.on(place, conditions).into_iter().next().ok_or_else(|| {
        error!(code::NO_QUERY_EXECUTION_PLANS, "the hinted index cannot answer this query")
    })
}

/// The candidate with the fewest keys or, if all have more than `most_keys`, the most promising.
fn race(
    tx: &Transaction,
    mut candidates: Vec<Candidate>,
    most_keys: u64,
) -> Result<Option<Candidate>> {
    candidates.sort_by_key(|candidate| {
        std::cmp::Reverse((candidate.single, candidate.sorted, candidate.narrowness))
    });
    if candidates.len() > 1 && !candidates[0].single {
        let mut runners: Vec<_> =
            candidates.iter().map(|candidate| keys(tx, &candidate.ranges)).collect();
        let mut winner = None;
        'race: for _ in 0..most_keys {
            for (place, runner) in runners.iter_mut().enumerate() {
                if !runner()? {
                    winner = Some(place);
                    break 'race;
                }
            }
        }
        drop(runners);
        candidates.swap(0, winner.unwrap_or(0));
    }
    Ok(candidates.into_iter().next())
}

/// Steps over the keys of some ranges, and says each time whether there was one.
fn keys<'a>(tx: &'a Transaction, ranges: &'a [KeyRange]) -> impl FnMut() -> Result<bool> + 'a {
    let (mut ranges, mut cursor) = (ranges.iter(), None::<trefoil_engine::Cursor>);
    move || {
        loop {
            if let Some(cursor) = &mut cursor
                && cursor.next()?.is_some()
            {
                return Ok(true);
            }
            let Some(range) = ranges.next() else { return Ok(false) };
            cursor = Some(tx.scan(range, Direction::Ascending)?);
        }
    }
}
