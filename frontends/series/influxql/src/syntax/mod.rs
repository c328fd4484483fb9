//! The shape of a statement, and the parser that finds it.

mod commands;
mod expression;
mod lexer;
mod parser;
mod select;

use trefoil_common::calendar::Zone;
use trefoil_common::parsed::statement_bytes;
use trefoil_engine::Reservation;
use trefoil_series::{FieldType, FieldValue, Pattern, Predicate, Subject};

use self::parser::Parser;
use crate::Result;

/// The values of `$name` placeholders. They are data, and never read as InfluxQL.
pub type Parameters = serde_json::Map<String, serde_json::Value>;

/// Parses statements separated by semicolons. If any is malformed, none is returned.
pub fn parse(text: &str, parameters: &Parameters) -> Result<Vec<Statement>> {
    Parser::new(text, parameters)?.statements()
}

/// As [`parse`], for a text that a client has sent. `memory` grows by about what the statements and their plans take.
pub fn parse_within(
    text: &str,
    parameters: &Parameters,
    memory: &mut Reservation,
) -> Result<Vec<Statement>> {
    let mut parser = Parser::new(text, parameters)?;
    // Each use of a parameter copies it.
    let longest = parameters.values().filter_map(|value| Some(value.as_str()?.len())).max();
    let copies = longest.map_or(0, |bytes| bytes.saturating_mul(text.matches('$').count()));
    memory.grow_parsed(statement_bytes(text.as_bytes()).saturating_add(copies))?;
    parser.memory = Some(memory);
    parser.statements()
}

/// A parsed statement.
#[derive(Debug)]
pub struct Statement(pub(crate) Command);

impl Statement {
    /// Whether it changes nothing that is stored.
    pub fn only_reads(&self) -> bool {
        match &self.0 {
            Command::Select(select) => select.into.is_none(),
            Command::Show(_) | Command::Live(_) | Command::Unsupported(_) => true,
            Command::Manage(_) => false,
        }
    }

    /// What it asks about the requests under way, which only a server can answer.
    pub fn live(&self) -> Option<Live> {
        if let Command::Live(live) = self.0 { Some(live) } else { None }
    }
}

/// A statement about the requests that a server is answering.
#[derive(Debug, Clone, Copy)]
pub enum Live {
    /// `SHOW QUERIES`.
    Show,
    /// `KILL QUERY`, with the request's number.
    Kill(u64),
}

#[derive(Debug)]
pub(crate) enum Command {
    Live(Live),
    Select(Box<Select>),
    Show(Show),
    Manage(Change),
    Unsupported(String),
}

#[derive(Debug, Clone)]
pub(crate) enum Expression {
    Value(FieldValue),
    Duration(i64),
    Regex(Pattern),
    Variable(String, Option<Cast>),
    Wildcard(Option<Cast>),
    Call(String, Vec<Expression>),
    Binary(Operator, Box<Expression>, Box<Expression>),
    /// `AND` and `OR` are flat, so a dashboard's thousand alternatives do not nest.
    All(Vec<Expression>),
    Any(Vec<Expression>),
}

impl Expression {
    pub(crate) fn is_time(&self) -> bool {
        matches!(self, Self::Variable(name, _) if name.eq_ignore_ascii_case("time"))
    }
}

/// What follows `::`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Cast {
    Tag,
    Field,
    Type(FieldType),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    BitAnd,
    BitOr,
    BitXor,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Matches,
    DoesNotMatch,
}

#[derive(Debug, Clone)]
pub(crate) struct Select {
    pub(crate) fields: Vec<Field>,
    pub(crate) into: Option<Measurement>,
    pub(crate) sources: Vec<Source>,
    pub(crate) condition: Option<Expression>,
    pub(crate) dimensions: Vec<Expression>,
    pub(crate) fill: Fill,
    /// `None` without `ORDER BY`.
    pub(crate) descending: Option<bool>,
    pub(crate) rows: Page,
    pub(crate) series: Page,
    pub(crate) zone: Option<Zone>,
}

