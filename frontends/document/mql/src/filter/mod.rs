//! Query filters: a tree of logical nodes over tests of single paths.
//!
//! A test passes if *any* value at its path passes, and a path may fan out through arrays. So
//! `$ne` is not a test of its own but the negation of a whole `$eq`: no value may be equal.

mod analysis;
mod evaluate;
mod parse;
pub(crate) mod partial;
mod schema;
mod value_set;

use std::cmp::Ordering;

pub(crate) use parse::is_value_condition;
pub(crate) use schema::Schema;
pub(crate) use value_set::ValueSet;

use crate::expr::Expr;
use crate::input::Input;
pub(crate) use crate::pattern::Pattern;
use crate::search::Search;
use crate::{Context, Doc, Path, Result, Value};

/// A parsed query filter.
#[derive(Clone)]
pub(crate) struct Filter {
    root: Node,
    search: Option<Search>,
    /// What a document that the search does not find must pass, if `$text` is inside an `$or`.
    unsearched: Option<Box<Node>>,
    context: Context,
    /// Those of the filters that were joined to it, which keep their memory counted.
    joined: Vec<Context>,
}

/// A condition on a document.
#[derive(Clone)]
pub(crate) enum Node {
    /// All hold. With no children it is always true.
    And(Vec<Node>),
    /// At least one holds. With no children it is always false.
    Or(Vec<Node>),
    /// The child does not hold.
    Not(Box<Node>),
    /// Some value at the path passes the test.
    Field(Path, Test),
    /// `$expr`.
    Expr(Expr),
    /// `$jsonSchema`.
    Schema(Box<Schema>),
    /// `$sampleRate`: true for this share of documents.
    Sample(f64),
}

/// A condition on one value.
#[derive(Clone)]
pub(crate) enum Test {
    /// `$eq`, `$lt`, `$lte`, `$gt` or `$gte`.
    Compare(Comparison, Value),
    /// `$in`: values and regular expressions.
    In(ValueSet, Vec<Pattern>),
    /// `$regex`.
    Regex(Pattern),
    /// `$exists: true`.
    Exists,
    /// `$type`, as BSON's type numbers.
    Type(Vec<u8>),
    /// `$mod`: divisor and remainder.
    Mod(i64, i64),
    /// `$bitsAllSet` and its kin: whether all or any of the positions must be set or clear.
    Bits { all: bool, set: bool, positions: Vec<u32> },
    /// `$size`.
    Size(usize),
    /// `$elemMatch` with conditions on the fields of an element.
    ElementFields(Box<Node>),
    /// `$elemMatch` with conditions on the element itself. Their paths are not used.
    ElementValue(Box<Node>),
}

/// The comparisons of filters and expressions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Eq,
    Lt,
    Lte,
    Gt,
    Gte,
}

impl Comparison {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "$eq" => Self::Eq,
            "$lt" => Self::Lt,
            "$lte" => Self::Lte,
            "$gt" => Self::Gt,
            "$gte" => Self::Gte,
            _ => return None,
        })
    }

    /// The comparison that says the same with its sides swapped.
    pub(crate) fn flipped(self) -> Self {
        match self {
            Self::Eq => Self::Eq,
            Self::Lt => Self::Gt,
            Self::Lte => Self::Gte,
            Self::Gt => Self::Lt,
            Self::Gte => Self::Lte,
        }
    }

    /// Whether a value that is in `order` to the operand passes.
    pub(crate) fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Lt => order.is_lt(),
            Self::Lte => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::Gte => order.is_ge(),
        }
    }
}

impl Filter {
    /// Parses a filter that has no text index to turn to.
    pub(crate) fn parse(spec: &Doc, context: &Context) -> Result<Self> {
        let filter = Self::parse_with_search(spec, context)?;
        crate::ensure!(
            filter.search.is_none(),
            crate::code::BAD_VALUE,
            "$text is not allowed here"
        );
        Ok(filter)
    }

