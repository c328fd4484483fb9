//! Slows down an address that keeps sending wrong passwords or tokens, since each is a guess.
//!
//! A failure puts its address in debt, which time pays off. Every login from an address that owes
//! more than a little waits, the right one too, or a quick answer would give it away.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Host, Protocol};

const DEBT_PER_FAILURE: Duration = Duration::from_millis(100);
const DEBT_ALLOWED: Duration = DEBT_PER_FAILURE.saturating_mul(10);

/// When each address will be out of debt.
#[derive(Default)]
pub(crate) struct Debts(Mutex<BTreeMap<IpAddr, Instant>>);

impl Debts {
    fn add(&self, address: IpAddr, now: Instant) {
        let mut debts = self.0.lock();
        debts.retain(|_, paid| *paid > now);
        *debts.entry(address).or_insert(now) += DEBT_PER_FAILURE;
    }

    fn delay(&self, address: IpAddr, now: Instant) -> Duration {
        let paid = self.0.lock().get(&address).copied().unwrap_or(now);
        paid.saturating_duration_since(now + DEBT_ALLOWED)
    }
}

impl Host {
    /// How long to wait before checking a password or a token from `peer`.
    pub fn password_delay(&self, peer: SocketAddr) -> Duration {
        self.debts.delay(peer.ip(), Instant::now())
    }

    /// Records a wrong password or token. Its check must have waited, or the debt could grow without end.
    /// The log leaves the name out, since people type passwords there.
    pub fn note_wrong_password(&self, protocol: Protocol, peer: SocketAddr) {
        self.debts.add(peer.ip(), Instant::now());
        self.counts(protocol).failed_logins.inc();
        tracing::warn!(protocol = protocol.name(), %peer, "a login failed");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_address_that_fails_often_waits_and_only_for_a_while() {
        let (debts, now) = (Debts::default(), Instant::now());
        let [guesser, other] = [[192, 0, 2, 1], [192, 0, 2, 2]].map(IpAddr::from);
        (0..10).for_each(|_| debts.add(guesser, now));
        assert_eq!(debts.delay(guesser, now), Duration::ZERO);
        (0..20).for_each(|_| debts.add(guesser, now));
        assert_eq!([guesser, other].map(|it| debts.delay(it, now).as_secs()), [2, 0]);
        debts.add(other, now + Duration::from_secs(3));
        assert!(debts.0.lock().keys().eq([&other]));
    }
}
