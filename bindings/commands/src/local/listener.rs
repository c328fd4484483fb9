//! The server's end of the socket.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use trefoil_engine::{Engine, location};
use trefoil_session::IN_MEMORY;

use super::{DONE, FAILED, Remote, SNAPSHOT, SOCKET, at_socket, directory_of, receive, send};
use crate::console;

/// As much as a MongoDB connection has, since the command may be a query.
const STACK_BYTES: usize = 32 << 20;
/// How long to wait when the process has run out of descriptors or threads.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// If `database` is a file, runs other processes' commands on it until `engine`, which has it open to write, closes.
/// They do not keep it open.
pub fn listen(database: &Path, engine: &Engine) {
    if database == Path::new(IN_MEMORY) || location::is_url(database) {
        return;
    }
    match Listener::start(database, engine.unowned()) {
        Ok(listener) => engine.keep_until_closing(listener),
        Err(cause) => {
            let file = database.display();
            tracing::warn!(%cause, "commands cannot reach {file} while it is open, for lack of a socket beside it");
        }
    }
}

/// Dropping it removes the socket, and ends the commands that are under way.
struct Listener {
    directory: PathBuf,
    socket_inode: u64,
    stop: UnixStream,
    thread: Option<JoinHandle<()>>,
}

fn remove(directory: &Path) {
    // What cannot be removed makes the next attempt to listen fail, and is reported then.
    let _ = (fs::remove_file(directory.join(SOCKET)), fs::remove_dir(directory));
}

impl Listener {
    fn start(database: &Path, engine: Engine) -> io::Result<Self> {
        let directory = directory_of(database)?;
        // A process that was killed has left it behind.
        remove(&directory);
        DirBuilder::new().mode(0o700).create(&directory)?;
        Self::start_in(directory.clone(), engine).inspect_err(|_| remove(&directory))
    }

    fn start_in(directory: PathBuf, engine: Engine) -> io::Result<Self> {
        let listener = at_socket(&directory, UnixListener::bind)?;
        listener.set_nonblocking(true)?;
        fs::set_permissions(directory.join(SOCKET), Permissions::from_mode(0o600))?;
        let socket_inode = directory.join(SOCKET).metadata()?.ino();
        let (stop, stopped) = UnixStream::pair()?;
        let thread = thread::Builder::new().name("local socket".into());
        let thread = thread.spawn(move || accept_until(&listener, &stopped, &engine))?;
        Ok(Self { directory, socket_inode, stop, thread: Some(thread) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // If the file was replaced, the socket may be that of whoever has opened the new one.
        let socket = self.directory.join(SOCKET).metadata();
        if socket.map_or(true, |socket| socket.ino() == self.socket_inode) {
            remove(&self.directory);
        }
        // Closing it would not do, since the child of a fork may have it too.
        if self.stop.shutdown(Shutdown::Both).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

fn accept_until(listener: &UnixListener, stopped: &UnixStream, engine: &Engine) {
    let mut clients: Vec<Weak<UnixStream>> = Vec::new();
    loop {
        let mut awaited =
            [PollFd::new(stopped, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        let polled = poll(&mut awaited, None).map_err(io::Error::from);
        if !awaited[0].revents().is_empty() {
            break;
        }
        clients.retain(|client| client.strong_count() > 0);
        match polled.and_then(|_| accept(listener, engine)) {
            Ok(client) => clients.push(client),
            Err(cause)
                if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(cause) => {
                tracing::warn!(%cause, "could not take a local command");
                thread::sleep(PAUSE_AFTER_FAILURE);
            }
        }
    }
    let waiting = listener.incoming().map_while(Result::ok).map(Arc::new);
    for client in clients.iter().filter_map(Weak::upgrade).chain(waiting) {
        let _ = client.shutdown(Shutdown::Both);
    }
}

fn accept(listener: &UnixListener, engine: &Engine) -> io::Result<Weak<UnixStream>> {
    let (stream, engine) = (Arc::new(listener.accept()?.0), engine.clone());
    // On some systems it inherits the listener's mode.
    stream.set_nonblocking(false)?;
    let client = Arc::downgrade(&stream);
    let thread = thread::Builder::new().name("local command".into()).stack_size(STACK_BYTES);
    let run = move || {
        // It fails only if the client has left.
        let _ = answer(Arc::clone(&stream), engine);
        // The child of a fork may have it too.
        stream.shutdown(Shutdown::Both)
    };
    thread.spawn(run).map(|_| client)
}

fn answer(stream: Arc<UnixStream>, engine: Engine) -> io::Result<()> {
    let (tag, words) = receive(&stream)?;
    if tag == SNAPSHOT {
        return engine.lend_snapshot(&*stream);
    }
    let words = words.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).to_owned());
    let remote = Rc::new(Remote { stream, engine });
    console::attach(remote.clone());
    match crate::run_for_client(words.collect()) {
        Ok(()) => send(&remote.stream, DONE, &[]),
        Err(error) => send(&remote.stream, FAILED, format!("{error:#}").as_bytes()),
    }
}
