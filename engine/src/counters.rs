//! Numbers that any writers may add to at once, such as how many records an object has.
//!
//! A transaction that read such a number and wrote it back would conflict with every other. So it only says what to
//! [`add`], and the backend works out the sum as it commits. A snapshot sees the counters as of its other keys.
//!
//! ```text
//!  #7 counters (lane)  ->  slot, amount, slot, amount, ...
//! ```
//!
//! An object's counters share one key, so a commit writes one more key however many it adds to. A file has only lane 0.
//! On a shared store each lane has a key, so that servers share no row, and a reader adds them up.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::backend::{Change, SharedKey};
use crate::{Direction, Family, Key, KeyRange, ObjectId, Result, Transaction, trace};

/// Tells an object's counters apart. Its front end decides what each means.
pub type Slot = i64;

/// One object's counters. Each is zero until it is added to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Counters(Vec<(Slot, i64)>);

impl Counters {
    /// The amount in `slot`.
    pub fn get(&self, slot: Slot) -> i64 {
        self.position(slot).map_or(0, |position| self.0[position].1)
    }

    /// Those that are not zero, in order of slot.
    pub fn iter(&self) -> impl Iterator<Item = (Slot, i64)> {
        self.0.iter().copied()
    }

    /// Reads a stored value. No bytes are refused, so that damage here stops no writer, and `check` mends it.
    pub fn decode(stored: &[u8]) -> Self {
        let numbers = stored.as_chunks().0.as_chunks::<2>().0.iter();
        numbers.map(|pair| pair.map(i64::from_be_bytes).into()).collect()
    }

    /// Of fixed width, so that a shared store can add to it.
    pub(crate) fn encode(&self) -> Vec<u8> {
        self.iter().flat_map(<[i64; 2]>::from).flat_map(i64::to_be_bytes).collect()
    }

    fn position(&self, slot: Slot) -> Result<usize, usize> {
        self.0.binary_search_by_key(&slot, |&(slot, _)| slot)
    }
}

/// Adds each amount to its slot.
impl Extend<(Slot, i64)> for Counters {
    fn extend<I: IntoIterator<Item = (Slot, i64)>>(&mut self, amounts: I) {
        for (slot, amount) in amounts {
            match (self.position(slot), self.get(slot).wrapping_add(amount)) {
                (Ok(position), 0) => _ = self.0.remove(position),
                (Ok(position), sum) => self.0[position].1 = sum,
                (Err(_), 0) => {}
                (Err(position), sum) => self.0.insert(position, (slot, sum)),
            }
        }
    }
}

impl FromIterator<(Slot, i64)> for Counters {
    fn from_iter<I: IntoIterator<Item = (Slot, i64)>>(amounts: I) -> Self {
        let mut counters = Self::default();
        counters.extend(amounts);
        counters
    }
}

/// Adds to `object`'s counters. That conflicts with no other addition.
pub fn add(tx: &Transaction, object: ObjectId, amounts: Counters) -> Result<()> {
    if amounts.0.is_empty() {
        return Ok(());
    }
    trace::addition(object, &amounts);
    tx.with_additions(|additions| additions.add(object, amounts))
}

/// The counters of `object`, with this transaction's own additions.
pub fn read(tx: &Transaction, object: ObjectId) -> Result<Counters> {
    let mut total = tx.with_additions(|additions| additions.to(object))?;
    let mut lanes = tx.scan(&range(object), Direction::Ascending)?;
    while let Some((_, stored)) = lanes.next()? {
        total.extend(Counters::decode(stored).iter());
    }
    Ok(total)
}

pub(crate) fn range(object: ObjectId) -> KeyRange {
    KeyRange::prefix(&Key::new(object, Family::COUNTERS))
}

pub(crate) fn key(object: ObjectId, lane: u64) -> Key {
    Key::new(object, Family::COUNTERS).with(lane)
}

/// What a transaction has added, in order of object.
#[derive(Clone, Default)]
pub(crate) struct Additions(Vec<(ObjectId, Arc<Counters>)>);

impl Additions {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn position(&self, object: ObjectId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&object, |&(object, _)| object)
    }

    fn add(&mut self, object: ObjectId, amounts: Counters) {
        match self.position(object) {
            Ok(position) => Arc::make_mut(&mut self.0[position].1).extend(amounts.iter()),
            Err(position) => self.0.insert(position, (object, amounts.into())),
        }
    }

    fn to(&self, object: ObjectId) -> Counters {
        self.position(object).map(|position| (*self.0[position].1).clone()).unwrap_or_default()
    }

    /// Puts them among a commit's `changes`, which are in key order.
    pub(crate) fn insert_into(self, changes: &mut Vec<(SharedKey, Change)>) {
        for (object, amounts) in self.0 {
            let key = SharedKey::from(&*key(object, 0));
            let addition = Addition { object, amounts, sum: OnceLock::new() };
            let position = changes.partition_point(|(other, _)| *other < key);
            changes.insert(position, (key, Change::Add(addition.into())));
        }
    }
}

/// One commit's addition to one object's counters.
#[derive(Debug)]
pub(crate) struct Addition {
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    pub(crate) object: ObjectId,
    pub(crate) amounts: Arc<Counters>,
    sum: OnceLock<Bytes>,
}

impl Addition {
    /// Works out the key's new value, given what the commit before this one left there.
    pub(crate) fn settle(&self, stored: Option<Bytes>) {
        let mut sum = Counters::decode(&stored.unwrap_or_default());
        sum.extend(self.amounts.iter());
        self.sum.get_or_init(|| sum.encode().into());
    }

    /// The key's new value, once that is settled.
    pub(crate) fn sum(&self) -> Option<&Bytes> {
        self.sum.get()
    }
}
