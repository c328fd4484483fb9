//! What the database does in one life, and the ledger of what it has acknowledged.
//!
//! Each writer numbers its commits. Commit `n` stores `n` in all three models twice: as an *event*,
//! which a later commit deletes, and as a *visit*, which expires. So the last commit to survive
//! decides exactly what every model must hold.

use std::ops::RangeInclusive;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use trefoil_engine::testing::{self, SimulatedDisk, Step, open_on};
use trefoil_engine::{Durability, Engine, Error, ManualClock, Options, Timestamp};
use trefoil_session::Session;
use trefoil_session::series::model::{BucketSettings, Predicate, TimeRange, time::HOUR};

use super::{Mode, audit};
use crate::statements::{KEYSPACE, Result, cql, mongo, write_points};

pub(super) const WRITERS: usize = 2;
pub(super) const VISIT_LIFETIME: Duration = Duration::from_hours(1);
/// How far the clock moves with each commit. No visit is ever exactly at its deadline.
const TICK: Duration = Duration::from_mins(13);
/// Each time this many commits have been made, as many old events are deleted.
const GENERATION: i64 = 4;

#[derive(Clone, Default)]
pub(super) struct Ledger {
    pub(super) activity: &'static str,
    pub(super) has_schema: bool,
    /// Whether the file has yet to open in the present format.
    pub(super) is_of_format_1: bool,
    /// Whether the indexes on `size` are there; `None` while that is changing.
    pub(super) is_indexed: Option<bool>,
    pub(super) writers: [Writer; WRITERS],
    pub(super) elapsed: Duration,
}

#[derive(Clone, Default)]
pub(super) struct Writer {
    /// The time of each commit that may have been made.
    pub(super) times: Vec<Timestamp>,
    /// The last commit that must be there.
    pub(super) acknowledged: i64,
    synced: i64,
}

impl Ledger {
    pub(super) fn without_relaxed_commits(&self) -> Self {
        let writers = self.writers.clone().map(|it| Writer { acknowledged: it.synced, ..it });
        Self { writers, ..self.clone() }
    }
}

/// The events that commit `number` leaves.
pub(super) fn events_after(number: i64) -> RangeInclusive<i64> {
    ((number / GENERATION - 1) * GENERATION).max(0) + 1..=number
}

/// Some are larger than a page, and are compressed.
pub(super) fn payload(number: i64) -> String {
    format!("{number:08}").repeat([5, 40, 5, 300, 5, 5, 1100][number as usize % 7])
}

/// The memory is the least allowed, so that a few commits fill the overlay.
pub(super) fn options(ledger: &Ledger) -> (Options, ManualClock) {
    let clock = ManualClock::new(Timestamp::from_millis(1_700_000_000_000).plus(ledger.elapsed));
    let options = Options::new().memory_budget(0).clock(clock.clone()).background_jobs(false);
    (trefoil_session::with_front_ends(options), clock)
}

pub(super) fn open(disk: &SimulatedDisk, ledger: &Ledger) -> Result<(Engine, ManualClock)> {
    let (options, clock) = options(ledger);
    Ok((open_on(disk, options)?, clock))
}

pub(super) struct Life<'a> {
    session: Session,
    clock: ManualClock,
    ledger: &'a Mutex<Ledger>,
}

