//! Records the keys that some work reads and writes, for people who want to see them.
//!
//! A statement may use many transactions, so a recording belongs to the thread. While no thread
//! records, an access costs one load of a shared counter.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::backend::Change;
use crate::counters::{self, Counters};
use crate::inspect::Explained;
use crate::{Family, KeyRange, Result, Transaction, key};

/// Later accesses are only counted.
const MOST_KEPT: usize = 200;

static RECORDINGS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CURRENT: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

/// The accesses of one recording, in order.
#[derive(Debug)]
pub struct Trace {
    with_catalog_reads: bool,
    kept: Vec<Access>,
    left_out: u64,
}

#[derive(Debug)]
enum Access {
    Scan(KeyRange),
    Key { verb: &'static str, key: Vec<u8>, value: Option<Vec<u8>> },
}

/// Runs `work`, and lists what it does to keys on this thread. Recordings do not nest.
pub fn record<T>(with_catalog_reads: bool, work: impl FnOnce() -> T) -> (T, Trace) {
    let empty = || Trace { with_catalog_reads, kept: Vec::new(), left_out: 0 };
    CURRENT.set(Some(empty()));
    RECORDINGS.fetch_add(1, Relaxed);
    let outcome = work();
    RECORDINGS.fetch_sub(1, Relaxed);
    (outcome, CURRENT.take().unwrap_or_else(empty))
}

#[inline]
pub(crate) fn read(verb: &'static str, key: &[u8], value: Option<&[u8]>) {
    note(Some(key), || Access::Key { verb, key: key.into(), value: value.map(Vec::from) });
}

#[inline]
pub(crate) fn scan(range: &KeyRange) {
    note(Some(range.start()), || Access::Scan(range.clone()));
}

#[inline]
pub(crate) fn change(key: &[u8], change: &Change) {
    note(None, || {
        let verb = match change {
            Change::Put(_) => "put",
            Change::Delete => "delete",
            Change::Lock => "lock",
            Change::Append(_) => "append",
            Change::Add(_) => "add",
        };
        let value = change.outcome().flatten().map(|value| value.to_vec());
        Access::Key { verb, key: key.into(), value }
    });
}

#[inline]
pub(crate) fn addition(object: crate::ObjectId, amounts: &Counters) {
    note(None, || {
        let key = counters::key(object, 0).into_bytes();
        Access::Key { verb: "add", key, value: Some(amounts.encode()) }
    });
}

/// Whether this thread records.
#[inline]
pub(crate) fn is_recording() -> bool {
    RECORDINGS.load(Relaxed) > 0 && CURRENT.with_borrow(Option::is_some)
}

#[inline]
fn note(key_read: Option<&[u8]>, access: impl FnOnce() -> Access) {
    if RECORDINGS.load(Relaxed) > 0 {
        CURRENT.with_borrow_mut(|trace| trace.as_mut().map(|trace| trace.add(key_read, access)));
    }
}

impl Trace {
    #[cold]
    fn add(&mut self, key_read: Option<&[u8]>, access: impl FnOnce() -> Access) {
        let is_lookup = |key| {
            key::decode(key)
                .is_ok_and(|it| it.object == crate::ObjectId::SYSTEM && it.family != Family::EXPIRY)
        };
        if !self.with_catalog_reads && key_read.is_some_and(is_lookup) {
            return;
        }
        if self.kept.len() < MOST_KEPT { self.kept.push(access()) } else { self.left_out += 1 }
    }

    /// One line for each access: what was done, the decoded key, and what its value means to `tx`.
    pub fn lines(&self, tx: &Transaction) -> Result<Vec<String>> {
        let line = |access: &Access| {
            let (verb, key, value) = match access {
                Access::Scan(range) => return Ok(format!("scan   {}", describe_range(range))),
                Access::Key { verb, key, value } => (verb, key, value),
            };
            let meaning = match value {
                Some(value) => Explained::new(tx, key, value)?.meaning,
                None if *verb == "get" => "absent".to_owned(),
                None => String::new(),
            };
            // A queue entry has no position until it commits.
            let key = key::describe(key).replace(&format!("queue ({}", u64::MAX), "queue (?");
            let dashes = if meaning.is_empty() { "" } else { "  -- " };
            Ok(format!("{verb:6} {key}{dashes}{meaning}"))
        };
        let rest = (self.left_out > 0).then(|| Ok(format!("and {} more", self.left_out)));
        self.kept.iter().map(line).chain(rest).collect()
    }
}

/// A bound is a key, or else the first bytes that lie past some key.
fn describe_range(range: &KeyRange) -> String {
    let is_whole = |key: &[u8]| key::decode(key).is_ok_and(|mut it| it.parts.all(|p| p.is_ok()));
    let bound = |bytes: &[u8], at: &str, past: &str| {
        let before = match bytes {
            [key @ .., 0] | [key @ .., 0xff] => key.to_vec(),
            [head @ .., last] => [head, &[last - 1]].concat(),
            [] => Vec::new(),
        };
        if !is_whole(bytes) && is_whole(&before) {
            format!("{past} {}", key::describe(&before))
        } else {
            format!("{at} {}", key::describe(bytes))
        }
    };
    let (start, end) = (range.start(), range.end());
    if KeyRange::prefix(start).end() != end {
        return format!("{}, {}", bound(start, "from", "after"), bound(end, "before", "through"));
    }
    match key::decode(&[start, &[0]].concat()) {
        Ok(it) if it.parts.rest().is_empty() => format!("all of {}", it.object),
        _ => format!("all under {}", key::describe(start)),
    }
}
