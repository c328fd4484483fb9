//! Gathers the pieces of new runs, and commits them to the tree in batches.
//!
//! A run means nothing until a manifest names it. So any number of batches may come before that commit, and what
//! a crash or a failure leaves of them is removed like any run that nobody reads.

use std::collections::HashSet;

use super::Runs;
use super::compressor::Compressor;
use super::manifest::Manifest;
use crate::backend::file::pages::layout::PAGE_BYTES;
use crate::backend::file::piece::{Piece, StreamId, Trailer};
use crate::backend::file::tree::Update;
use crate::courtesy::Courtesy;
use crate::{Error, Result};

/// Asked before each commit whether the work may go on.
pub(crate) type Permission<'a> = &'a dyn Fn() -> Result<()>;

pub(super) struct Output<'a> {
    pub(super) runs: &'a Runs,
    pub(super) compressor: Compressor,
    pub(super) courtesy: Courtesy,
    permission: Permission<'a>,
    pieces: Vec<Piece>,
    /// No limit applies while the manifest is added, since that must go into the commit that names it.
    most_pieces: usize,
    begun: Vec<StreamId>,
}

impl<'a> Output<'a> {
    pub(super) fn new(runs: &'a Runs, permission: Permission<'a>) -> Result<Self> {
        let compressor =
            Compressor::new().map_err(|cause| Error::io(runs.tree.pages.path(), cause))?;
        let most_pieces = runs.batch_bytes / PAGE_BYTES;
        Ok(Self {
            runs,
            compressor,
            courtesy: Courtesy::default(),
            permission,
            pieces: Vec::new(),
            most_pieces,
            begun: Vec::new(),
        })
    }

    pub(super) fn begin_stream(&mut self) -> Result<StreamId> {
        let id = self.runs.tree.new_stream()?;
        self.runs.unfinished.lock().insert(id);
        self.begun.push(id);
        Ok(id)
    }

    pub(super) fn add(&mut self, payload: Vec<u8>, trailer: Trailer) -> Result<()> {
        self.pieces.push(Piece::seal(payload, trailer, self.runs.tree.id));
        if self.pieces.len() < self.most_pieces {
            return Ok(());
        }
        let committed = self.runs.committed.lock();
        self.commit(committed.id, None)
    }

    /// Commits what is left, with the manifest as `edit` leaves it, and makes that the version of new readers.
    pub(super) fn publish(&mut self, edit: impl FnOnce(&mut Manifest)) -> Result<()> {
        let mut committed = self.runs.committed.lock();
        let mut manifest = committed.manifest.clone();
        edit(&mut manifest);
        let most_pieces = std::mem::replace(&mut self.most_pieces, usize::MAX);
        let id = manifest.write(self)?;
        self.most_pieces = most_pieces;
        self.commit(id, Some(id))?;
        self.runs.set_version(&manifest);
        (committed.id, committed.manifest) = (id, manifest);
        Ok(())
    }

    /// Each commit also removes the streams that nobody needs any more, so the next can use their pages.
    fn commit(&mut self, needed_manifest: StreamId, manifest: Option<StreamId>) -> Result<()> {
        (self.permission)()?;
        let removed = self.runs.unused_streams(needed_manifest);
        self.runs.update(&Update { added: &self.pieces, removed: &removed, manifest })?;
        self.pieces.clear();
        Ok(())
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        let begun: HashSet<_> = self.begun.drain(..).collect();
        self.runs.unfinished.lock().retain(|stream| !begun.contains(stream));
    }
}
