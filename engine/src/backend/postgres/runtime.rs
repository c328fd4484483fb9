//! The one thread that talks to the store. Callers block on channels, so they need no runtime of their
//! own, and may be inside one.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::Notify;

use super::limits::Limits;
use crate::{Error, Result};

pub(super) type Reply<T> = Sender<Result<T>>;

/// An answer that is on its way.
pub(super) struct Pending<T>(Receiver<Result<T>>);

pub(super) struct Runtime {
    handle: Handle,
    stop: Arc<Notify>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// Nothing is ever sent. It disconnects when the thread ends.
    ended: Receiver<()>,
}

impl Runtime {
    pub(super) fn start() -> Result<Self> {
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(Error::front_end)?;
        let handle = runtime.handle().clone();
        let (stop, (alive, ended)) = (Arc::new(Notify::new()), channel::bounded(0));
        let stopped = Arc::clone(&stop);
        let thread = thread::Builder::new().name("postgres".to_owned()).spawn(move || {
            runtime.block_on(stopped.notified());
            // Dropping it would wait for the look-up of a host's name.
            runtime.shutdown_background();
            drop(alive);
        });
        Ok(Self { handle, stop, thread: Some(thread.map_err(Error::front_end)?).into(), ended })
    }

    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.handle.spawn(work);
    }

    pub(super) fn call<T: Send + 'static>(
        &self,
        limits: Limits<'_>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.wait(self.start_call(work), limits)
    }

    pub(super) fn start_call<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let (reply, answer) = channel::bounded(1);
        self.spawn(async move { drop(reply.send(work.await)) });
        Pending(answer)
    }

    pub(super) fn wait<T>(&self, Pending(answer): Pending<T>, limits: Limits<'_>) -> Result<T> {
        limits.wait(|pause| self.receive(&answer, pause))?
    }

    /// Waits for the answer to what `send` sends.
    pub(super) fn ask<T>(&self, limits: Limits<'_>, send: impl FnOnce(Reply<T>)) -> Result<T> {
        let (reply, answer) = channel::bounded(1);
        send(reply);
        self.wait(Pending(answer), limits)
    }

    /// The answer, if it comes within `pause`.
    pub(super) fn receive<T>(
        &self,
        answer: &Receiver<Result<T>>,
        pause: Duration,
    ) -> Option<Result<T>> {
        channel::select_biased! {
            recv(answer) -> answer => Some(answer.unwrap_or(Err(Error::Closed))),
            recv(self.ended) -> _ => Some(Err(Error::Closed)),
            default(pause) => None,
        }
    }

    /// Whoever still waits for an answer then gets [`Error::Closed`].
    pub(super) fn stop_after(&self, delay: Duration) {
        let stop = Arc::clone(&self.stop);
        self.spawn(async move {
            tokio::time::sleep(delay).await;
            stop.notify_one();
        });
    }

    pub(super) fn stop(&self) {
        self.stop.notify_one();
        let thread = self.thread.lock().take();
        if let Some(thread) = thread {
            let _ = thread.join();
        }
    }
}

/// Requests that wait to share a statement. Those that come during one round trip make up the next.
pub(super) struct Inbox<T> {
    waiting: Mutex<Vec<T>>,
    arrived: Notify,
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), arrived: Notify::new() }
    }
}

impl<T> Inbox<T> {
    pub(super) fn add(&self, request: T) {
        let mut waiting = self.waiting.lock();
        waiting.push(request);
        if waiting.len() == 1 {
            drop(waiting);
            self.arrived.notify_one();
        }
    }

    pub(super) fn take_now(&self) -> Vec<T> {
        std::mem::take(&mut *self.waiting.lock())
    }

    /// All that wait, once there is one.
    pub(super) async fn take(&self) -> Vec<T> {
        loop {
            let waiting = self.take_now();
            if !waiting.is_empty() {
                return waiting;
            }
            self.arrived.notified().await;
        }
    }
}
