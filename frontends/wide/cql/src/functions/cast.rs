//! `CAST(value AS type)`.

use trefoil_wide::value::text;
use trefoil_wide::{Result, Type, invalid};

use super::{Function, number, time};

/// The conversion between two different native types.
pub(crate) fn cast(from: &Type, to: &Type) -> Result<Function> {
    let (source, target) = (from.clone(), to.clone());
    match (from, to) {
        _ if from.is_number() && to.is_number() && *to != Type::Counter => {
            Ok(Function::unary(from, to.clone(), move |value| {
                number::convert(&source, &target, value)
            }))
        }
        _ if to.is_text()
            && from.is_native()
            && !matches!(from, Type::Blob | Type::Duration | Type::Text) =>
        {
            Ok(Function::unary(from, target, move |value| Ok(text::format(&source, value).into())))
        }
        (Type::TimeUuid | Type::Timestamp, Type::Date)
        | (Type::TimeUuid | Type::Date, Type::Timestamp)
        | (Type::Timestamp, Type::BigInt) => Ok(time::conversion(from, target)),
        _ => Err(invalid!("{from} cannot be cast to {to}")),
    }
}
