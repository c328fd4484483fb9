//! Folding: moves the head of each bucket's queue into chunks, by way of [pages](crate::recent) for slow series.
//!
//! A round takes a few megabytes of writes, or one delete, and applies them series by series in as
//! many small transactions as it needs. The last one removes the entries from the queue. Applying
//! them twice changes nothing, so a reader, or a restart, in the middle of a round sees the same
//! points as before and after. For the same reason no step needs to wait for the disk.
//!
//! A step ends when it has written [`STEP_BYTES`], even inside a column, so whatever was staged can be
//! folded. Buckets are folded apart: one that fails is reported and tried again, and the others go on.
//!
//! On a shared store each server folds the buckets that it has written to, and the one with the lease looks at all. A
//! round takes the bucket's [`Assignment`] first.

mod backlog;
mod changes;
mod chunks;
mod groups;
mod ids;
mod joining;
mod points;
mod removal;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use foldhash::HashSet;
use trefoil_engine::{
    Assignment, Direction, Durability, Engine, Error as EngineError, Job, Next, Scope, Transaction,
    queue,
};

pub(crate) use self::backlog::Backlog;
use self::backlog::RETRY_AFTER;
use crate::layout::{Keys, encode_number};
use crate::staged::{Deletion, Staged};
use crate::{Bucket, Error, Id, Result, Store, TimeSeries, upkeep};

const JOB: &str = "series folding";
/// How long a trickle of points gathers. Each round writes a page, or a chunk, wherever it adds a point.
const FOLD_AFTER: Duration = Duration::from_secs(10);
/// A batch with long runs of each series makes good chunks as it is, and waits only for its fellows.
const FOLD_BULK_AFTER: Duration = Duration::from_secs(1);
/// Each entry is indexed on its own, so many small ones count for more than their weight.
const ENTRY_COST_BYTES: usize = 1024;
/// What one transaction of a round writes.
pub(crate) const STEP_BYTES: usize = 1 << 20;
/// Writers are held back once this many rounds are waiting.
const MAX_ROUNDS_BEHIND: usize = 2;
const WAIT_FOR_FOLDER: Duration = Duration::from_millis(200);
/// The server that folds may be failing on the bucket, which a writer elsewhere cannot see.
const MOST_WAITS_FOR_FOLDER: usize = 50;

#[cfg(test)]
thread_local! {
    pub(crate) static LARGEST_STEP_BYTES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

fn round_bytes(engine: &Engine) -> usize {
    (engine.working_memory() / 8).clamp(64 << 10, 16 << 20)
}

fn is_full(tx: &Transaction) -> bool {
    tx.size_bytes() >= STEP_BYTES
}

fn backlog(engine: &Engine) -> &Backlog {
    &TimeSeries::of(engine).backlog
}

fn assignment(bucket: Id) -> Assignment {
    Assignment::new(JOB, bucket.0)
}

/// A handle to fold with. A standby has none.
fn folder(engine: &Engine) -> Result<Option<Engine>> {
    Ok(if engine.is_shared() { Some(engine.clone()) } else { engine.for_jobs()? })
}

fn relaxed(engine: &Engine) -> Store {
    Store::new(engine.scope().with_durability(Durability::Relaxed))
}

/// Tells the job that `tx` stages an entry of this weight.
pub(crate) fn announce(tx: &Transaction, bucket: Id, weight: usize, points_per_series: usize) {
    let waiting = backlog(tx.engine()).add(bucket, weight + ENTRY_COST_BYTES);
    let delay = match points_per_series {
        _ if waiting >= round_bytes(tx.engine()) => Duration::ZERO,
        chunks::TINY_POINTS.. => FOLD_BULK_AFTER,
        _ => FOLD_AFTER,
    };
    tx.wake_on_commit(JOB, tx.now().plus(delay));
}

/// Has the job run as soon as `tx` commits.
pub(crate) fn hurry(tx: &Transaction) {
    tx.wake_on_commit(JOB, tx.now());
}

/// Slows a writer down while the folding of its bucket lags, by making it help or wait. It fails only
/// if that bucket lags and cannot be folded.
pub(crate) fn keep_up_with(scope: &Scope, bucket: Id) -> Result<()> {
    let engine = scope.engine();
    let lags = || backlog(engine).lags(bucket, MAX_ROUNDS_BEHIND * round_bytes(engine));
    if scope.transaction().is_some() && lags() {
        // Folding commits, which an open transaction may be holding up. It can only give way.
        std::thread::sleep(Duration::from_millis(5));
    }
    while scope.transaction().is_none() && lags() {
        let folded = backlog(engine).as_only_folder(bucket, || {
            if !lags() {
                return Ok(false);
            }
            backlog(engine).check(bucket, engine.now())?;
            round(&folder(engine)?.ok_or(EngineError::LeaseLost)?, bucket)
        });
        match folded {
            Err(Error::Engine(EngineError::LeaseLost)) => return wait_for_folder(engine, bucket),
            outcome => _ = outcome?,
        }
    }
    Ok(())
}

/// The same for a writer of any buckets. One that cannot be folded is reported, and passed over.
pub(crate) fn keep_up(scope: &Scope) -> Result<()> {
    for bucket in backlog(scope.engine()).buckets() {
        bucket_failure(keep_up_with(scope, bucket))?;
    }
    Ok(())
}

/// Another server folds, so only the queue itself tells how far it lags.
fn wait_for_folder(engine: &Engine, bucket: Id) -> Result<()> {
    for _ in 0..MOST_WAITS_FOR_FOLDER {
        if !Head::read(&relaxed(engine), bucket)?.more {
            backlog(engine).forget_sizes();
            break;
        }
        engine.wake(JOB, engine.now());
        std::thread::sleep(WAIT_FOR_FOLDER);
    }
    Ok(())
}

pub(crate) struct FoldJob;

impl Job for FoldJob {
    fn name(&self) -> &'static str {
        JOB
    }

    fn is_spread(&self) -> bool {
        true
    }

    fn run(&mut self, engine: &Engine) -> trefoil_engine::Result<Next> {
        let pass = round_of_each_bucket(engine).map_err(Error::into_engine)?;
        Ok(match pass {
            Pass { more: true, .. } => Next::Now,
            Pass { failure: Some(_), .. } | Pass { met_another_folder: true, .. } => {
                Next::At(engine.now().plus(RETRY_AFTER))
            }
            _ => Next::WhenWoken,
        })
    }
}

