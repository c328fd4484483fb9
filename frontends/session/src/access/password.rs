//! Passwords as they are stored: SCRAM's salted keys (RFC 5802), from which no password can be read.
//!
//! MongoDB clients prove a password against the keys. The other protocols send the password itself,
//! and it is salted again to be compared.

use std::num::NonZeroU32;

use md5::{Digest, Md5};
use ring::rand::{SystemRandom, generate};
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::{Error, Result};

/// MongoDB's default. Each key records its own count, so a later release can raise it.
const ITERATIONS: NonZeroU32 = NonZeroU32::MIN.saturating_add(15_000 - 1);
const MAX_PASSWORD_BYTES: usize = 1024;

/// A hash that SCRAM can use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mechanism {
    /// `SCRAM-SHA-256`.
    Sha256,
    /// `SCRAM-SHA-1`.
    Sha1,
}

/// What is kept of a password.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Password {
    sha256: Keys,
    sha1: Option<Keys>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Keys {
    pub(super) iterations: NonZeroU32,
    pub(super) salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

/// Bytes that nobody can guess.
pub fn random_bytes() -> Result<[u8; 32]> {
    let random = generate(&SystemRandom::new());
    Ok(random.map_err(|_| Error::Invalid("the system gave no random numbers".into()))?.expose())
}

pub(super) fn sha256(bytes: &[u8]) -> Vec<u8> {
    Mechanism::Sha256.digest(bytes)
}

impl Mechanism {
    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            Self::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            Self::Sha1 => (hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, pbkdf2::PBKDF2_HMAC_SHA1),
        }
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithms().0.digest_algorithm(), bytes).as_ref().to_vec()
    }

    fn sign(self, key: &[u8], bytes: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), bytes).as_ref().to_vec()
    }

    fn digest_bytes(self) -> usize {
        self.algorithms().0.digest_algorithm().output_len()
    }

    /// MongoDB's C driver takes a salt of no other length.
    fn salt(self, random: &[u8]) -> Vec<u8> {
        random[..self.digest_bytes() - 4].to_vec()
    }

    fn derive(self, password: &str, salt: Vec<u8>, iterations: NonZeroU32) -> Keys {
        let mut salted = vec![0; self.digest_bytes()];
        pbkdf2::derive(self.algorithms().1, iterations, &salt, password.as_bytes(), &mut salted);
        let stored_key = self.digest(&self.sign(&salted, b"Client Key"));
        Keys { iterations, salt, stored_key, server_key: self.sign(&salted, b"Server Key") }
    }
}

impl Password {
    /// Hashes the password of the user called `name`, which is slow by design.
    pub fn new(name: &str, password: &str) -> Result<Self> {
        let is_fit = (1..=MAX_PASSWORD_BYTES).contains(&password.len());
        let prepared = stringprep::saslprep(password).ok().filter(|_| is_fit).ok_or_else(|| {
            Error::Invalid(format!(
                "a password has 1 to {MAX_PASSWORD_BYTES} bytes, and no character that SCRAM forbids"
            ))
        })?;
        let derive = |mechanism: Mechanism, text: &str| {
            random_bytes().map(|random| mechanism.derive(text, mechanism.salt(&random), ITERATIONS))
        };
        // MongoDB's SHA-1 variant salts this digest in place of the password.
        let digest = format!("{:x}", Md5::digest(format!("{name}:mongo:{password}")));
        Ok(Self {
            sha256: derive(Mechanism::Sha256, &prepared)?,
            sha1: Some(derive(Mechanism::Sha1, &digest)?),
        })
    }

    /// The same password, which SCRAM-SHA-1 cannot prove.
    #[must_use]
    pub(super) fn without_sha1(self) -> Self {
        Self { sha1: None, ..self }
    }

    pub(super) fn keys(&self, mechanism: Mechanism) -> Option<&Keys> {
        match mechanism {
            Mechanism::Sha256 => Some(&self.sha256),
            Mechanism::Sha1 => self.sha1.as_ref(),
        }
    }
}

impl Keys {
    /// Keys that no password fits, for a name that does not exist. Its salt is the same each time.
    pub(super) fn decoy(mechanism: Mechanism, secret: &[u8], name: &str) -> Self {
        let key = mechanism.sign(secret, name.as_bytes());
        let salt = mechanism.salt(&Mechanism::Sha256.sign(&key, b"salt"));
        Self { iterations: ITERATIONS, salt, stored_key: Vec::new(), server_key: Vec::new() }
    }

    /// Whether these SHA-256 keys came from `password`.
    pub(super) fn fit(&self, password: &str) -> bool {
        let is_short = password.len() <= MAX_PASSWORD_BYTES;
        is_short
            && stringprep::saslprep(password).is_ok_and(|prepared| {
                let again = Mechanism::Sha256.derive(&prepared, self.salt.clone(), self.iterations);
                again.stored_key.ct_eq(&self.stored_key).into()
            })
    }

    /// Stands for `password` together with these keys, so it says nothing once they have changed.
    pub(super) fn fingerprint(&self, secret: &[u8], password: &str) -> Vec<u8> {
        Mechanism::Sha256.sign(secret, &[&sha256(&self.stored_key), password.as_bytes()].concat())
    }

    /// The server's signature of a SCRAM conversation, if the client's `proof` of it is right.
    pub(super) fn verify(
        &self,
        mechanism: Mechanism,
        signed: &str,
        proof: &[u8],
    ) -> Option<Vec<u8>> {
        let signature = mechanism.sign(&self.stored_key, signed.as_bytes());
        let client_key: Vec<u8> = proof.iter().zip(&signature).map(|(a, b)| a ^ b).collect();
        let is_right = bool::from(mechanism.digest(&client_key).ct_eq(&self.stored_key));
        (is_right && proof.len() == signature.len())
            .then(|| mechanism.sign(&self.server_key, signed.as_bytes()))
    }
}
