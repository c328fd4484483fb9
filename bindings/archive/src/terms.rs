//! Tells whether an archive's last segment was written by this very file.
//!
//! A file and its copy by `cp` have the same history, and give the same numbers to different commits. So each opening
//! whose commits are for an archive is a *term*, with a random id that the file stores before anything is sent, and that each segment
//! repeats. A copy lacks the terms that its original has had since, and the other way round.

use serde::{Deserialize, Serialize};
use trefoil_engine::replica::{Lineage, Position, Role};

use crate::segment::Header;

pub(crate) const MOST_TERMS: usize = 256;
/// While the archive is away, its last segment is likely from one of the first terms since it was last seen. So these
/// are kept however often the file is opened, and later ones make room.
const FIRST_KEPT: usize = 32;
/// Stands for the terms that have made room, and marks where the one before them ended.
const FORGOTTEN: u64 = 0;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Terms {
    /// A hash of the place that the last term wrote to.
    pub(crate) place: u64,
    /// The last commit that an opening has found in the archive.
    pub(crate) sent: u64,
    /// Each one's id and its first commit, oldest first.
    terms: Vec<(u64, u64)>,
}

impl Terms {
    pub(crate) fn of(lineage: &Lineage) -> Self {
        // The note of a file that has had no term is empty.
        rmp_serde::from_slice(&lineage.note).unwrap_or_default()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(self).unwrap_or_default()
    }

    pub(crate) fn begin(&mut self, id: u64, last_commit: u64) {
        while self.terms.len() >= MOST_TERMS {
            if self.terms[1].1 <= self.sent {
                self.terms.remove(0);
            } else {
                self.terms[FIRST_KEPT].0 = FORGOTTEN;
                self.terms.remove(FIRST_KEPT + 1);
            }
        }
        self.terms.push((id, last_commit + 1));
    }

    pub(crate) fn count_after(&self, sequence: u64) -> usize {
        self.terms.iter().filter(|term| term.1 > sequence).count()
    }

    pub(crate) fn current(&self) -> u64 {
        self.terms.last().map_or(0, |&(id, _)| id)
    }

    /// Whether the file has the commit `sequence` that the term `id` saw. A copy taken during a term lacks its end.
    pub(crate) fn include(&self, id: u64, sequence: u64) -> bool {
        let mut from_then = self.terms.iter().skip_while(|term| term.0 != id);
        from_then.next().is_some() && from_then.next().is_none_or(|next| sequence < next.1)
    }
}

/// What a database must know of itself to claim an archive.
pub(crate) struct Claim {
    pub(crate) lineage: Lineage,
    pub(crate) terms: Terms,
    /// Set only in the process that promoted it, where the operator's intent is fresh.
    pub(crate) displaces_primary: bool,
}

impl Claim {
    /// Where the database goes on from `last`, which may be the end of its origin. `None` if the two have parted, and
    /// it takes the archive over all the same. It fails with the reason why it may not write there.
    pub(crate) fn after(&self, last: &Header) -> Result<Option<u64>, &'static str> {
        let Position { history, sequence } = last.last;
        if history == self.lineage.history {
            if self.terms.include(last.term, sequence) {
                return Ok(Some(sequence));
            }
            return Err("another copy of this file has written there since the two parted; \
                        restore the archive, or give this one a new archive");
        }
        let Some(origin) = self.lineage.origin.filter(|origin| origin.history == history) else {
            return Err(
                "it is another database's, or a standby has been promoted in this one's place; \
                        give this one a new archive",
            );
        };
        match self.lineage.role {
            Role::Promoted if sequence == origin.sequence => Ok(Some(sequence)),
            Role::Promoted if self.displaces_primary => Ok(None),
            Role::Promoted => Err(
                "the old primary has written commits there that this one lacked when it was promoted; \
                     restore the archive, or give this one a new archive",
            ),
            _ => Err("this is a restored copy, whose history is its own; give it a new archive"),
        }
    }
}
