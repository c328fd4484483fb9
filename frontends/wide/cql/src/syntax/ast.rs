//! Statements as they were written, before any name is looked up.

use std::collections::BTreeMap;
use std::fmt;

use trefoil_wide::Type;
use trefoil_wide::names::quote_text;
use trefoil_wide::schema::IndexTarget;

#[derive(Debug)]
pub(crate) enum Statement {
    Select(Box<Select>),
    Modify(Box<Modify>),
    Batch(Batch),
    Define(Definition),
    Truncate(Name),
    Describe(Describe),
    Use(String),
    Control(crate::Control),
    Roles(crate::RoleStatement),
}

impl Statement {
    /// Whether it means the same under any `USE`, because it names the keyspace of every table.
    pub(crate) fn is_qualified(&self) -> bool {
        match self {
            Statement::Select(select) => select.table.keyspace.is_some(),
            Statement::Modify(modify) => modify.table.keyspace.is_some(),
            Statement::Batch(batch) => {
                batch.members.iter().all(|member| member.table.keyspace.is_some())
            }
            Statement::Truncate(table) => table.keyspace.is_some(),
            _ => false,
        }
    }
}

/// A name that a keyspace may qualify.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub keyspace: Option<String>,
    pub name: String,
}

/// A value, or in a `SELECT` list anything computed from a row.
#[derive(Debug)]
pub(crate) enum Term {
    Null,
    Literal(LiteralKind, String),
    /// A bind marker: its place among all markers, and its name if it has one.
    Marker(usize, Option<String>),
    /// `[a, b]`: a list or a vector.
    List(Vec<Term>),
    /// `{a, b}`, and `{}`, which may also be a map.
    Set(Vec<Term>),
    /// `{a: b}`, keys and values alternating.
    Map(Vec<Term>),
    /// `{field: a}`
    Record(Vec<(String, Term)>),
    /// `(a, b)`, and `(a)`, which may also be plain parentheses.
    Tuple(Vec<Term>),
    /// `(type) a`
    Hint(TypeName, Box<Term>),
    Cast(Box<Term>, Type),
    Call(String, Vec<Term>),
    Negate(Box<Term>),
    Arithmetic(char, Box<[Term; 2]>),
    Column(String),
    CountRows,
    Field(Box<Term>, String),
    Element(Box<Term>, Box<Term>),
    Slice(Box<Term>, Option<Box<Term>>, Option<Box<Term>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LiteralKind {
    String,
    Integer,
    Float,
    Boolean,
    Blob,
    Uuid,
    Duration,
}

#[derive(Debug)]
pub(crate) enum TypeName {
    Native(Type),
    Frozen(Box<TypeName>),
    List(Box<TypeName>),
    Set(Box<TypeName>),
    Map(Box<TypeName>, Box<TypeName>),
    Tuple(Vec<TypeName>),
    Vector(Box<TypeName>, usize),
    User(Name),
}

/// How a column is compared with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "they are those of CQL")]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Contains,
    ContainsKey,
}

/// A column, or one part of it.
#[derive(Debug)]
pub(crate) struct Place {
    pub column: String,
    pub part: Part,
}

#[derive(Debug)]
pub(crate) enum Part {
    Whole,
    Element(Term),
    Field(String),
}

/// One comparison of a `WHERE` or `IF`. For `IN`, the right side is a marker or a [`Term::List`].
#[derive(Debug)]
pub(crate) struct Relation<Left = Subject> {
    pub left: Left,
    pub operator: Operator,
    pub right: Term,
}

#[derive(Debug)]
pub(crate) enum Subject {
    Place(Place),
    Columns(Vec<String>),
    Token(Vec<String>),
}

#[derive(Debug)]
pub(crate) struct Select {
    pub table: Name,
    pub json: bool,
    pub distinct: bool,
    /// Each with its alias. Empty for `*`.
    pub selectors: Vec<(Term, Option<String>)>,
    pub relations: Vec<Relation>,
    pub group_by: Vec<Term>,
    /// Each column with whether it descends.
    pub order_by: Vec<(String, bool)>,
    pub per_partition_limit: Option<Term>,
    pub limit: Option<Term>,
    pub allow_filtering: bool,
}

#[derive(Debug)]
pub(crate) struct Modify {
    pub table: Name,
    pub verb: Verb,
    pub relations: Vec<Relation>,
    pub using: Using,
    pub condition: Option<Condition>,
}

#[derive(Debug)]
pub(crate) enum Verb {
    Insert(Vec<String>, Vec<Term>),
    InsertJson { json: Term, keep_missing: bool },
    Update(Vec<Assignment>),
    Delete(Vec<Place>),
}

#[derive(Debug)]
pub(crate) struct Assignment {
    pub place: Place,
    pub operation: Operation,
    pub value: Term,
}

/// How a value changes a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "they are those of CQL")]
pub enum Operation {
    Set,
    Add,
    Subtract,
    Prepend,
}

#[derive(Debug, Default)]
pub(crate) struct Using {
    pub timestamp: Option<Term>,
    pub ttl: Option<Term>,
}

#[derive(Debug)]
pub(crate) enum Condition {
    Exists(bool),
    Holds(Vec<Relation<Place>>),
}

#[derive(Debug)]
pub(crate) struct Batch {
    pub kind: crate::BatchKind,
    pub using: Using,
    pub members: Vec<Modify>,
}

/// A change to the schema.
#[derive(Debug)]
pub(crate) struct Definition {
    /// The object changed. A keyspace is named by `name` alone; a new index by its table.
    pub name: Name,
    /// Whether `IF EXISTS` or `IF NOT EXISTS` was given.
    pub lenient: bool,
    pub action: Action,
}

#[derive(Debug)]
pub(crate) enum Action {
    CreateKeyspace(Options),
    AlterKeyspace(Options),
    DropKeyspace,
    CreateTable(NewTable),
    AlterTable(Alteration),
    DropTable,
    CreateType(Vec<NewColumn>),
    AlterType(Alteration),
    DropType,
    CreateIndex(NewIndex),
    DropIndex,
}

pub(crate) type Options = BTreeMap<String, OptionValue>;

#[derive(Debug)]
pub(crate) enum OptionValue {
    Text(String),
    Map(BTreeMap<String, String>),
}

#[derive(Debug, Default)]
pub(crate) struct NewTable {
    pub columns: Vec<NewColumn>,
    /// Partition and clustering columns of each `PRIMARY KEY` clause; there must be exactly one.
    pub keys: Vec<(Vec<String>, Vec<String>)>,
    pub order: Vec<(String, bool)>,
    pub options: Options,
}

#[derive(Debug)]
pub(crate) struct NewColumn {
    pub name: String,
    pub ty: TypeName,
    pub is_static: bool,
}

#[derive(Debug)]
pub(crate) enum Alteration {
    Add { columns: Vec<NewColumn>, lenient: bool },
    Drop { columns: Vec<String>, lenient: bool },
    Rename { pairs: Vec<(String, String)>, lenient: bool },
    Options(Options),
}

#[derive(Debug)]
pub(crate) struct NewIndex {
    pub name: Option<String>,
    pub column: String,
    pub target: Option<IndexTarget>,
    pub class: Option<String>,
    pub options: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(crate) enum Describe {
    Cluster,
    /// The names of all objects of one kind.
    Names(ObjectKind),
    Schema {
        full: bool,
    },
    Keyspace {
        name: Option<String>,
        only: bool,
    },
    /// One object; of any kind, if none is given.
    Object(Option<ObjectKind>, Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ObjectKind {
    Keyspace,
    Table,
    Type,
    Index,
    /// Functions and aggregates, of which there are never any.
    Routine,
}

fn joined(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Term {
    /// The name that Cassandra gives a result column computed by this term.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_blank =
            |bound: &Option<Box<Term>>| bound.as_ref().map(ToString::to_string).unwrap_or_default();
        match self {
            Term::Null => out.write_str("NULL"),
            Term::Literal(LiteralKind::String, text) => out.write_str(&quote_text(text)),
            Term::Literal(_, text) | Term::Column(text) => out.write_str(text),
            Term::Marker(..) => out.write_str("?"),
            Term::List(items) => write!(out, "[{}]", joined(items)),
            Term::Set(items) => write!(out, "{{{}}}", joined(items)),
            Term::Map(items) => {
                write!(
                    out,
                    "{{{}}}",
                    joined(items.chunks_exact(2).map(|pair| format!("{}: {}", pair[0], pair[1])))
                )
            }
            Term::Record(fields) => {
                write!(
                    out,
                    "{{{}}}",
                    joined(fields.iter().map(|(name, value)| format!("{name}: {value}")))
                )
            }
            Term::Tuple(items) => write!(out, "({})", joined(items)),
            Term::Hint(ty, inner) => write!(out, "({ty}){inner}"),
            Term::Cast(inner, ty) => write!(out, "cast({inner} as {ty})"),
            Term::Call(name, arguments) => {
                let is_syntax = matches!(name.as_str(), "writetime" | "maxwritetime" | "ttl");
                write!(
                    out,
                    "{}{name}({})",
                    if is_syntax { "" } else { "system." },
                    joined(arguments)
                )
            }
            Term::Negate(inner) => write!(out, "-{inner}"),
            Term::Arithmetic(operator, sides) => {
                write!(out, "{} {operator} {}", sides[0], sides[1])
            }
            Term::CountRows => out.write_str("count"),
            Term::Field(inner, field) => write!(out, "{inner}.{field}"),
            Term::Element(inner, key) => write!(out, "{inner}[{key}]"),
            Term::Slice(inner, from, to) => {
                write!(out, "{inner}[{}..{}]", or_blank(from), or_blank(to))
            }
        }
    }
}

impl fmt::Display for TypeName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TypeName::Native(ty) => ty.fmt(out),
            TypeName::Frozen(inner) => write!(out, "frozen<{inner}>"),
            TypeName::List(element) => write!(out, "list<{element}>"),
            TypeName::Set(element) => write!(out, "set<{element}>"),
            TypeName::Map(key, value) => write!(out, "map<{key}, {value}>"),
            TypeName::Tuple(parts) => write!(out, "tuple<{}>", joined(parts)),
            TypeName::Vector(element, size) => write!(out, "vector<{element}, {size}>"),
            TypeName::User(name) => out.write_str(&name.name),
        }
    }
}
