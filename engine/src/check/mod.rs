//! Verifies a whole database, on one snapshot, and mends what can be derived again.
//!
//! 1. The catalog: each entry decodes, and its ids lead back to it.
//! 2. Every key is read, which has the backend verify its checksums. Each must decode and have an owner.
//! 3. Each object goes to its [`FrontEnd::verify`](crate::FrontEnd::verify), which uses a [`Checker`]
//!    to compare records with the indexes, deadlines and other keys that derive from them.
//!
//! A derived key that is missing, stray or wrong has an obvious mend. A record that is damaged has none.

mod checker;
mod indexes;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub use self::checker::Checker;
use crate::catalog::{self, Outline};
use crate::{Engine, KeyRange, ObjectId, Result, key};

/// One mend can uncover the next, as when an object's id leads to it again.
const MOST_MENDING_PASSES: usize = 4;

/// What a check found.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Report {
    /// How many collections, buckets, tables and other objects there are.
    pub objects: u64,
    /// How many keys were read.
    pub keys: u64,
    /// How many faults there are.
    pub faults: u64,
    /// The first hundred of them.
    pub findings: Vec<Finding>,
    /// How many keys were mended. Those faults are not counted above.
    pub mended: u64,
}

impl Report {
    /// Whether nothing is wrong.
    pub fn is_sound(&self) -> bool {
        self.faults == 0
    }
}

/// One fault.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finding {
    /// Where it is, such as `table geo.airports`.
    pub object: String,
    /// The key that is wrong or missing, decoded.
    pub key: String,
    /// What is wrong.
    pub problem: String,
    /// Whether the key can be derived again from others, so that nothing is lost.
    pub is_mendable: bool,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}", self.object, self.problem, self.key)
    }
}

/// Checks the database as it is now. Writes may go on meanwhile, and none is made.
pub fn verify(engine: &Engine) -> Result<Report> {
    pass(engine, false)
}

/// Puts derived keys right, in batches, and reports the faults that remain. Nothing else may write meanwhile.
pub fn mend(engine: &Engine) -> Result<Report> {
    let mut mended = 0;
    for _ in 0..MOST_MENDING_PASSES {
        let report = pass(engine, true)?;
        if report.mended == 0 {
            return Ok(Report { mended, ..report });
        }
        mended += report.mended;
    }
    Ok(Report { mended, ..verify(engine)? })
}

fn pass(engine: &Engine, mends: bool) -> Result<Report> {
    let mut checker = Checker::new(engine.scope().read()?, mends);
    let (objects, dropped) = catalog::verify(&mut checker)?;
    let mut owners: BTreeMap<ObjectId, String> =
        dropped.into_iter().map(|id| (id, format!("dropped object {id}"))).collect();
    owners.insert(ObjectId::SYSTEM, "the catalog".to_owned());
    for object in &objects {
        owners.extend(object.ids().map(|id| (id, title(&checker, object))));
    }
    let (unreadable, highest_id) = read_every_key(&mut checker, &owners)?;
    catalog::verify_id_counter(&mut checker, highest_id)?;

    for object in objects.iter().filter(|object| !object.ids().any(|id| unreadable.contains(&id))) {
        let Some(front_end) = engine.front_end_named(&object.front_end) else { continue };
        checker.enter(title(&checker, object));
        let outcome = front_end.verify(&mut checker, object.id);
        checker.note(KeyRange::object(object.id).start(), outcome)?;
    }
    Ok(Report { objects: objects.len() as u64, ..checker.finish()? })
}

fn title(checker: &Checker, object: &Outline) -> String {
    let tx = checker.transaction();
    let front_end = tx.engine().front_end_named(&object.front_end);
    let shown = front_end.and_then(|it| it.shown_name(tx, &object.kind, object.name.clone()).ok());
    format!("{} {}", object.kind, shown.as_ref().unwrap_or(&object.name).join("."))
}

/// Reads each owner's keys apart, so that damage in one hides nothing in the next. Returns the owners
/// that could not be read to their end, and the highest id in use.
fn read_every_key(
    checker: &mut Checker,
    owners: &BTreeMap<ObjectId, String>,
) -> Result<(BTreeSet<ObjectId>, ObjectId)> {
    let (mut unreadable, mut highest_id) = (BTreeSet::new(), ObjectId::SYSTEM);
    let mut read_through = Vec::new();
    for (&id, title) in owners {
        let range = KeyRange::object(id);
        find_orphans(checker, &KeyRange::new(read_through, range.start()))?;
        checker.enter(title.clone());
        let is_whole = checker.try_each(&range, |checker, key, _| {
            checker.count_key();
            key::decode(key)?.parts.try_for_each(|part| part.map(drop))
        })?;
        unreadable.extend((!is_whole).then_some(id));
        (read_through, highest_id) = (range.end().to_vec(), id);
    }
    let last_orphan =
        find_orphans(checker, &KeyRange::new(read_through, KeyRange::prefix(&[]).end()))?;
    Ok((unreadable, last_orphan.unwrap_or(highest_id)))
}

/// Reports each object that has keys in `range`, and returns the last. Its keys may be the only copy
/// of something, so deleting them is no mend.
fn find_orphans(checker: &mut Checker, range: &KeyRange) -> Result<Option<ObjectId>> {
    let mut last = None;
    checker.enter("no object".to_owned());
    checker.each(range, |checker, key, _| {
        checker.count_key();
        let id = key::decode(key)?.object;
        if last.replace(id) != Some(id) {
            checker.fault(key, format!("{id} has keys but is not in the catalog"));
        }
        Ok(())
    })?;
    Ok(last)
}
