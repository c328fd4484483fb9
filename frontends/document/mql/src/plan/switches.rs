//! Lets tests turn each optimization off, to show that it changes no answer. In other builds all are on.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Optimization {
    /// Trusting bounds that answer a condition, and so counting and skipping without documents.
    ExactBounds,
    /// Taking the number of all documents from the counters.
    KeptCount,
    /// Testing conditions on index keys before the fetch.
    KeyFilter,
    /// Rebuilding rows from index keys.
    Covering,
    /// Seeking past the repeats of a value.
    DistinctScan,
    /// Merging sorted scans.
    SortMerge,
    /// Sorting index keys, to fetch only the first rows.
    SortOnKeys,
    /// Trying a sorted scan beside a narrower one.
    Race,
}

impl Optimization {
    pub(crate) fn is_on(self) -> bool {
        #[cfg(test)]
        if crate::tests::switches::current().planner_without.contains(&self) {
            return false;
        }
        true
    }
}
