//! A primary's side: the outbox, the sender and the copier, and how they fare.
//!
//! Each call does one bounded piece of work, so that threads can drive it, or a simulation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trefoil_engine::Engine;
use trefoil_engine::replica::Status;
use xxhash_rust::xxh3::xxh3_64;

use crate::archive::Archive;
use crate::copier::Copier;
use crate::outbox::Outbox;
use crate::segment::Head;
use crate::sender::Sender;
use crate::settings::{Settings, Sizes};
use crate::store::Store;
use crate::terms::{Claim, Terms};
use crate::{Error, Result};

const REPORT_EVERY: Duration = Duration::from_secs(60);

pub(crate) struct Archiver {
    archive: Archive,
    /// Whether the database follows this archive, or did until it was promoted. Then it is never made anew.
    is_followed: bool,
    pub(crate) outbox: Outbox,
    /// Absent on a standby, and once another database has the archive. This and `copier` are held during requests.
    sender: Mutex<Option<Sender>>,
    copier: Mutex<Copier>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    head: Option<Head>,
    gaps: u64,
    /// Since when the log has lacked a base to go with it.
    uncovered_since: Option<Instant>,
    sending: Trouble,
    copying: Trouble,
    is_displaced: bool,
}

/// Logs a failure when it begins, now and then while it lasts, and when it ends.
#[derive(Default)]
pub(crate) struct Trouble {
    reported: Option<Instant>,
}

impl Trouble {
    pub(crate) fn note(&mut self, work: &str, failure: Option<&Error>, lag: Duration) {
        match failure {
            Some(error) if self.reported.is_none_or(|it| it.elapsed() >= REPORT_EVERY) => {
                tracing::warn!(%error, lag_seconds = lag.as_secs(), "{work} is failing");
                self.reported = Some(Instant::now());
            }
            None if self.reported.take().is_some() => tracing::info!("{work} works again"),
            _ => {}
        }
    }

    pub(crate) fn is_lasting(&self) -> bool {
        self.reported.is_some()
    }
}

impl Archiver {
    pub(crate) fn new(
        archive: Archive,
        followed: Option<&Archive>,
        spool: Arc<dyn Store>,
        settings: &Settings,
        sizes: Sizes,
    ) -> Self {
        Self {
            is_followed: followed.is_some_and(|followed| followed.place == archive.place),
            archive,
            outbox: Outbox::new(spool, settings.backlog_bytes, sizes.object_bytes),
            sender: Mutex::default(),
            copier: Mutex::new(Copier::new(settings.keep, sizes)),
            health: Mutex::default(),
        }
    }

    /// Begins a term on opening. A place that is new to the file must answer, since it may be misspelt. One that it
    /// has used before may be away.
    pub(crate) fn start(&self, engine: &Engine) -> Result<()> {
        let (mut sender, is_new_place) = self.next_term(engine, false)?;
        let failure = match sender.attach(&self.archive) {
            Err(error) if is_new_place || matches!(error, Error::Taken { .. }) => {
                // What waits is kept for the archive that the file had, unless it had none or has lost it.
                if !is_new_place || engine.lineage()?.note.is_empty() {
                    self.outbox.abandon();
                }
                return Err(error);
            }
            attached => attached.err(),
        };
        self.health.lock().sending.note("archiving", failure.as_ref(), Duration::ZERO);
        self.begin_term(engine, sender)?;
        if failure.is_none() {
            self.claim(engine);
        }
        Ok(())
    }

    /// Begins a term on a standby that has just been promoted.
    pub(crate) fn take_over(&self, engine: &Engine) -> Result<()> {
        let (sender, _) = self.next_term(engine, true)?;
        self.begin_term(engine, sender)?;
        self.claim(engine);
        Ok(())
    }

    fn next_term(&self, engine: &Engine, displaces_primary: bool) -> Result<(Sender, bool)> {
        let (lineage, last_commit) = (engine.lineage()?, engine.position()?.sequence);
        let (mut terms, place) = (Terms::of(&lineage), xxh3_64(self.archive.place.as_bytes()));
        let is_new_place = std::mem::replace(&mut terms.place, place) != place && !self.is_followed;
        terms.begin(engine.random_number()?, lineage.note_ends.unwrap_or(last_commit));
        self.outbox.take_stock(&terms, last_commit);
        // The log may still hold what it applied as a standby.
        self.outbox.forget_through(lineage.origin.map_or(0, |origin| origin.sequence));
        Ok((Sender::new(Claim { lineage, terms, displaces_primary }, is_new_place), is_new_place))
    }

