//! The messages of a SCRAM login (RFC 5802). The session's gate holds the keys.
//!
//! ```text
//! client   n,,n=user,r=nonce
//! server   r=nonce+more,s=salt,i=iterations
//! client   c=biws,r=nonce+more,p=proof
//! server   v=signature
//! ```
//!
//! A name means the same user under any `authSource`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use trefoil_mql::{Doc, Error, Result, Value, code, doc, error};
use trefoil_session::Session;
use trefoil_session::access::{Challenge, Gate, Identity, Kind, Mechanism, mongo_roles};

use crate::random_bytes;

pub(crate) const MECHANISMS: [&str; 2] = ["SCRAM-SHA-256", "SCRAM-SHA-1"];

/// One connection's progress towards being let in.
pub(crate) struct Login {
    pub(crate) identity: Identity,
    step: Step,
}

#[derive(Default)]
enum Step {
    #[default]
    Idle,
    Challenged {
        challenge: Challenge,
        /// What the client's last message must begin with.
        expected: String,
        /// The first two messages.
        transcript: String,
        skip_closing: bool,
    },
    /// Older drivers close the conversation with an empty message.
    Closing,
}

fn refused() -> Error {
    error!(code::AUTHENTICATION_FAILED, "Authentication failed.")
}

fn payload(command: &Doc) -> Option<String> {
    match command.get("payload") {
        Value::Binary(_, bytes) => String::from_utf8(bytes.to_vec()).ok(),
        other => String::from_utf8(BASE64.decode(other.as_str()?).ok()?).ok(),
    }
}

fn answer(text: String, done: bool) -> Doc {
    doc! { "conversationId": 1, "done": done, "payload": Value::Binary(0, text.into()) }
}

impl Login {
    pub(crate) fn new() -> Self {
        Self { identity: Identity::Anonymous, step: Step::Idle }
    }

    pub(crate) fn start(&mut self, gate: &Gate, command: &Doc) -> Result<Doc> {
        let mechanism = command.get("mechanism");
        let (_, mechanism) = MECHANISMS
            .into_iter()
            .zip([Mechanism::Sha256, Mechanism::Sha1])
            .find(|(name, _)| mechanism.as_str() == Some(name))
            .ok_or_else(|| {
                error!(code::MECHANISM_UNAVAILABLE, "the mechanism {mechanism} is not supported")
            })?;
        let first = payload(command).ok_or_else(refused)?;
        let (header, bare) = first
            .split_at_checked(3)
            .filter(|parts| matches!(parts.0, "n,," | "y,,"))
            .ok_or_else(refused)?;
        let (name, rest) =
            bare.strip_prefix("n=").and_then(|rest| rest.split_once(",r=")).ok_or_else(refused)?;
        let nonce = format!(
            "{}{}",
            rest.split(',').next().unwrap_or_default(),
            BASE64.encode(random_bytes::<24>()?)
        );
        let challenge = gate.challenge(&name.replace("=2C", ",").replace("=3D", "="), mechanism)?;
        let (salt, iterations) = challenge.parameters();
        let second = format!("r={nonce},s={},i={iterations}", BASE64.encode(salt));
        self.step = Step::Challenged {
            challenge,
            expected: format!("c={},r={nonce}", BASE64.encode(header)),
            transcript: format!("{bare},{second}"),
            skip_closing: command.get("options").get("skipEmptyExchange").is_truthy(),
        };
        Ok(answer(second, false))
    }

    pub(crate) fn proceed(&mut self, command: &Doc) -> Result<Doc> {
        match std::mem::take(&mut self.step) {
            Step::Idle => {
                Err(error!(code::PROTOCOL_ERROR, "saslContinue needs a saslStart before it"))
            }
            Step::Closing => Ok(answer(String::new(), true)),
            Step::Challenged { challenge, expected, transcript, skip_closing } => {
                let verify = |last: String| {
                    let proof = BASE64.decode(last.strip_prefix(&expected)?.strip_prefix(",p=")?);
                    challenge.verify(&format!("{transcript},{expected}"), &proof.ok()?)
                };
                let (identity, signature) =
                    payload(command).and_then(verify).ok_or_else(refused)?;
                *self = Self { identity, step: Step::Closing };
                Ok(answer(format!("v={}", BASE64.encode(signature)), skip_closing))
            }
        }
    }
}

/// The answer to `connectionStatus`. There is no session until the connection is let in.
pub(crate) fn status(session: Option<&Session>) -> Result<Doc> {
    let user =
        |name: &str, home: Option<&str>| doc! { "user": name, "db": home.unwrap_or("admin") };
    let (user, roles) = match session.map(|session| (session, session.identity())) {
        Some((session, Identity::Stored(_, name))) => {
            let account = session.accounts().get(Kind::User, name)?;
            (Some(user(name, account.home.as_deref())), mongo_roles(&account))
        }
        Some((_, Identity::Configured(name))) => (
            Some(user(name, None)),
            vec![Value::from(doc! { "role": "root", "db": "admin" })].into(),
        ),
        _ => (None, Vec::new().into()),
    };
    let users: Value = user.into_iter().collect();
    Ok(doc! { "authInfo": doc! { "authenticatedUsers": users, "authenticatedUserRoles": roles } })
}
