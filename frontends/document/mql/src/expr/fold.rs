//! Working out at parse time what does not depend on the document.
//!
//! That saves work for each row, and lets the planner use an index for `$expr` against a computed
//! bound. As in MongoDB, a constant that cannot be worked out fails the query even if no row needs it.
//! But MongoDB folds nothing in a pipeline update or inside [some operators](FAIL_AS_WRITTEN), so there folding
//! neither causes an error nor hides one.

use super::Expr;
use crate::{Context, Doc, Result, Value};

/// A larger constant is worked out for each row, since nothing would count the memory that keeps it.
const LARGEST_FOLDED_BYTES: usize = 4 << 10;

pub(super) const FAIL_AS_WRITTEN: [&str; 3] = ["$getField", "$setField", "$unsetField"];

impl Expr {
    /// The value of an operator whose arguments have been folded, if it is the same for every row.
    pub(super) fn folded(&self, context: &Context, as_written: bool) -> Result<Option<Value>> {
        let has = |terms: &[Self], truth| {
            !as_written
                && terms
                    .iter()
                    .any(|term| matches!(term, Self::Literal(value) if value.is_truthy() == truth))
        };
        let constant = match self {
            Self::And(terms) if has(terms, false) => return Ok(Some(false.into())),
            Self::Or(terms) if has(terms, true) => return Ok(Some(true.into())),
            Self::Call(function, arguments) => {
                function.name != "$rand" && arguments.iter().flatten().all(Self::is_constant)
            }
            Self::Compare(_, sides) => sides.iter().all(Self::is_constant),
            Self::And(terms) | Self::Or(terms) | Self::IfNull(terms) => {
                terms.iter().all(Self::is_constant)
            }
            _ => false,
        };
        let value = constant.then(|| self.evaluate(&Doc::new(), context)).transpose()?;
        // MongoDB checks a constant regex search but does not fold it, nor what is built on it.
        let searches =
            matches!(self, Self::Call(function, _) if function.name.starts_with("$regex"));
        let is_small =
            |value: &Value| value.memory_up_to(LARGEST_FOLDED_BYTES) < LARGEST_FOLDED_BYTES;
        Ok(value.filter(|value| !searches && is_small(value)))
    }

    fn is_constant(&self) -> bool {
        match self {
            Self::Literal(_) => true,
            Self::Call(function, arguments) => {
                let is_foldable = function.name != "$rand"
                    && !function.name.starts_with("$regex")
                    && !FAIL_AS_WRITTEN.contains(&function.name);
                is_foldable && arguments.iter().flatten().all(Self::is_constant)
            }
            Self::Array(items) => items.iter().all(Self::is_constant),
            Self::Object(fields) => fields.iter().all(|field| field.1.is_constant()),
            _ => false,
        }
    }
}
