//! Tests of what `docs/guarantees.md` promises, across all three models.
