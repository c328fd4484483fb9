//! Tests of what `docs/guarantees.md` promises, across all three models.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod crashes;
mod isolation;
mod planted_faults;
mod resumed_builds;
mod statements;
mod wrong_clock;
