//! Checking logins, and giving each request the rights that its sender has now.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use trefoil_engine::{Engine, Transaction};

use super::accounts::ADMIN_DATABASE;
use super::latches::Latch;
use super::password::{Keys, sha256};
use super::{Caller, Entry, Grant, Identity, Mechanism, Password, Result, Right, random_bytes};
use crate::Session;

const MOST_REMEMBERED: usize = 4096;

/// A data model, which is also the first part of the places in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    /// Databases of collections.
    Documents,
    /// Organizations of buckets.
    Series,
    /// Keyspaces of tables.
    Wide,
}

impl Model {
    /// The name of its front end.
    pub const fn place(self) -> &'static str {
        match self {
            Self::Documents => "documents",
            Self::Series => "series",
            Self::Wide => "wide",
        }
    }
}

/// Decides who comes into a served database.
pub struct Gate {
    engine: Engine,
    user: Option<(Arc<str>, Password)>,
    token_hash: Option<Vec<u8>>,
    is_open: bool,
    secret: [u8; 32],
    /// Passwords found to fit, since InfluxDB's clients send theirs with every request.
    remembered: Mutex<HashSet<Vec<u8>>>,
}

/// The server's half of a SCRAM conversation.
pub struct Challenge {
    identity: Identity,
    mechanism: Mechanism,
    keys: Keys,
}

impl Gate {
    /// A gate for the stored accounts. While it `is_open` and none has been stored, no login is needed.
    pub fn new(engine: &Engine, is_open: bool) -> Result<Self> {
        Ok(Self {
            engine: engine.clone(),
            user: None,
            token_hash: None,
            is_open,
            secret: random_bytes()?,
            remembered: Mutex::default(),
        })
    }

    /// Adds a user with every right, who is not stored. Documents and rows then need a login.
    pub fn with_user(self, name: &str, password: &str) -> Result<Self> {
        Ok(Self { user: Some((name.into(), Password::new(name, password)?)), ..self })
    }

    /// Adds a token with every right, which is not stored. Series then need a login.
    #[must_use]
    pub fn with_token(self, token: &str) -> Self {
        Self { token_hash: Some(sha256(token.as_bytes())), ..self }
    }

    /// Whether a user or a token has been stored, so that everything needs a login.
    pub fn has_stored_logins(&self) -> Result<bool> {
        Ok(Latch::Logins.is_set(&self.read()?)?)
    }

    /// Notes in the database which models this gate closes, for the tasks that were stored without a login.
    /// Tasks with no recorded author count as such from now on, if this gate would let a stranger store one.
    pub fn record(&self) -> Result<()> {
        let recorded = self.engine.scope().write(|tx| {
            tx.makes_room();
            #[cfg(feature = "series")]
            {
                use trefoil_tasks::{Author, Tasks};
                let is_open = self.is_open_to(Model::Series) && !Latch::Logins.is_set(tx)?;
                let author = if is_open { Author::Anonymous } else { Author::Owner };
                let tasks = Tasks::of(&trefoil_series::Store::new(tx.scope()));
                tasks.record_authors(author).map_err(trefoil_series::Error::into_engine)?;
            }
            Ok(Latch::User.set(tx, self.user.is_some())?)
        });
        // No task can store anything there, and its data must still be served.
        let is_read_only = self.engine.is_for_reading() || self.engine.statistics().is_read_only;
        if is_read_only { Ok(()) } else { recorded }
    }

    /// `session` with the rights that `identity` has now, or `None` if it must log in to reach `model`.
    /// It is good for one request, which has come in already.
    pub fn admit(
        &self,
        session: &Session,
        identity: &Identity,
        model: Model,
    ) -> Result<Option<Session>> {
        self.admit_within(session, identity, model, None)
    }

    /// As [`Self::admit`], for a request that waits no longer than `limit` for a shared store.
    pub fn admit_within(
        &self,
        session: &Session,
        identity: &Identity,
        model: Model,
        limit: Option<Duration>,
    ) -> Result<Option<Session>> {
        let asked_at = Instant::now();
        let scope = session.scope.with_options(|options| options.asked_at(asked_at));
        let caller = match identity {
            Identity::Owner | Identity::Configured(_) => None,
            Identity::Anonymous
                if self.is_open_to(model)
                    && !Latch::Logins.is_set(&self.read_within(limit)?)? =>
            {
                self.anonymous()
            }
            Identity::Anonymous => return Ok(None),
            Identity::Stored(id, _) => {
                let tx = self.read_within(limit)?;
                let Some(entry) = Entry::by_id(&tx, *id)?.filter(|entry| entry.enabled) else {
                    return Ok(None);
                };
                entry.caller(&tx)?
            }
        };
        let mut session = session.clone();
        (session.scope, session.identity) = (scope.for_caller(caller), identity.clone());
        Ok(Some(session))
    }

    /// Whose token this is. It waits no longer than `limit` for a shared store.
    pub fn check_token(&self, secret: &str, limit: Option<Duration>) -> Result<Option<Identity>> {
        if self.token_hash.as_ref().is_some_and(|own| own.ct_eq(&sha256(secret.as_bytes())).into())
        {
            return Ok(Some(Identity::Configured("--token".into())));
        }
        Ok(Entry::token(&self.read_within(limit)?, secret)?.as_ref().and_then(identity))
    }