    fn begin_term(&self, engine: &Engine, sender: Sender) -> Result<()> {
        engine.set_note(sender.note())?;
        self.outbox.set_term(sender.term());
        *self.sender.lock() = Some(sender);
        Ok(())
    }

    /// Shuts out other writers, and takes the snapshot for a first base, before anybody writes. A failure is logged,
    /// and the threads try again.
    fn claim(&self, engine: &Engine) {
        let is_claimed = || self.health.lock().head.is_some();
        while !is_claimed() && self.send(Some(engine)).unwrap_or(false) {}
        let _ = self.copy(engine);
    }

    /// Sends one segment. Returns false if nothing waits.
    pub(crate) fn send(&self, engine: Option<&Engine>) -> Result<bool> {
        let mut slot = self.sender.lock();
        let Some(sender) = &mut *slot else { return Ok(false) };
        let outcome = sender.send(&self.archive, &self.outbox);
        let lag = self.status().lag;
        let mut health = self.health.lock();
        if let Err(error @ Error::Taken { .. }) = &outcome {
            // Its commits would be acknowledged, and in no archive.
            tracing::error!(%error, "the database is now read-only");
            engine.inspect(|engine| engine.supersede(error.clone().into()));
            (*slot, health.head, health.is_displaced) = (None, None, true);
            self.outbox.abandon();
            return outcome;
        }
        health.sending.note("archiving", outcome.as_ref().err(), lag);
        health.gaps = sender.gaps;
        if let Some(head) = sender.head() {
            if health.head.is_some_and(|known| known.header.stretch != head.header.stretch) {
                health.uncovered_since.get_or_insert_with(Instant::now);
            }
            health.head = Some(head);
        }
        outcome
    }

    /// Works on a base copy, or trims. Returns false if there is nothing to do for now.
    pub(crate) fn copy(&self, engine: &Engine) -> Result<bool> {
        let mut copier = self.copier.lock();
        let Some(head) = self.health.lock().head else {
            copier.abandon();
            return Ok(false);
        };
        let outcome = copier.step(&self.archive, engine, &head);
        let lag = self.status().lag;
        let mut health = self.health.lock();
        health.copying.note("copying to the archive", outcome.as_ref().err(), lag);
        if health.head.is_some_and(|head| copier.covers(&head)) {
            health.uncovered_since = None;
        } else if copier.is_uploading() {
            health.uncovered_since.get_or_insert_with(Instant::now);
        }
        outcome
    }

    /// Sends all that waits, with the base that it needs if there is none. Without `engine` it makes no base.
    pub(crate) fn drain(&self, engine: Option<&Engine>) -> Result<()> {
        // Other threads may go on committing until the database has closed.
        let last = self.outbox.last();
        if engine.is_some() {
            self.copier.lock().review_soon();
        }
        let drain = || loop {
            let mut has_worked = self.send(engine)?;
            if let Some(engine) = engine.filter(|_| self.confirmed().is_none()) {
                has_worked |= self.copy(engine)?;
            }
            if !has_worked || last.is_some() && self.confirmed() >= last {
                return Ok(());
            }
        };
        let outcome = drain();
        self.copier.lock().abandon();
        outcome
    }

    /// The last commit that is known to be restorable.
    pub(crate) fn confirmed(&self) -> Option<u64> {
        let head = self.health.lock().head?;
        self.copier.lock().covers(&head).then_some(head.header.last.sequence)
    }

    pub(crate) fn status(&self) -> Status {
        let (unsent_bytes, waited) = self.outbox.backlog().unwrap_or_default();
        let health = self.health.lock();
        Status {
            lag: waited.max(health.uncovered_since.map_or(Duration::ZERO, |since| since.elapsed())),
            unsent_bytes,
            is_failing: health.is_displaced
                || health.sending.is_lasting()
                || health.copying.is_lasting(),
            gaps: health.gaps,
        }
    }
}
