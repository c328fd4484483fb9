//! The stored users and tokens, and who may change them.
//!
//! ```text
//! account ("user", name)                 hashed password, rights, roles
//! account ("token", SHA-256 of secret)   rights
//! ```
//!
//! Whoever has every right manages all accounts. Anyone else manages those whose rights they hold
//! themselves, with the right on accounts in each place, and may change their own password.
//! Each protocol adds its original's rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE;
use serde::{Deserialize, Serialize};
use trefoil_engine::catalog::{self, Definition, Object};
use trefoil_engine::{Error as EngineError, ObjectId, Scope, Transaction};

use super::latches::Latch;
use super::password::sha256;
use super::stored::Stored;
use super::{Caller, EVERYWHERE, Error, Grant, Password, Result, Right, random_bytes};
use crate::Session;

pub(super) const FRONT_END: &str = "access";
pub(super) const ADMIN_DATABASE: &str = "admin";
const MAX_NAME_BYTES: usize = 256;

/// Rights, each with the MongoDB role that gave it, if one did, so that roles can overlap.
pub(super) type Held = BTreeSet<(Grant, Option<String>)>;

/// The two kinds of account.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Has a name and a password. One that cannot log in is a role, which others may hold.
    User,
    /// Has a secret that the database chose, and is named by its id.
    Token,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Token => "token",
        }
    }
}

/// What is stored of a user or a token.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Account {
    /// Whether it may log in.
    pub enabled: bool,
    /// A user's password.
    pub password: Option<Password>,
    /// What it is for.
    pub description: String,
    /// The MongoDB database that a user was made in, or the id of a token's organization.
    pub home: Option<String>,
    /// The users whose rights it has too.
    pub roles: BTreeSet<String>,
    pub(super) grants: Held,
}

impl Definition for Account {
    const FRONT_END: &str = FRONT_END;
    const KIND: &str = "account";
    type Index = ();
}

impl Account {
    /// An account that may log in, with no rights.
    pub fn new() -> Self {
        Self { enabled: true, ..Self::default() }
    }

    /// The MongoDB database that a user belongs to. Those that its commands did not make belong to `admin`.
    pub fn database(&self) -> &str {
        self.home.as_deref().unwrap_or(ADMIN_DATABASE)
    }

    /// Adds rights.
    pub fn grant(&mut self, grants: &[Grant]) {
        self.grants.extend(grants.iter().map(|grant| (grant.clone(), None)));
    }

    /// Takes away rights on exactly these places, however they were given.
    pub fn revoke(&mut self, grants: &[Grant]) {
        let is_touched = |own: &Grant| grants.iter().any(|grant| grant.place == own.place);
        let kept =
            std::mem::take(&mut self.grants).into_iter().filter(|it| !grants.contains(&it.0));
        self.grants =
            kept.map(|(own, role)| (own.clone(), role.filter(|_| !is_touched(&own)))).collect();
    }

    /// Its own rights, without those of its roles, by place.
    pub fn rights(&self) -> BTreeMap<&[String], BTreeSet<Right>> {
        let mut places = BTreeMap::<_, BTreeSet<_>>::new();
        for (grant, _) in &self.grants {
            places.entry(&grant.place[..]).or_default().insert(grant.right);
        }
        places
    }

    /// Whether it has every right of its own.
    pub(super) fn is_superuser(&self) -> bool {
        self.rights().get(&[][..]).is_some_and(|rights| rights.len() == Right::ALL.len())
    }

    fn is_within(&self, caller: &Caller) -> bool {
        let may_give = |grant: &Grant| {
            caller.may(grant.right, &grant.place) && caller.may(Right::Accounts, &grant.place)
        };
        self.roles.is_empty() && self.grants.iter().all(|(grant, _)| may_give(grant))
    }
}

/// A stored account.
#[derive(Clone)]
pub struct Entry(Arc<Object<Account>>);

impl std::ops::Deref for Entry {
    type Target = Account;

    fn deref(&self) -> &Account {
        &self.0.definition
    }
}

impl Entry {
    /// Its id.
    pub fn id(&self) -> ObjectId {
        self.0.id
    }

    /// A user's name, or a token's id in 16 hexadecimal digits.
    pub fn name(&self) -> String {
        match self.kind() {
            Kind::User => self.0.name[1].clone(),
            Kind::Token => format!("{:016x}", self.0.id.get()),
        }
    }

    /// Whether it is a user or a token.
    pub fn kind(&self) -> Kind {
        if self.0.name[0] == Kind::User.name() { Kind::User } else { Kind::Token }
    }

