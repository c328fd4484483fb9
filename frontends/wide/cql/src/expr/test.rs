//! One comparison, as both `WHERE` and `IF` use it.

use std::ops::Range;

use trefoil_wide::schema::{IndexSpec, IndexTarget};
use trefoil_wide::value::{composite, order};
use trefoil_wide::{Result, Type, Value, invalid, require};

use super::selectors::field;
use super::{Compiler, Env, Expr};
use crate::run::Run;
use crate::syntax::ast::{Operator, Part, Place, Term};

/// Something read from a row, compared with values that the statement gives.
pub(crate) struct Test {
    /// The positions of the columns read: several for a tuple relation.
    pub columns: Range<usize>,
    pub left: Expr,
    pub left_type: Type,
    pub operator: Operator,
    /// A storage-attached index whose way of comparing text applies.
    pub analyzer: Option<IndexSpec>,
    name: String,
    right: Right,
}

enum Right {
    Listed(Vec<Expr>),
    /// The marker of `IN ?`, with its list type.
    Bound(Expr, Type),
}

impl Compiler<'_> {
    /// A comparison on a column or one part of it.
    pub(crate) fn test(&mut self, place: &Place, operator: Operator, right: &Term) -> Result<Test> {
        let name = &place.column;
        let (position, whole) = (self.schema.position(name)?, self.column(name)?);
        let (left, receiver) = match &place.part {
            Part::Whole => (whole, name.clone()),
            Part::Field(part) => (field(whole, part)?, format!("{name}.{part}")),
            Part::Element(key) => {
                require!(
                    !matches!(whole.1, Type::Set(_)),
                    "{name} is a set; ask whether it CONTAINS the element"
                );
                (self.element(whole, name, key)?, format!("value({name})"))
            }
        };
        self.compare(position..position + 1, left, &receiver, operator, right)
    }

    /// A comparison on anything. `name` is what markers on the right are called after.
    pub(crate) fn compare(
        &mut self,
        columns: Range<usize>,
        (left, left_type): (Expr, Type),
        name: &str,
        operator: Operator,
        right: &Term,
    ) -> Result<Test> {
        let right = match (operator, right, &left_type) {
            (Operator::In, Term::List(items), _) => Right::Listed(
                items
                    .iter()
                    .map(|item| self.term(item, &left_type, name))
                    .collect::<Result<_>>()?,
            ),
            (Operator::In, marker, _) => {
                let list = Type::list(left_type.clone());
                Right::Bound(
                    self.term(marker, &list, &format!("in({})", name.trim_matches(['(', ')'])))?,
                    list,
                )
            }
            (Operator::ContainsKey, _, Type::Map(key, _)) => {
                Right::Listed(vec![self.term(right, key, &format!("key({name})"))?])
            }
            (Operator::ContainsKey, ..) => {
                return Err(invalid!("CONTAINS KEY needs a map, and {name} is a {left_type}"));
            }
            (Operator::Contains, ..) => {
                let element = left_type.contained();
                let element = element.ok_or_else(|| {
                    invalid!("CONTAINS needs a collection, and {name} is a {left_type}")
                })?;
                Right::Listed(vec![self.term(right, element, &format!("value({name})"))?])
            }
            _ => Right::Listed(vec![self.term(right, &left_type, name)?]),
        };
        let test = Test {
            columns,
            left,
            left_type,
            operator,
            analyzer: None,
            name: name.to_owned(),
            right,
        };
        require!(
            !test.is_range() || !test.left_type.mentions_duration(),
            "{name} holds durations, which have no order"
        );
        Ok(test)
    }
}

impl Test {
    pub(crate) fn is_lower_bound(&self) -> bool {
        matches!(self.operator, Operator::Greater | Operator::AtLeast)
    }

    pub(crate) fn is_range(&self) -> bool {
        self.is_lower_bound() || matches!(self.operator, Operator::Less | Operator::AtMost)
    }

