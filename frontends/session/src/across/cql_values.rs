//! CQL's values and errors, from and to those that pass between the models.

use trefoil_common::{Error, Kind, Name, Row, Rows, Value as Neutral};
use trefoil_cql::{Outcome, Values};
use trefoil_wide::value::temporal::MILLIS_PER_DAY;
use trefoil_wide::value::{self, as_f64, as_i64, composite, temporal, text};
use trefoil_wide::{self as wide, Type, Value, invalid};

pub(super) fn failure(error: wide::Error) -> Error {
    let kind = match error {
        wide::Error::Engine(cause) => return cause.into(),
        wide::Error::Syntax(_) => Kind::Syntax,
        wide::Error::NotFound(_) => Kind::NotFound,
        wide::Error::AlreadyExists { .. } => Kind::AlreadyExists,
        wide::Error::Unauthorized(_) => Kind::Forbidden,
        wide::Error::Unsupported(_) => Kind::Unsupported,
        _ => Kind::Invalid,
    };
    kind.because(error)
}

/// The rows that a statement gave, if any.
pub fn rows(outcome: Outcome) -> Rows {
    let Outcome::Rows(rows) = outcome else { return Box::new(std::iter::empty()) };
    let columns: Vec<(Name, Type)> =
        rows.columns().iter().map(|it| (it.name.as_str().into(), it.ty.clone())).collect();
    let row = move |values: Values| -> wide::Result<Row> {
        let cells = columns.iter().zip(&values);
        cells.map(|((name, ty), value)| Ok((name.clone(), decode(ty, value.as_ref())?))).collect()
    };
    Box::new(rows.map(move |values| values.and_then(&row).map_err(failure)))
}

/// What [`decode`] makes of the values of `ty`.
pub(super) fn neutral_type(ty: &Type) -> trefoil_common::Type {
    use trefoil_common::Type::*;
    match ty {
        Type::Boolean => Bool,
        Type::Decimal => Decimal,
        Type::VarInt => BigInteger,
        _ if ty.is_integer() || *ty == Type::Time => Int,
        Type::Float | Type::Double => Float,
        Type::Timestamp | Type::Date => Time,
        _ => Other,
    }
}

/// A value of `ty` for another model.
pub fn decode(ty: &Type, value: Option<&Value>) -> wide::Result<Neutral> {
    let Some(value) = value else { return Ok(Neutral::Null) };
    let printed = || text::format(ty, value).into();
    let parts = || -> wide::Result<Vec<Neutral>> {
        let mut parts = composite::parts(ty, value)?;
        if matches!(ty, Type::Tuple(_) | Type::User(_)) {
            parts.resize(ty.inner().count(), None);
        }
        let typed = parts.iter().enumerate().filter_map(|(at, it)| Some((ty.part(at)?, it)));
        typed.map(|(ty, part)| decode(ty, part.as_ref())).collect()
    };
    Ok(match ty {
        Type::Text | Type::Ascii => Neutral::Text(printed()),
        Type::Blob => Neutral::Bytes(value[..].into()),
        _ if value.is_empty() => Neutral::Null,
        Type::Boolean => Neutral::Bool(as_i64(value) != 0),
        Type::Decimal => Neutral::Decimal(printed()),
        Type::VarInt if value.len() > size_of::<i64>() => Neutral::Decimal(printed()),
        _ if ty.is_integer() || *ty == Type::Time => Neutral::Int(as_i64(value)),
        Type::Float | Type::Double => Neutral::Float(as_f64(value)),
        Type::Timestamp => Neutral::at_millis(as_i64(value)),
        Type::Date => Neutral::at_millis(temporal::days_of(value) * MILLIS_PER_DAY),
        Type::Uuid | Type::TimeUuid => value[..].try_into().map_or(Neutral::Null, Neutral::Uuid),
        _ if ty.is_native() => Neutral::Text(printed()),
        Type::Map(key, _) if key.is_text() => Neutral::Record(
            parts()?
                .as_chunks()
                .0
                .iter()
                .map(|[key, value]| (key.to_text(), value.clone()))
                .collect(),
        ),
        Type::Map(..) => {
            Neutral::List(parts()?.chunks(2).map(|pair| Neutral::List(pair.to_vec())).collect())
        }
        Type::User(user) => Neutral::Record(
            user.fields.iter().map(|field| field.name.as_str().into()).zip(parts()?).collect(),
        ),
        _ => Neutral::List(parts()?),
    })
}

/// `given` as a value of `ty`. A text is read as the type's literal, and a number must fit.
pub fn encode(ty: &Type, given: &Neutral) -> wide::Result<Option<Value>> {
    let mismatch = || invalid!("{} cannot be a {ty}", given.type_name());
    let millis = || given.millis().ok_or_else(mismatch);
    let part = |position: usize, part: &Neutral| {
        encode(ty.part(position).ok_or_else(|| invalid!("too many items for a {ty}"))?, part)
    };
    let parts: wide::Result<Vec<Option<Value>>> = match (given, ty) {
        (Neutral::List(pairs), Type::Map(..)) => pairs
            .iter()
            .flat_map(|pair| match pair {
                Neutral::List(pair) if pair.len() == 2 => [part(0, &pair[0]), part(1, &pair[1])],
                _ => [Err(invalid!("a {ty} takes an object or [key, value] pairs")), Ok(None)],
            })
            .collect(),
        (Neutral::Record(members), Type::Map(..)) => members
            .iter()
            .flat_map(|(key, value)| [part(0, &Neutral::Text(key.clone())), part(1, value)])
            .collect(),
        (Neutral::Record(members), Type::User(user)) => {
            let mut parts = vec![None; user.fields.len()];
            for (name, value) in members {
                let field =
                    user.field(name).ok_or_else(|| invalid!("type {ty} has no field {name}"));
                let (position, _) = field?;
                parts[position] = part(position, value)?;
            }
            Ok(parts)
        }
        (Neutral::List(items), _) if !ty.is_native() => {
            items.iter().enumerate().map(|(position, item)| part(position, item)).collect()
        }
        (Neutral::Null, _) => return Ok(None),
        _ => {
            return Ok(Some(match (given, ty) {
                (Neutral::Bool(flag), Type::Boolean) => value::boolean(*flag),
                (Neutral::Float(number), Type::Double) => value::double(*number),
                (Neutral::Float(number), _) if ty.is_number() => {
                    text::parse(ty, &number.to_string())?
                }
                (Neutral::Int(_), Type::Timestamp | Type::Time)
                | (Neutral::ObjectId(_), Type::Text | Type::Ascii)
                | (Neutral::Uuid(_), Type::Uuid | Type::TimeUuid) => {
                    text::parse(ty, &given.to_text())?
                }
                (Neutral::Int(_) | Neutral::Decimal(_), _) if ty.is_number() => {
                    text::parse(ty, &given.to_text())?
                }
                (Neutral::Text(text), _) if ty.is_text() || ty.is_native() && !text.is_empty() => {
                    text::parse(ty, text)?
                }
                (Neutral::Time(_), Type::Timestamp) => value::bigint(millis()?),
                (Neutral::Time(_), Type::Date) => {
                    temporal::date(millis()?.div_euclid(MILLIS_PER_DAY)).ok_or_else(mismatch)?
                }
                (Neutral::Bytes(bytes), Type::Blob) => Value::copy_from_slice(bytes),
                _ => return Err(mismatch()),
            }));
        }
    };
    composite::assemble(ty, parts?).map(Some)
}
