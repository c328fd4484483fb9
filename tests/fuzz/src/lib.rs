//! Fuzz targets for every parser in Trefoil. `run.py` fuzzes them; `cargo test` replays what it has found.
//!
//! A target takes any bytes, and panics if Trefoil does or breaks a law that the target states. What
//! parses is also run, since a parser's mistakes often show only then.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a panic is how a target reports")]

mod archive;
mod database;
mod languages;
mod loan;
mod stored;
mod wire;

/// One parser, and how to feed it.
pub struct Target {
    /// What `run.py` and the folders in `findings` call it.
    pub name: &'static str,
    /// Returns whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that it accepts. `seeds.py` makes more from the conformance cases.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub const TARGETS: &[Target] = &[
    Target { name: "mongo_wire", run: wire::mongo, seeds: wire::mongo_seeds },
    Target { name: "cql_frames", run: wire::cql, seeds: wire::cql_seeds },
    Target { name: "http", run: wire::http, seeds: || one("POST /write?db=b\n\nm v=1") },
    Target { name: "shell", run: languages::shell, seeds: || one("db.c.insertOne({a: [1]})") },
    Target {
        name: "cql",
        run: languages::cql,
        seeds: || one("CREATE TABLE t (k int PRIMARY KEY)"),
    },
    Target { name: "flux", run: languages::flux, seeds: || one("buckets()") },
    Target { name: "influxql", run: languages::influxql, seeds: || one("SELECT * FROM cpu") },
    Target { name: "line_protocol", run: languages::lines, seeds: || one("m,t=a v=1 2") },
    Target { name: "keys", run: stored::key, seeds: stored::key_seeds },
    Target { name: "chunks", run: stored::chunk, seeds: stored::chunk_seeds },
    Target { name: "log", run: stored::log, seeds: stored::log_seeds },
    Target { name: "run", run: stored::run, seeds: stored::run_seeds },
    Target { name: "loan", run: loan::loan, seeds: loan::loan_seeds },
    Target { name: "archive", run: archive::archive, seeds: archive::archive_seeds },
];

fn one(text: &str) -> Vec<Vec<u8>> {
    vec![text.into()]
}
