//! What `compact` does to a bucket: leaves each group one page at most, and each column as few chunks as it needs.

use trefoil_engine::{Direction, Family, Key, KeyRange, key};

use super::changes::Changes;
use super::groups::Group;
use super::{STEP_BYTES, in_steps};
use crate::chunk::{self, Chunk, FOLDED_POINTS};
use crate::layout::Keys;
use crate::read::skip_group;
use crate::{Block, FieldType, Id, Result, Store};

/// How many points are recut at once.
const BATCH_POINTS: usize = 1 << 16;

/// The caller must be the only folder.
pub(super) fn apply(store: &Store, bucket: Id) -> Result<()> {
    merge_pages(store, bucket)?;
    join_chunks(store, bucket)
}

fn merge_pages(store: &Store, bucket: Id) -> Result<()> {
    let (tx, keys, mut changes) =
        (store.scope.read()?, Keys(bucket.0), Changes::new(store, bucket));
    let mut rest = KeyRange::prefix(&keys.pages());
    while let Some((key, _)) = tx.scan(&rest, Direction::Ascending)?.next()? {
        let (group, _) = crate::layout::decode_page_key(key)?;
        Group::open(&tx, keys, group)?.tidy(&mut changes)?;
        rest = skip_group(&rest, &keys.pages().with(group));
    }
    changes.commit()
}

fn join_chunks(store: &Store, bucket: Id) -> Result<()> {
    let family = Key::new(bucket.0, Family::CHUNK);
    let mut entries = store.scope.read()?.scan(&KeyRange::prefix(&family), Direction::Ascending)?;
    let mut joiner = Joiner { store, bucket, changes: Vec::new(), bytes: 0 };
    let mut open: Option<Run> = None;
    while let Some((key, bytes)) = entries.next()? {
        let is_over = |run: &mut Run| !key.starts_with(&run.prefix) || run.count >= BATCH_POINTS;
        if let Some(ended) = open.take_if(is_over) {
            joiner.recut(ended)?;
        }
        let chunk = Chunk::open(bytes)?;
        // Text is cut by its size.
        if chunk.field_type == FieldType::String {
            continue;
        }
        let mut parts = key::decode(key)?.parts;
        let prefix = family.clone().with(parts.int()?).with(parts.uint()?).with(parts.uint()?);
        let field_type = chunk.field_type;
        let run = open.get_or_insert(Run { prefix, field_type, count: 0, chunks: Vec::new() });
        run.count += chunk.count;
        run.chunks.push((Key::from_bytes(key), bytes.to_vec()));
    }
    open.map_or(Ok(()), |last| joiner.recut(last))?;
    joiner.commit()
}

/// Consecutive chunks of one column in one partition.
struct Run {
    prefix: Key,
    field_type: FieldType,
    count: usize,
    chunks: Vec<(Key, Vec<u8>)>,
}

struct Joiner<'a> {
    store: &'a Store,
    bucket: Id,
    /// In order. They are committed only at moments when every point is in exactly one chunk.
    changes: Vec<(Key, Option<Vec<u8>>)>,
    bytes: usize,
}

impl Joiner<'_> {
    fn recut(&mut self, Run { prefix, field_type, count, chunks }: Run) -> Result<()> {
        if chunks.len() <= count.div_ceil(FOLDED_POINTS) {
            return Ok(());
        }
        let mut points = Block::new(field_type);
        for (key, bytes) in chunks {
            points.append(Chunk::open(&bytes)?.of_type(field_type)?.decode()?);
            self.bytes += key.len();
            self.changes.push((key, None));
        }
        for (last_time, bytes) in chunk::encode(&points) {
            self.bytes += prefix.len() + bytes.len();
            self.changes.push((prefix.clone().with(last_time), Some(bytes)));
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
