//! Finds the database's tables, or makes them.

use tokio_postgres::error::SqlState;

use super::address::Address;
use super::locks::LockSpace;
use super::membership::LEASE_LASTS;
use super::pool::{Connection, Failure, column};
use crate::{Error, Result};

const TABLES: &str = include_str!("schema.sql");
const FUNCTIONS: &str = concat!(include_str!("functions.sql"), include_str!("commit.sql"));
/// The version covers the functions too. It comes last, for a store whose DDL is not transactional.
const VERSION: &str =
    "CREATE TABLE format (trefoil_version integer PRIMARY KEY); INSERT INTO format VALUES (2);";
const FORMAT: u32 = 2;

/// It tries once, so that a wrong address or password is reported at once.
pub(super) async fn prepare(address: &Address, locks: LockSpace, create: bool) -> Result<()> {
    let fail = |failure: Failure| failure.into_error(address);
    let connection = Connection::open(address).await.map_err(fail)?;
    let client = &connection.client;
    let about = "SELECT version() LIKE '%-YB-%', current_schema() IS NOT NULL";
    let about = client.query_one(about, &[]).await.map_err(|cause| fail(cause.into()))?;
    let (is_yugabyte, has_schema): (bool, bool) = (column(&about, 0)?, column(&about, 1)?);
    if is_yugabyte {
        check_read_committed(&connection, address).await?;
    }

    let mut found = format(&connection, address).await?;
    if found.is_none() && create {
        // One message is one transaction. Of two servers that race, the second fails and looks again.
        let script = [
            format!("SELECT pg_advisory_xact_lock({});", locks.everything()),
            if has_schema {
                String::new()
            } else {
                format!("CREATE SCHEMA \"{}\";", address.schema)
            },
            TABLES.replace("/*ASC*/", if is_yugabyte { "ASC" } else { "" }),
            [FUNCTIONS, VERSION].concat(),
        ];
        let made = client.batch_execute(&script.concat()).await;
        found = format(&connection, address).await?;
        if found.is_none() {
            made.map_err(|cause| fail(cause.into()))?;
        }
    }
    if found == Some(1) {
        found = migrate(&connection, address, locks).await?;
    }
    let shown = address.shown.clone();
    match found {
        Some(FORMAT) => Ok(()),
        Some(found) => Err(Error::NewerFormat { path: shown.into(), found, supported: FORMAT }),
        None => Err(Error::NotFound { kind: "database", name: shown }),
    }
}

/// It is one transaction, which fails unless the schema is still of format 1, and its servers have all stopped.
async fn migrate(
    connection: &Connection,
    address: &Address,
    locks: LockSpace,
) -> Result<Option<u32>> {
    let begin = format!(
        "SELECT pg_advisory_xact_lock({});
        SET LOCAL lock_timeout = '5s';
        DO $$ BEGIN
            PERFORM FROM format WHERE trefoil_version = 1 AND NOT EXISTS (SELECT FROM servers WHERE seen > micros() - {LEASE_LASTS});
            IF NOT FOUND THEN RAISE object_in_use; END IF;
        END $$;",
        locks.everything()
    );
    let end = "UPDATE format SET trefoil_version = 2";
    let script = [&begin, include_str!("from_format_1.sql"), FUNCTIONS, end].concat();
    let migrated = connection.client.batch_execute(&script).await;
    let detail = match (format(connection, address).await?, migrated) {
        (Some(1), Err(cause)) if cause.code() == Some(&SqlState::OBJECT_IN_USE) => {
            "Trefoil 0.1.0 has it open; stop all of those servers, and try again in five seconds"
        }
        (Some(1), Err(cause)) if cause.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
            "it is of Trefoil 0.1.0; open it once as the role that owns its tables, to upgrade it"
        }
        (Some(1), Err(cause)) if cause.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
            "it is of Trefoil 0.1.0, and cannot be upgraded while another program, such as pg_dump, reads its tables"
        }
        (Some(1), Err(cause)) => return Err(Failure::from(cause).into_error(address)),
        (found, _) => return Ok(found),
    };
    Err(Error::BadLocation { location: address.shown.clone(), detail: detail.into() })
}

async fn format(connection: &Connection, address: &Address) -> Result<Option<u32>> {
    // The search path would pass in silence over a schema that this user may not use.
    let sql = format!("SELECT trefoil_version FROM \"{}\".format", address.schema);
    match connection.client.query_opt(&sql, &[]).await {
        Ok(row) => Ok(Some(column::<i32>(row.as_ref(), 0)?.cast_unsigned())),
        Err(cause) if cause.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(None),
        Err(cause) if cause.code() == Some(&SqlState::UNDEFINED_COLUMN) => {
            Err(Error::ForeignFile { path: address.shown.clone().into() })
        }
        Err(cause) => Err(Failure::from(cause).into_error(address)),
    }
}

/// YugabyteDB can be set to give one snapshot to a whole transaction even at this level. A commit
/// would then be validated against what was there before it had its locks.
async fn check_read_committed(connection: &Connection, address: &Address) -> Result<()> {
    let level =
        connection.client.query_one("SELECT yb_get_effective_transaction_isolation_level()", &[]);
    let level = level.await.map_err(|cause| Failure::from(cause).into_error(address))?;
    if column::<&str>(&level, 0)?.eq_ignore_ascii_case("read committed") {
        return Ok(());
    }
    let detail = "start YugabyteDB with yb_enable_read_committed_isolation=true".to_owned();
    Err(Error::BadLocation { location: address.shown.clone(), detail })
}
