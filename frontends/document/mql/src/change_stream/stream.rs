//! An open change stream: the feed's events for one collection, one database or all, in MongoDB's form.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use trefoil_engine::feed::{self, Commit, Start};
use trefoil_engine::{Error as EngineError, Scope, Timestamp};

use super::cluster_time;
use super::token::{Phase, Token};
use crate::changes::{Change, Operation};
use crate::namespace::Namespace;
use crate::pipeline::{Pipeline, Row, Rows, rows_of};
use crate::read::Reader;
use crate::value::MAX_DOCUMENT_BYTES;
use crate::{Doc, Error, Result, Text, Value, code, collection, doc, ensure, error, layout, store};

/// There is room for the fields around the largest document.
const MAX_EVENT_BYTES: usize = MAX_DOCUMENT_BYTES + (16 << 10);
/// What an element of a batch takes beside its document.
const ELEMENT_BYTES: usize = 9;
/// A batch ends after this many commits and events, so that a stream which wants none of them answers.
const MOST_STEPS: usize = 20_000;

pub(super) enum Target {
    Everything,
    Database(Text),
    Collection(Namespace),
}

/// What a client asked for.
pub(super) struct Wish {
    pub(super) target: Target,
    /// `fullDocument: "updateLookup"`.
    pub(super) looks_up: bool,
    pub(super) pipeline: Pipeline,
}

pub(super) fn is_internal(database: &str, collection: Option<&str>) -> bool {
    matches!(database, "admin" | "config" | "local")
        || collection.is_some_and(|name| name.starts_with("system."))
}

impl Target {
    /// `None` if the change is not for this stream; otherwise whether it ends the stream.
    fn verdict(&self, change: &Change) -> Option<bool> {
        let source = (&change.database, change.collection.as_ref());
        // A collection that leaves its database is reported there as dropped.
        let (database, names) = match &change.operation {
            Operation::Rename(database, name) => {
                (database, [Some(name), source.1.filter(|_| database == source.0)])
            }
            _ => (source.0, [source.1, None]),
        };
        match (self, &change.operation) {
            _ if is_internal(database, names[0].map(|name| &**name)) => None,
            (Self::Everything, _) => Some(false),
            (Self::Database(own), operation) => {
                (own == database).then_some(matches!(operation, Operation::DropDatabase))
            }
            (Self::Collection(own), operation) => {
                let is_own = own.database == *database && names.contains(&Some(&own.collection));
                is_own.then_some(matches!(operation, Operation::Drop | Operation::Rename(..)))
            }
        }
    }
}

/// A handle to an open change stream. It holds no snapshot between calls.
#[derive(Clone)]
pub struct ChangeStream(Arc<Mutex<Stream>>);

struct Stream {
    scope: Scope,
    wish: Wish,
    reader: feed::Reader,
    /// After all that has been handed out or passed over.
    token: Token,
    /// What remains of the commit that was read last.
    pending: VecDeque<(Token, Change)>,
    time: Timestamp,
    /// The `lsid` and `txnNumber` of that commit.
    origin: Doc,
    is_closed: bool,
}

impl ChangeStream {
    pub(super) fn open(
        scope: &Scope,
        wish: Wish,
        start: Start,
        resumed: Option<Token>,
    ) -> Result<Self> {
        let reader = feed::Reader::open(scope.engine(), start).map_err(explained)?;
        Ok(Self(Arc::new(Mutex::new(Stream {
            scope: scope.clone(),
            wish,
            token: resumed.unwrap_or(Token::after(reader.position())),
            pending: VecDeque::new(),
            time: reader.position().time(),
            origin: Doc::new(),
            is_closed: false,
            reader,
        }))))
    }

    /// At most `most` of the events that are ready, and no more than fit a reply. It does not wait. An outage of the
    /// store loses no event, so it can be called again after one.
    pub fn batch(&self, most: u64) -> Result<Vec<Doc>> {
        let mut batch = Vec::new();
        match self.0.lock().fill(&mut batch, most) {
            Err(error) if batch.is_empty() || error.code() != code::HOST_UNREACHABLE => Err(error),
            _ => Ok(batch),
        }
    }

    /// Sleeps until another batch may have something, or for `limit`.
    pub fn wait(&self, limit: Duration) -> Result<()> {
        let stream = self.0.lock();
        if stream.pending.is_empty() { Ok(stream.reader.wait(limit)?) } else { Ok(()) }
    }

    /// The token that goes on after the last batch.
    pub fn resume_token(&self) -> Doc {
        self.0.lock().token.to_doc()
    }

    /// False once it has been invalidated.
    pub fn is_open(&self) -> bool {
        !self.0.lock().is_closed
    }

    /// The events as rows, which give `None` whenever the stream has caught up.
    pub(crate) fn rows(&self) -> Rows {
        let stream = self.clone();
        let next = move || -> Result<Option<Row>> {
            loop {
                let before = stream.resume_token();
                let event = stream.batch(1)?.pop();
                if event.is_some() || stream.resume_token() == before {
                    return Ok(event.map(Row::from));
                }
            }
        };
        Box::new(std::iter::from_fn(move || next().transpose()))
    }
}

fn explained(error: EngineError) -> Error {
    if !matches!(error, EngineError::HistoryLost) {
        return error.into();
    }
    for_good(Error::new(code::CHANGE_STREAM_HISTORY_LOST, error.to_string()))
}

/// Tells drivers not to resume.
fn for_good(error: Error) -> Error {
    error.with_details(doc! { "errorLabels": vec![Value::from("NonResumableChangeStreamError")] })
}

