//! Where redb's pages lie in the file. Page 0 is kept in the root, so the groups begin with page 1.

use std::io;

use crate::backend::file::disk::DiskFile;

pub(crate) const PAGE_BYTES: usize = 4096;
/// As many as one block has checksums for.
pub(crate) const PAGES_PER_GROUP: u64 = 1024;

const BLOCK: u64 = PAGE_BYTES as u64;
/// Each has a block to itself, so that one bad block of the disk takes only one.
pub(super) const ROOT_OFFSETS: [u64; 2] = [BLOCK, 2 * BLOCK];
pub(crate) const FIRST_GROUP_OFFSET: u64 = 3 * BLOCK;

/// A page's group, and its place there.
pub(super) fn group_of(page: u64) -> (u64, usize) {
    ((page - 1) / PAGES_PER_GROUP, ((page - 1) % PAGES_PER_GROUP) as usize)
}

pub(super) fn offset_of_sums(group: u64) -> u64 {
    FIRST_GROUP_OFFSET + group * (1 + PAGES_PER_GROUP) * BLOCK
}

pub(crate) fn offset_of(page: u64) -> u64 {
    let (group, place) = group_of(page);
    offset_of_sums(group) + (1 + place as u64) * BLOCK
}

pub(crate) fn file_bytes_for(tree_bytes: u64) -> u64 {
    match tree_bytes / BLOCK {
        0 | 1 => FIRST_GROUP_OFFSET,
        pages => offset_of(pages - 1) + BLOCK,
    }
}

/// Reads consecutive pages, unchecked.
pub(crate) fn read(file: &dyn DiskFile, mut page: u64, mut out: &mut [u8]) -> io::Result<()> {
    while !out.is_empty() {
        let left_in_group = PAGES_PER_GROUP as usize - group_of(page).1;
        let (run, rest) = out.split_at_mut(out.len().min(left_in_group * PAGE_BYTES));
        file.read(offset_of(page), run)?;
        (page, out) = (page + left_in_group as u64, rest);
    }
    Ok(())
}
