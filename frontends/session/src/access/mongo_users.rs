//! MongoDB's commands on users. Its built-in roles are names for sets of rights.

use std::collections::BTreeSet;

use trefoil_engine::Error as EngineError;
use trefoil_mql::{
    self as mql, Doc, Options, Text, Value, bail, code, doc, ensure, error, is_generic_option,
};

use super::Right::{Accounts, Admin, Monitor, Operate, Read, Write};
use super::accounts::{ADMIN_DATABASE, Held};
use super::{Account, Entry, Error, Grant, Kind, Mechanism, Model, Password, Right};
use crate::Session;

/// Each command, with its options.
pub const USER_COMMANDS: [(&str, &str); 7] = [
    ("createUser", "pwd roles mechanisms digestPassword"),
    ("updateUser", "pwd roles mechanisms digestPassword"),
    ("dropUser", ""),
    ("dropAllUsersFromDatabase", ""),
    ("grantRolesToUser", "roles"),
    ("revokeRolesFromUser", "roles"),
    ("usersInfo", "showCredentials showPrivileges showCustomData showAuthenticationRestrictions"),
];

const USER_EXISTS: i32 = 51003;

/// Each role with its rights and how many parts of `documents/database` its place has. The widest come first.
const ROLES: [(&str, &[Right], usize); 12] = [
    ("root", &Right::ALL, 0),
    ("readWriteAnyDatabase", &[Read, Write], 1),
    ("readAnyDatabase", &[Read], 1),
    ("dbAdminAnyDatabase", &[Admin], 1),
    ("userAdminAnyDatabase", &[Accounts], 1),
    ("clusterMonitor", &[Monitor], 1),
    ("hostManager", &[Operate], 1),
    ("dbOwner", &[Read, Write, Admin, Accounts], 2),
    ("readWrite", &[Read, Write], 2),
    ("read", &[Read], 2),
    ("dbAdmin", &[Admin], 2),
    ("userAdmin", &[Accounts], 2),
];

impl From<Error> for mql::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => Self::new(code::BAD_VALUE, message),
            Error::Engine(EngineError::NotFound { .. }) => error!(code::USER_NOT_FOUND, "{error}"),
            Error::Engine(EngineError::AlreadyExists { .. }) => error!(USER_EXISTS, "{error}"),
            Error::Engine(error) => error.into(),
        }
    }
}

/// The answer, if this is a command on users.
pub(crate) fn run(session: &Session, database: &Text, command: &Doc) -> Option<mql::Result<Doc>> {
    let first = command.names().next()?;
    let (name, known) = USER_COMMANDS.iter().find(|it| it.0 == first)?;
    let options =
        Options::new(name, command).allow_also(known, |it| it == *name || is_generic_option(it));
    Some(options.and_then(|options| match *name {
        "usersInfo" => users_info(session, database, options),
        "dropAllUsersFromDatabase" => session.atomically(|it| drop_all(it, database, options)),
        _ => session.atomically(|it| change_user(it, database, name, options)),
    }))
}

fn check_manages(session: &Session, database: &str) -> mql::Result<()> {
    let place = [Model::Documents.place(), database];
    Ok(session.scope.require(Accounts, &place, format_args!("database {database}"))?)
}

/// Every user, also those that the caller does not manage.
fn all_users(session: &Session) -> mql::Result<Vec<Entry>> {
    let owner = Session { scope: session.scope.clone().for_caller(None), ..session.clone() };
    Ok(owner.accounts().list(Kind::User)?)
}

fn drop_all(session: &Session, database: &str, options: Options<'_>) -> mql::Result<Doc> {
    let operand = options.get("dropAllUsersFromDatabase");
    ensure!(
        operand.as_str().is_none_or(|named| named == database),
        code::BAD_VALUE,
        "dropAllUsersFromDatabase takes 1, and acts on the database that it is sent to"
    );
    check_manages(session, database)?;
    let mut count = 0;
    for user in all_users(session)?.iter().filter(|user| user.database() == database) {
        // A Cassandra role, or a user of buckets alone, is no user of MongoDB's.
        if user.home.is_some() || !mongo_roles(user).as_list().is_empty() {
            session.accounts().remove(Kind::User, &user.name())?;
            count += 1;
        }
    }
    Ok(doc! { "n": count })
}

