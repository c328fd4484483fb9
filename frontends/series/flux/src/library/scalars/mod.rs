//! Functions on single values.

pub(super) mod collections;
pub(super) mod convert;
pub(super) mod date;
pub(super) mod json;
pub(super) mod math;
pub(super) mod strings;
