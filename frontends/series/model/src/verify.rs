//! What `check` requires of a bucket. It holds between any two steps of folding.

use trefoil_engine::check::Checker;
use trefoil_engine::{Direction, Family, Key, KeyRange, ObjectId, Part, Transaction, key, queue};

use crate::chunk::{Chunk, Summary};
use crate::encoding::{Damaged, Reader};
use crate::layout::{self, FieldRecord, Keys, SeriesRecord};
use crate::read::Chunks;
use crate::recent::{Page, Stack, Stacks, Tally};
use crate::staged::Staged;
use crate::{Block, Bucket, Error, Id, Result, Snapshot, TimeRange, delete, upkeep};

pub(crate) fn verify(checker: &mut Checker, id: ObjectId) -> Result<()> {
    let tx = checker.transaction().clone();
    let snapshot = Snapshot { tx: tx.clone() };
    let Some(bucket) = snapshot.find_bucket(Id(id))? else {
        return Ok(snapshot.dependents().map_or(Ok(()), |it| it.verify(&tx, id))?);
    };
    let keys = bucket.keys();
    each(checker, &queue::range(id), |_, _, entry| verify_staged(entry))?;
    each(checker, &KeyRange::prefix(&keys.fields()), |checker, key, stored| {
        let FieldRecord { measurement, field, .. } = FieldRecord::decode(stored)?;
        if *keys.field(measurement, field) != *key {
            checker.fault(key, "a field's type is under another name");
        }
        Ok(())
    })?;
    let partitions = verify_partitions(checker, &bucket)?;
    verify_series(checker, keys, &partitions)?;
    verify_index(checker, keys)?;
    verify_pages(checker, keys, &partitions)?;
    verify_chunks(checker, keys, &partitions)
}

