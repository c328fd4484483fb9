//! The fields and tags that a query's sources have, and what a name in the query refers to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use trefoil_series::FieldType;

use crate::syntax::{Cast, Expression};

/// A name in a query. Over several measurements a field is read as the widest of its types.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Variable {
    pub(super) name: String,
    /// `None` for a tag, or for a name that nothing has.
    pub(super) field_type: Option<FieldType>,
    pub(super) cast: Option<Cast>,
}

#[derive(Default)]
pub(super) struct Schema {
    pub(super) fields: BTreeMap<String, FieldType>,
    pub(super) tags: BTreeSet<String>,
}

impl Schema {
    pub(super) fn add_field(&mut self, name: &str, kind: FieldType) {
        let known = self.fields.entry(name.to_owned()).or_insert(kind);
        // Types are declared widest first.
        if (kind as u8) < (*known as u8) {
            *known = kind;
        }
    }

    /// A field hides a tag of the same name, unless `::tag` asks for the tag.
    pub(super) fn resolve(&self, name: &str, cast: Option<Cast>) -> Variable {
        let field_type = match cast {
            Some(Cast::Tag) => None,
            Some(Cast::Type(kind)) => Some(kind),
            Some(Cast::Field) | None => self.fields.get(name).copied(),
        };
        Variable { name: name.to_owned(), field_type, cast }
    }

    /// It needs only the fields to be known.
    pub(super) fn may_name_a_tag(&self, expression: &Expression) -> bool {
        match expression {
            Expression::Variable(name, cast) => self.resolve(name, *cast).field_type.is_none(),
            Expression::Call(_, parts) => parts.iter().any(|part| self.may_name_a_tag(part)),
            Expression::Binary(_, left, right) => {
                self.may_name_a_tag(left) || self.may_name_a_tag(right)
            }
            other => matches!(other, Expression::Wildcard(_) | Expression::Regex(_)),
        }
    }

    /// The type of a variable's values, counting tags as strings.
    pub(super) fn value_type(&self, variable: &Variable) -> Option<FieldType> {
        variable.field_type.or(self.tags.contains(&variable.name).then_some(FieldType::String))
    }
}

/// Finds the variables or the calls of a list by the names that they read.
#[derive(Default)]
pub(super) struct Positions(HashMap<String, Vec<usize>>);

impl Positions {
    /// The position of `item` in `items`, to which it is added if it is new. Nothing else may add to them.
    pub(super) fn of<T: PartialEq>(&mut self, items: &mut Vec<T>, name: String, item: T) -> usize {
        let namesakes = self.0.entry(name).or_default();
        namesakes.iter().copied().find(|&position| items[position] == item).unwrap_or_else(|| {
            namesakes.push(items.len());
            items.push(item);
            items.len() - 1
        })
    }
}
