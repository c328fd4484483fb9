//! `trefoildb._native`: what the Python package calls.
//!
//! Documents cross the border as BSON, which pymongo's `bson` reads and writes. Everything else
//! crosses as the values that pass between the models. Each call converts its arguments, does its
//! work [without the interpreter's lock](work::run), and converts the answer.

mod archive;
mod changes;
mod columns;
mod database;
mod documents;
mod failure;
mod overwrites;
mod process;
mod rows;
mod scope;
mod series;
mod spool;
mod values;
mod wide;
mod work;

use std::ffi::OsString;

use pyo3::prelude::*;

/// The same as the `trefoil` program's, so that a server keeps to its memory budget here too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `trefoil` command, and gives its exit status.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| trefoil_cli::main(&arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use super::{
        archive::{archive_contents, restore},
        changes::Changes,
        database::{Clock, Database, Server},
        documents::{Cursor, Documents},
        main,
        process::note_fork,
        rows::Rows,
        scope::Scope,
        series::Series,
        wide::Wide,
    };
}