fn change_user(
    session: &Session,
    database: &Text,
    name: &str,
    options: Options<'_>,
) -> mql::Result<Doc> {
    let accounts = session.accounts();
    let user = options.required(name, Options::text)?;
    let roles = options.array("roles")?.map(|roles| parse_roles(&roles, database)).transpose()?;
    let needed = || roles.clone().ok_or_else(|| error!(code::BAD_VALUE, "{name} needs 'roles'"));
    if matches!(name, "grantRolesToUser" | "revokeRolesFromUser") {
        accounts.check_is_admin()?;
        for (grant, _) in roles.iter().flatten() {
            session.scope.require(Accounts, &grant.place, "the role's database")?;
        }
    } else {
        check_manages(session, database)?;
    }
    if name == "updateUser" && roles.is_some() {
        // It takes away roles on any database.
        session.scope.require(Accounts, &[Model::Documents.place()], "all databases")?;
    }
    if name != "createUser" {
        let found = Entry::user(&accounts.scope.read()?, &user)?;
        ensure!(
            found.is_some_and(|found| found.database() == &**database),
            code::USER_NOT_FOUND,
            "User {user}@{database} not found"
        );
    }
    let change =
        |change: &dyn Fn(&mut Account)| accounts.change(Kind::User, &user, change).map(drop);
    match name {
        "createUser" => {
            let (password, home) = (password(&user, options)?, Some(database.to_string()));
            ensure!(password.is_some(), code::BAD_VALUE, "createUser needs 'pwd'");
            let account = Account { password, home, grants: needed()?, ..Account::new() };
            accounts.create_user(&user, &account)?;
        }
        "updateUser" => {
            let password = password(&user, options)?;
            ensure!(
                password.is_some() || roles.is_some(),
                code::BAD_VALUE,
                "updateUser needs 'pwd' or 'roles'"
            );
            change(&|account| {
                account.password = password.clone().or(account.password.take());
                if let Some(roles) = &roles {
                    // Rights on buckets and keyspaces are not MongoDB's to replace.
                    let is_foreign = |model: &String| model != Model::Documents.place();
                    account.grants.retain(|(grant, _)| grant.place.first().is_some_and(is_foreign));
                    account.grants.extend(roles.clone());
                }
            })?;
        }
        "grantRolesToUser" => {
            let roles = needed()?;
            change(&|account| account.grants.extend(roles.clone()))?;
        }
        "revokeRolesFromUser" => {
            let roles = needed()?;
            change(&|account| {
                for (grant, role) in &roles {
                    account
                        .grants
                        .retain(|own| own.0 != *grant || own.1.is_some() && own.1 != *role);
                }
            })?;
        }
        _ => accounts.remove(Kind::User, &user)?,
    }
    Ok(Doc::new())
}

fn password(user: &str, options: Options<'_>) -> mql::Result<Option<Password>> {
    let is_plain = options.flag("digestPassword")?.unwrap_or(true);
    ensure!(is_plain, code::BAD_VALUE, "digestPassword: false is not supported");
    let Some(text) = options.text("pwd")? else {
        ensure!(
            options.get("mechanisms").is_missing(),
            code::BAD_VALUE,
            "'mechanisms' needs 'pwd'"
        );
        return Ok(None);
    };
    let mechanisms = options.array("mechanisms")?;
    let offers = |name| mechanisms.as_ref().is_none_or(|all| all.contains(&Value::from(name)));
    ensure!(offers("SCRAM-SHA-256"), code::BAD_VALUE, "'mechanisms' must hold SCRAM-SHA-256");
    let password = Password::new(user, &text)?;
    Ok(Some(if offers("SCRAM-SHA-1") { password } else { password.without_sha1() }))
}