impl Stream {
    fn fill(&mut self, batch: &mut Vec<Doc>, most: u64) -> Result<()> {
        let (mut bytes, mut reader) = (0, None);
        for _ in 0..MOST_STEPS {
            if batch.len() as u64 == most || self.is_closed {
                break;
            }
            let (token, change) = match self.pending.front() {
                _ if self.token.phase == Phase::Ending => {
                    (Token { phase: Phase::Ended, ..self.token }, None)
                }
                Some((token, change)) => (*token, Some(change)),
                None => match self.reader.try_next().map_err(explained)? {
                    Some(commit) => {
                        self.take_in(&commit)?;
                        continue;
                    }
                    None => break,
                },
            };
            // Taken after the commit was read, so that a lookup finds nothing older than the event.
            let reader = match &mut reader {
                Some((position, reader)) if *position == self.reader.position() => &*reader,
                stale => {
                    let fresh = Reader::new(self.scope.read()?, &Text::from_static(""));
                    &stale.insert((self.reader.position(), fresh)).1
                }
            };
            if let Some(event) = self.shape(reader, token, change)? {
                bytes += event.size() + ELEMENT_BYTES;
                if bytes > MAX_DOCUMENT_BYTES && !batch.is_empty() {
                    break;
                }
                batch.push(event);
            }
            self.pending.pop_front();
            (self.token, self.is_closed) = (token, token.phase == Phase::Ended);
            self.pass_rest_of_commit();
        }
        Ok(())
    }

    fn take_in(&mut self, commit: &Commit) -> Result<()> {
        let skip = self.token.skip;
        for (number, event) in commit.events(self.scope.caller()).filter(|it| it.0 >= skip) {
            let Some(change) = Change::decode(event)? else { continue };
            let Some(ends) = self.wish.target.verdict(&change) else { continue };
            let phase = if ends { Phase::Ending } else { Phase::Open };
            let token = if number + 1 == commit.event_count() {
                Token { phase, ..Token::after(commit.position) }
            } else {
                Token { position: commit.previous, skip: number + 1, phase }
            };
            self.pending.push_back((token, change));
        }
        self.time = commit.time();
        self.origin = if commit.label.is_empty() {
            Doc::new()
        } else {
            layout::document(commit.label.clone())
        };
        if self.pending.is_empty() {
            self.token = Token::after(commit.position);
        }
        Ok(())
    }

    fn pass_rest_of_commit(&mut self) {
        if self.pending.is_empty() && self.token.phase == Phase::Open {
            self.token = Token::after(self.reader.position());
        }
    }

    /// The event for `change`, or else an `invalidate`, as the pipeline leaves it.
    fn shape(&self, reader: &Reader, token: Token, change: Option<&Change>) -> Result<Option<Doc>> {
        let (name, details) = match change {
            Some(change) => self.details(reader, change)?,
            None => ("invalidate", Doc::new()),
        };
        let id = Value::from(token.to_doc());
        let head = doc! {
            "_id": id.clone(),
            "operationType": name,
            "clusterTime": cluster_time(self.time),
            "wallTime": Value::Date(self.time.millis()),
        };
        let event = head.iter().chain(self.origin.iter()).chain(details.iter()).collect();
        let mut rows = reader.chain(rows_of(vec![event]), self.wish.pipeline.clone())?;
        let Some(Row { doc: event, .. }) = rows.next().transpose()? else { return Ok(None) };
        if event.get("_id") != id {
            let error = error!(
                code::CHANGE_STREAM_FATAL_ERROR,
                "the pipeline changed an event's _id, its resume token"
            );
            return Err(for_good(error));
        }
        ensure!(
            event.size() <= MAX_EVENT_BYTES,
            code::BSON_OBJECT_TOO_LARGE,
            "a change event of {} bytes is larger than a document may be; $project less of it",
            event.size()
        );
        Ok(Some(event))
    }

    fn details(&self, reader: &Reader, change: &Change) -> Result<(&'static str, Doc)> {
        let ns = doc! { "db": change.database.clone(), "coll": change.collection.clone() };
        let of_document = |id: &Value, full: Option<Value>| {
            doc! { "fullDocument": full, "ns": ns.clone(), "documentKey": doc! { "_id": id.clone() } }
        };
        let whole = |doc: &Doc| of_document(&doc.get("_id"), Some(doc.clone().into()));
        Ok(match &change.operation {
            Operation::Insert(doc) => ("insert", whole(doc)),
            Operation::Replace(doc) => ("replace", whole(doc)),
            Operation::Update(id, description) => {
                let full = self.wish.looks_up.then(|| look_up(reader, change, id)).transpose()?;
                ("update", of_document(id, full).with("updateDescription", description.clone()))
            }
            Operation::Delete(id) | Operation::Expire(id) => ("delete", of_document(id, None)),
            Operation::Drop => ("drop", doc! { "ns": ns.clone() }),
            Operation::Rename(database, name) => {
                let to = doc! { "db": database.clone(), "coll": name.clone() };
                ("rename", doc! { "to": to, "ns": ns.clone() })
            }
            Operation::DropDatabase => ("dropDatabase", doc! { "ns": ns.clone() }),
        })
    }
}

/// The document as it is now, or null.
fn look_up(reader: &Reader, change: &Change, id: &Value) -> Result<Value> {
    let Some(name) = change.collection.clone() else { return Ok(Value::Null) };
    let Some(collection) = Namespace::new(&change.database, name)?.find(&reader.tx)? else {
        return Ok(Value::Null);
    };
    Ok(match store::find(&reader.tx, &collection, id)? {
        Some((_, doc)) if collection::is_live(&reader.tx, &collection, &doc)? => doc.into(),
        _ => Value::Null,
    })
}
