//! Reads one generation of the log.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::disk::Disk;
use super::frame::{self, Frame, Marker};
use super::header::DatabaseId;
use super::log;
use crate::{Error, Result};

pub(super) struct Generation {
    contents: Vec<u8>,
    marker: Marker,
    pub(super) path: PathBuf,
}

impl Generation {
    /// Also makes what it has read safe, since that must not vanish from the log in a second crash.
    pub(super) fn read(
        disk: &dyn Disk,
        database: &Path,
        id: DatabaseId,
        number: u64,
    ) -> Result<Self> {
        let (path, marker) = (log::path_of(database, number), frame::marker(id, number));
        let read = disk.open(&path, false).and_then(|file| {
            let mut contents = vec![0; file.size()? as usize];
            file.read(0, &mut contents)?;
            let generation = Self { contents, marker, path: path.clone() };
            // Syncing is not enough: after a failed sync the system still shows the lost writes, and takes
            // them for done.
            let doubtful = generation.not_known_synced();
            file.write(doubtful.start as u64, &generation.contents[doubtful])?;
            file.sync().map(|()| generation)
        });
        read.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::MissingLog { path },
            _ => Error::io(&path, cause),
        })
    }

    /// The length of the generation before it, or `None` if this one has not begun.
    pub(super) fn previous_length(&self) -> Option<u64> {
        self.whole_frames().next().map(|opening| opening.number)
    }

    fn whole_frames(&self) -> impl Iterator<Item = Frame<'_>> {
        let frame_at = |offset| Frame::at(&self.contents, offset, self.marker);
        std::iter::successors(frame_at(0), move |frame| frame_at(frame.end))
    }

    /// The frames that no later one says were synced.
    fn not_known_synced(&self) -> Range<usize> {
        let last = self.whole_frames().last();
        last.map_or(0..0, |last| last.end.min(last.synced_through as usize)..last.end)
    }

    /// The frames of commits, up to the first that is not whole.
    ///
    /// A crash tears only what was not yet synced. So if `known_length` or any later frame says that more
    /// was synced than can be read, this is damage, and not the end of the log.
    pub(super) fn frames(&self, known_length: u64) -> Result<Vec<Frame<'_>>> {
        let whole: Vec<_> = self.whole_frames().collect();
        let end = whole.last().map_or(0, |frame| frame.end);
        let synced = memchr::memmem::find_iter(&self.contents[end..], &self.marker)
            .filter_map(|at| Frame::at(&self.contents, end + at, self.marker))
            .map(|frame| frame.synced_through)
            .fold(known_length, u64::max);
        if synced > end as u64 {
            return Err(Error::damaged(format!(
                "{} held {synced} bytes of commits, and cannot be read from byte {end}",
                self.path.display()
            )));
        }
        Ok(whole.into_iter().skip(1).collect())
    }
}
