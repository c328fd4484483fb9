//! Puts like bytes of many short records side by side, where a compressor makes far more of them.
//!
//! ```text
//! a1 a2 a3 | b1 b2 | c1 c2 c3   ->   a1 b1 c1 | a2 b2 c2 | a3 c3
//! ```

use std::ops::Range;

/// `records` must cover `plain`, one after another.
pub(crate) fn shuffle(plain: &[u8], records: Vec<Range<usize>>) -> Vec<u8> {
    let mut shuffled = Vec::with_capacity(plain.len());
    each_place(records, |place| shuffled.push(plain[place]));
    shuffled
}

pub(crate) fn unshuffle(shuffled: &[u8], records: Vec<Range<usize>>) -> Vec<u8> {
    let (mut plain, mut bytes) = (vec![0; shuffled.len()], shuffled.iter());
    each_place(records, |place| plain[place] = bytes.next().copied().unwrap_or(0));
    plain
}

/// Visits the first place of every record, then the second of those that have one, and so on.
fn each_place(mut records: Vec<Range<usize>>, mut visit: impl FnMut(usize)) {
    let mut done = 0;
    while let Some(shortest) = records.iter().map(Range::len).min() {
        for offset in done..shortest {
            records.iter().for_each(|record| visit(record.start + offset));
        }
        records.retain(|record| record.len() > shortest);
        done = shortest;
    }
}
