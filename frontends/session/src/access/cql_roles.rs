//! CQL's statements on roles and permissions. A role is a user, who may or may not log in.

use trefoil_cql::{Outcome, PERMISSIONS, Resource, RoleOptions, RoleStatement, Rows, Spec, Values};
use trefoil_engine::Error as EngineError;
use trefoil_wide::value::{boolean, text};
use trefoil_wide::{Error as CqlError, Result, Type, catalog, invalid, require};

use super::{Account, EVERYWHERE, Entry, Error, Grant, Identity, Kind, Model, Password, Right};
use crate::Session;

impl From<Error> for CqlError {
    fn from(error: Error) -> Self {
        match error {
            Error::Engine(EngineError::NotFound { name, .. }) => {
                Self::NotFound(format!("role {name}"))
            }
            Error::Engine(EngineError::AlreadyExists { name, .. }) => {
                invalid!("role {name} already exists")
            }
            Error::Engine(error) => error.into(),
            Error::Invalid(message) => Self::Invalid(message),
        }
    }
}

impl Session {
    pub(crate) fn run_role_statement(
        &self,
        statement: &RoleStatement,
        keyspace: Option<&str>,
    ) -> Result<Outcome> {
        let accounts = self.accounts();
        // Cassandra's permissions on data give nothing on roles.
        let is_superuser = self.scope.caller().is_none();
        let is_own =
            |name: &str| matches!(&self.identity, Identity::Stored(_, own) if **own == *name);
        let (done, lenient) = match statement {
            RoleStatement::Create { name, options, lenient } => {
                accounts.check(is_superuser)?;
                let mut account = Account::default();
                setter(name, options)?(&mut account);
                (accounts.create_user(name, &account).map(drop), *lenient)
            }
            RoleStatement::Alter { name, options, lenient } => {
                let sets_flags = options.login.or(options.superuser).is_some();
                accounts.check(is_superuser || is_own(name) && !sets_flags)?;
                (accounts.change(Kind::User, name, setter(name, options)?).map(drop), *lenient)
            }
            RoleStatement::Drop { name, lenient } => {
                accounts.check(is_superuser)?;
                require!(!is_own(name), "a role cannot drop itself");
                (accounts.remove(Kind::User, name), *lenient)
            }
            RoleStatement::Membership { role, member, held } => {
                accounts.check(is_superuser)?;
                accounts.get(Kind::User, role)?;
                let change = |it: &mut Account| {
                    _ = if *held { it.roles.insert(role.clone()) } else { it.roles.remove(role) };
                };
                (accounts.change(Kind::User, member, change).map(drop), false)
            }
            RoleStatement::Permissions { rights, on, role, held } => {
                let place = place(on, keyspace)?;
                for &right in [Right::Accounts].iter().chain(rights) {
                    self.scope.require(right, &place, resource_name(&place))?;
                }
                let grants = Grant::each(rights, &place);
                let change =
                    |it: &mut Account| if *held { it.grant(&grants) } else { it.revoke(&grants) };
                // One transaction, or a grant could slip in after the drop that should end it.
                self.atomically(|session| {
                    // The command line can give a right on a keyspace that is still to be made.
                    if *held {
                        session.check_exists(&place)?;
                    }
                    Ok::<_, CqlError>(session.accounts().change(Kind::User, role, change)?)
                })?;
                return Ok(Outcome::Done);
            }
            RoleStatement::ListUsers => {
                let users = self.roles_of(None)?.into_iter().filter(|user| user.enabled);
                let rows =
                    users.map(|it| vec![text(&it.name()), boolean(it.is_superuser()), text("ALL")]);
                return Ok(listing(
                    &[("name", Type::Text), ("super", Type::Boolean), ("datacenters", Type::Text)],
                    rows,
                ));
            }
            RoleStatement::ListRoles { of, recursive } => {
                return self.list_roles(of.as_deref(), *recursive);
            }
            RoleStatement::ListPermissions { rights, on, of, recursive } => {
                let on = on.as_ref().map(|on| place(on, keyspace)).transpose()?;
                return self.list_permissions(rights, on.as_deref(), of.as_deref(), *recursive);
            }
        };
        match done {
            Err(Error::Engine(
                EngineError::NotFound { .. } | EngineError::AlreadyExists { .. },
            )) if lenient => {}
            other => other?,
        }
        Ok(Outcome::Done)
    }

    fn check_exists(&self, place: &[String]) -> Result<()> {
        let tx = self.scope.read()?;
        let exists = match place {
            [_, keyspace] => catalog::keyspace(&tx, keyspace)?.is_some(),
            [_, keyspace, table] => catalog::table(&tx, keyspace, table)?.is_some(),
            _ => true,
        };
        if exists { Ok(()) } else { Err(CqlError::NotFound(resource_name(place))) }
    }

