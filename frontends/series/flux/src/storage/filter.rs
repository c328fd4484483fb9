//! A filter that directly follows `from()` and `range()`.
//!
//! InfluxDB hands the plain comparisons of such a filter to storage, whose rules are not Flux's: a
//! missing tag is `""` and not null, and a value of another type fails the test and not the query.
//! Dashboards rely on both, as when the choice "All" becomes `r.host =~ /.*/`.

use trefoil_series::Subject;

use crate::library::{for_each_record, is_true, keep_rows};
use crate::runtime::{Closure, Context, Frame, Function, Value, binary};
use crate::syntax::{Binary, Expr, Node, Unary};
use crate::{Position, Result, Table};

/// One of the conditions that a filter joins with `and`.
pub(crate) struct Term<'a> {
    pub(crate) expr: &'a Expr,
    pub(super) follows_storage: bool,
}

/// The filter's terms, unless it is more than one expression about `r`.
pub(crate) fn terms(filter: &Function) -> Option<(&Closure, Vec<Term<'_>>)> {
    let closure = filter.as_simple().filter(|it| *it.lambda.parameters[0].name == *"r")?;
    let (mut terms, mut pending) = (Vec::new(), vec![&closure.lambda.result]);
    while let Some(expr) = pending.pop() {
        match &expr.node {
            Node::And(operands) => pending.extend(operands.iter().rev()),
            _ => terms.push(Term { expr, follows_storage: follows_storage(expr) }),
        }
    }
    Some((closure, terms))
}

/// The measurement, field or tag that `r.name` stands for.
pub(super) fn subject(expr: &Expr) -> Option<Subject> {
    let name = expr.member_of_first_parameter()?;
    (!matches!(&**name, "_start" | "_stop" | "_time" | "_value")).then(|| Subject::named(name))
}

fn is_value(expr: &Expr) -> bool {
    expr.member_of_first_parameter().is_some_and(|name| **name == *"_value")
}

fn follows_storage(expr: &Expr) -> bool {
    match &expr.node {
        Node::And(operands) | Node::Or(operands) => operands.iter().all(follows_storage),
        Node::Unary(Unary::Exists, inner) => subject(inner).is_some(),
        Node::Unary(Unary::Not, inner) => {
            matches!(inner.node, Node::Unary(..)) && follows_storage(inner)
        }
        Node::Binary(operator, left, right) if !right.uses_locals() => match operator {
            Binary::Equal | Binary::NotEqual | Binary::Matches | Binary::NotMatches => {
                is_value(left) || subject(left).is_some()
            }
            Binary::Less | Binary::LessOrEqual | Binary::Greater | Binary::GreaterOrEqual => {
                is_value(left)
            }
            _ => false,
        },
        _ => false,
    }
}

/// The rows of `table` that pass `filter`.
pub(super) fn apply(
    context: &Context,
    position: Position,
    filter: &Function,
    table: Table,
) -> Result<Table> {
    let Some((closure, terms)) = terms(filter) else {
        return keep_rows(context, position, filter, table);
    };
    let mut kept = Vec::new();
    for_each_record(&table, |row, record| {
        context.tick()?;
        let frame = closure.frame(context, vec![record.clone().into()]);
        for term in &terms {
            let holds = match term.follows_storage {
                true => holds_in_storage(&frame, term.expr)?,
                false => is_true(frame.evaluate(term.expr)?)?,
            };
            if !holds {
                return Ok(());
            }
        }
        kept.push(row);
        Ok(())
    })?;
    Ok(if kept.len() == table.len() { table } else { table.take(kept) })
}

fn holds_in_storage(frame: &Frame, expr: &Expr) -> Result<bool> {
    match &expr.node {
        Node::And(operands) | Node::Or(operands) => {
            let decisive = matches!(expr.node, Node::Or(_));
            for operand in operands {
                if holds_in_storage(frame, operand)? == decisive {
                    return Ok(decisive);
                }
            }
            Ok(!decisive)
        }
        Node::Binary(operator, left, right) => {
            let found = match frame.evaluate(left)? {
                // InfluxDB keeps `== ""` from storage, so that it finds nothing.
                Value::Null if *operator != Binary::Equal => Value::from(""),
                found => found,
            };
            match binary(*operator, &found, &frame.evaluate(right)?) {
                Err(_) if is_value(left) => Ok(false),
                verdict => is_true(verdict.map_err(|error| error.at(expr.position))?),
            }
        }
        _ => is_true(frame.evaluate(expr)?),
    }
}
