//! A typed call on one table, which is planned as the statement that says the same, with no text in between.
//!
//! Its values are bound in this order: those of its action, those of its tests, the TTL, the write time.

use trefoil_engine::Scope;
use trefoil_wide::{Result, Table, Type};

use crate::define;
use crate::syntax::ast::{
    self, Assignment, Condition, Definition, Modify, Name, NewColumn, NewTable, OptionValue, Part,
    Place, Relation, Select, Statement, Subject, Term, TypeName, Using, Verb,
};
pub use crate::syntax::ast::{Operation, Operator};

/// Makes a table of native types, and its keyspace if there is none. The first of `key` is its partition key.
pub fn create_table(
    scope: &Scope,
    [keyspace, table]: [&str; 2],
    columns: &[(String, Type)],
    key: &[String],
) -> Result<()> {
    let replication = OptionValue::Map([("class".into(), "SimpleStrategy".into())].into());
    let action = ast::Action::CreateKeyspace([("replication".into(), replication)].into());
    let name = Name { keyspace: None, name: keyspace.into() };
    define::run(scope, &Definition { name, lenient: true, action }, None)?;

    let column = |(name, ty): &(String, Type)| NewColumn {
        name: name.clone(),
        ty: TypeName::Native(ty.clone()),
        is_static: false,
    };
    let keys = key.split_first().map(|(first, rest)| (vec![first.clone()], rest.to_vec()));
    let action = ast::Action::CreateTable(NewTable {
        columns: columns.iter().map(column).collect(),
        keys: keys.into_iter().collect(),
        ..NewTable::default()
    });
    let name = Name { keyspace: None, name: table.into() };
    define::run(scope, &Definition { name, lenient: false, action }, Some(keyspace)).map(drop)
}

/// What to do to which rows of a table, without the values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    keyspace: String,
    table: String,
    action: Action,
    tests: Vec<(String, Operator)>,
    /// Clustering columns, each with whether it descends.
    order: Vec<(String, bool)>,
    may_filter: bool,
    has_ttl: bool,
    has_timestamp: bool,
}

/// What a [`Call`] does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Reads these columns, or all if there are none.
    Read(Vec<String>),
    /// Writes a row with a value for each of these columns.
    Insert(Vec<String>),
    /// The same, unless a row has that key.
    InsertNew(Vec<String>),
    /// Writes a row from one JSON object.
    InsertJson,
    /// Changes columns or their parts, each by one value.
    Update(Vec<(String, Target, Operation)>),
    /// Deletes rows.
    Delete,
}

/// The part of a column that is changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// All of it.
    Whole,
    /// One field of a user type.
    Field(String),
    /// One element, whose key is bound before its value.
    Element,
}

impl Call {
    /// A call with no tests yet.
    pub fn new(table: &Table, action: Action) -> Self {
        let (keyspace, table) = (table.keyspace.clone(), table.name.clone());
        Self {
            keyspace,
            table,
            action,
            tests: Vec::new(),
            order: Vec::new(),
            may_filter: false,
            has_ttl: false,
            has_timestamp: false,
        }
    }

    /// Limits it to the rows where `column` compares so with a value.
    #[must_use]
    pub fn test(mut self, column: &str, operator: Operator) -> Self {
        self.tests.push((column.to_owned(), operator));
        self
    }

    /// Orders a read of one partition by these clustering columns, each with whether it descends.
    #[must_use]
    pub fn ordered(self, order: Vec<(String, bool)>) -> Self {
        Self { order, ..self }
    }

    /// Lets a read have tests that no key or index answers.
    #[must_use]
    pub fn filtering(self) -> Self {
        Self { may_filter: true, ..self }
    }

    /// Says whether a write is given a TTL, and a write time.
    #[must_use]
    pub fn using(self, has_ttl: bool, has_timestamp: bool) -> Self {
        Self { has_ttl, has_timestamp, ..self }
    }

    pub(crate) fn statement(&self) -> Statement {
        let mut markers = (0..).map(|index| Term::Marker(index, None));
        let mut marker = || markers.next().unwrap_or(Term::Null);
        let verb = match &self.action {
            Action::Read(columns) => {
                let selectors = columns.iter().map(|name| (Term::Column(name.clone()), None));
                return Statement::Select(Box::new(Select {
                    table: self.name(),
                    json: false,
                    distinct: false,
                    selectors: selectors.collect(),
                    relations: self.relations(marker),
                    group_by: Vec::new(),
                    order_by: self.order.clone(),
                    per_partition_limit: None,
                    limit: None,
                    allow_filtering: self.may_filter,
                }));
            }
            Action::Insert(columns) | Action::InsertNew(columns) => {
                Verb::Insert(columns.clone(), columns.iter().map(|_| marker()).collect())
            }
            Action::InsertJson => Verb::InsertJson { json: marker(), keep_missing: false },
            Action::Update(changes) => {
                let assignment = |(column, target, operation): &(String, Target, Operation)| {
                    let part = match target {
                        Target::Whole => Part::Whole,
                        Target::Field(name) => Part::Field(name.clone()),
                        Target::Element => Part::Element(marker()),
                    };
                    let place = Place { column: column.clone(), part };
                    Assignment { place, operation: *operation, value: marker() }
                };
                Verb::Update(changes.iter().map(assignment).collect())
            }
            Action::Delete => Verb::Delete(Vec::new()),
        };
        let relations = self.relations(&mut marker);
        let (ttl, timestamp) = (self.has_ttl.then(&mut marker), self.has_timestamp.then(marker));
        let is_new = matches!(self.action, Action::InsertNew(_));
        Statement::Modify(Box::new(Modify {
            table: self.name(),
            verb,
            relations,
            using: Using { timestamp, ttl },
            condition: is_new.then_some(Condition::Exists(false)),
        }))
    }

    fn name(&self) -> Name {
        Name { keyspace: Some(self.keyspace.clone()), name: self.table.clone() }
    }

    fn relations(&self, mut marker: impl FnMut() -> Term) -> Vec<Relation> {
        let relation = |(column, operator): &(String, Operator)| Relation {
            left: Subject::Place(Place { column: column.clone(), part: Part::Whole }),
            operator: *operator,
            right: marker(),
        };
        self.tests.iter().map(relation).collect()
    }
}
