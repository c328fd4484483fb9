//! The filters of partial indexes, as the document model asks for them.

use std::any::Any;
use std::sync::Arc;

use trefoil_document::index::Predicate;
use trefoil_engine::Request;

use super::{Filter, Node, Test};
use crate::code::CANNOT_CREATE_INDEX;
use crate::{Collation, Context, Doc, Result, ensure};

struct Compiled {
    root: Node,
    collation: Collation,
}

impl Predicate for Compiled {
    fn matches(&self, doc: &Doc, request: &Request) -> Result<bool> {
        self.root.holds(doc, &context(&self.collation, request))
    }
}

/// None of the operators that [`check`] allows reads the time.
fn context(collation: &Collation, request: &Request) -> Context {
    Context { collation: collation.clone(), ..Context::new(0, request.clone()) }
}

pub(crate) fn compile(
    spec: &Doc,
    collation: &Collation,
    request: &Request,
) -> Result<Arc<dyn Predicate>> {
    let root = Filter::parse(spec, &context(collation, request))?.root;
    Ok(Arc::new(Compiled { root, collation: collation.clone() }))
}

/// The conditions of a predicate that [`compile`] made.
pub(crate) fn conditions(predicate: &dyn Predicate) -> Option<&Node> {
    (predicate as &dyn Any).downcast_ref().map(|compiled: &Compiled| &compiled.root)
}

/// Refuses the operators that a new partial index may not use.
pub(crate) fn check(predicate: &dyn Predicate) -> Result<()> {
    let mut is_unsupported = |node: &Node| match node {
        Node::And(_)
        | Node::Or(_)
        | Node::Field(_, Test::Compare(..) | Test::Exists | Test::Type(_)) => false,
        Node::Field(_, Test::In(_, patterns)) => !patterns.is_empty(),
        _ => true,
    };
    ensure!(
        conditions(predicate).is_some_and(|root| !root.any(&mut is_unsupported)),
        CANNOT_CREATE_INDEX,
        "a partial index may use only $eq, $gt, $gte, $lt, $lte, $in, $type, $exists: true, $and and $or"
    );
    Ok(())
}
