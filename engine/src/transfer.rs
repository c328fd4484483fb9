//! Copies a snapshot between a file and a shared store, in batches, so that it can be cut short.
//!
//! The destination is marked as unfinished until the end, and cannot be opened meanwhile. A second run
//! reads a newer snapshot, so it cannot just go on from the last key. It compares digests of what has
//! arrived, which moves no values, and copies only the stretches that differ and the rest.

use std::cmp::Ordering;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::backend::file::copy::Copy;
use crate::backend::file::disk::RealDisk;
use crate::backend::file::partial::files_ending_in;
use crate::backend::{self, Backend, Change, Commit, Entries, Instance, Snapshot, Terms};
use crate::{Direction, Durability, Error, KeyRange, Options, Result, location, queue};

/// Outside every object, so it is never copied. Its value names the run, and a later run displaces it.
const UNFINISHED: &[u8] = &[0xff];
const BATCH_KEYS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;
const DIGEST_KEYS: usize = 1024;
/// For this long, the keys gathered for a file wait for a second run.
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);
const MEMORY_BYTES: usize = 64 << 20;

pub(crate) fn check_finished(backend: &dyn Backend, place: &Path) -> Result<()> {
    if backend.begin(Terms::default())?.get(UNFINISHED, None)?.is_none() {
        return Ok(());
    }
    let detail = "a backup into it has not finished; run that backup again".to_owned();
    Err(Error::BadLocation { location: location::shown(place), detail })
}

pub(crate) fn to_store(source: &dyn Snapshot, url: &Path) -> Result<()> {
    let store = backend::open_url(url, true)?;
    let transfer = Transfer::begin(source, &*store, url)?;
    transfer.run()?;
    // Each queue's last position may be in a stretch that was skipped.
    let last_position = queue::last_commit(source)?;
    store.peers().map_or(Ok(()), |peers| peers.skip_positions_through(last_position))?;
    transfer.commit(&*store.begin(Terms::default())?, vec![(UNFINISHED.into(), Change::Delete)])?;
    store.close()
}

/// The keys gather in `FILE.partial`, which is then packed into the file.
pub(crate) fn to_file(source: &dyn Snapshot, file: &Path) -> Result<()> {
    Copy::check_vacant(file)?;
    let partial = file.with_added_extension("partial");
    let options = Options::new().memory_budget(MEMORY_BYTES);
    let gathered = backend::file::open(Arc::new(RealDisk), &partial, &options)?;
    remove_abandoned_beside(file);
    let outcome = (|| {
        Transfer::begin(source, &*gathered, &partial)?.run()?;
        let (mut copy, whole) = (Copy::begin(file)?, gathered.begin(Terms::default())?);
        copy.append(&mut *whole.scan(&KeyRange::all(), Direction::Ascending, None)?)?;
        copy.finish()
    })();
    outcome.and(gathered.close())?;
    fs::remove_file(&partial).map_err(|cause| Error::io(&partial, cause))
}

/// Removes what [`to_file`] gathered for other files in the same folder, once no run has come back for it.
/// Backups are often named by their date, so the same one may never be run again.
pub(crate) fn remove_abandoned_beside(file: &Path) {
    let is_old = |path: &Path| {
        let modified = path.metadata().and_then(|metadata| metadata.modified());
        modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR))
    };
    // Other programs use that ending too. One that is being written is in use, and does not open.
    let is_unfinished = |path: &Path| -> Result<bool> {
        let options = Options::new().create(false).memory_budget(MEMORY_BYTES);
        let gathered = backend::file::open(Arc::new(RealDisk), path, &options)?;
        let mark =
            gathered.begin(Terms::default()).and_then(|snapshot| snapshot.get(UNFINISHED, None));
        gathered.close()?;
        Ok(mark?.is_some())
    };
    let Ok(file) = std::path::absolute(file) else { return };
    for path in files_ending_in(".partial", file.parent().unwrap_or(&file)) {
        if is_old(&path) && is_unfinished(&path).unwrap_or(false) && fs::remove_file(&path).is_ok()
        {
            tracing::warn!(path = %path.display(), "removed what an unfinished backup left");
        }
    }
}

