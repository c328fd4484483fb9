//! What an archive and a standby need of the engine. It knows no archive, and no network.
//!
//! ```text
//!  primary   log --synced groups--> Replicator        View: every entry, at a Position
//!  standby   Seed <--entries--      Replicator --Batch--> Engine::apply
//! ```
//!
//! The log is logical, and holds every key that a commit wrote. So a standby that applies it needs no front end, and
//! has the same indexes, accounts and change feed as its primary. It keeps the primary's numbers for its commits.

mod group;
pub(crate) mod lineage;
mod standby_file;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

pub use self::group::{Batch, Group};
pub use self::lineage::{Lineage, Position, Role};
pub(crate) use self::standby_file::StandbyFile;
pub use crate::backend::file::seed::{Add, Seed, check_vacant, rename};
use crate::backend::{Backend, Change, Commit, CommitLog, Entries, Snapshot, Terms};
use crate::{Direction, Durability, Engine, Error, KeyRange, Result};

/// Copies a file's commits elsewhere, or brings it those of another. The handles that it gets do not keep the
/// database open.
pub trait Replicator: Send + Sync {
    /// Takes the next commits, once they are synced. A commit waits for this, so it must not block. Recovery gives
    /// again, before `start`, whatever had not been released.
    fn receive(&self, groups: Vec<Group>);

    /// The commits through `sequence` are about to leave the log. It must now keep those that it still needs.
    fn release_through(&self, sequence: u64);

    /// The database is open. A failure closes it again.
    fn start(&self, engine: &Engine) -> Result<()>;

    /// Promotes a standby, by way of [`Engine::fork`], and answers as [`Engine::promote`] does.
    fn promote(&self, engine: &Engine) -> Result<Option<Error>>;

    /// The database is about to close, and can still be read.
    fn stop(&self, engine: &Engine);

    /// The database has closed. A failure is reported as that of closing.
    fn finish(&self) -> Result<()>;

    /// How far behind it is, if it has anything to do.
    fn status(&self, engine: &Engine) -> Option<Status>;
}

/// How far an archive is behind its database, or a standby behind its archive.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Status {
    /// For an archive, how long the oldest commit that cannot yet be restored has waited. For a standby, how long it
    /// has been since it had all that the archive held.
    pub lag: Duration,
    /// The size of the commits that wait to be sent.
    pub unsent_bytes: u64,
    /// Whether the last attempt failed.
    pub is_failing: bool,
    /// How often the archive has had to start again from a new base copy, since the database was opened.
    pub gaps: u64,
}

/// The engine's part.
pub(crate) struct Replica {
    /// Taken on closing, since it may hold handles to the engine.
    replicator: Mutex<Option<Arc<dyn Replicator>>>,
    is_standby: AtomicBool,
    superseded: OnceLock<Arc<Error>>,
    /// Held to change the lineage, and to open the file again.
    changing: Mutex<()>,
}

impl Replica {
    pub(crate) fn open(
        backend: &dyn Backend,
        replicator: Option<Arc<dyn Replicator>>,
    ) -> Result<Self> {
        let lineage = match backend.peers() {
            None => match Lineage::read(&*backend.begin(Terms::default())?) {
                // A damaged page fails only what needs it, and an archive does.
                Err(error @ Error::Damaged { .. }) => {
                    tracing::error!(%error, "the file's history cannot be read; it is taken for a primary");
                    None
                }
                outcome => outcome?,
            },
            Some(_) => None,
        };
        Ok(Self {
            // A file that has opened without room to write has no log, and nothing new to copy.
            replicator: Mutex::new(replicator.filter(|_| backend.log().is_some())),
            is_standby: lineage.is_some_and(|it| it.role == Role::Standby).into(),
            superseded: OnceLock::new(),
            changing: Mutex::default(),
        })
    }

    fn replicator(&self) -> Option<Arc<dyn Replicator>> {
        self.replicator.lock().clone()
    }

