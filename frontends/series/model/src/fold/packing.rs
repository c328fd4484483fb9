//! Recuts chunks so that they fill pages.
//!
//! Folding cuts chunks by their number of points, which leaves on average half a chunk of each page
//! unused. Cutting by size takes several tries at encoding, so it is done only when the file is compacted.
//!
//! Compaction fills pages in key order, and starts a new one when an entry does not fit. This follows
//! the same rule, so a column's first chunk takes what the column before it left of a page.

use trefoil_engine::{Direction, Family, Key, KeyRange, key};

use super::{STEP_BYTES, in_steps};
use crate::chunk::{self, Chunk, MAX_POINTS};
use crate::{Block, FieldType, Id, Result, Store};

/// What a page of the file has room for.
const PAGE_BYTES: usize = 4092;
/// What a chunk takes in a page beside its own bytes and its key's prefix: a time, and the tree's share.
const ENTRY_BYTES: usize = 18;
/// A shorter chunk would be mostly header.
const LEAST_ROOM_BYTES: usize = 320;
/// A chunk this close to filling its room is not worth another try.
const SLACK_BYTES: usize = 16;
/// How many points are recut at once.
const BATCH_POINTS: usize = 1 << 18;

/// The caller must be the only folder.
pub(super) fn apply(store: &Store, bucket: Id) -> Result<()> {
    let family = Key::new(bucket.0, Family::CHUNK);
    let mut entries = store.scope.read()?.scan(&KeyRange::prefix(&family), Direction::Ascending)?;
    let mut packer = Packer { store, bucket, changes: Vec::new(), bytes: 0, room: PAGE_BYTES };
    let mut open: Option<Run> = None;
    while let Some((key, bytes)) = entries.next()? {
        if let Some(ended) = open.take_if(|run| !key.starts_with(&run.prefix)) {
            packer.recut(ended)?;
        }
        let chunk = Chunk::open(bytes)?;
        // Text compresses better in the larger chunks that it has.
        if chunk.field_type == FieldType::String {
            continue;
        }
        let mut parts = key::decode(key)?.parts;
        let prefix = family.clone().with(parts.int()?).with(parts.uint()?).with(parts.uint()?);
        let run = open.get_or_insert_with(|| Run {
            prefix,
            points: Block::new(chunk.field_type),
            keys: Vec::new(),
        });
        run.points.append(chunk.of_type(run.points.values.field_type())?.decode()?);
        run.keys.push(Key::from_bytes(key));
        if let Some(long) = open.take_if(|run| run.points.len() >= BATCH_POINTS) {
            packer.recut(long)?;
        }
    }
    open.map_or(Ok(()), |last| packer.recut(last))?;
    packer.commit()
}

/// Consecutive points of one column in one partition, and the keys that they are stored under.
struct Run {
    prefix: Key,
    points: Block,
    keys: Vec<Key>,
}

struct Packer<'a> {
    store: &'a Store,
    bucket: Id,
    /// In order. They are committed only at moments when every point is in exactly one chunk.
    changes: Vec<(Key, Option<Vec<u8>>)>,
    bytes: usize,
    /// What is left of the page that is being filled.
    room: usize,
}

impl Packer<'_> {
    fn recut(&mut self, Run { prefix, points, keys }: Run) -> Result<()> {
        self.changes.extend(keys.into_iter().map(|key| (key, None)));
        let overhead = prefix.len() + ENTRY_BYTES;
        let (mut done, mut points_per_page) = (0, MAX_POINTS / 2);
        while done < points.len() {
            if self.room < LEAST_ROOM_BYTES {
                self.room = PAGE_BYTES;
            }
            let guess = points_per_page * self.room / PAGE_BYTES;
            let (count, bytes) = cut(&points, done, self.room - overhead, guess);
            done += count;
            points_per_page = count * PAGE_BYTES / (bytes.len() + overhead);
            self.room -= bytes.len() + overhead;
            self.bytes += bytes.len() + overhead;
            self.changes.push((prefix.clone().with(points.times[done - 1]), Some(bytes)));
        }
        if self.bytes >= STEP_BYTES { self.commit() } else { Ok(()) }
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

/// About the longest chunk from `start` on that fits in `room`, and its number of points.
fn cut(points: &Block, start: usize, room: usize, guess: usize) -> (usize, Vec<u8>) {
    // One point always fits, and the bounds close in with each try.
    let (mut best, mut too_many) = ((0, Vec::new()), MAX_POINTS.min(points.len() - start) + 1);
    let mut count = guess;
    for tries in 0.. {
        if best.0 + 1 == too_many || best.1.len() + SLACK_BYTES >= room {
            break;
        }
        // Size is nearly proportional to length, but where it is not, halving must take over.
        count = if tries < 4 { count } else { best.0.midpoint(too_many) };
        count = count.clamp(best.0 + 1, too_many - 1);
        let bytes = chunk::encode_one(points, start..start + count);
        let next = count * (room - SLACK_BYTES / 2) / bytes.len();
        if bytes.len() <= room {
            best = (count, bytes);
        } else {
            too_many = count;
        }
        count = next;
    }
    best
}
