//! The one catalog: every collection, bucket and table, by name, with its indexes.
//!
//! ```text
//! #0 catalog (front end, kind, name...)  ->  the object, as versioned MessagePack
//! #0 index (object or index id)          ->  its catalog key
//! ```
//!
//! Data keys hold an object's id and not its name, so renaming or dropping is one small write, and a
//! dropped object's keys are reclaimed in the background.
//!
//! Every lookup *guards* the entry. A writer therefore conflicts with a change to the definition that
//! it used, and cannot miss a new index or write into a dropped table; writers do not conflict with
//! each other over it.
//!
//! Lookups find only what the transaction's caller has some [right](crate::rights) on, and changes
//! need [`Definition::TO_CHANGE`].

mod cache;
mod handle;
mod ids;
mod object;
mod reclaim;
mod verify;

use std::sync::Arc;

use self::cache::{Cache, remembered};
pub use self::handle::Handle;
use self::ids::IdLease;
pub(crate) use self::object::Outline;
pub use self::object::{Definition, Object};
pub(crate) use self::reclaim::Reclaimer;
pub(crate) use self::verify::{verify, verify_id_counter};
use crate::backend::{Change, SharedKey};
use crate::{Bytes, Direction, Error, Family, Key, KeyRange, ObjectId, Result, Transaction, key};

/// The front end and the kind, and up to six parts of a name.
const KEY_PARTS: usize = 8;

#[derive(Default)]
pub(crate) struct Catalog {
    cache: Cache,
    ids: IdLease,
}

/// Whether `key` is an object's entry, or leads from an id to one.
pub(crate) fn holds(key: &[u8]) -> bool {
    matches!(key, [0, family, ..] if [Family::CATALOG.0, Family::INDEX.0].contains(family))
}

/// Whether a commit's `changes`, which are in key order, change the catalog.
pub(crate) fn is_changed_by(changes: &[(SharedKey, Change)]) -> bool {
    let keys = changes.iter().map(|(key, _)| &**key);
    keys.take_while(|key| *key < &[0, Family::INDEX.0 + 1][..]).any(holds)
}

/// An entry's stored bytes and what they were decoded to, unless there is no such entry.
type Decoded<D> = Option<(Box<[u8]>, Arc<Object<D>>)>;

fn name_key<D: Definition>(name: &[impl AsRef<str>]) -> Key {
    key_of(D::FRONT_END, D::KIND, name)
}

fn key_of(front_end: &str, kind: &str, name: &[impl AsRef<str>]) -> Key {
    let kind =
        Key::new(ObjectId::SYSTEM, Family::CATALOG).for_parts(KEY_PARTS).with(front_end).with(kind);
    name.iter().fold(kind, |key, part| key.with(part.as_ref()))
}

fn id_key(id: ObjectId) -> Key {
    Key::new(ObjectId::SYSTEM, Family::INDEX).with(id.0)
}

fn read<D: Definition>(tx: &Transaction, key: &[u8]) -> Result<Option<Arc<Object<D>>>> {
    tx.guard(key);
    Ok(decode(tx, key, || tx.get(key))?.filter(|object| is_visible(tx, object)))
}

/// An entry whose bytes are as before gives the same object again, so that plans made for it stay valid.
fn decode<D: Definition, B: AsRef<[u8]>>(
    tx: &Transaction,
    key: &[u8],
    stored: impl FnOnce() -> Result<Option<B>>,
) -> Result<Option<Arc<Object<D>>>> {
    let read = |other: Option<&Decoded<D>>| {
        let Some(stored) = stored()? else { return Ok(None) };
        let object = match other {
            Some(Some((bytes, object))) if **bytes == *stored.as_ref() => Arc::clone(object),
            _ => Arc::new(Object::decode(stored.as_ref())?),
        };
        Ok(Some((stored.as_ref().into(), object)))
    };
    remembered(tx, key, read, |decoded| decoded.as_ref().map(|(_, object)| Arc::clone(object)))
}

/// The catalog key of the object that has this id, or has an index with it.
fn owner_key(tx: &Transaction, id: ObjectId) -> Result<Option<Bytes>> {
    let key = id_key(id);
    if tx.is_serializable() {
        tx.guard(&key);
    }
    remembered(tx, &key, |_| tx.get(&key), Option::clone)
}

fn is_visible<D: Definition>(tx: &Transaction, object: &Object<D>) -> bool {
    tx.caller().is_none_or(|caller| caller.sees_object(D::TO_CHANGE, &object.place()))
}

fn check_may_change<D: Definition>(tx: &Transaction, object: &Object<D>) -> Result<()> {
    let Some(caller) = tx.caller() else { return Ok(()) };
    let own_name = object.name.last().map_or("", String::as_str);
    caller.require(D::TO_CHANGE, &object.place(), format_args!("{} {own_name}", D::KIND))
}

/// Finds an object by its name, such as `["shop", "orders"]`.
pub fn get<D: Definition>(
    tx: &Transaction,
    name: &[impl AsRef<str>],
) -> Result<Option<Arc<Object<D>>>> {
    read(tx, &name_key::<D>(name))
}

/// Finds the object that has this id, or has an index with it. `None` if it is of another kind.
pub fn get_by_id<D: Definition>(tx: &Transaction, id: ObjectId) -> Result<Option<Arc<Object<D>>>> {
    match owner_key(tx, id)? {
        Some(key) if key.starts_with(&name_key::<D>(&[""; 0])) => read(tx, &key),
        _ => Ok(None),
    }
}

