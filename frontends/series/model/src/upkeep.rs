//! What follows from a delete or a new retention: empty fields lose their types, and partitions get
//! new deadlines.
//!
//! Either can take more than a transaction holds. So the statement does a bounded share, which is
//! nearly always all of it, and otherwise leaves an entry in the queue that has folding do the rest.

use trefoil_engine::{Direction, KeyRange, Transaction, queue};

use crate::fold::{self, STEP_BYTES};
use crate::layout::Keys;
use crate::read::declared_measurements;
use crate::staged::Deletion;
use crate::{Bucket, Id, Predicate, Reader, Result, Store, TimeRange, delete};

pub(crate) fn after_delete(tx: &Transaction, bucket: &Bucket, predicate: &Predicate) -> Result<()> {
    let measurements = declared_measurements(tx, bucket.keys(), predicate)?;
    match forget_empty_fields(tx, bucket, &measurements, statement_limit(tx))? {
        Some(_) => ask(tx, bucket, predicate),
        None => Ok(()),
    }
}

pub(crate) fn after_new_retention(tx: &Transaction, bucket: &Bucket) -> Result<()> {
    // A partition that is being made now would be scheduled by the old retention.
    tx.guard_range(&KeyRange::prefix(&bucket.keys().partitions()));
    let partitions = bucket.keys().read_partitions(tx, TimeRange::ALL)?;
    match schedule(tx, bucket, &partitions, statement_limit(tx))? {
        Some(_) => ask(tx, bucket, &Predicate::NONE),
        None => Ok(()),
    }
}

/// The size up to which a statement fills its transaction with upkeep.
fn statement_limit(tx: &Transaction) -> usize {
    (tx.size_bytes() + STEP_BYTES).max(tx.engine().working_memory() / 4)
}

fn ask(tx: &Transaction, bucket: &Bucket, predicate: &Predicate) -> Result<()> {
    let (range, predicate) = (TimeRange::new(0, 0), predicate.clone());
    fold::hurry(tx);
    let request = Deletion { range, predicate, asks_for_upkeep: true };
    Ok(queue::append(tx, bucket.id.0, request.encode()?)?)
}

/// Whether the bucket's queue asks for upkeep.
pub(crate) fn is_pending(tx: &Transaction, bucket: &Bucket) -> Result<bool> {
    let mut entries = tx.scan(&queue::range(bucket.id.0), Direction::Ascending)?;
    while let Some((_, entry)) = entries.next()? {
        if Deletion::decode(entry).ok().flatten().is_some_and(|entry| entry.asks_for_upkeep) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The caller must be the only folder.
pub(crate) fn finish(store: &Store, bucket: Id, request: &Deletion) -> Result<()> {
    let (listing, keys) = (store.scope.read()?, Keys(bucket.0));
    let measurements = declared_measurements(&listing, keys, &request.predicate)?;
    let partitions = keys.read_partitions(&listing, TimeRange::ALL)?;
    drop(listing);
    fold::in_steps(store, bucket, 0, |tx, bucket, &done| {
        Ok(forget_empty_fields(tx, bucket, &measurements[done..], STEP_BYTES)?
            .map(|more| done + more))
    })?;
    fold::in_steps(store, bucket, 0, |tx, bucket, &done| {
        Ok(schedule(tx, bucket, &partitions[done..], STEP_BYTES)?.map(|more| done + more))
    })
}

/// If the transaction reaches `limit_bytes` first, it returns how many of `measurements` are done.
fn forget_empty_fields(
    tx: &Transaction,
    bucket: &Bucket,
    measurements: &[String],
    limit_bytes: usize,
) -> Result<Option<usize>> {
    // Points hidden by retention count, since a longer retention would show them again.
    let reader = Reader::new(tx, bucket.keys(), TimeRange::ALL)?;
    for (done, measurement) in measurements.iter().enumerate() {
        let present = reader.field_keys(TimeRange::ALL, &Predicate::measurement(measurement))?;
        for (field, _) in reader.fields(measurement)? {
            if present.binary_search(&field).is_ok() {
                continue;
            }
            if tx.size_bytes() >= limit_bytes {
                return Ok(Some(done));
            }
            tx.delete(&bucket.keys().field(measurement, &field))?;
            // A write since the snapshot may have given the field a point.
            tx.guard_range(&queue::range(bucket.id.0));
        }
    }
    Ok(None)
}

/// If the transaction reaches `limit_bytes` first, it returns how many of `partitions` are done.
fn schedule(
    tx: &Transaction,
    bucket: &Bucket,
    partitions: &[TimeRange],
    limit_bytes: usize,
) -> Result<Option<usize>> {
    for (done, partition) in partitions.iter().enumerate() {
        if tx.size_bytes() >= limit_bytes {
            return Ok(Some(done));
        }
        delete::schedule_expiry(tx, bucket, *partition)?;
    }
    Ok(None)
}