    pub(crate) fn start(&self, engine: &Engine) -> Result<()> {
        self.replicator().map_or(Ok(()), |replicator| replicator.start(engine))
    }

    /// Closes the backend too.
    pub(crate) fn close(&self, engine: &Engine) -> Result<()> {
        let backend = &engine.core.backend;
        let Some(replicator) = self.replicator.lock().take() else { return backend.close() };
        // Closing meets the same failure, and reports it.
        let _ = engine.log().and_then(CommitLog::sync);
        replicator.stop(engine);
        backend.close().and(replicator.finish())
    }

    pub(crate) fn check_takes_writes(&self) -> Result<()> {
        if self.is_standby.load(Acquire) {
            return Err(Error::Standby);
        }
        let refusal = |cause| Err(Error::ReadOnly { cause: Arc::clone(cause) });
        self.superseded.get().map_or(Ok(()), refusal)
    }

    pub(crate) fn is_superseded(&self) -> bool {
        self.superseded.get().is_some()
    }
}

/// Every entry of a database as of one commit, in key order.
pub struct View {
    /// That commit.
    pub position: Position,
    entries: Box<dyn Entries>,
    _snapshot: Box<dyn Snapshot>,
}

impl View {
    /// The next key and its value.
    pub fn next_entry(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        Ok(self.entries.advance()?.then(|| self.entries.entry()))
    }
}

impl Engine {
    pub(crate) fn log(&self) -> Result<&dyn CommitLog> {
        self.core.backend.log().ok_or_else(|| Error::BadLocation {
            location: "the database".to_owned(),
            detail: "only a file that can be written has an archive or is a standby".to_owned(),
        })
    }

    /// A snapshot, and its position. A backup can do without that.
    pub(crate) fn positioned_snapshot(&self) -> Result<(Box<dyn Snapshot>, Result<Position>)> {
        let backend = &self.core.backend;
        let log = match self.log() {
            Ok(log) => log,
            Err(error) => return Ok((backend.begin(Terms::default())?, Err(error))),
        };
        let mut taken = Err(Error::Closed);
        log.between_commits(&mut |last| {
            taken = backend.begin(Terms::default()).map(|it| (it, last))
        });
        let (snapshot, sequence) = taken?;
        let history = Lineage::read(&*snapshot).map(|it| it.map_or(log.file_id(), |it| it.history));
        Ok((snapshot, history.map(|history| Position { history, sequence })))
    }

    /// The last commit in the log.
    pub fn position(&self) -> Result<Position> {
        self.positioned_snapshot()?.1
    }

    /// What a base copy is made from.
    pub fn view(&self) -> Result<View> {
        let (snapshot, position) = self.positioned_snapshot()?;
        let entries = snapshot.scan(&KeyRange::all(), Direction::Ascending, None)?;
        Ok(View { position: position?, entries, _snapshot: snapshot })
    }

    /// Its history and its role.
    pub fn lineage(&self) -> Result<Lineage> {
        let own = Lineage::new(self.log()?.file_id());
        Ok(Lineage::read(&*self.core.backend.begin(Terms::default())?)?.unwrap_or(own))
    }

    /// Whether it applies another database's commits, and takes none of its own.
    pub fn is_standby(&self) -> bool {
        self.core.replica.is_standby.load(Acquire)
    }

    /// How its archive or its following fares, if it has either.
    pub fn replication(&self) -> Option<Status> {
        self.core.replica.replicator()?.status(self)
    }

    /// Replaces a primary's [note](Lineage::note), in a synced commit.
    pub fn set_note(&self, note: Vec<u8>) -> Result<()> {
        let _changing = self.core.replica.changing.lock();
        self.core.replica.check_takes_writes()?;
        self.commit_lineage(
            &Lineage { note, note_ends: None, ..self.lineage()? },
            Commit::default(),
        )
    }

