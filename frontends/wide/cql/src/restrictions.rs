//! Sorting a `WHERE` clause into what the key can answer and what must be filtered.
//!
//! Equalities on the whole partition key name partitions. Equalities on leading clustering columns, then a range on
//! the next, name slices of each. Everything else is tested row by row.

use trefoil_wide::schema::{Column, IndexTarget, Role, Schema};
use trefoil_wide::value::composite;
use trefoil_wide::{Bound, Result, Slice, Value, compare_keys, invalid, require};

use crate::expr::{Compiler, Expr, Test};
use crate::relation::compile_relation;
use crate::run::Run;
use crate::syntax::ast::{Operator, Relation, Subject};

/// The most keys that the `IN` lists of one statement may multiply out to.
const MAX_COMBINATIONS: usize = 100_000;
/// The most relations in one `WHERE` or `IF` clause.
pub(crate) const MAX_RELATIONS: usize = 1000;
/// Cassandra's limit on a partition or clustering key, in bytes.
const MAX_KEY_BYTES: usize = 65_535;

#[derive(Default)]
pub(crate) struct Restrictions {
    /// One equality for each column of the partition key, or nothing.
    pub partition: Vec<Test>,
    pub tokens: Vec<Test>,
    /// Equalities on the leading clustering columns.
    pub prefix: Vec<Test>,
    /// Bounds on the columns that follow those.
    pub range: Vec<Test>,
    pub filters: Vec<Test>,
}

impl Restrictions {
    pub(crate) fn compile(compiler: &mut Compiler, relations: &[Relation]) -> Result<Restrictions> {
        require!(
            relations.len() <= MAX_RELATIONS,
            "a WHERE clause may have at most {MAX_RELATIONS} relations"
        );
        let schema = compiler.schema;
        let (mut sorted, mut tests) = (Restrictions::default(), Vec::new());
        for relation in relations {
            require!(relation.operator != Operator::NotEqual, "WHERE does not support !=");
            let group = if matches!(relation.left, Subject::Token(_)) {
                &mut sorted.tokens
            } else {
                &mut tests
            };
            let test = compile_relation(compiler, relation)?;
            let name = &schema.columns[test.columns.start].name;
            require!(
                group.iter().all(|earlier| can_combine(earlier, &test)),
                "{name} is restricted in ways that do not combine"
            );
            group.push(test);
        }
        tests.sort_by_key(|test| test.columns.start);
        let (partition_len, key_len) = (schema.partition_key().len(), schema.primary_key().len());
        if tests.iter().filter(|test| test.columns.start < partition_len && test.is_exact()).count()
            == partition_len
        {
            sorted.partition = tests.drain(..partition_len).collect();
        }
        let mut next = partition_len;
        for test in tests {
            if test.columns.start != next || next >= key_len || test.target() != IndexTarget::Full {
                sorted.filters.push(test);
            } else if test.is_exact() {
                next = test.columns.end;
                sorted.prefix.push(test);
            } else {
                sorted.range.push(test);
            }
        }
        Ok(sorted)
    }

    /// Every test on columns.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Test> + Clone {
        self.partition.iter().chain(&self.prefix).chain(&self.range).chain(&self.filters)
    }

    pub(crate) fn restricts(&self, schema: &Schema, role: Role) -> bool {
        self.all().any(|test| schema.columns[test.columns.start].role == role)
    }

    /// Whether the column is pinned to one value.
    pub(crate) fn pins(&self, position: usize) -> bool {
        self.all()
            .any(|test| test.columns.contains(&position) && test.is_exact() && !test.is_choice())
    }

    /// Whether the clustering key is given in full.
    pub(crate) fn names_rows(&self, schema: &Schema) -> bool {
        self.prefix.iter().map(|test| test.columns.len()).sum::<usize>()
            == schema.clustering().len()
    }

    /// The markers that give the partition key, for drivers to route by. Empty unless markers give all of it.
    pub(crate) fn partition_markers(&self) -> Vec<usize> {
        self.partition.iter().map(Test::marker).collect::<Option<_>>().unwrap_or_default()
    }

    /// The partitions named, sorted by value.
    pub(crate) fn partition_keys(&self, schema: &Schema, run: &Run) -> Result<Vec<Vec<Value>>> {
        let keys = combinations(&self.partition, schema.partition_key(), run, MAX_COMBINATIONS)?;
        keys.iter().try_for_each(|key| check_key(schema, key))?;
        Ok(keys)
    }

    /// The slices named in each of `partitions`, in the table's order.
    pub(crate) fn slices(
        &self,
        schema: &Schema,
        run: &Run,
        partitions: usize,
    ) -> Result<Vec<Slice>> {
        let clustering = schema.clustering();
        let prefixes =
            combinations(&self.prefix, clustering, run, MAX_COMBINATIONS / partitions.max(1))?;
        let mut slices: Vec<Slice> = prefixes.into_iter().map(Slice::under).collect();
        for test in &self.range {
            // Cassandra reads a null bound as the empty value, which sorts first.
            let operand = test.operands(run)?.pop().flatten();
            let operand = if is_tuple_relation(test) {
                operand.ok_or_else(|| test.null_error())?
            } else {
                operand.unwrap_or_default()
            };
            let (limit, depth) =
                (key_parts(test, operand)?, test.columns.start - schema.partition_key().len());
            let narrow = |slice: &Slice| {
                let pieces = beyond(test, clustering, &slice.start.prefix[..depth], &limit);
                pieces
                    .iter()
                    .filter_map(|piece| piece.intersect(clustering, slice))
                    .collect::<Vec<_>>()
            };
            slices = slices.iter().flat_map(narrow).collect();
        }
        slices.sort_by(|left, right| left.start.compare(clustering, &right.start));
        Ok(slices)
    }

    /// For a delete, which Cassandra lets a null lower bound widen to the whole partition.
    pub(crate) fn refuse_null_bounds(&self, run: &Run) -> Result<()> {
        self.range.iter().try_for_each(|test| test.present_operands(run).map(drop))
    }
}