    /// One role followed by all that it holds, or every role that the caller may see.
    fn roles_of(&self, name: Option<&str>) -> Result<Vec<Entry>> {
        let accounts = self.accounts();
        let tx = accounts.scope.read()?;
        let visible = match self.scope.caller() {
            None => accounts.list(Kind::User)?,
            Some(caller) => {
                let own = caller.account.map(|id| Entry::by_id(&tx, id)).transpose()?.flatten();
                own.map(|own| own.with_roles(&tx)).transpose()?.unwrap_or_default()
            }
        };
        let Some(name) = name else { return Ok(visible) };
        let is_visible = visible.iter().any(|role| role.name() == name);
        accounts.check(is_visible || self.scope.caller().is_none())?;
        Ok(accounts.get(Kind::User, name)?.with_roles(&tx)?)
    }

    fn list_roles(&self, of: Option<&str>, recursive: bool) -> Result<Outcome> {
        let mut roles = self.roles_of(of)?;
        if let Some(own) = roles.first().filter(|_| of.is_some() && !recursive).cloned() {
            roles.retain(|role| role.id() == own.id() || own.roles.contains(&role.name()));
        }
        roles.sort_by_key(Entry::name);
        let options = trefoil_wide::value::int(0);
        let rows = roles.iter().map(|it| {
            vec![
                text(&it.name()),
                boolean(it.is_superuser()),
                boolean(it.enabled),
                options.clone(),
                text("ALL"),
            ]
        });
        let columns = [
            ("role", Type::Text),
            ("super", Type::Boolean),
            ("login", Type::Boolean),
            ("options", Type::map(Type::Text, Type::Text)),
            ("datacenters", Type::Text),
        ];
        Ok(listing(&columns, rows))
    }

    fn list_permissions(
        &self,
        wanted: &[Right],
        on: Option<&[String]>,
        of: Option<&str>,
        recursive: bool,
    ) -> Result<Outcome> {
        let is_listed = |place: &[String]| match on {
            _ if place.first().is_none_or(|model| model != Model::Wide.place()) => false,
            Some(on) if recursive => on.starts_with(place),
            Some(on) => on == place,
            None => true,
        };
        let mut rows = Vec::new();
        for role in self.roles_of(of)? {
            for (place, rights) in role.rights().into_iter().filter(|(place, _)| is_listed(place)) {
                let resource = format!("<{}>", resource_name(place));
                for (permission, right) in PERMISSIONS {
                    let is_on_table = permission == "CREATE" && place.len() == 3;
                    if rights.contains(&right) && wanted.contains(&right) && !is_on_table {
                        rows.push(
                            [&role.name(), &role.name(), &resource, permission].map(text).to_vec(),
                        );
                    }
                }
            }
        }
        Ok(listing(
            &["role", "username", "resource", "permission"].map(|name| (name, Type::Text)),
            rows,
        ))
    }
}

fn setter(name: &str, options: &RoleOptions) -> Result<impl Fn(&mut Account) + use<>> {
    let password = options.password.as_ref().map(|text| Password::new(name, text)).transpose()?;
    let (login, superuser) = (options.login, options.superuser);
    Ok(move |account: &mut Account| {
        account.password = password.clone().or(account.password.take());
        account.enabled = login.unwrap_or(account.enabled);
        match superuser {
            Some(true) => account.grant(&Grant::each(&Right::ALL, &EVERYWHERE)),
            Some(false) => account.revoke(&Grant::each(&Right::ALL, &EVERYWHERE)),
            None => {}
        }
    })
}

fn place(resource: &Resource, current: Option<&str>) -> Result<Vec<String>> {
    let inner = match resource {
        Resource::AllKeyspaces => vec![],
        Resource::Keyspace(keyspace) => vec![keyspace.as_str()],
        Resource::Table(keyspace, table) => {
            let keyspace = keyspace.as_deref().or(current);
            vec![
                keyspace.ok_or_else(|| invalid!("USE a keyspace, or write keyspace.{table}"))?,
                table,
            ]
        }
    };
    Ok([Model::Wide.place()].into_iter().chain(inner).map(String::from).collect())
}

fn resource_name(place: &[String]) -> String {
    match place {
        [_, keyspace] => format!("keyspace {keyspace}"),
        [_, keyspace, table] => format!("table {keyspace}.{table}"),
        _ => "all keyspaces".into(),
    }
}

fn listing(
    columns: &[(&str, Type)],
    rows: impl IntoIterator<Item = Vec<trefoil_wide::Value>>,
) -> Outcome {
    let spec = |(name, ty): &(&str, Type)| Spec {
        keyspace: "system_auth".into(),
        table: "roles".into(),
        name: (*name).into(),
        ty: ty.clone(),
    };
    let rows = rows.into_iter().map(|row| row.into_iter().map(Some).collect::<Values>());
    Outcome::Rows(Rows::listed(columns.iter().map(spec).collect(), rows.collect()))
}