fn each(
    checker: &mut Checker,
    range: &KeyRange,
    mut visit: impl FnMut(&mut Checker, &[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    Ok(checker.each(range, |checker, key, value| {
        visit(checker, key, value).map_err(Error::into_engine)
    })?)
}

fn verify_staged(entry: &[u8]) -> Result<()> {
    let mut staged = Staged::default();
    staged.push(entry)?;
    let read = |series| staged.columns(series, TimeRange::ALL, |_| true).map(drop);
    staged.all().into_iter().try_for_each(read)
}

fn verify_partitions(checker: &mut Checker, bucket: &Bucket) -> Result<Vec<TimeRange>> {
    let mut partitions: Vec<TimeRange> = Vec::new();
    let is_scheduled = !upkeep::is_pending(checker.transaction(), bucket)?;
    each(checker, &KeyRange::prefix(&bucket.keys().partitions()), |checker, key, value| {
        let partition = layout::decode_partition(key, value)?;
        if partition.is_empty() || partitions.last().is_some_and(|last| last.overlaps(partition)) {
            return Err(Damaged("a partition is empty or overlaps another").into());
        }
        partitions.push(partition);
        // One that is due may have left the schedule, for a delete in the queue.
        let deadline = delete::deadline(bucket, partition)
            .filter(|it| is_scheduled && *it > checker.transaction().now());
        Ok(deadline.map_or(Ok(()), |deadline| checker.expect_deadline(key, deadline))?)
    })?;
    Ok(partitions)
}

fn verify_series(checker: &mut Checker, keys: Keys, partitions: &[TimeRange]) -> Result<()> {
    let (tx, mut highest_id) = (checker.transaction().clone(), None);
    // In the middle of a round, a series may be waiting for its first points or for its removal.
    let is_settled = tx.scan(&queue::range(keys.0), Direction::Ascending)?.next()?.is_none();
    let stacks = Stacks::default();
    each(checker, &KeyRange::prefix(&keys.records()), |checker, key, stored| {
        let record = SeriesRecord::decode(stored)?;
        if *keys.record(record.key.as_str()) != *key {
            return Err(Damaged("a series is under another name").into());
        }
        highest_id = highest_id.max(Some(record.id));
        checker.expect(&keys.series_id(record.id), key, "the entry of a series id")?;
        for entry in keys.tag_entries(&record.key, record.id) {
            checker.expect(&entry, &[], "a tag entry")?;
        }
        // A page that cannot be read is reported under its own key.
        if is_settled
            && record.columns.is_empty()
            && stacks.of(&tx, keys, record.id).is_ok_and(|stack| !stack.holds(record.id))
        {
            checker.fault(key, "a series has no points");
        }
        for column in &record.columns {
            let edge = |direction| -> Result<_> {
                let mut chunks = Chunks::new(
                    &tx,
                    keys,
                    partitions,
                    record.id,
                    column,
                    TimeRange::ALL,
                    direction,
                );
                Ok(chunks.next()?.map(Chunk::open).transpose()?.map(|chunk| chunk.extent))
            };
            let edges = edge(Direction::Ascending)?.zip(edge(Direction::Descending)?);
            if edges.map(|(first, last)| first.hull(last)) != Some(column.extent) {
                checker.fault(
                    key,
                    format!("the chunks of field {} do not span its times", column.field),
                );
            }
        }
        Ok(())
    })?;
    let next_id = tx.get(&keys.next_series())?.and_then(|stored| Reader(&stored).signed().ok());
    let least = highest_id.map_or(0, |id| id.saturating_add(1).cast_signed());
    if next_id.unwrap_or(0) < least {
        let (value, problem) =
            (layout::encode_number(least), "the next series id is in use".to_owned());
        checker.mendable(&keys.next_series(), Some(&value), problem)?;
    }
    Ok(())
}

fn series_with_id(tx: &Transaction, keys: Keys, id: u64) -> Result<Option<SeriesRecord>> {
    let stored = tx.get(&keys.series_id(id))?.map(|key| tx.get(&key)).transpose()?.flatten();
    Ok(stored.map(|stored| SeriesRecord::decode(&stored)).transpose()?.filter(|it| it.id == id))
}

fn verify_index(checker: &mut Checker, keys: Keys) -> Result<()> {
    each(checker, &KeyRange::prefix(&Key::new(keys.0, Family::INDEX)), |checker, key, _| {
        let series = match key::decode(key)?.parts.last().transpose()? {
            Some(Part::Uint(id)) => series_with_id(checker.transaction(), keys, id)?,
            _ => None,
        };
        let is_wanted = series.is_some_and(|SeriesRecord { key: series, id, .. }| {
            keys.tag_entries(&series, id).chain([keys.series_id(id)]).any(|entry| *entry == *key)
        });
        if is_wanted { Ok(()) } else { Ok(checker.stray(key, "an entry of the tag index")?) }
    })
}

fn verify_pages(checker: &mut Checker, keys: Keys, partitions: &[TimeRange]) -> Result<()> {
    let mut previous: Option<(u64, u64, Tally)> = None;
    let has_partition = |time: &i64| {
        let place = partitions.partition_point(|partition| partition.stop <= *time);
        partitions.get(place).is_some_and(|partition| partition.contains(*time))
    };
    each(checker, &KeyRange::prefix(&keys.pages()), |checker, key, stored| {
        let ((group, position), page) = (layout::decode_page_key(key)?, Page::open(stored, None)?);
        let tally = page.tally;
        let follows = match previous.replace((group, position, tally)).filter(|it| it.0 == group) {
            Some((_, below, its)) => below + 1 == position && tally.extent.covers(its.extent),
            None => position == 0,
        };
        if !follows {
            return Err(Damaged("a page does not follow from the one below it").into());
        }
        let stack = Stack { group, pages: vec![page] };
        for id in stack.series() {
            if checker.transaction().get(&keys.series_id(id))?.is_none() {
                return Err(Damaged("a page has points of no series").into());
            }
            for ((_, field_type), pieces) in stack.pieces(id, TimeRange::ALL, |_| true)? {
                let block = pieces.decode(*field_type)?;
                if block.extent() != pieces.extent
                    || !block.times.iter().all(|it| tally.extent.contains(*it) && has_partition(it))
                {
                    return Err(
                        Damaged("a page's times are beyond its span or any partition").into()
                    );
                }
            }
        }
        Ok(())
    })
}

fn verify_chunks(checker: &mut Checker, keys: Keys, partitions: &[TimeRange]) -> Result<()> {
    let mut previous: Option<(Key, TimeRange)> = None;
    each(checker, &KeyRange::prefix(&Key::new(keys.0, Family::CHUNK)), |checker, key, stored| {
        let chunk = Chunk::open(stored)?;
        let block = verify_contents(&chunk)?;
        let mut parts = key::decode(key)?.parts;
        let (_, id, number) = (parts.int()?, parts.uint()?, parts.uint()?);
        let series = series_with_id(checker.transaction(), keys, id)?;
        let mut columns = series.iter().flat_map(|series| &series.columns);
        if !columns.any(|it| it.number == number && it.field_type == block.values.field_type()) {
            return Err(Damaged("a chunk belongs to no field of any series").into());
        }
        let place = partitions.partition_point(|partition| partition.stop <= chunk.extent.start);
        let partition = partitions.get(place).filter(|partition| partition.covers(chunk.extent));
        let prefix = partition
            .map(|partition| keys.chunks(*partition, id, number))
            .filter(|prefix| *prefix.clone().with(chunk.extent.stop - 1) == *key)
            .ok_or(Damaged("a chunk's times are not those of its key or its partition"))?;
        match previous.replace((prefix.clone(), chunk.extent)) {
            Some((earlier, extent)) if earlier == prefix && extent.overlaps(chunk.extent) => {
                Err(Damaged("a chunk overlaps the one before it").into())
            }
            _ => Ok(()),
        }
    })
}

fn verify_contents(chunk: &Chunk) -> Result<Block, Damaged> {
    let block = chunk.decode()?;
    if !block.times.is_sorted_by(|a, b| a < b) || block.extent() != Some(chunk.extent) {
        return Err(Damaged("a chunk's times are out of order or beyond its span"));
    }
    if chunk.summary()?.is_some_and(|stated| {
        let due = Summary::of(&block, 0..block.len());
        let due = due.map(|it| Summary { last: stated.last.as_ref().and(it.last), ..it });
        Some(stated.encode(0)) != due.map(|it| it.encode(0))
    }) {
        return Err(Damaged("a chunk's summary is not that of its points"));
    }
    let mut stated = Vec::new();
    chunk.each_hour(|hour| stated.push(hour))?;
    if !stated.is_empty() && stated != crate::chunk::hours::of(&block, 0..block.len()) {
        return Err(Damaged("a chunk's hours are not those of its points"));
    }
    Ok(block)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Values;
    use crate::chunk::{encode_one, hours};
    use crate::time::SECOND;

    #[test]
    fn any_flipped_bit_that_changes_the_hours_of_a_chunk_is_noticed() {
        let numbers = || (0..300_i64).map(|step| step.pow(4) % 1009);
        let floats = Values::Float(numbers().map(|it| it as f64 + 0.5).collect());
        let tenths = Values::Float(numbers().map(|it| it as f64 / 10.0).collect());
        for values in [floats, tenths, Values::Integer(numbers().collect())] {
            let block = Block { times: (0..300).map(|step| step * 60 * SECOND).collect(), values };
            let listed = |chunk: &Chunk| {
                let mut found = Vec::new();
                chunk.each_hour(|hour| found.push(hour)).map(|()| found).ok()
            };
            let (bytes, due) = (encode_one(&block, 0..300), Some(hours::of(&block, 0..300)));
            assert_eq!(listed(&Chunk::open(&bytes).unwrap()), due);
            let (mut unreadable, mut wrong) = (0, 0);
            // The header, the summary and the hours take fewer bytes than this.
            for bit in 0..8 * 100 {
                let mut damaged = bytes.clone();
                damaged[bit / 8] ^= 1 << (bit % 8);
                let Ok(chunk) = Chunk::open(&damaged) else { continue };
                let found = listed(&chunk);
                // Without a list the points are decoded. A chunk that has moved in time no longer fits its key.
                let is_listed = found.as_ref().is_none_or(|hours| !hours.is_empty());
                if found != due && is_listed && Some(chunk.extent) == block.extent() {
                    assert!(verify_contents(&chunk).is_err(), "bit {bit}");
                    *(if found.is_some() { &mut wrong } else { &mut unreadable }) += 1;
                }
            }
            assert!(unreadable > 0 && wrong > 40, "{unreadable} and {wrong}");
        }
    }
}
