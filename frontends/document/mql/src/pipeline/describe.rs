//! Stages as `explain` shows them.

use super::Stage;
use crate::needs::Needs;
use crate::{Doc, Filter, Value, doc};

impl Stage {
    /// In MongoDB's words, where it has a name for the stage in a plan.
    pub(crate) fn describe(&self) -> Doc {
        let named = |name: &'static str| doc! { "stage": name };
        match self {
            Self::Match(filter) => named("MATCH").with("fields", fields([filter])),
            Self::Sort(_) => named("SORT"),
            Self::Skip(skip) => named("SKIP").with("skipAmount", Value::count(*skip)),
            Self::Limit(limit) => named("LIMIT").with("limitAmount", Value::count(*limit)),
            Self::Project(_) => named("PROJECTION_DEFAULT"),
            Self::ReplaceRoot(_) => named("REPLACE_ROOT"),
            Self::Redact(_) => named("REDACT"),
            Self::Unwind(_) => named("UNWIND"),
            Self::Sample(_) => named("SAMPLE"),
            Self::Group(_) => named("GROUP"),
            Self::BucketAuto(_) => named("BUCKET_AUTO"),
            Self::Window(_) => named("WINDOW"),
            Self::Densify(_) => named("DENSIFY"),
            Self::Lookup(lookup) => doc! {
                "stage": "LOOKUP",
                "asField": lookup.target.as_str(),
                "filteredFields": (!lookup.filters.is_empty()).then(|| fields(&lookup.filters)),
            },
            Self::GraphLookup(_) => named("GRAPH_LOOKUP"),
            Self::UnionWith(..) => named("UNION_WITH"),
            Self::Facet(_) => named("FACET"),
            Self::Documents(_) | Self::From(_) | Self::Statistics(..) => named("FROM"),
        }
    }
}

/// The paths that filters test, or `$$ROOT`.
fn fields<'a>(filters: impl IntoIterator<Item = &'a Filter>) -> Value {
    let mut needs = Needs::default();
    filters.into_iter().for_each(|filter| filter.add_needs(&mut needs));
    match needs.paths() {
        Some(paths) => paths.map(|path| path.as_str()).collect(),
        None => vec!["$$ROOT".into()].into(),
    }
}
