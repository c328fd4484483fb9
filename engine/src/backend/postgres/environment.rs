//! libpq's environment variables, which fill in what a URL leaves out.
//!
//! People set them for `psql`, and expect the same database and the same protection here. One that asks
//! for a check which Trefoil cannot make is refused, since the connection would be weaker than it seems.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio_postgres::Config;

/// Those that stand for a parameter of the URL which the driver reads.
const PARAMETERS: [(&str, &str); 7] = [
    ("PGHOSTADDR", "hostaddr"),
    ("PGOPTIONS", "options"),
    ("PGAPPNAME", "application_name"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
];

/// Those that cannot be honoured, with the values that ask for nothing.
const UNSUPPORTED: [(&str, &[&str]); 5] = [
    ("PGSERVICE", &[]),
    ("PGREQUIREAUTH", &[]),
    ("PGREQUIREPEER", &[]),
    ("PGGSSENCMODE", &["disable", "prefer"]),
    ("PGSSLCERTMODE", &["disable", "allow"]),
];
const UNSUPPORTED_WITH_TLS: [(&str, &[&str]); 3] = [
    ("PGSSLCRL", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
];

/// Gives a variable's value.
#[derive(Clone, Copy)]
pub(super) struct Environment<'a>(pub(super) &'a dyn Fn(&str) -> Option<String>);

impl Environment<'_> {
    pub(super) fn get(self, name: &str) -> Option<String> {
        self.0(name).filter(|value| !value.is_empty())
    }

    /// The URL of `base` and `parameters`, with the hosts, ports and parameters that they lack.
    pub(super) fn complete_url(self, base: &str, parameters: &[&str]) -> String {
        let encoded = |value: &str| utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
        let lacks = |name| parameters.iter().all(|it| it.split('=').next() != Some(name));
        let hosts_at = base.rfind('@').map_or(base.find("://").map_or(0, |at| at + 3), |at| at + 1);
        let (login, rest) = base.split_at(hosts_at);
        let (hosts, database) = rest.split_at(rest.find('/').unwrap_or(rest.len()));

        let mut added = Vec::new();
        if let Some(names) = self.get("PGHOST").filter(|_| hosts.is_empty() && lacks("host")) {
            added.extend(names.split(',').map(|name| format!("host={}", encoded(name))));
        }
        let mut hosts = hosts.to_owned();
        match self.get("PGPORT").filter(|_| lacks("port")) {
            Some(ports) if hosts.is_empty() => added.push(format!("port={}", encoded(&ports))),
            // As in libpq, a list of hosts in the URL gives each of them its port.
            Some(port)
                if !hosts.contains(',') && (hosts.ends_with(']') || !hosts.contains(':')) =>
            {
                hosts = format!("{hosts}:{}", encoded(&port));
            }
            _ => {}
        }
        for (variable, name) in PARAMETERS.into_iter().filter(|(_, name)| lacks(name)) {
            added.extend(self.get(variable).map(|value| format!("{name}={}", encoded(&value))));
        }
        added.extend(parameters.iter().map(|&parameter| parameter.to_owned()));
        format!("{login}{hosts}{database}?{}", added.join("&"))
    }

    pub(super) fn complete_login(self, config: &mut Config) {
        if let ("", Some(user)) = (config.get_user().unwrap_or_default(), self.get("PGUSER")) {
            config.user(user);
        }
        if let (None, Some(password)) = (config.get_password(), self.get("PGPASSWORD")) {
            config.password(password);
        }
        if let (None, Some(name)) = (config.get_dbname(), self.get("PGDATABASE")) {
            config.dbname(name);
        }
    }

    /// Whether it asks for TLS or for none, if it does either.
    pub(super) fn wants_tls(self) -> Result<Option<bool>, String> {
        match self.get("PGSSLMODE").as_deref() {
            Some("require" | "verify-ca" | "verify-full") => Ok(Some(true)),
            Some("disable") => Ok(Some(false)),
            // These allow either, and Trefoil never falls back from one to the other.
            Some("allow" | "prefer") => Ok(None),
            Some(other) => Err(format!("PGSSLMODE is {other:?}, which is no sslmode")),
            None => Ok(self.get("PGREQUIRESSL").filter(|it| it.starts_with('1')).map(|_| true)),
        }
    }

    pub(super) fn refuse_unsupported(self, uses_tls: bool) -> Result<(), String> {
        let with_tls = UNSUPPORTED_WITH_TLS.into_iter().filter(|_| uses_tls);
        for (name, harmless) in UNSUPPORTED.into_iter().chain(with_tls) {
            if self.get(name).is_some_and(|value| !harmless.contains(&value.as_str())) {
                return Err(format!("{name} is set, and Trefoil cannot honour it; unset it"));
            }
        }
        Ok(())
    }
}
