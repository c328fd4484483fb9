//! From text to a tree in which every name is already resolved.

mod external;
mod lexer;
mod parser;
mod scopes;

use std::rc::Rc;

pub(crate) use external::{preamble, quote};
pub(crate) use lexer::find_option;
pub use lexer::parse_time;
pub(crate) use parser::parse;

use crate::Position;
use crate::runtime::{Name, Value};

/// Where a variable lives while its function runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    /// A parameter or local variable, numbered in order of definition.
    Local(usize),
    /// A variable of an enclosing function, copied when the closure was made.
    Captured(usize),
}

pub(crate) enum Statement {
    /// Defines the next local variable.
    Assign(Expr),
    /// The same, and sets the option if the runtime knows it.
    Option(Name, Expr),
    Evaluate(Expr),
}

pub(crate) struct Expr {
    pub(crate) node: Node,
    pub(crate) position: Position,
    /// The levels of the tree from here down. The parser bounds it, so recursion is safe.
    height: usize,
}

pub(crate) enum Node {
    Literal(Value),
    Variable(Slot),
    Interpolation(Vec<Expr>),
    Array(Vec<Expr>),
    Dictionary(Vec<(Expr, Expr)>),
    /// `{base with name: value}`, or a plain record.
    Record {
        base: Option<Box<Expr>>,
        properties: Vec<(Name, Expr)>,
    },
    Function(Rc<Lambda>),
    Call {
        callee: Box<Expr>,
        piped: Option<Box<Expr>>,
        arguments: Vec<(Name, Expr)>,
    },
    Member(Box<Expr>, Name),
    Index(Box<Expr>, Box<Expr>),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    /// A whole chain of `and`: dashboards generate chains too long to nest.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Conditional(Box<[Expr; 3]>),
}

pub(crate) struct Lambda {
    pub(crate) parameters: Vec<Parameter>,
    /// The slots, in the enclosing function, of the variables it captures.
    pub(crate) captures: Vec<Slot>,
    pub(crate) locals: Vec<Expr>,
    pub(crate) result: Expr,
}

pub(crate) struct Parameter {
    pub(crate) name: Name,
    pub(crate) piped: bool,
    /// Evaluated in the enclosing function.
    pub(crate) default: Option<Expr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unary {
    Plus,
    Minus,
    Not,
    Exists,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Binary {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Matches,
    NotMatches,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

impl Binary {
    /// Each operator with its symbol and how tightly it binds.
    const TABLE: [(Self, &'static str, u8); 14] = [
        (Self::Equal, "==", 1),
        (Self::NotEqual, "!=", 1),
        (Self::Less, "<", 1),
        (Self::LessOrEqual, "<=", 1),
        (Self::Greater, ">", 1),
        (Self::GreaterOrEqual, ">=", 1),
        (Self::Matches, "=~", 1),
        (Self::NotMatches, "!~", 1),
        (Self::Add, "+", 2),
        (Self::Subtract, "-", 2),
        (Self::Multiply, "*", 3),
        (Self::Divide, "/", 3),
        (Self::Remainder, "%", 3),
        (Self::Power, "^", 4),
    ];

    pub(crate) fn symbol(self) -> &'static str {
        Self::TABLE[self as usize].1
    }
}

impl Node {
    /// Visits the expressions directly inside that run in the same function.
    fn for_each_child(&self, visit: &mut dyn FnMut(&Expr)) {
        match self {
            Self::Literal(_) | Self::Variable(_) => {}
            Self::Interpolation(items)
            | Self::Array(items)
            | Self::And(items)
            | Self::Or(items) => {
                items.iter().for_each(visit);
            }
            Self::Dictionary(pairs) => {
                pairs.iter().flat_map(|(key, value)| [key, value]).for_each(visit)
            }
            Self::Record { base, properties } => {
                properties.iter().map(|(_, value)| value).chain(base.as_deref()).for_each(visit);
            }
            Self::Function(lambda) => {
                lambda.parameters.iter().filter_map(|it| it.default.as_ref()).for_each(visit);
            }
            Self::Call { callee, piped, arguments } => {
                visit(callee);
                arguments.iter().map(|(_, value)| value).chain(piped.as_deref()).for_each(visit);
            }
            Self::Member(inner, _) | Self::Unary(_, inner) => visit(inner),
            Self::Index(left, right) | Self::Binary(_, left, right) => {
                visit(left);
                visit(right);
            }
            Self::Conditional(parts) => parts.iter().for_each(visit),
        }
    }
}

impl Expr {
    /// Whether it depends on a parameter or local variable of its function.
    pub(crate) fn uses_locals(&self) -> bool {
        let is_local = |slot: &Slot| matches!(slot, Slot::Local(_));
        let mut found = match &self.node {
            Node::Variable(slot) => is_local(slot),
            Node::Function(lambda) => lambda.captures.iter().any(is_local),
            _ => false,
        };
        self.node.for_each_child(&mut |child| found = found || child.uses_locals());
        found
    }

    /// Whether it is just the first parameter of its function: the `r` of `(r) => ...`.
    pub(crate) fn is_first_parameter(&self) -> bool {
        matches!(self.node, Node::Variable(Slot::Local(0)))
    }

    /// The `name` of `r.name`.
    pub(crate) fn member_of_first_parameter(&self) -> Option<&Name> {
        match &self.node {
            Node::Member(record, name) if record.is_first_parameter() => Some(name),
            _ => None,
        }
    }
}
