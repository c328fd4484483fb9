//! Lets one cursor walk on through the chunks of neighbouring series.
//!
//! A scan mostly meets series in the order of their ids, which is that of their chunks. Where those are short, stepping
//! over the other fields' costs a small part of a seek, which searches every run of the store.

use parking_lot::Mutex;
use trefoil_engine::Cursor;

use crate::Result;

/// Passing over this much costs about as much as a seek.
const MOST_PASSED_BYTES: usize = 4 << 10;
const STEP_COST_BYTES: usize = 128;
/// A walk that leads nowhere costs about two seeks, so this many come before each.
const SEEKS_BEFORE_A_WALK: usize = 16;
/// Each holds a block of every run.
const MOST_PARKED: usize = 16;

/// One column's chunks in one partition. They are in the order of their keys.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Stop {
    pub(super) partition: i64,
    pub(super) series: u64,
    pub(super) column: u64,
}

/// How to get to a stop.
pub(super) enum Way {
    /// Here is a cursor at its first wanted key, or at the next key there is.
    Arrived(Cursor),
    /// Open a cursor that reaches to the end of the partition, and park it afterwards.
    BeginWalk,
    Seek,
}

/// The cursors that the columns of one scan hand on to each other.
#[derive(Default)]
pub(super) struct Walks(Mutex<State>);

#[derive(Default)]
struct State {
    /// At most one for each partition. It is at an entry, and has passed none that lies beyond its last stop.
    parked: Vec<(Stop, Cursor)>,
    seeks: usize,
}

impl Walks {
    /// The keys of `stop` are wanted from `start` on.
    pub(super) fn way_to(&self, stop: Stop, start: &[u8]) -> Result<Way> {
        let mut state = self.0.lock();
        let Some(place) = state.parked.iter().position(|it| it.0.partition == stop.partition)
        else {
            state.seeks += 1;
            let begins = state.seeks.is_multiple_of(SEEKS_BEFORE_A_WALK);
            return Ok(if begins { Way::BeginWalk } else { Way::Seek });
        };
        // A series that is read again, or its fields in another order, leaves the walk for the next one.
        let last = state.parked[place].0;
        if last.series == stop.series && last >= stop {
            return Ok(Way::Seek);
        }
        let (_, mut cursor) = state.parked.swap_remove(place);
        drop(state);
        let arrives = last < stop && walk(&mut cursor, start)?;
        Ok(if arrives { Way::Arrived(cursor) } else { Way::Seek })
    }

    pub(super) fn park(&self, stop: Stop, cursor: Cursor) {
        let parked = &mut self.0.lock().parked;
        if parked.len() < MOST_PARKED && parked.iter().all(|it| it.0.partition != stop.partition) {
            parked.push((stop, cursor));
        }
    }
}

/// Moves on to the first key from `start` on. False if that is too far.
fn walk(cursor: &mut Cursor, start: &[u8]) -> Result<bool> {
    let (mut entry, mut passed_bytes) = (cursor.current(), 0);
    while entry.0 < start {
        passed_bytes += STEP_COST_BYTES + entry.1.len();
        if passed_bytes > MOST_PASSED_BYTES {
            return Ok(false);
        }
        let Some(next) = cursor.next()? else { return Ok(false) };
        entry = next;
    }
    Ok(true)
}