    pub(crate) fn includes_bound(&self) -> bool {
        matches!(self.operator, Operator::AtLeast | Operator::AtMost)
    }

    /// Whether it is an `IN` that may name several values.
    pub(crate) fn is_choice(&self) -> bool {
        !matches!(&self.right, Right::Listed(items) if items.len() == 1)
    }

    /// Whether it pins its columns to one value, or one of a list.
    pub(crate) fn is_exact(&self) -> bool {
        matches!(self.operator, Operator::Equal | Operator::In)
            && self.target() == IndexTarget::Full
    }

    /// What an index would have to hold to answer it.
    pub(crate) fn target(&self) -> IndexTarget {
        match (self.operator, &self.left) {
            (Operator::Contains, _) => IndexTarget::Values,
            (Operator::ContainsKey, _) => IndexTarget::Keys,
            (_, Expr::Part(..)) => IndexTarget::Entries,
            _ => IndexTarget::Full,
        }
    }

    /// The last marker that stands for a whole value on the right.
    pub(crate) fn marker(&self) -> Option<usize> {
        let Right::Listed(items) = &self.right else { return None };
        items
            .iter()
            .rev()
            .find_map(|item| if let Expr::Marker(number) = item { Some(*number) } else { None })
    }

    /// The values on the right.
    pub(crate) fn operands(&self, run: &Run) -> Result<Vec<Option<Value>>> {
        match &self.right {
            Right::Listed(items) => items.iter().map(|item| item.value(run)).collect(),
            Right::Bound(marker, list) => {
                composite::parts(list, &marker.required(run, "the list after IN")?)
            }
        }
    }

    /// The values on the right, as `WHERE` needs them: never null.
    pub(crate) fn present_operands(&self, run: &Run) -> Result<Vec<Value>> {
        self.operands(run)?
            .into_iter()
            .map(|operand| operand.ok_or_else(|| self.null_error()))
            .collect()
    }

    pub(crate) fn null_error(&self) -> trefoil_wide::Error {
        invalid!("{} cannot be compared with null here", self.name)
    }

    /// Whether the row in `env` passes, against any of the operands.
    pub(crate) fn holds(&self, env: &Env, operands: &[Option<Value>]) -> Result<bool> {
        let left = self.left.eval(env)?;
        for operand in operands {
            let holds = match (&left, operand, self.operator) {
                (Some(left), Some(right), _) => self.compare(left, right)?,
                (None, Some(_), operator) => operator == Operator::NotEqual,
                (_, None, Operator::Equal | Operator::In) => left.is_none(),
                (_, None, Operator::NotEqual) => left.is_some(),
                (_, None, _) => return Err(self.null_error()),
            };
            if holds {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn compare(&self, left: &Value, right: &Value) -> Result<bool> {
        let against_right = |ty: &Type, left: &Value| match &self.analyzer {
            Some(index) => order::compare(ty, &index.fold(ty, left), &index.fold(ty, right)),
            None => order::compare(ty, left, right),
        };
        let ty = &self.left_type;
        Ok(match self.operator {
            Operator::Equal | Operator::In => against_right(ty, left).is_eq(),
            Operator::NotEqual => against_right(ty, left).is_ne(),
            Operator::Less => against_right(ty, left).is_lt(),
            Operator::AtMost => against_right(ty, left).is_le(),
            Operator::Greater => against_right(ty, left).is_gt(),
            Operator::AtLeast => against_right(ty, left).is_ge(),
            Operator::Contains | Operator::ContainsKey => {
                let width = ty.inner().count();
                let offset = if self.operator == Operator::Contains { width - 1 } else { 0 };
                let part_type = ty.part(offset).unwrap_or(ty);
                composite::items(ty, left)?
                    .iter()
                    .skip(offset)
                    .step_by(width)
                    .any(|item| against_right(part_type, item).is_eq())
            }
        })
    }
}