/// The objects whose names begin with the parts in `prefix`, in name order. Guards that whole range.
pub fn list<D: Definition>(tx: &Transaction, prefix: &[&str]) -> Result<Vec<Arc<Object<D>>>> {
    let range = KeyRange::prefix(&name_key::<D>(prefix));
    tx.guard_range(&range);
    let read = |_: Option<&Vec<Arc<Object<D>>>>| {
        let (mut entries, mut objects) = (tx.scan(&range, Direction::Ascending)?, Vec::new());
        while let Some((key, stored)) = entries.next()? {
            objects.extend(decode::<D, _>(tx, key, || Ok(Some(stored)))?);
        }
        // Long names are shortened in keys, which loses their order.
        objects.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(objects)
    };
    // The prefix may be an entry's own key, and no key goes on with this byte.
    let mut objects = remembered(tx, &[range.start(), &[0xff]].concat(), read, Vec::clone)?;
    objects.retain(|object| is_visible(tx, object));
    Ok(objects)
}

/// Makes an object with a fresh id, or fails with [`Error::AlreadyExists`].
pub fn create<D: Definition>(
    tx: &Transaction,
    name: &[impl AsRef<str>],
    definition: D,
) -> Result<Arc<Object<D>>> {
    let object = Object { id: new_id(tx)?, name: owned(name), definition, indexes: Vec::new() };
    check_may_change(tx, &object)?;
    check_vacant::<D>(tx, name)?;
    store(tx, object)
}

/// Stores `object` after `change`, which may edit its definition and those of its indexes.
pub fn alter<D: Definition>(
    tx: &Transaction,
    object: &Object<D>,
    change: impl FnOnce(&mut Object<D>),
) -> Result<Arc<Object<D>>> {
    let mut changed = object.clone();
    change(&mut changed);
    [object, &changed].into_iter().try_for_each(|object| check_may_change(tx, object))?;
    if changed.name != object.name {
        check_vacant::<D>(tx, &changed.name)?;
        tx.delete(&name_key::<D>(&object.name))?;
    }
    for id in object.ids().filter(|&id| changed.ids().all(|kept| kept != id)) {
        discard(tx, id)?;
    }
    store(tx, changed)
}

/// Gives an object a name that is not taken.
pub fn rename<D: Definition>(
    tx: &Transaction,
    object: &Object<D>,
    name: &[impl AsRef<str>],
) -> Result<Arc<Object<D>>> {
    alter(tx, object, |object| object.name = owned(name))
}

/// Empties an object and its indexes, by giving them new ids.
pub fn truncate<D: Definition>(tx: &Transaction, object: &Object<D>) -> Result<Arc<Object<D>>> {
    let mut emptied = object.clone();
    emptied.id = new_id(tx)?;
    for index in &mut emptied.indexes {
        index.id = new_id(tx)?;
        index.ready = true;
    }
    alter(tx, object, |object| *object = emptied)
}

/// Drops an object and its indexes.
pub fn remove<D: Definition>(tx: &Transaction, object: &Object<D>) -> Result<()> {
    check_may_change(tx, object)?;
    tx.delete(&name_key::<D>(&object.name))?;
    object.ids().try_for_each(|id| discard(tx, id))?;
    let place = object.place();
    tx.engine().core.front_ends.iter().try_for_each(|front_end| front_end.removed(tx, &place))
}

pub(crate) fn new_id(tx: &Transaction) -> Result<ObjectId> {
    tx.engine().core.catalog.ids.next(tx.engine())
}

/// The bytes of an object's entry, as `tx` sees them.
pub(crate) fn stored<D: Definition>(tx: &Transaction, object: &Object<D>) -> Result<Option<Bytes>> {
    tx.get(&name_key::<D>(&object.name))
}

/// The name of the front end that owns `id`, unless it was dropped.
pub(crate) fn front_end_of(tx: &Transaction, id: ObjectId) -> Result<Option<String>> {
    let Some(key) = owner_key(tx, id)? else { return Ok(None) };
    Ok(key::decode(&key)?.parts.text()?.map(String::from))
}

/// Every object of every front end, registered or not.
pub(crate) fn outlines(tx: &Transaction) -> Result<Vec<Outline>> {
    let mut entries = tx.scan(
        &KeyRange::prefix(&Key::new(ObjectId::SYSTEM, Family::CATALOG)),
        Direction::Ascending,
    )?;
    let mut outlines = Vec::new();
    while let Some((_, stored)) = entries.next()? {
        outlines.push(Outline::decode(stored)?);
    }
    Ok(outlines)
}

fn owned(name: &[impl AsRef<str>]) -> Vec<String> {
    name.iter().map(|part| part.as_ref().to_owned()).collect()
}

fn check_vacant<D: Definition>(tx: &Transaction, name: &[impl AsRef<str>]) -> Result<()> {
    match tx.get(&name_key::<D>(name))? {
        Some(_) => Err(Error::AlreadyExists { kind: D::KIND, name: owned(name).join(".") }),
        None => Ok(()),
    }
}

fn store<D: Definition>(tx: &Transaction, object: Object<D>) -> Result<Arc<Object<D>>> {
    let key = name_key::<D>(&object.name);
    let stored = object.encode()?;
    // No entry is written that could not be read back.
    Object::<D>::decode(&stored)?;
    tx.put(&key, stored.clone())?;
    object.ids().try_for_each(|id| tx.put(&id_key(id), key.to_vec()))?;
    // Decoded afresh, so that nothing which a definition derived and kept outlives the change.
    decode(tx, &key, || Ok(Some(stored)))?.ok_or_else(|| Error::damaged("a new catalog entry"))
}

fn discard(tx: &Transaction, id: ObjectId) -> Result<()> {
    tx.makes_room();
    tx.delete(&id_key(id))?;
    reclaim::request(tx, id)
}
