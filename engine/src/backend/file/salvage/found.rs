//! Finds every whole piece of a file by looking at each page, so no damage to redb's own pages hides one.

use std::collections::{BTreeMap, HashMap};

use crate::backend::file::disk::DiskFile;
use crate::backend::file::header::DatabaseId;
use crate::backend::file::pages::layout::{self, PAGE_BYTES};
use crate::backend::file::piece::{self, StreamId, Trailer};
use crate::backend::file::runs::stream::PieceSource;
use crate::{Error, Result};

pub(super) struct Found<'a> {
    file: &'a dyn DiskFile,
    database: DatabaseId,
    /// Those of streams that were removed are among them, unless their pages have been used again.
    streams: HashMap<StreamId, Stream>,
}

#[derive(Default)]
struct Stream {
    age: u32,
    /// By each piece's number: its page, and where in it the first block begins.
    pieces: BTreeMap<u32, (u64, Option<u16>)>,
}

impl<'a> Found<'a> {
    pub(super) fn search(file: &'a dyn DiskFile, database: DatabaseId, file_bytes: u64) -> Self {
        let mut found = Self { file, database, streams: HashMap::new() };
        for page in (1..).take_while(|&page| layout::offset_of(page) < file_bytes) {
            if let Some(trailer) = found.read_page(page, &mut |_| ()) {
                let stream = found.streams.entry(trailer.stream).or_default();
                stream.age = trailer.age;
                stream.pieces.insert(trailer.number, (page, trailer.first_block));
            }
        }
        found
    }

    /// A page that the disk cannot read is lost like any other.
    fn read_page(&self, page: u64, visit: &mut dyn FnMut(&[u8])) -> Option<Trailer> {
        let mut contents = [0; PAGE_BYTES];
        layout::read(self.file, page, &mut contents).ok()?;
        let (payload, trailer) = piece::in_page(&contents, self.database)?;
        visit(payload);
        Some(trailer)
    }

    pub(super) fn streams_oldest_first(&self) -> Vec<StreamId> {
        let mut streams = Vec::from_iter(self.streams.keys().copied());
        streams.sort_by_key(|stream| self.streams[stream].age);
        streams
    }

    /// The position of the first block that begins in a later piece than `position` lies in.
    pub(super) fn next_block(&self, stream: StreamId, position: u64) -> Option<u64> {
        let piece_bytes = piece::PAYLOAD_BYTES as u64;
        let next = u32::try_from(position / piece_bytes + 1).ok()?;
        self.streams.get(&stream)?.pieces.range(next..).find_map(|(&number, &(_, first_block))| {
            Some(u64::from(number) * piece_bytes + u64::from(first_block?))
        })
    }
}

impl PieceSource for Found<'_> {
    fn read(&self, stream: StreamId, number: u32, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        let place = self.streams.get(&stream).and_then(|stream| stream.pieces.get(&number));
        match place.and_then(|&(page, _)| self.read_page(page, visit)) {
            Some(_) => Ok(()),
            None => Err(Error::damaged("a piece is lost")),
        }
    }
}
