//! Builds an index while writes go on.
//!
//! 1. The index is committed as not ready. Writers guard the catalog entry, so from then on every
//!    commit keeps the index up.
//! 2. The existing records are indexed in batches. A batch that raced with a writer must never add entries for a value
//!    that has gone, so it conflicts and runs again: over the entry that the writer removed, or else over a lock on the
//!    record. A batch can end inside a record: its entries are added in order, and a writer keeps up those on both sides.
//! 3. The index is marked ready.

use std::marker::PhantomData;
use std::time::Duration;

use super::Index;
use crate::catalog::{self, Definition, Object};
use crate::{
    Direction, Durability, Engine, Error, Family, Job, Key, KeyRange, Next, ObjectId, Result,
    Scope, Transaction,
};

const JOB: &str = "index builds";
const RETRY_AFTER: Duration = Duration::from_secs(5);
const BATCH_RECORDS: usize = 1000;
const BATCH_BYTES: usize = 2 << 20;
/// A batch that begins inside a record must work out all its entries again, so it ends there later.
const LARGEST_BATCH_BYTES: usize = 16 << 20;

/// A kind of object whose records can be indexed.
pub trait Indexed: Definition {
    /// The front end's error type.
    type Error: From<Error> + std::error::Error + Send + Sync + 'static;

    /// Whether whoever takes a value from a record always [removes](Index::update) its entry. A build then locks no record.
    const WRITERS_REMOVE_ENTRIES: bool = false;

    /// The entries for one key of the object's [`Family::RECORD`]. A record that spans several keys
    /// gives its entries for the key that every writer of it writes, and none for the others.
    fn entries(
        tx: &Transaction,
        object: &Object<Self>,
        index: &Index<Self::Index>,
        key: &[u8],
        value: &[u8],
    ) -> Result<Vec<Key>, Self::Error>;

    /// Runs in the transaction that marks `index` ready, when its entries are complete.
    fn on_ready(
        _tx: &Transaction,
        _object: &Object<Self>,
        _index: &Index<Self::Index>,
    ) -> Result<()> {
        Ok(())
    }
}

/// Declares an index that is not ready yet, and returns its id. Commit, then call [`finish`].
pub fn create<D: Definition>(
    tx: &Transaction,
    object: &Object<D>,
    name: &str,
    unique: bool,
    definition: D::Index,
) -> Result<ObjectId> {
    if object.index(name).is_some() {
        return Err(Error::AlreadyExists { kind: "index", name: name.to_owned() });
    }
    let id = catalog::new_id(tx)?;
    let index = Index { id, name: name.to_owned(), unique, ready: false, definition };
    catalog::alter(tx, object, |object| object.indexes.push(index))?;
    Ok(id)
}

/// Indexes the existing records and marks the index ready. If a record cannot be indexed, the index is
/// dropped and that error returned. Several callers may finish one index at once.
pub fn finish<D: Indexed>(scope: &Scope, index: ObjectId) -> Result<(), D::Error> {
    let mut build = Build::<D>::new(index);
    while !build.step(scope)? {}
    Ok(())
}

/// The job that finishes the builds which a crash or a close cut short.
pub fn resume_builds<D: Indexed>() -> Box<dyn Job> {
    Box::new(Resume::<D> { builds: None, failing: Vec::new() })
}

struct Build<D> {
    index: ObjectId,
    reached: Option<Progress>,
    kind: PhantomData<D>,
}

/// Where a batch ended.
struct Progress {
    record: Vec<u8>,
    /// The last entry added, if the record has more.
    entry: Option<Key>,
}

impl<D: Indexed> Build<D> {
    fn new(index: ObjectId) -> Self {
        Self { index, reached: None, kind: PhantomData }
    }

    /// Commits one batch, or the end of the build. Returns whether the index is ready.
    fn step(&mut self, scope: &Scope) -> Result<bool, D::Error> {
        // Without the store an index can be neither finished nor dropped.
        let (engine, is_shared) = (scope.engine(), scope.engine().is_shared());
        let leave_to_job = |_: &Error| {
            if is_shared {
                engine.wake(JOB, engine.now().plus(RETRY_AFTER));
            }
        };
        // A batch lost in a crash is done again, and the log keeps it ahead of the commit that says "ready".
        match scope
            .with_durability(Durability::Relaxed)
            .write(|tx| self.index_batch(tx, scope.transaction().is_some()))
        {
            Ok(Some(progress)) => {
                self.reached = Some(progress);
                Ok(false)
            }
            Ok(None) => Ok(scope
                .write(|tx| self.mark_ready(tx))
                .map(|()| true)
                .inspect_err(leave_to_job)?),
            Err(error) => {
                scope.write(|tx| self.abandon(tx)).inspect_err(leave_to_job)?;
                Err(error)
            }
        }
    }

