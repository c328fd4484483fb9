//! Backups, made by the process that has the database open or by one that it lends a snapshot to.
//!
//! A path or a URL means what its user intends only in that user's process, with its mounts, rights and
//! environment. So a server writes no backup for another process. It lends a snapshot over a stream:
//!
//! ```text
//! borrower   direction, limit, start, end       asks for a page of a range
//! lender     ENTRY key value ...                at most `limit`, and about a megabyte
//! lender     MORE | END | DAMAGED | FAILED      the last two with a message
//! ```
//!
//! Keys, values and messages follow their lengths. The lender answers a scan from the key [`POSITION`] with one entry,
//! which holds the snapshot's history (8) and sequence number (8). The loan ends when the borrower closes the stream.

use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;

use crate::backend::file::copy::Copy;
use crate::backend::{Commit, Entries, SharedKey, Snapshot, Terms};
use crate::replica::Position;
use crate::{
    Direction, Engine, Error, KeyRange, MAX_VALUE_BYTES, Request, Result, location, transfer,
};

const PAGE_BYTES: usize = 1 << 20;
/// A scan may be wanted for its first entry alone, so pages begin with one and grow by this factor.
const PAGE_GROWTH: u32 = 32;

/// Beyond the keys of every object.
const POSITION: &[u8] = b"\xffposition";

const ENTRY: u8 = 0;
const MORE: u8 = 1;
const END: u8 = 2;
const DAMAGED: u8 = 3;
const FAILED: u8 = 4;

impl Engine {
    /// Copies one snapshot into a new, closed database file, while reads and writes go on.
    /// It never overwrites a file, and a copy that fails leaves none behind.
    ///
    /// Either side may be a shared store instead. Such a copy keeps what has arrived if it fails, and the
    /// same call then finishes it.
    pub fn backup(&self, destination: impl AsRef<Path>) -> Result<()> {
        let destination = destination.as_ref();
        if location::is_url(destination) {
            return transfer::to_store(&*self.core.backend.begin(Terms::default())?, destination);
        } else if self.is_shared() {
            return transfer::to_file(&*self.core.backend.begin(Terms::default())?, destination);
        }
        let (snapshot, position) = self.positioned_snapshot()?;
        let mut copy = copy_of(&*snapshot, destination)?;
        drop(snapshot);
        position.map_or(Ok(()), |position| copy.note_origin(position))?;
        copy.finish()
    }

    /// Lets the process at the other end of `stream` make a backup with [`from_lender`].
    pub fn lend_snapshot(&self, stream: impl Read + Write) -> io::Result<()> {
        let (snapshot, mut stream) = (self.positioned_snapshot(), BufReader::new(stream));
        loop {
            let direction = match read_array(&mut stream) {
                Ok([0]) => Direction::Ascending,
                Ok(_) => Direction::Descending,
                Err(closed) if closed.kind() == ErrorKind::UnexpectedEof => return Ok(()),
                Err(other) => return Err(other),
            };
            let limit = u32::from_le_bytes(read_array(&mut stream)?);
            let range = KeyRange::new(read_sized(&mut stream)?, read_sized(&mut stream)?);
            let entries = snapshot
                .as_ref()
                .map_err(Error::clone)
                .and_then(|it| it.0.scan(&range, direction, None));
            let mut out = BufWriter::with_capacity(1 << 16, stream.get_mut());
            if let Ok((_, Ok(position))) = &snapshot
                && range.start() == POSITION
            {
                let numbers = [position.history, position.sequence].map(u64::to_le_bytes);
                write_tagged(&mut out, ENTRY, &[POSITION, numbers.as_flattened()])?;
            }
            match entries.and_then(|mut entries| write_page(&mut *entries, limit, &mut out)) {
                Ok(ending) => out.write_all(&[ending])?,
                Err(Error::Damaged { detail }) => write_tagged(&mut out, DAMAGED, &[&detail])?,
                Err(other) => write_tagged(&mut out, FAILED, &[other.to_string()])?,
            }
            out.flush()?;
        }
    }
}

/// Like [`Engine::backup`], of the database whose [`Engine::lend_snapshot`] has the other end of `stream`.
pub fn from_lender(stream: impl Read + Write + Send + 'static, destination: &Path) -> Result<()> {
    let source = Borrowed(Arc::new(Mutex::new(BufReader::new(stream))));
    if location::is_url(destination) {
        return transfer::to_store(&source, destination);
    }
    let mut copy = copy_of(&source, destination)?;
    if let Some(mut numbers) = source.get(POSITION, None)?.filter(|numbers| numbers.len() == 16) {
        let (history, sequence) = (numbers.get_u64_le(), numbers.get_u64_le());
        copy.note_origin(Position { history, sequence })?;
    }
    drop(source);
    copy.finish()
}

/// Let go of the snapshot before finishing it: the last sync may be long, and holds up compaction.
fn copy_of<'a>(snapshot: &dyn Snapshot, destination: &'a Path) -> Result<Copy<'a>> {
    transfer::remove_abandoned_beside(destination);
    let mut copy = Copy::begin(destination)?;
    copy.append(&mut *snapshot.scan(&KeyRange::all(), Direction::Ascending, None)?).map(|()| copy)
}

