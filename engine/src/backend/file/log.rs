//! Writes the log.
//!
//! Generations take turns in two files, `DB-log0` and `DB-log1`: one is being written while the other
//! waits for its checkpoint. Files are filled with zeros ahead of use and then reused, because syncing
//! a file that has not grown costs the disk less.
//!
//! A generation opens with a frame that gives the length of the one before it.

use std::io;
use std::io::ErrorKind::{NotFound, UnexpectedEof};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::custody::Custody;
use super::disk::{Disk, DiskFile};
use super::frame::{self, Frame, Unsealed};
use super::header::DatabaseId;
use super::receipt::Receipt;
use super::runs::Progress;
use super::space::{self, Space};
use super::tree::Tree;
use crate::replica::{Group, Replicator};
use crate::{Error, Result};

/// A commit waits while its zeros are written, so the steps are small. A frame of this size or more
/// gains nothing from them, and is not written twice.
const GROWTH_BYTES: u64 = 64 << 10;
const OPENING_ROOM_BYTES: usize = 4096;
/// Recovery moves on by two generations, and the other file may hold the one before those.
const OLDEST_LEFT_OVER: u64 = 3;

pub(super) fn path_of(database: &Path, generation: u64) -> PathBuf {
    super::path_beside(database, &format!("-log{}", generation % 2))
}

/// Fails if a log lies beside `database` that may hold another file's commits. `own` is the database's id,
/// and the first generation that it does not hold.
pub(super) fn check_disposable(
    disk: &dyn Disk,
    database: &Path,
    own: Option<(DatabaseId, u64)>,
) -> Result<()> {
    for path in [0, 1].map(|parity| path_of(database, parity)) {
        // The opening frame, and the head of the next.
        let mut start = [0; 2 * frame::BARE_BYTES];
        match disk.open(&path, false).and_then(|file| file.read(0, &mut start)) {
            Err(cause) if matches!(cause.kind(), NotFound | UnexpectedEof) => continue,
            outcome => outcome.map_err(|cause| Error::io(&path, cause))?,
        }
        let Some(&marker) = start.first_chunk() else { continue };
        let Some(opening) = Frame::at(&start, 0, marker) else { continue };
        let is_own = own.is_some_and(|(id, next)| {
            let is = |generation| frame::marker(id, generation) == marker;
            // A crash while opening leaves the next generation begun, with nothing in it.
            let is_empty = !start[opening.end..].starts_with(&marker)
                || Frame::at(&start, opening.end, marker).is_some();
            (next.saturating_sub(OLDEST_LEFT_OVER)..next).any(is) || is(next) && is_empty
        });
        if !is_own {
            return Err(Error::ForeignLog { path });
        }
    }
    Ok(())
}

pub(super) struct Log {
    disk: Arc<dyn Disk>,
    database: PathBuf,
    id: DatabaseId,
    files: [Arc<dyn DiskFile>; 2],
    space: Arc<Space>,
    pub(super) custody: Custody,
    tail: Mutex<Tail>,
    /// The number of the last commit that is in it, or was in an earlier opening's.
    last_commit: AtomicU64,
    replicator: Option<Arc<dyn Replicator>>,
    /// What the replicator gets after the next sync. It changes only while `tail` is locked.
    unsynced: Mutex<Vec<Group>>,
    /// Syncs take turns. The system reports a lost write only once, so a sync that overlapped or
    /// followed the failed one would report success.
    sync_failure: Mutex<Option<Error>>,
}

pub(super) enum Appended {
    Whole,
    /// The log is as it was. A full disk costs only this frame.
    Refused(Error),
}

#[derive(Clone, Copy, Default)]
struct Tail {
    generation: u64,
    written: u64,
    synced: u64,
    allocated: u64,
}

impl Log {
    /// Starts an empty log that goes on from `progress`, replacing any files that are there.
    pub(super) fn create(
        disk: Arc<dyn Disk>,
        (database, main_file): (&Path, &Arc<dyn DiskFile>),
        tree: &Tree,
        progress: Progress,
        replicator: Option<Arc<dyn Replicator>>,
    ) -> Result<Self> {
        let (id, space) = (tree.id, Arc::clone(&tree.space));
        let empty_file = |parity| {
            let path = path_of(database, parity);
            let opened = space.draw_to(|| disk.open(&path, true)).and_then(|file| {
                file.resize(0)?;
                // A generation can then always begin, even on a full disk.
                space.draw_to(|| file.write(0, &[0; OPENING_ROOM_BYTES]))?;
                file.sync().map(|()| file)
            });
            opened.map_err(|cause| Error::io(&path, cause))
        };
        let sync_names = || disk.sync_directory_of(database).map_err(|it| Error::io(database, it));
        // A log that outlived a new file would make the next, half-created one pass for a wrecked database.
        sync_names()?;
        let files = [empty_file(0)?, empty_file(1)?];
        sync_names()?;
        let named = [
            (database.to_owned(), main_file),
            (path_of(database, 0), &files[0]),
            (path_of(database, 1), &files[1]),
        ];
        let log = Self {
            custody: Custody::new(Arc::clone(&disk), id, named)?,
            disk,
            space,
            database: database.to_owned(),
            id,
            files,
            tail: Mutex::default(),
            last_commit: progress.sequence.into(),
            replicator,
            unsynced: Mutex::default(),
            sync_failure: Mutex::default(),
        };
        log.begin(progress.generation, 0)?;
        Ok(log)
    }

