//! The stored keys in a candidate's ranges, read as one sequence in which a reader can seek.

use std::ops::Range;
use std::sync::Arc;

use trefoil_engine::index::Entry;
use trefoil_engine::{Cursor, Direction, KeyRange, Lookahead, Reads};

use super::Source;
use crate::Result;
use crate::plan::Candidate;

/// On a shared store, a range with more entries than this is worth round trips of its own.
const ANNOUNCED_ENTRIES: usize = 8;

pub(super) struct Keys {
    ranges: Ranges,
    /// On a shared store, entries are taken early, so that their records can be fetched together.
    ahead: Option<Lookahead<(Vec<u8>, Vec<u8>)>>,
    taken: (Vec<u8>, Vec<u8>),
}

struct Ranges {
    source: Arc<Source>,
    candidate: Arc<Candidate>,
    /// The places of the candidate's ranges that are to be read, and of those that are still to be opened.
    stretch: Range<usize>,
    unopened: Range<usize>,
    ahead: Lookahead<usize>,
    cursor: Option<Cursor>,
}

impl Keys {
    /// With `may_fetch`, the records that entries point to may be read.
    pub(super) fn new(
        source: &Arc<Source>,
        candidate: &Arc<Candidate>,
        stretch: Range<usize>,
        may_fetch: bool,
    ) -> Self {
        let is_announced = may_fetch && candidate.index.is_some() && source.tx.engine().is_shared();
        let ranges = Ranges {
            source: source.clone(),
            candidate: candidate.clone(),
            unopened: stretch.clone(),
            stretch,
            ahead: Lookahead::new(&source.tx),
            cursor: None,
        };
        let ahead = is_announced.then(|| Lookahead::new(&source.tx));
        Self { ranges, ahead, taken: Default::default() }
    }

    /// All of a candidate's keys, for a reader that only counts them.
    pub(super) fn to_count(source: &Arc<Source>, candidate: &Arc<Candidate>) -> Self {
        Self::new(source, candidate, 0..candidate.ranges.len(), false)
    }

    pub(super) fn source(&self) -> &Arc<Source> {
        &self.ranges.source
    }

    pub(super) fn candidate(&self) -> &Arc<Candidate> {
        &self.ranges.candidate
    }

    /// Returns whether there was another key.
    #[inline]
    pub(super) fn advance(&mut self) -> Result<bool> {
        let has_key = if self.ahead.is_some() { self.take()? } else { self.ranges.advance()? };
        self.note_examined(has_key.into());
        Ok(has_key)
    }

    /// Passes over at most `most` keys, and returns how many there were.
    pub(super) fn count(&mut self, most: u64) -> Result<u64> {
        let mut count = 0;
        while count < most && self.ranges.advance()? {
            count += 1;
        }
        self.note_examined(count);
        Ok(count)
    }

    #[inline]
    fn note_examined(&self, count: u64) {
        match self.candidate().natural {
            true => self.source().note(|examined| &examined.documents, count),
            false => self.source().note(|examined| &examined.keys, count),
        }
    }

    fn take(&mut self) -> Result<bool> {
        let Self { ranges, ahead: Some(ahead), taken } = self else { return Ok(false) };
        let source = ranges.source.clone();
        let next = || -> Result<_> {
            let entry = ranges.advance()?.then(|| ranges.current());
            Ok(entry.map(|(key, value)| (key.to_vec(), value.to_vec())))
        };
        let next = ahead.next(&source.tx, next, |(key, value), reads| {
            // The reader reports an entry that is damaged.
            if let Ok(entry) = Entry::decode(key, value) {
                reads.key(entry.record);
            }
        })?;
        Ok(next.map(|entry| *taken = entry).is_some())
    }

    /// The key and the value that the last [`advance`](Self::advance) reached.
    #[inline]
    pub(super) fn current(&self) -> (&[u8], &[u8]) {
        if self.ahead.is_some() { (&self.taken.0, &self.taken.1) } else { self.ranges.current() }
    }

    /// Goes on with the keys from `boundary` or, in a descending scan, with those below it.
    pub(super) fn seek(&mut self, boundary: &[u8]) -> Result<()> {
        if let Some(ahead) = &mut self.ahead {
            *ahead = Lookahead::new(&self.ranges.source.tx);
        }
        self.ranges.seek(boundary)
    }
}

impl Ranges {
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        loop {
            if let Some(cursor) = &mut self.cursor
                && cursor.next()?.is_some()
            {
                return Ok(true);
            }
            if !self.open_next()? {
                return Ok(false);
            }
        }
    }

    #[inline]
    fn current(&self) -> (&[u8], &[u8]) {
        self.cursor.as_ref().map_or((&[], &[]), Cursor::current)
    }

    fn open_next(&mut self) -> Result<bool> {
        let Self { source, candidate, unopened, ahead, cursor, .. } = self;
        *cursor = None;
        source.filter.context().step()?;
        let next = || -> Result<_> { Ok(take_first(unopened, candidate.direction)) };
        let Some(place) =
            ahead.next(&source.tx, next, |&at, reads| announce(candidate, at, reads))?
        else {
            return Ok(false);
        };
        *cursor = Some(source.tx.scan(&candidate.ranges[place], candidate.direction)?);
        Ok(true)
    }

    fn seek(&mut self, boundary: &[u8]) -> Result<()> {
        let Candidate { ranges, direction, .. } = &*self.candidate;
        let (first, own) = (self.stretch.start, &ranges[self.stretch.clone()]);
        self.unopened = match direction {
            Direction::Ascending => {
                first + own.partition_point(|range| range.end() <= boundary)..self.stretch.end
            }
            Direction::Descending => {
                first..first + own.partition_point(|range| range.start() < boundary)
            }
        };
        (self.ahead, self.cursor) = (Lookahead::new(&self.source.tx), None);
        let Some(place) = take_first(&mut self.unopened, *direction) else { return Ok(()) };
        let (start, end) = (ranges[place].start(), ranges[place].end());
        let rest = match direction {
            Direction::Ascending => KeyRange::new(start.max(boundary), end),
            Direction::Descending => KeyRange::new(start, end.min(boundary)),
        };
        self.cursor = Some(self.source.tx.scan(&rest, *direction)?);
        Ok(())
    }
}

pub(super) fn take_first(places: &mut Range<usize>, direction: Direction) -> Option<usize> {
    match direction {
        Direction::Ascending => places.next(),
        Direction::Descending => places.next_back(),
    }
}

/// Says that one of a candidate's ranges is about to be read.
pub(super) fn announce(candidate: &Candidate, place: usize, reads: &mut Reads) {
    reads.range(candidate.ranges[place].clone(), candidate.direction, ANNOUNCED_ENTRIES);
}
