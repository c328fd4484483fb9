//! Appends segments to the archive.
//!
//! A request that failed may have arrived, or may yet. So after any doubt the sender looks at what the archive's last
//! segment is, and goes on from there if it is its own. It never needs to know which of its attempts that was.

use std::time::{Duration, Instant};

use trefoil_engine::replica::Position;

use crate::archive::Archive;
use crate::outbox::Outbox;
use crate::segment::{self, Head, Header};
use crate::terms::Claim;
use crate::{Error, Result};

/// After so long, another writer's segments could have been trimmed again, and the next name be free all the same.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Sender {
    claim: Claim,
    /// Whether the place is new to this file, and may have to be made.
    is_new_place: bool,
    end: Option<End>,
    /// Spares a search through the whole log.
    last_number: u64,
    pub(crate) gaps: u64,
    /// The segment that the last of them follows.
    gap_after: Option<u64>,
}

/// Where the archive's log ends.
#[derive(Clone, Copy)]
struct End {
    archive: u64,
    head: Option<Head>,
    /// The database's own last commit there, if it has one.
    sequence: Option<u64>,
    seen: Instant,
}

impl Sender {
    pub(crate) fn new(claim: Claim, is_new_place: bool) -> Self {
        Self { claim, is_new_place, end: None, last_number: 0, gaps: 0, gap_after: None }
    }

    pub(crate) fn term(&self) -> u64 {
        self.claim.terms.current()
    }

    /// What the file must store before anything is sent.
    pub(crate) fn note(&self) -> Vec<u8> {
        self.claim.terms.encode()
    }

    /// The last segment, if it is known and of this database's history.
    pub(crate) fn head(&self) -> Option<Head> {
        self.end?.head.filter(|head| head.header.last.history == self.claim.lineage.history)
    }

    /// Finds the end of the log, and fails unless this database may write there.
    pub(crate) fn attach(&mut self, archive: &Archive) -> Result<()> {
        self.find_end(archive).map(drop)
    }

    fn find_end(&mut self, archive: &Archive) -> Result<End> {
        self.end = None;
        if self.is_new_place {
            archive.store.prepare().map_err(|cause| archive.away(cause))?;
        }
        let recent = match self.last_number {
            0 => None,
            known => archive.last_segment_after(known - 1)?,
        };
        self.last_number =
            recent.map_or_else(|| archive.last_segment(&archive.base_names()?), Ok)?;
        let seen = Instant::now();
        let end = if self.last_number == 0 {
            End { archive: archive.found(self.term())?, head: None, sequence: None, seen }
        } else {
            let head = archive.segment(self.last_number, None)?.head;
            let taken = |reason| Error::Taken { place: archive.place.clone(), reason };
            let sequence = self.claim.after(&head.header).map_err(taken)?;
            self.claim.terms.sent = sequence.unwrap_or(self.claim.terms.sent);
            End { archive: head.header.archive, head: Some(head), sequence, seen }
        };
        Ok(*self.end.insert(end))
    }

    /// Sends one segment. Returns false if nothing waits.
    pub(crate) fn send(&mut self, archive: &Archive, outbox: &Outbox) -> Result<bool> {
        if outbox.backlog().is_none() && self.end.is_some() {
            return Ok(false);
        }
        let end = match self.end.filter(|end| end.seen.elapsed() < LOOK_AGAIN_AFTER) {
            Some(end) => end,
            None => self.find_end(archive)?,
        };
        outbox.forget_through(end.sequence.unwrap_or(0));
        let mut groups = outbox.peek();
        let Some(first) = groups.first() else { return Ok(false) };
        let is_unbroken = end.sequence == Some(first.previous);
        if !is_unbroken {
            // Told before it is sent, since the answer may be lost.
            let is_gap = end.head.is_some() || !self.is_new_place;
            if is_gap && self.gap_after.replace(self.last_number) != Some(self.last_number) {
                self.gaps += 1;
                let since = end.head.map(|head| crate::time::shown(head.time()));
                tracing::warn!(
                    since,
                    "the archive has a gap, and starts again from a new base copy"
                );
            }
            outbox.forget_all_but_latest();
            groups = outbox.peek();
        }
        let Some(last) = groups.last() else { return Ok(false) };
        let number = end.head.map_or(1, |head| head.header.number + 1);
        let header = Header {
            archive: end.archive,
            number,
            link: end.head.map_or(0, |head| head.checksum),
            stretch: end.head.filter(|_| is_unbroken).map_or(number, |head| head.header.stretch),
            term: self.term(),
            last: Position { history: self.claim.lineage.history, sequence: last.sequence },
            time: last.time.micros(),
            bytes_before: end.head.map_or(0, |head| head.log_bytes),
        };
        let (object, checksum) = segment::payload_of(&groups).seal(&header, true);
        let head = Head::new(header, checksum, object.len());
        self.end = None;
        if !archive.create(&segment::name(number), object)? {
            self.attach(archive)?;
            if self.last_number < number {
                return Err(archive.missing(&segment::name(number)));
            }
            return Ok(true);
        }
        let sequence = Some(last.sequence);
        self.end = Some(End { head: Some(head), sequence, seen: Instant::now(), ..end });
        (self.last_number, self.is_new_place) = (number, false);
        outbox.forget_through(last.sequence);
        Ok(true)
    }
}
