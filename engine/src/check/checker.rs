//! What a front end verifies its objects with.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_64;

use super::{Finding, Report};
use crate::counters::{self, Counters};
use crate::{
    Direction, Durability, Error, KeyRange, ObjectId, Result, Timestamp, Transaction, expiry, key,
};

const MOST_FINDINGS: usize = 100;
const BATCH_MENDS: usize = 500;

/// A key, and the value that it should have.
type Mend = (Vec<u8>, Option<Vec<u8>>);

/// Reads one snapshot and collects its faults.
pub struct Checker {
    tx: Transaction,
    object: String,
    report: Report,
    /// Those not yet committed, if this pass mends.
    mends: Option<Vec<Mend>>,
    /// A hash of each key that has a deadline, read only if one is not where it is expected.
    scheduled: Option<HashSet<u64>>,
}

impl Checker {
    pub(super) fn new(tx: Transaction, mends: bool) -> Self {
        let mends = mends.then(Vec::new);
        Self { tx, object: String::new(), report: Report::default(), mends, scheduled: None }
    }

    /// The snapshot. It is never committed.
    pub fn transaction(&self) -> &Transaction {
        &self.tx
    }

    /// Visits each entry in `range`. An error from `visit` is a fault of that entry, and the visits go on.
    pub fn each(
        &mut self,
        range: &KeyRange,
        visit: impl FnMut(&mut Self, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.try_each(range, visit).map(drop)
    }

    /// Reports a fault that has no mend.
    pub fn fault(&mut self, key: &[u8], problem: impl ToString) {
        self.report(key, problem.to_string(), false);
    }

    /// Requires a derived `key` to hold `value`. `what` names it, as in `a tag entry`.
    pub fn expect(&mut self, key: &[u8], value: &[u8], what: &str) -> Result<()> {
        match self.tx.get(key)? {
            Some(stored) if stored == value => Ok(()),
            Some(_) => self.mendable(key, Some(value), format!("{what} has the wrong value")),
            None => self.mendable(key, Some(value), format!("{what} is missing")),
        }
    }

    /// Reports a derived `key` that nothing gives rise to.
    pub fn stray(&mut self, key: &[u8], what: &str) -> Result<()> {
        self.mendable(key, None, format!("{what} is stray"))
    }

    /// Requires `key` to be in the expiry schedule. Entries are hints, so one for any time will do.
    pub fn expect_deadline(&mut self, key: &[u8], deadline: Timestamp) -> Result<()> {
        let entry = expiry::entry_key(deadline, key);
        if self.tx.get(&entry)?.is_some() {
            return Ok(());
        }
        if self.scheduled.is_none() {
            let mut scheduled = HashSet::new();
            self.each(&KeyRange::prefix(&expiry::schedule_prefix()), |_, entry, _| {
                scheduled.insert(xxh3_64(key::decode(entry)?.parts.target()?));
                Ok(())
            })?;
            self.scheduled = Some(scheduled);
        }
        if self.scheduled.as_ref().is_some_and(|scheduled| scheduled.contains(&xxh3_64(key))) {
            return Ok(());
        }
        self.mendable(&entry, Some(&[]), "an expiry entry is missing".to_owned())
    }

    /// Requires that `object`'s counters lack nothing. If they lack `errors`, the mend is to add those.
    pub fn expect_counters(&mut self, object: ObjectId, errors: &Counters) -> Result<()> {
        if *errors == Counters::default() {
            return Ok(());
        }
        let key = counters::key(object, 0);
        let mut mended = Counters::decode(&self.tx.get(&key)?.unwrap_or_default());
        mended.extend(errors.iter());
        self.mendable(&key, Some(&mended.encode()), "the kept counts are wrong".to_owned())
    }

    /// Reports a fault that setting `key` to `value`, or deleting it, puts right.
    pub fn mendable(&mut self, key: &[u8], value: Option<&[u8]>, problem: String) -> Result<()> {
        let Some(mends) = &mut self.mends else {
            self.report(key, problem, true);
            return Ok(());
        };
        mends.push((key.to_vec(), value.map(<[u8]>::to_vec)));
        if mends.len() >= BATCH_MENDS { self.commit_mends(Durability::Relaxed) } else { Ok(()) }
    }

    /// Names the object that the next faults are in.
    pub(crate) fn enter(&mut self, object: String) {
        self.object = object;
    }

    pub(super) fn count_key(&mut self) {
        self.report.keys += 1;
    }

    /// Like [`Checker::each`], and returns false if damage cut the scan short.
    pub(super) fn try_each(
        &mut self,
        range: &KeyRange,
        mut visit: impl FnMut(&mut Self, &[u8], &[u8]) -> Result<()>,
    ) -> Result<bool> {
        let mut last = range.start().to_vec();
        let scanned = self.tx.scan(range, Direction::Ascending).and_then(|mut entries| {
            while let Some((key, value)) = entries.next()? {
                key.clone_into(&mut last);
                let outcome = visit(self, key, value);
                self.note(key, outcome)?;
            }
            Ok(())
        });
        match scanned {
            Err(Error::Damaged { detail }) => {
                self.fault(&last, format!("{detail}; nothing can be read after this key"));
                Ok(false)
            }
            scanned => scanned.map(|()| true),
        }
    }

    /// Takes a failure to make sense of `key` for a fault. Any other failure ends the check.
    pub(super) fn note(&mut self, key: &[u8], outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(Error::Damaged { detail }) => self.fault(key, detail),
            Err(Error::FrontEnd(cause)) => self.fault(key, cause),
            outcome => return outcome,
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Report> {
        self.commit_mends(Durability::Synced)?;
        Ok(self.report)
    }

    fn report(&mut self, key: &[u8], problem: String, is_mendable: bool) {
        self.report.faults += 1;
        if self.report.findings.len() < MOST_FINDINGS {
            let (object, key) = (self.object.clone(), key::describe(key));
            self.report.findings.push(Finding { object, key, problem, is_mendable });
        }
    }

    fn commit_mends(&mut self, durability: Durability) -> Result<()> {
        let Some(mends) = self.mends.as_mut().map(std::mem::take) else { return Ok(()) };
        self.report.mended += mends.len() as u64;
        self.tx.engine().scope().with_durability(durability).write(|tx| {
            mends.iter().try_for_each(|(key, value)| match value {
                Some(value) => tx.put(key, value.clone()),
                None => tx.delete(key),
            })
        })
    }
}
