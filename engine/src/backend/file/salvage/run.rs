//! Copies one run by reading its blocks in order, without its indexes.

use super::found::Found;
use crate::backend::file::copy::{Copy, Lay};
use crate::backend::file::piece::StreamId;
use crate::backend::file::runs::block::{Block, Slot};
use crate::backend::file::runs::stream::{Kind, StoredBlock};
use crate::salvage::Loss;
use crate::{KeyRange, Result, key};

pub(super) struct Rescue<'a> {
    found: &'a Found<'a>,
    stream: StreamId,
    /// The keys for which the run counts.
    range: &'a KeyRange,
    last_read: Option<Vec<u8>>,
    /// Whether something was lost after that key.
    has_skipped: bool,
    losses: Vec<Loss>,
}

impl<'a> Rescue<'a> {
    pub(super) fn new(found: &'a Found<'a>, stream: StreamId, range: &'a KeyRange) -> Self {
        Self { found, stream, range, last_read: None, has_skipped: false, losses: Vec::new() }
    }

    /// Lays the run over what `copy` has. If it does not reach `last_key`, its end is lost.
    pub(super) fn copy(mut self, copy: &mut Copy<'_>, last_key: &[u8]) -> Result<Vec<Loss>> {
        copy.lay(|lay| self.read_blocks(Kind::Entries, lay))?;
        if self.last_read.as_deref().is_none_or(|last_read| last_read < last_key) {
            self.note_loss_before(None);
        }
        let losses = std::mem::take(&mut self.losses);
        if !losses.is_empty() {
            self.last_read = None;
            copy.lay(|lay| self.read_blocks(Kind::Spare, lay))?;
        }
        Ok(losses)
    }

    fn read_blocks(&mut self, kind: Kind, lay: Lay<'_>) -> Result<()> {
        let (mut next, mut zstd) = (Some(0), None);
        while let Some(position) = next {
            let stored = StoredBlock::read(self.found, self.stream, position);
            next = match &stored {
                Ok(stored) if stored.kind != Kind::Padding => {
                    Some(position + stored.stream_bytes())
                }
                _ => self.found.next_block(self.stream, position),
            };
            let block = match stored {
                Ok(stored) if stored.kind != kind => continue,
                stored => stored.and_then(|it| Block::of_entries(it.into_contents(&mut zstd)?)),
            };
            match block {
                Ok(block) => self.read_entries(&block, lay)?,
                Err(_) => self.has_skipped = true,
            }
        }
        Ok(())
    }

    fn read_entries(&mut self, block: &Block, lay: Lay<'_>) -> Result<()> {
        for index in 0..block.len() {
            let (key, large_value);
            key = block.key(index);
            let value = match block.slot(index) {
                Slot::Value(value) => Some(value),
                Slot::Tombstone => None,
                Slot::Elsewhere(position) => {
                    let stored = StoredBlock::read(self.found, self.stream, position);
                    let Ok(read) = stored.and_then(|stored| stored.into_contents(&mut None)) else {
                        self.has_skipped = true;
                        continue;
                    };
                    large_value = read;
                    Some(&*large_value)
                }
            };
            if self.last_read.as_deref().is_some_and(|last_read| key <= last_read) {
                self.has_skipped = true;
                continue;
            }
            if self.has_skipped {
                self.note_loss_before(Some(key));
            }
            key.clone_into(self.last_read.get_or_insert_default());
            if self.range.contains(key) {
                lay(key, value)?;
            }
        }
        Ok(())
    }

    fn note_loss_before(&mut self, next: Option<&[u8]>) {
        let last = self.last_read.as_deref();
        if last.is_none_or(|last| last < self.range.end())
            && next.is_none_or(|next| next > self.range.start())
        {
            self.losses.push(Loss::Keys {
                after: last.map(key::describe),
                before: next.map(key::describe),
            });
        }
        self.has_skipped = false;
    }
}
