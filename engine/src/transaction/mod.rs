//! A transaction is a snapshot plus a private write buffer, validated at commit.
//!
//! Reads look in the buffer and then in the snapshot, so they never wait and never see another
//! transaction's work. The first to commit a key wins. Two primitives widen what counts as a conflict:
//!
//! | this \ committed since the snapshot | write or lock | guard |
//! |---|---|---|
//! | write or [`lock`](Transaction::lock) | conflict | |
//! | [`guard`](Transaction::guard) | conflict | |
//!
//! A serializable transaction simply guards everything that it reads.

mod buffer;
mod cursor;
mod prefetch;
mod scope;

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use self::buffer::Buffer;
pub use self::cursor::Cursor;
pub use self::prefetch::{Lookahead, PREFETCH_ITEMS, Reads};
pub use self::scope::Scope;
use crate::backend::{Change, Commit, Entries, SharedKey, Snapshot, layered};
use crate::clock::{Times, timekeeper};
use crate::counters::Additions;
use crate::feed::{self, Event};
use crate::key::{self, MAX_KEY_BYTES};
use crate::request::{Overrun, Request, Reservation, UNCOUNTED_BYTES};
use crate::rights::{Caller, Right};
use crate::{
    Direction, Durability, Engine, Error, Isolation, KeyRange, MAX_VALUE_BYTES, ObjectId, Result,
    Setback, Timestamp, TransactionOptions, trace,
};

/// A handle to a transaction. Clones share it; dropping the last one rolls it back.
#[derive(Clone)]
pub struct Transaction(Arc<Inner>, Request);

struct Inner {
    snapshot: Box<dyn Snapshot>,
    state: Mutex<State>,
    options: TransactionOptions,
    times: Times,
    deadline: Option<Instant>,
    /// The change feed, looked up at the first write that could go there.
    feed: OnceLock<Option<ObjectId>>,
    /// Declared last, so that the database closes only after the snapshot is gone.
    engine: Engine,
}

#[derive(Default)]
struct State {
    buffer: Buffer,
    guarded_keys: BTreeSet<SharedKey>,
    guarded_ranges: BTreeSet<KeyRange>,
    jobs_to_wake: Vec<(&'static str, Timestamp)>,
    makes_room: bool,
    has_changed_catalog: bool,
    /// The largest that the buffer has been, once that is worth counting.
    memory: Option<Reservation>,
    overrun: Option<Overrun>,
    /// Others may be waiting for its turn to end, so it must not wait for them.
    has_turn: bool,
    exemption: crate::index::Exemption,
    finished: bool,
}

/// The writes of a transaction as of some moment. Taking one copies nothing.
pub struct Savepoint(Buffer);

impl Transaction {
    pub(crate) fn open(
        engine: &Engine,
        options: TransactionOptions,
        request: Request,
    ) -> Result<Self> {
        let deadline = options.deadline();
        let snapshot = engine.snapshot(options, None, deadline, &request)?;
        Ok(Self::new(engine, snapshot, options, request, deadline))
    }

    fn new(
        engine: &Engine,
        snapshot: Box<dyn Snapshot>,
        options: TransactionOptions,
        request: Request,
        deadline: Option<Instant>,
    ) -> Self {
        let mut times = engine.core.clock.read();
        timekeeper::note_use(engine, times.now);
        if options.at_confirmed_time {
            times.now = times.confirmed;
        }
        Self(
            Arc::new(Inner {
                snapshot,
                state: Mutex::default(),
                options,
                times,
                deadline,
                feed: OnceLock::new(),
                engine: engine.clone(),
            }),
            request,
        )
    }

    /// The database that this transaction belongs to.
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// The scope whose statements run inside this transaction.
    pub fn scope(&self) -> Scope {
        Scope::inside(self.clone())
    }

    /// A handle to the same transaction with the rights of `caller`; with `None`, the owner's.
    #[must_use]
    pub fn for_caller(self, caller: Option<Arc<Caller>>) -> Self {
        Self(self.0, self.1.for_caller(caller))
    }

    /// A handle to the same transaction that works for `request`, with its caller's rights.
    #[must_use]
    pub fn with_request(self, request: Request) -> Self {
        Self(self.0, request)
    }

    /// The request that this handle works for.
    pub fn request(&self) -> &Request {
        &self.1
    }