/// Refuses a partition key, or a whole primary key, that Cassandra could not store.
pub(crate) fn check_key(schema: &Schema, key: &[Value]) -> Result<()> {
    let (partition, clustering) = key.split_at(schema.partition_key().len());
    require!(!matches!(partition, [only] if only.is_empty()), "the partition key cannot be empty");
    let framing = if partition.len() > 1 { 3 * partition.len() } else { 0 };
    let size = |parts: &[Value]| parts.iter().map(Value::len).sum::<usize>();
    let longest = (size(partition) + framing).max(size(clustering));
    require!(
        longest <= MAX_KEY_BYTES,
        "a key of {longest} bytes is longer than the limit of {MAX_KEY_BYTES}"
    );
    Ok(())
}

/// The rows under `prefix` that pass a bound. `(a, b) > (1, 2)` is `a > 1`, or `a = 1 AND b > 2`; taking it apart so
/// keeps each piece contiguous even when one column ascends and the other descends.
fn beyond(test: &Test, clustering: &[Column], prefix: &[Value], limit: &[Value]) -> Vec<Slice> {
    let piece = |depth: usize| {
        let around = Slice::under([prefix, &limit[..depth]].concat());
        let is_start = test.is_lower_bound() != clustering[prefix.len() + depth].descending;
        let is_included = test.includes_bound() && depth + 1 == limit.len();
        let edge =
            Bound { prefix: [prefix, &limit[..=depth]].concat(), after: is_start != is_included };
        if is_start { Slice { start: edge, ..around } } else { Slice { end: edge, ..around } }
    };
    (0..limit.len()).map(piece).collect()
}

fn is_tuple_relation(test: &Test) -> bool {
    matches!(test.left, Expr::Build(..))
}

/// One operand as values of the test's columns.
fn key_parts(test: &Test, operand: Value) -> Result<Vec<Value>> {
    if !is_tuple_relation(test) {
        return Ok(vec![operand]);
    }
    let parts =
        composite::parts(&test.left_type, &operand)?.into_iter().collect::<Option<Vec<_>>>();
    parts
        .filter(|parts| parts.len() == test.columns.len())
        .ok_or_else(|| invalid!("a tuple relation needs a value for each column"))
}

/// Every way to choose one operand of each test, sorted and without repeats.
fn combinations(
    tests: &[Test],
    columns: &[Column],
    run: &Run,
    most: usize,
) -> Result<Vec<Vec<Value>>> {
    let mut keys: Vec<Vec<Value>> = vec![Vec::new()];
    for test in tests {
        let choices: Vec<_> = test
            .present_operands(run)?
            .into_iter()
            .map(|operand| key_parts(test, operand))
            .collect::<Result<_>>()?;
        require!(
            keys.len() * choices.len() <= most,
            "the IN lists name more than {MAX_COMBINATIONS} keys"
        );
        keys = keys
            .iter()
            .flat_map(|key| choices.iter().map(move |choice| [&key[..], choice].concat()))
            .collect();
    }
    keys.sort_by(|left, right| compare_keys(columns, left, right));
    keys.dedup_by(|left, right| compare_keys(columns, left, right).is_eq());
    Ok(keys)
}

/// Two tests may share a column if they are its two bounds, or both look inside it.
fn can_combine(earlier: &Test, later: &Test) -> bool {
    let are_apart =
        earlier.columns.end <= later.columns.start || later.columns.end <= earlier.columns.start;
    let are_bounds = earlier.is_range()
        && later.is_range()
        && earlier.is_lower_bound() != later.is_lower_bound()
        && earlier.columns.start == later.columns.start;
    are_apart
        || are_bounds
        || (earlier.target() != IndexTarget::Full && later.target() != IndexTarget::Full)
}
