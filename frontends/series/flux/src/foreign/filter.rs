//! A filter that directly follows a collection or a table.

use foldhash::HashSet;
use trefoil_common::{Condition, Test};
use trefoil_series::TimeRange;

use crate::library::is_true;
use crate::runtime::{Call, Context, Frame, FromValue, Function, Name, Native, Record, Value};
use crate::storage::terms;
use crate::syntax::{Binary, Expr, Node};
use crate::{Cell, Kind, Position, Result};

pub(super) struct Filter {
    function: Function,
    position: Position,
    /// The bounds that a `range()` before it has added to each row.
    range: Option<TimeRange>,
    /// What must hold for a row that passes.
    pub(super) conditions: Vec<Condition>,
    /// For each term, its set if it has one, so that a row is not compared with every member.
    sets: Vec<Option<Set>>,
}

/// A term that holds exactly where a column has one of these cells, which are of one kind.
struct Set {
    column: Name,
    kind: Kind,
    cells: HashSet<Cell>,
}

impl Filter {
    pub(super) fn new(call: &Call, function: Function, range: Option<TimeRange>) -> Self {
        let (mut conditions, mut sets) = (Vec::new(), Vec::new());
        if let Some((closure, terms)) = terms(&function).filter(|_| call.context.push_down) {
            let frame = &closure.frame(call.context, Vec::new());
            for term in terms {
                let choices = choices(frame, term.expr);
                conditions.extend(match choices.clone() {
                    Some((column, cells)) => {
                        Condition::among(column, cells.into_iter().map(Into::into))
                    }
                    None => bound(frame, term.expr),
                });
                sets.push(choices.and_then(Set::new));
            }
        }
        Self { function, position: call.position, range, conditions, sets }
    }

    pub(super) fn admits(&self, context: &Context, record: &Record) -> Result<bool> {
        self.test(context, record).map_err(|error| error.at(self.position))
    }

    fn test(&self, context: &Context, record: &Record) -> Result<bool> {
        let record = match self.range {
            None => record.clone(),
            Some(TimeRange { start, stop }) => {
                let edges =
                    [("_start".into(), Value::Time(start)), ("_stop".into(), Value::Time(stop))];
                Record::new(edges.into_iter().chain(record.iter().cloned()).collect())?
            }
        };
        let Some((closure, terms)) = terms(&self.function) else {
            return is_true(self.function.apply(context, self.position, [("r", record.into())])?);
        };
        let frame = closure.frame(context, vec![record.clone().into()]);
        for (place, term) in terms.iter().enumerate() {
            let set = self.sets.get(place).and_then(Option::as_ref);
            let holds = match set.and_then(|set| set.holds(&record)) {
                Some(holds) => holds,
                None => is_true(frame.evaluate(term.expr)?)?,
            };
            if !holds {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Set {
    fn new((column, cells): (Name, Vec<Cell>)) -> Option<Self> {
        let kind = cells.first()?.kind();
        // Cells tell 0.0 from -0.0, and `==` does not.
        let is_plain = kind != Kind::Float && cells.iter().all(|cell| cell.kind() == kind);
        is_plain.then(|| Self { column, kind, cells: cells.into_iter().collect() })
    }

    /// `None` for a value of another kind, which is left to the operator.
    fn holds(&self, record: &Record) -> Option<bool> {
        let cell = record.get(&self.column).map_or(Some(Cell::Null), Value::to_cell)?;
        (cell.is_null() || cell.kind() == self.kind).then(|| self.cells.contains(&cell))
    }
}

/// The column and the values, none of them null, of `r.a == 1`, `r.a == 1 or r.a == 2` or `contains()`.
fn choices(frame: &Frame, expr: &Expr) -> Option<(Name, Vec<Cell>)> {
    let (column, cells): (Name, Vec<Cell>) = match &expr.node {
        Node::Binary(Binary::Equal, left, right) => {
            let (column, operand) =
                column(left).map(|it| (it, right)).or_else(|| Some((column(right)?, left)))?;
            (column, vec![constant(frame, operand)?])
        }
        Node::Or(operands) => {
            let each = operands.iter().map(|it| choices(frame, it)).collect::<Option<Vec<_>>>()?;
            let column = each.first()?.0.clone();
            each.iter().all(|it| it.0 == column).then_some(())?;
            (column, each.into_iter().flat_map(|it| it.1).collect())
        }
        Node::Call { callee, piped: None, arguments } if arguments.len() == 2 => {
            let Function::Native(Native { name: "contains", .. }) = constant(frame, callee)? else {
                return None;
            };
            let argument = |name: &str| arguments.iter().find(|it| *it.0 == *name).map(|it| &it.1);
            (column(argument("value")?)?, constant(frame, argument("set")?)?)
        }
        _ => return None,
    };
    (!cells.iter().any(Cell::is_null)).then_some((column, cells))
}

fn bound(frame: &Frame, expr: &Expr) -> Option<Condition> {
    let Node::Binary(operator, left, right) = &expr.node else { return None };
    let rises = match operator {
        Binary::Less | Binary::LessOrEqual => true,
        Binary::Greater | Binary::GreaterOrEqual => false,
        _ => return None,
    };
    let (column, limit, is_upper) = match column(left) {
        Some(column) => (column, right, rises),
        None => (column(right)?, left, !rises),
    };
    let side = if is_upper { Test::AtMost } else { Test::AtLeast };
    Condition::bound(column, side, constant::<Cell>(frame, limit)?.into())
}

/// The name in `r.name`, unless `range()` may have made that column.
fn column(expr: &Expr) -> Option<Name> {
    expr.member_of_first_parameter().filter(|it| !matches!(&***it, "_start" | "_stop")).cloned()
}

/// The value of an expression that does not look at the row. A failure is left for a row to meet.
fn constant<T: FromValue>(frame: &Frame, expr: &Expr) -> Option<T> {
    (!expr.uses_locals()).then(|| frame.evaluate(expr).and_then(T::convert).ok())?
}
