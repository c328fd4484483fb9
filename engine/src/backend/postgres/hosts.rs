//! The hosts of a URL, tried one at a time.
//!
//! The driver would go through them itself, but waits without end for one that takes the connection
//! and then says nothing, as a frozen PostgreSQL does.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use tokio_postgres::Config;
use tokio_postgres::config::{Host, LoadBalanceHosts};

const DEFAULT_PORT: u16 = 5432;

pub(super) struct Hosts {
    each: Vec<Config>,
    have_answered: Vec<AtomicBool>,
    /// Where the next search begins.
    first: AtomicUsize,
    are_balanced: bool,
}

impl Hosts {
    pub(super) fn of(all: &Config) -> Result<Self, &'static str> {
        let (names, addresses) = (all.get_hosts().len(), all.get_hostaddrs().len());
        let count = names.max(addresses);
        if count == 0 {
            return Err("it names no host");
        } else if ![0, count].contains(&names.min(addresses)) {
            return Err("it needs a hostaddr for each host, or none");
        } else if ![0, 1, count].contains(&all.get_ports().len()) {
            return Err("it needs a port for each host, or one for all");
        }
        let are_balanced = all.get_load_balance_hosts() == LoadBalanceHosts::Random;
        let first = if are_balanced { getrandom::u32().unwrap_or(0) as usize % count } else { 0 };
        let each = (0..count).map(|place| only(all, place)).collect();
        let have_answered = (0..count).map(|_| false.into()).collect();
        Ok(Self { each, have_answered, first: first.into(), are_balanced })
    }

    /// Each host with its place, beginning where the last search left off.
    pub(super) fn in_turn(&self) -> impl ExactSizeIterator<Item = (usize, &Config)> {
        let (first, count) = (self.first.load(Relaxed), self.each.len());
        (first..first + count).map(move |step| (step % count, &self.each[step % count]))
    }

    pub(super) fn has_answered(&self, place: usize) -> bool {
        self.have_answered[place].load(Relaxed)
    }

    pub(super) fn note_answer(&self, place: usize) {
        self.have_answered[place].store(true, Relaxed);
        self.first.store(place + usize::from(self.are_balanced), Relaxed);
    }
}

/// The driver has no way to take a host out of its settings, so the rest of them are copied.
fn only(all: &Config, place: usize) -> Config {
    let mut one = Config::new();
    all.get_hosts().get(place).map(|host| match host {
        Host::Tcp(name) => one.host(name),
        #[cfg(unix)]
        Host::Unix(path) => one.host_path(path),
    });
    all.get_hostaddrs().get(place).map(|address| one.hostaddr(*address));
    all.get_user().map(|user| one.user(user));
    all.get_password().map(|password| one.password(password));
    all.get_dbname().map(|name| one.dbname(name));
    all.get_options().map(|options| one.options(options));
    all.get_application_name().map(|name| one.application_name(name));
    all.get_connect_timeout().map(|time| one.connect_timeout(*time));
    all.get_tcp_user_timeout().map(|time| one.tcp_user_timeout(*time));
    all.get_keepalives_interval().map(|time| one.keepalives_interval(time));
    all.get_keepalives_retries().map(|retries| one.keepalives_retries(retries));
    one.port(*all.get_ports().get(place).or(all.get_ports().first()).unwrap_or(&DEFAULT_PORT))
        .keepalives(all.get_keepalives())
        .keepalives_idle(all.get_keepalives_idle())
        .ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .target_session_attrs(all.get_target_session_attrs())
        .load_balance_hosts(all.get_load_balance_hosts());
    one
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_keeps_every_setting_and_the_one_that_answered_comes_first() {
        let at = |hosts: &str| -> Config {
            let settings = "options=-cx%3D1&application_name=app&connect_timeout=4&tcp_user_timeout=5\
                &keepalives=0&keepalives_idle=6&keepalives_interval=7&keepalives_retries=8&sslmode=require\
                &sslnegotiation=direct&channel_binding=require&target_session_attrs=read-write";
            format!("postgres://ann:secret@{hosts}/fleet?{settings}").parse().unwrap()
        };
        let hosts = Hosts::of(&at("a:1,b,c:3")).unwrap();
        hosts.note_answer(1);
        assert!(hosts.in_turn().map(|(_, it)| it.clone()).eq(["b", "c:3", "a:1"].map(at)));
    }
}
