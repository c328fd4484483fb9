//! Decides when a base copy is due, and uploads it a part at a time, while the log goes on being sent.
//!
//! One is needed wherever a stretch begins. After that one is made when the log since has grown as large as the last,
//! so that bases take no more room than the log, and a restore replays no more than it loads. One is also made a few
//! times in each period that is kept, since the log can be trimmed only up to a base.
//!
//! A base reads and compresses the whole database, which a flood of writes would feel. So amid one it waits until the
//! log is much larger than the database. A load of new data never gets there, as the database grows with the log.

use std::time::Duration;

use bytes::Bytes;
use trefoil_engine::replica::View;
use trefoil_engine::{Engine, Timestamp};

use crate::archive::Archive;
use crate::base::{Base, Name, Part};
use crate::object::Payload;
use crate::segment::Head;
use crate::settings::Sizes;
use crate::trim::{Step, Trimmer};
use crate::{Error, Result};

const BASES_PER_PERIOD: u32 = 4;
/// A log that has grown faster than this since the last base is a flood.
const FLOOD_BYTES_PER_SECOND: u64 = 1 << 20;
const FLOOD_LOG_PER_FILE: u64 = 2;
/// Somebody may empty the archive, and segments could be added to it all the same.
const REVIEW_EVERY: Duration = Duration::from_mins(1);
const REVIEW_WHILE_IDLE_EVERY: Duration = Duration::from_hours(1);

pub(crate) struct Copier {
    keep: Duration,
    sizes: Sizes,
    /// The newest base, as of the last review.
    newest: Option<Base>,
    /// When the bases were last listed, and where the log ended then.
    reviewed: Option<(Timestamp, Head)>,
    is_trimmed: bool,
    trimmer: Trimmer,
    upload: Option<Upload>,
}

struct Upload {
    base: Base,
    /// Let go once it has been read.
    view: Option<View>,
    /// A part that has been read and has not arrived.
    unsent: Option<(Bytes, Part)>,
}

fn stretch_of(head: &Head) -> (u64, u64) {
    (head.header.archive, head.header.stretch)
}

fn is_in_stretch(base: &Base, head: &Head) -> bool {
    (base.archive, base.stretch) == stretch_of(head)
}

impl Copier {
    pub(crate) fn new(keep: Duration, sizes: Sizes) -> Self {
        let trimmer = Trimmer::default();
        Self { keep, sizes, newest: None, reviewed: None, is_trimmed: true, trimmer, upload: None }
    }

    /// Whether it is known that the commits through `head` can be restored.
    pub(crate) fn covers(&self, head: &Head) -> bool {
        self.newest.as_ref().is_some_and(|base| is_in_stretch(base, head))
    }

    pub(crate) fn is_uploading(&self) -> bool {
        self.upload.is_some()
    }

    /// Takes nothing to be restorable until the next step has looked.
    pub(crate) fn review_soon(&mut self) {
        (self.newest, self.reviewed) = (None, None);
    }

    pub(crate) fn abandon(&mut self) {
        self.upload = None;
    }

