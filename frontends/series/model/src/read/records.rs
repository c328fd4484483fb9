//! Finds the folded series that a predicate may hold for, in key order.
//!
//! For each measurement the tag index is asked for a short list of candidates. If it has none, as
//! for `host != "a"` or a tag that most series share, the measurement's records are walked instead,
//! which reads them in order and holds none. Either way the predicate has the last word.

use std::sync::Arc;
use std::vec;

use trefoil_engine::key::Parts;
use trefoil_engine::{Cursor, Direction, Key, KeyRange, Lookahead, PREFETCH_ITEMS, Transaction};

use crate::encoding::Damaged;
use crate::layout::{FieldRecord, Keys, SeriesRecord};
use crate::recent::{Stack, group_of};
use crate::{Predicate, Result, Subject};

/// Beyond this many candidates, fetching and sorting them costs more than walking.
const MAX_CANDIDATES: usize = 20_000;
/// With this few, checking each is quicker than reading more of the index.
const FEW_CANDIDATES: usize = 16;

/// Each record has only the columns that the predicate holds for. It announces the pages of each series, which all its
/// users go on to read.
pub(crate) struct Records {
    search: Search,
    ahead: Lookahead<(Key, SeriesRecord)>,
    tx: Transaction,
}

struct Search {
    tx: Transaction,
    keys: Keys,
    predicate: Predicate,
    of_fields: Predicate,
    /// The names in the latest record.
    fields: Vec<Arc<str>>,
    /// Records with lesser keys are passed over.
    start: Vec<u8>,
    measurements: vec::IntoIter<String>,
    source: Source,
}

enum Source {
    Walk(Cursor),
    Candidates(vec::IntoIter<Key>),
}

impl Records {
    pub(crate) fn select(tx: &Transaction, keys: Keys, predicate: &Predicate) -> Result<Self> {
        let measurements = measurements(tx, keys.records(), predicate, |bytes| {
            SeriesRecord::peek_key(bytes).map(crate::series_key::measurement_of)
        })?;
        let source = Source::Candidates(vec::IntoIter::default());
        let search = Search {
            tx: tx.clone(),
            keys,
            predicate: predicate.clone(),
            of_fields: predicate.of_fields(),
            fields: Vec::new(),
            start: Vec::new(),
            measurements: measurements.into_iter(),
            source,
        };
        Ok(Self { search, ahead: Lookahead::new(tx), tx: tx.clone() })
    }

    /// The same from the key `start` on. None must have been read yet.
    pub(super) fn starting_at(mut self, start: &[u8]) -> Self {
        self.search.start = start.to_vec();
        self
    }
}

impl Search {
    fn advance(&mut self) -> Result<Option<(Key, SeriesRecord)>> {
        loop {
            let mut wanted = |bytes: &[u8]| -> Result<_> {
                let may_hold =
                    self.predicate.decide_for(SeriesRecord::peek_key(bytes)?, None) != Some(false);
                let is_wanted = |series: &_, field: &str| self.of_fields.holds(series, field);
                let decode = || SeriesRecord::decode_some(bytes, &mut self.fields, is_wanted);
                Ok(may_hold.then(decode).transpose()?)
            };
            match &mut self.source {
                Source::Walk(cursor) => {
                    while let Some((key, bytes)) = cursor.next()? {
                        if let Some(record) = wanted(bytes)? {
                            return Ok(Some((Key::from_bytes(key), record)));
                        }
                    }
                }
                Source::Candidates(keys) => {
                    loop {
                        // Batches are counted from the end. `open` has announced what is left over at the start.
                        if keys.len().is_multiple_of(PREFETCH_ITEMS) {
                            announce_keys(
                                &self.tx,
                                &keys.as_slice()[..PREFETCH_ITEMS.min(keys.len())],
                            );
                        }
                        let Some(key) = keys.next() else { break };
                        if let Some(record) = wanted(&self.tx.get(&key)?.ok_or(DANGLING)?)? {
                            return Ok(Some((key, record)));
                        }
                    }
                }
            }
            let Some(measurement) = self.measurements.next() else { return Ok(None) };
            self.source = self.open(&measurement)?;
        }
    }

