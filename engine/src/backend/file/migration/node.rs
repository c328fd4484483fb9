//! One node of a redb B-tree, parsed without trusting it. redb's design document gives the layouts:
//!
//! ```text
//! leaf   = 1 | _ | count (2) | key ends (4 each) | value ends (4 each) | keys | values
//! branch = 2 | _ | count (2) | _ (4) | child checksums (16 each) | child pages (8 each) | key ends (4 each) | keys
//! ```

use xxhash_rust::xxh3::xxh3_128;

const LEAF: u8 = 1;
pub(super) const LEAF_HEADER_BYTES: usize = 4;
const BRANCH_HEADER_BYTES: usize = 8;

/// Where a node lies, and the checksum that its parent holds for it.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) page_number: u64,
    checksum: u128,
}

impl Link {
    /// The link to a tree's top node, as headers store it.
    pub(super) fn at(bytes: &[u8], offset: usize) -> Option<Self> {
        Some(Self {
            page_number: u64::from_le_bytes(array_at(bytes, offset)?),
            checksum: u128::from_le_bytes(array_at(bytes, offset + 8)?),
        })
    }

    pub(super) fn vouches_for(self, used_bytes: &[u8]) -> bool {
        xxh3_128(used_bytes) == self.checksum
    }
}

pub(super) fn array_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

#[derive(Default)]
pub(super) struct Node(pub(super) Vec<u8>);

impl Node {
    pub(super) fn count(&self) -> usize {
        array_at(&self.0, 2).map_or(0, u16::from_le_bytes).into()
    }

    pub(super) fn is_whole_leaf(&self, link: Link) -> bool {
        let used =
            (2 * self.count()).checked_sub(1).and_then(|last| self.0.get(..self.leaf_end(last)?));
        self.0.first() == Some(&LEAF) && used.is_some_and(|used| link.vouches_for(used))
    }

    pub(super) fn entry(&self, index: usize) -> Option<(&[u8], &[u8])> {
        let part = |number: usize| {
            let start = match number.checked_sub(1) {
                Some(previous) => self.leaf_end(previous)?,
                None => LEAF_HEADER_BYTES + 8 * self.count(),
            };
            self.0.get(start..self.leaf_end(number)?)
        };
        (index < self.count()).then(|| part(index).zip(part(self.count() + index)))?
    }

    fn leaf_end(&self, number: usize) -> Option<usize> {
        Some(u32::from_le_bytes(array_at(&self.0, LEAF_HEADER_BYTES + 4 * number)?) as usize)
    }

    pub(super) fn is_whole_branch(&self, link: Link) -> bool {
        let children = self.count() + 1;
        let last_key_end =
            array_at(&self.0, BRANCH_HEADER_BYTES + 24 * children + 4 * children - 8);
        let used = last_key_end.and_then(|end| self.0.get(..u32::from_le_bytes(end) as usize));
        used.is_some_and(|used| link.vouches_for(used))
    }

    /// The links that this node holds if it is a branch with `count` keys.
    pub(super) fn children(&self, count: usize) -> Option<Vec<Link>> {
        let page_numbers = BRANCH_HEADER_BYTES + 16 * (count + 1);
        let link = |child: usize| {
            Some(Link {
                page_number: u64::from_le_bytes(array_at(&self.0, page_numbers + 8 * child)?),
                checksum: u128::from_le_bytes(array_at(&self.0, BRANCH_HEADER_BYTES + 16 * child)?),
            })
        };
        (0..=count).map(link).collect()
    }
}
