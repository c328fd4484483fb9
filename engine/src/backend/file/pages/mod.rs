//! Lends redb the file, and checks every page that it reads back.
//!
//! redb verifies its own checksums only while repairing, and may panic on a damaged page. So each page
//! is checked on its way from the disk into the cache, and costs nothing after that. A page gets through
//! only if the disk has lost both its write and its checksum's, so a panic in redb counts as damage too.
//!
//! ```text
//! | header | root | root | checksums | 1,024 pages | checksums | 1,024 pages | ...
//! ```
//!
//! redb overwrites only its first page, the [`root`], and otherwise writes to free pages. The root goes
//! to the disk after the pages and checksums that it leads to, so a crash tears nothing that is in use.

mod flusher;
pub(super) mod layout;
pub(super) mod root;
mod sums;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use self::flusher::Flusher;
use self::layout::{PAGE_BYTES, PAGES_PER_GROUP};
use self::root::Root;
use self::sums::Sums;
use super::disk::{self, DiskFile};
use super::header::DatabaseId;
use super::piece::StreamId;
use super::space::Space;
use super::{reserve, unreadable};
use crate::{Error, Result};

const LONGEST_WRITE_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct Pages {
    file: Arc<dyn DiskFile>,
    path: PathBuf,
    id: DatabaseId,
    space: Arc<Space>,
    sums: Sums,
    /// redb writes in no order. Sorted here, neighbours go to the disk in one call.
    unwritten: Mutex<BTreeMap<u64, Box<[u8]>>>,
    unwritten_limit: usize,
    /// Only the thread that commits takes this.
    writer: Mutex<Writer>,
    /// After one failure redb answers every call with "previous I/O error". This is what it was.
    failure: OnceLock<Error>,
    stopped_by: OnceLock<Error>,
}

#[derive(Debug)]
struct Writer {
    root: Root,
    is_root_synced: bool,
    flusher: Flusher,
}

impl Pages {
    pub(super) fn new(
        file: Arc<dyn DiskFile>,
        path: &Path,
        root: Root,
        space: Arc<Space>,
        memory_bytes: usize,
    ) -> Self {
        Self {
            sums: Sums::new(root.id, memory_bytes / 4),
            id: root.id,
            file,
            path: path.to_owned(),
            space,
            unwritten: Mutex::default(),
            unwritten_limit: memory_bytes / 4 * 3 / PAGE_BYTES,
            writer: Mutex::new(Writer { root, is_root_synced: false, flusher: Flusher::default() }),
            failure: OnceLock::new(),
            stopped_by: OnceLock::new(),
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The failure after which redb writes no more.
    pub(super) fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    pub(super) fn why_closed(&self) -> Error {
        self.failure().cloned().unwrap_or(Error::Closed)
    }

    /// Has the next root name it.
    pub(super) fn name_manifest(&self, manifest: StreamId) {
        self.writer.lock().root.manifest = Some(manifest);
    }

    /// Reads as many of the pages from `first_page` on as the file and `buffer` have.
    pub(super) fn read_unchecked<'a>(
        &self,
        first_page: u64,
        buffer: &'a mut [u8],
    ) -> io::Result<&'a [u8]> {
        let present = self
            .file
            .size()?
            .saturating_sub(layout::offset_of(first_page))
            .min(buffer.len() as u64);
        let pages = &mut buffer[..present as usize];
        layout::read(&*self.file, first_page, pages).map(|()| &*pages)
    }

    /// Frees ranges of the file that the last commit does not lead to. Returns false if the file system will not.
    pub(super) fn punch(&self, ranges: &[Range<u64>]) -> Result<bool> {
        let writer = &mut *self.writer.lock();
        self.check_writable().map_err(|cause| self.error(cause))?;
        // Until then the root's second copy may be that of the commit before.
        if !ranges.is_empty() && !writer.is_root_synced {
            self.file
                .sync()
                .map_err(|cause| self.failure.get_or_init(|| self.error(cause)).clone())?;
            writer.is_root_synced = true;
        }
        Ok(ranges.iter().all(|range| self.file.punch_hole(range.clone()).is_ok()))
    }

    pub(super) fn file_bytes(&self) -> Result<u64> {
        self.file.occupied().map_err(|cause| self.error(cause))
    }