    /// Whose rights this handle has, unless the owner's.
    pub fn caller(&self) -> Option<&Arc<Caller>> {
        self.1.caller()
    }

    /// As [`Caller::require`]. The owner has every right.
    pub fn require(
        &self,
        right: Right,
        place: &[impl AsRef<str>],
        what: impl std::fmt::Display,
    ) -> Result<()> {
        self.caller().map_or(Ok(()), |caller| caller.require(right, place, what))
    }

    /// When the transaction began. Readers hide what has expired by then.
    pub fn now(&self) -> Timestamp {
        self.0.times.now
    }

    /// The time by which expired data may be destroyed. It is [`Self::now`], less any leap of the clock
    /// that may yet be taken back.
    pub fn confirmed_time(&self) -> Timestamp {
        self.0.times.confirmed
    }

    /// The times still to come that the clock has already shown, before it was set back.
    pub fn setback(&self) -> Option<Setback> {
        self.0.times.setback
    }

    /// How much it has written, for work that commits in batches.
    pub fn size_bytes(&self) -> usize {
        let buffer = &self.0.state.lock().buffer;
        buffer.size_bytes() + buffer.events.size_bytes
    }

    /// Whether it sees writes that may yet be undone: its own, or those that a retry reads ahead of
    /// their sync. What it reads must then go into no cache that others share.
    pub fn sees_unsettled_writes(&self) -> bool {
        self.size_bytes() > 0 || self.0.snapshot.reads_ahead()
    }

    /// Reads one key.
    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.look_up(key).inspect(|value| trace::read("get", key, value.as_deref()))
    }

    fn look_up(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let mut state = self.open_state()?;
        if let Some(value) = state.buffer.get(key) {
            return Ok(value);
        }
        if self.is_serializable() {
            state.guard(key);
        }
        drop(state);
        self.0.snapshot.get(key, Some(&self.1))
    }

    /// Reads a range as it is now: writes made while the cursor is open do not show in it.
    pub fn scan(&self, range: &KeyRange, direction: Direction) -> Result<Cursor> {
        Ok(Cursor::new(self.entries(range, direction)?, self.clone()))
    }

    /// Rising keys in `range` that cut it into parts of a few thousand entries, for threads to scan side by side.
    /// Only a file's sorted runs give any, and they may differ from one snapshot to the next.
    pub fn split_points(&self, range: &KeyRange) -> Result<Vec<Vec<u8>>> {
        self.0.snapshot.split_points(range)
    }

    fn entries(&self, range: &KeyRange, direction: Direction) -> Result<Box<dyn Entries>> {
        trace::scan(range);
        if self.is_serializable() {
            self.guard_range(range);
        }
        let buffer = self.open_state()?.buffer.copy();
        layered::over(
            buffer,
            self.0.snapshot.scan(range, direction, Some(&self.1))?,
            range,
            direction,
        )
    }

    /// Sets a key's value.
    pub fn put(&self, key: &[u8], value: impl Into<Bytes>) -> Result<()> {
        let value: Bytes = value.into();
        // A slice would keep its whole message in memory for as long as the overlay keeps the value.
        let own = if value.is_unique() { value } else { Bytes::copy_from_slice(&value) };
        self.change(key, Change::Put(own))
    }

    /// Removes a key, if it is there.
    pub fn delete(&self, key: &[u8]) -> Result<()> {
        self.change(key, Change::Delete)
    }

    /// Conflicts as a write of `key` would, without changing it.
    pub fn lock(&self, key: &[u8]) -> Result<()> {
        self.change(key, Change::Lock)
    }

    /// Makes the commit fail if another transaction has written or locked `key` since the snapshot.
    /// Guards do not conflict with each other, nor matter to a transaction that writes nothing.
    pub fn guard(&self, key: &[u8]) {
        if self.may_write() {
            self.0.state.lock().guard(key);
        }
    }

    /// Guards every key in `range`, present or not.
    pub fn guard_range(&self, range: &KeyRange) {
        if self.may_write() {
            self.0.state.lock().guarded_ranges.insert(range.clone());
        }
    }

    /// Has the named job run at `time` if this transaction commits.
    pub fn wake_on_commit(&self, job: &'static str, time: Timestamp) {
        let jobs = &mut self.0.state.lock().jobs_to_wake;
        match jobs.iter_mut().find(|(name, _)| *name == job) {
            Some((_, earliest)) => *earliest = time.min(*earliest),
            None => jobs.push((job, time)),
        }
    }

