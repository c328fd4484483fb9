//! Flux, InfluxDB 2's scripting language, on Trefoil's time series.
//!
//! ```text
//! text --syntax--> tree --runtime--> streams --library, storage--> tables --> sink
//! ```
//!
//! Evaluating a script is cheap: `from() |> range() |> mean()` only builds a recipe. A function that
//! finds a storage read as its input folds itself into that read if it can (see `storage`). The
//! recipes of the results then run, and push their tables to the caller one by one.

mod annotated_csv;
mod error;
mod foreign;
mod library;
mod runtime;
mod script;
mod storage;
mod syntax;
mod table;
mod task;
#[cfg(test)]
mod tests;
mod time;

pub use annotated_csv::{CsvWriter, Dialect};
pub use error::{Cause, Error, Position, Result};
pub use script::{Examined, Options, Output, run};
pub use syntax::parse_time;
pub use table::{Cell, Column, Kind, Table};
pub use task::{TaskOptions, run_task};
