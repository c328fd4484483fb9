//! A blocking connection, plain or with TLS, on which no client can stall for long.
//!
//! One thread may read while others write. With TLS they share one state, so the reader waits for
//! bytes without holding it.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::ServerConnection;
use socket2::{SockRef, TcpKeepalive};

use crate::Settings;

/// A client that moves a message more slowly than this uses up its timeout.
const SLOWEST_BYTES_PER_SECOND: u64 = 4096;

/// Has the system probe an idle connection, so that one whose client has vanished is closed.
pub fn keep_alive(socket: &impl std::os::fd::AsFd) -> io::Result<()> {
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(60))
        .with_interval(Duration::from_secs(10));
    SockRef::from(socket).set_tcp_keepalive(&probes)
}

/// The progress of one message. A timeout on each call alone would let a client trickle for ever.
pub struct Pace {
    started: Instant,
    allowed: Duration,
}

impl Pace {
    /// A message that begins now.
    pub fn new(timeout: Duration) -> Self {
        Self { started: Instant::now(), allowed: timeout }
    }

    /// Counts bytes that have moved, and fails if they came too late.
    pub fn moved(&mut self, bytes: usize) -> io::Result<()> {
        self.allowed += Duration::from_micros(bytes as u64 * 1_000_000 / SLOWEST_BYTES_PER_SECOND);
        if self.started.elapsed() > self.allowed {
            return Err(io::Error::new(ErrorKind::TimedOut, "the client is too slow"));
        }
        Ok(())
    }
}

/// A client's connection.
pub struct Socket {
    tcp: Arc<TcpStream>,
    tls: Option<Mutex<ServerConnection>>,
    timeout: Duration,
    /// That of the request being read, or `None` between requests.
    incoming: Mutex<Option<Pace>>,
    /// The address that the client reached.
    pub local: SocketAddr,
    /// The client's address.
    pub peer: SocketAddr,
}

impl Socket {
    pub(crate) fn new(tcp: Arc<TcpStream>, settings: &Settings) -> io::Result<Self> {
        let timeout = settings.client_timeout;
        // Some systems pass on the listener's mode.
        tcp.set_nonblocking(false)?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(timeout))?;
        tcp.set_write_timeout(Some(timeout))?;
        keep_alive(&tcp)?;
        let tls = settings
            .tls
            .clone()
            .map(ServerConnection::new)
            .transpose()
            .map_err(io::Error::other)?;
        let (local, peer) = (tcp.local_addr()?, tcp.peer_addr()?);
        Ok(Self { tcp, tls: tls.map(Mutex::new), timeout, incoming: Mutex::default(), local, peer })
    }

    /// Waits until `input`, which reads from this socket, has the start of a request. Returns false if
    /// the client has left. Unless it `may_idle`, it has only the timeout to begin.
    pub fn await_request(&self, input: &mut impl BufRead, may_idle: bool) -> io::Result<bool> {
        *self.incoming.lock() = (!may_idle).then(|| Pace::new(self.timeout));
        loop {
            match input.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock && may_idle => {}
                outcome => {
                    *self.incoming.lock() = Some(Pace::new(self.timeout));
                    return outcome.map(|buffered| !buffered.is_empty());
                }
            }
        }
    }

    /// Sends all of `bytes`.
    pub fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        let (mut pace, mut tls) = (Pace::new(self.timeout), self.tls.as_ref().map(Mutex::lock));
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
            pace.moved(taken)?;
        }
        Ok(())
    }

    /// Whether the client has closed the connection. No other thread may be using the socket.
    pub fn has_left(&self) -> bool {
        let peeked = self.tcp.set_nonblocking(true).and_then(|()| self.tcp.peek(&mut [0]));
        self.tcp.set_nonblocking(false).is_err()
            || peeked.map_or_else(|error| error.kind() != ErrorKind::WouldBlock, |bytes| bytes == 0)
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

    fn received(&self, bytes: usize) -> io::Result<usize> {
        self.incoming.lock().as_mut().map_or(Ok(()), |pace| pace.moved(bytes)).map(|()| bytes)
    }
}

impl Read for &Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &self.tls else { return self.received((&*self.tcp).read(buffer)?) };
        loop {
            match tls.lock().reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            self.tcp.peek(&mut [0])?;
            let mut tls = tls.lock();
            self.received(tls.read_tls(&mut &*self.tcp)?)?;
            let processed = tls.process_new_packets();
            // After a failure, this sends the alert that tells the client why.
            self.flush(&mut tls)?;
            processed.map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause))?;
        }
    }
}
