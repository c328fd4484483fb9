//! The memory that a message takes once its arrays are decoded. An element of two bytes becomes forty.

use trefoil_engine::request::UNCOUNTED_BYTES;
use trefoil_engine::{Request, Reservation};
use trefoil_mql::value::MAX_DOCUMENT_BYTES;
use trefoil_mql::{Doc, Result, Value};

/// The memory that an insert takes at its peak, for each byte of its message.
pub(crate) const PEAK_PER_BYTE: usize = 5;
/// What any update or delete of a batch takes, before it is parsed.
const STATEMENT_BYTES: usize = 512;
/// With a query's default share, it is enough for 16 MB of coordinates.
const MOST_BORROWED_BYTES: usize = 52 << 20;

/// Counts it, or refuses the message. Nothing for a small one.
pub(crate) struct Expansion(Option<Counted>);

struct Counted {
    memory: Reservation,
    /// What is needed only for a moment may use the rest of the message's admission.
    admitted_bytes: usize,
    batch_memory: Reservation,
}

impl Expansion {
    pub(crate) fn new(message_bytes: usize, request: &Request) -> Self {
        Self((message_bytes > UNCOUNTED_BYTES).then(|| Counted {
            memory: request.reservation(),
            admitted_bytes: (message_bytes * (PEAK_PER_BYTE - 1)).min(MOST_BORROWED_BYTES),
            batch_memory: request.reservation(),
        }))
    }

    /// Call it before the command's fields are read.
    pub(crate) fn count_command(&mut self, command: &Doc) -> Result<()> {
        let Some(counted) = &mut self.0 else { return Ok(()) };
        let (own, inner) = to_decode(command);
        Ok(counted.memory.grow_parsed(own + inner.saturating_sub(counted.admitted_bytes))?)
    }

    /// The fields of all statements in a batch are held at once.
    pub(crate) fn count_statements(&mut self, command: &Doc) -> Result<()> {
        let Some(counted) = &mut self.0 else { return Ok(()) };
        let (mut usual, mut unusual, mut most_inner) = (0, 0, 0);
        for (_, batch) in command.select(|name| matches!(name, b"updates" | b"deletes" | b"ops")) {
            for (own, inner) in batch.as_list().iter().filter_map(Value::as_doc).map(to_decode) {
                usual += STATEMENT_BYTES;
                unusual += own.saturating_sub(STATEMENT_BYTES);
                most_inner = most_inner.max(inner);
            }
        }
        counted
            .memory
            .grow_parsed((unusual + most_inner).saturating_sub(counted.admitted_bytes))?;
        // A batch of the size that drivers are told gets through under any budget.
        counted.batch_memory.record(usual.saturating_sub(counted.admitted_bytes));
        Ok(())
    }
}

/// What is held, and what is needed for a moment. Past the size that drivers send, all counts as held.
fn to_decode(doc: &Doc) -> (usize, usize) {
    let (own, inner) = doc.memory_to_decode();
    if doc.size() > MAX_DOCUMENT_BYTES + (16 << 10) { (own + inner, 0) } else { (own, inner) }
}
