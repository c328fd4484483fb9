//! Functions on streams of tables.

pub(super) mod aggregates;
pub(super) mod columns;
pub(super) mod experimental;
pub(super) mod extract;
pub(super) mod histograms;
pub(super) mod indicators;
mod join_sides;
pub(super) mod joins;
mod partials;
pub(super) mod pivot;
mod quantiles;
pub(super) mod reshaped;
pub(super) mod rows;
pub(super) mod selectors;
mod sheets;
pub(super) mod sorting;
pub(super) mod sources;
pub(super) mod trends;
pub(super) mod windows;