    fn find(&self, tx: &Transaction) -> Result<(std::sync::Arc<Object<D>>, usize)> {
        let found = catalog::get_by_id::<D>(tx, self.index)?.and_then(|object| {
            Some((object.clone(), object.indexes.iter().position(|index| index.id == self.index)?))
        });
        found.ok_or_else(|| Error::NotFound { kind: "index", name: self.index.to_string() })
    }

    /// Returns where it ended, unless the records have ended.
    fn index_batch(
        &self,
        tx: &Transaction,
        is_uncommitted: bool,
    ) -> Result<Option<Progress>, D::Error> {
        let (object, position) = self.find(tx)?;
        let index = &object.indexes[position];
        if index.ready {
            return Ok(None);
        }
        let mut range = KeyRange::prefix(&Key::new(object.id, Family::RECORD));
        if is_uncommitted {
            // Other writers cannot see this index yet, so any write of theirs must fail the build.
            tx.guard_range(&range);
        }
        range = match &self.reached {
            Some(Progress { record, entry: None }) => range.after(record, Direction::Ascending),
            Some(Progress { record, .. }) => KeyRange::new(&record[..], range.end()),
            None => range,
        };
        let size_before = tx.size_bytes();
        let mut records = tx.scan(&range, Direction::Ascending)?;
        for _ in 0..BATCH_RECORDS {
            let Some((key, value)) = records.next()? else { return Ok(None) };
            if !D::WRITERS_REMOVE_ENTRIES {
                tx.lock(key)?;
            }
            // Making way for a unique entry reclaims an expired record, which may be one still to come.
            if !index.unique || !tx.has_deleted(key) {
                let mut entries = D::entries(tx, &object, index, key, value)?;
                entries.sort_unstable();
                entries.dedup();
                let begun = self.reached.as_ref().filter(|reached| reached.record == key);
                let last_added = begun.and_then(|reached| reached.entry.as_ref());
                for entry in entries.into_iter().filter(|entry| Some(entry) > last_added) {
                    index.add(tx, key, entry.clone())?;
                    if tx.size_bytes() >= size_before + LARGEST_BATCH_BYTES {
                        return Ok(Some(Progress { record: key.to_vec(), entry: Some(entry) }));
                    }
                }
            }
            if tx.size_bytes() >= size_before + BATCH_BYTES {
                break;
            }
        }
        Ok(Some(Progress { record: records.current().0.to_vec(), entry: None }))
    }

    fn mark_ready(&self, tx: &Transaction) -> Result<()> {
        let (object, position) = self.find(tx)?;
        // A second caller's write would needlessly fail the transactions that use the object.
        if object.indexes[position].ready {
            return Ok(());
        }
        D::on_ready(tx, &object, &object.indexes[position])?;
        catalog::alter(tx, &object, |object| object.indexes[position].ready = true).map(drop)
    }

    fn abandon(&self, tx: &Transaction) -> Result<()> {
        let Some(object) = catalog::get_by_id::<D>(tx, self.index)? else { return Ok(()) };
        catalog::alter(tx, &object, |object| {
            object.indexes.retain(|index| index.id != self.index || index.ready)
        })
        .map(drop)
    }
}

struct Resume<D> {
    /// Listed on the first run after each waking.
    builds: Option<Vec<Build<D>>>,
    /// Those that could be neither finished nor dropped.
    failing: Vec<ObjectId>,
}

impl<D: Indexed> Job for Resume<D> {
    fn name(&self) -> &'static str {
        JOB
    }

    fn run(&mut self, engine: &Engine) -> Result<Next> {
        let scope = engine.scope();
        let builds = match &mut self.builds {
            Some(builds) => builds,
            None => {
                let objects = catalog::list::<D>(&scope.read()?, &[])?;
                let unfinished =
                    objects.iter().flat_map(|object| &object.indexes).filter(|index| !index.ready);
                let unfinished: Vec<_> = unfinished.map(|index| index.id).collect();
                for settled in self.failing.drain(..).filter(|id| !unfinished.contains(id)) {
                    engine.report_job(JOB, settled, None);
                }
                self.builds.insert(unfinished.into_iter().map(Build::new).collect())
            }
        };
        let Some(mut build) = builds.pop() else {
            self.builds = None;
            return Ok(match self.failing.is_empty() {
                true => Next::WhenWoken,
                false => Next::At(engine.now().plus(RETRY_AFTER)),
            });
        };
        let (index, mut failure) = (build.index, None);
        match build.step(&scope) {
            Ok(true) => {}
            Ok(false) => builds.push(build),
            Err(error) => match scope.read().and_then(|tx| build.find(&tx)) {
                Err(Error::NotFound { .. }) => {
                    tracing::warn!(%index, %error, "an unfinished index could not be built, and was dropped");
                }
                _ => failure = Some(error.to_string()),
            },
        }
        self.failing.extend(failure.is_some().then_some(index));
        engine.report_job(JOB, index, failure);
        Ok(Next::Now)
    }
}
