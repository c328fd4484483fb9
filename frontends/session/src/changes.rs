//! The change feed with every model's events decoded, under the caller's rights.

use std::time::{Duration, Instant};

#[cfg(feature = "documents")]
pub use trefoil_document::changes as documents;
use trefoil_engine::feed::{Event, Position, Reader, Start};
use trefoil_engine::{Result, Scope};
#[cfg(feature = "series")]
pub use trefoil_series::changes as series;
#[cfg(feature = "wide")]
pub use trefoil_wide::changes as wide;

use crate::Session;

/// One change, in its model's terms.
pub enum Change {
    /// To a collection or a database.
    #[cfg(feature = "documents")]
    Documents(documents::Change),
    /// To a bucket.
    #[cfg(feature = "series")]
    Series(series::Change),
    /// To a table.
    #[cfg(feature = "wide")]
    Wide(wide::TableChange),
}

/// Gives each transaction that changed something which the caller may read.
#[derive(Debug)]
pub struct Changes {
    scope: Scope,
    reader: Reader,
}

impl Session {
    /// Follows the feed with the rights that the session has now.
    pub fn changes(&self, start: Start) -> Result<Changes> {
        let engine = self.scope.engine();
        let scope = engine.scope().for_caller(self.scope.caller().cloned());
        Ok(Changes { scope, reader: Reader::open(engine, start)? })
    }
}

impl Changes {
    /// Where another reader would go on from.
    pub fn position(&self) -> Position {
        self.reader.position()
    }

    /// The next transaction's position and changes, unless none comes within `limit`.
    pub fn next_within(&mut self, limit: Duration) -> Result<Option<(Position, Vec<Change>)>> {
        let started = Instant::now();
        loop {
            while let Some(commit) = self.reader.try_next()? {
                let events = commit.events(self.scope.caller());
                let changes = events.filter_map(|(_, event)| decode(event).transpose());
                let changes = changes.collect::<Result<Vec<_>>>()?;
                if !changes.is_empty() {
                    return Ok(Some((commit.position, changes)));
                }
            }
            let left = limit.saturating_sub(started.elapsed());
            self.reader.wait(left)?;
            if left.is_zero() {
                return Ok(None);
            }
        }
    }
}

/// `None` for an event of a model that is not built in.
#[allow(unused_variables, reason = "every model may be left out")]
fn decode(event: &Event) -> Result<Option<Change>> {
    #[cfg(feature = "documents")]
    if let Some(change) = documents::Change::decode(event)? {
        return Ok(Some(Change::Documents(change)));
    }
    #[cfg(feature = "series")]
    if let Some(change) = series::Change::decode(event)? {
        return Ok(Some(Change::Series(change)));
    }
    #[cfg(feature = "wide")]
    if let Some(change) = wide::decode(event)? {
        return Ok(Some(Change::Wide(change)));
    }
    Ok(None)
}
