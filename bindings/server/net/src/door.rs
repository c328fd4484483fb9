//! Taking connections on a port, until it is closed.

use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};

use crate::{ACCEPT_PAUSE, Host, Protocol, Slot, Socket};

const ARRIVAL: Token = Token(0);
const CLOSING: Token = Token(1);

/// An open port. Dropping it closes the port and its connections.
pub struct Door {
    address: SocketAddr,
    waker: Waker,
    thread: Option<JoinHandle<()>>,
}

impl Door {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes it now. The port is free when this returns.
    pub fn close(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        match self.waker.wake() {
            Ok(()) => drop(thread.join()),
            Err(cause) => {
                tracing::error!(address = %self.address, %cause, "could not close a port")
            }
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.close();
    }
}

/// Connections that have threads of their own. Dropping this ends them, which wakes those threads.
#[derive(Default)]
struct Connections(Vec<Weak<TcpStream>>);

impl Connections {
    fn add(&mut self, stream: &Arc<TcpStream>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|known| known.strong_count() > 0);
        }
        self.0.push(Arc::downgrade(stream));
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        for stream in self.0.iter().filter_map(Weak::upgrade) {
            // It fails only if the connection has ended already.
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Host {
    /// Hands each connection within the limit to `take`, which is dropped when the door closes.
    pub fn accept(
        self: &Arc<Self>,
        protocol: Protocol,
        listener: TcpListener,
        mut take: impl FnMut(TcpStream, SocketAddr, Slot) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Door> {
        listener.set_nonblocking(true)?;
        let (mut poll, address, host) = (Poll::new()?, listener.local_addr()?, self.clone());
        let source = &mut SourceFd(&listener.as_raw_fd());
        poll.registry().register(source, ARRIVAL, Interest::READABLE)?;
        let waker = Waker::new(poll.registry(), CLOSING)?;
        let mut accept = move || {
            let (stream, peer) = listener.accept()?;
            host.connect(protocol, peer).map_or(Ok(()), |slot| take(stream, peer, slot))
        };
        let work = move || {
            let mut events = Events::with_capacity(2);
            while events.iter().all(|event| event.token() != CLOSING) {
                // An arrival is announced once, so a long wait may only follow an empty queue.
                let wait = match accept() {
                    Ok(()) => Some(Duration::ZERO),
                    Err(cause) if cause.kind() == ErrorKind::WouldBlock => None,
                    Err(cause) => {
                        tracing::warn!(protocol = protocol.name(), %cause, "could not take a connection");
                        thread::sleep(ACCEPT_PAUSE);
                        Some(Duration::ZERO)
                    }
                };
                // Only a signal makes this fail.
                let _ = poll.poll(&mut events, wait);
            }
        };
        let thread =
            thread::Builder::new().name(format!("{} port", protocol.name())).spawn(work)?;
        Ok(Door { address, waker, thread: Some(thread) })
    }

    /// Gives each connection a thread, in which `converse` runs.
    pub fn serve(
        self: &Arc<Self>,
        protocol: Protocol,
        listener: TcpListener,
        stack_bytes: usize,
        converse: impl Fn(Socket) -> io::Result<()> + Clone + Send + 'static,
    ) -> io::Result<Door> {
        let mut connections = Connections::default();
        self.accept(protocol, listener, move |stream, peer, slot| {
            let (stream, converse) = (Arc::new(stream), converse.clone());
            connections.add(&stream);
            let work = move || {
                if let Err(cause) = Socket::new(stream, &slot.0.settings).and_then(converse) {
                    tracing::debug!(protocol = protocol.name(), %peer, %cause, "a connection ended");
                }
                drop(slot);
            };
            let thread = thread::Builder::new().name(protocol.name().into());
            thread.stack_size(stack_bytes).spawn(work).map(drop)
        })
    }
}