    fn open(&self, measurement: &str) -> Result<Source> {
        let Some(ids) = self.candidates(measurement, &self.predicate)? else {
            let records = KeyRange::prefix(&self.keys.records().with(measurement));
            let start = records.start().max(&self.start).min(records.end());
            let records = KeyRange::new(start, records.end());
            return Ok(Source::Walk(self.tx.scan(&records, Direction::Ascending)?));
        };
        let mut keys = record_keys(&self.tx, self.keys, &ids)?;
        keys.retain(|key| **key >= *self.start);
        keys.sort_unstable();
        announce_keys(&self.tx, &keys[..keys.len() % PREFETCH_ITEMS]);
        Ok(Source::Candidates(keys.into_iter()))
    }

    /// The sorted ids of at least the series that `predicate` holds for, if the index can narrow them.
    fn candidates(&self, measurement: &str, predicate: &Predicate) -> Result<Option<Vec<u64>>> {
        if predicate.decide_measurement(measurement) == Some(false) {
            return Ok(Some(Vec::new()));
        }
        let mut ids = Vec::new();
        match predicate {
            Predicate::And(parts) => {
                let mut narrowest: Option<Vec<u64>> = None;
                let is_equality = |part: &&Predicate| matches!(part, Predicate::Equals(..));
                for part in parts
                    .iter()
                    .filter(is_equality)
                    .chain(parts.iter().filter(|part| !is_equality(part)))
                {
                    if narrowest.as_ref().is_some_and(|ids| ids.len() <= FEW_CANDIDATES) {
                        break;
                    }
                    match (&mut narrowest, self.candidates(measurement, part)?) {
                        (Some(kept), Some(also)) => {
                            kept.retain(|id| also.binary_search(id).is_ok())
                        }
                        (None, found) => narrowest = found,
                        (Some(_), None) => {}
                    }
                }
                return Ok(narrowest);
            }
            Predicate::Or(parts) => {
                for part in parts {
                    match self.candidates(measurement, part)? {
                        Some(more) if ids.len() + more.len() <= MAX_CANDIDATES => ids.extend(more),
                        _ => return Ok(None),
                    }
                }
            }
            // The index does not list the series that lack a tag.
            _ if predicate.holds_for_absent_tags() => return Ok(None),
            Predicate::Among(Subject::Tag(tag), values) => {
                let each = values.iter().map(|value| Predicate::tag(tag, value));
                return self.candidates(measurement, &Predicate::Or(each.collect()));
            }
            Predicate::Equals(Subject::Tag(tag), value) => {
                return self.read_index(
                    self.keys.tags(measurement).with(tag),
                    Some(value),
                    predicate,
                );
            }
            _ => {
                let leaf = if let Predicate::Not(inner) = predicate { inner } else { predicate };
                let (Predicate::Equals(Subject::Tag(tag), _)
                | Predicate::Matches(Subject::Tag(tag), _)) = leaf
                else {
                    return Ok(None);
                };
                return self.read_index(self.keys.tags(measurement).with(tag), None, predicate);
            }
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(Some(ids))
    }

    /// The series whose value of one tag passes `test`, looking only at `value` if there is one.
    fn read_index(
        &self,
        tag: Key,
        value: Option<&String>,
        test: &Predicate,
    ) -> Result<Option<Vec<u64>>> {
        let prefix = value.map_or_else(|| tag.clone(), |value| tag.clone().with(value));
        let mut entries = self.tx.scan(&KeyRange::prefix(&prefix), Direction::Ascending)?;
        let mut ids = Vec::new();
        while let Some((entry, _)) = entries.next()? {
            let mut parts = Parts::new(&entry[tag.len()..]);
            // A value too long for its key stays a candidate.
            let value = parts.text()?;
            if test.decide(&|_| value.as_deref()) != Some(false) {
                ids.push(parts.uint()?);
            }
            if ids.len() > MAX_CANDIDATES {
                return Ok(None);
            }
        }
        ids.sort_unstable();
        Ok(Some(ids))
    }
}

impl Iterator for Records {
    type Item = Result<(Key, SeriesRecord)>;

