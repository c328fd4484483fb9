//! MongoDB's query language over BSON values. Nothing here touches storage.
//!
//! Each part is parsed once from a [`Doc`] under a [`Context`], then applied to many documents:
//! a [`Filter`] tests them, an [`Update`] changes them, a [`Projection`] reshapes them, a
//! [`SortOrder`] ranks them and a [`pipeline`] streams them through stages. [`value::key`] turns
//! values into bytes that sort in BSON's order, which is all that an index needs.

mod accumulator;
mod calendar;
pub mod code;
mod collation;
mod context;
mod error;
pub mod expr;
pub mod filter;
mod options;
mod path;
mod pattern;
pub mod pipeline;
mod projection;
pub mod shell;
mod sort;
mod spill;
pub mod text;
pub mod tuples;
mod update;
pub mod value;

pub use collation::Collation;
pub use context::Context;
pub use error::{Error, Result, suggestion};
pub use filter::Filter;
pub use options::Options;
pub use path::{Path, is_operator};
pub use projection::Projection;
pub use sort::SortOrder;
pub use trefoil_common as rows;
pub use update::Update;
pub use value::{Doc, Text, Value};
