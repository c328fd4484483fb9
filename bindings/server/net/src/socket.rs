//! A blocking connection, plain or with TLS, on which no client can stall for long.
//!
//! One thread may read while others write. With TLS they share one state, so the reader waits for
//! bytes without holding it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustls::ServerConnection;
use socket2::{SockRef, TcpKeepalive};

use crate::Settings;

/// A client that moves a message more slowly than this uses up its timeout.
const SLOWEST_BYTES_PER_SECOND: u64 = 4096;

/// How long one read waits. A connection that is silent for longer between requests goes back to the poller.
const LINGER: Duration = Duration::from_millis(20);
/// Some systems take no longer timeout.
const LONGEST_POLL: Duration = Duration::from_secs(3600);

/// The progress of one message. A timeout on each call alone would let a client trickle for ever.
pub(crate) struct Pace {
    started: Instant,
    allowed: Duration,
}

impl Pace {
    /// Counts bytes that have moved, and fails if they came too late.
    fn moved(&mut self, bytes: usize) -> io::Result<()> {
        self.allowed += Duration::from_micros(bytes as u64 * 1_000_000 / SLOWEST_BYTES_PER_SECOND);
        if self.started.elapsed() > self.allowed { Err(too_slow()) } else { Ok(()) }
    }
}

fn too_slow() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the client is too slow")
}

/// A client's connection.
pub struct Socket {
    tcp: TcpStream,
    tls: Option<Box<Mutex<ServerConnection>>>,
    timeout: Duration,
    /// The address that the client reached.
    pub local: SocketAddr,
    /// The client's address.
    pub peer: SocketAddr,
}

impl Socket {
    pub(crate) fn new(tcp: TcpStream, settings: &Settings) -> io::Result<Self> {
        let timeout = settings.client_timeout;
        // Some systems pass on the listener's mode.
        tcp.set_nonblocking(false)?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(LINGER))?;
        tcp.set_write_timeout(Some(timeout))?;
        // The system probes an idle connection, so that one whose client has vanished is closed.
        let probes = TcpKeepalive::new()
            .with_time(Duration::from_secs(60))
            .with_interval(Duration::from_secs(10));
        SockRef::from(&tcp).set_tcp_keepalive(&probes)?;
        let tls = settings
            .tls
            .clone()
            .map(ServerConnection::new)
            .transpose()
            .map_err(io::Error::other)?;
        let (local, peer) = (tcp.local_addr()?, tcp.peer_addr()?);
        Ok(Self { tcp, tls: tls.map(|tls| Box::new(Mutex::new(tls))), timeout, local, peer })
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.tcp.as_raw_fd()
    }

    /// The pace of a message that begins now.
    pub(crate) fn pace(&self) -> Pace {
        Pace { started: Instant::now(), allowed: self.timeout }
    }

    /// Reads more of a message.
    pub(crate) fn receive(&self, buffer: &mut [u8], pace: &mut Pace) -> io::Result<usize> {
        let began = Instant::now();
        loop {
            match self.receive_soon(buffer) {
                Ok(bytes) => return pace.moved(bytes).map(|()| bytes),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    let left = self.timeout.checked_sub(began.elapsed()).ok_or_else(too_slow)?;
                    self.wait_for(PollFlags::IN, left.min(LONGEST_POLL));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Reads what comes within a moment, or fails with `WouldBlock`.
    pub(crate) fn receive_soon(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = match &self.tls {
            Some(tls) => self.decrypt(tls, buffer),
            None => (&self.tcp).read(buffer),
        };
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Interrupted => ErrorKind::WouldBlock.into(),
            _ => error,
        })
    }

    pub(crate) fn has_decrypted_input(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| !tls.lock().wants_read())
    }

    fn decrypt(&self, tls: &Mutex<ServerConnection>, buffer: &mut [u8]) -> io::Result<usize> {
        match tls.lock().reader().read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            outcome => return outcome,
        }
        self.tcp.peek(&mut [0])?;
        let mut tls = tls.lock();
        tls.read_tls(&mut &self.tcp)?;
        let processed = tls.process_new_packets();
        // After a failure, this sends the alert that tells the client why.
        self.flush(&mut tls)?;
        processed.map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause))?;
        tls.reader().read(buffer)
    }

    /// Returns whether one of `events` has happened, or the connection is broken.
    fn wait_for(&self, events: PollFlags, limit: Duration) -> bool {
        let limit = Timespec::try_from(limit).ok();
        poll(&mut [PollFd::new(&self.tcp, events)], limit.as_ref()).is_ok_and(|ready| ready > 0)
    }

    /// Sends all of `bytes`.
    pub fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        let (mut pace, mut tls) = (None, self.tls.as_ref().map(|tls| tls.lock()));
        while !bytes.is_empty() {
            let taken = match &mut tls {
                Some(tls) => {
                    tls.writer().write(bytes).and_then(|taken| self.flush(tls).map(|()| taken))?
                }
                None => self.in_time(|mut tcp| tcp.write(bytes))?,
            };
            if taken == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            bytes = &bytes[taken..];
            // Most replies leave in one call, and need no look at the clock.
            if !bytes.is_empty() {
                pace.get_or_insert_with(|| self.pace()).moved(taken)?;
            }
        }
        Ok(())
    }

    /// Tells a client that reads to the end of the connection that nothing was cut off.
    pub fn send_end(&self) -> io::Result<()> {
        let Some(mut tls) = self.tls.as_ref().map(|tls| tls.lock()) else { return Ok(()) };
        tls.send_close_notify();
        self.flush(&mut tls)
    }

    /// Whether the client has sent bytes that the system still holds.
    pub fn has_unread_input(&self) -> bool {
        self.has_decrypted_input() || self.wait_for(PollFlags::IN, Duration::ZERO)
    }

    /// Whether the client has closed the connection, even behind bytes that are still unread.
    #[cfg(target_os = "linux")]
    pub(crate) fn has_left(&self) -> bool {
        self.wait_for(PollFlags::RDHUP, Duration::ZERO)
    }

    /// Whether the client has closed the connection, and all that it sent has been read.
    #[cfg(not(target_os = "linux"))]
    pub(crate) fn has_left(&self) -> bool {
        self.wait_for(PollFlags::IN, Duration::ZERO)
            && (self.tcp.peek(&mut [0]))
                .map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, |bytes| bytes == 0)
    }

    /// The server's address as the client knows it: with TLS, by the name that it checked the certificate for.
    pub fn known_address(&self) -> String {
        let name = self.tls.as_ref().and_then(|tls| tls.lock().server_name().map(String::from));
        name.map_or_else(|| self.local.to_string(), |name| format!("{name}:{}", self.local.port()))
    }

    /// Ends the connection, which also wakes its reader and its writers.
    pub fn close(&self) {
        // It fails only if the connection has ended already.
        let _ = self.tcp.shutdown(Shutdown::Both);
    }

    /// A write that times out must not look like a read that found the client idle.
    fn in_time(&self, mut write: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            match write(&self.tcp) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    return Err(ErrorKind::TimedOut.into());
                }
                outcome => return outcome,
            }
        }
    }

    fn flush(&self, tls: &mut ServerConnection) -> io::Result<()> {
        while tls.wants_write() {
            self.in_time(|mut tcp| tls.write_tls(&mut tcp))?;
        }
        Ok(())
    }
}