    /// Does a bounded share of the work. Returns false if there is none, or it has to wait for the log.
    pub(crate) fn step(&mut self, archive: &Archive, engine: &Engine, head: &Head) -> Result<bool> {
        self.upload.take_if(|upload| !is_in_stretch(&upload.base, head));
        if self.upload.is_some() {
            return self.upload_some(archive, head);
        }
        let now = engine.now();
        let is_fresh = |(time, then): (Timestamp, Head)| {
            let is_idle = then.header.number == head.header.number;
            let period = if is_idle { REVIEW_WHILE_IDLE_EVERY } else { REVIEW_EVERY };
            stretch_of(&then) == stretch_of(head)
                && time <= now
                && now.since(time) < period.min(self.keep)
        };
        if !self.reviewed.is_some_and(is_fresh) {
            restore_identity(archive, head)?;
            self.newest = newest_base(archive, head)?;
            (self.reviewed, self.is_trimmed) = (Some((now, *head)), false);
        }
        if self.is_due(engine, head, now) {
            self.upload = Some(Upload::begin(engine, head)?);
        } else if !self.is_trimmed {
            let (id, now) = (head.header.archive, engine.confirmed_time());
            match self.trimmer.step(archive, id, now, self.keep)? {
                Step::Finished => self.is_trimmed = true,
                Step::Unfinished => {}
                Step::FoundDamaged(name) => _ = self.newest.take_if(|base| base.name == name),
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn is_due(&self, engine: &Engine, head: &Head, now: Timestamp) -> bool {
        let Some(base) = self.newest.as_ref().filter(|_| self.covers(head)) else { return true };
        let log_bytes = head.log_bytes.saturating_sub(base.log_bytes);
        let age = now.since(base.time());
        let is_log_long = || {
            log_bytes >= base.bytes().max(self.sizes.least_log_bytes)
                && (log_bytes / FLOOD_BYTES_PER_SECOND <= age.as_secs()
                    || log_bytes / FLOOD_LOG_PER_FILE >= engine.statistics().file_bytes)
        };
        head.header.last.sequence > base.position.sequence
            && (age >= self.keep / BASES_PER_PERIOD || is_log_long())
    }

    fn upload_some(&mut self, archive: &Archive, head: &Head) -> Result<bool> {
        let Some(mut upload) = self.upload.take() else { return Ok(false) };
        // A snapshot that has failed once is of no more use.
        upload.read_part(self.sizes.object_bytes)?;
        let upload = self.upload.insert(upload);
        // Its names are its own, so one that is taken is an earlier attempt that did arrive.
        if let Some((object, _)) = &upload.unsent {
            archive.create(&upload.base.name.part(upload.base.parts.len()), object.clone())?;
            upload.base.parts.extend(upload.unsent.take().map(|(_, part)| part));
        } else if head.header.last.sequence >= upload.base.position.sequence {
            archive.create(
                &upload.base.name.description(),
                Payload::default().seal(&upload.base, false).0,
            )?;
            tracing::info!(bytes = upload.base.bytes(), "the archive has a new base copy");
            (self.newest, self.is_trimmed) = (self.upload.take().map(|it| it.base), false);
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

fn restore_identity(archive: &Archive, head: &Head) -> Result<()> {
    match archive.id() {
        Err(error @ Error::Missing { .. }) => {
            tracing::error!(%error, "the archive seems to have been emptied");
            archive.found(head.header.archive).map(drop)
        }
        // A restore can do without it, and `check` names it.
        Err(error) if error.is_damage() => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// One that cannot be read counts as none, so that a new one is made.
fn newest_base(archive: &Archive, head: &Head) -> Result<Option<Base>> {
    let Some(name) = archive.base_names()?.pop() else { return Ok(None) };
    match archive.base(name, Some(head.header.archive)) {
        Err(error) if error.is_damage() => {
            tracing::error!(%error, "a new base copy is needed");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

impl Upload {
    fn begin(engine: &Engine, head: &Head) -> Result<Self> {
        let view = engine.view()?;
        let base = Base {
            archive: head.header.archive,
            name: Name { segment: head.header.number, id: engine.random_number()? },
            link: head.checksum,
            stretch: head.header.stretch,
            log_bytes: head.log_bytes,
            position: view.position,
            // Read after the snapshot, so that no commit in it is later.
            time: engine.now().micros(),
            parts: Vec::new(),
        };
        Ok(Self { base, view: Some(view), unsent: None })
    }

    fn read_part(&mut self, object_bytes: usize) -> Result<()> {
        let Some(view) = self.view.as_mut().filter(|_| self.unsent.is_none()) else {
            return Ok(());
        };
        let (mut payload, mut last_key) = (Payload::default(), Vec::new());
        while payload.len() < object_bytes {
            let Some((key, value)) = view.next_entry()? else {
                self.view = None;
                break;
            };
            payload.push(key);
            payload.push(value);
            key.clone_into(&mut last_key);
        }
        if payload.len() > 0 {
            let (object, checksum) = payload.seal(&(), true);
            let part = Part { checksum, bytes: object.len() as u64, last_key: last_key.into() };
            self.unsent = Some((object, part));
        }
        Ok(())
    }
}