    /// Comes before any other commit of an opening, since later nothing shows where the last opening ended.
    pub(crate) fn end_note(&self) -> Result<()> {
        let lineage = self.lineage()?;
        if self.is_standby() || lineage.note.is_empty() || lineage.note_ends.is_some() {
            return Ok(());
        }
        let note_ends = Some(self.position()?.sequence);
        self.commit_lineage(&Lineage { note_ends, ..lineage }, Commit::default())
    }

    /// Takes a standby to the later `position`, in one relaxed commit that also replaces its note.
    pub fn apply(&self, batch: Batch, position: Position, note: Vec<u8>) -> Result<()> {
        let _changing = self.core.replica.changing.lock();
        self.require_standby()?;
        if position.sequence <= self.position()?.sequence {
            return Err(Error::damaged("a standby was given a commit that it has"));
        }
        let lineage = Lineage { role: Role::Standby, note, ..Lineage::new(position.history) };
        let commit = Commit {
            changes: batch.into_sorted(),
            sequence: Some(position.sequence),
            durability: Durability::Relaxed,
            adds_data: true,
            ..Commit::default()
        };
        self.commit_lineage(&lineage, commit)?;
        self.core.feed_bell.ring();
        Ok(())
    }

    /// The name of the file, if it is a standby's that [can be replaced](Self::replace_file).
    pub fn standby_path(&self) -> Option<&Path> {
        self.core.backend.standby_file().map(|file| &*file.path)
    }

    /// Gives the closed standby `other`, which must hold a later state of the same history, the name of this standby's
    /// file, and goes on with it. Snapshots of the old file fail from then on.
    pub fn replace_file(&self, other: &Path) -> Result<()> {
        self.change_file(|file| file.replace_with(other))
    }

    /// Has a standby that is read-only after a failed write recover, as a restart would. It fails, and changes nothing,
    /// while the disk still takes no writes. Afterwards older snapshots fail, and its last commits may be gone.
    pub fn reopen_file(&self) -> Result<()> {
        self.change_file(StandbyFile::reopen)
    }

    fn change_file(&self, change: impl FnOnce(&StandbyFile) -> Result<()>) -> Result<()> {
        let _changing = self.core.replica.changing.lock();
        self.require_standby()?;
        change(self.core.backend.standby_file().ok_or(Error::Standby)?)?;
        self.core.feed_bell.ring();
        Ok(())
    }

    /// Makes a standby take writes and run jobs. If it follows an archive, it first takes all that it can from there,
    /// and returns what kept it from taking more, if anything did.
    pub fn promote(&self) -> Result<Option<Error>> {
        self.require_standby()?;
        match self.core.replica.replicator() {
            Some(replicator) => replicator.promote(&self.unowned()),
            None => self.fork(Role::Promoted).map(|()| None),
        }
    }

    /// Begins a new history where a standby is, in which it has another `role`.
    pub fn fork(&self, role: Role) -> Result<()> {
        let _changing = self.core.replica.changing.lock();
        self.require_standby()?;
        let origin = Some(self.position()?);
        let lineage = Lineage { origin, role, ..Lineage::new(self.random_number()?) };
        self.commit_lineage(&lineage, Commit::default())?;
        self.core.replica.is_standby.store(role == Role::Standby, Release);
        self.core.scheduler.wake_all();
        Ok(())
    }

    /// Refuses all further writes, because another database has taken this one's place.
    pub fn supersede(&self, cause: Error) {
        self.core.replica.superseded.get_or_init(|| Arc::new(cause));
    }

    fn require_standby(&self) -> Result<()> {
        if self.is_standby() {
            return Ok(());
        }
        let detail = "it is not a standby".to_owned();
        Err(Error::BadLocation { location: "the database".to_owned(), detail })
    }

    fn commit_lineage(&self, lineage: &Lineage, mut commit: Commit) -> Result<()> {
        commit.changes.push((lineage::KEY.into(), Change::Put(lineage.encode()?.into())));
        self.core.backend.begin(Terms::default())?.commit(commit)
    }
}
