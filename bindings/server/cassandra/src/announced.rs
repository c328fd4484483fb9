//! What one connection has been told about prepared statements.
//!
//! A client encodes values and decodes rows by the types that it got when it prepared. Version 4 of the protocol cannot
//! say which those were, and drivers require that a statement's id never changes. That the server knows the id proves
//! nothing either: another client may have prepared it since the schema changed. So once a table has had other
//! columns, its statements run only on a connection that was told their present shape. Any other is answered
//! "unprepared", and its driver prepares again.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use trefoil_session::Session;
use trefoil_session::wide::{Shape, StatementId};

use crate::error::{Error, Result};
use crate::request::{Call, Statement};

#[derive(Default)]
pub(crate) struct Announced {
    /// The server's bounded registry owns the shapes.
    shapes: HashMap<StatementId, Weak<Shape>>,
    /// The connection's current keyspace.
    pub keyspace: Option<String>,
}

impl Announced {
    pub(crate) fn note(&mut self, id: StatementId, shape: &Arc<Shape>) {
        if self.shapes.len() == self.shapes.capacity() {
            self.shapes.retain(|_, shape| shape.strong_count() > 0);
        }
        self.shapes.insert(id, Arc::downgrade(shape));
    }

    /// What the client was told of a statement.
    pub(crate) fn shape(&self, id: &StatementId) -> Option<Arc<Shape>> {
        self.shapes.get(id).and_then(Weak::upgrade)
    }

    /// Gives a call of a prepared statement the shape that its client believes in.
    pub(crate) fn recall(&mut self, session: &Session, call: &mut Call) -> Result<()> {
        let Statement::Prepared(given) = &call.statement else { return Ok(()) };
        let unprepared = || Error::Unprepared(given.clone());
        let id: StatementId = given[..].try_into().map_err(|_| unprepared())?;
        call.request.shape = self.shape(&id);
        if call.request.shape.is_none() {
            let (prepared, latest) = session.find_cql(&id)?.ok_or_else(unprepared)?;
            // After a `USE`, preparing the text again would give another statement.
            let can_prepare =
                prepared.is_same_in(self.keyspace.as_deref()) || self.shapes.contains_key(&id);
            if !prepared.may_have_changed(session.scope())? {
                self.note(id, &latest);
            } else if can_prepare {
                return Err(unprepared());
            }
            call.request.shape = Some(latest);
        }
        Ok(())
    }
}