/// Returns `MORE` or `END`.
fn write_page(entries: &mut dyn Entries, limit: u32, out: &mut impl Write) -> Result<u8> {
    let (mut count, mut bytes) = (0, 0);
    while count < limit && bytes < PAGE_BYTES {
        if !entries.advance()? {
            return Ok(END);
        }
        let (key, value) = entries.entry();
        write_tagged(out, ENTRY, &[key, value]).map_err(Error::front_end)?;
        (count, bytes) = (count + 1, bytes + key.len() + value.len());
    }
    Ok(MORE)
}

struct Borrowed<S>(Arc<Mutex<BufReader<S>>>);

impl<S: Read + Write + Send + 'static> Snapshot for Borrowed<S> {
    fn get(&self, key: &[u8], _: Option<&Request>) -> Result<Option<Bytes>> {
        let mut only =
            self.scan(&KeyRange::new(key, [key, &[0]].concat()), Direction::Ascending, None)?;
        Ok(only.advance()?.then(|| Bytes::copy_from_slice(only.entry().1)))
    }

    fn scan(
        &self,
        range: &KeyRange,
        direction: Direction,
        _: Option<&Request>,
    ) -> Result<Box<dyn Entries>> {
        Ok(Box::new(Pages {
            stream: Arc::clone(&self.0),
            rest: Some(range.clone()),
            direction,
            limit: 1,
            page: Vec::new().into_iter(),
            entry: Default::default(),
        }))
    }

    fn claim(&self, _: &SharedKey) -> Result<()> {
        Err(Error::Finished)
    }

    fn commit(&self, _: Commit) -> Result<()> {
        Err(Error::Finished)
    }

    fn release(&self) {}
}

type Entry = (Vec<u8>, Vec<u8>);

struct Pages<S> {
    stream: Arc<Mutex<BufReader<S>>>,
    /// What has not been asked for yet.
    rest: Option<KeyRange>,
    direction: Direction,
    limit: u32,
    page: std::vec::IntoIter<Entry>,
    entry: Entry,
}

impl<S: Read + Write> Pages<S> {
    /// The inner error is the lender's, and the outer one the stream's.
    fn fetch(&mut self, range: KeyRange) -> io::Result<Result<()>> {
        let stream = &mut *self.stream.lock();
        let mut request = vec![u8::from(self.direction == Direction::Descending)];
        request.extend(self.limit.to_le_bytes());
        [range.start(), range.end()].iter().try_for_each(|it| write_sized(&mut request, it))?;
        stream.get_mut().write_all(&request)?;
        self.limit = self.limit.saturating_mul(PAGE_GROWTH);

        let mut page: Vec<Entry> = Vec::new();
        let message = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        self.rest = loop {
            match (read_array(stream)?, page.last()) {
                ([ENTRY], last) => {
                    let key = read_sized(stream)?;
                    let is_in_order = last.is_none_or(|(last, _)| match self.direction {
                        Direction::Ascending => *last < key,
                        Direction::Descending => *last > key,
                    });
                    // A copy takes the order on trust.
                    if !is_in_order || !range.contains(&key) {
                        return Err(io::Error::other("it sent a key out of order"));
                    }
                    page.push((key, read_sized(stream)?));
                }
                ([MORE], Some((last, _))) => break Some(range.after(last, self.direction)),
                ([END], _) => break None,
                ([DAMAGED], _) => return Ok(Err(Error::damaged(message(read_sized(stream)?)))),
                ([FAILED], _) => {
                    let failure = io::Error::other(message(read_sized(stream)?));
                    return Ok(Err(Error::front_end(failure)));
                }
                _ => return Err(io::Error::other("it is another version of Trefoil; restart it")),
            }
        };
        self.page = page.into_iter();
        Ok(Ok(()))
    }
}

impl<S: Read + Write + Send> Entries for Pages<S> {
    fn advance(&mut self) -> Result<bool> {
        if self.page.len() == 0
            && let Some(rest) = self.rest.take()
        {
            self.fetch(rest).map_err(|cause| Error::Unreachable {
                location: "the file's server".to_owned(),
                detail: match cause.kind() {
                    ErrorKind::UnexpectedEof => "it ended before the backup did".to_owned(),
                    _ => cause.to_string(),
                },
            })??;
        }
        let Some(entry) = self.page.next() else { return Ok(false) };
        self.entry = entry;
        Ok(true)
    }

    fn entry(&self) -> (&[u8], &[u8]) {
        (&self.entry.0, &self.entry.1)
    }
}

fn write_tagged(out: &mut impl Write, tag: u8, parts: &[impl AsRef<[u8]>]) -> io::Result<()> {
    out.write_all(&[tag])?;
    parts.iter().try_for_each(|part| write_sized(out, part.as_ref()))
}

