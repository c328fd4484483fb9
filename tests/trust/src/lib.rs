//! The judges of Trefoil's guarantees that do not depend on how it is driven.

pub mod history;
