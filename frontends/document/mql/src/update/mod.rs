//! Updates: by operators, by replacement or by a pipeline.
//!
//! Operators apply in three steps. Each path is resolved against the document, which turns `$`,
//! `$[]` and `$[name]` into positions. The resulting edits are sorted, so that conflicting ones
//! are neighbours and new fields appear in MongoDB's order. Then one walk of the document applies
//! them all, and leaves untouched subdocuments in their bytes.

mod edit;
mod operator;
mod parse;
mod resolve;

use std::collections::BTreeMap;

use self::edit::{Edit, Pass};
use self::operator::Operator;
use crate::filter::{Comparison, Node, Test};
use crate::path::is_operator;
use crate::pipeline::{Pipeline, Row};
use crate::{Collation, Context, Doc, Filter, Path, Result, Text, Value, bail, code, ensure};

/// A parsed update.
#[derive(Clone)]
pub(crate) struct Update {
    kind: Kind,
    context: Context,
}

#[derive(Clone)]
enum Kind {
    Operators(Operators),
    Replacement(Doc),
    Pipeline(Box<Pipeline>),
}

#[derive(Clone)]
struct Operators {
    changes: Vec<(Path, Operator)>,
    array_filters: BTreeMap<Text, Filter>,
}

impl Update {
    /// Whether this replaces the whole document.
    pub(crate) fn is_replacement(&self) -> bool {
        matches!(self.kind, Kind::Replacement(_))
    }

    /// The new form of a document that `query` matched, and whether MongoDB counts it as modified
    /// even if its bytes are the same.
    pub(crate) fn apply(&self, doc: &Doc, query: &Filter) -> Result<(Doc, bool)> {
        let pass = Pass::new(&self.context);
        let new = self.transform(doc, Some(query), &pass)?;
        Ok((
            new,
            pass.touched.get() || matches!(&self.kind, Kind::Replacement(given) if given != doc),
        ))
    }

    /// The document to insert when `query` matched nothing. It may lack an `_id`.
    pub(crate) fn upsert(&self, query: &Filter) -> Result<Doc> {
        let has_expr = query.root().any(&mut |node| matches!(node, Node::Expr(_)));
        ensure!(
            !has_expr,
            code::QUERY_FEATURE_NOT_ALLOWED,
            "$expr is not allowed in the query of an upsert"
        );
        let fixed: Vec<(&Path, Operator)> = query
            .root()
            .conjuncts()
            .iter()
            .filter_map(equality)
            .filter(|(path, _)| !self.is_replacement() || path.parts()[0] == "_id")
            .map(|(path, value)| (path, Operator::Set(value.clone())))
            .collect();
        let mut edits: Vec<Edit<'_>> =
            fixed.iter().map(|(path, operator)| Edit::new(path.parts(), operator)).collect();
        if let Some(path) = edit::sort_and_find_conflict(&mut edits) {
            bail!(
                code::NOT_SINGLE_VALUE_FIELD,
                "cannot infer the fields to set: '{path}' is matched twice"
            );
        }
        let pass = Pass::new(&self.context);
        self.transform(&edit::apply(Doc::new(), &edits, &pass)?, None, &pass)
    }

    /// `query` is absent when the document is being inserted.
    fn transform(&self, doc: &Doc, query: Option<&Filter>, pass: &Pass<'_>) -> Result<Doc> {
        let id = doc.get("_id");
        let keeping_id = |new: Doc| -> Result<Doc> {
            if let Some(name) = new.names().find(|name| self.is_replacement() && is_operator(name))
            {
                bail!(
                    code::DOLLAR_PREFIXED_FIELD_NAME,
                    "field '{name}' is not allowed in a replacement document"
                );
            }
            let id = new.get("_id").present().unwrap_or_else(|| id.clone());
            Ok([(Text::from_static("_id"), id)]
                .into_iter()
                .chain(new.select(|name| name != b"_id"))
                .collect())
        };
        let new = match &self.kind {
            Kind::Operators(operators) => operators.apply(doc, query, pass)?,
            Kind::Replacement(replacement) => keeping_id(replacement.clone())?,
            Kind::Pipeline(pipeline) => keeping_id(pipeline.reshape(Row::from(doc.clone()))?)?,
        };
        let new_id = new.get("_id");
        let same = match self.kind {
            Kind::Operators(_) if query.is_some() => new_id.type_code() == id.type_code(),
            _ => true,
        } && new_id.equals(&id, &Collation::SIMPLE);
        ensure!(
            same || id.is_missing(),
            code::IMMUTABLE_FIELD,
            "the update would modify the immutable field '_id'"
        );
        Ok(new)
    }
}

/// The path and value of a condition that only one value satisfies.
fn equality(node: &Node) -> Option<(&Path, &Value)> {
    match node {
        Node::Field(path, Test::Compare(Comparison::Eq, value)) => Some((path, value)),
        Node::Field(path, Test::In(values, patterns))
            if values.len() == 1 && patterns.is_empty() =>
        {
            Some((path, values.values().next()?))
        }
        _ => None,
    }
}
