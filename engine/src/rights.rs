//! Who may do what.
//!
//! Every object has a *place*: a path that begins with its front end, such as `documents/shop/orders`.
//! A [`Grant`] gives one right on a place and on everything beneath it; the empty path is everything.
//!
//! A [`Scope`](crate::Scope) may carry a [`Caller`], and hands it on to its transactions. The catalog
//! then hides the objects that the caller has no right on, and refuses changes to the others, so a
//! statement cannot reach an object by any path, however indirect. A front end adds the one check that
//! the catalog cannot make, whether data is being read or written. A scope without a caller is the
//! owner's, and nothing is checked.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{Error, ObjectId, Result};

/// What may be done in a place. None implies another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Right {
    /// Reading data.
    Read,
    /// Adding, changing and deleting data.
    Write,
    /// Changing definitions, and passing on one's own rights.
    Admin,
}

impl Right {
    /// Every right.
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Admin];
}

impl Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        })
    }
}

/// One right on a place and on all that lies beneath it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    /// Where it holds.
    pub place: Vec<String>,
    /// What it allows.
    pub right: Right,
}

impl Grant {
    /// Each of `rights` on one place.
    pub fn each(rights: &[Right], place: &[impl AsRef<str>]) -> Vec<Self> {
        let place: Vec<String> = place.iter().map(|part| part.as_ref().to_owned()).collect();
        rights.iter().map(|&right| Self { place: place.clone(), right }).collect()
    }

    /// Whether one of the two places lies within the other.
    fn touches(&self, place: &[impl AsRef<str>]) -> bool {
        self.place.iter().zip(place).all(|(own, other)| own == other.as_ref())
    }
}

/// Someone who has fewer rights than the owner.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    /// The stored account, if there is one.
    pub account: Option<ObjectId>,
    /// What messages call them.
    pub name: String,
    /// All that they may do.
    pub grants: BTreeSet<Grant>,
}

impl Caller {
    /// Whether they have `right` on the whole of `place`.
    pub fn may(&self, right: Right, place: &[impl AsRef<str>]) -> bool {
        self.grants.iter().any(|grant| {
            grant.right == right && grant.place.len() <= place.len() && grant.touches(place)
        })
    }

    /// Whether they have any right on `place`, or on something in it.
    pub fn sees(&self, place: &[impl AsRef<str>]) -> bool {
        self.grants.iter().any(|grant| grant.touches(place))
    }

    /// Fails with [`Error::Denied`] unless they have `right` on `place`, which users know as `what`.
    pub fn require(
        &self,
        right: Right,
        place: &[impl AsRef<str>],
        what: impl Display,
    ) -> Result<()> {
        if self.may(right, place) {
            return Ok(());
        }
        Err(Error::Denied { caller: self.name.clone(), right, what: what.to_string() })
    }
}
