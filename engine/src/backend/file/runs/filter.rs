//! A Bloom filter, so that a lookup skips most of the runs that do not hold its key.
//!
//! All of a key's bits lie in one line of 64 bytes, so a lookup costs one miss of the processor's cache.

use xxhash_rust::xxh3::xxh3_64;

/// About one lookup in 250 then reads a block in vain.
const BITS_PER_KEY: usize = 12;
const PROBES: u32 = 7;
const LINE_BYTES: usize = 64;
const LINE_WORDS: usize = LINE_BYTES / 8;

pub(super) type Line = [u8; LINE_BYTES];
pub(super) const PASSES_ALL: &Line = &[u8::MAX; LINE_BYTES];
pub(super) const PASSES_NONE: &Line = &[0; LINE_BYTES];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct KeyHash(pub(super) u64);

impl KeyHash {
    pub(super) fn of(key: &[u8]) -> Self {
        Self(xxh3_64(key))
    }

    fn line(self, line_count: usize) -> usize {
        (((self.0 >> 32) * line_count as u64) >> 32) as usize
    }

    /// Its bits, as the words of a line.
    fn mask(self) -> [u64; LINE_WORDS] {
        // The upper half of the hash has chosen the line, so the bits are mixed afresh.
        let mixed = self.0.rotate_left(32).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ self.0 << 32;
        let mut mask = [0; LINE_WORDS];
        for probe in 0..PROBES {
            let bit = (mixed >> (9 * probe)) as usize % (8 * LINE_BYTES);
            mask[bit / 64] |= 1 << (bit % 64);
        }
        mask
    }
}

/// What a lookup asks of the filter of each run.
pub(super) struct Probe {
    pub(super) hash: KeyHash,
    mask: [u64; LINE_WORDS],
}

impl Probe {
    pub(super) fn new(hash: KeyHash) -> Self {
        Self { hash, mask: hash.mask() }
    }

    #[inline]
    pub(super) fn passes(&self, filter: &[u8]) -> bool {
        self.passes_line(self.line_in(filter))
    }

    /// Finds the line that decides, without reading it.
    #[inline]
    pub(super) fn line_in<'a>(&self, filter: &'a [u8]) -> &'a Line {
        let lines: &[Line] = filter.as_chunks().0;
        lines.get(self.hash.line(lines.len())).unwrap_or(PASSES_ALL)
    }

    #[inline]
    pub(super) fn passes_line(&self, line: &Line) -> bool {
        let words = line.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        words.zip(self.mask).fold(0, |missing, (word, mask)| missing | mask & !word) == 0
    }
}

pub(super) fn build(hashes: &[KeyHash]) -> Vec<u8> {
    let line_count = (hashes.len() * BITS_PER_KEY).div_ceil(8 * LINE_BYTES);
    let mut lines = vec![[0_u64; LINE_WORDS]; line_count];
    for hash in hashes {
        let line = &mut lines[hash.line(line_count)];
        line.iter_mut().zip(hash.mask()).for_each(|(word, mask)| *word |= mask);
    }
    lines.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_passes_and_few_others_do() {
        let hash = |number: u32| KeyHash::of(&number.to_be_bytes());
        let filter = build(&Vec::from_iter((0..2000).map(hash)));
        assert!((0..2000).all(|number| Probe::new(hash(number)).passes(&filter)));
        let passed =
            (2000..102_000).filter(|&number| Probe::new(hash(number)).passes(&filter)).count();
        assert!(passed < 600, "{passed}");
    }
}
