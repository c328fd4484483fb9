//! Native values from and to plain text, as they appear in literals, JSON strings and CSV fields.

use std::net::IpAddr;

use num_bigint::BigInt;

use super::{Decimal, Duration, Value, as_f64, as_i64, checked, composite, temporal};
use crate::names::{quote_name, quote_text};
use crate::{Result, Type, excerpt, invalid};

/// The longest number read from text. Converting digits takes quadratic time.
const MAX_DIGITS: usize = 100_000;

/// Reads a value of a native type.
pub fn parse(ty: &Type, text: &str) -> Result<Value> {
    let value = if text.is_empty() { Some(Value::new()) } else { parse_unchecked(ty, text) };
    value.and_then(|value| checked(ty, value).ok()).ok_or_else(|| {
        let hint = match ty {
            Type::Date => " (write 2024-02-29)",
            Type::Timestamp => " (write 2024-02-29 13:30:00+0100)",
            _ => "",
        };
        invalid!("'{}' is not a valid {ty}{hint}", excerpt(text))
    })
}

fn parse_unchecked(ty: &Type, text: &str) -> Option<Value> {
    let integer = || text.parse::<i64>().ok();
    Some(match ty {
        Type::Ascii | Type::Text => super::text(text),
        Type::Blob => {
            hex::decode(text.strip_prefix("0x").or(text.strip_prefix("0X"))?).ok()?.into()
        }
        Type::Boolean => super::boolean(text.to_ascii_lowercase().parse().ok()?),
        Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt | Type::Counter => {
            let number = integer()?;
            Some(super::wrapped(ty, number)).filter(|value| as_i64(value) == number)?
        }
        Type::VarInt => parse_varint(text)?.to_signed_bytes_be().into(),
        Type::Decimal => Decimal::parse(text)?.encode(),
        Type::Float => super::float(text.parse().ok()?),
        Type::Double => super::double(text.parse().ok()?),
        Type::Uuid | Type::TimeUuid => super::uuid(text.parse().ok()?),
        Type::Inet => address(text.parse().ok()?),
        Type::Timestamp => super::bigint(integer().or_else(|| temporal::parse_timestamp(text))?),
        Type::Time => super::bigint(integer().or_else(|| temporal::parse_time(text))?),
        Type::Date => match integer() {
            Some(raw) => super::int(u32::try_from(raw).ok()? as i32),
            None => temporal::date(temporal::parse_date(text)?)?,
        },
        Type::Duration => Duration::parse(text)?.encode(),
        _ => return None,
    })
}

pub(super) fn parse_varint(text: &str) -> Option<BigInt> {
    (text.len() <= MAX_DIGITS && !text.contains('_')).then(|| text.parse().ok()).flatten()
}

/// An `inet`.
pub fn address(address: IpAddr) -> Value {
    match address.to_canonical() {
        IpAddr::V4(short) => Value::copy_from_slice(&short.octets()),
        IpAddr::V6(long) => Value::copy_from_slice(&long.octets()),
    }
}

/// Prints a value of a native type as Cassandra does.
pub fn format(ty: &Type, value: &[u8]) -> String {
    match ty {
        Type::Text | Type::Ascii => owned(value),
        Type::Blob => format!("0x{}", hex::encode(value)),
        _ if value.is_empty() => String::new(),
        Type::Boolean => (value[0] != 0).to_string(),
        Type::VarInt => BigInt::from_signed_bytes_be(value).to_string(),
        _ if ty.is_integer() => as_i64(value).to_string(),
        Type::Decimal => Decimal::decode(value).to_string(),
        Type::Float => java_float(as_f64(value), &format!("{:e}", as_f64(value) as f32)),
        Type::Double => java_float(as_f64(value), &format!("{:e}", as_f64(value))),
        Type::Uuid | Type::TimeUuid => {
            uuid::Uuid::from_slice(value).unwrap_or_default().to_string()
        }
        Type::Inet if value.len() == 4 => {
            value.iter().map(u8::to_string).collect::<Vec<_>>().join(".")
        }
        Type::Inet => value
            .chunks(2)
            .map(|group| format!("{:x}", as_i64(group) as u16))
            .collect::<Vec<_>>()
            .join(":"),
        Type::Timestamp => temporal::format_timestamp(as_i64(value), 'T'),
        Type::Date => temporal::format_date(temporal::days_of(value)),
        Type::Time => temporal::format_time(as_i64(value)),
        Type::Duration => {
            Duration::decode(value).map(|duration| duration.to_string()).unwrap_or_default()
        }
        _ => owned(value),
    }
}

/// Prints a value of any type as CQL would spell it in a statement.
pub fn literal(ty: &Type, value: Option<&Value>) -> Result<String> {
    let Some(value) = value else { return Ok("null".into()) };
    if ty.is_native() {
        let is_quoted =
            ty.is_text() || matches!(ty, Type::Timestamp | Type::Date | Type::Time | Type::Inet);
        let text = format(ty, value);
        return Ok(if is_quoted { quote_text(&text) } else { text });
    }
    let parts = composite::parts(ty, value)?;
    let typed =
        parts.iter().enumerate().filter_map(|(at, part)| Some((ty.part(at)?, part.as_ref())));
    let items: Vec<String> = typed.map(|(ty, part)| literal(ty, part)).collect::<Result<_>>()?;
    let (brackets, items) = match ty {
        Type::Map(..) => ("{}", items.chunks(2).map(|entry| entry.join(": ")).collect()),
        Type::User(user) => {
            let fields = user.fields.iter().zip(items);
            (
                "{}",
                fields
                    .map(|(field, item)| format!("{}: {item}", quote_name(&field.name)))
                    .collect(),
            )
        }
        Type::Set(_) => ("{}", items),
        Type::Tuple(_) => ("()", items),
        _ => ("[]", items),
    };
    Ok([&brackets[..1], &items.join(", "), &brackets[1..]].concat())
}

/// Checking valid text is several times as quick as looking for what to replace in it.
pub(crate) fn owned(bytes: &[u8]) -> String {
    str::from_utf8(bytes)
        .map_or_else(|_| String::from_utf8_lossy(bytes).into_owned(), str::to_owned)
}

/// Java's notation, from Rust's shortest scientific form: always a fraction, and an exponent outside 10^-3..10^7.
fn java_float(number: f64, scientific: &str) -> String {
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.replace("inf", "Infinity");
    };
    let with_fraction =
        |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        with_fraction(&scientific.parse().unwrap_or(number).to_string())
    } else {
        format!("{}E{exponent}", with_fraction(mantissa))
    }
}
