//! Puts points into the chunks of one column in one partition.
//!
//! Points inside a chunk's span are merged into it. The others form a new chunk, which absorbs its
//! neighbours while they are no more than twice its size, like the carries of a binary counter:
//!
//! ```text
//! [2048][512][128][40] + [30]   ->   [2048][512][198]
//! ```
//!
//! So a sensor that sends a point a minute ends up in full chunks, each point is rewritten only a
//! few times on the way, and a full chunk is touched again only by a late point inside it. The last
//! points of a partition absorb all the short chunks before them, since no more will come to do it.

use trefoil_engine::{Cursor, Direction, Key, Reads, Transaction};

use super::{STEP_BYTES, is_full};
use crate::chunk::{self, Chunk, FOLDED_POINTS, MAX_TEXT_BYTES};
use crate::layout::{times_before, times_from};
use crate::{Block, Result, TimeRange};

/// A chunk of fewer points is not worth its key, and is always absorbed.
pub(super) const TINY_POINTS: usize = 32;

/// Announces what [`insert`] reads first, for points from `time` on.
pub(super) fn announce(prefix: &Key, time: i64, occupied: TimeRange, reads: &mut Reads) {
    /// The carries of most rounds end within so many chunks.
    const NEIGHBOURS: usize = 5;
    if time < occupied.stop {
        reads.range(times_from(prefix, time), Direction::Ascending, NEIGHBOURS);
    }
    reads.range(times_before(prefix, time), Direction::Descending, NEIGHBOURS);
}

/// Returns how many of `points` it stored before the transaction filled up. `occupied` bounds the
/// points that are stored already, if there are any. `are_last` says that the column goes on in a later partition.
pub(super) fn insert(
    tx: &Transaction,
    prefix: &Key,
    points: &Block,
    occupied: Option<TimeRange>,
    are_last: bool,
) -> Result<usize> {
    let Some(occupied) = occupied else { return write(tx, prefix, points).map(|()| points.len()) };
    let mut done = 0;
    while let Some(&time) = points.times.get(done) {
        let mut following = (time < occupied.stop)
            .then(|| tx.scan(&times_from(prefix, time), Direction::Ascending))
            .transpose()?;
        let next = following.as_mut().map(|cursor| cursor.next()).transpose()?.flatten();
        let is_large = next.is_some_and(|(_, bytes)| bytes.len() > STEP_BYTES);
        let next =
            next.map(|(key, bytes)| Chunk::open(bytes).map(|chunk| (key, chunk))).transpose()?;
        let mut take_until = |stop| {
            let taken = points.slice(points.positions(TimeRange::new(time, stop)));
            done += taken.len();
            taken
        };
        let block = match next {
            // Older files have long strings at the end of a chunk. Two may not fit in a transaction.
            Some((key, chunk)) if chunk.extent.contains(time) && is_large && chunk.count > 1 => {
                tx.delete(key)?;
                chunk.decode()?
            }
            Some((key, chunk)) if chunk.extent.contains(time) => {
                absorb(tx, key, &chunk, take_until(chunk.extent.stop))?
            }
            _ => {
                let mut block =
                    take_until(next.as_ref().map_or(i64::MAX, |(_, chunk)| chunk.extent.start));
                // Points that are still to come may fall in the gaps after this one.
                if next.is_some() && done == points.len() {
                    let later = tx.scan(&times_from(prefix, time), Direction::Ascending)?;
                    block = absorb_neighbours(later, block, false)?;
                }
                let takes_all = are_last && next.is_none();
                let earlier = tx.scan(&times_before(prefix, time), Direction::Descending)?;
                absorb_neighbours(earlier, block, takes_all)?
            }
        };
        write(tx, prefix, &block)?;
        if is_full(tx) {
            break;
        }
    }
    Ok(done)
}

fn absorb_neighbours(mut neighbours: Cursor, mut block: Block, takes_all: bool) -> Result<Block> {
    let tx = &neighbours.transaction().clone();
    // Packed chunks, and text that compresses well, make long rows of chunks that do not look full.
    let (most_points, most_text_bytes) =
        (block.len() + FOLDED_POINTS, block.text_bytes() + MAX_TEXT_BYTES);
    while block.len() < most_points
        && block.text_bytes() < most_text_bytes
        && let Some((key, bytes)) = neighbours.next()?
    {
        let chunk = Chunk::open(bytes)?;
        if chunk.is_full() || !takes_all && chunk.count > TINY_POINTS.max(2 * block.len()) {
            break;
        }
        block = absorb(tx, key, &chunk, block)?;
    }
    Ok(block)
}

fn absorb(tx: &Transaction, key: &[u8], chunk: &Chunk, newer: Block) -> Result<Block> {
    tx.delete(key)?;
    let mut block = chunk.of_type(newer.values.field_type())?.decode()?;
    block.merge(newer);
    Ok(block)
}

pub(super) fn write(tx: &Transaction, prefix: &Key, block: &Block) -> Result<()> {
    Ok(chunk::encode(block)
        .try_for_each(|(last_time, bytes)| tx.put(&prefix.clone().with(last_time), bytes))?)
}
