//! A query that names one row by its whole key, and so needs no cursor.

use trefoil_wide::{Result, Table, read_row};

use super::{Query, Source};
use crate::Values;
use crate::expr::{Expr, Test, fetches};
use crate::restrictions::check_key;
use crate::run::Run;

impl Query {
    /// Its table, if that row and nothing else makes the result.
    pub(super) fn find_point_table(&self) -> Option<Table> {
        let (Source::Stored(table), by) = (&self.source, &self.restrictions) else { return None };
        let is_plain = |test: &Test| !test.is_choice() && matches!(test.left, Expr::Column(_));
        let names_one_row = self.key_tests().count() == table.primary_key().len()
            && self.key_tests().all(is_plain)
            && by.tokens.is_empty()
            && by.range.is_empty();
        let has_limits = self.limit.is_some() || self.per_partition_limit.is_some();
        (names_one_row && self.is_brief() && !has_limits).then(|| table.clone())
    }

    fn key_tests(&self) -> impl Iterator<Item = &Test> {
        self.restrictions.partition.iter().chain(&self.restrictions.prefix)
    }

    pub(crate) fn read_point(&self, table: &Table, run: &Run) -> Result<Option<Values>> {
        let mut key = Vec::with_capacity(table.primary_key().len());
        for test in self.key_tests() {
            key.append(&mut test.present_operands(run)?);
        }
        check_key(table, &key[..table.partition_key().len()])?;
        let row = read_row(&run.tx, table, &key, fetches(self.reads(), table, run)?)?;
        row.map(|row| self.project(run, Some(row), &[])).transpose()
    }
}