fn parse_roles(roles: &[Value], current: &Text) -> mql::Result<Held> {
    let mut held = Held::new();
    for role in roles {
        let (name, database) = match (role, role.get("role"), role.get("db")) {
            (Value::String(name), ..) => (name.clone(), current.clone()),
            (_, Value::String(name), Value::String(database)) => (name, database),
            _ => bail!(code::BAD_VALUE, "a role is a name or {{role, db}}, not {role}"),
        };
        let found =
            ROLES.iter().find(|it| *it.0 == *name && (it.2 == 2 || database == ADMIN_DATABASE));
        let Some((_, rights, parts)) = found else {
            let known = ROLES.map(|role| role.0).join(", ");
            bail!(
                code::ROLE_NOT_FOUND,
                "Could not find role: {name}@{database}. Trefoil has {known}"
            );
        };
        let grants = Grant::each(rights, &[Model::Documents.place(), &database][..*parts]);
        held.extend(grants.into_iter().map(|grant| (grant, Some(name.to_string()))));
    }
    Ok(held)
}

/// An account's rights on documents, as `{role, db}`. Those given some other way get the nearest role.
pub fn mongo_roles(account: &Account) -> Value {
    let mut roles = BTreeSet::new();
    for place in account.rights().into_keys() {
        if place.first().is_some_and(|model| model != Model::Documents.place()) {
            continue;
        }
        let database = place.get(1).map_or(ADMIN_DATABASE, String::as_str);
        let here = || account.grants.iter().filter(|(grant, _)| grant.place == place);
        roles.extend(here().filter_map(|(_, role)| Some((database, role.as_deref()?))));
        let mut unnamed: Vec<Right> =
            here().filter(|it| it.1.is_none()).map(|it| it.0.right).collect();
        for (name, rights, parts) in ROLES {
            let fits = parts == place.len() || parts == 1 && place.is_empty();
            if fits && rights.iter().all(|right| unnamed.contains(right)) {
                unnamed.retain(|right| !rights.contains(right));
                roles.insert((database, name));
            }
        }
    }
    roles.into_iter().map(|(database, role)| doc! { "role": role, "db": database }).collect()
}

fn users_info(session: &Session, database: &str, options: Options<'_>) -> mql::Result<Doc> {
    for option in ["showCredentials", "showPrivileges"] {
        ensure!(!options.is_set(option)?, code::COMMAND_NOT_SUPPORTED, "{option} is not supported");
    }
    let wanted = options.get("usersInfo");
    let is_wanted = |entry: &Entry| match &wanted {
        _ if wanted.get("forAllDBs").is_truthy() => true,
        Value::String(_) | Value::Doc(_) | Value::Array(_) => wanted.as_list().iter().any(|it| {
            let name = it.get("user").present().unwrap_or_else(|| it.clone());
            name == entry.name().into()
                && it.get("db").as_str().unwrap_or(database) == entry.database()
        }),
        _ => entry.database() == database,
    };
    let may_see = |entry: &Entry| {
        let is_own = session.scope.caller().is_some_and(|it| it.account == Some(entry.id()));
        is_own || check_manages(session, entry.database()).is_ok()
    };
    let describe = |entry: &Entry| {
        let (name, home) = (entry.name(), entry.database());
        let mechanisms = [(Mechanism::Sha1, "SCRAM-SHA-1"), (Mechanism::Sha256, "SCRAM-SHA-256")];
        let has_keys =
            |mechanism| entry.password.as_ref().is_some_and(|it| it.keys(mechanism).is_some());
        let mechanisms: Value =
            mechanisms.into_iter().filter(|it| has_keys(it.0)).map(|it| it.1).collect();
        doc! { "_id": format!("{home}.{name}"), "user": name, "db": home, "roles": mongo_roles(entry), "mechanisms": mechanisms }
    };
    let users = all_users(session)?;
    let shown = users.iter().filter(|it| is_wanted(it) && may_see(it));
    Ok(doc! { "users": shown.map(describe).collect::<Value>() })
}