    fn next(&mut self) -> Option<Self::Item> {
        let (keys, mut last_group) = (self.search.keys, None);
        let found = self.ahead.next(
            &self.tx,
            || self.search.advance(),
            |(_, record), reads| {
                let group = group_of(record.id);
                if last_group.replace(group) != Some(group) {
                    Stack::announce(keys, group, reads);
                }
            },
        );
        found.transpose()
    }
}

const DANGLING: Damaged = Damaged("the tag index names a series that is not there");

fn record_key(tx: &Transaction, keys: Keys, id: u64) -> Result<Key> {
    Ok(Key::from_bytes(tx.get(&keys.series_id(id))?.ok_or(DANGLING)?))
}

fn announce_keys(tx: &Transaction, keys: &[Key]) {
    tx.prefetch(|reads| keys.iter().for_each(|key| reads.key(key)));
}

fn record_keys(tx: &Transaction, keys: Keys, ids: &[u64]) -> Result<Vec<Key>> {
    let mut found = Vec::with_capacity(ids.len());
    for ids in ids.chunks(PREFETCH_ITEMS) {
        tx.prefetch(|reads| ids.iter().for_each(|&id| reads.key(&keys.series_id(id))));
        for &id in ids {
            found.push(record_key(tx, keys, id)?);
        }
    }
    Ok(found)
}

/// As [`record_by_id`] for each, with their reads made together.
pub(crate) fn records_by_ids(
    tx: &Transaction,
    keys: Keys,
    ids: &[u64],
) -> Result<Vec<SeriesRecord>> {
    let record_keys = record_keys(tx, keys, ids)?;
    announce_keys(tx, &record_keys);
    record_keys
        .iter()
        .map(|key| Ok(SeriesRecord::decode(&tx.get(key)?.ok_or(DANGLING)?)?))
        .collect()
}

pub(crate) fn record_by_id(tx: &Transaction, keys: Keys, id: u64) -> Result<SeriesRecord> {
    Ok(SeriesRecord::decode(&tx.get(&record_key(tx, keys, id)?)?.ok_or(DANGLING)?)?)
}

/// The start of `key`, up to the end of the part that begins at `offset`.
pub(crate) fn through_next_part(key: &[u8], offset: usize) -> Result<&[u8]> {
    let mut parts = Parts::new(&key[offset..]);
    parts.next().transpose()?;
    Ok(&key[..key.len() - parts.rest().len()])
}

/// What is left of `range` after all the keys that begin with `group`.
pub(crate) fn skip_group(range: &KeyRange, group: &[u8]) -> KeyRange {
    KeyRange::new(KeyRange::prefix(group).end(), range.end())
}

/// The measurements that `predicate` may hold for, among those that head the keys under `family`.
fn measurements(
    tx: &Transaction,
    family: Key,
    predicate: &Predicate,
    name_in: fn(&[u8]) -> Result<&str, Damaged>,
) -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    if let Some(named) = predicate.named_measurements() {
        names.extend(named.into_iter().map(String::from));
        names.sort_by_cached_key(|name| family.clone().with(name));
        names.dedup();
    } else {
        let mut range = KeyRange::prefix(&family);
        while let Some((key, value)) = tx.scan(&range, Direction::Ascending)?.next()? {
            names.push(name_in(value)?.into());
            range = skip_group(&range, through_next_part(key, family.len())?);
        }
    }
    names.retain(|name| predicate.decide_measurement(name) != Some(false));
    Ok(names)
}

/// The same among measurements with a field, which include those that are only staged.
pub(crate) fn declared_measurements(
    tx: &Transaction,
    keys: Keys,
    predicate: &Predicate,
) -> Result<Vec<String>> {
    measurements(tx, keys.fields(), predicate, |bytes| {
        FieldRecord::decode(bytes).map(|record| record.measurement)
    })
}
