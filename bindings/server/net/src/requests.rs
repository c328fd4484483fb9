//! The one way to run a request, whichever port it came by.
//!
//! | Step | Call | It |
//! |---|---|---|
//! | 1 | [`Host::receive`] | puts the message aside |
//! | 2 | [`Host::begin`] | makes the engine's [`Request`], and counts it for shutdown |
//! | 3 | [`Underway::admit`] | waits for the memory that the message will take |
//! | 4 | [`Underway::carry`], [`Underway::list`] | gives it its sender's rights, and shows it among the live ones |
//! | 5 | [`Underway::watch`] | stops a read whose client leaves |
//! | 6 | [`Underway::finish`] | times it, and logs it if it was slow |

use std::fmt::{self, Display, Write};
use std::io::{self, BufRead};
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use trefoil_engine::request::{Admission, Listed, Listing, UNCOUNTED_BYTES};
use trefoil_engine::{Error, Request, Reservation};
use trefoil_session::Session;
use trefoil_session::access::Identity;

use crate::{Host, Incoming, Protocol, Socket, live};

/// A message that takes no more than this may pass those that wait for memory, and keeps none waiting for its end.
const MODEST_BYTES: usize = 1 << 20;
/// Together, those that have passed take at most this part of what one query may.
const PASSING_DIVISOR: usize = 8;
const LOGGED_BYTES: usize = 500;
/// In every language, one of these comes before a secret.
const SECRET_WORDS: [&str; 5] = ["password", "pwd", "token", "secret", "payload"];
const DRAIN_STEP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Traffic {
    underway: AtomicUsize,
    passing_bytes: AtomicUsize,
    is_stopping: AtomicBool,
}

/// A request. Shutdown waits for it until it is dropped, so keep it until the reply is sent.
pub struct Underway {
    host: Arc<Host>,
    protocol: Protocol,
    started: Instant,
    request: Request,
    is_watched: Arc<AtomicBool>,
    /// It has one of these two: a large message waits for admission, and the rest is only counted.
    admission: Option<Admission>,
    memory: Option<Reservation>,
    message_bytes: usize,
    peak_bytes: usize,
    /// Its part of [`Traffic::passing_bytes`].
    passing_bytes: usize,
    listed: Option<Listed>,
}

impl Host {
    /// Reads `message` to its end.
    pub fn receive(&self, message: impl BufRead) -> io::Result<Incoming> {
        Incoming::read(self.session.scope().request(), message)
    }

    /// Counts a request that has arrived on `socket`, unless the server is stopping.
    pub fn begin(self: &Arc<Self>, protocol: Protocol, socket: &Arc<Socket>) -> Option<Underway> {
        // A snapshot may keep its request, which must not keep the connection.
        let socket = Arc::downgrade(socket);
        self.begin_until(protocol, move || socket.upgrade().is_none_or(|socket| socket.has_left()))
    }

    /// As [`Self::begin`], for a client that is no socket.
    pub fn begin_until(
        self: &Arc<Self>,
        protocol: Protocol,
        has_left: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Option<Underway> {
        self.traffic.underway.fetch_add(1, SeqCst);
        let is_watched = Arc::new(AtomicBool::new(false));
        let asks = is_watched.clone();
        let underway = Underway {
            host: self.clone(),
            protocol,
            started: Instant::now(),
            request: self.session.scope().request().until(move || asks.load(Relaxed) && has_left()),
            is_watched,
            admission: None,
            memory: None,
            message_bytes: 0,
            peak_bytes: 0,
            passing_bytes: 0,
            listed: None,
        };
        (!self.traffic.is_stopping.load(SeqCst)).then_some(underway)
    }

    /// Takes no more requests, and waits for those under way. Returns how many outlasted `patience`.
    pub fn drain(&self, patience: Duration) -> usize {
        self.traffic.is_stopping.store(true, SeqCst);
        let started = Instant::now();
        loop {
            let left = self.traffic.underway.load(SeqCst);
            // The last step also gives buffered replies time to leave.
            std::thread::sleep(DRAIN_STEP);
            if left == 0 || started.elapsed() > patience {
                return left;
            }
        }
    }
}

impl Underway {
    /// Waits until the message may take `peak_bytes` in all, which it keeps until it is finished.
    pub fn admit(
        &mut self,
        message: Incoming,
        peak_bytes: usize,
    ) -> trefoil_engine::Result<Vec<u8>> {
        self.admit_after(message, peak_bytes, || ())
    }

    /// As [`Self::admit`]. If it is to [hold others out](Self::holds_others_out), it first calls `wait`.
    pub fn admit_after(
        &mut self,
        message: Incoming,
        peak_bytes: usize,
        wait: impl FnOnce(),
    ) -> trefoil_engine::Result<Vec<u8>> {
        (self.message_bytes, self.peak_bytes) = (message.bytes(), peak_bytes);
        if peak_bytes > UNCOUNTED_BYTES && !self.pass(peak_bytes) {
            wait();
            self.admission = self.request.admit(peak_bytes)?;
        }
        message
            .into_bytes()
            .map_err(|cause| Error::Io { path: std::env::temp_dir(), cause: cause.into() })
    }

