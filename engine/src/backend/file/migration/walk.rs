//! Walks a damaged tree of format 1 in key order without redb, which stops at the first bad page.
//!
//! Each parent holds its children's checksums. A leaf is therefore used only if it is exactly the one
//! that was committed, and a damaged branch still leads to those children that vouch for themselves.

use super::node::{self, LEAF_HEADER_BYTES, Link, Node};
use super::row::Row;
use crate::backend::Entries;
use crate::backend::file::disk::DiskFile;
use crate::backend::file::pages::layout::{self, PAGE_BYTES};
use crate::backend::file::pages::root::Root;
use crate::salvage::Loss;
use crate::{MAX_VALUE_BYTES, Result, key};

/// Offsets in redb's header, and in its record of a table.
const FLAGS: usize = 9;
const REGION_HEADER_PAGES: usize = 16;
const REGION_DATA_PAGES: usize = 20;
const COMMIT_SLOTS: [usize; 2] = [64, 192];
const SLOT_LINK: usize = 8;
const TABLE_HAS_ROWS: usize = 9;
const TABLE_LINK: usize = 10;

/// A row of the progress table, with its header, ends here.
const PROGRESS_LEAF_BYTES: usize = LEAF_HEADER_BYTES + 17;

pub(super) struct Walk<'a> {
    file: &'a dyn DiskFile,
    root: &'a Root,
    /// Nodes still to visit, the next one last, and whether each one's parent was whole.
    to_visit: Vec<(Link, bool)>,
    leaf: Node,
    next_in_leaf: usize,
    row: Row,
    in_row: usize,
    has_skipped: bool,
    losses: Vec<Loss>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(file: &'a dyn DiskFile, root: &'a Root) -> Self {
        Self {
            file,
            root,
            to_visit: Vec::new(),
            leaf: Node::default(),
            next_in_leaf: 0,
            row: Row::default(),
            in_row: 0,
            has_skipped: false,
            losses: Vec::new(),
        }
    }

    pub(super) fn only_row_of(&self, table: &str) -> Option<Vec<u8>> {
        let link = Link::at(&self.record_of(table)?, TABLE_LINK)?;
        let leaf = self.read(link)?.0;
        let used = leaf.get(..PROGRESS_LEAF_BYTES).filter(|used| link.vouches_for(used))?;
        Some(used[LEAF_HEADER_BYTES..].to_vec())
    }

    pub(super) fn start(&mut self, table: &str) {
        let record = self.record_of(table).unwrap_or_default();
        let link = Link::at(&record, TABLE_LINK);
        let is_empty = record.get(TABLE_HAS_ROWS) == Some(&0)
            && link.is_some_and(|link| link.page_number == 0);
        match link {
            Some(_) if is_empty => {}
            Some(link) => self.to_visit.push((link, true)),
            None => self.has_skipped = true,
        }
    }

    pub(super) fn into_losses(self) -> Vec<Loss> {
        self.losses
    }

    /// The list of tables is one leaf. It is used even if damaged, since what it leads to is checked.
    fn record_of(&self, table: &str) -> Option<Vec<u8>> {
        let header = &self.root.tree_header;
        let slot = COMMIT_SLOTS[usize::from(header[FLAGS] & 1)];
        let tables = self.read(Link::at(header, slot + SLOT_LINK)?)?;
        let mut records = (0..tables.count()).filter_map(|index| tables.entry(index));
        records.find(|(name, _)| *name == table.as_bytes()).map(|(_, record)| record.to_vec())
    }

    /// A page number is `order (5) | _ (19) | region (20) | index (20)`, for a node of 2^order pages.
    fn read(&self, link: Link) -> Option<Node> {
        let setting =
            |offset| node::array_at(&self.root.tree_header, offset).map(u32::from_le_bytes);
        let header_pages = u64::from(setting(REGION_HEADER_PAGES)?);
        let region_pages = header_pages + u64::from(setting(REGION_DATA_PAGES)?);
        let order = link.page_number >> 59;
        let (region, index) =
            (link.page_number >> 20 & 0xf_ffff, link.page_number & 0xf_ffff >> order);
        let first_page = 1 + region * region_pages + header_pages + (index << order);
        let bytes = (PAGE_BYTES as u64) << order;
        if bytes > 4 * MAX_VALUE_BYTES as u64
            || first_page * PAGE_BYTES as u64 + bytes > self.file.size().ok()?
        {
            return None;
        }
        let mut contents = vec![0; bytes as usize];
        layout::read(self.file, first_page, &mut contents).ok()?;
        Some(Node(contents))
    }

    fn reach_next_leaf(&mut self) -> bool {
        while let Some((link, parent_is_whole)) = self.to_visit.pop() {
            let node = self.read(link).unwrap_or_default();
            if node.is_whole_leaf(link) {
                (self.leaf, self.next_in_leaf) = (node, 0);
                return true;
            }
            let is_whole = node.is_whole_branch(link);
            let children = match (is_whole, parent_is_whole) {
                (true, _) => node.children(node.count()),
                (false, true) => self.guess_children(&node),
                (false, false) => None,
            };
            self.has_skipped |= children.is_none();
            self.to_visit
                .extend(children.into_iter().flatten().rev().map(|child| (child, is_whole)));
        }
        false
    }

    /// The damage may be in the count, so this takes the count with which some children check out.
    fn guess_children(&self, node: &Node) -> Option<Vec<Link>> {
        let checks_out = |&link: &Link| {
            self.read(link)
                .is_some_and(|child| child.is_whole_leaf(link) || child.is_whole_branch(link))
        };
        (1..PAGE_BYTES / 24)
            .filter_map(|count| node.children(count))
            .find(|children| children.iter().step_by(children.len().div_ceil(8)).any(checks_out))
    }

    fn reach_next_row(&mut self) -> Result<bool> {
        let last_key = self.row.len().checked_sub(1).map(|last| self.row.entry(last).0.to_vec());
        let mut is_reached = false;
        while !is_reached && (self.next_in_leaf < self.leaf.count() || self.reach_next_leaf()) {
            if let Some((key, stored)) = self.leaf.entry(self.next_in_leaf) {
                self.row.load(key, stored)?;
                is_reached = true;
            }
            self.next_in_leaf += 1;
        }
        if std::mem::take(&mut self.has_skipped) {
            self.losses.push(Loss::Keys {
                after: last_key.as_deref().map(key::describe),
                before: is_reached.then(|| key::describe(self.row.entry(0).0)),
            });
        }
        Ok(is_reached)
    }
}

impl Entries for Walk<'_> {
    fn advance(&mut self) -> Result<bool> {
        self.in_row += 1;
        if self.in_row < self.row.len() {
            return Ok(true);
        }
        self.in_row = 0;
        self.reach_next_row()
    }

    fn entry(&self) -> (&[u8], &[u8]) {
        self.row.entry(self.in_row)
    }
}
