//! A table as a source of rows. Conditions become a typed call.
//!
//! Partitions are named one at a time in the order of their tokens, since `IN` would give them in
//! another order than a scan does.

use std::collections::BTreeSet;
use std::sync::Arc;

use trefoil_common::{
    Condition, Name, Order, Result, RowSource, Rows, Runs, Test, Value as Neutral,
};
use trefoil_cql::call::Operator::{self, AtLeast, AtMost, Equal};
use trefoil_cql::call::{Action, Call};
use trefoil_cql::{Cql, Outcome, Param, Prepared, Request};
use trefoil_engine::rights::Right;
use trefoil_engine::{Scope, Transaction};
use trefoil_wide::schema::{Column, IndexTarget, Role};
use trefoil_wide::{self as wide, Type, Value, catalog, invalid, token};

use super::cql_values::{self, encode, failure};
use super::flattened;

/// With more partitions than this to visit, the table is scanned.
const MAX_PARTITIONS: usize = 100_000;
/// A partition key must be shorter than 64 KiB, framing included. Near that, the table is scanned.
const MAX_KEY_BYTES: usize = 60_000;

#[derive(Clone)]
struct Table {
    scope: Scope,
    table: wide::Table,
}

/// A column, an operator and its operand.
type Relation<'a> = (&'a Column, Operator, Value);

pub(super) fn open(tx: &Transaction, name: &str) -> Result<Arc<dyn RowSource>> {
    let find = || {
        let (keyspace, table) = trefoil_cql::parse_name(name)?;
        let keyspace = keyspace
            .ok_or_else(|| invalid!("name the table with its keyspace: keyspace.{name}"))?;
        catalog::check_right(tx, Right::Read, &keyspace, Some(&table))?;
        trefoil_cql::stored_table(tx, &keyspace, &table)
    };
    Ok(Arc::new(Table { scope: tx.scope(), table: find().map_err(failure)? }))
}

impl RowSource for Table {
    fn read(&self, conditions: &[Condition], columns: Option<&[Name]>) -> Result<Rows> {
        Ok(Box::new(self.select(conditions, columns).map_err(failure)?.flat_map(flattened)))
    }

    fn read_sorted(
        &self,
        conditions: &[Condition],
        columns: Option<&[Name]>,
        order: &[Order],
    ) -> Result<Option<Runs>> {
        let Some(keys) = self.named_partitions(conditions) else { return Ok(None) };
        // The leading clustering columns that have one value, and the bounds on the next.
        let (mut relations, mut free) = (Vec::new(), self.table.clustering());
        while let Some((column, rest)) = free.split_first() {
            let own = self.relations(column, conditions);
            let is_pinned = matches!(own[..], [(_, Equal, _)]);
            relations.extend(own);
            if !is_pinned {
                break;
            }
            free = rest;
        }
        let Some(terms) = self.clustering_order(free, order) else { return Ok(None) };
        self.runs(Some(keys), relations, columns, terms).map(Some).map_err(failure)
    }

    fn schema(&self) -> Option<Vec<(Name, trefoil_common::Type)>> {
        let typed = |it: &Column| (it.name.as_str().into(), cql_values::neutral_type(&it.ty));
        Some(self.table.columns.iter().map(typed).collect())
    }

    fn has_index(&self, name: &str) -> bool {
        self.table.columns.iter().any(|column| {
            let is_key = column.role == Role::Partition && self.table.partition_key().len() == 1;
            column.name == name && is_searchable(&column.ty) && (is_key || self.is_indexed(column))
        })
    }
}

impl Table {
    fn select(&self, conditions: &[Condition], wanted: Option<&[Name]>) -> wide::Result<Runs> {
        let columns = self.table.columns.iter();
        let relations: Vec<_> = columns.flat_map(|it| self.relations(it, conditions)).collect();
        let keys = match self.named_partitions(conditions) {
            None => self.indexed_partitions(conditions, &relations)?,
            named => named,
        };
        self.runs(keys, relations, wanted, Vec::new())
    }

