//! Who a request comes from.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use http::uri::Authority;
use trefoil_net::Protocol;
use trefoil_session::Session;
use trefoil_session::access::{Gate, Identity, Kind, Model};

use crate::error::{ApiError, Result};
use crate::request::Request;

/// A token, or on version 1's routes and the console's a name with a password or a token.
pub(crate) struct Offer {
    name: Option<String>,
    secret: String,
}

impl Offer {
    pub(crate) fn of(request: &Request) -> Option<Self> {
        let named = |name: Option<&str>, secret: &str| Self {
            name: name.map(String::from),
            secret: secret.into(),
        };
        if let Some(password) = request.parameter("p").filter(|_| request.is_v1()) {
            return Some(named(request.parameter("u"), password));
        }
        let takes_names = request.is_v1() || request.is_console();
        let (scheme, credentials) = request.header("authorization")?.split_once(' ')?;
        let credentials = match scheme.to_ascii_lowercase().as_str() {
            "token" | "bearer" => credentials.trim().to_owned(),
            "basic" if takes_names => {
                String::from_utf8(BASE64_STANDARD.decode(credentials.trim()).ok()?).ok()?
            }
            _ => return None,
        };
        Some(match credentials.split_once(':').filter(|_| takes_names) {
            Some((name, password)) => named(Some(name), password),
            None => named(None, &credentials),
        })
    }

    /// Whether checking it may take a slow hash.
    fn has_name(&self) -> bool {
        self.name.is_some()
    }

    fn identity(&self, gate: &Gate, limit: Option<Duration>) -> Result<Option<Identity>> {
        let as_token = gate.check_token(&self.secret, limit)?;
        let (None, Some(name)) = (&as_token, &self.name) else { return Ok(as_token) };
        // What looked like a name may be the start of a token with a colon in it.
        Ok(match gate.check_token(&format!("{name}:{}", self.secret), limit)? {
            None => gate.check_password(name, &self.secret)?,
            found => found,
        })
    }
}

impl Request {
    /// Gives the request's session the rights of its sender, or refuses it.
    pub(crate) fn log_in(&mut self, offer: Option<Offer>) -> Result<()> {
        let host = &self.host;
        // A query's time limit covers this wait for a shared store too.
        let limit = (!self.is_write()).then(|| self.session.series_timeout());
        let admit = |identity: &Identity| {
            host.gate.admit_within(&self.session, identity, Model::Series, limit)
        };
        // Version 1's clients send a default password with each request, which must not cost a hash.
        let is_moot = self.is_v1()
            && offer.as_ref().is_some_and(Offer::has_name)
            && admit(&Identity::Anonymous)?.is_some();
        let offer = offer.filter(|_| !is_moot);
        let known =
            offer.as_ref().map(|offer| offer.identity(&host.gate, limit)).transpose()?.flatten();
        // A person who types a wrong login must hear of it, even where none is needed.
        let is_mistyped = self.is_console() && offer.is_some() && known.is_none();
        let identity = known.unwrap_or(Identity::Anonymous);
        let Some(session) = admit(&identity)?.filter(|_| !is_mistyped) else {
            if offer.is_some() {
                host.note_wrong_password(Protocol::Influx, self.peer);
            }
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized access"));
        };
        if identity == Identity::Anonymous {
            self.refuse_web_pages()?;
        }
        let home = if self.named_organization().is_some() { None } else { home(&session, limit)? };
        self.session =
            if home.is_some() { session.in_organization(home.as_deref()) } else { session };
        Ok(())
    }

    /// Any web page can make a browser send requests to a port on loopback. It can even read the
    /// answers, by having its own name resolve there, but then that name is in the `Host` header.
    fn refuse_web_pages(&self) -> Result<()> {
        let is_from_a_page = self.has_header("origin")
            || self.has_header("referer")
            || self.header("sec-fetch-site").is_some_and(|site| site != "none");
        let is_well_named = self.host.settings.any_host_name
            || !self.has_header("host")
            || self.header("host").and_then(address_in).is_some_and(|ip| ip.is_loopback());
        let refusal = match (is_from_a_page && !self.is_from_own_console(), is_well_named) {
            (true, _) => "a server without a token takes no requests from web pages",
            (_, false) => {
                "a server without a token answers only to localhost and loopback addresses"
            }
            _ => return Ok(()),
        };
        Err(ApiError::new(StatusCode::FORBIDDEN, refusal))
    }

    /// Whether this server's own page sent it. Only an address or `localhost` proves that: another
    /// site could have its name resolve here.
    fn is_from_own_console(&self) -> bool {
        let origin = self.header("origin").and_then(|origin| origin.split_once("://"));
        let is_own = |host: &str| {
            origin.is_some_and(|(_, authority)| authority == host) && address_in(host).is_some()
        };
        self.is_console() && self.header("host").is_some_and(is_own)
    }
}

/// The address that a `Host` header spells out, or that of `localhost`.
fn address_in(host: &str) -> Option<IpAddr> {
    let authority: Authority = host.parse().ok()?;
    match authority.host().trim_matches(['[', ']']) {
        name if name.eq_ignore_ascii_case("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
        name => name.parse().ok(),
    }
}

/// The organization of a stored account's requests, where it is not the server's: that of its token,
/// or the first that it has a right in.
fn home(session: &Session, limit: Option<Duration>) -> Result<Option<String>> {
    let Identity::Stored(id, _) = session.identity() else { return Ok(None) };
    let session =
        session.with_request(session.scope().request().within(limit.unwrap_or(Duration::MAX)));
    let own = session.accounts().by_id(*id)?.filter(|entry| entry.kind() == Kind::Token);
    if let Some(home) = own.and_then(|token| token.home.clone()) {
        return Ok(Some(home));
    }
    if session.scope().caller().is_none() || session.organization().is_ok() {
        return Ok(None);
    }
    Ok(session.series().snapshot()?.organizations()?.first().map(|first| first.id.to_string()))
}
