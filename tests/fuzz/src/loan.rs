//! The stream over which a server lends a snapshot to `backup`.

use std::io::{self, Cursor, Read, Write};
use std::sync::LazyLock;

use trefoil_engine::{Engine, Options, backup};

/// Reads fixed bytes, and keeps what is written.
struct Peer {
    says: Cursor<Vec<u8>>,
    heard: Vec<u8>,
}

impl Peer {
    fn saying(bytes: &[u8]) -> Self {
        Self { says: Cursor::new(bytes.to_vec()), heard: Vec::new() }
    }
}

impl Read for Peer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.says.read(buffer)
    }
}

impl Write for Peer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.heard.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

static LENDER: LazyLock<Engine> = LazyLock::new(|| {
    let options = trefoil_session::with_front_ends(Options::new().background_jobs(false));
    let engine = Engine::in_memory(options).unwrap();
    let script = "db.c.insertMany([{_id: 1}, {_id: 'two'}])";
    trefoil_session::Session::new(&engine).mongo(script).unwrap().for_each(|it| drop(it.unwrap()));
    engine
});

/// The input is what a lender hears, and also what a borrower does. A refused stream leaves no file.
pub(crate) fn loan(input: &[u8]) -> bool {
    let is_lent = LENDER.lend_snapshot(Peer::saying(input)).is_ok();
    let folder = tempfile::tempdir().unwrap();
    let is_copied = backup::from_lender(Peer::saying(input), &folder.path().join("copy")).is_ok();
    assert_eq!(folder.path().read_dir().unwrap().count(), usize::from(is_copied));
    is_lent || is_copied
}

pub(crate) fn loan_seeds() -> Vec<Vec<u8>> {
    let everything =
        |direction: u8| [&[direction][..], b"\x63\0\0\0\0\0\0\0\x01\0\0\0\xff"].concat();
    let mut borrower = Peer::saying(&everything(0));
    LENDER.lend_snapshot(&mut borrower).unwrap();
    // The answer to the request for its position.
    borrower.heard.push(2);
    let two_pages = b"\0\x01\0\0\0a\0\0\0\0\x01\0\x01\0\0\0b\x01\0\0\0v\x02\x02";
    vec![everything(0), everything(1), borrower.heard, two_pages.to_vec()]
}