    /// A disk without that much room only leaves the file as it is.
    pub(super) fn keep_room_past_end(&self) {
        let room = self.file.size().map(reserve::bytes_while_closed);
        let _ = room.and_then(|bytes| self.file.allocate_past_end(bytes));
    }

    pub(super) fn unlock(&self) -> Result<()> {
        self.file.unlock().map_err(|cause| self.error(cause))
    }

    /// Keeps every later write from the file, redb's own on closing too.
    pub(super) fn stop_writing(&self, cause: Error) {
        self.stopped_by.get_or_init(|| cause);
    }

    fn check_writable(&self) -> io::Result<()> {
        let cause = self.failure.get().or(self.stopped_by.get());
        cause.map_or(Ok(()), |cause| Err(io::Error::other(cause.clone())))
    }

    /// The space that redb has asked for, written or not.
    pub(super) fn tree_bytes(&self) -> u64 {
        self.writer.lock().root.tree_bytes
    }

    /// Finds out, by doing it and undoing it, whether the file can take `more_bytes` of the disk, and
    /// reach as far as a tree of `tree_bytes`. Unlike asking, that meets quotas and limits too.
    pub(super) fn try_growing(&self, more_bytes: u64, tree_bytes: u64) -> Result<()> {
        let _only_writer = self.writer.lock();
        let size = self.file.size().map_err(|cause| self.error(cause))?;
        let grown = disk::write_zeros(&*self.file, size..size + more_bytes)
            .and_then(|()| self.file.resize(size.max(layout::file_bytes_for(tree_bytes))));
        grown.and(self.file.resize(size)).map_err(|cause| self.error(cause))
    }

    /// Calls redb as the writer. After a panic there, no new root reaches the disk.
    pub(super) fn writing<T>(&self, work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
        match catch_unwind(AssertUnwindSafe(work)) {
            Ok(outcome) => outcome.map_err(|error| self.translate(error)),
            Err(_) => Err(self.failure.get_or_init(|| self.misfit()).clone()),
        }
    }

    /// Calls redb as a reader, whose failure is its own.
    #[inline]
    pub(super) fn reading<T>(&self, read: impl FnOnce() -> redb::Result<T>) -> Result<T> {
        match unreadable::catch(read) {
            Ok(outcome) => outcome.map_err(|error| self.translate(error)),
            Err(reported) => Err(reported.unwrap_or_else(|| self.misfit())),
        }
    }

    pub(super) fn misfit(&self) -> Error {
        Error::damaged(format!(
            "the pages of {} do not fit together; the disk lost writes, or the file was copied while open",
            self.path.display()
        ))
    }

    fn translate(&self, error: impl Into<redb::Error>) -> Error {
        match (error.into(), self.failure.get()) {
            (redb::Error::DatabaseClosed, _) => Error::Closed,
            (_, Some(failure)) => failure.clone(),
            (error, None) => Error::damaged(format!("{}: {error}", self.path.display())),
        }
    }