/// Folds until nothing is staged but in buckets that fail or that another server is folding, and returns the first of their errors.
pub(crate) fn drain(engine: &Engine) -> Result<Option<Error>> {
    let Some(folder) = &folder(engine)? else { return Ok(None) };
    let mut failure = None;
    for bucket in buckets(folder)? {
        let mut outcome = Ok(true);
        while matches!(outcome, Ok(true)) {
            outcome = backlog(folder).as_only_folder(bucket, || round(folder, bucket));
        }
        if !is_folded_elsewhere(&outcome) {
            failure = failure.or(bucket_failure(outcome)?);
        }
    }
    Ok(failure)
}

/// Joins the small pages and chunks of every bucket. A bucket that fails stays as it is.
pub(crate) fn pack(engine: &Engine) -> Result<()> {
    for bucket in buckets(engine)? {
        let join = || joining::apply(&relaxed(engine), bucket);
        let packed =
            backlog(engine).as_only_folder(bucket, || assignment(bucket).run(engine, join));
        if let Some(error) = bucket_failure(packed)? {
            tracing::warn!(%bucket, %error, "the chunks of a bucket could not be recut");
        }
    }
    Ok(())
}

fn buckets(engine: &Engine) -> Result<Vec<Id>> {
    Ok(relaxed(engine).snapshot()?.all_buckets()?.iter().map(|bucket| bucket.id).collect())
}

/// Tells a failure of one bucket from one that ends the work on all.
fn bucket_failure<T>(outcome: Result<T>) -> Result<Option<Error>> {
    match outcome {
        Err(error) if ends_all_folding(&error) => Err(error),
        outcome => Ok(outcome.err()),
    }
}

fn is_folded_elsewhere<T>(outcome: &Result<T>) -> bool {
    matches!(outcome, Err(Error::Engine(EngineError::LeaseLost)))
}

fn ends_all_folding(error: &Error) -> bool {
    matches!(
        error,
        Error::Engine(
            EngineError::LeaseLost | EngineError::Closed | EngineError::Unreachable { .. }
        )
    )
}

/// What one round of each bucket came to.
#[derive(Default)]
struct Pass {
    /// Whether a bucket that works has entries left.
    more: bool,
    failure: Option<Error>,
    /// That server may leave entries behind, or die.
    met_another_folder: bool,
}

fn round_of_each_bucket(engine: &Engine) -> Result<Pass> {
    let (buckets, mut pass) = (buckets(engine)?, Pass::default());
    let ids: HashSet<_> = buckets.iter().map(|bucket| bucket.0).collect();
    TimeSeries::of(engine).staged.retain(|id| ids.contains(&id));
    let looks_at_all = engine.for_jobs()?.is_some();
    for bucket in buckets.into_iter().filter(|&it| looks_at_all || backlog(engine).bytes(it) > 0) {
        let folded = backlog(engine)
            .check(bucket, engine.now())
            .and_then(|()| backlog(engine).as_only_folder(bucket, || round(engine, bucket)));
        pass.more |= matches!(folded, Ok(true));
        if is_folded_elsewhere(&folded) {
            pass.met_another_folder = true;
        } else {
            pass.failure = pass.failure.or(bucket_failure(folded)?);
        }
    }
    backlog(engine).retain(|bucket| ids.contains(&bucket.0));
    Ok(pass)
}

