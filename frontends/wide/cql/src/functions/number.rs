//! Converting between the numeric types, with Java's rules: integers wrap, and floats saturate.

use num_bigint::BigInt;
use num_traits::ToPrimitive;
use trefoil_wide::value::{self, Decimal, Rounding, as_f64, as_i64, text};
use trefoil_wide::{Result, Type, Value, invalid};

pub(super) fn is_floating(ty: &Type) -> bool {
    matches!(ty, Type::Float | Type::Double)
}

pub(super) fn to_f64(ty: &Type, value: &[u8]) -> f64 {
    match ty {
        Type::Float | Type::Double => as_f64(value),
        Type::Decimal => Decimal::decode(value).to_f64(),
        Type::VarInt => BigInt::from_signed_bytes_be(value).to_f64().unwrap_or(f64::NAN),
        _ => as_i64(value) as f64,
    }
}

pub(super) fn to_decimal(ty: &Type, value: &[u8]) -> Result<Decimal> {
    match ty {
        Type::Decimal => Ok(Decimal::decode(value)),
        Type::Float | Type::Double => {
            let digits = text::format(ty, value);
            Decimal::parse(&digits).ok_or_else(|| invalid!("{digits} cannot be a decimal"))
        }
        _ => Ok(BigInt::from_signed_bytes_be(value).into()),
    }
}

pub(super) fn from_f64(ty: &Type, number: f64) -> Result<Value> {
    Ok(match ty {
        Type::Float => value::float(number as f32),
        Type::Double => value::double(number),
        Type::BigInt | Type::Counter => value::bigint(number as i64),
        Type::Decimal | Type::VarInt => {
            from_decimal(ty, &to_decimal(&Type::Double, &number.to_be_bytes())?)?
        }
        _ => value::wrapped(ty, (number as i32).into()),
    })
}

pub(super) fn from_decimal(ty: &Type, number: &Decimal) -> Result<Value> {
    let whole = || number.whole(Rounding::Down).map(|whole| whole.to_signed_bytes_be());
    Ok(match ty {
        Type::Decimal => number.encode(),
        Type::Float | Type::Double => from_f64(ty, number.to_f64())?,
        Type::VarInt => whole()?.into(),
        _ => value::wrapped(ty, as_i64(&whole()?)),
    })
}

pub(super) fn convert(from: &Type, to: &Type, value: &[u8]) -> Result<Value> {
    if is_floating(from) && *to == Type::VarInt {
        from_decimal(to, &BigInt::from(as_f64(value) as i64).into())
    } else if is_floating(to) || (is_floating(from) && *to != Type::Decimal) {
        from_f64(to, to_f64(from, value))
    } else if from.is_integer() && to.width().is_some() {
        Ok(value::wrapped(to, as_i64(value)))
    } else {
        from_decimal(to, &to_decimal(from, value)?)
    }
}
