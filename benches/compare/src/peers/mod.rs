//! The systems under test. To add one, describe it in a file like these, and list it in [`ALL`].

mod cassandra;
mod embedded;
mod influxdb;
mod mongod;
mod plain_sql;
mod redb;
mod specialists;
mod sqlite;
mod trefoil;
mod victoria_metrics;

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

pub(crate) use self::embedded::embedded_at;
pub(crate) use self::plain_sql::plain_sql_at;
pub(crate) use self::trefoil::{serve_with_memory, served_at};
use crate::clients::{Records, http};
use crate::process::Server;
use crate::settings::{Contest, Durability};

pub(crate) const TREFOIL: &str = "trefoil";
/// The name, inside a peer's folder, of whatever holds its data.
pub(crate) const DATA: &str = "data";

pub(crate) static ALL: &[Peer] = &[
    trefoil::PEER,
    embedded::PEER,
    trefoil::IN_PYTHON,
    trefoil::EARLIER,
    mongod::PEER,
    cassandra::PEER,
    influxdb::PEER,
    victoria_metrics::PEER,
    specialists::PEER,
    specialists::WITHOUT_CASSANDRA,
    sqlite::PEER,
    redb::PEER,
];

/// What a peer in this process may cache or map: Trefoil's default budget.
const MEMORY_BYTES: usize = 256 << 20;

const BOTH: &[Durability] = &[Durability::Synced, Durability::Relaxed];

pub(crate) struct Peer {
    pub(crate) name: &'static str,
    pub(crate) contests: &'static [Contest],
    pub(crate) durabilities: &'static [Durability],
    /// The programs that must be on the `PATH`, and how to get each.
    programs: &'static [(&'static str, &'static str)],
    /// Files and folders of preallocated logs and caches, which do not count as stored data.
    pub(crate) logs: &'static [&'static str],
    /// Starts it, or starts it again on the data in the same folder.
    pub(crate) start: fn(&Setup) -> Result<Instance>,
}

pub(crate) struct Setup<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) durability: Durability,
}

pub(crate) type Call<T> = Box<dyn Fn() -> Result<T> + Sync>;

/// A running peer, and the ways to connect to it.
pub(crate) struct Instance {
    /// Empty for a peer that runs in this process.
    pub(crate) servers: Vec<Server>,
    pub(crate) documents: Call<Box<dyn Records>>,
    /// For work that needs more of MongoDB's protocol than `documents` offers.
    pub(crate) mongo_port: Option<u16>,
    pub(crate) rows: Call<Box<dyn Records>>,
    pub(crate) cql_port: Option<u16>,
    pub(crate) points: Call<http::Client>,
    /// Has it store what it has only buffered. This is charged to the writes.
    pub(crate) flush: Call<()>,
    /// How long after `flush` its data may still be only in memory.
    pub(crate) buffers_for: Duration,
    /// Like `compact`, for a peer that does it while it runs. No write is charged its CPU.
    pub(crate) merge: Option<Call<()>>,
    /// Shrinks its files once it has stopped, if its manual gives a way; Trefoil's need not stop. It must hold no connection.
    pub(crate) compact: Option<Call<()>>,
    /// Whether it is slow until it has compiled itself, as a JVM is.
    pub(crate) starts_cold: bool,
}

impl Default for Instance {
    fn default() -> Self {
        Self {
            servers: Vec::new(),
            documents: Box::new(|| bail!("it has no documents")),
            mongo_port: None,
            cql_port: None,
            rows: Box::new(|| bail!("it has no rows")),
            points: Box::new(|| bail!("it has no points")),
            flush: Box::new(|| Ok(())),
            buffers_for: Duration::ZERO,
            merge: None,
            compact: None,
            starts_cold: false,
        }
    }
}

impl Instance {
    /// A peer in this process closes when its connectors are dropped. Returns [`Self::compact`].
    pub(crate) fn stop(self) -> Result<Option<Call<()>>> {
        self.servers.into_iter().try_for_each(Server::stop).map(|()| self.compact)
    }
}

impl Peer {
    /// How to get it, if it is not installed.
    pub(crate) fn missing(&self) -> Option<String> {
        let folders: Vec<PathBuf> =
            env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let is_absent = |program| !folders.iter().any(|folder| folder.join(program).is_file());
        let (program, remedy) = self.programs.iter().find(|(program, _)| is_absent(program))?;
        Some(format!("{program} is not on the PATH; {remedy}"))
    }
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|peer| peer.name).filter(|name| *name != TREFOIL)
}

fn connector<R: Records + 'static>(
    connect: impl Fn() -> Result<R> + Sync + 'static,
) -> Call<Box<dyn Records>> {
    Box::new(move || Ok(Box::new(connect()?)))
}
