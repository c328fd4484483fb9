//! The CQL types.
//!
//! Being frozen is a property of the place that holds a value, not of the value: only a column can spread a
//! collection or user type over several cells, and everything nested inside another type is one piece.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::names::quote_name;

/// A CQL type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the variants are CQL's own type names")]
pub enum Type {
    Ascii,
    BigInt,
    Blob,
    Boolean,
    Counter,
    Date,
    Decimal,
    Double,
    Duration,
    Float,
    Inet,
    Int,
    SmallInt,
    Text,
    Time,
    Timestamp,
    TimeUuid,
    TinyInt,
    Uuid,
    VarInt,
    List(Arc<Type>),
    Set(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Tuple(Arc<[Type]>),
    User(Arc<UserType>),
    Vector(Arc<Type>, usize),
}

/// A named record type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserType {
    /// The keyspace that defines it.
    pub keyspace: String,
    /// Its name.
    pub name: String,
    /// Its fields. They are only ever appended or renamed, so a position identifies one.
    pub fields: Vec<Field>,
}

/// One field of a [`UserType`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// Whether it is a collection declared without `frozen`, which confines the whole type to frozen use.
    pub unfrozen: bool,
}

impl UserType {
    /// The position and definition of a field.
    pub fn field(&self, name: &str) -> Option<(usize, &Field)> {
        self.fields.iter().enumerate().find(|(_, field)| field.name == name)
    }
}

static NATIVES: [(&str, Type); 21] = [
    ("ascii", Type::Ascii),
    ("bigint", Type::BigInt),
    ("blob", Type::Blob),
    ("boolean", Type::Boolean),
    ("counter", Type::Counter),
    ("date", Type::Date),
    ("decimal", Type::Decimal),
    ("double", Type::Double),
    ("duration", Type::Duration),
    ("float", Type::Float),
    ("inet", Type::Inet),
    ("int", Type::Int),
    ("smallint", Type::SmallInt),
    ("text", Type::Text),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp),
    ("timeuuid", Type::TimeUuid),
    ("tinyint", Type::TinyInt),
    ("uuid", Type::Uuid),
    ("varchar", Type::Text),
    ("varint", Type::VarInt),
];

impl Type {
    /// The native type with this lower-case name.
    pub fn native(name: &str) -> Option<Type> {
        NATIVES.iter().find(|(known, _)| *known == name).map(|(_, ty)| ty.clone())
    }

    /// A list of `element`.
    pub fn list(element: Type) -> Type {
        Type::List(Arc::new(element))
    }

    /// A set of `element`.
    pub fn set(element: Type) -> Type {
        Type::Set(Arc::new(element))
    }

    /// A map from `key` to `value`.
    pub fn map(key: Type, value: Type) -> Type {
        Type::Map(Arc::new(key), Arc::new(value))
    }

    /// Whether this is a list, set or map.
    pub fn is_collection(&self) -> bool {
        matches!(self, Type::List(_) | Type::Set(_) | Type::Map(..))
    }

    /// Whether `frozen` means anything for this type.
    pub fn can_spread(&self) -> bool {
        self.is_collection() || matches!(self, Type::User(_))
    }

    /// Whether this type has no parts.
    pub fn is_native(&self) -> bool {
        !self.can_spread() && !matches!(self, Type::Tuple(_) | Type::Vector(..))
    }

    /// Whether this is `text` or `ascii`.
    pub fn is_text(&self) -> bool {
        matches!(self, Type::Text | Type::Ascii)
    }

    /// Whether this is a whole-number type.
    pub fn is_integer(&self) -> bool {
        matches!(
            self,
            Type::TinyInt
                | Type::SmallInt
                | Type::Int
                | Type::BigInt
                | Type::Counter
                | Type::VarInt
        )
    }

    /// Whether arithmetic applies.
    pub fn is_number(&self) -> bool {
        self.is_integer() || matches!(self, Type::Float | Type::Double | Type::Decimal)
    }

