//! Writes line protocol of any size in one transaction.
//!
//! Parsed, short lines take thirty times their text, and staged they take less than it. So a long text is parsed and
//! staged a piece at a time.

use crate::line_protocol::{Lines, MAX_REPORTED};
use crate::write::stage;
use crate::{Bucket, LineError, Parsed, Precision, Rejection, Result, Snapshot, Store, fold};

/// A piece takes this part of what one query may.
const PIECE_DIVISOR: usize = 8;

/// What a line that does not parse means for the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnBadLine {
    /// None is stored.
    StoreNothing,
    /// They are stored.
    StoreTheRest,
}

/// What [`Store::write_lines`] found.
#[derive(Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Written {
    /// The number of lines that parse.
    pub good_lines: usize,
    /// The number that do not.
    pub bad_lines: usize,
    /// The first ten of those.
    pub errors: Vec<LineError>,
    /// The good lines that the bucket would not take.
    pub rejection: Option<Rejection>,
}

impl Store {
    /// Writes the points of `text` that the bucket takes and reports the others, as InfluxDB does.
    pub fn write_lines(
        &self,
        bucket: &Bucket,
        text: &[u8],
        precision: Precision,
        on_bad_line: OnBadLine,
    ) -> Result<Written> {
        let piece_bytes = self.scope.engine().working_memory() / PIECE_DIVISOR;
        // Most texts are one piece, which no retry parses again.
        let mut after_first = Lines::new(text, precision);
        let first = after_first.parse(piece_bytes);
        let mut memory = self.scope.request().reservation();
        memory.record(first.batch.size_bytes());
        fold::keep_up_with(&self.scope, bucket.id)?;
        self.statement(|snapshot| {
            let (before, mut lines) = (snapshot.tx.savepoint(), after_first.clone());
            let mut written = Written::default();
            written.add(snapshot, bucket, &first, on_bad_line)?;
            while !lines.is_empty() {
                written.add(snapshot, bucket, &lines.parse(piece_bytes), on_bad_line)?;
            }
            if written.stores_nothing(on_bad_line) {
                snapshot.tx.rollback_to(before);
                written.rejection = None;
            }
            Ok(written)
        })
    }
}

impl Written {
    fn stores_nothing(&self, on_bad_line: OnBadLine) -> bool {
        self.bad_lines > 0 && on_bad_line == OnBadLine::StoreNothing
    }

    fn add(
        &mut self,
        snapshot: &Snapshot,
        bucket: &Bucket,
        piece: &Parsed,
        on_bad_line: OnBadLine,
    ) -> Result<()> {
        self.good_lines += piece.batch.len();
        self.bad_lines += piece.bad_lines;
        self.errors.extend(piece.errors.iter().take(MAX_REPORTED - self.errors.len()).cloned());
        if self.stores_nothing(on_bad_line) {
            return Ok(());
        }
        match (&mut self.rejection, stage(snapshot, bucket, &piece.batch)?) {
            (Some(first), Some(more)) => first.dropped += more.dropped,
            (Some(_), None) => {}
            (none, rejection) => *none = rejection,
        }
        Ok(())
    }
}
