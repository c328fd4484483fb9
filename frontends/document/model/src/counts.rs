//! How many documents a collection has, and how large they and its indexes are, without reading them.
//!
//! Every write adds its difference to the collection's [counters](trefoil_engine::counters). Where those may have missed
//! something, it is measured once, on a snapshot, and what the counters of that snapshot lack is added. Writers need not
//! stop for that: their own differences are right whether they commit before or after.

use std::sync::Arc;

use trefoil_engine::counters::{self, Counters, Slot};
use trefoil_engine::{
    Direction, Engine, Job, Key, KeyRange, Lookahead, Next, ObjectId, Result as EngineResult,
    Transaction, catalog,
};

use crate::collection::{self, Collection, Definition};
use crate::index::{Index, likely_entries};
use crate::{Doc, Result, layout};

/// An index has the slot of its id, for its bytes.
const DOCUMENTS: Slot = -1;
const DATA_BYTES: Slot = -2;
const KEY_BYTES: Slot = -3;
/// The job that counts gives way after this many keys.
const STEP_KEYS: usize = 50_000;

/// The sizes of a collection. Bytes are those of keys and values before compression.
pub struct Counts(Counters);

impl Counts {
    /// It reads only the documents that have expired and are not reclaimed yet, to leave them out.
    pub fn of(tx: &Transaction, collection: &Collection) -> Result<Self> {
        let mut counts = match collection.definition.is_counted {
            true => counters::read(tx, collection.id)?,
            false => Census::of(collection).finish(tx)?,
        };
        let unready = collection.indexes.iter().filter(|index| !index.ready);
        let unready = Census::of_indexes(unready);
        counts.extend(unready.corrections(tx, &counts)?.iter());
        each_expired(tx, collection, |key, doc| counts.extend(of_record(key, doc.size(), -1)))?;
        Ok(Self(counts))
    }

    /// How many documents a query would find.
    pub fn documents(&self) -> u64 {
        self.get(DOCUMENTS)
    }

    /// The size of their BSON.
    pub fn data_bytes(&self) -> u64 {
        self.get(DATA_BYTES)
    }

    /// The size of their keys.
    pub fn key_bytes(&self) -> u64 {
        self.get(KEY_BYTES)
    }

    /// The size of an index's entries.
    pub fn index_bytes(&self, index: &Index) -> u64 {
        self.get(slot(index))
    }

    fn get(&self, slot: Slot) -> u64 {
        self.0.get(slot).try_into().unwrap_or(0)
    }
}

pub(crate) fn slot(index: &Index) -> Slot {
    index.id.get().cast_signed()
}

/// What `sign` records of this size under `key` add.
pub(crate) fn of_record(key: &[u8], bytes: usize, sign: i64) -> [(Slot, i64); 3] {
    [(DOCUMENTS, sign), (DATA_BYTES, sign * bytes as i64), (KEY_BYTES, sign * key.len() as i64)]
}

/// What a stored value of the counters says.
pub(crate) fn describe(stored: &[u8]) -> String {
    let named = |(slot, amount)| match slot {
        DOCUMENTS => format!("documents {amount}"),
        DATA_BYTES => format!("data {amount} B"),
        KEY_BYTES => format!("keys {amount} B"),
        index => format!("index #{index} {amount} B"),
    };
    let mut amounts = Vec::from_iter(Counters::decode(stored).iter());
    amounts.sort_by_key(|&(slot, _)| (slot > 0, slot.unsigned_abs()));
    Vec::from_iter(amounts.into_iter().map(named)).join(", ")
}

/// Counts an index whose entries are complete, and forgets those that have been dropped.
pub(crate) fn count_index(
    tx: &Transaction,
    collection: &Collection,
    index: &Index,
) -> EngineResult<()> {
    let kept = counters::read(tx, collection.id)?;
    let mut corrections = Census::of_indexes([index]).corrections(tx, &kept)?;
    let is_dropped = |id| id > 0 && collection.indexes.iter().all(|index| slot(index) != id);
    let dropped = kept.iter().filter(|&(slot, _)| is_dropped(slot));
    corrections.extend(dropped.map(|(slot, amount)| (slot, amount.wrapping_neg())));
    counters::add(tx, collection.id, corrections)
}

/// What the counters lack, which is nothing unless something is damaged.
pub(crate) fn errors(tx: &Transaction, collection: &Collection) -> EngineResult<Counters> {
    match collection.definition.is_counted {
        true => Census::of(collection).corrections(tx, &counters::read(tx, collection.id)?),
        false => Ok(Counters::default()),
    }
}

