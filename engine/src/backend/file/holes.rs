//! Gives free pages back to the file system where they lie, so that nothing moves and nobody waits.
//!
//! redb does not tell which pages are free. But a page that holds a whole [piece](super::piece) of a stream that has
//! been removed is free: had redb used it again, it would hold something else.

use std::ops::Range;

use super::pages::layout::{self, PAGE_BYTES, PAGES_PER_GROUP};
use super::piece;
use super::runs::Permission;
use super::tree::Tree;
use crate::Result;

/// Writers of the tree wait while this many pages are looked at. It divides a group, whose pages lie in one stretch.
const PAGES_AT_ONCE: u64 = PAGES_PER_GROUP / 4;

/// Reads the whole file. What cannot be read or punched stays as it is, which does no harm.
pub(super) fn punch(tree: &Tree, permission: Permission<'_>) -> Result<()> {
    let mut contents = vec![0; PAGES_AT_ONCE as usize * PAGE_BYTES];
    let mut first_page = 1;
    loop {
        permission()?;
        let writer = tree.lock();
        writer.check_open()?;
        let Ok(pages) = tree.pages.read_unchecked(first_page, &mut contents) else { return Ok(()) };
        if pages.is_empty() {
            return Ok(());
        }
        let mut free: Vec<Range<u64>> = Vec::new();
        for (page, contents) in (first_page..).zip(pages.chunks_exact(PAGE_BYTES)) {
            let is_free = piece::in_page(contents, tree.id)
                .is_some_and(|(_, found)| !writer.streams.contains(&found.stream));
            let offset = layout::offset_of(page);
            match free.last_mut() {
                _ if !is_free => {}
                Some(last) if last.end == offset => last.end += PAGE_BYTES as u64,
                _ => free.push(offset..offset + PAGE_BYTES as u64),
            }
        }
        if !tree.pages.punch(&free)? {
            return Ok(());
        }
        first_page += PAGES_AT_ONCE;
    }
}