impl<'a> Life<'a> {
    /// Once the disk `has_failed`, anything may be refused, and the work goes on regardless.
    pub(super) fn run(
        &self,
        mode: Mode,
        random: &mut Rng,
        has_failed: &(dyn Fn() -> bool + Sync),
    ) -> Result<()> {
        let excuse =
            |outcome: Result<()>| outcome.or_else(|it| if has_failed() { Ok(()) } else { Err(it) });
        let (excuse, steps) = (&excuse, random.usize(..40));
        if mode == Mode::Stepped {
            let writers = random.usize(1..=WRITERS);
            for _ in 0..steps * writers {
                excuse(self.step(random.usize(..writers), random))?;
                self.step_in_background(random)?;
            }
            return excuse(self.close());
        }
        thread::scope(|scope| {
            let work = |(writer, mut random): (usize, Rng)| {
                scope.spawn(move || {
                    (0..steps).try_for_each(|_| excuse(self.step(writer, &mut random)))
                })
            };
            let writers = (0..random.usize(1..=WRITERS)).map(|writer| (writer, random.fork()));
            let threads: Vec<_> = writers.map(work).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        excuse(self.close())
    }

    pub(super) fn engine(&self) -> &Engine {
        self.session.scope().engine()
    }

    pub(super) fn close(&self) -> Result<()> {
        self.doing("closing", || Ok(self.engine().close()?))
    }

    /// As a rule it does nothing, so that commits also land between the freezing of an overlay and its flush.
    pub(super) fn step_in_background(&self, random: &mut Rng) -> Result<()> {
        let (activity, step) = match random.u8(..16) {
            0..5 => ("checkpoint", Step::Checkpoint),
            5 | 6 => ("merge", Step::Merge),
            7 => ("merge", Step::MergeWhileIdle),
            8 => ("commit", Step::SyncLog),
            _ => return Ok(()),
        };
        self.doing(activity, || {
            testing::step(self.engine(), step);
            Ok(())
        })
    }

    /// What recovery has shown once must stay from then on.
    pub(super) fn open(disk: &SimulatedDisk, ledger: &'a Mutex<Ledger>) -> Result<Self> {
        Self::open_with(ledger, |before| open(disk, before))
    }

    pub(super) fn open_with(
        ledger: &'a Mutex<Ledger>,
        open: impl FnOnce(&Ledger) -> Result<(Engine, ManualClock)>,
    ) -> Result<Self> {
        let mut before = ledger.lock().clone();
        before.activity = if before.is_of_format_1 { "migration" } else { "recovery" };
        *ledger.lock() = before.clone();
        let (engine, clock) = open(&before)?;
        ledger.lock().is_of_format_1 = false;
        let session = Session::new(&engine);
        let found = audit::last_commits(&session)?;
        let mut known = ledger.lock();
        (known.activity, known.has_schema) = ("commit", known.has_schema || found.is_some());
        for (writer, last) in known.writers.iter_mut().zip(found.unwrap_or_default()) {
            writer.times.truncate(last as usize);
            (writer.acknowledged, writer.synced) =
                (writer.acknowledged.max(last), writer.synced.max(last));
        }
        Ok(Self { session, clock, ledger })
    }

    pub(super) fn create_schema(&self) -> Result<()> {
        if self.ledger.lock().has_schema {
            return Ok(());
        }
        self.session.atomically(|session| {
            let indexes = "db.events.createIndex({writer: 1, number: 1}, {unique: true})
                db.events.createIndex({tags: 1})
                db.visits.createIndex({at: 1}, {expireAfterSeconds: 3600})";
            mongo(session, indexes)?;
            let (store, owner) = (session.series(), session.organization()?);
            store.ensure_bucket(&owner, "events")?;
            let for_an_hour = BucketSettings { retention: Some(HOUR), ..BucketSettings::default() };
            store.create_bucket(&owner, "visits", for_an_hour)?;
            // With this many series, the points of `events` go by way of pages.
            let fleet = (0..64).map(|device| format!("fleet,device={device} on=true 0\n"));
            write_points(session, "events", &fleet.collect::<String>())?;
            cql(session, KEYSPACE)?;
            let tables =
                "CREATE TABLE ks.events (writer int, number bigint, size int, tags set<bigint>,
                    payload text, PRIMARY KEY (writer, number)) WITH gc_grace_seconds = 3600;
                CREATE INDEX ON ks.events (tags);
                CREATE TABLE ks.visits (writer int, number bigint, PRIMARY KEY (writer, number))
                    WITH gc_grace_seconds = 0";
            cql(session, tables)
        })?;
        self.ledger.lock().has_schema = true;
        Ok(())
    }

    pub(super) fn step(&self, writer: usize, random: &mut Rng) -> Result<()> {
        match (writer, random.u8(..16)) {
            (0, 0 | 1) => self.doing("folding", || Ok(self.session.series().fold()?)),
            (0, 2 | 3) => self.doing("expiry", || Ok(self.session.scope().engine().settle()?)),
            (0, 4 | 5) => self.doing("index build", || self.build_or_drop_indexes()),
            (0, 6) => self.doing("compaction", || Ok(self.session.scope().compact()?)),
            (_, 6..=9) => self.commit(writer, Durability::Relaxed),
            _ => self.commit(writer, Durability::Synced),
        }
    }

    pub(super) fn doing(
        &self,
        activity: &'static str,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.ledger.lock().activity = activity;
        let outcome = work();
        self.ledger.lock().activity = "commit";
        outcome
    }

    fn build_or_drop_indexes(&self) -> Result<()> {
        let was_indexed = self.ledger.lock().is_indexed.take();
        if was_indexed != Some(true) {
            mongo(&self.session, "db.events.createIndex({size: 1})")?;
            cql(&self.session, "CREATE INDEX IF NOT EXISTS by_size ON ks.events (size)")?;
            // A build that a crash cut short is finished in the background.
            self.session.scope().engine().settle()?;
        } else {
            mongo(&self.session, "db.events.dropIndex({size: 1})")?;
            cql(&self.session, "DROP INDEX ks.by_size")?;
        }
        // Only a synced commit makes sure of what background work has done.
        self.commit(0, Durability::Synced)?;
        self.ledger.lock().is_indexed = Some(was_indexed != Some(true));
        Ok(())
    }

    fn commit(&self, writer: usize, durability: Durability) -> Result<()> {
        let (earlier, known) = {
            let mut ledger = self.ledger.lock();
            ledger.elapsed += TICK;
            self.clock.advance(TICK);
            (ledger.writers[writer].times.len(), ledger.writers[writer].acknowledged)
        };
        let number = known + 1;
        let session = self.session.within(self.session.scope().with_durability(durability));
        let outcome = session.atomically(|session| {
            let now = session.scope().read()?.now();
            let mut ledger = self.ledger.lock();
            ledger.writers[writer].times.truncate(earlier);
            ledger.writers[writer].times.push(now);
            drop(ledger);
            record(session, writer, number, now)
        });
        let own = &mut self.ledger.lock().writers[writer];
        match &outcome {
            Ok(()) if durability == Durability::Synced => {
                (own.acknowledged, own.synced) = (number, number)
            }
            Ok(()) => own.acknowledged = number,
            Err(failure) if matches!(failure.downcast_ref(), Some(Error::CommitUnknown { .. })) => {
            }
            // Any other error promises that nothing was committed.
            Err(_) => own.times.truncate(earlier),
        }
        outcome
    }
}

fn record(session: &Session, writer: usize, number: i64, now: Timestamp) -> Result<()> {
    let (payload, oldest) = (payload(number), *events_after(number).start());
    let (size, tags, at) = (payload.len(), format!("{number}, -1"), now.millis());
    // An id of the model's own making would be random.
    let own = format!("_id: '{writer}-{number}', writer: {writer}, number: {number}");
    mongo(
        session,
        &format!(
            "db.events.insertOne({{{own}, size: {size}, tags: [{tags}], payload: '{payload}'}})
             db.visits.insertOne({{{own}, at: new Date({at})}})"
        ),
    )?;
    cql(
        session,
        &format!(
            "INSERT INTO ks.events (writer, number, size, tags, payload)
                VALUES ({writer}, {number}, {size}, {{{tags}}}, '{payload}');
             INSERT INTO ks.visits (writer, number) VALUES ({writer}, {number}) USING TTL 3600"
        ),
    )?;
    let point = format!("m,writer={writer} number={number}i");
    write_points(session, "events", &format!("{point} {number}"))?;
    write_points(session, "visits", &format!("{point} {}", now.nanos()))?;
    if number % GENERATION == 0 {
        mongo(
            session,
            &format!("db.events.deleteMany({{writer: {writer}, number: {{$lt: {oldest}}}}})"),
        )?;
        cql(
            session,
            &format!("DELETE FROM ks.events WHERE writer = {writer} AND number < {oldest}"),
        )?;
        let of_writer = Predicate::tag("writer", writer.to_string());
        session.series().delete(
            &session.bucket("events")?,
            TimeRange::new(0, oldest),
            &of_writer,
        )?;
    }
    Ok(())
}