    /// Who has this name and password. It is slow unless they were right before.
    pub fn check_password(&self, name: &str, password: &str) -> Result<Option<Identity>> {
        let Challenge { identity, keys, .. } = self.challenge(name, Mechanism::Sha256)?;
        let fingerprint = keys.fingerprint(&self.secret, password);
        if !self.remembered.lock().contains(&fingerprint) {
            if !keys.fit(password) {
                return Ok(None);
            }
            let mut remembered = self.remembered.lock();
            if remembered.len() == MOST_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(fingerprint);
        }
        Ok(Some(identity))
    }

    /// The user of this name, if it belongs to this MongoDB database.
    pub fn user_in(&self, name: &str, database: &str) -> Result<Option<Identity>> {
        if let Some((own, _)) = self.user.as_ref().filter(|(own, _)| **own == *name) {
            return Ok((database == ADMIN_DATABASE).then(|| Identity::Configured(own.clone())));
        }
        let found = Entry::user(&self.read()?, name)?.filter(|user| user.database() == database);
        Ok(found.map(|user| Identity::Stored(user.id(), name.into())))
    }

    /// Begins a SCRAM login. A wrong name is answered like a right one, so names cannot be probed for.
    pub fn challenge(&self, name: &str, mechanism: Mechanism) -> Result<Challenge> {
        let found = match &self.user {
            Some((own, password)) if **own == *name => {
                Some((Identity::Configured(own.clone()), password.clone()))
            }
            _ => Entry::user(&self.read()?, name)?
                .and_then(|it| identity(&it).zip(it.password.clone())),
        };
        let (identity, keys) = found
            .and_then(|(identity, password)| Some((identity, password.keys(mechanism)?.clone())))
            .unwrap_or_else(|| (Identity::Anonymous, Keys::decoy(mechanism, &self.secret, name)));
        Ok(Challenge { identity, mechanism, keys })
    }

    fn read(&self) -> Result<Transaction> {
        self.read_within(None)
    }

    fn read_within(&self, limit: Option<Duration>) -> Result<Transaction> {
        let scope = self.engine.scope();
        let request =
            limit.map_or_else(|| scope.request().clone(), |it| scope.request().within(it));
        Ok(scope.with_request(request).read()?)
    }

    fn is_open_to(&self, model: Model) -> bool {
        self.is_open
            && if model == Model::Series { self.token_hash.is_none() } else { self.user.is_none() }
    }

    /// An open protocol must not be a way to make logins for a closed one.
    fn anonymous(&self) -> Option<Arc<Caller>> {
        (self.user.is_some() || self.token_hash.is_some()).then(|| {
            let models = [Model::Documents, Model::Series, Model::Wide].into_iter();
            anonymous_caller(models.filter(|&model| self.is_open_to(model)))
        })
    }
}

/// A client without a login, with every right on the `open` models.
pub(super) fn anonymous_caller(open: impl IntoIterator<Item = Model>) -> Arc<Caller> {
    let grants = open.into_iter().flat_map(|model| Grant::each(&Right::ALL, &[model.place()]));
    let name = "a client without a login".into();
    Arc::new(Caller { account: None, name, grants: grants.collect() })
}

fn identity(entry: &Entry) -> Option<Identity> {
    entry.enabled.then(|| Identity::Stored(entry.id(), entry.name().into()))
}

impl Challenge {
    /// The salt and the count of iterations, which the client needs.
    pub fn parameters(&self) -> (&[u8], u32) {
        (&self.keys.salt, self.keys.iterations.get())
    }

    /// Who has logged in, and the server's signature, if `proof` is right for the `signed` messages.
    pub fn verify(self, signed: &str, proof: &[u8]) -> Option<(Identity, Vec<u8>)> {
        let signature = self.keys.verify(self.mechanism, signed, proof)?;
        Some((self.identity, signature))
    }
}

#[cfg(test)]
mod tests {
    use trefoil_engine::Options;

    use super::*;
    use crate::access::{Account, Kind};

    fn session() -> Session {
        Session::new(&crate::open(crate::IN_MEMORY.as_ref(), Options::new()).unwrap())
    }

    #[test]
    fn a_gate_that_is_not_open_admits_nobody_without_a_login() {
        let session = session();
        let admits = |is_open| {
            let gate = Gate::new(session.scope().engine(), is_open).unwrap();
            gate.admit(&session, &Identity::Anonymous, Model::Series).unwrap().is_some()
        };
        assert_eq!([admits(true), admits(false)], [true, false]);
    }

    #[test]
    fn a_database_that_is_read_only_can_be_served_with_a_new_login() {
        let folder = tempfile::tempdir().unwrap();
        let engine = crate::open(&folder.path().join("db"), Options::new()).unwrap();
        std::fs::remove_file(folder.path().join("db")).unwrap();
        let gate = Gate::new(&engine, true).unwrap().with_user("ann", "secret").unwrap();
        gate.record().unwrap();
        assert!(engine.statistics().is_read_only);
        let stranger = gate.admit(&Session::new(&engine), &Identity::Anonymous, Model::Documents);
        assert!(stranger.unwrap().is_none());
    }

    #[test]
    fn a_remembered_password_ends_with_a_change_made_elsewhere() {
        let (session, password) = (session(), |text| Password::new("ann", text).ok());
        let gate = Gate::new(session.scope().engine(), true).unwrap();
        let fits = |text| gate.check_password("ann", text).unwrap().is_some();
        session
            .accounts()
            .create_user("ann", &Account { password: password("old"), ..Account::new() })
            .unwrap();
        assert_eq!([fits("old"), fits("old"), fits("new")], [true, true, false]);
        session.accounts().change(Kind::User, "ann", |it| it.password = password("new")).unwrap();
        assert_eq!([fits("old"), fits("new")], [false, true]);
    }
}
