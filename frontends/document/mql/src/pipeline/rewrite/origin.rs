//! Where in a stage's input a field of its output came from.

use crate::expr::Expr;
use crate::pipeline::Stage;
use crate::{Path, Text};

/// A path in a stage's input that stands for one in its output.
pub(crate) enum Origin {
    /// Every filter and expression finds the same there.
    Exact(Path),
    /// Every scalar of the output's path is found there, and perhaps more. An expression such as `"$a.b"` gathers an
    /// array where `a` is one, and a filter looks only one level into that.
    Wider(Path),
}

impl Origin {
    pub(super) fn exact(self) -> Option<Path> {
        if let Self::Exact(path) = self { Some(path) } else { None }
    }

    /// The path, where it is enough that every scalar is found.
    pub(super) fn at_least(self) -> Path {
        let (Self::Exact(path) | Self::Wider(path)) = self;
        path
    }

    /// The origin of what lies at `rest` in the value of `expr`.
    pub(crate) fn within(expr: &Expr, rest: &[Text]) -> Option<Self> {
        match (expr, rest) {
            (Expr::Field(source), _) => {
                let path = Path::from_parts(source.parts().iter().chain(rest)).ok()?;
                if source.parts().len() == 1 {
                    return Some(Self::Exact(path));
                }
                (!path.has_position()).then_some(Self::Wider(path))
            }
            (Expr::Object(fields), [name, rest @ ..]) => {
                let mut named = fields.iter().filter(|field| field.0 == *name);
                let (_, field) = named.next().filter(|_| named.next().is_none())?;
                Self::within(field, rest)
            }
            _ => None,
        }
    }
}

impl Stage {
    /// The origin of `path`, if each row of the output has one row of the input.
    pub(super) fn origin(&self, path: &Path) -> Option<Origin> {
        let unchanged = || Origin::Exact(path.clone());
        let field = &path.parts()[0];
        match self {
            Self::Match(_) | Self::Sort(_) => Some(unchanged()),
            Self::Project(projection) => projection.origin(path),
            // The new root is a document, so no array was on the way to it.
            Self::ReplaceRoot(Expr::Field(root)) => {
                Path::from_parts(root.parts().iter().chain(path.parts())).ok().map(Origin::Exact)
            }
            Self::ReplaceRoot(root) => Origin::within(root, path.parts()),
            Self::Redact(_) => (!path.has_position()).then(|| Origin::Wider(path.clone())),
            Self::Unwind(unwind) => {
                let is_changed = unwind.path.covers(path)
                    || path.covers(&unwind.path)
                    || unwind.index.as_ref().is_some_and(|index| index.parts()[0] == *field);
                (!is_changed).then(unchanged)
            }
            _ => self.joined_field().filter(|joined| field != joined).map(|_| unchanged()),
        }
    }
}

/// The path in the input of `stages` to which a filter for a scalar at `path` of their output would be moved.
pub(crate) fn origin_through(stages: &[Stage], path: &Path) -> Option<Path> {
    stages.iter().try_rfold(path.clone(), |path, stage| Some(stage.origin(&path)?.at_least()))
}
