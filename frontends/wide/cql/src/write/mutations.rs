//! From a planned write and its bound values to the model's mutations.

use trefoil_common::parsed::json_bytes;
use trefoil_wide::schema::Role;
use trefoil_wide::value::as_i64;
use trefoil_wide::{Change, Datum, Effect, Fetch, Mutation, Result, Value, require};

use super::insert::{given_key_len, insert, json_values};
use super::{Edit, Form, MAX_TTL, Write, given_timestamp};
use crate::expr::Expr;
use crate::restrictions::{Restrictions, check_key};
use crate::run::Run;

impl Write {
    /// What this write does, without doing it yet. If it names a row, the last mutation has that row's key.
    /// An `outline` reads no list, and so shows only which rows and columns are touched.
    pub(super) fn mutations(
        &self,
        run: &Run,
        default_timestamp: i64,
        outline: bool,
    ) -> Result<Vec<Mutation>> {
        let table = &self.table;
        let timestamp = given_timestamp(self.timestamp.as_ref(), run)?.unwrap_or(default_timestamp);
        require!(timestamp != i64::MIN, "the timestamp is out of range");
        let ttl = match self.ttl.as_ref().filter(|ttl| !ttl.is_unset(run)) {
            Some(ttl) => ttl.value(run)?.map_or(0, |seconds| as_i64(&seconds)),
            None => table.default_ttl.into(),
        };
        require!(
            (0..=MAX_TTL).contains(&ttl),
            "a TTL must be between 0 and {MAX_TTL} seconds, not {ttl}"
        );
        let effects = match &self.form {
            Form::Insert(values) => {
                let is_given = |(position, value): &&(usize, Expr)| {
                    table.columns[*position].is_key() || !value.is_unset(run)
                };
                let given = values
                    .iter()
                    .filter(is_given)
                    .map(|(position, value)| Ok((*position, value.value(run)?)));
                let key_len = given_key_len(table, values.iter().map(|(position, _)| *position))?;
                insert(table, key_len, given.collect::<Result<_>>()?)?
            }
            Form::InsertJson { json, keep_missing } => {
                let text = json.required(run, "the JSON")?;
                let _parsed = run.tx.request().reserve_parsed(json_bytes(&text))?;
                let given = json_values(table, &String::from_utf8_lossy(&text), *keep_missing)?;
                insert(
                    table,
                    given_key_len(table, given.iter().map(|(position, _)| *position))?,
                    given,
                )?
            }
            Form::Edit(restrictions, edits) => {
                self.edit(restrictions, edits, run, timestamp, outline)?
            }
            Form::DeleteRows(restrictions) => {
                restrictions.refuse_null_bounds(run)?;
                let keys = restrictions.partition_keys(table, run)?;
                let slices = restrictions.slices(table, run, keys.len())?;
                keys.iter()
                    .flat_map(|key| {
                        slices.iter().map(|slice| (key.clone(), Effect::Delete(slice.clone())))
                    })
                    .collect()
            }
        };
        Ok(effects
            .into_iter()
            .map(|(key, effect)| Mutation { key, timestamp, ttl: ttl as u32, effect })
            .collect())
    }

    fn edit(
        &self,
        restrictions: &Restrictions,
        edits: &[Edit],
        run: &Run,
        timestamp: i64,
        outline: bool,
    ) -> Result<Vec<(Vec<Value>, Effect)>> {
        let table = &self.table;
        let effect_on = |key: Vec<Value>, role: Role| -> Result<_> {
            check_key(table, &key)?;
            let mut changes = Vec::new();
            for edit in edits.iter().filter(|edit| table.columns[edit.position].role == role) {
                if outline {
                    changes.push(Change::Clear(edit.position));
                    continue;
                }
                let current = || {
                    let row = trefoil_wide::read_row(
                        &run.tx,
                        table,
                        &key,
                        vec![(edit.position, Fetch::default())],
                    )?;
                    Ok(row.map_or(Datum::Null, |row| {
                        row.datum(table.primary_key().len(), edit.position).clone()
                    }))
                };
                edit.plan(&table.columns[edit.position], run, timestamp, current, &mut changes)?;
            }
            Ok((key, Effect::Change(changes)))
        };
        let keys = restrictions.partition_keys(table, run)?;
        let rows = restrictions.slices(table, run, keys.len())?;
        let mut effects = Vec::new();
        // As in Cassandra, static columns are changed once for each row named.
        for (key, row) in keys.iter().flat_map(|key| rows.iter().map(move |row| (key, row))) {
            if table.has_statics() {
                effects.push(effect_on(key.clone(), Role::Static)?);
            }
            if restrictions.names_rows(table) {
                effects.push(effect_on([&key[..], &row.start.prefix].concat(), Role::Regular)?);
            }
        }
        Ok(effects)
    }
}
