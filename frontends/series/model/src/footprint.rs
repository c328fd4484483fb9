//! The keys that one point occupies, all of which it shares with others.

use trefoil_engine::inspect::{Explained, Footprint};
use trefoil_engine::rights::Right;
use trefoil_engine::{Direction, queue};

use crate::chunk::Chunk;
use crate::layout::{SeriesRecord, times_from};
use crate::recent::{Stack, group_of};
use crate::staged::{Deletion, decode_points};
use crate::{Bucket, Error, Result, SeriesKey, Snapshot, TimeRange};

impl Snapshot {
    /// The staged batches, the pages and the chunk that hold a field's value at `time`, and the keys that lead there.
    pub fn footprint<'a>(
        &self,
        bucket: &Bucket,
        measurement: &str,
        tags: &mut [(&'a str, &'a str)],
        field: &str,
        time: i64,
    ) -> Result<Vec<Explained>> {
        let (tx, keys) = (&self.tx, self.bucket_to(Right::Read, bucket.id)?.keys());
        let series = SeriesKey::new(measurement, tags).map_err(Error::Invalid)?;
        let mut footprint = Footprint::new(tx);

        let mut staged = tx.scan(&queue::range(keys.0), Direction::Ascending)?;
        while let Some((key, entry)) = staged.next()? {
            if Deletion::decode(entry)?.is_none()
                && decode_points(entry)?.iter().any(|point| {
                    (&point.series, point.time) == (&series, time)
                        && point.fields.iter().any(|(name, _)| name == field)
                })
            {
                footprint.key(key)?;
            }
        }

        let record_key = keys.record(series.as_str());
        if let Some(record) =
            tx.get(&record_key)?.map(|it| SeriesRecord::decode(&it)).transpose()?
        {
            let (group, instant) = (group_of(record.id), TimeRange::inclusive(time, time));
            for (position, page) in (0..).zip(Stack::read(tx, keys, group, 0)?.pages) {
                let alone = Stack { group, pages: vec![page] };
                for ((_, field_type), pieces) in
                    alone.pieces(record.id, instant, |it| it == field)?
                {
                    if pieces.decode(*field_type)?.times.contains(&time) {
                        footprint.key(&keys.page(group, position))?;
                    }
                }
            }
            for partition in keys.read_partitions(tx, instant)? {
                for column in record.columns.iter().filter(|column| &*column.field == field) {
                    let later = times_from(&keys.chunks(partition, record.id, column.number), time);
                    if let Some((key, chunk)) = tx.scan(&later, Direction::Ascending)?.next()?
                        && Chunk::open(chunk)?.extent.contains(time)
                    {
                        footprint.key(key)?;
                    }
                }
            }
            footprint.key(&record_key)?;
            footprint.key(&keys.series_id(record.id))?;
            keys.tag_entries(&series, record.id).try_for_each(|entry| footprint.key(&entry))?;
        }
        footprint.key(&keys.field(measurement, field))?;
        Ok(footprint.finish()?)
    }
}
