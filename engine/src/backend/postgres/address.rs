//! What a `postgres://` URL says. No error here repeats any of it that could be a password.

use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::environment::Environment;
use super::hosts::Hosts;
use super::pool::describe;
use crate::{Error, Result, location};

const CONNECT_TIME: Duration = Duration::from_secs(3);
/// How long the other end may fail to acknowledge packets before its connection is given up.
const SILENCE: Duration = Duration::from_secs(10);

pub(super) struct Address {
    pub(super) hosts: Hosts,
    pub(super) tls: MakeRustlsConnect,
    /// Safe to write between quotes in SQL.
    pub(super) schema: String,
    pub(super) shown: String,
}

impl Address {
    pub(super) fn parse(url: &str, environment: Environment<'_>) -> Result<Self> {
        let shown = location::shown(url);
        let invalid = |detail: String| Error::BadLocation { location: shown.clone(), detail };
        if !location::is_unambiguous(url) {
            return Err(invalid(
                "parameters follow one ? and are joined by &; \
                in a name or password, write @, / and ? as %40, %2F and %3F"
                    .into(),
            ));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut schema, mut mode, mut root_file, mut others) = (None, None, None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match name {
                "schema" => schema = value,
                "sslmode" => mode = value,
                "sslrootcert" => root_file = value,
                _ => others.push(parameter),
            }
        }
        let schema = schema.unwrap_or_else(|| "trefoil".to_owned());
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if !(1..=63).contains(&schema.len()) || !schema.bytes().all(is_plain) {
            return Err(invalid("a schema's name has 1 to 63 of a-z, 0-9 and _".into()));
        }
        if schema.starts_with("pg_") {
            return Err(invalid("schemas that begin with pg_ are PostgreSQL's own".into()));
        }
        let config = environment.complete_url(base, &others).parse();
        let mut config: Config = config.map_err(|cause| invalid(describe(&cause)))?;
        environment.complete_login(&mut config);
        let uses_tls = match mode.as_deref() {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => return Err(invalid("sslmode is verify-full or disable".into())),
            None if root_file.is_some() => true,
            // libpq passes over PGSSLMODE here too.
            None if is_unix_socket(&config) => false,
            None => {
                environment.wants_tls().map_err(invalid)?.unwrap_or(!is_on_this_machine(&config))
            }
        };
        environment.refuse_unsupported(uses_tls).map_err(invalid)?;
        let root_file = root_file.or_else(|| environment.get("PGSSLROOTCERT"));
        config.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        fill_in_defaults(&mut config);
        let hosts = Hosts::of(&config).map_err(|detail| invalid(detail.into()))?;
        let roots = if uses_tls { roots(root_file) } else { Ok(RootCertStore::empty()) };
        let tls = roots.and_then(tls).map_err(invalid)?;
        Ok(Self { hosts, tls, schema, shown })
    }
}

fn is_unix_socket(config: &Config) -> bool {
    config.get_hostaddrs().is_empty()
        && !config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)))
}

fn is_on_this_machine(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn fill_in_defaults(config: &mut Config) {
    // Of several hosts, that is the primary.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    if config.get_application_name().is_none() {
        config.application_name("trefoil");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIME);
    }
    if config.get_tcp_user_timeout().is_none() {
        config
            .tcp_user_timeout(SILENCE)
            .keepalives_idle(SILENCE / 2)
            .keepalives_interval(SILENCE / 10);
    }
}

/// The authorities in `file`, or else those that the system trusts.
fn roots(file: Option<String>) -> Result<RootCertStore, String> {
    let certificates = match file.filter(|file| file != "system") {
        None => rustls_native_certs::load_native_certs().certs,
        Some(file) => CertificateDer::pem_file_iter(&file)
            .and_then(Iterator::collect)
            .map_err(|cause| format!("cannot read sslrootcert {file}: {cause}"))?,
    };
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates) {
        (0, _) => Err("found no certificate to trust; name a PEM file with sslrootcert".into()),
        _ => Ok(roots),
    }
}

fn tls(roots: RootCertStore) -> Result<MakeRustlsConnect, String> {
    #[allow(deprecated, reason = "it builds in a fraction of aws-lc's time")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|cause| cause.to_string())?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The settings of each host. `variables` are spelt `NAME=value`, with spaces between.
    fn parse(url: &str, variables: &str) -> Result<Vec<Config>> {
        let variable = |name: &str| {
            variables
                .split(' ')
                .find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        let address = Address::parse(&format!("postgres://{url}"), Environment(&variable))?;
        Ok(address.hosts.in_turn().map(|(_, host)| host.clone()).collect())
    }

    #[test]
    fn a_variable_means_what_its_part_of_the_url_would() {
        for (url, variables, whole) in [
            ("", "PGHOST=localhost PGPORT=7 PGUSER=u PGDATABASE=d", "u@localhost:7/d"),
            ("/d", "PGHOST=/run/pg,::1 PGPORT=7,8", "%2Frun%2Fpg:7,[::1]:8/d"),
            ("u@[::1]", "PGPORT=7 PGPASSWORD=a&b PGUSER=v PGHOST=other", "u:a%26b@[::1]:7"),
            ("u:p@localhost:6/d", "PGPORT=7 PGPASSWORD=q PGDATABASE=e", "u:p@localhost:6/d"),
            ("localhost,[::1]", "PGPORT=7", "localhost,[::1]"),
            ("localhost", "PGCHANNELBINDING=require", "localhost?channel_binding=require"),
            ("localhost", "PGOPTIONS=-crole=a&b", "localhost?options=-crole%3Da%26b"),
            ("localhost?application_name=a", "PGAPPNAME=b", "localhost?application_name=a"),
            (
                "localhost",
                "PGSSLMODE=prefer PGSSLCRL=x PGSERVICE= PGGSSENCMODE=disable",
                "localhost",
            ),
            ("localhost?sslmode=disable", "PGSSLMODE=require", "localhost"),
            ("%2Frun%2Fpg", "PGSSLMODE=require", "%2Frun%2Fpg"),
            ("db.example", "PGSSLMODE=disable", "db.example?sslmode=disable"),
        ] {
            assert!(parse(url, variables).unwrap() == parse(whole, "").unwrap(), "{variables}");
        }
    }

    #[test]
    fn no_variable_that_asks_for_protection_is_passed_over() {
        for (url, variables, complaint) in [
            ("localhost", "PGSSLMODE=require PGSSLROOTCERT=absent.pem", "absent.pem"),
            ("localhost", "PGREQUIRESSL=1 PGSSLROOTCERT=absent.pem", "absent.pem"),
            ("db.example", "PGSSLMODE=prefer PGSSLROOTCERT=absent.pem", "absent.pem"),
            ("localhost?sslrootcert=own.pem", "PGSSLMODE=disable PGSSLROOTCERT=x", "own.pem"),
            ("localhost", "PGSSLMODE=verify_full", "PGSSLMODE"),
            ("db.example", "PGSSLCRL=revoked.pem", "PGSSLCRL"),
            ("db.example", "PGSSLMINPROTOCOLVERSION=TLSv1.3", "PGSSLMINPROTOCOLVERSION"),
            ("localhost", "PGREQUIREAUTH=scram-sha-256", "PGREQUIREAUTH"),
            ("localhost", "PGGSSENCMODE=require", "PGGSSENCMODE"),
            ("localhost", "PGSERVICE=fleet", "PGSERVICE"),
        ] {
            let message = parse(url, variables).unwrap_err().to_string();
            assert!(message.contains(complaint), "{variables}: {message}");
        }
    }
}