#[derive(Debug, Clone)]
pub(crate) struct Field {
    pub(crate) expression: Expression,
    pub(crate) alias: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) enum Source {
    Measurement(Measurement),
    Subquery(Box<Select>),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Measurement {
    pub(crate) database: Option<String>,
    pub(crate) policy: Option<String>,
    pub(crate) name: Name,
}

#[derive(Debug, Clone, Default)]
pub(crate) enum Name {
    Exactly(String),
    Matching(Pattern),
    /// Every measurement; after `INTO`, each one's own name.
    #[default]
    Each,
}

impl Name {
    pub(crate) fn predicate(&self) -> Predicate {
        match self {
            Self::Exactly(name) => Predicate::measurement(name),
            Self::Matching(pattern) => Predicate::Matches(Subject::Measurement, pattern.clone()),
            Self::Each => Predicate::And(Vec::new()),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Fill {
    Null,
    None,
    Previous,
    Linear,
    Number(FieldValue),
}

/// `LIMIT` and `OFFSET`. A limit of 0 is no limit.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Page {
    pub(crate) limit: usize,
    pub(crate) offset: usize,
}

impl Page {
    /// The positions that it keeps.
    pub(crate) fn positions(self) -> std::ops::Range<usize> {
        let limit = if self.limit == 0 { usize::MAX } else { self.limit };
        self.offset..self.offset.saturating_add(limit)
    }

    /// An error is never skipped.
    pub(crate) fn of<T>(
        self,
        items: impl Iterator<Item = Result<T>>,
    ) -> impl Iterator<Item = Result<T>> {
        let positions = self.positions();
        let kept = items
            .take(positions.end)
            .enumerate()
            .filter(move |(position, item)| positions.contains(position) || item.is_err());
        kept.map(|(_, item)| item)
    }
}

/// The series that a listing or a delete is about.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    pub(crate) database: Option<String>,
    /// Empty for every measurement.
    pub(crate) measurements: Vec<Measurement>,
    pub(crate) condition: Option<Expression>,
}

#[derive(Debug)]
pub(crate) enum Show {
    Databases,
    Policies { database: Option<String> },
    ContinuousQueries,
    Listing { what: Listed, counted: Option<Counted>, selection: Selection, page: Page },
}

#[derive(Debug)]
pub(crate) enum Listed {
    Measurements,
    Series,
    TagKeys(Option<KeyChoice>),
    TagValues(KeyChoice),
    FieldKeys,
}

/// `CARDINALITY`. Both kinds are exact here; they differ in the shape of their answers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Counted {
    Estimated,
    Exact,
}

/// `WITH KEY`.
#[derive(Debug)]
pub(crate) struct KeyChoice {
    pub(crate) names: Vec<Name>,
    pub(crate) negated: bool,
}

#[derive(Debug)]
pub(crate) enum Change {
    CreateDatabase { database: String, policy: Option<(Option<String>, PolicyOptions)> },
    DropDatabase(String),
    CreatePolicy { database: String, policy: String, options: PolicyOptions },
    AlterPolicy { database: String, policy: String, options: PolicyOptions },
    DropPolicy { database: String, policy: String },
    Delete { selection: Selection, whole_series: bool },
    CreateContinuousQuery(Box<ContinuousQuery>),
    DropContinuousQuery { database: String, name: String },
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct PolicyOptions {
    /// Zero keeps points for ever.
    pub(crate) duration: Option<i64>,
    pub(crate) shard_duration: Option<i64>,
    pub(crate) default: bool,
}

#[derive(Debug)]
pub(crate) struct ContinuousQuery {
    pub(crate) name: String,
    pub(crate) database: String,
    pub(crate) every: Option<i64>,
    pub(crate) covering: Option<i64>,
    pub(crate) select: Select,
    /// The whole statement as written, which is what is stored.
    pub(crate) text: String,
}