    /// Parses a filter on a collection. The caller must apply its [`search`](Self::search).
    pub(crate) fn parse_with_search(spec: &Doc, context: &Context) -> Result<Self> {
        let part = context.for_part();
        let context = &part;
        let mut parser = parse::Parser::new(context, true);
        let root = parser.document(spec, parse::Level::Top)?;
        let without_search =
            |_| parse::Parser::new(context, false).document(spec, parse::Level::Top);
        let unsearched = parser.search.as_ref().map(without_search).transpose()?;
        let unsearched = unsearched.filter(|node| !node.never_holds()).map(Box::new);
        let search = parser.search;
        Ok(Self { root, search, unsearched, context: part, joined: Vec::new() })
    }

    /// The filter that both pass. Only the first may have a `$text`.
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.unsearched =
            self.unsearched.map(|node| Box::new(Node::all(vec![*node, other.root.clone()])));
        self.root = Node::all(vec![self.root, other.root]);
        self.joined.push(other.context);
        self
    }

    /// Whether the document passes, taking any `$text` to hold.
    pub(crate) fn matches(&self, doc: &Doc) -> Result<bool> {
        self.passes(Input::Doc(doc), &self.context)
    }

    /// As [`Self::matches`], for the request of `context`.
    #[inline]
    pub(crate) fn passes(&self, input: Input<'_>, context: &Context) -> Result<bool> {
        self.root.matches(input, context, &mut None)
    }

    /// A filter of other conditions, made from its own. It has no `$text`.
    pub(crate) fn with_conditions(&self, conditions: Vec<Node>) -> Self {
        let (context, joined) = (self.context.clone(), self.joined.clone());
        Self { root: Node::all(conditions), search: None, unsearched: None, context, joined }
    }

    /// Whether the document passes although the `$text` does not hold.
    pub(crate) fn matches_unsearched(&self, doc: &Doc) -> Result<bool> {
        self.unsearched()
            .map_or(Ok(false), |node| node.matches(Input::Doc(doc), &self.context, &mut None))
    }

    /// The conditions under which a document passes although the `$text` does not hold.
    pub(crate) fn unsearched(&self) -> Option<&Node> {
        self.unsearched.as_deref()
    }

    /// The array position through which the document passes: what `$` stands for.
    pub(crate) fn matched_position(&self, doc: &Doc) -> Result<Option<usize>> {
        let mut position = None;
        Ok(self
            .root
            .matches(Input::Doc(doc), &self.context, &mut position)?
            .then_some(position)
            .flatten())
    }

    /// The tree of conditions.
    pub(crate) fn root(&self) -> &Node {
        &self.root
    }

    /// The `$text` condition.
    pub(crate) fn search(&self) -> Option<&Search> {
        self.search.as_ref()
    }

    /// The context that the filter was parsed in.
    pub(crate) fn context(&self) -> &Context {
        &self.context
    }
}

impl Node {
    /// The conjunction, with nested conjunctions flattened.
    fn all(nodes: Vec<Node>) -> Self {
        let mut flat = Vec::with_capacity(nodes.len());
        for node in nodes {
            match node {
                Self::And(children) => flat.extend(children),
                other => flat.push(other),
            }
        }
        <[Node; 1]>::try_from(flat).map_or_else(Self::And, |[only]| only)
    }

    pub(crate) fn never_holds(&self) -> bool {
        self.conjuncts().iter().any(|node| matches!(node, Self::Or(none) if none.is_empty()))
    }

    fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// The conditions that must all hold for this one to hold.
    pub(crate) fn conjuncts(&self) -> &[Node] {
        if let Self::And(children) = self { children } else { std::slice::from_ref(self) }
    }

    /// Whether this node or one below it, outside any `$elemMatch`, passes a test.
    pub(crate) fn any(&self, test: &mut impl FnMut(&Node) -> bool) -> bool {
        test(self)
            || match self {
                Self::And(children) | Self::Or(children) => {
                    children.iter().any(|child| child.any(test))
                }
                Self::Not(child) => child.any(test),
                _ => false,
            }
    }
}