    fn error(&self, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => Error::cut_short(&self.path),
            _ => Error::io(&self.path, cause),
        }
    }

    fn fail(&self, error: Error) -> BackendError {
        io::Error::other(self.failure.get_or_init(|| error).to_string()).into()
    }

    /// A page that cannot be read is no damage if another database has been copied over the file.
    fn find_cause(&self, error: Error) -> Error {
        match Root::read(&*self.file, &self.path) {
            Ok(found) if found.id != self.id => Error::Displaced { path: self.path.clone() },
            _ => error,
        }
    }

    fn read_pages(&self, first_page: u64, out: &mut [u8]) -> Result<()> {
        let pages = first_page..first_page + (out.len() / PAGE_BYTES) as u64;
        // Only the thread that wrote such a page knows of it.
        if self.unwritten.lock().range(pages).next().is_some() {
            self.write_pages(&mut self.writer.lock()).map_err(|cause| self.error(cause))?;
        }
        layout::read(&*self.file, first_page, out).map_err(|cause| self.error(cause))?;
        for (page, contents) in (first_page..).zip(out.chunks(PAGE_BYTES)) {
            if !self.sums.verify(&*self.file, page, contents).map_err(|cause| self.error(cause))? {
                let (path, offset) = (self.path.display(), layout::offset_of(page));
                return Err(Error::damaged(format!(
                    "the page at byte {offset} of {path} fails its checksum"
                )));
            }
        }
        Ok(())
    }

    fn stage_pages(&self, first_page: u64, data: &[u8]) -> io::Result<()> {
        for (page, contents) in (first_page..).zip(data.chunks(PAGE_BYTES)) {
            self.sums.record(&*self.file, page, contents)?;
            let mut unwritten = self.unwritten.lock();
            unwritten.insert(page, contents.into());
            if unwritten.len() > self.unwritten_limit {
                drop(unwritten);
                self.write_pages(&mut self.writer.lock())?;
            }
        }
        Ok(())
    }

    fn write_pages(&self, writer: &mut Writer) -> io::Result<()> {
        let mut pages = std::mem::take(&mut *self.unwritten.lock()).into_iter().peekable();
        while let Some((first, contents)) = pages.next() {
            let (mut run, mut last) = (Vec::from(contents), first);
            while let Some((page, contents)) = pages.next_if(|&(page, _)| {
                page == last + 1 && last % PAGES_PER_GROUP != 0 && run.len() < LONGEST_WRITE_BYTES
            }) {
                run.extend_from_slice(&contents);
                last = page;
            }
            self.write_at(writer, layout::offset_of(first), &run)?;
        }
        if self.sums.has_many_unwritten() { self.write_sums(writer) } else { Ok(()) }
    }

    fn write_sums(&self, writer: &mut Writer) -> io::Result<()> {
        self.sums.write_out(|offset, block| self.write_at(writer, offset, block))
    }

    fn write_at(&self, writer: &mut Writer, offset: u64, data: &[u8]) -> io::Result<()> {
        self.check_writable()?;
        self.space.wait_to(&self.path, || self.file.write(offset, data))?;
        writer.root.file_bytes = writer.root.file_bytes.max(offset + data.len() as u64);
        writer.flusher.wrote(data.len(), &self.file)
    }

    fn sync(&self) -> io::Result<()> {
        self.check_writable()?;
        let writer = &mut *self.writer.lock();
        self.write_pages(writer)?;
        self.write_sums(writer)?;
        writer.flusher.finish()?;
        let needed_bytes = layout::file_bytes_for(writer.root.tree_bytes);
        let can_shrink = writer.root.file_bytes > needed_bytes;
        writer.root.file_bytes = writer.root.file_bytes.min(needed_bytes);
        writer.is_root_synced = false;
        writer.root.write(&*self.file)?;
        if can_shrink { self.file.resize(needed_bytes) } else { Ok(()) }
    }
}

/// redb owns its backend, and the tree keeps a handle too.
#[derive(Debug)]
pub(super) struct Lent(pub(super) Arc<Pages>);

impl Lent {
    fn attempt(&self, outcome: io::Result<()>) -> Result<(), BackendError> {
        outcome.map_err(|cause| self.0.fail(self.0.error(cause)))
    }
}

impl StorageBackend for Lent {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.tree_bytes())
    }

    /// redb doubles its space each time. The file takes space only as that is written.
    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.0.writer.lock().root.tree_bytes = len;
        self.0.unwritten.lock().split_off(&(len / PAGE_BYTES as u64));
        Ok(())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        match offset / PAGE_BYTES as u64 {
            0 => {
                let mut writer = self.0.writer.lock();
                self.attempt(
                    writer.root.part(offset, out.len()).map(|part| out.copy_from_slice(part)),
                )
            }
            page => {
                let read = self.0.read_pages(page, out).map_err(|error| self.0.find_cause(error));
                read.map_err(|error| self.0.fail(unreadable::report(error)))
            }
        }
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        // To make room in its cache, redb offers readers the writer's dirty pages, and keeps them if
        // refused. Only one thread may write here, or pages and their checksums part ways.
        if unreadable::is_reading() {
            return Err(io::Error::from(io::ErrorKind::WouldBlock).into());
        }
        self.attempt(match offset / PAGE_BYTES as u64 {
            0 => {
                let mut writer = self.0.writer.lock();
                writer.root.part(offset, data.len()).map(|part| part.copy_from_slice(data))
            }
            page => self.0.stage_pages(page, data),
        })
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.attempt(self.0.sync())
    }

    fn close(&self) -> Result<(), BackendError> {
        self.attempt(self.0.writer.lock().flusher.finish())
    }
}
