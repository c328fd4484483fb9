//! Requests under way: timing them, logging the slow ones, and waiting for them at shutdown.

use std::fmt::{self, Display, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use trefoil_session::access::Identity;

use crate::{Host, Protocol};

const LOGGED_BYTES: usize = 500;
/// In every language, one of these comes before a secret.
const SECRET_WORDS: [&str; 5] = ["password", "pwd", "token", "secret", "payload"];
const DRAIN_STEP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Traffic {
    underway: AtomicUsize,
    is_stopping: AtomicBool,
}

/// A request. Shutdown waits for it until it is dropped, so keep it until the reply is sent.
pub struct Underway {
    host: Arc<Host>,
    protocol: Protocol,
    started: Instant,
}

impl Host {
    /// Counts a request that has arrived, unless the server is stopping.
    pub fn begin(self: &Arc<Self>, protocol: Protocol) -> Option<Underway> {
        self.traffic.underway.fetch_add(1, SeqCst);
        let underway = Underway { host: self.clone(), protocol, started: Instant::now() };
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
    /// Records that the request has been answered. `text` is formatted only if that was slow.
    pub fn finish(&self, who: &Identity, succeeded: bool, text: impl Display) {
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
                query = loggable(text),
                "slow query"
            );
        }
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        self.host.traffic.underway.fetch_sub(1, SeqCst);
    }
}

/// The start of a request, cut at the first word that may introduce a secret.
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
