//! Keeps a connection from sharing its session of PostgreSQL with others.
//!
//! A session holds the schema's name and the prepared statements. A pooler that hands sessions out by the
//! transaction would run one database's statements in another's schema. Two things prevent that:
//!
//! - Before a host is first used, a [probe](probe) looks for such a pooler, and changes no session.
//! - Each connection marks its session, and each statement [fails](guarded) unless it finds that mark. This
//!   covers a pooler that the probe missed, or whose mode has changed since.

use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error, SimpleQueryMessage};

pub(super) const REFUSAL: &str = "a pooler on the way shares sessions among its clients; \
    connect to PostgreSQL itself, or set the pooler's pool_mode to session";

/// Which of two connections asks next. A pool that gives out its latest session betrays itself when the
/// asker changes, and one that rotates its sessions when the asker stays.
const ASKERS: [usize; 7] = [0, 1, 1, 0, 0, 1, 0];

/// Whether two connections each keep one session of their own.
pub(super) async fn probe(clients: [&Client; 2]) -> Result<bool, Error> {
    // The start tells apart the nodes of a cluster behind one address.
    const SESSION: &str = "SELECT concat(pg_backend_pid(), ' ', pg_postmaster_start_time())";
    let mut sessions = [None, None];
    for asker in ASKERS {
        let answer = clients[asker].simple_query(SESSION).await?;
        let session = answer.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()?.map(str::to_owned),
            _ => None,
        });
        if *sessions[asker].get_or_insert_with(|| session.clone()) != session
            || sessions[0] == sessions[1]
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The statement that gives a session its `mark`, which is hexadecimal.
pub(super) fn marking(mark: &str) -> String {
    format!("SET trefoil.session = '{mark}'")
}

/// A `SELECT` that takes the mark after its own `parameters`. PostgreSQL works an offset out before it
/// runs anything else, and refuses a negative one.
pub(super) fn guarded(select: &str, parameters: usize) -> String {
    let mark = parameters + 1;
    format!(
        "{select} OFFSET CASE WHEN current_setting('trefoil.session', true) = ${mark} THEN 0 ELSE -1 END"
    )
}

/// Whether a statement was refused for being in another connection's session.
pub(super) fn is_sign(code: &SqlState) -> bool {
    [
        SqlState::INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE,
        SqlState::DUPLICATE_PSTATEMENT,
        SqlState::UNDEFINED_PSTATEMENT,
    ]
    .contains(code)
}
