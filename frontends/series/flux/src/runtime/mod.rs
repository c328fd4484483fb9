//! Runs a parsed script. Evaluating it only builds [`Stream`]s; rows move when one is read.

mod call;
mod context;
mod evaluate;
mod operators;
mod stream;
mod value;

pub(crate) use call::{Call, FromValue, Native};
pub(crate) use context::Context;
pub(crate) use evaluate::{Closure, Frame, Function};
pub(crate) use operators::{binary, equal};
pub(crate) use stream::{Origin, Sink, Stream};
pub(crate) use value::{Container, Name, Record, Value};
