//! Passing statements to the session, and their outcomes back.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use trefoil_session::Session;
use trefoil_session::wide::{
    BatchKind, Error as CqlError, Outcome, Prepared, Request, parsed_bytes,
};

use crate::error::{Error, Result};
use crate::request::{Call, Statement};
use crate::response::{self, Response};

/// A call whose statement has been parsed or found.
pub(crate) struct Bound {
    pub prepared: Arc<Prepared>,
    request: Request,
    /// The id that the client knows it by.
    id: Option<Bytes>,
    skip_metadata: bool,
    /// Whether it will end soon and wait for nothing.
    pub is_brief: bool,
}

impl Bound {
    pub(crate) fn new(session: &Session, call: Call, address: SocketAddr) -> Result<Bound> {
        let Call { statement, mut request, names, skip_metadata } = call;
        let (prepared, id) = match statement {
            Statement::Text(text) => {
                (session.cql_statement(&text, !request.params.is_empty())?, None)
            }
            Statement::Prepared(id) => {
                let found =
                    id[..].try_into().ok().map(|id| session.find_cql(id)).transpose()?.flatten();
                let (prepared, _) = found.ok_or_else(|| Error::Unprepared(id.clone()))?;
                (prepared, Some(id))
            }
        };
        let needs_shape = request.shape.is_none() && (prepared.is_query() || !names.is_empty());
        let planned = needs_shape.then(|| prepared.shape(session.scope())).transpose()?;
        let shape = request.shape.as_ref().or(planned.as_ref());
        if let Some(shape) = shape.filter(|_| !names.is_empty()) {
            request.params = shape.arrange(names.into_iter().zip(request.params).collect())?;
        }
        // Some drivers keep their old columns when they prepare again, so those that can change are always sent.
        let skip_metadata = skip_metadata
            && request
                .shape
                .as_ref()
                .is_some_and(|shape| shape.columns.is_some() && !shape.may_change);
        let is_brief = shape.is_some_and(|shape| shape.is_brief);
        request.address = Some(address);
        Ok(Bound { prepared, request, id, skip_metadata, is_brief })
    }

    pub(crate) fn run(&self, session: &Session) -> Result<Outcome> {
        session.run_cql(&self.prepared, &self.request).map_err(|error| match (error, &self.id) {
            (CqlError::Stale, Some(id)) => Error::Unprepared(id.clone()),
            (error, _) => error.into(),
        })
    }

    pub(crate) fn respond(&self, outcome: Outcome) -> Result<Response> {
        // The answer to a conditional write comes whole: asking for a second page would run the write again.
        let page_size = self.request.page_size.filter(|_| !self.prepared.is_write());
        respond(outcome, page_size, self.skip_metadata)
    }
}

fn respond(outcome: Outcome, page_size: Option<usize>, skip_metadata: bool) -> Result<Response> {
    Ok(match outcome {
        Outcome::Done => response::void(),
        Outcome::Keyspace(name) => response::keyspace(&name),
        Outcome::SchemaChange(change) => response::schema_change(&change),
        Outcome::Rows(rows) => {
            response::rows(&rows.columns().clone(), &rows.page(page_size)?, skip_metadata)
        }
    })
}

pub(crate) fn batch(
    session: &Session,
    kind: BatchKind,
    calls: Vec<Call>,
    timestamp: Option<i64>,
    address: SocketAddr,
) -> Result<Response> {
    let mut memory = session.scope().request().reservation();
    let mut counted = HashSet::new();
    for call in &calls {
        // A text with values is parsed once, however often it comes.
        if let Statement::Text(text) = &call.statement
            && (call.request.params.is_empty() || counted.insert(text))
        {
            memory.grow_parsed(parsed_bytes(text)?).map_err(CqlError::Engine)?;
        }
    }
    let members: Vec<Bound> =
        calls.into_iter().map(|call| Bound::new(session, call, address)).collect::<Result<_>>()?;
    let statements: Vec<_> =
        members.iter().map(|member| (&*member.prepared, &member.request)).collect();
    match session.run_cql_batch(kind, &statements, timestamp) {
        Err(CqlError::Stale) => {
            let is_stale = |member: &&Bound| {
                member
                    .prepared
                    .shape(session.scope())
                    .is_ok_and(|shape| shape.check_against(member.request.shape.as_ref()).is_err())
            };
            Err(members
                .iter()
                .find(is_stale)
                .and_then(|member| member.id.clone())
                .map_or(CqlError::Stale.into(), Error::Unprepared))
        }
        outcome => respond(outcome?, None, false),
    }
}
