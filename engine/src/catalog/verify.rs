//! Verifies the catalog's own keys.

use std::collections::BTreeSet;

use super::{Outline, id_key, ids, key_of, reclaim};
use crate::check::Checker;
use crate::key::Parts;
use crate::{Family, Key, KeyRange, ObjectId, Result, expiry, key};

/// Returns every object, and the ids of those that were dropped and are still to be reclaimed.
pub(crate) fn verify(checker: &mut Checker) -> Result<(Vec<Outline>, Vec<ObjectId>)> {
    let family = |family| KeyRange::prefix(&Key::new(ObjectId::SYSTEM, family));
    let (mut objects, mut live, mut dropped) = (Vec::new(), BTreeSet::new(), Vec::new());
    checker.enter("the catalog".to_owned());
    checker.each(&family(Family::CATALOG), |checker, key, stored| {
        let object = Outline::decode(stored)?;
        if *key_of(&object.front_end, &object.kind, &object.name) != *key {
            checker.fault(
                key,
                format!("the entry of {} is under another name", object.name.join(".")),
            );
        }
        for id in object.ids() {
            match live.insert(id) {
                true => checker.expect(&id_key(id), key, "the entry of an id")?,
                false => checker.fault(key, format!("{id} belongs to two objects")),
            }
        }
        objects.push(object);
        Ok(())
    })?;
    checker.each(&family(Family::INDEX), |checker, key, _| {
        let is_live = live.contains(&ObjectId(key::decode(key)?.parts.uint()?));
        if is_live { Ok(()) } else { checker.stray(key, "the entry of an id") }
    })?;
    let prefix = reclaim::dropped_prefix();
    checker.each(&KeyRange::prefix(&prefix), |checker, key, _| {
        let id = ObjectId(Parts::new(&key[prefix.len()..]).uint()?);
        if live.contains(&id) {
            return checker.stray(key, "a request to reclaim an object in use");
        }
        dropped.push(id);
        Ok(())
    })?;
    checker.each(&KeyRange::prefix(&expiry::schedule_prefix()), |checker, key, _| {
        let mut parts = key::decode(key)?.parts;
        match parts.int().and_then(|_| key::decode(parts.target()?)) {
            Ok(_) => Ok(()),
            Err(_) => checker.stray(key, "a malformed expiry entry"),
        }
    })?;
    Ok((objects, dropped))
}

/// A counter that has fallen behind would give a new object the keys of another.
pub(crate) fn verify_id_counter(checker: &mut Checker, highest_id: ObjectId) -> Result<()> {
    let (key, least) = (ids::counter(), highest_id.0.saturating_add(1));
    checker.enter("the catalog".to_owned());
    // If it cannot be read, that has been reported.
    let Ok(stored) = checker.transaction().get(&key) else { return Ok(()) };
    let next = match stored {
        Some(stored) => (*stored).try_into().map_or(0, u64::from_le_bytes),
        None => ObjectId::SYSTEM.0 + 1,
    };
    if next >= least {
        return Ok(());
    }
    checker.mendable(
        &key,
        Some(&least.to_le_bytes()),
        format!("the next id is not past {highest_id}"),
    )
}
