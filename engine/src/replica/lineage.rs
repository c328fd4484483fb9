//! Which history a file belongs to, and where that began.
//!
//! Two databases that go on from one state give the same numbers to different commits. So a number names a commit
//! only together with a *history*: a random id that changes wherever a database forks, in a backup, a restore or a
//! promotion.
//!
//! The record lies under a key beyond every object's. It commits with the data, and no copy of the data takes it along.

use serde::{Deserialize, Serialize};

use crate::backend::Snapshot;
use crate::{Error, Result};

pub(crate) const KEY: &[u8] = b"\xfflineage";

/// The state of a database just after one commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The history that the commit belongs to.
    pub history: u64,
    /// Its number.
    pub sequence: u64,
}

/// What a file is to the others of its kin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It makes its own commits.
    Primary,
    /// It applies another's.
    Standby,
    /// It was a standby, and has taken the place of its primary.
    Promoted,
}

/// A file without this record is a primary, whose history has the file's own id.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lineage {
    /// The history of its last commit.
    pub history: u64,
    /// Where that history forked from another, if this file saw it.
    pub origin: Option<Position>,
    /// Whether it makes its own commits.
    pub role: Role,
    /// What the replicator keeps here. A fork empties it.
    pub note: Vec<u8>,
    /// The last commit of the opening that wrote a primary's note, once there has been another opening.
    pub note_ends: Option<u64>,
}

impl Lineage {
    pub(crate) fn new(history: u64) -> Self {
        Self { history, origin: None, role: Role::Primary, note: Vec::new(), note_ends: None }
    }

    pub(super) fn read(snapshot: &dyn Snapshot) -> Result<Option<Self>> {
        let stored = snapshot.get(KEY, None)?.map(|stored| rmp_serde::from_slice(&stored));
        stored.transpose().map_err(|_| Error::damaged("the record of the file's history"))
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        rmp_serde::to_vec_named(self).map_err(Error::front_end)
    }
}
