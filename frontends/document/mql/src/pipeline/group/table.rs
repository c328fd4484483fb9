//! The hash table of a `$group`: each key's number, and the states of the groups side by side.

use foldhash::HashMap;

use super::Totals;
use crate::Value;
use crate::accumulator::State;
use crate::value::memory::ALLOCATION_BYTES;

/// Groups lie in pages, so that growing copies none of them.
const PAGE_GROUPS: usize = 512;
/// One entry of a map, with the room that the map keeps free.
const SLOT_BYTES: usize = 56;

/// A key of up to 15 bytes with its length. Comparing it follows no pointer.
type ShortKey = [u64; 2];

/// Groups, numbered in order of first appearance.
#[derive(Default)]
pub(super) struct Table {
    short_keys: HashMap<ShortKey, usize>,
    long_keys: HashMap<Box<[u8]>, usize>,
    pages: Vec<Page>,
    /// The states of one group.
    width: usize,
    count: usize,
}

#[derive(Default)]
struct Page {
    /// Each group's `_id`, missing once it has been taken, and about how many bytes it holds.
    heads: Vec<(Value, usize)>,
    states: Vec<State>,
}

#[inline]
fn shortened(key: &[u8]) -> Option<ShortKey> {
    let pack = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let (head, tail) = key.split_at(key.len().min(8));
    (tail.len() < 8).then(|| [pack(head), pack(tail) << 8 | key.len() as u64])
}

impl Table {
    pub(super) fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// The number of the group with this key.
    #[inline]
    pub(super) fn find(&self, key: &[u8]) -> Option<usize> {
        match shortened(key) {
            Some(short) => self.short_keys.get(&short).copied(),
            None => self.long_keys.get(key).copied(),
        }
    }

    /// Adds a group whose key it does not have. Returns its number, and about how many bytes it takes.
    pub(super) fn insert(&mut self, key: &[u8], mut totals: Totals) -> (usize, usize) {
        let mut bytes = totals.bytes + SLOT_BYTES;
        match shortened(key) {
            Some(short) => _ = self.short_keys.insert(short, self.count),
            None => {
                self.long_keys.insert(key.into(), self.count);
                bytes += key.len() + ALLOCATION_BYTES;
            }
        }
        if self.count.is_multiple_of(PAGE_GROUPS) {
            self.pages.push(Page::default());
        }
        let page = &mut self.pages[self.count / PAGE_GROUPS];
        page.heads.push((totals.id, totals.bytes));
        page.states.append(&mut totals.states);
        self.count += 1;
        (self.count - 1, bytes)
    }

    /// The states of a group, and the bytes that it holds.
    #[inline]
    pub(super) fn group(&mut self, number: usize) -> (&mut [State], &mut usize) {
        let (page, place) = (&mut self.pages[number / PAGE_GROUPS], number % PAGE_GROUPS);
        (&mut page.states[place * self.width..][..self.width], &mut page.heads[place].1)
    }

    /// Takes a group out, unless that has been done.
    pub(super) fn take(&mut self, number: usize) -> Option<Totals> {
        let head = self.pages.get_mut(number / PAGE_GROUPS)?.heads.get_mut(number % PAGE_GROUPS)?;
        let id = std::mem::take(&mut head.0).present()?;
        let (states, &mut bytes) = self.group(number);
        let states = states.iter_mut().map(State::take).collect();
        Some(Totals { id, states, bytes })
    }

    pub(super) fn len(&self) -> usize {
        self.count
    }
}
