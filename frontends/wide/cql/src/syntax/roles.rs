//! Statements about roles and permissions. They are only parsed here: the session keeps the accounts.

use trefoil_engine::rights::Right;
use trefoil_wide::{Result, require};

use super::ast::LiteralKind;
use super::lexer::Kind;
use super::{Parser, unsupported};

/// A statement about roles or permissions.
#[derive(Debug)]
#[allow(missing_docs, reason = "the fields are the parts of each statement")]
pub enum RoleStatement {
    /// `CREATE ROLE` or `CREATE USER`. It is `lenient` with `IF NOT EXISTS`.
    Create { name: String, options: RoleOptions, lenient: bool },
    /// `ALTER ROLE` or `ALTER USER`.
    Alter { name: String, options: RoleOptions, lenient: bool },
    /// `DROP ROLE` or `DROP USER`.
    Drop { name: String, lenient: bool },
    /// `GRANT role TO member`, or with `held` false `REVOKE role FROM member`.
    Membership { role: String, member: String, held: bool },
    /// `GRANT` or `REVOKE` of permissions.
    Permissions { rights: Vec<Right>, on: Resource, role: String, held: bool },
    /// `LIST ROLES`.
    ListRoles { of: Option<String>, recursive: bool },
    /// `LIST USERS`.
    ListUsers,
    /// `LIST ... PERMISSIONS`.
    ListPermissions {
        rights: Vec<Right>,
        on: Option<Resource>,
        of: Option<String>,
        recursive: bool,
    },
}

/// What a statement sets on a role.
#[derive(Default)]
pub struct RoleOptions {
    /// `PASSWORD`.
    pub password: Option<String>,
    /// `LOGIN`.
    pub login: Option<bool>,
    /// `SUPERUSER`.
    pub superuser: Option<bool>,
}

/// Leaves out the password.
impl std::fmt::Debug for RoleOptions {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("RoleOptions").finish_non_exhaustive()
    }
}

/// What a permission is on.
#[derive(Debug)]
pub enum Resource {
    /// `ALL KEYSPACES`.
    AllKeyspaces,
    /// One keyspace.
    Keyspace(String),
    /// A table, with its keyspace if that is given.
    Table(Option<String>, String),
}

/// Cassandra's permissions on data, and the right that holds each.
pub const PERMISSIONS: [(&str, Right); 6] = [
    ("CREATE", Right::Admin),
    ("ALTER", Right::Admin),
    ("DROP", Right::Admin),
    ("SELECT", Right::Read),
    ("MODIFY", Right::Write),
    ("AUTHORIZE", Right::Accounts),
];