    /// Whether it keeps large messages waiting until it is finished. Then it must wait for no client.
    pub fn holds_others_out(&self) -> bool {
        self.admission.is_some()
    }

    /// Lets a modest message in out of turn, so that it need not wait for large ones.
    fn pass(&mut self, bytes: usize) -> bool {
        if bytes > MODEST_BYTES {
            return false;
        }
        let mut memory = self.request.reservation();
        let others_bytes = self.host.traffic.passing_bytes.fetch_add(bytes, Relaxed);
        self.passing_bytes = bytes;
        if others_bytes + bytes > memory.spare_bytes() / PASSING_DIVISOR {
            self.release();
            return false;
        }
        memory.record(bytes);
        self.memory = Some(memory);
        true
    }

    fn release(&mut self) {
        (self.admission, self.memory) = (None, None);
        if self.passing_bytes > 0 {
            self.host.traffic.passing_bytes.fetch_sub(take(&mut self.passing_bytes), Relaxed);
        }
    }

    /// `session`, with its own rights, working for this request.
    pub fn carry(&self, session: &Session) -> Session {
        session.with_request(self.request.clone().for_caller(session.scope().caller().cloned()))
    }

    /// Shows the request among the live ones. `session` is what [`Self::carry`] gave.
    pub fn list(
        &mut self,
        session: &Session,
        text: Arc<Redacted<impl Display + Send + Sync + 'static>>,
    ) {
        let (scope, listing) = (session.scope(), Listing { origin: self.protocol.name(), text });
        let request = scope.request().clone().for_caller(live::sender(session.identity()));
        self.listed = Some(scope.engine().list_request(&request, listing));
    }

    /// From now on it stops when its client leaves, if it `only_reads`. A write goes on to its end, since a client need
    /// not wait to hear of it.
    pub fn watch(&mut self, only_reads: bool) {
        self.is_watched.store(only_reads, Relaxed);
        // A message that is larger than the pool waits for all admitted work, and a query may run for hours.
        if only_reads && self.peak_bytes <= MODEST_BYTES {
            self.hold(self.peak_bytes);
        } else if only_reads {
            // If the pool has no room for it, it stays admitted.
            let _ = self.stop_holding_others_out(1);
        }
    }

    /// Gives up its admission, and counts `copies` of the message instead. It is for a statement that counts what it
    /// is parsed into, and may then run long or wait for its client.
    pub fn stop_holding_others_out(&mut self, copies: usize) -> trefoil_engine::Result<()> {
        if self.holds_others_out() {
            let memory = self.request.reserve_parsed(copies * self.message_bytes)?;
            self.release();
            self.memory = Some(memory);
        }
        Ok(())
    }

    /// The engine's request, with the owner's rights.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Counts `bytes` against the pool in place of the message: those of a reply, while its client reads it.
    pub fn hold(&mut self, bytes: usize) {
        self.release();
        if bytes > UNCOUNTED_BYTES {
            self.memory.insert(self.request.reservation()).record(bytes);
        }
    }

    /// Records that the request has been answered. `text` is formatted only if that was slow.
    pub fn finish(&mut self, who: &Identity, succeeded: bool, text: impl Display) {
        self.listed = None;
        self.release();
        let (took, counts) = (self.started.elapsed(), self.host.counts(self.protocol));
        counts.seconds.observe(took.as_secs_f64());
        if !succeeded {
            counts.failed_requests.inc();
        }
        if took >= self.host.settings.slow_request {
            counts.slow_requests.inc();
            let (protocol, millis) = (self.protocol.name(), took.as_millis() as u64);
            tracing::warn!(
                protocol,
                user = who.name(),
                millis,
                succeeded,
                query = Redacted(text).to_string(),
                "slow query"
            );
        }
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        self.release();
        self.host.traffic.underway.fetch_sub(1, SeqCst);
    }
}

/// Shows the start of a request, cut at the first word that may introduce a secret.
pub struct Redacted<T>(pub T);

impl<T: Display> Display for Redacted<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&loggable(&self.0))
    }
}

/// Whether [`Redacted`] would withhold a part of `bytes`, had it room for all.
pub fn may_hold_secret(bytes: &[u8]) -> bool {
    let has = |word: &[u8]| bytes.windows(word.len()).any(|it| it.eq_ignore_ascii_case(word));
    SECRET_WORDS.map(str::as_bytes).into_iter().any(has)
}

fn loggable(text: impl Display) -> String {
    struct Opening(String);

    impl Write for Opening {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let fits = text.floor_char_boundary(LOGGED_BYTES - self.0.len());
            self.0.push_str(&text[..fits]);
            if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
        }
    }

    let mut opening = Opening(String::new());
    let is_whole = write!(opening, "{text}").is_ok();
    let lowercase = opening.0.to_ascii_lowercase();
    match SECRET_WORDS.iter().filter_map(|word| Some(lowercase.find(word)? + word.len())).min() {
        Some(end) => format!("{} [the rest is withheld]", &opening.0[..end]),
        None if is_whole => opening.0,
        None => opening.0 + "...",
    }
}
