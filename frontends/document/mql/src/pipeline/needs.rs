//! Which fields of its input a list of stages reads, worked out from the last stage to the first.

use super::Stage;
use crate::needs::Needs;

/// What `stages` need of their input, if all of their output is wanted.
pub(crate) fn fields_needed(stages: &[Stage]) -> Needs {
    stages.iter().rfold(Needs::whole(), |later, stage| stage.needs(later))
}

impl Stage {
    /// What it needs of its input, if `needs` is needed of its output.
    pub(super) fn needs(&self, mut needs: Needs) -> Needs {
        match self {
            Self::Skip(_) | Self::Limit(_) | Self::Sample(_) | Self::UnionWith(..) => {}
            Self::Match(filter) => filter.add_needs(&mut needs),
            Self::Sort(order) => match order.paths() {
                Some(paths) => paths.iter().for_each(|(path, _)| needs.add(path)),
                None => return Needs::whole(),
            },
            Self::Project(projection) => return projection.needs(needs),
            Self::ReplaceRoot(root) => {
                needs = Needs::default();
                root.add_needs(&mut needs);
            }
            Self::Unwind(unwind) => needs.add(&unwind.path),
            Self::Group(group) => return group.needs(),
            Self::BucketAuto(buckets) => return buckets.needs(),
            Self::Lookup(lookup) => return lookup.needs(needs),
            Self::GraphLookup(lookup) => return lookup.needs(needs),
            Self::Facet(facets) => {
                needs = Needs::default();
                facets.iter().for_each(|facet| needs.extend(&fields_needed(&facet.1.stages)));
            }
            Self::Redact(_)
            | Self::Window(_)
            | Self::Densify(_)
            | Self::Documents(_)
            | Self::From(_)
            | Self::Statistics(..) => return Needs::whole(),
        }
        needs
    }
}
