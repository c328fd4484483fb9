//! From CQL values to Rust values, through serde.
//!
//! Numbers, text, blobs and composites map to their Rust kin. Every other type is offered as its text, which is what
//! the serde support of uuid, date and decimal crates expects; a timestamp or time also reads as an integer.

use serde::de::value::{Error as SerdeError, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::{Value, as_f64, as_i64, composite, text};
use crate::{Result, Type, invalid};

type Outcome<T> = std::result::Result<T, SerdeError>;

/// Reads the value of the column `name` as a `T`.
pub fn from_value<T: DeserializeOwned>(name: &str, ty: &Type, value: Option<Value>) -> Result<T> {
    T::deserialize(Typed { ty, value, name }).map_err(|cause| invalid!("{cause}"))
}

/// Reads a row as a struct or map (by column name), a tuple (by position) or, if it has one column, a plain value.
pub fn from_row<'a, T: DeserializeOwned>(
    cells: impl Iterator<Item = (&'a str, &'a Type, Option<Value>)>,
) -> Result<T> {
    let cells = cells.map(|(name, ty, value)| Typed { ty, value, name }).collect();
    T::deserialize(Record(cells)).map_err(|cause| invalid!("{cause}"))
}

struct Typed<'a> {
    ty: &'a Type,
    value: Option<Value>,
    /// The column or field, for messages.
    name: &'a str,
}

impl Typed<'_> {
    fn visit<'de, V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        let ty = self.ty;
        let Some(value) = self.value else { return visitor.visit_unit() };
        if ty.is_native() {
            return match ty {
                Type::Blob => visitor.visit_bytes(&value),
                _ if value.is_empty() => visitor.visit_str(""),
                Type::Boolean => visitor.visit_bool(value[0] != 0),
                Type::Float => visitor.visit_f32(as_f64(&value) as f32),
                Type::Double => visitor.visit_f64(as_f64(&value)),
                _ if ty.is_integer() && value.len() <= 8 => visitor.visit_i64(as_i64(&value)),
                _ => visitor.visit_string(text::format(ty, &value)),
            };
        }
        let mut parts = composite::parts(ty, &value).map_err(de::Error::custom)?;
        if matches!(ty, Type::Tuple(_) | Type::User(_)) {
            parts.resize(ty.inner().count(), None);
        }
        let mut parts = parts.into_iter().enumerate().filter_map(|(position, value)| {
            let name =
                if let Type::User(user) = ty { user.fields[position].name.as_str() } else { "" };
            Some(Typed { ty: ty.part(position)?, value, name })
        });
        match ty {
            Type::User(_) => Record(parts.collect()).deserialize_any(visitor),
            Type::Map(..) => {
                MapDeserializer::new(std::iter::from_fn(|| parts.next().zip(parts.next())))
                    .deserialize_any(visitor)
            }
            _ => SeqDeserializer::new(parts).deserialize_any(visitor),
        }
    }
}

/// Defines methods that pass on to one that takes only the visitor.
macro_rules! forward {
    ($target:ident: $($method:ident)*) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> { self.$target(visitor) })*
    };
}

impl<'de> Deserializer<'de> for Typed<'_> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        let name = self.name;
        self.visit(visitor).map_err(|cause| {
            if name.is_empty() { cause } else { de::Error::custom(format!("{name}: {cause}")) }
        })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        if self.value.is_some() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match (self.ty, &self.value) {
            (Type::Timestamp | Type::Time, Some(value)) => visitor.visit_i64(as_i64(value)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match (self.ty, &self.value) {
            (Type::Decimal, Some(value)) => {
                visitor.visit_f64(super::Decimal::decode(value).to_f64())
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match &self.value {
            Some(value) if self.ty.is_native() => {
                visitor.visit_string(text::format(self.ty, value))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    /// An empty collection is stored as null, so null reads as an empty one.
    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Outcome<V::Value> {
        if let (Type::Blob, Some(value)) = (self.ty, &self.value) {
            return SeqDeserializer::new(value.iter().copied()).deserialize_any(visitor);
        }
        if self.ty.is_collection() {
            self.value.get_or_insert_default();
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Outcome<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        match &self.value {
            Some(value) if self.ty.is_text() => {
                visitor.visit_enum(text::format(self.ty, value).into_deserializer())
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        visitor.visit_unit()
    }

    forward!(deserialize_i64: deserialize_u64);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_string: deserialize_str);
    forward!(deserialize_seq: deserialize_map);
    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i128 u8 u16 u32 u128 char bytes byte_buf unit unit_struct tuple tuple_struct struct identifier
    }
}

impl<'de> IntoDeserializer<'de, SerdeError> for Typed<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// A row, or a value of a user type.
struct Record<'a>(Vec<Typed<'a>>);

/// Defines methods that read the only column of a row.
macro_rules! only_column {
    ($($method:ident)*) => {
        $(fn $method<V: Visitor<'de>>(mut self, visitor: V) -> Outcome<V::Value> {
            match self.0.pop() {
                Some(only) if self.0.is_empty() => only.$method(visitor),
                _ => Err(de::Error::custom("a row with several columns reads as a struct, map or tuple")),
            }
        })*
    };
}

impl<'de> Deserializer<'de> for Record<'_> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        MapDeserializer::new(self.0.into_iter().map(|cell| (cell.name, cell)))
            .deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Outcome<V::Value> {
        SeqDeserializer::new(self.0.into_iter()).deserialize_any(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        size: usize,
        visitor: V,
    ) -> Outcome<V::Value> {
        self.deserialize_tuple(size, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Outcome<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    only_column! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_u8 deserialize_u16
        deserialize_u32 deserialize_u64 deserialize_f32 deserialize_f64 deserialize_char deserialize_str
        deserialize_string deserialize_bytes deserialize_byte_buf deserialize_option deserialize_seq
    }
    serde::forward_to_deserialize_any! { i128 u128 unit unit_struct map struct enum identifier ignored_any }
}