fn write_sized(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u32).to_le_bytes())?;
    out.write_all(bytes)
}

fn read_sized(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = u32::from_le_bytes(read_array(input)?) as usize;
    if length > MAX_VALUE_BYTES {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::Options;
    use crate::backend::Change;

    /// An engine with keys outside any object, of which a few have values larger than a page.
    fn filled() -> Engine {
        let engine = Engine::in_memory(Options::new().background_jobs(false)).unwrap();
        let value = |n: u16| vec![n as u8; if n % 500 == 7 { PAGE_BYTES + 1 } else { 9 }];
        let key = |n: u16| [&[0x7f][..], &n.to_be_bytes()].concat()[..].into();
        let changes = (0..1500).map(|n| (key(n), Change::Put(value(n).into()))).collect();
        let snapshot = engine.core.backend.begin(Terms::default()).unwrap();
        snapshot.commit(Commit { changes, ..Commit::default() }).unwrap();
        engine
    }

    fn entries(snapshot: &dyn Snapshot, range: &KeyRange, direction: Direction) -> Vec<Entry> {
        let (mut scan, mut all) = (snapshot.scan(range, direction, None).unwrap(), Vec::new());
        while scan.advance().unwrap() {
            all.push((scan.entry().0.to_vec(), scan.entry().1.to_vec()));
        }
        all
    }

    #[test]
    fn a_borrowed_snapshot_reads_as_the_lenders_own() {
        let (engine, (near, far)) = (filled(), UnixStream::pair().unwrap());
        let own = engine.core.backend.begin(Terms::default()).unwrap();
        let lender = std::thread::spawn(move || engine.lend_snapshot(far));
        let borrowed = Borrowed(Arc::new(Mutex::new(BufReader::new(near))));
        let some = KeyRange::new([0x7f, 0, 9], [0x7f, 0, 42]);
        for range in [KeyRange::all(), some, KeyRange::prefix(&[0x7e])] {
            for direction in [Direction::Ascending, Direction::Descending] {
                assert!(entries(&borrowed, &range, direction) == entries(&*own, &range, direction));
            }
        }
        assert_eq!(borrowed.get(&[0x7f, 0, 3], None).unwrap().unwrap(), [3; 9][..]);
        drop(borrowed);
        lender.join().unwrap().unwrap();
    }

    #[test]
    fn a_backup_begins_a_history_and_knows_the_commit_that_it_copies() {
        let folder = tempfile::tempdir().unwrap();
        let open =
            |name| Engine::open(folder.path().join(name), Options::new().background_jobs(false));
        let (engine, (near, far)) = (open("db").unwrap(), UnixStream::pair().unwrap());
        engine.scope().write(|tx| tx.put(b"\x7fa", &b"value"[..])).unwrap();
        let position = engine.position().unwrap();
        engine.backup(folder.path().join("own")).unwrap();
        let lender = std::thread::spawn(move || engine.lend_snapshot(far));
        from_lender(near, &folder.path().join("lent")).unwrap();
        lender.join().unwrap().unwrap();
        for copy in ["own", "lent"].map(|name| open(name).unwrap()) {
            let (own, lineage) = (copy.position().unwrap(), copy.lineage().unwrap());
            assert_eq!(lineage.origin, Some(position));
            assert!(own.history != position.history && own.sequence >= position.sequence);
        }
    }

    /// Answers every request from fixed bytes.
    struct Replay(io::Cursor<Vec<u8>>);

    impl Read for Replay {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer)
        }
    }

    impl Write for Replay {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn keys_out_of_order_make_no_file() {
        for (second, is_same_page) in [(b"\x7fa", true), (b"\x7fb", true), (b"\x7fb", false)] {
            let mut answers = Vec::new();
            write_tagged(&mut answers, ENTRY, &[&b"\x7fb"[..], b"value"]).unwrap();
            answers.extend((!is_same_page).then_some(MORE));
            write_tagged(&mut answers, ENTRY, &[&second[..], b"value"]).unwrap();
            answers.push(END);
            let folder = tempfile::tempdir().unwrap();
            let outcome = from_lender(Replay(io::Cursor::new(answers)), &folder.path().join("a"));
            assert!(outcome.unwrap_err().to_string().contains("out of order"));
            assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        }
    }

    #[test]
    fn a_loan_that_is_cut_anywhere_leaves_no_file() {
        let mut answers = Vec::new();
        for (key, ending) in [(b"\x7fa", MORE), (b"\x7fb", END)] {
            write_tagged(&mut answers, ENTRY, &[&key[..], b"value"]).unwrap();
            answers.push(ending);
        }
        answers.push(END);
        let folder = tempfile::tempdir().unwrap();
        for length in 0..=answers.len() {
            let stream = Replay(io::Cursor::new(answers[..length].to_vec()));
            let is_made = from_lender(stream, &folder.path().join("copy")).is_ok();
            assert_eq!(is_made, length == answers.len());
            assert_eq!(folder.path().read_dir().unwrap().count(), usize::from(is_made));
        }
    }
}