    pub(super) fn by_id(tx: &Transaction, id: ObjectId) -> Result<Option<Self>> {
        Ok(catalog::get_by_id(tx, id)?.map(Self))
    }

    pub(super) fn user(tx: &Transaction, name: &str) -> Result<Option<Self>> {
        Ok(catalog::get(tx, &[Kind::User.name(), name])?.map(Self))
    }

    pub(super) fn token(tx: &Transaction, secret: &str) -> Result<Option<Self>> {
        Ok(catalog::get(tx, &token_name(secret))?.map(Self))
    }

    fn all(tx: &Transaction, kind: Kind) -> Result<Vec<Self>> {
        Ok(catalog::list(tx, &[kind.name()])?.into_iter().map(Self).collect())
    }

    /// Itself, then each role that it holds, directly or through another.
    pub(super) fn with_roles(&self, tx: &Transaction) -> Result<Vec<Self>> {
        let (mut found, mut next) = (vec![self.clone()], 0);
        let mut seen = BTreeSet::new();
        while let Some(member) = found.get(next).cloned() {
            for role in member.roles.iter().filter(|&role| seen.insert(role.clone())) {
                found.extend(Self::user(tx, role)?);
            }
            next += 1;
        }
        Ok(found)
    }

    /// All that it may do, or `None` if that is everything.
    pub(super) fn caller(&self, tx: &Transaction) -> Result<Option<Arc<Caller>>> {
        let holders = self.with_roles(tx)?;
        let grants =
            holders.iter().flat_map(|holder| &holder.grants).map(|it| it.0.clone()).collect();
        let name = format!("{} {}", self.kind().name(), self.name());
        let caller = Caller { account: Some(self.id()), name, grants };
        let may_all = Right::ALL.into_iter().all(|right| caller.may(right, &EVERYWHERE));
        Ok((!may_all).then(|| Arc::new(caller)))
    }
}

/// A secret is random and long, so a quick hash hides it.
fn token_name(secret: &str) -> [String; 2] {
    [Kind::Token.name().into(), BASE64_URL_SAFE.encode(sha256(secret.as_bytes()))]
}

/// Takes from every account its rights on `place` and on all that lies in it.
pub(super) fn revoke_within(tx: &Transaction, place: &[String]) -> trefoil_engine::Result<()> {
    let is_within = |(grant, _): &(Grant, Option<String>)| grant.place.starts_with(place);
    for account in catalog::list::<Account>(tx, &[])? {
        if account.definition.grants.iter().any(is_within) {
            catalog::alter(tx, &account, |it| it.definition.grants.retain(|it| !is_within(it)))?;
        }
    }
    Ok(())
}

/// The accounts, as one caller may see and change them.
pub struct Accounts {
    /// The owner's, since the rules here replace the catalog's.
    pub(super) scope: Scope,
    caller: Option<Arc<Caller>>,
}

impl Session {
    /// The users and tokens.
    pub fn accounts(&self) -> Accounts {
        Accounts {
            scope: self.scope.clone().for_caller(None),
            caller: self.scope.caller().cloned(),
        }
    }
}

impl Accounts {
    /// The accounts of one kind that the caller is, holds or manages.
    pub fn list(&self, kind: Kind) -> Result<Vec<Entry>> {
        let tx = self.scope.read()?;
        let mut all = Entry::all(&tx, kind)?;
        if let Some(caller) = &self.caller {
            let own = caller.account.map(|id| Entry::by_id(&tx, id)).transpose()?.flatten();
            let own = own.map(|own| own.with_roles(&tx)).transpose()?.unwrap_or_default();
            all.retain(|it| self.manages(it) || own.iter().any(|own| own.id() == it.id()));
        }
        Ok(all)
    }

    /// The account of this name among those in the [list](Self::list).
    pub fn get(&self, kind: Kind, name: &str) -> Result<Entry> {
        let found = self.list(kind)?.into_iter().find(|entry| entry.name() == name);
        found.ok_or_else(|| self.missing(kind, name))
    }

    /// The account with this id, if the caller is it or manages it.
    pub fn by_id(&self, id: ObjectId) -> Result<Option<Entry>> {
        let is_own = self.caller.as_ref().is_some_and(|caller| caller.account == Some(id));
        Ok(Entry::by_id(&self.scope.read()?, id)?.filter(|entry| is_own || self.manages(entry)))
    }

