//! The `IF` clause of one write.

use trefoil_wide::schema::Role;
use trefoil_wide::value::as_i64;
use trefoil_wide::{Result, Table, require};

use crate::expr::{Compiler, Env, Expr, Test};
use crate::restrictions::MAX_RELATIONS;
use crate::syntax::ast::{Condition, Operator};

pub(super) enum Guard {
    Exists(bool),
    Holds(Vec<Test>),
}

impl Guard {
    pub(super) fn compile(compiler: &mut Compiler, condition: &Condition) -> Result<Guard> {
        let relations = match condition {
            Condition::Exists(wanted) => return Ok(Guard::Exists(*wanted)),
            Condition::Holds(relations) => relations,
        };
        require!(
            relations.len() <= MAX_RELATIONS,
            "an IF clause may have at most {MAX_RELATIONS} conditions"
        );
        let test = |relation: &crate::syntax::ast::Relation<_>| {
            let test = compiler.test(&relation.left, relation.operator, &relation.right)?;
            let column = &compiler.schema.columns[test.columns.start];
            require!(
                !column.is_key(),
                "{} is part of the primary key, and belongs in WHERE, not in IF",
                column.name
            );
            Ok(test)
        };
        let mut tests: Vec<Test> = relations.iter().map(test).collect::<Result<_>>()?;
        tests.sort_by_key(|test| compiler.schema.columns[test.columns.start].role == Role::Static);
        Ok(Guard::Holds(tests))
    }

    /// The positions of the columns tested.
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        let tests = if let Guard::Holds(tests) = self { tests.as_slice() } else { &[] };
        tests.iter().map(|test| test.columns.start)
    }

    pub(super) fn holds(&self, env: &Env, table: &Table, exists: bool) -> Result<bool> {
        let tests = match self {
            Guard::Exists(wanted) => return Ok(exists == *wanted),
            Guard::Holds(tests) => tests,
        };
        let mut all_hold = true;
        for test in tests {
            let mut operands = test.operands(env.run)?;
            let is_search = matches!(test.operator, Operator::Contains | Operator::ContainsKey);
            let is_whole =
                matches!(test.left, Expr::Column(position) if table.columns[position].spread);
            // An empty collection is stored as null, so it must compare as null.
            if !is_search && is_whole && test.left_type.is_collection() {
                operands.iter_mut().for_each(|operand| {
                    drop(operand.take_if(|items| as_i64(&items[..items.len().min(4)]) == 0))
                });
            }
            all_hold &= test.holds(env, &operands)?;
        }
        Ok(all_hold)
    }
}
