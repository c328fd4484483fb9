//! Deletes and retention. Both only add an entry to the queue: readers honour it at once, and
//! folding removes the chunks.

use trefoil_engine::rights::Right;
use trefoil_engine::{Timestamp, Transaction, expiry, key, queue};

use crate::changes::{self, Kind};
use crate::staged::Deletion;
use crate::{
    Bucket, Id, Predicate, Result, Snapshot, Store, TimeRange, TimeSeries, fold, layout, upkeep,
};

impl Store {
    /// Deletes the points in `range` that `predicate` holds for. A field with no point left in its
    /// measurement loses its type, and a series with none is no longer listed.
    pub fn delete(&self, bucket: &Bucket, range: TimeRange, predicate: &Predicate) -> Result<()> {
        self.remove(bucket, range, predicate, Kind::Delete)
    }

    fn remove(
        &self,
        bucket: &Bucket,
        range: TimeRange,
        predicate: &Predicate,
        cause: Kind,
    ) -> Result<()> {
        self.statement(|snapshot| {
            let bucket = snapshot.bucket_to(Right::Write, bucket.id)?;
            if self.scope.transaction().is_none() {
                snapshot.tx.makes_room();
            }
            let entry = Deletion { range, predicate: predicate.clone(), asks_for_upkeep: false };
            let entry = entry.encode()?;
            changes::record(snapshot, &bucket, cause, &entry)?;
            queue::append(&snapshot.tx, bucket.id.0, entry)?;
            fold::hurry(&snapshot.tx);
            upkeep::after_delete(&snapshot.tx, &bucket, predicate)
        })
    }
}

/// When the last point that `partition` can hold passes retention.
pub(crate) fn deadline(bucket: &Bucket, partition: TimeRange) -> Option<Timestamp> {
    let nanoseconds = partition.stop.saturating_add(bucket.settings.retention?);
    Some(Timestamp::from_micros(nanoseconds.div_euclid(1000) + 1))
}

pub(crate) fn schedule_expiry(
    tx: &Transaction,
    bucket: &Bucket,
    partition: TimeRange,
) -> Result<()> {
    let key = bucket.keys().partitions().with(partition.start);
    Ok(deadline(bucket, partition)
        .map_or(Ok(()), |deadline| expiry::schedule(tx, deadline, &key))?)
}

/// Deletes the partition under `key` if its time has come, or says when it will. The later ones that
/// are due go with it, since each delete in the queue slows every reader, and takes a round.
pub(crate) fn expire_partition(snapshot: &Snapshot, key: &[u8]) -> Result<Option<Timestamp>> {
    let Some((bucket, value)) =
        snapshot.find_bucket(Id(key::decode(key)?.object))?.zip(snapshot.tx.get(key)?)
    else {
        return Ok(None);
    };
    let partition = layout::decode_partition(key, &value)?;
    let (tx, keys) = (&snapshot.tx, bucket.keys());
    let is_due = |partition: &TimeRange| {
        deadline(&bucket, *partition).is_some_and(|deadline| deadline <= tx.now())
    };
    if !is_due(&partition) {
        return Ok(deadline(&bucket, partition));
    }
    if !TimeSeries::read_queue(tx, keys)?.empties(partition) {
        let aged = TimeRange::new(partition.start, bucket.retained(snapshot.now()).start);
        let due = keys.read_partitions(tx, aged)?.into_iter().filter(is_due);
        let range = due.fold(partition, TimeRange::hull);
        snapshot.store().remove(&bucket, range, &Predicate::ALL, Kind::Expire)?;
    }
    Ok(None)
}
