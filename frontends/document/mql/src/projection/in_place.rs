//! Projecting a borrowed document by laying values over it, so that fields which nothing reads are never decoded.

use super::{Projection, Rule};
use crate::input::{Borrowed, Input};
use crate::value::RawValue;
use crate::{Context, Result, Text};

/// Each rule is a layer, which takes a frame of the stack and a step of each later lookup.
const MOST_RULES: usize = 16;
/// Larger values are better shared than copied, and must be counted against the request's memory.
const MOST_BYTES: usize = 32 << 10;

impl Projection {
    /// Visits its output, for a reader of named fields: their order is not kept.
    pub(crate) fn visit_fields(
        &self,
        input: Input<'_>,
        context: &Context,
        visit: &mut dyn FnMut(Input<'_>) -> Result<()>,
    ) -> Result<()> {
        if let Input::Borrowed(doc) = input
            && let Some(values) = self.encoded_values(doc, context)?
        {
            let empty = Borrowed::empty();
            return lay(
                &self.root.rules,
                &values,
                if self.inclusive { &empty } else { doc },
                visit,
            );
        }
        visit(Input::Doc(&self.apply_in(input, context)?))
    }

    /// The value of each rule, if they are few, small and all about top-level fields.
    fn encoded_values(&self, doc: &Borrowed<'_>, context: &Context) -> Result<Option<Vec<u8>>> {
        if self.root.rules.len() > MOST_RULES || self.positional.is_some() {
            return Ok(None);
        }
        let mut values = Vec::with_capacity(128);
        for (name, rule) in &self.root.rules {
            match rule {
                Rule::Compute(expr) => expr.write(Input::Borrowed(doc), context, &mut values)?,
                Rule::Drop => RawValue::MISSING.write(&mut values),
                Rule::Keep if let Some((value, _)) = doc.locate(std::slice::from_ref(name)) => {
                    value.write(&mut values);
                }
                _ => return Ok(None),
            }
            if values.len() > MOST_BYTES {
                return Ok(None);
            }
        }
        Ok(Some(values))
    }
}

fn lay(
    rules: &[(Text, Rule)],
    mut values: &[u8],
    below: &Borrowed<'_>,
    visit: &mut dyn FnMut(Input<'_>) -> Result<()>,
) -> Result<()> {
    let [(name, _), rest @ ..] = rules else { return visit(Input::Borrowed(below)) };
    let value = RawValue::read(&mut values);
    lay(rest, values, &below.with(std::slice::from_ref(name), value), visit)
}
