//! InfluxDB's HTTP API: the routes of version 2, and those of version 1 that it kept.
//!
//! One thread moves bytes for every connection (`server`). Each request is then handled by plain
//! blocking code on a pool (`routes`), which calls the session and streams what it answers (`reply`).

mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod login;
mod reply;
mod request;
mod routes;
mod server;

pub use server::serve;
