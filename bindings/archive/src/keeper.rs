//! Keeps the commits of an opening that has no archive, for a file that usually has one.
//!
//! Every opening commits, if only the time. Were those commits lost to the archive, it would have a gap and need a
//! whole new base. So they go to the spool, as they do while the archive is away, in a [term](crate::terms) of their own.
//!
//! The spool's folder is what says that a file has an archive. If the archive does not come back soon, the keeper
//! removes the folder, and the file is then like any other.

use std::path::Path;
use std::sync::Arc;

use trefoil_engine::replica::{Group, Replicator, Role, Status};
use trefoil_engine::{Engine, Options, Result, location};

use crate::outbox::Outbox;
use crate::settings::Sizes;
use crate::store::{Folder, Store};
use crate::terms::{MOST_TERMS, Terms};

/// Each opening is a term, and the archive's last term must not be forgotten over theirs.
const MOST_OPENINGS: usize = MOST_TERMS / 2;

/// Has an opening of `path` without an archive keep its commits for the file's archive, if it has one.
pub fn keeping_commits(path: &Path, options: Options) -> Options {
    if options.is_read_only() || location::is_url(path) {
        return options;
    }
    let spool = Folder::spool_of(path);
    if !spool.is_there() {
        return options;
    }
    options.replicator(Arc::new(Keeper::new(Arc::new(spool), Sizes::default())))
}

pub(crate) struct Keeper {
    outbox: Outbox,
    limit_bytes: u64,
}

impl Keeper {
    pub(crate) fn new(spool: Arc<dyn Store>, sizes: Sizes) -> Self {
        // Beyond this, a base copy would be due anyway.
        let limit_bytes = sizes.least_log_bytes;
        Self { outbox: Outbox::new(spool, limit_bytes, sizes.object_bytes), limit_bytes }
    }

    fn begin_term(&self, engine: &Engine) -> Result<()> {
        let (lineage, last_commit) = (engine.lineage()?, engine.position()?.sequence);
        let mut terms = Terms::of(&lineage);
        self.outbox.take_stock(&terms, last_commit);
        let (oldest, bytes) = self.outbox.spooled();
        let openings = oldest.map_or(0, |sequence| 1 + terms.count_after(sequence));
        if engine.is_standby() || lineage.note.is_empty() {
            self.outbox.abandon();
        } else if bytes > self.limit_bytes {
            // That is the backlog of an archive that is away, and still worth sending.
            self.outbox.shut_keeping_files();
        } else if openings >= MOST_OPENINGS || self.outbox.is_dropping() {
            self.give_up();
        } else {
            terms.begin(engine.random_number()?, lineage.note_ends.unwrap_or(last_commit));
            engine.set_note(terms.encode())?;
            self.outbox.set_term(terms.current());
        }
        Ok(())
    }

    fn give_up(&self) {
        tracing::warn!(
            "the file has been used too much without its archive, which will start again from a new base copy"
        );
        self.outbox.abandon();
    }
}

impl Replicator for Keeper {
    fn receive(&self, groups: Vec<Group>) {
        self.outbox.receive(groups);
    }

    fn release_through(&self, sequence: u64) {
        self.outbox.spool_through(sequence);
        if self.outbox.is_dropping() && self.outbox.has_term() {
            self.give_up();
        }
    }

    /// No failure keeps the database from opening, since nobody has asked for the archive.
    fn start(&self, engine: &Engine) -> Result<()> {
        if let Err(error) = self.begin_term(engine) {
            tracing::warn!(%error, "commits are not kept for the file's archive, which will have a gap");
            self.outbox.shut_keeping_files();
        }
        Ok(())
    }

    fn promote(&self, engine: &Engine) -> Result<Option<trefoil_engine::Error>> {
        engine.fork(Role::Promoted).map(|()| None)
    }

    fn stop(&self, _: &Engine) {}

    fn finish(&self) -> Result<()> {
        Ok(())
    }

    fn status(&self, _: &Engine) -> Option<Status> {
        None
    }
}