    /// The size of every value, for types that have one.
    pub fn width(&self) -> Option<usize> {
        match self {
            Type::Boolean | Type::TinyInt => Some(1),
            Type::SmallInt => Some(2),
            Type::Int | Type::Float | Type::Date => Some(4),
            Type::BigInt | Type::Counter | Type::Double | Type::Time | Type::Timestamp => Some(8),
            Type::Uuid | Type::TimeUuid => Some(16),
            _ => None,
        }
    }

    /// The type of the part at `position` in a composite value. A map's parts alternate between key and value.
    pub fn part(&self, position: usize) -> Option<&Type> {
        match self {
            Type::List(element) | Type::Set(element) | Type::Vector(element, _) => Some(element),
            Type::Map(key, value) => Some(if position.is_multiple_of(2) { key } else { value }),
            Type::Tuple(parts) => parts.get(position),
            Type::User(user) => user.fields.get(position).map(|field| &field.ty),
            _ => None,
        }
    }

    /// The types directly inside this one.
    pub fn inner(&self) -> impl Iterator<Item = &Type> {
        let count = match self {
            Type::Map(..) => 2,
            Type::Tuple(parts) => parts.len(),
            Type::User(user) => user.fields.len(),
            _ => 1,
        };
        (0..count).filter_map(|position| self.part(position))
    }

    /// What `CONTAINS` looks for: a list's or set's elements, a map's values.
    pub fn contained(&self) -> Option<&Type> {
        self.is_collection().then(|| self.part(1)).flatten()
    }

    /// Whether `test` holds for this type or any inside it.
    pub fn mentions(&self, test: &impl Fn(&Type) -> bool) -> bool {
        test(self) || self.inner().any(|inner| inner.mentions(test))
    }

    /// Whether a duration is inside. Durations have no order, so such a type cannot be a key.
    pub fn mentions_duration(&self) -> bool {
        self.mentions(&|ty| *ty == Type::Duration)
    }

    /// Whether the named user type is inside.
    pub fn mentions_user_type(&self, name: &str) -> bool {
        self.mentions(&|ty| matches!(ty, Type::User(user) if user.name == name))
    }

    /// This type, with every use of a user type replaced by its new definition.
    pub fn with_user_type(&self, new: &Arc<UserType>) -> Type {
        let replace = |inner: &Type| inner.with_user_type(new);
        match self {
            Type::List(element) => Type::list(replace(element)),
            Type::Set(element) => Type::set(replace(element)),
            Type::Map(key, value) => Type::map(replace(key), replace(value)),
            Type::Vector(element, size) => Type::Vector(Arc::new(replace(element)), *size),
            Type::Tuple(parts) => Type::Tuple(parts.iter().map(replace).collect()),
            Type::User(user) if user.name == new.name => Type::User(new.clone()),
            Type::User(user) => {
                let mut user = UserType::clone(user);
                user.fields.iter_mut().for_each(|field| field.ty = replace(&field.ty));
                Type::User(Arc::new(user))
            }
            native => native.clone(),
        }
    }

    /// The type as a schema declares it, with `frozen<>` unless it is `spread` over cells.
    pub fn declaration(&self, spread: bool) -> String {
        if (self.can_spread() && !spread) || matches!(self, Type::Tuple(_)) {
            format!("frozen<{self}>")
        } else {
            self.to_string()
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inner = || self.inner().map(|ty| ty.declaration(false)).collect::<Vec<_>>().join(", ");
        match self {
            Type::List(_) => write!(out, "list<{}>", inner()),
            Type::Set(_) => write!(out, "set<{}>", inner()),
            Type::Map(..) => write!(out, "map<{}>", inner()),
            Type::Tuple(_) => write!(out, "tuple<{}>", inner()),
            Type::Vector(_, size) => write!(out, "vector<{}, {size}>", inner()),
            Type::User(user) => out.write_str(&quote_name(&user.name)),
            native => out.write_str(
                NATIVES.iter().find(|(_, ty)| ty == native).map_or("", |(name, _)| name),
            ),
        }
    }
}