    /// Stores a new user.
    pub fn create_user(&self, name: &str, account: &Account) -> Result<Entry> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            return Err(Error::Invalid(format!(
                "a user's name has 1 to {MAX_NAME_BYTES} bytes, and no control character"
            )));
        }
        self.create(&[Kind::User.name().into(), name.into()], account).map_err(
            |error| match error {
                Error::Engine(EngineError::AlreadyExists { .. }) => {
                    EngineError::AlreadyExists { kind: Kind::User.name(), name: name.into() }.into()
                }
                other => other,
            },
        )
    }

    /// Stores a new token, and gives its secret, which cannot be had again.
    pub fn create_token(&self, account: &Account) -> Result<(Entry, String)> {
        // The prefix keeps it from being taken for a command's flag, and lets scanners find a leaked one.
        let secret = format!("trefoil_{}", BASE64_URL_SAFE.encode(&random_bytes()?[..30]));
        Ok((self.create(&token_name(&secret), account)?, secret))
    }

    /// Changes an account. `change` may run more than once.
    pub fn change(&self, kind: Kind, name: &str, change: impl Fn(&mut Account)) -> Result<Entry> {
        self.scope.write(|tx| {
            // A full file must not keep a right from being taken away.
            tx.makes_room();
            let old = self.find(tx, kind, name)?;
            let mut new = Account::clone(&old);
            change(&mut new);
            if let Some(caller) = &self.caller {
                let is_own_password = caller.account == Some(old.id())
                    && new.password != old.password
                    && Account { password: old.password.clone(), ..new.clone() } == *old;
                self.check(is_own_password || self.manages(&old) && new.is_within(caller))?;
            }
            for role in new.roles.difference(&old.roles) {
                let held = self.find(tx, Kind::User, role)?.with_roles(tx)?;
                if held.iter().any(|held| held.id() == old.id()) {
                    return Err(Error::Invalid(format!("{role} is a member of {name}")));
                }
            }
            latch(tx, &new)?;
            Ok(Entry(catalog::alter(tx, &old.0, |object| object.definition = new)?))
        })
    }

    /// Removes an account, also from those that hold it as a role.
    pub fn remove(&self, kind: Kind, name: &str) -> Result<()> {
        self.scope.write(|tx| {
            tx.makes_room();
            let entry = self.find(tx, kind, name)?;
            self.check(self.manages(&entry))?;
            let members = if kind == Kind::User { Entry::all(tx, kind)? } else { Vec::new() };
            for member in members.iter().filter(|member| member.roles.contains(name)) {
                catalog::alter(tx, &member.0, |object| _ = object.definition.roles.remove(name))?;
            }
            Ok(catalog::remove(tx, &entry.0)?)
        })
    }

    /// Removes every account, so that the database needs no login again.
    pub fn clear(&self) -> Result<()> {
        self.check(self.caller.is_none())?;
        self.scope.write(|tx| {
            catalog::list::<Account>(tx, &[])?.iter().try_for_each(|it| catalog::remove(tx, it))?;
            Ok(Latch::Logins.set(tx, false)?)
        })
    }

    /// Fails for a caller who can manage no account at all.
    pub fn check_is_admin(&self) -> Result<()> {
        let is_admin =
            |caller: &Arc<Caller>| caller.grants.iter().any(|it| it.right == Right::Accounts);
        self.check(self.caller.as_ref().is_none_or(is_admin))
    }

    fn create(&self, name: &[String], account: &Account) -> Result<Entry> {
        self.check(self.manages(account))?;
        self.scope.write(|tx| {
            latch(tx, account)?;
            Ok(Entry(catalog::create(tx, name, account.clone())?))
        })
    }

    fn find(&self, tx: &Transaction, kind: Kind, name: &str) -> Result<Entry> {
        let found = match kind {
            Kind::User => Entry::user(tx, name)?,
            Kind::Token => Entry::all(tx, kind)?.into_iter().find(|entry| entry.name() == name),
        };
        found.ok_or_else(|| self.missing(kind, name))
    }

    /// Only an administrator learns which names are free.
    fn missing(&self, kind: Kind, name: &str) -> Error {
        let missing = || EngineError::NotFound { kind: kind.name(), name: name.into() }.into();
        self.check_is_admin().err().unwrap_or_else(missing)
    }

    fn manages(&self, account: &Account) -> bool {
        self.caller.as_ref().is_none_or(|it| !account.grants.is_empty() && account.is_within(it))
    }

    pub(super) fn check(&self, is_allowed: bool) -> Result<()> {
        let Some(caller) = self.caller.as_ref().filter(|_| !is_allowed) else { return Ok(()) };
        let what = "all that the account may do".into();
        let right = Right::Accounts;
        Err(EngineError::Denied { caller: caller.name.clone(), right, what }.into())
    }
}

fn latch(tx: &Transaction, account: &Account) -> Result<()> {
    if account.enabled {
        Latch::Logins.set(tx, true)?;
    }
    Ok(())
}
