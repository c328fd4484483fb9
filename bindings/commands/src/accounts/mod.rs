//! `trefoil user` and `trefoil token`: the logins that a database stores.

mod places;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trefoil_engine::Options;
use trefoil_session::Session;
use trefoil_session::access::{Account, Kind, Password};

use self::places::Rights;
use crate::console::{self, note, say};
use crate::database::DatabaseArguments;
use crate::output::{Format, Output};

/// Manage the users that may log in to a served database
#[derive(clap::Subcommand)]
#[command(
    after_help = "A password is asked for, or read from TREFOIL_PASSWORD or standard input.\n\n\
    Example:\n  trefoil user add data.trefoil app --write database:shop --read keyspace:geo"
)]
pub enum User {
    /// Add a user; from then on, every client must log in
    #[command(after_help = "Example:\n  trefoil user add data.trefoil app --write database:shop")]
    Add(Change),
    /// Give a user a new password
    #[command(after_help = "Example:\n  trefoil user password data.trefoil app")]
    Password(Named),
    #[command(flatten)]
    Shared(Shared),
    /// Remove every user and token, so that clients on loopback need no login again
    #[command(after_help = "Example:\n  trefoil user clear data.trefoil")]
    Clear(DatabaseArguments),
}

/// Manage the tokens of InfluxDB clients
#[derive(clap::Subcommand)]
#[command(
    after_help = "Example:\n  trefoil token add data.trefoil --write bucket:sensors --description telegraf"
)]
pub enum Token {
    /// Add a token and print it, this once; from then on, every client must log in
    #[command(after_help = "Example:\n  trefoil token add data.trefoil --write bucket:sensors")]
    Add(NewToken),
    #[command(flatten)]
    Shared(Shared),
}

#[derive(clap::Subcommand)]
pub enum Shared {
    /// Add rights
    #[command(
        after_help = "Example:\n  trefoil user grant data.trefoil app --read keyspace:geo\n  trefoil token grant data.trefoil $ID --read bucket:sensors"
    )]
    Grant(Change),
    /// Take rights away
    #[command(
        after_help = "Example:\n  trefoil user revoke data.trefoil app --write database:shop\n  trefoil token revoke data.trefoil $ID --write bucket:sensors"
    )]
    Revoke(Change),
    /// Remove one; its open connections are refused from then on
    #[command(
        after_help = "Example:\n  trefoil user remove data.trefoil app\n  trefoil token remove data.trefoil $ID"
    )]
    Remove(Named),
    /// List them with their rights
    #[command(
        after_help = "Example:\n  trefoil user list data.trefoil\n  trefoil token list data.trefoil"
    )]
    List {
        #[command(flatten)]
        database: DatabaseArguments,

        /// How results are printed
        #[arg(long, value_enum, default_value = "table")]
        format: Format,
    },
}

#[derive(clap::Args)]
pub struct Named {
    #[command(flatten)]
    database: DatabaseArguments,

    /// A user's name, or a token's id
    name: String,
}

#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    of: Named,

    #[command(flatten)]
    rights: Rights,
}

#[derive(clap::Args)]
pub struct NewToken {
    #[command(flatten)]
    database: DatabaseArguments,

    /// What it is for
    #[arg(long, value_name = "TEXT", default_value = "")]
    description: String,

    #[command(flatten)]
    rights: Rights,
}

fn open(
    database: &DatabaseArguments,
    create: bool,
    work: impl FnOnce(&mut Session) -> Result<()>,
) -> Result<()> {
    database.with_session(Options::new().create(create).background_jobs(false), work)
}

impl User {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Add(Change { of: Named { database, name }, rights }) => {
                open(&database, true, |session| {
                    let mut account = Account::new();
                    account.grant(&rights.grants(session, true)?);
                    account.password = Some(Password::new(&name, &console::password()?)?);
                    session.accounts().create_user(&name, &account)?;
                    note!("added user {name}");
                    Ok(())
                })
            }
            Self::Password(Named { database, name }) => open(&database, false, |session| {
                session.accounts().get(Kind::User, &name)?;
                let password = Password::new(&name, &console::password()?)?;
                session
                    .accounts()
                    .change(Kind::User, &name, |it| it.password = Some(password.clone()))?;
                Ok(())
            }),
            Self::Shared(command) => command.run(Kind::User),
            Self::Clear(database) => {
                open(&database, false, |session| Ok(session.accounts().clear()?))
            }
        }
    }
}

impl Token {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Add(NewToken { database, description, rights }) => {
                open(&database, true, |session| {
                    let mut account = Account::new();
                    account.description = description;
                    account.grant(&rights.grants(session, true)?);
                    #[cfg(feature = "series")]
                    if let org @ Some(_) = rights.org.as_deref() {
                        account.home =
                            Some(session.in_organization(org).organization()?.id.to_string());
                    }
                    let (token, secret) = session.accounts().create_token(&account)?;
                    note!("added token {}", token.name());
                    Ok(say!("{secret}")?)
                })
            }
            Self::Shared(command) => command.run(Kind::Token),
        }
    }
}

impl Shared {
    fn run(self, kind: Kind) -> Result<()> {
        match self {
            Self::Grant(change) => change.run(kind, true),
            Self::Revoke(change) => change.run(kind, false),
            Self::Remove(Named { database, name }) => {
                open(&database, false, |session| Ok(session.accounts().remove(kind, &name)?))
            }
            Self::List { database, format } => {
                open(&database, false, |session| list(session, kind, format))
            }
        }
    }
}

impl Change {
    fn run(self, kind: Kind, is_grant: bool) -> Result<()> {
        let Self { of: Named { database, name }, rights } = self;
        open(&database, false, |session| {
            let (accounts, grants) = (session.accounts(), rights.grants(session, is_grant)?);
            ensure!(!grants.is_empty(), "give --read, --write or --admin");
            let before = accounts.get(kind, &name)?;
            let change =
                |it: &mut Account| if is_grant { it.grant(&grants) } else { it.revoke(&grants) };
            let after = accounts.change(kind, &name, change)?;
            let left = places::describe(session, &after);
            ensure!(
                is_grant || *before != *after,
                "{name} was not given that right there; its rights are: {left}"
            );
            note!("{name} now has: {}", if left.is_empty() { "no right" } else { &left });
            Ok(())
        })
    }
}

fn list(session: &Session, kind: Kind, format: Format) -> Result<()> {
    let mut output = Output::new(format);
    for entry in session.accounts().list(kind)? {
        let (name, rights) = (entry.name(), places::describe(session, &entry));
        let roles = Vec::from_iter(entry.roles.iter().map(String::as_str)).join(", ");
        let record = match kind {
            Kind::User => {
                json!({"name": name, "login": entry.enabled, "rights": rights, "roles": roles})
            }
            Kind::Token => {
                json!({"id": name, "active": entry.enabled, "rights": rights, "description": entry.description})
            }
        };
        if let Value::Object(record) = record {
            output.record(record)?;
        }
    }
    Ok(output.finish()?)
}
