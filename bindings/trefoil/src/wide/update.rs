//! Changes to one row, built a column at a time.

use serde::Serialize;
use trefoil_session::wide;
use trefoil_session::wide::call::{Action, Operation, Target};
use trefoil_session::wide::value::Input;

use super::Table;
use crate::{Error, ErrorKind, Result};

/// Changes to one row, from [`Table::update`]. They take effect together, at [`Update::apply`].
#[derive(Debug)]
#[must_use = "nothing changes until `apply` is called"]
pub struct Update<'a> {
    table: &'a Table,
    key: wide::Result<Input>,
    assignments: Vec<(String, Target, Operation)>,
    values: Vec<wide::Result<Input>>,
}

impl<'a> Update<'a> {
    pub(super) fn new(table: &'a Table, key: &impl Serialize) -> Self {
        Self { table, key: Input::new(key), assignments: Vec::new(), values: Vec::new() }
    }

    fn assign(
        mut self,
        column: &str,
        target: Target,
        how: Operation,
        value: impl Serialize,
    ) -> Self {
        self.assignments.push((column.to_owned(), target, how));
        self.values.push(Input::new(&value));
        self
    }

    /// Gives a column a new value. `None` deletes it.
    pub fn set(self, column: &str, value: impl Serialize) -> Self {
        self.assign(column, Target::Whole, Operation::Set, value)
    }

    /// Sets one field of a user type that is not frozen.
    pub fn set_field(self, column: &str, field: &str, value: impl Serialize) -> Self {
        self.assign(column, Target::Field(field.to_owned()), Operation::Set, value)
    }

    /// Adds members to a set, entries to a map, or a number to a counter.
    pub fn add(self, column: &str, values: impl Serialize) -> Self {
        self.assign(column, Target::Whole, Operation::Add, values)
    }

    /// Removes members from a set, keys from a map, or every occurrence of some items from a list.
    pub fn remove(self, column: &str, values: impl Serialize) -> Self {
        self.assign(column, Target::Whole, Operation::Subtract, values)
    }

    /// Adds items to the end of a list.
    pub fn append(self, column: &str, items: impl Serialize) -> Self {
        self.add(column, items)
    }

    /// Adds items to the front of a list.
    pub fn prepend(self, column: &str, items: impl Serialize) -> Self {
        self.assign(column, Target::Whole, Operation::Prepend, items)
    }

    /// Sets the entry of a map under `key`, or the item of a list at that index. `None` deletes it.
    pub fn put(mut self, column: &str, key: impl Serialize, value: impl Serialize) -> Self {
        self.values.push(Input::new(&key));
        self.assign(column, Target::Element, Operation::Set, value)
    }

    /// Makes the changes.
    pub fn apply(self) -> Result<()> {
        if self.assignments.is_empty() {
            return Err(Error::new(ErrorKind::Invalid, "the update changes no column"));
        }
        let values = self.values.into_iter().collect::<wide::Result<_>>()?;
        self.table.write(Action::Update(self.assignments), values, self.key?.into_items()).map(drop)
    }
}
