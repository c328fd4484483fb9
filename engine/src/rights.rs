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
    /// Changing definitions.
    Admin,
    /// Managing the accounts whose rights lie there, and passing on one's own rights.
    Accounts,
    /// Seeing recurring queries and their runs.
    ReadTasks,
    /// Storing, running and dropping recurring queries.
    WriteTasks,
    /// Making, renaming and dropping organizations.
    Organizations,
    /// Seeing the server's state and settings.
    Monitor,
    /// Changing the server's settings, and ending others' sessions.
    Operate,
}

impl Right {
    /// Every right.
    pub const ALL: [Self; 9] = [
        Self::Read,
        Self::Write,
        Self::Admin,
        Self::Accounts,
        Self::ReadTasks,
        Self::WriteTasks,
        Self::Organizations,
        Self::Monitor,
        Self::Operate,
    ];

    /// Whether its holder may know of an object that it takes `to_change` to change.
    fn reveals(self, to_change: Self) -> bool {
        match to_change {
            Self::Organizations => true,
            Self::WriteTasks => matches!(self, Self::ReadTasks | Self::WriteTasks),
            _ => matches!(self, Self::Read | Self::Write | Self::Admin),
        }
    }
}

impl Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
            Self::Accounts => "accounts",
            Self::ReadTasks => "read-tasks",
            Self::WriteTasks => "write-tasks",
            Self::Organizations => "organizations",
            Self::Monitor => "monitor",
            Self::Operate => "operate",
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

    /// Whether they have a right on the data or the definitions in `place`, or in a part of it.
    pub fn sees(&self, place: &[impl AsRef<str>]) -> bool {
        self.sees_object(Right::Admin, place)
    }

    /// Whether they may know of an object in `place` that it takes `to_change` to change.
    pub(crate) fn sees_object(&self, to_change: Right, place: &[impl AsRef<str>]) -> bool {
        self.grants.iter().any(|grant| grant.right.reveals(to_change) && grant.touches(place))
    }

    /// The same caller, with only those rights that `limit` gives too.
    #[must_use]
    pub fn limited_to(&self, limit: &BTreeSet<Grant>) -> Self {
        let mut grants = BTreeSet::new();
        for own in &self.grants {
            for other in limit.iter().filter(|it| it.right == own.right && it.touches(&own.place)) {
                let narrower = if own.place.len() > other.place.len() { own } else { other };
                grants.insert(narrower.clone());
            }
        }
        Self { account: self.account, name: self.name.clone(), grants }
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
