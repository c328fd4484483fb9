//! InfluxDB's HTTP API: the routes of version 2, and those of version 1 that it kept.
//!
//! A request is framed (`wire`), let in (`server`) and handled (`routes`) on one thread, which calls the session and
//! streams what it answers (`reply`).

#![cfg(feature = "series")]

mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod login;
mod reply;
mod request;
mod routes;
mod server;
mod wire;

pub use server::port;