struct Transfer<'a> {
    source: &'a dyn Snapshot,
    destination: &'a dyn Backend,
    place: &'a Path,
    run: Instance,
}

impl<'a> Transfer<'a> {
    fn begin(
        source: &'a dyn Snapshot,
        destination: &'a dyn Backend,
        place: &'a Path,
    ) -> Result<Self> {
        let (there, run) = (destination.begin(Terms::default())?, backend::new_instance()?);
        if there.get(UNFINISHED, None)?.is_none()
            && there.scan(&KeyRange::all(), Direction::Ascending, None)?.advance()?
        {
            return Err(Error::AlreadyExists { kind: "database", name: location::shown(place) });
        }
        let changes = vec![(UNFINISHED.into(), Change::Put(run.to_vec().into()))];
        there.commit(Commit {
            changes,
            guarded_ranges: vec![KeyRange::all()],
            ..Commit::default()
        })?;
        Ok(Self { source, destination, place, run })
    }

    fn run(&self) -> Result<()> {
        let mut rest = KeyRange::all();
        loop {
            let there = self.destination.begin(Terms::default())?;
            let reached = match there.digest(&rest, DIGEST_KEYS)? {
                Some(arrived) => {
                    let stretch =
                        KeyRange::new(rest.start(), [&arrived.last_key[..], &[0]].concat());
                    if self.source.digest(&stretch, DIGEST_KEYS + 1)?.as_ref() == Some(&arrived) {
                        Some(arrived.last_key)
                    } else {
                        self.mend(&*there, &stretch)?.or(Some(arrived.last_key))
                    }
                }
                None => self.mend(&*there, &rest)?,
            };
            let Some(reached) = reached else { return Ok(()) };
            rest = rest.after(&reached, Direction::Ascending);
        }
    }

    /// Makes one batch of `range` the same on both sides. Returns its last key, unless the range has ended.
    fn mend(&self, there: &dyn Snapshot, range: &KeyRange) -> Result<Option<Vec<u8>>> {
        let mut ours = self.source.scan(range, Direction::Ascending, None)?;
        let mut theirs = there.scan(range, Direction::Ascending, None)?;
        let (mut has_ours, mut has_theirs) = (ours.advance()?, theirs.advance()?);
        let (mut changes, mut bytes, mut reached) = (Vec::new(), 0, None);
        let put = |entries: &dyn Entries| Change::Put(Bytes::copy_from_slice(entries.entry().1));
        while (has_ours || has_theirs) && reached.is_none() {
            let order = match (has_ours, has_theirs) {
                (true, true) => ours.entry().0.cmp(theirs.entry().0),
                _ => has_theirs.cmp(&has_ours),
            };
            let (key, change) = match order {
                Ordering::Greater => (theirs.entry().0, Some(Change::Delete)),
                Ordering::Equal if ours.entry() == theirs.entry() => (ours.entry().0, None),
                _ => (ours.entry().0, Some(put(&*ours))),
            };
            bytes += change.as_ref().map_or(0, |change| key.len() + change.value_bytes());
            changes.extend(change.map(|change| (key.into(), change)));
            reached = (changes.len() == BATCH_KEYS || bytes >= BATCH_BYTES).then(|| key.to_vec());
            has_ours = if order.is_le() { ours.advance()? } else { has_ours };
            has_theirs = if order.is_ge() { theirs.advance()? } else { has_theirs };
        }
        self.commit(there, changes).map(|()| reached)
    }

    fn commit(
        &self,
        there: &dyn Snapshot,
        changes: Vec<(backend::SharedKey, Change)>,
    ) -> Result<()> {
        if there.get(UNFINISHED, None)?.as_deref() != Some(&self.run) {
            let detail = "another backup into it has begun".to_owned();
            return Err(Error::BadLocation { location: location::shown(self.place), detail });
        }
        let (guarded_keys, durability) = (vec![UNFINISHED.into()], Durability::Relaxed);
        there.commit(Commit { changes, guarded_keys, durability, ..Commit::default() })
    }
}
