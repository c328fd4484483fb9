//! The sending half of a connection, shared by its threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use trefoil_net::Socket;

use crate::frame;
use crate::response::Response;

/// Held-back replies are sent once they reach this size.
const HOLD_BYTES: usize = 64 << 10;

pub(crate) struct Outbox {
    socket: Arc<Socket>,
    pending: Mutex<Vec<u8>>,
    pub compresses: AtomicBool,
}

impl Outbox {
    pub(crate) fn new(socket: Arc<Socket>) -> Outbox {
        Outbox { socket, pending: Mutex::default(), compresses: AtomicBool::new(false) }
    }

    /// Adds a reply that may wait for others, to share one system call with them.
    pub(crate) fn hold(&self, stream: i16, response: &Response) {
        let mut pending = self.pending.lock();
        frame::write(
            &mut pending,
            stream,
            response.opcode,
            &response.body,
            self.compresses.load(Ordering::Relaxed),
        );
        if pending.len() >= HOLD_BYTES {
            self.write(&mut pending);
        }
    }

    pub(crate) fn send(&self, stream: i16, response: &Response) {
        self.hold(stream, response);
        self.flush();
    }

    pub(crate) fn flush(&self) {
        self.write(&mut self.pending.lock());
    }

    /// Runs `work`, which sends replies. The client must not wait for ever on one that a bug has lost.
    pub(crate) fn close_on_panic(&self, work: impl FnOnce()) {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| self.close());
    }

    /// Ends the connection, which also wakes its reader.
    pub(crate) fn close(&self) {
        self.socket.close();
    }

    fn write(&self, pending: &mut Vec<u8>) {
        if !pending.is_empty() && self.socket.send(pending).is_err() {
            self.close();
        }
        // An idle connection keeps no buffer.
        *pending = Vec::new();
    }
}