    /// What `ORDER BY` must say for a partition to come in `order`, if its clustering columns from `free` on can.
    fn clustering_order(&self, free: &[Column], order: &[Order]) -> Option<Vec<(String, bool)>> {
        let fixed = &self.table.primary_key()[..self.table.primary_key().len() - free.len()];
        let varying =
            order.iter().filter(|term| fixed.iter().all(|column| column.name != *term.column));
        // Terms after the whole key break no tie.
        let (mut terms, mut is_reversed) = (Vec::new(), None);
        for (term, column) in varying.zip(free) {
            let against_table = term.descending != column.descending;
            let fits = column.name == *term.column && sorts_alike(&column.ty);
            (fits && *is_reversed.get_or_insert(against_table) == against_table).then_some(())?;
            terms.push((column.name.clone(), term.descending));
        }
        // Read backwards, rows that tie would come in the opposite of a stable sort's order.
        (is_reversed != Some(true) || terms.len() == free.len()).then_some(terms)
    }

    /// A run for each of the partitions `keys`, or one for the whole table.
    fn runs(
        &self,
        keys: Option<BTreeSet<Vec<Value>>>,
        mut relations: Vec<Relation>,
        wanted: Option<&[Name]>,
        order: Vec<(String, bool)>,
    ) -> wide::Result<Runs> {
        let mut tests = Vec::new();
        if keys.is_some() {
            relations.retain(|it| it.0.role != Role::Partition);
            tests.extend(self.table.partition_key().iter().map(|column| (column, Equal)));
        }
        tests.extend(relations.iter().map(|it| (it.0, it.1)));
        let statement =
            self.prepare(wanted.map_or(Vec::new(), |it| self.selected(it)), &tests, order)?;
        let rest: Vec<Value> = relations.into_iter().map(|it| it.2).collect();
        let mut keys = keys.map_or_else(|| vec![Vec::new()], Vec::from_iter);
        if keys.len() > 1 {
            keys.sort_by_cached_key(|key| token(key));
        }
        let table = self.clone();
        Ok(Box::new(keys.into_iter().map(move |key| {
            let outcome = table.run(&statement, key.into_iter().chain(rest.iter().cloned()));
            outcome.map(cql_values::rows).map_err(failure)
        })))
    }

    /// The wanted columns that exist. The keys come too, since CQL limits the conditions on a read of statics alone.
    fn selected(&self, wanted: &[Name]) -> Vec<String> {
        let is_selected = |it: &&Column| it.is_key() || wanted.iter().any(|name| **name == it.name);
        self.table.columns.iter().filter(is_selected).map(|it| it.name.clone()).collect()
    }

    /// The partitions that the conditions leave, if they list values for the whole key.
    fn named_partitions(&self, conditions: &[Condition]) -> Option<BTreeSet<Vec<Value>>> {
        let mut keys = BTreeSet::from([Vec::new()]);
        for column in self.table.partition_key() {
            let values = choices(column, conditions)?;
            (keys.len() * values.len() <= MAX_PARTITIONS).then_some(())?;
            let longer = |key: &Vec<Value>| -> Vec<Vec<Value>> {
                values.iter().map(|it| [&key[..], std::slice::from_ref(it)].concat()).collect()
            };
            keys = keys.iter().flat_map(longer).collect();
        }
        keys.retain(|key| !matches!(&key[..], [only] if only.is_empty()));
        let fits =
            |key: &Vec<Value>| key.iter().map(|it| it.len() + 3).sum::<usize>() < MAX_KEY_BYTES;
        keys.iter().all(fits).then_some(keys)
    }

    /// The partitions in which an index finds any of several values. CQL itself looks up only one.
    fn indexed_partitions(
        &self,
        conditions: &[Condition],
        relations: &[Relation],
    ) -> wide::Result<Option<BTreeSet<Vec<Value>>>> {
        let indexed = self.table.columns.iter().filter(|column| self.is_indexed(column));
        let found = indexed.filter_map(|column| Some((column, choices(column, conditions)?)));
        let Some((column, values)) = found.min_by_key(|it| it.1.len()) else { return Ok(None) };
        let is_left_to_cql = relations.iter().any(|it| it.0.id == column.id && it.1 == Equal);
        if is_left_to_cql || !values.iter().all(is_operand) {
            return Ok(None);
        }
        let key: Vec<_> = self.table.partition_key().iter().map(|it| it.name.clone()).collect();
        let statement = self.prepare(key, &[(column, Equal)], Vec::new())?;
        let mut keys = BTreeSet::new();
        for value in values {
            let Outcome::Rows(rows) = self.run(&statement, [value].into_iter())? else { continue };
            for row in rows {
                keys.insert(row?.into_iter().map(Option::unwrap_or_default).collect());
                if keys.len() > MAX_PARTITIONS {
                    return Ok(None);
                }
            }
        }
        Ok(Some(keys))
    }

