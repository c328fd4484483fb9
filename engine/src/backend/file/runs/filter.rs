//! A Bloom filter, so that a lookup skips most of the runs that do not hold its key.
//!
//! All of a key's bits lie in one line of 64 bytes, so a lookup costs one miss of the processor's cache.

use xxhash_rust::xxh3::xxh3_64;

/// About one lookup in 250 then reads a block in vain.
const BITS_PER_KEY: usize = 12;
const PROBES: u32 = 7;
const LINE_BYTES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct KeyHash(pub(super) u64);

impl KeyHash {
    pub(super) fn of(key: &[u8]) -> Self {
        Self(xxh3_64(key))
    }

    fn line(self, line_count: usize) -> usize {
        (((self.0 >> 32) * line_count as u64) >> 32) as usize
    }

    /// The byte of its line and the mask of each of its bits.
    fn bits(self) -> impl Iterator<Item = (usize, u8)> {
        // The upper half of the hash has chosen the line, so the bits are mixed afresh.
        let mixed = self.0.rotate_left(32).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ self.0 << 32;
        (0..PROBES).map(move |probe| {
            let bit = (mixed >> (9 * probe)) as usize % (8 * LINE_BYTES);
            (bit / 8, 1 << (bit % 8))
        })
    }
}

pub(super) fn build(hashes: &[KeyHash]) -> Vec<u8> {
    let line_count = (hashes.len() * BITS_PER_KEY).div_ceil(8 * LINE_BYTES);
    let mut lines = vec![[0; LINE_BYTES]; line_count];
    for hash in hashes {
        let line = &mut lines[hash.line(line_count)];
        hash.bits().for_each(|(byte, mask)| line[byte] |= mask);
    }
    lines.into_flattened()
}

#[inline]
pub(super) fn may_hold(filter: &[u8], hash: KeyHash) -> bool {
    let lines: &[[u8; LINE_BYTES]] = filter.as_chunks().0;
    let line = lines.get(hash.line(lines.len()));
    // With no branch on the bits, the processor goes on to the next run's filter while this line is being fetched.
    line.is_none_or(|line| {
        hash.bits().fold(0, |missing, (byte, mask)| missing | mask & !line[byte]) == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_passes_and_few_others_do() {
        let hash = |number: u32| KeyHash::of(&number.to_be_bytes());
        let filter = build(&Vec::from_iter((0..2000).map(hash)));
        assert!((0..2000).all(|number| may_hold(&filter, hash(number))));
        let passed = (2000..102_000).filter(|&number| may_hold(&filter, hash(number))).count();
        assert!(passed < 600, "{passed}");
    }
}