    /// Lets the transaction commit though the file has reached its size limit, because what it writes
    /// serves to free space. One that only deletes keys need not say so.
    pub fn makes_room(&self) {
        self.0.state.lock().makes_room = true;
    }

    /// Marks the writes so far.
    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.0.state.lock().buffer.copy())
    }

    /// Undoes the writes since `savepoint`. Guards stay, since what was read has been seen.
    pub fn rollback_to(&self, savepoint: Savepoint) {
        self.0.state.lock().buffer = savepoint.0;
    }

    /// Commits, as durably as the transaction's options ask. Whatever the outcome, it is then finished.
    pub fn commit(&self) -> Result<()> {
        self.commit_with(self.0.options.durability)
    }

    /// Commits with the given durability.
    pub fn commit_with(&self, durability: Durability) -> Result<()> {
        let outcome = self.try_commit(durability);
        self.rollback();
        outcome
    }

    /// Discards the writes and gives up any claims.
    pub fn rollback(&self) {
        *self.0.state.lock() = State { finished: true, ..State::default() };
        self.0.snapshot.release();
    }

    /// Leaves the buffer its keys, so that a retry can queue for the same keys.
    fn try_commit(&self, durability: Durability) -> Result<()> {
        let mut state = self.open_state()?;
        state.finished = true;
        if state.buffer.is_empty() {
            drop(state);
            return self.0.snapshot.confirm();
        }
        if !self.may_write() {
            return Err(Error::front_end(io::Error::other(
                "`Scope::read` gives no transaction to write with",
            )));
        }
        // Not sooner, since `check` tries writes that it never commits.
        self.engine().core.replica.check_takes_writes()?;
        let mut changes = state.buffer.take_changes();
        let adds_data = !state.makes_room && changes.iter().any(|(_, change)| change.stores());
        std::mem::take(&mut state.buffer.additions).insert_into(&mut changes);
        let events = &state.buffer.events;
        let has_events = !events.is_empty();
        if let Some(&Some(id)) = self.0.feed.get().filter(|_| has_events) {
            let place = changes.partition_point(|(key, _)| **key < *KeyRange::object(id).start());
            let entries =
                feed::entries(id, self.engine().now(), &events.label, &events.oldest_first());
            changes.splice(place..place, entries);
        }
        let commit = Commit {
            adds_data,
            changes,
            guarded_keys: state.guarded_keys.iter().cloned().collect(),
            guarded_ranges: state.guarded_ranges.iter().cloned().collect(),
            durability,
            sequence: None,
            lease: self.engine().lease,
            request: Some(self.1.clone()),
        };
        let jobs_to_wake = std::mem::take(&mut state.jobs_to_wake);
        drop(state);
        let outcome = self.0.snapshot.commit(commit);
        if matches!(outcome, Ok(()) | Err(Error::CommitUnknown { .. })) {
            if has_events {
                self.engine().core.feed_bell.ring();
            }
            jobs_to_wake.into_iter().for_each(|(job, time)| self.engine().wake(job, time));
        }
        outcome
    }

    pub(crate) fn change(&self, key: &[u8], change: Change) -> Result<()> {
        Error::check_size("key", key.len(), MAX_KEY_BYTES)?;
        Error::check_size("value", change.value_bytes(), MAX_VALUE_BYTES)?;
        trace::change(key, &change);
        let key = SharedKey::from(key);
        let mut state = self.open_state()?;
        let size_after = state.buffer.size_bytes() + Buffer::cost(&key, &change);
        let limit_bytes = self.engine().core.memory.transaction() + state.exemption.bytes();
        Error::check_size("transaction", size_after, limit_bytes)?;
        let memory_bytes = size_after + state.buffer.commit_overhead_bytes();
        if memory_bytes > UNCOUNTED_BYTES {
            self.reserve(&mut state, memory_bytes)?;
        }
        if self.0.options.claim_writes && change.is_contested() {
            self.engine().core.replica.check_takes_writes()?;
            self.0.snapshot.claim(&key)?;
        }
        state.has_changed_catalog |= crate::catalog::holds(&key);
        state.buffer.record(key, change);
        Ok(())
    }

    fn reserve(&self, state: &mut MutexGuard<'_, State>, bytes: usize) -> Result<()> {
        let may_wait = state.overrun.is_none() && !state.has_turn;
        let memory = state.memory.get_or_insert_with(|| self.1.reservation());
        let more_bytes = bytes.saturating_sub(memory.bytes());
        // A statement ends by itself, while a client may leave any number of transactions open.
        if !self.0.options.is_statement {
            return memory.grow_past_share(more_bytes);
        }
        memory.record(more_bytes);
        if may_wait && self.1.must_overrun(memory) {
            state.overrun = MutexGuard::unlocked(state, || self.1.overrun())?;
        }
        Ok(())
    }

    /// The version of the catalog that it sees, if a cache may answer in place of a read.
    pub(crate) fn catalog_version(&self) -> Result<Option<u64>> {
        let must_read = self.open_state()?.has_changed_catalog || trace::is_recording();
        Ok(self.0.snapshot.catalog_version().filter(|_| !must_read))
    }

    pub(crate) fn has_deleted(&self, key: &[u8]) -> bool {
        self.0.state.lock().buffer.get(key) == Some(None)
    }

    pub(crate) fn may_write(&self) -> bool {
        !self.0.options.only_reads
    }

    pub(crate) fn is_serializable(&self) -> bool {
        self.0.options.isolation == Isolation::Serializable
    }

    /// Makes room for deleting the index entries under `keys`, which belong to `record`.
    pub(crate) fn exempt_removal(&self, record: &[u8], keys: &[crate::Key]) {
        let bytes = keys.iter().map(|key| Buffer::cost(key, &Change::Delete)).sum();
        self.0.state.lock().exemption.add(record, bytes);
    }

    /// The id of the change feed, if it is on. The commit fails if that changes meanwhile.
    pub(crate) fn feed(&self) -> Result<Option<ObjectId>> {
        if let Some(&known) = self.0.feed.get() {
            return Ok(known);
        }
        let found = feed::find(self)?.map(|feed| feed.id);
        Ok(*self.0.feed.get_or_init(|| found))
    }

    pub(crate) fn add_event(&self, event: Event) -> Result<()> {
        let events = &mut self.open_state()?.buffer.events;
        // An event can be somewhat larger than its write.
        let limit_bytes = self.engine().core.memory.transaction().saturating_mul(2);
        let size_after = events.size_bytes + event.size_bytes();
        Error::check_size("transaction's part of the change feed", size_after, limit_bytes)?;
        events.push(event);
        Ok(())
    }

    pub(crate) fn label_events(&self, describe: impl FnOnce() -> Vec<u8>) {
        let events = &mut self.0.state.lock().buffer.events;
        if !events.is_empty() {
            events.label = describe().into();
        }
    }

    pub(crate) fn with_additions<T>(&self, work: impl FnOnce(&mut Additions) -> T) -> Result<T> {
        Ok(work(&mut self.open_state()?.buffer.additions))
    }

    pub(crate) fn next_append_number(&self) -> u64 {
        self.0.state.lock().buffer.next_append_number()
    }

    fn open_state(&self) -> Result<MutexGuard<'_, State>> {
        if self.0.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Err(Error::TimedOut);
        }
        Some(self.0.state.lock()).filter(|state| !state.finished).ok_or(Error::Finished)
    }
}

impl State {
    /// Where it may read and write when it runs again: the whole of each object that it has used. The engine's
    /// own keys are every writer's concern, so of those only the very ones.
    fn territory(&self) -> BTreeSet<KeyRange> {
        let keys = self.buffer.contested_keys().chain(self.guarded_keys.iter().cloned());
        let points = keys.map(|key| KeyRange::new(&*key, [&*key, &[0]].concat()));
        let widened = |range: KeyRange| match key::decode(range.start()) {
            Ok(key)
                if key.object != ObjectId::SYSTEM
                    && range.end() <= KeyRange::object(key.object).end() =>
            {
                KeyRange::object(key.object)
            }
            _ => range,
        };
        points.chain(self.guarded_ranges.iter().cloned()).map(widened).collect()
    }

    fn guard(&mut self, key: &[u8]) {
        if !self.guarded_keys.contains(key) {
            self.guarded_keys.insert(key.into());
        }
    }
}

impl std::fmt::Debug for Transaction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").field("now", &self.now()).finish_non_exhaustive()
    }
}