    pub(super) fn generation(&self) -> u64 {
        self.tail.lock().generation
    }

    pub(super) fn last_commit(&self) -> u64 {
        self.last_commit.load(Relaxed)
    }

    /// Called before the runs take over the commits through `sequence`, which no recovery replays after that.
    pub(super) fn release_through(&self, sequence: u64) {
        self.replicator.iter().for_each(|replicator| replicator.release_through(sequence));
    }

    pub(super) fn file_bytes(&self) -> Result<u64> {
        (0..2).map(|parity| self.on_file(parity, |file| file.size())).sum()
    }

    /// Moves on to the next generation, and returns it. The one before last must be checkpointed.
    pub(super) fn rotate(&self) -> Result<u64> {
        self.sync()?;
        let Tail { generation, written, .. } = *self.tail.lock();
        self.begin(generation + 1, written)?;
        Ok(generation + 1)
    }

    fn begin(&self, generation: u64, previous_length: u64) -> Result<()> {
        let allocated = self.on_file(generation, |file| file.size())?;
        *self.tail.lock() = Tail { generation, written: 0, synced: 0, allocated };
        match self.append(frame::with_number(previous_length), None)? {
            Appended::Whole => self.sync(),
            Appended::Refused(refusal) => Err(refusal),
        }
    }

    /// `last_commit` is that of the frame, if it has any. After an error, nobody knows what the log holds.
    pub(super) fn append(&self, mut frame: Unsealed, last_commit: Option<u64>) -> Result<Appended> {
        let mut tail = self.tail.lock();
        let Tail { generation, written, synced, allocated } = *tail;
        let end = written + frame.len() as u64;
        if end > allocated && (frame.len() as u64) < GROWTH_BYTES {
            let zeros = vec![0; GROWTH_BYTES as usize];
            if let Err(refusal) = self.write(generation, allocated, &zeros) {
                return Ok(Appended::Refused(refusal));
            }
            tail.allocated += GROWTH_BYTES;
        }
        frame.seal(frame::marker(self.id, generation), written, synced);
        let mut parts = std::iter::once(&*frame.head).chain(frame.rest.iter().map(|part| &**part));
        let write_next = |offset, part: &[u8]| {
            self.write(generation, offset, part).map(|()| offset + part.len() as u64)
        };
        match parts.try_fold(written, write_next).map(drop) {
            Err(Error::Io { path, cause }) if space::is_lacking(&cause) => {
                // Part of the frame may be there, and must never be completed by chance.
                self.on_file(generation, |file| file.resize(written))?;
                tail.allocated = written;
                return Ok(Appended::Refused(Error::Io { path, cause }));
            }
            outcome => outcome?,
        }
        (tail.written, tail.allocated) = (end, tail.allocated.max(end));
        if let Some(last_commit) = last_commit {
            self.last_commit.store(last_commit, Relaxed);
            if self.replicator.is_some() {
                self.unsynced.lock().push(Group::decode(frame.into_body())?);
            }
        }
        Ok(Appended::Whole)
    }

    /// Appends may go on meanwhile.
    pub(super) fn sync(&self) -> Result<()> {
        let mut failure = self.sync_failure.lock();
        failure.clone().map_or(Ok(()), Err)?;
        let tail = self.tail.lock();
        let Tail { generation, written, synced, .. } = *tail;
        let groups = self.replicator.as_ref().map(|_| std::mem::take(&mut *self.unsynced.lock()));
        drop(tail);
        if synced < written {
            self.on_file(generation, |file| file.sync())
                .and_then(|()| self.custody.vouch_for(Receipt { generation, length: written }))
                .inspect_err(|error| *failure = Some(error.clone()))?;
            // The generation is unchanged: `rotate` syncs first, and then finds nothing new.
            self.tail.lock().synced = written;
            if let Some((replicator, groups)) = self.replicator.as_ref().zip(groups) {
                replicator.receive(groups);
            }
        }
        Ok(())
    }

    /// Gives back the space of the generation before this one, which must be checkpointed.
    pub(super) fn shorten_idle_file(&self) -> Result<()> {
        self.on_file(self.generation() + 1, |file| file.resize(OPENING_ROOM_BYTES as u64))
    }

    /// Gives back all space but what the running generation has written. The one before must be checkpointed.
    pub(super) fn shorten(&self) -> Result<()> {
        self.shorten_idle_file()?;
        let mut tail = self.tail.lock();
        tail.allocated = tail.written.max(OPENING_ROOM_BYTES as u64).min(tail.allocated);
        self.on_file(tail.generation, |file| file.resize(tail.allocated))
    }

    pub(super) fn remove(&self) -> Result<()> {
        (0..2)
            .map(|parity| path_of(&self.database, parity))
            .try_for_each(|path| self.disk.remove(&path).map_err(|cause| Error::io(&path, cause)))
    }

    fn write(&self, generation: u64, offset: u64, data: &[u8]) -> Result<()> {
        self.on_file(generation, |file| self.space.draw_to(|| file.write(offset, data)))
    }

    fn on_file<T>(
        &self,
        generation: u64,
        call: impl FnOnce(&dyn DiskFile) -> io::Result<T>,
    ) -> Result<T> {
        call(&*self.files[(generation % 2) as usize])
            .map_err(|cause| Error::io(&path_of(&self.database, generation), cause))
    }
}
