//! How a query reaches its rows: by key, by index or by scan, and when that needs `ALLOW FILTERING`.

use std::ops::{Bound, RangeInclusive};

use trefoil_wide::schema::{IndexSpec, IndexTarget, Role, Schema};
use trefoil_wide::value::as_i64;
use trefoil_wide::{Partitions, Probe, Result, Type, Wanted, require};

use super::Source;
use crate::expr::{Expr, Selection, Test};
use crate::restrictions::Restrictions;
use crate::run::Run;
use crate::syntax::ast::Operator;

/// Each that is tried costs a cursor, and some hundred entries.
const MOST_PROBES: usize = 8;

fn indexes(source: &Source) -> Vec<&IndexSpec> {
    if let Source::Stored(table) = source { table.ready_indexes().collect() } else { Vec::new() }
}

fn supports(index: &IndexSpec, schema: &Schema, test: &Test) -> bool {
    let is_ordered = test.left_type.is_native()
        && !matches!(test.left_type, Type::Text | Type::Ascii | Type::Boolean | Type::Uuid);
    index.column == schema.columns[test.columns.start].id
        && index.target == test.target()
        && !matches!(test.left, Expr::Build(..))
        && !test.is_choice()
        && (!test.is_range() || (index.class.is_some() && is_ordered))
}

/// Applies Cassandra's rules on filtering, and tells whether Cassandra would use an index.
///
/// Filtering is needed unless the key answers the whole clause, or one classic index answers all the rest, or the
/// storage-attached indexes do so between them.
pub(super) fn check(
    source: &Source,
    restrictions: &mut Restrictions,
    allow_filtering: bool,
) -> Result<bool> {
    let (schema, indexes) = (source.schema(), indexes(source));
    let is_indexed = |test: &Test| indexes.iter().any(|index| supports(index, schema, test));
    let is_clustering = |test: &&Test| schema.columns[test.columns.start].role == Role::Clustering;
    let spans_partitions = restrictions.partition.is_empty();
    let uses_index = restrictions.all().any(is_indexed)
        && (spans_partitions || !restrictions.filters.is_empty());
    // Cassandra leaves all clustering relations to the filter once one of them needs it, or when no partition is named.
    // The exception is a token range searched by an index on a column outside the key.
    let is_outside_key = |test: &Test| !schema.columns[test.columns.start].is_key();
    let is_token_search = !restrictions.tokens.is_empty()
        && !restrictions.filters.is_empty()
        && restrictions.filters.iter().all(is_outside_key)
        && !restrictions.prefix.iter().chain(&restrictions.range).any(is_indexed);
    let filters_clustering = (spans_partitions && !is_token_search)
        || restrictions.filters.iter().any(|test| is_clustering(&test));
    let sliced =
        restrictions.prefix.iter().chain(&restrictions.range).filter(|_| filters_clustering);
    let left_over: Vec<&Test> = sliced.chain(&restrictions.filters).collect();
    let by_attached = |test: &&Test| {
        indexes.iter().any(|index| index.class.is_some() && supports(index, schema, test))
    };
    let is_answered =
        matches!(left_over[..], [only] if is_indexed(only)) || left_over.iter().all(by_attached);
    require!(
        allow_filtering || is_answered,
        "Cannot execute this query as it might involve data filtering and thus may have unpredictable performance. \
         If you want to execute this query despite the performance unpredictability, use ALLOW FILTERING"
    );
    let has_choice = restrictions.partition.iter().any(Test::is_choice);
    require!(
        !(uses_index && has_choice),
        "an indexed column cannot be searched with IN on the partition key"
    );
    for test in &mut restrictions.filters {
        let analyzer =
            indexes.iter().find(|index| !index.options.is_empty() && supports(index, schema, test));
        test.analyzer = analyzer.map(|index| (*index).clone());
    }
    Ok(uses_index)
}

pub(super) fn partitions(
    source: &Source,
    restrictions: &Restrictions,
    run: &Run,
) -> Result<Partitions> {
    let tokens = token_range(&restrictions.tokens, run)?;
    if restrictions.partition.is_empty() {
        return Ok(Partitions::Tokens(tokens, probes(source, restrictions, run)?));
    }
    let mut keys = restrictions.partition_keys(source.schema(), run)?;
    keys.retain(|key| restrictions.tokens.is_empty() || tokens.contains(&trefoil_wide::token(key)));
    Ok(Partitions::Keys(keys))
}

fn token_range(tests: &[Test], run: &Run) -> Result<RangeInclusive<i64>> {
    let (mut first, mut last) = (i128::from(i64::MIN), i128::from(i64::MAX));
    for test in tests {
        let token = test.present_operands(run)?.first().map_or(0, |token| as_i64(token));
        let gap = i128::from(matches!(test.operator, Operator::Less | Operator::Greater));
        if test.is_lower_bound() || !test.is_range() {
            first = i128::from(token) + gap;
        }
        // As an upper bound, the least token means the end of the ring.
        if !test.is_lower_bound() && token != i64::MIN {
            last = i128::from(token) - gap;
        }
    }
    Ok(if first <= last { first as i64..=last as i64 } else { RangeInclusive::new(1, 0) })
}

/// The searches in indexes, any one of which narrows the rows to test.
fn probes(source: &Source, restrictions: &Restrictions, run: &Run) -> Result<Vec<Probe>> {
    let (schema, indexes) = (source.schema(), indexes(source));
    let mut probes: Vec<Probe> = Vec::new();
    for test in restrictions.all() {
        let Some(index) = indexes.iter().find(|index| supports(index, schema, test)) else {
            continue;
        };
        let mut values = test.present_operands(run)?;
        let wanted = if test.is_range() {
            let limit = values.pop().unwrap_or_default();
            let bound =
                if test.includes_bound() { Bound::Included(limit) } else { Bound::Excluded(limit) };
            // A column's two bounds come side by side.
            let (lower, upper) = match probes.pop_if(|other| other.index == index.name) {
                Some(Probe { wanted: Wanted::Between(lower, upper), .. }) => (lower, upper),
                _ => (Bound::Unbounded, Bound::Unbounded),
            };
            if test.is_lower_bound() {
                Wanted::Between(bound, upper)
            } else {
                Wanted::Between(lower, bound)
            }
        } else {
            if let (IndexTarget::Entries, Expr::Part(_, _, selection)) = (index.target, &test.left)
                && let Selection::Element(key) = &**selection
            {
                values.insert(0, key.required(run, "an element's key")?);
            }
            Wanted::Equal(values)
        };
        probes.push(Probe { index: index.name.clone(), wanted });
    }
    probes.truncate(MOST_PROBES);
    Ok(probes)
}
