//! An account as the catalog holds it.
//!
//! Version 0 knew three rights, of which `admin` stood for all but reading and writing. Such an account
//! is read with what its MongoDB roles and InfluxDB permissions give, and never with a right that it lacked.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::accounts::Held;
use super::{Account, Grant, Model, Password, Right, rights_of_level};

const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    #[serde(default)]
    version: u8,
    enabled: bool,
    password: Option<Password>,
    description: String,
    home: Option<String>,
    roles: BTreeSet<String>,
    grants: Held,
}

impl From<Account> for Stored {
    fn from(account: Account) -> Self {
        let Account { enabled, password, description, home, roles, grants } = account;
        Self { version: VERSION, enabled, password, description, home, roles, grants }
    }
}

impl From<Stored> for Account {
    fn from(stored: Stored) -> Self {
        let grants = if stored.version == 0 { stored.upgraded_grants() } else { stored.grants };
        let Stored { enabled, password, description, home, roles, .. } = stored;
        Self { enabled, password, description, home, roles, grants }
    }
}

impl Stored {
    fn upgraded_grants(&self) -> Held {
        let mut held = Held::new();
        for (Grant { place, right }, role) in &self.grants {
            let (rights, place) = match role.as_deref() {
                Some("root") => (rights_of_level(*right, place), &place[..]),
                Some("dbOwner") if *right == Right::Admin => {
                    (vec![Right::Admin, Right::Accounts], &place[..])
                }
                Some("userAdmin" | "userAdminAnyDatabase") => (vec![Right::Accounts], &place[..]),
                Some(_) => (vec![*right], &place[..]),
                None => self.upgraded_without_role(*right, place),
            };
            held.extend(Grant::each(&rights, place).into_iter().map(|grant| (grant, role.clone())));
        }
        held
    }

    fn upgraded_without_role<'a>(
        &self,
        right: Right,
        place: &'a [String],
    ) -> (Vec<Right>, &'a [String]) {
        let is_series = place.first().is_some_and(|model| model == Model::Series.place());
        if is_series && place.get(2).is_some_and(|part| part == "tasks") {
            let right = if right == Right::Read { Right::ReadTasks } else { Right::WriteTasks };
            return (vec![right], &place[..2]);
        }
        // Every token that InfluxDB's route made has an organization. A user with a home has a password.
        let may_be_permission =
            is_series && place.len() <= 2 && self.home.is_some() && self.password.is_none();
        let writes_buckets = |(grant, _): &(Grant, _)| {
            grant.right == Right::Write && place.starts_with(&grant.place)
        };
        let rights = match right {
            _ if !may_be_permission => rights_of_level(right, place),
            Right::Admin if self.grants.iter().any(writes_buckets) => {
                vec![Right::Organizations, Right::Admin]
            }
            Right::Admin => vec![Right::Organizations],
            _ => vec![right],
        };
        (rights, place)
    }
}