/// Calls `visit` once for each document that readers hide, which the TTL indexes hold at their old ends.
fn each_expired(
    tx: &Transaction,
    collection: &Collection,
    mut visit: impl FnMut(&[u8], &Doc),
) -> Result<()> {
    let ready = || collection.indexes.iter().filter(|index| index.ready);
    let due = ready().filter_map(|it| Some((it, layout::expired_entries(it, tx.now())?)));
    let due = Vec::from_iter(due);
    // An index whose entries are not in order of date is slower to read through than the documents.
    if due.iter().any(|(index, range)| *range == KeyRange::object(index.id)) {
        let mut records = tx.scan(&layout::all_records(collection.id), Direction::Ascending)?;
        while let Some((key, stored)) = records.next()? {
            tx.request().step()?;
            let doc = layout::document(stored.to_vec());
            if !collection::is_live(tx, collection, &doc)? {
                visit(key, &doc);
            }
        }
        return Ok(());
    }
    for (index, due) in due {
        let (mut entries, mut ahead) =
            (index.scan(tx, &due, Direction::Ascending)?, Lookahead::new(tx));
        let mut next_entry = || -> EngineResult<_> {
            Ok(entries.next()?.map(|entry| (entry.values.to_vec(), entry.record.to_vec())))
        };
        while let Some((values, record)) =
            ahead.next(tx, &mut next_entry, |(_, record), reads| reads.key(record))?
        {
            tx.request().step()?;
            let Some(doc) = tx.get(&record)?.map(layout::document) else { continue };
            // Of all its entries, the one that counts is the first, in the first index that expires it.
            let is_before = |other: &Key| due.contains(other) && **other < *values;
            if index.definition.multikey != 0 && likely_entries(index, &doc).iter().any(is_before) {
                continue;
            }
            for other in ready() {
                if other.definition.deadline(tx, &doc)?.is_some_and(|it| it <= tx.now()) {
                    if other.id == index.id {
                        visit(&record, &doc);
                    }
                    break;
                }
            }
        }
    }
    Ok(())
}

/// A count by reading, which can be made in steps.
struct Census {
    /// Each with the slot of its index, unless it holds the records.
    unread: Vec<(Option<Slot>, KeyRange)>,
    slots: Vec<Slot>,
    found: Counters,
}

impl Census {
    fn of_indexes<'a>(indexes: impl IntoIterator<Item = &'a Index>) -> Self {
        let ranges = indexes.into_iter().map(|it| (Some(slot(it)), KeyRange::object(it.id)));
        let unread = Vec::from_iter(ranges);
        let slots = unread.iter().filter_map(|&(slot, _)| slot).collect();
        Self { unread, slots, found: Counters::default() }
    }

    /// Of the records, and of the indexes that are ready.
    fn of(collection: &Collection) -> Self {
        let mut census = Self::of_indexes(collection.indexes.iter().filter(|index| index.ready));
        census.unread.push((None, layout::all_records(collection.id)));
        census.slots.extend([DOCUMENTS, DATA_BYTES, KEY_BYTES]);
        census
    }

    /// Returns whether it has more to read.
    fn step(&mut self, tx: &Transaction) -> EngineResult<bool> {
        let Some((index, range)) = self.unread.pop() else { return Ok(false) };
        let mut entries = tx.scan(&range, Direction::Ascending)?;
        for _ in 0..STEP_KEYS {
            tx.request().step()?;
            let Some((key, value)) = entries.next()? else { return Ok(true) };
            match index {
                Some(slot) => self.found.extend([(slot, (key.len() + value.len()) as i64)]),
                None => self.found.extend(of_record(key, value.len(), 1)),
            }
        }
        self.unread.push((index, range.after(entries.current().0, Direction::Ascending)));
        Ok(true)
    }

    fn finish(mut self, tx: &Transaction) -> EngineResult<Counters> {
        while self.step(tx)? {}
        Ok(self.found)
    }

    /// What must be added to `kept`, which is of the same snapshot.
    fn corrections(mut self, tx: &Transaction, kept: &Counters) -> EngineResult<Counters> {
        let counted = self.slots.iter().map(|&slot| (slot, kept.get(slot).wrapping_neg()));
        self.found.extend(counted);
        self.finish(tx)
    }
}

/// Counts the collections of format 1, which kept no counters.
#[derive(Default)]
pub(crate) struct CountOld {
    /// Each leaves the list as it is begun, so one that fails holds up no other.
    waiting: Vec<ObjectId>,
    under_way: Option<(Transaction, Arc<Collection>, Census)>,
}

impl CountOld {
    fn begin_next(&mut self, engine: &Engine) -> EngineResult<Next> {
        let snapshot = engine.scope().read()?;
        let is_uncounted = |collection: &Arc<Collection>| !collection.definition.is_counted;
        if self.waiting.is_empty() {
            let all = catalog::list::<Definition>(&snapshot, &[])?;
            self.waiting.extend(all.into_iter().filter(is_uncounted).map(|it| it.id));
        }
        let Some(id) = self.waiting.pop() else { return Ok(Next::WhenWoken) };
        if let Some(collection) = catalog::get_by_id(&snapshot, id)?.filter(is_uncounted) {
            let census = Census::of(&collection);
            self.under_way = Some((snapshot, collection, census));
        }
        Ok(Next::Now)
    }
}

impl Job for CountOld {
    fn name(&self) -> &'static str {
        "counting documents"
    }

    fn run(&mut self, engine: &Engine) -> EngineResult<Next> {
        let Some((snapshot, collection, mut census)) = self.under_way.take() else {
            return self.begin_next(engine);
        };
        if census.step(&snapshot)? {
            self.under_way = Some((snapshot, collection, census));
            return Ok(Next::Now);
        }
        let lacking = census.corrections(&snapshot, &counters::read(&snapshot, collection.id)?)?;
        engine.scope().write(|tx| {
            let current = catalog::get_by_id::<Definition>(tx, collection.id)?;
            if let Some(current) = current.filter(|it| !it.definition.is_counted) {
                counters::add(tx, current.id, lacking.clone())?;
                catalog::alter(tx, &current, |it| it.definition.is_counted = true)?;
            }
            Ok(Next::Now)
        })
    }
}
