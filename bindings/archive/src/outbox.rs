//! The commits that are synced and not yet in the archive.
//!
//! They wait in memory for as long as the log has them too, since after a crash recovery hands them over again. Those
//! that are still here when a checkpoint lets go of them move to the *spool*, a folder beside the database. So while
//! the archive keeps up, next to nothing is written twice.
//!
//! A full spool takes no more. The last group always stays, and by it the sender learns of the gap.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trefoil_engine::replica::Group;

use crate::object::Object;
use crate::segment;
use crate::store::Store;
use crate::terms::Terms;

const FOLDER: &str = "commits";
/// Recovery spools commits before anybody knows which term they are from.
const UNKNOWN_TERM: u64 = 0;

pub(crate) struct Outbox {
    spool: Arc<dyn Store>,
    limit_bytes: u64,
    object_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A standby has nothing of its own to send.
    is_shut: bool,
    term: u64,
    /// Oldest first, and older than those in memory.
    files: VecDeque<File>,
    file_bytes: u64,
    groups: VecDeque<(Group, Instant)>,
    group_bytes: usize,
    /// Nothing up to this commit is wanted any more.
    forgotten: u64,
    is_dropping: bool,
}

/// The reasons to wake the sender.
#[derive(Default)]
pub(crate) struct Arrival {
    pub(crate) is_first: bool,
    pub(crate) fills_segment: bool,
}

#[derive(Clone)]
struct File {
    last: u64,
    term: u64,
    bytes: u64,
    waiting_since: Instant,
}

impl File {
    fn name(&self) -> String {
        format!("{FOLDER}/{:020}-{:016x}", self.last, self.term)
    }

    fn listed(name: &str, bytes: u64) -> Option<Self> {
        let (last, term) = name.rsplit('/').next()?.split_once('-')?;
        let (last, term) = (last.parse().ok()?, u64::from_str_radix(term, 16).ok()?);
        Some(Self { last, term, bytes, waiting_since: Instant::now() })
    }
}

impl State {
    /// Returns the files that it had.
    fn shut(&mut self) -> VecDeque<File> {
        std::mem::replace(self, Self { is_shut: true, ..Self::default() }).files
    }

    fn drop_groups_through(&mut self, sequence: u64) {
        while let Some((group, _)) = self.groups.pop_front_if(|it| it.0.sequence <= sequence) {
            self.group_bytes -= group.encoded.len();
        }
    }

    fn last(&self) -> Option<u64> {
        self.groups.back().map(|it| it.0.sequence).or(self.files.back().map(|file| file.last))
    }
}

/// The first of `groups` that follow each other and fill one object.
fn first_run<'a>(groups: impl Iterator<Item = &'a Group>, object_bytes: usize) -> Vec<Group> {
    let (mut run, mut bytes) = (Vec::<Group>::new(), 0);
    for group in groups {
        if bytes >= object_bytes || run.last().is_some_and(|last| last.sequence != group.previous) {
            break;
        }
        bytes += group.encoded.len();
        run.push(group.clone());
    }
    run
}

impl Outbox {
    pub(crate) fn new(spool: Arc<dyn Store>, limit_bytes: u64, object_bytes: usize) -> Self {
        Self { spool, limit_bytes, object_bytes, state: Mutex::default() }
    }

    pub(crate) fn receive(&self, groups: Vec<Group>) -> Arrival {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if state.is_shut {
            return Arrival::default();
        }
        let (is_first, had_room) = (state.groups.is_empty(), state.group_bytes < self.object_bytes);
        for group in groups {
            if group.sequence > state.forgotten {
                state.group_bytes += group.encoded.len();
                state.groups.push_back((group, now));
            }
        }
        Arrival { is_first, fills_segment: had_room && state.group_bytes >= self.object_bytes }
    }

    /// Whether a segment's worth is waiting.
    pub(crate) fn is_full(&self) -> bool {
        let state = self.state.lock();
        !state.files.is_empty() || state.group_bytes >= self.object_bytes
    }

    /// Takes in what earlier openings have left in the spool, as far as it is from this file, which has the commits
    /// through `last_commit`.
    pub(crate) fn take_stock(&self, terms: &Terms, last_commit: u64) {
        let listed = self.spool.list(FOLDER, "", usize::MAX).unwrap_or_else(|cause| {
            if cause.kind() != io::ErrorKind::NotFound {
                tracing::warn!(%cause, "the commits that wait for the archive cannot be read");
            }
            Vec::new()
        });
        let (own, foreign): (VecDeque<_>, _) = listed
            .iter()
            .filter_map(|(name, bytes)| File::listed(name, *bytes))
            .partition(|file| {
                file.last <= last_commit
                    && (file.term == UNKNOWN_TERM || terms.include(file.term, file.last))
            });
        self.delete(foreign);
        let mut state = self.state.lock();
        state.drop_groups_through(own.back().map_or(0, |file| file.last));
        (state.file_bytes, state.files) = (own.iter().map(|file| file.bytes).sum(), own);
    }

