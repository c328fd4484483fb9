//! Deciding a conditional write or batch. Cassandra needs Paxos for this; here the transaction that writes also
//! claims what it tested.

use std::collections::HashMap;

use trefoil_engine::Transaction;
use trefoil_wide::schema::Role;
use trefoil_wide::{
    Effect, Fetch, Mutation, Partitions, Reader, Result, Row, Scan, Slice, Table, Type, Value,
    compare_keys, read_row, require, value,
};

use super::{Guard, Member};
use crate::expr::Env;
use crate::{Rows, Spec};

/// The row that a conditional write tests: its last mutation's, or the static row.
fn tested_key(mutations: &[Mutation]) -> Vec<Value> {
    match mutations.last() {
        Some(Mutation { key, effect: Effect::Delete(slice), .. }) => {
            [&key[..], &slice.start.prefix].concat()
        }
        Some(mutation) => mutation.key.clone(),
        None => Vec::new(),
    }
}

/// Tests the conditions of writes to one partition. Returns whether they hold, and the answer for the client.
pub(super) fn decide(
    members: &[Member],
    plans: &[Vec<Mutation>],
    is_batch: bool,
) -> Result<(bool, Rows)> {
    let trial = Trial::new(members, plans, is_batch)?;
    let (table, tx) = (trial.table, &members[0].run.tx);
    let statics = if table.has_statics() {
        read_row(tx, table, trial.partition, trial.fetch())?
    } else {
        None
    };
    let (mut applied, mut found, mut tests_rows) = (true, Vec::new(), false);
    let mut existence_wanted = HashMap::new();
    for (member, guard, key) in &trial.guards {
        trefoil_wide::claim(tx, table, key);
        let row = read_row(tx, table, key, trial.fetch())?;
        let seen = row.as_ref().or(statics.as_ref()).map(|row| (&**table, row));
        applied &= guard.holds(
            &Env { run: member.run, row: seen, aggregates: &[] },
            table,
            row.is_some(),
        )?;

        let wanted = if let Guard::Exists(wanted) = guard { Some(*wanted) } else { None };
        let tests = |role: Role| guard.columns().any(|at| table.columns[at].role == role);
        let is_on_row = wanted.is_some() || tests(Role::Regular);
        for tested in
            [is_on_row.then_some(&key[..]), tests(Role::Static).then_some(trial.partition)]
                .into_iter()
                .flatten()
        {
            let is_consistent = *existence_wanted.entry(tested).or_insert(wanted) == wanted;
            require!(
                is_consistent,
                "IF EXISTS, IF NOT EXISTS and other conditions cannot be mixed on one row"
            );
        }
        if is_on_row && key.len() == table.primary_key().len() {
            tests_rows = true;
            found.extend(row);
        }
    }
    if applied {
        return Ok((true, trial.answer(true, Vec::new())));
    }
    if !tests_rows {
        found.extend(trial.first_row(tx)?);
    }
    if found.is_empty() {
        let shows_static = |row: &Row| {
            (table.primary_key().len()..table.columns.len())
                .any(|at| trial.is_read(at) && row.value(table, at).is_some())
        };
        found.extend(statics.filter(shows_static));
    }
    Ok((false, trial.answer(false, found)))
}

/// The conditions of a batch, and what Cassandra would read to test them, which is what a refusal shows.
struct Trial<'a> {
    table: &'a Table,
    partition: &'a [Value],
    /// Each condition with the key of the row it is on.
    guards: Vec<(&'a Member<'a>, &'a Guard, Vec<Value>)>,
    shown: Vec<usize>,
    writes_statics: bool,
    writes_rows: bool,
}

