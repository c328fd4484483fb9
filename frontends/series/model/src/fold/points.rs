//! Folds staged points: gives new series their ids and index entries, and hands each group its points.

use std::collections::BTreeSet;

use trefoil_engine::{Direction, KeyRange, Lookahead, PREFETCH_ITEMS, Reads, Transaction};

use super::changes::Changes;
use super::groups::Group;
use super::ids::Ids;
use super::{in_steps, is_full};
use crate::layout::{Keys, SeriesRecord, encode_number};
use crate::recent::{Columns, GROUP_SERIES, Stack, group_of};
use crate::staged::Staged;
use crate::{Bucket, Id, Result, SeriesKey, Store, TimeRange, TimeSeries};

pub(super) fn apply(store: &Store, bucket: Id, staged: &Staged) -> Result<()> {
    let keys = Keys(bucket.0);
    let Some(series) = identify(store, bucket, staged)? else { return Ok(()) };
    let decode = |&(id, series): &(u64, usize)| -> Result<(u64, Columns)> {
        Ok((id, staged.columns(series, TimeRange::ALL, |_| true)?))
    };
    let (tx, mut changes) = (store.scope.read()?, Changes::new(store, bucket));
    // A few series can afford to rewrite their last chunks in every round.
    let uses_pages = keys.read_next_series(&tx)? > GROUP_SERIES;
    let mut previous: Option<Group> = None;
    let mut groups = series.chunk_by(|left, right| group_of(left.0) == group_of(right.0));
    let announce = |members: &&[(u64, usize)], reads: &mut Reads| {
        Stack::announce(keys, group_of(members[0].0), reads)
    };
    let mut ahead = Lookahead::new(&tx);
    while let Some(members) = ahead.next(&tx, || Result::<_>::Ok(groups.next()), announce)? {
        let number = group_of(members[0].0);
        let group =
            previous.map_or_else(|| Group::open(&tx, keys, number), |it| it.neighbour(number))?;
        group.add(members.iter().map(decode), uses_pages, &mut changes)?;
        previous = Some(group);
    }
    drop(tx);
    changes.commit()
}

/// Sorts the series by their ids, which the new ones get here. `None` if the bucket is gone.
fn identify(store: &Store, bucket: Id, staged: &Staged) -> Result<Option<Vec<(u64, usize)>>> {
    let series = staged.all();
    let (mut known, mut new) = (Vec::with_capacity(series.len()), Vec::new());
    let mut ids = Ids::new(store.scope.read()?, Keys(bucket.0));
    for batch in series.chunks(PREFETCH_ITEMS) {
        ids.announce(batch.iter().map(|&series| staged.name(series)));
        for &series in batch {
            match ids.of(staged.name(series))? {
                Some(id) => known.push((id, series)),
                None => new.push(series),
            }
        }
    }
    drop(ids);
    let old = known.len();
    if !new.is_empty() {
        in_steps(store, bucket, 0, |tx, bucket, &done| {
            known.truncate(old + done);
            let mut step = Step::begin(tx, bucket)?;
            for &series in new[done..].iter().take_while(|_| !is_full(tx)) {
                known.push((step.add(&SeriesKey::from_stored(staged.name(series)))?, series));
            }
            step.end().map(|()| (known.len() < series.len()).then_some(known.len() - old))
        })?;
    }
    known.sort_by_key(|(id, _)| *id);
    Ok((known.len() == series.len()).then_some(known))
}

struct Step<'a> {
    tx: &'a Transaction,
    bucket: &'a Bucket,
    first_id: u64,
    new_series: Vec<SeriesKey>,
}

impl<'a> Step<'a> {
    fn begin(tx: &'a Transaction, bucket: &'a Bucket) -> Result<Self> {
        let first_id = bucket.keys().read_next_series(tx)?;
        Ok(Self { tx, bucket, first_id, new_series: Vec::new() })
    }

    fn next_id(&self) -> u64 {
        self.first_id + self.new_series.len() as u64
    }

    fn add(&mut self, series: &SeriesKey) -> Result<u64> {
        let (keys, id) = (self.bucket.keys(), self.next_id());
        let key = &keys.record(series.as_str());
        self.new_series.push(series.clone());
        self.tx.put(key, SeriesRecord { key: series.clone(), id, columns: Vec::new() }.encode())?;
        self.tx.put(&keys.series_id(id), key.to_vec())?;
        keys.tag_entries(series, id).try_for_each(|entry| self.tx.put(&entry, Vec::new()))?;
        Ok(id)
    }

    fn end(self) -> Result<()> {
        if self.new_series.is_empty() {
            return Ok(());
        }
        self.tx.put(&self.bucket.keys().next_series(), encode_number(self.next_id() as i64))?;
        // Counting a tag's values reads its index, so it is done only each time the series double.
        let limit = TimeSeries::of(self.tx.engine()).runaway_tag_values;
        if (self.first_id / limit).checked_ilog2() != (self.next_id() / limit).checked_ilog2() {
            self.warn_of_runaway_tags(limit)?;
        }
        Ok(())
    }

    fn warn_of_runaway_tags(&self, limit: u64) -> Result<()> {
        let tags = self
            .new_series
            .iter()
            .flat_map(|series| series.tags().map(|(tag, _)| (series.measurement(), tag)));
        for (measurement, tag) in tags.collect::<BTreeSet<_>>() {
            let prefix = self.bucket.keys().tags(measurement).with(tag);
            let mut entries = self.tx.scan(&KeyRange::prefix(&prefix), Direction::Ascending)?;
            let (mut values, mut previous) = (0, Vec::new());
            while let Some((entry, _)) = entries.next()?.filter(|_| values < limit) {
                let group = crate::read::through_next_part(entry, prefix.len())?;
                if group != previous {
                    (values, previous) = (values + 1, group.to_vec());
                }
            }
            if values >= limit {
                let bucket = self.bucket.name.as_str();
                tracing::warn!(
                    bucket,
                    measurement,
                    tag,
                    "a tag has {limit} or more values, each a series of its own; it may belong in a field"
                );
            }
        }
        Ok(())
    }
}