    /// Called once the file has stored the term.
    pub(crate) fn set_term(&self, term: u64) {
        self.state.lock().term = term;
        // It tells later openings that the file has an archive. A failure shows when something is spooled.
        let _ = self.spool.prepare();
    }

    pub(crate) fn has_term(&self) -> bool {
        self.state.lock().term != UNKNOWN_TERM
    }

    /// The last commit in the spool's oldest file, and the size of all its files.
    pub(crate) fn spooled(&self) -> (Option<u64>, u64) {
        let state = self.state.lock();
        (state.files.front().map(|file| file.last), state.file_bytes)
    }

    /// Whether the spool has refused the last commits.
    pub(crate) fn is_dropping(&self) -> bool {
        self.state.lock().is_dropping
    }

    pub(crate) fn open(&self) {
        self.state.lock().is_shut = false;
    }

    /// Throws away what it holds, and takes nothing until it is opened.
    pub(crate) fn abandon(&self) {
        let files = self.state.lock().shut();
        self.delete(files);
        self.spool.remove_if_empty();
    }

    /// Takes nothing until it is opened, and leaves the spool to a later opening.
    pub(crate) fn shut_keeping_files(&self) {
        self.state.lock().shut();
    }

    /// Moves the groups through `sequence` from memory to the spool.
    pub(crate) fn spool_through(&self, sequence: u64) {
        loop {
            let state = self.state.lock();
            let due = state.groups.iter().map(|it| &it.0).take_while(|it| it.sequence <= sequence);
            let run = first_run(due, self.object_bytes);
            let (Some(last), Some(&(_, waiting_since))) = (run.last(), state.groups.front()) else {
                return;
            };
            let (term, held_bytes) = (state.term, state.file_bytes);
            drop(state);
            let (object, _) = segment::payload_of(&run).seal(&(), false);
            let file =
                File { last: last.sequence, term, bytes: object.len() as u64, waiting_since };
            let stored = if held_bytes + file.bytes > self.limit_bytes {
                Err(io::Error::other("it has reached its limit"))
            } else {
                self.spool.prepare().and_then(|()| self.spool.create(&file.name(), object))
            };
            let mut state = self.state.lock();
            if let Err(cause) = stored {
                if !std::mem::replace(&mut state.is_dropping, true) {
                    tracing::error!(%cause, "the backlog takes no more commits, so the archive will have a gap");
                }
                let kept = state.last().unwrap_or(0);
                return state.drop_groups_through(sequence.min(kept.saturating_sub(1)));
            }
            state.is_dropping = false;
            state.drop_groups_through(file.last);
            if state.is_shut || file.last <= state.forgotten {
                drop(state);
                self.delete([file]);
            } else {
                state.file_bytes += file.bytes;
                state.files.push_back(file);
            }
        }
    }

    /// The oldest groups, as many as make a segment. They stay until they are forgotten.
    pub(crate) fn peek(&self) -> Vec<Group> {
        loop {
            let state = self.state.lock();
            let Some(file) = state.files.front().cloned() else {
                return first_run(state.groups.iter().map(|it| &it.0), self.object_bytes);
            };
            let forgotten = state.forgotten;
            drop(state);
            let object = self.spool.get(&file.name()).ok().flatten().map(Object::<()>::open);
            let groups = object.and_then(|it| it.and_then(|it| segment::groups_of(&it)).ok());
            let wanted = groups.iter().flatten().filter(|group| group.sequence > forgotten);
            let run = first_run(wanted, usize::MAX);
            if !run.is_empty() {
                return run;
            }
            tracing::error!(
                file = file.name(),
                "commits that waited for the archive cannot be read"
            );
            self.forget_through(file.last);
        }
    }

    pub(crate) fn forget_through(&self, sequence: u64) {
        let mut state = self.state.lock();
        state.forgotten = state.forgotten.max(sequence);
        state.drop_groups_through(sequence);
        let files = Vec::from_iter(std::iter::from_fn(|| {
            state.files.pop_front_if(|it| it.last <= sequence)
        }));
        state.file_bytes -= files.iter().map(|file| file.bytes).sum::<u64>();
        drop(state);
        self.delete(files);
    }

    /// After a gap, nothing before the next base can be restored, so only the latest is worth sending.
    pub(crate) fn forget_all_but_latest(&self) {
        self.forget_through(self.last().unwrap_or(0).saturating_sub(1));
    }

    /// The last commit that waits.
    pub(crate) fn last(&self) -> Option<u64> {
        self.state.lock().last()
    }

    /// How much waits, and for how long the oldest has.
    pub(crate) fn backlog(&self) -> Option<(u64, Duration)> {
        let state = self.state.lock();
        let oldest = state.files.front().map(|file| file.waiting_since);
        let oldest = oldest.or(state.groups.front().map(|it| it.1))?;
        Some((state.file_bytes + state.group_bytes as u64, oldest.elapsed()))
    }

    fn delete(&self, files: impl IntoIterator<Item = File>) {
        // One that stays is found by the next opening, and forgotten then.
        files.into_iter().for_each(|file| _ = self.spool.delete(&file.name()));
    }
}