impl<'a> Trial<'a> {
    fn new(members: &'a [Member<'a>], plans: &'a [Vec<Mutation>], is_batch: bool) -> Result<Self> {
        let (table, mutations) = (&members[0].write.table, plans.iter().flatten());
        let partition = mutations
            .clone()
            .next()
            .map_or(&[][..], |first| &first.key[..table.partition_key().len()]);
        let is_one_partition = members.iter().all(|member| member.write.table.uuid == table.uuid)
            && mutations.clone().all(|mutation| mutation.key.starts_with(partition));
        require!(
            is_one_partition,
            "a batch with conditions must stay within one partition of one table"
        );
        let guard = |(member, plan): (&'a Member, &Vec<Mutation>)| {
            Some((member, member.write.guard.as_ref()?, tested_key(plan)))
        };
        let guards: Vec<_> = members.iter().zip(plans).filter_map(guard).collect();
        let is_static = |key: &[Value]| key.len() < table.primary_key().len();
        let changes_cells =
            |effect: &Effect| matches!(effect, Effect::Change(changes) if !changes.is_empty());
        let conditional =
            members.iter().zip(plans).filter(|(member, _)| member.write.guard.is_some());
        Ok(Trial {
            shown: shown_columns(table, guards.iter().map(|(_, guard, _)| *guard), is_batch),
            writes_statics: conditional
                .flat_map(|(_, plan)| plan)
                .any(|it| is_static(&it.key) && changes_cells(&it.effect)),
            writes_rows: plans.iter().any(|plan| !is_static(&tested_key(plan))),
            table,
            partition,
            guards,
        })
    }

    fn fetch(&self) -> Vec<(usize, Fetch)> {
        self.shown
            .iter()
            .filter(|at| self.table.columns[**at].spread)
            .map(|at| (*at, Fetch::default()))
            .collect()
    }

    /// Whether the column is tested, or is of a kind that is written.
    fn is_read(&self, position: usize) -> bool {
        match self.table.columns[position].role {
            Role::Static => {
                self.writes_statics
                    || self
                        .guards
                        .iter()
                        .any(|(_, guard, _)| guard.columns().any(|at| at == position))
            }
            Role::Regular => self.writes_rows,
            _ => true,
        }
    }

    /// When only static columns are tested, a refusal shows the partition's first row with them.
    fn first_row(&self, tx: &Transaction) -> Result<Option<Row>> {
        let (partitions, slices) =
            (Partitions::Keys(vec![self.partition.to_vec()]), vec![Slice::under(Vec::new())]);
        let scan = Scan { partitions, slices, reversed: false, fetch: self.fetch(), after: None };
        let mut rows = Reader::new(tx, self.table, scan)?;
        while let Some(row) = rows.next_row()? {
            if row.is_inserted || (self.writes_rows && row.key.len() > self.partition.len()) {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn answer(&self, applied: bool, mut found: Vec<Row>) -> Rows {
        let (table, verdict) = (self.table, Some(value::boolean(applied)));
        let mut columns = vec![Spec::new(table, "[applied]", Type::Boolean)];
        if found.is_empty() {
            return Rows::listed(columns, vec![vec![verdict]]);
        }
        found.sort_by(|left, right| compare_keys(table.primary_key(), &left.key, &right.key));
        found.dedup_by(|left, right| left.key == right.key);
        let shown = self.shown.iter().map(|at| &table.columns[*at]);
        columns.extend(shown.map(|column| Spec::new(table, &column.name, column.ty.clone())));
        let values = |row: &Row| {
            let cells =
                self.shown.iter().map(|at| row.value(table, *at).filter(|_| self.is_read(*at)));
            [verdict.clone()].into_iter().chain(cells).collect()
        };
        Rows::listed(columns, found.iter().map(values).collect())
    }
}

/// The columns reported when a condition fails: those tested, after the key in a batch, or all for an existence test.
fn shown_columns<'a>(
    table: &Table,
    guards: impl Iterator<Item = &'a Guard> + Clone,
    is_batch: bool,
) -> Vec<usize> {
    if guards.clone().any(|guard| matches!(guard, Guard::Exists(_))) {
        return (0..table.columns.len()).collect();
    }
    let mut shown: Vec<usize> =
        if is_batch { (0..table.primary_key().len()).collect() } else { Vec::new() };
    for position in guards.flat_map(Guard::columns) {
        if !shown.contains(&position) {
            shown.push(position);
        }
    }
    shown
}