impl Parser<'_> {
    /// Parses what follows `verb`, if the statement is about roles.
    pub(super) fn role_statement(&mut self, verb: &str) -> Result<Option<RoleStatement>> {
        let is_user = self.peek().is("user");
        Ok(Some(match verb {
            "create" | "alter" | "drop" if self.accept_any(&["role", "user"]) => {
                let lenient =
                    self.accept(if verb == "create" { "if not exists" } else { "if exists" });
                let name = self.role_name()?;
                if verb == "drop" {
                    return Ok(Some(RoleStatement::Drop { name, lenient }));
                }
                let mut options = if is_user { self.user_options() } else { self.role_options() }?;
                if verb == "alter" {
                    return Ok(Some(RoleStatement::Alter { name, options, lenient }));
                }
                options.login = options.login.or(Some(is_user));
                RoleStatement::Create { name, options, lenient }
            }
            "grant" => self.grant(true)?,
            "revoke" => self.grant(false)?,
            "list" if self.accept("users") => RoleStatement::ListUsers,
            "list" if self.accept("roles") => RoleStatement::ListRoles {
                of: self.after("of", Self::role_name)?,
                recursive: !self.accept("norecursive"),
            },
            "list" => RoleStatement::ListPermissions {
                rights: self.permissions(false)?,
                on: self.after("on", Self::resource)?,
                of: self.after("of", Self::role_name)?,
                recursive: !self.accept("norecursive"),
            },
            _ => return Ok(None),
        }))
    }

    fn role_name(&mut self) -> Result<String> {
        if self.peek().kind == Kind::Literal(LiteralKind::String) {
            self.string()
        } else {
            self.name()
        }
    }

    fn user_options(&mut self) -> Result<RoleOptions> {
        if self.accept("with hashed") {
            return Err(unsupported("hashed passwords"));
        }
        let password = self.after("with password", Self::string)?;
        let superuser = self.choose(&[("superuser", true), ("nosuperuser", false)]);
        Ok(RoleOptions { password, login: None, superuser })
    }

    fn role_options(&mut self) -> Result<RoleOptions> {
        let mut options = RoleOptions::default();
        let flag = |parser: &mut Self| {
            let given = parser.choose(&[("true", true), ("false", false)]);
            given.map(Some).ok_or_else(|| parser.error("true or false"))
        };
        let mut has_more = self.accept("with");
        while has_more {
            if self.accept("password =") {
                options.password = Some(self.string()?);
            } else if self.accept("login =") {
                options.login = flag(self)?;
            } else if self.accept("superuser =") {
                options.superuser = flag(self)?;
            } else if !self.accept_any(&["access to all datacenters", "access from all cidrs"]) {
                return Err(match self.accept_any(&["hashed", "options", "access"]) {
                    true => unsupported("the role options HASHED PASSWORD, OPTIONS and ACCESS"),
                    false => self.error("PASSWORD, LOGIN or SUPERUSER"),
                });
            }
            has_more = self.accept("and");
        }
        Ok(options)
    }

    fn grant(&mut self, held: bool) -> Result<RoleStatement> {
        let preposition = if held { "to" } else { "from" };
        if self.ahead(1).is(preposition) {
            let role = self.role_name()?;
            self.expect(preposition)?;
            return Ok(RoleStatement::Membership { role, member: self.role_name()?, held });
        }
        let rights = self.permissions(held)?;
        self.expect("on")?;
        let is_on_tables = self.peek().is("all") && self.ahead(1).is("tables");
        require!(
            !(held && is_on_tables && rights.contains(&Right::Admin)),
            "CREATE, ALTER and DROP on ALL TABLES would hold on the keyspace too: grant them ON KEYSPACE"
        );
        let on = self.resource()?;
        self.expect(preposition)?;
        Ok(RoleStatement::Permissions { rights, on, role: self.role_name()?, held })
    }

    fn permissions(&mut self, is_grant: bool) -> Result<Vec<Right>> {
        if self.accept("all") {
            self.accept_any(&["permissions", "permission"]);
            return Ok(PERMISSIONS.iter().map(|(_, right)| *right).collect());
        }
        let named = self.separated(",", |parser| {
            let found = PERMISSIONS.iter().find(|(name, _)| parser.accept(name));
            parser.accept_any(&["permissions", "permission"]);
            found.ok_or_else(|| {
                parser.error("ALL, SELECT, MODIFY, CREATE, ALTER, DROP or AUTHORIZE")
            })
        })?;
        let rights: Vec<Right> = named.iter().map(|(_, right)| *right).collect();
        // Granting a part of a right would give more than was asked for.
        let is_whole = |part: &(&str, Right)| !rights.contains(&part.1) || named.contains(&part);
        require!(
            !is_grant || PERMISSIONS.iter().all(is_whole),
            "CREATE, ALTER and DROP are one right in Trefoil: grant all three, or ALL"
        );
        Ok(rights)
    }

    fn resource(&mut self) -> Result<Resource> {
        if self.accept("all keyspaces") {
            return Ok(Resource::AllKeyspaces);
        }
        if self.accept_any(&["keyspace", "all tables in keyspace"]) {
            return self.name().map(Resource::Keyspace);
        }
        let is_other = ["all", "role", "function", "mbean", "mbeans"].map(|it| self.peek().is(it));
        if is_other.contains(&true) && !self.ahead(1).is(".") {
            return Err(unsupported("permissions on roles, functions and MBeans"));
        }
        self.accept_any(&["table", "columnfamily"]);
        self.qualified_name().map(|table| Resource::Table(table.keyspace, table.name))
    }
}
