//! Recuts chunks so that they fill pages.
//!
//! Folding cuts chunks by their number of points, which leaves on average half a chunk of each page
//! unused. Cutting by size takes several tries at encoding, so it is done only when the file is compacted.

use trefoil_engine::{Direction, Key, KeyRange, Transaction};

use super::{STEP_BYTES, in_steps};
use crate::chunk::{self, Chunk, MAX_POINTS};
use crate::layout::Keys;
use crate::read::Records;
use crate::{Block, FieldType, Id, Predicate, Result, Store, TimeRange};

/// Two chunks of this size fill a page of 4 KiB, with their keys and what the tree adds.
const CHUNK_BYTES: usize = 2004;
/// A chunk this close to that size is not worth another try.
const SLACK_BYTES: usize = 40;
/// How many points are recut at once.
const BATCH_POINTS: usize = 1 << 18;

/// The caller must be the only folder.
pub(super) fn apply(store: &Store, bucket: Id) -> Result<()> {
    let (keys, listing) = (Keys(bucket.0), store.scope.read()?);
    let partitions = keys.read_partitions(&listing, TimeRange::ALL)?;
    let mut packer = Packer { store, bucket, changes: Vec::new(), bytes: 0 };
    for record in Records::select(&listing, keys, &Predicate::ALL)? {
        let (_, record) = record?;
        // Text compresses better in the larger chunks that it has.
        for column in record.columns.iter().filter(|it| it.field_type != FieldType::String) {
            for &partition in partitions.iter().filter(|it| it.overlaps(column.extent)) {
                let prefix = keys.chunks(partition, record.id, column.number);
                packer.column(&listing, &prefix, column.field_type)?;
            }
        }
    }
    packer.commit()
}

struct Packer<'a> {
    store: &'a Store,
    bucket: Id,
    /// In order. They are committed only at moments when every point is in exactly one chunk.
    changes: Vec<(Key, Option<Vec<u8>>)>,
    bytes: usize,
}

impl Packer<'_> {
    fn column(&mut self, listing: &Transaction, prefix: &Key, field_type: FieldType) -> Result<()> {
        let mut entries = listing.scan(&KeyRange::prefix(prefix), Direction::Ascending)?;
        // The points taken up, and the keys that they are stored under.
        let (mut points, mut old_keys) = (Block::new(field_type), Vec::new());
        let mut needs_cutting = false;
        while let Some((key, bytes)) = entries.next()? {
            let chunk = Chunk::open(bytes)?;
            if points.is_empty() && is_packed(chunk.count, bytes.len()) {
                continue;
            }
            needs_cutting = !points.is_empty() || bytes.len() > CHUNK_BYTES;
            points.append(chunk.of_type(field_type)?.decode()?);
            old_keys.push(Key::from_bytes(key));
            if points.len() >= BATCH_POINTS {
                points = self.recut(prefix, &points, &mut old_keys)?;
            }
        }
        if needs_cutting {
            self.recut(prefix, &points, &mut old_keys)?;
        }
        Ok(())
    }

    /// Returns the points of the last new chunk, which may have room for more, and leaves its key in `keys`.
    fn recut(&mut self, prefix: &Key, points: &Block, keys: &mut Vec<Key>) -> Result<Block> {
        self.changes.extend(keys.drain(..).map(|key| (key, None)));
        let (mut last, mut guess) = (0..0, MAX_POINTS / 2);
        while last.end < points.len() {
            let (count, bytes) = cut(points, last.end, guess);
            (last, guess) = (last.end..last.end + count, count);
            self.bytes += CHUNK_BYTES;
            self.changes.push((prefix.clone().with(points.times[last.end - 1]), Some(bytes)));
        }
        keys.extend(self.changes.last().map(|(key, _)| key.clone()));
        if self.bytes >= STEP_BYTES {
            self.commit()?;
        }
        Ok(points.slice(last))
    }

    fn commit(&mut self) -> Result<()> {
        let changes = std::mem::take(&mut self.changes);
        self.bytes = 0;
        in_steps(self.store, self.bucket, (), |tx, _, ()| {
            for (key, chunk) in &changes {
                chunk.clone().map_or_else(|| tx.delete(key), |chunk| tx.put(key, chunk))?;
            }
            Ok(None)
        })
    }
}

fn is_packed(count: usize, bytes: usize) -> bool {
    bytes <= CHUNK_BYTES && (count == MAX_POINTS || bytes + SLACK_BYTES >= CHUNK_BYTES)
}

/// About the longest chunk from `start` on that fits, and its number of points.
fn cut(points: &Block, start: usize, guess: usize) -> (usize, Vec<u8>) {
    // One point always fits, and the bounds close in with each try.
    let (mut best, mut too_many) = ((0, Vec::new()), MAX_POINTS.min(points.len() - start) + 1);
    let mut count = guess;
    for tries in 0.. {
        if best.0 + 1 == too_many || is_packed(best.0, best.1.len()) {
            break;
        }
        // Size is nearly proportional to length, but where it is not, halving must take over.
        count = if tries < 4 { count } else { best.0.midpoint(too_many) };
        count = count.clamp(best.0 + 1, too_many - 1);
        let bytes = chunk::encode_one(points, start..start + count);
        let next = count * (CHUNK_BYTES - SLACK_BYTES / 2) / bytes.len();
        if bytes.len() <= CHUNK_BYTES {
            best = (count, bytes);
        } else {
            too_many = count;
        }
        count = next;
    }
    best
}