/// One round, by the bucket's only folder, whose outcome is reported. True if it left entries behind.
fn round(engine: &Engine, bucket: Id) -> Result<bool> {
    let fold = || -> Result<bool> {
        let (store, expected) = (relaxed(engine), backlog(engine).bytes(bucket));
        // Writers must not count it while it is being read, or they would ask for a second round at once.
        let planned = expected.min(round_bytes(engine));
        backlog(engine).take(bucket, planned);
        let head =
            Head::read(&store, bucket).inspect_err(|_| _ = backlog(engine).add(bucket, planned))?;
        // If the queue ends short of what was announced, the rest never committed.
        let (more, taken) =
            (head.more, if head.more { head.cost } else { head.cost.max(expected) });
        backlog(engine).take(bucket, taken.saturating_sub(planned));
        backlog(engine).add(bucket, planned.saturating_sub(taken));
        head.fold(&store, bucket).inspect_err(|_| _ = backlog(engine).add(bucket, taken))?;
        Ok(more)
    };
    let fold_or_fail = || {
        catch_unwind(AssertUnwindSafe(fold)).unwrap_or_else(|_| {
            Err(EngineError::front_end(io::Error::other("folding panicked")).into())
        })
    };
    let outcome = is_idle(engine, bucket).and_then(|is_idle| match is_idle {
        true => Ok(false),
        false => assignment(bucket).run(engine, fold_or_fail),
    });
    let failure = outcome.as_ref().err();
    if !failure.is_some_and(ends_all_folding) {
        backlog(engine).note(bucket, failure.map(|error| (error.clone(), engine.now())));
        engine.report_job(JOB, bucket.0, failure.map(Error::to_string));
    }
    outcome
}

/// Whether a shared store's queue is empty, and so not worth the two commits of an assignment.
fn is_idle(engine: &Engine, bucket: Id) -> Result<bool> {
    if !engine.is_shared() {
        return Ok(false);
    }
    let expected = backlog(engine).bytes(bucket);
    let mut entries = engine.scope().read()?.scan(&queue::range(bucket.0), Direction::Ascending)?;
    let is_empty = entries.next()?.is_none();
    if is_empty {
        backlog(engine).take(bucket, expected);
    }
    Ok(is_empty)
}

/// The entries that one round takes from a queue: some writes, or one delete.
#[derive(Default)]
struct Head {
    keys: Vec<Vec<u8>>,
    points: Staged,
    deletion: Option<Deletion>,
    cost: usize,
    more: bool,
}

impl Head {
    fn read(store: &Store, bucket: Id) -> Result<Self> {
        let mut entries =
            store.scope.read()?.scan(&queue::range(bucket.0), Direction::Ascending)?;
        let mut head = Self::default();
        while let Some((key, entry)) = entries.next()? {
            let deletion = Deletion::decode(entry)?;
            let is_full = head.cost >= round_bytes(store.scope.engine()) || head.deletion.is_some();
            if is_full || deletion.is_some() && !head.keys.is_empty() {
                return Ok(Self { more: true, ..head });
            }
            if deletion.is_none() {
                head.cost += head.points.push(entry)? + ENTRY_COST_BYTES;
            }
            head.deletion = deletion;
            head.keys.push(key.to_vec());
        }
        Ok(head)
    }

    fn fold(self, store: &Store, bucket: Id) -> Result<()> {
        match &self.deletion {
            _ if self.keys.is_empty() => return Ok(()),
            Some(request) if request.asks_for_upkeep => upkeep::finish(store, bucket, request)?,
            Some(deletion) => removal::apply(store, bucket, deletion)?,
            None => points::apply(store, bucket, &self.points)?,
        }
        let mut rounds = 0;
        in_steps(store, bucket, (), |tx, _, ()| {
            self.keys.iter().try_for_each(|key| tx.delete(key))?;
            rounds = Keys(bucket.0).read_rounds(tx)? + 1;
            tx.put(&Keys(bucket.0).rounds(), encode_number(rounds))?;
            Ok(None)
        })?;
        TimeSeries::of(store.scope.engine()).staged.folded(
            bucket.0,
            rounds,
            self.keys.last().cloned(),
        );
        Ok(())
    }
}

/// Runs `step`, each time in a new transaction and with the place that it last reached, until it
/// returns none or the bucket is gone.
pub(crate) fn in_steps<Place>(
    store: &Store,
    bucket: Id,
    mut place: Place,
    mut step: impl FnMut(&Transaction, &Bucket, &Place) -> Result<Option<Place>>,
) -> Result<()> {
    while let Some(reached) = store.statement(|snapshot| match snapshot.find_bucket(bucket)? {
        Some(bucket) => {
            assignment(bucket.id).check(&snapshot.tx)?;
            snapshot.tx.makes_room();
            let reached = step(&snapshot.tx, &bucket, &place);
            #[cfg(test)]
            LARGEST_STEP_BYTES.set(LARGEST_STEP_BYTES.get().max(snapshot.tx.size_bytes()));
            reached
        }
        None => Ok(None),
    })? {
        place = reached;
    }
    Ok(())
}