    /// One equality, or else at most one bound on each side: CQL combines no others.
    fn relations<'a>(&self, column: &'a Column, conditions: &[Condition]) -> Vec<Relation<'a>> {
        if let Some([only]) = choices(column, conditions).as_deref()
            && is_operand(only)
        {
            return vec![(column, Equal, only.clone())];
        }
        // Only a partition with nothing but static cells has a row without a clustering key.
        let is_never_null = column.is_key() && !self.table.has_statics();
        let bound = |condition: &Condition| {
            let (operator, limit) = match &condition.test {
                Test::AtLeast(limit) if !condition.or_null => (AtLeast, limit),
                Test::AtMost(limit) if !condition.or_null || is_never_null => (AtMost, limit),
                _ => return None,
            };
            let is_comparable = match limit {
                Neutral::Int(_) => column.ty.is_integer(),
                Neutral::Time(_) => matches!(column.ty, Type::Timestamp | Type::Date),
                Neutral::Text(_) => column.ty.is_text(),
                _ => false,
            };
            let limit = encode(&column.ty, limit).ok()?.filter(is_operand)?;
            (is_comparable && is_searchable(&column.ty)).then_some((column, operator, limit))
        };
        let own = conditions.iter().filter(|it| *it.column == *column.name);
        let bounds: Vec<_> = own.filter_map(bound).collect();
        [AtLeast, AtMost]
            .iter()
            .filter_map(|side| bounds.iter().find(|it| it.1 == *side).cloned())
            .collect()
    }

    fn is_indexed(&self, column: &Column) -> bool {
        self.table
            .ready_indexes()
            .any(|it| it.column == column.id && it.target == IndexTarget::Full)
    }

    fn prepare(
        &self,
        columns: Vec<String>,
        tests: &[(&Column, Operator)],
        order: Vec<(String, bool)>,
    ) -> wide::Result<Arc<Prepared>> {
        let read = Call::new(&self.table, Action::Read(columns)).ordered(order).filtering();
        let call = tests.iter().fold(read, |call, (column, test)| call.test(&column.name, *test));
        Ok(Cql::of(self.scope.engine())?.planned(call))
    }

    fn run(
        &self,
        statement: &Prepared,
        values: impl Iterator<Item = Value>,
    ) -> wide::Result<Outcome> {
        let request = Request { params: values.map(Param::Value).collect(), ..Request::default() };
        Cql::of(self.scope.engine())?.execute(&self.scope, statement, &request)
    }
}

/// Whether all that a reader takes for one value of this type has the same bytes.
fn is_searchable(ty: &Type) -> bool {
    use Type::*;
    ty.is_text()
        || matches!(ty, TinyInt | SmallInt | Int | BigInt | Boolean)
        || matches!(ty, Timestamp | Date | Uuid | TimeUuid)
}

/// Whether CQL orders the values of this type as an [`Order`] does.
fn sorts_alike(ty: &Type) -> bool {
    use Type::*;
    ty.is_text() || matches!(ty, TinyInt | SmallInt | Int | BigInt | Timestamp | Date | Time)
}

fn is_operand(value: &Value) -> bool {
    !value.is_empty() && value.len() < MAX_KEY_BYTES
}

/// The shortest list of values that a condition allows the column. What it cannot hold is left out.
fn choices(column: &Column, conditions: &[Condition]) -> Option<Vec<Value>> {
    let listed = |condition: &Condition| {
        let Test::Among(values) = &condition.test else { return None };
        // A partition key is never null, but an empty part of one is read as null.
        (!condition.or_null || column.role == Role::Partition).then_some(())?;
        let values = values.iter().filter_map(|value| encode(&column.ty, value).ok()?);
        Some(values.chain(condition.or_null.then(Value::new)).collect::<Vec<_>>())
    };
    let own =
        conditions.iter().filter(|it| *it.column == *column.name && is_searchable(&column.ty));
    own.filter_map(listed).min_by_key(Vec::len)
}
