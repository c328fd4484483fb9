//! Conversions to and from serde types and Extended JSON, by way of the `bson` crate.

use bson::{Bson, Document, RawDocument};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Doc, Value};
use crate::{Error, Result, code, doc, error};

fn unconvertible(error: bson::error::Error) -> Error {
    error!(code::BAD_VALUE, "{error}")
}

impl Doc {
    /// Encodes any serde value that serializes as a map.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        Self::from_bytes(bson::serialize_to_vec(&value).map_err(unconvertible)?.into())
    }

    /// Decodes into any serde type.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        bson::deserialize_from_slice(&self.to_bytes()).map_err(unconvertible)
    }

    /// The `bson` crate's form of this document.
    pub fn to_document(&self) -> Result<Document> {
        RawDocument::from_bytes(&self.to_bytes())
            .and_then(Document::try_from)
            .map_err(unconvertible)
    }
}

impl Value {
    /// Encodes any serde value.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        #[derive(Serialize)]
        struct Wrapper<T> {
            value: T,
        }
        Ok(Doc::encode(&Wrapper { value })?.get("value"))
    }

    /// Converts from the `bson` crate's form.
    pub(crate) fn from_bson(value: Bson) -> Result<Self> {
        let bytes = bson::doc! { "value": value }.to_vec().map_err(unconvertible)?;
        Ok(Doc::from_bytes(bytes.into())?.get("value"))
    }

    /// The `bson` crate's form of this value.
    pub fn to_bson(&self) -> Result<Bson> {
        Ok(match self {
            // Every insert converts its `_id`, which is nearly always one of these.
            Self::Int(number) => Bson::Int32(*number),
            Self::Long(number) => Bson::Int64(*number),
            Self::ObjectId(id) => Bson::ObjectId(*id),
            Self::String(text) => Bson::String(text.to_string()),
            _ => {
                doc! { "value": self.clone() }.to_document()?.remove("value").unwrap_or(Bson::Null)
            }
        })
    }

    /// Reads Extended JSON, canonical or relaxed.
    pub fn from_json(json: serde_json::Value) -> Result<Self> {
        Self::from_bson(Bson::try_from(json).map_err(unconvertible)?)
    }

    /// Writes relaxed Extended JSON.
    pub fn to_json(&self) -> Result<serde_json::Value> {
        Ok(json_of(self.to_bson()?, false))
    }

    /// Writes Extended JSON that is relaxed, except where a reader would get another type or number.
    /// It fails for a document that no JSON is read back as.
    pub fn to_exact_json(&self) -> Result<serde_json::Value> {
        match self {
            Self::Doc(doc) => {
                let members =
                    doc.iter().map(|(name, value)| Ok((name.to_string(), value.to_exact_json()?)));
                let members: Vec<_> = members.collect::<Result<_>>()?;
                let count = members.len();
                let object: serde_json::Map<_, _> = members.into_iter().collect();
                if object.len() < count {
                    return Err(error!(code::BAD_VALUE, "JSON cannot hold a field's name twice"));
                }
                if let Some(name) = object.keys().find(|name| name.starts_with('$'))
                    && !matches!(Bson::try_from(object.clone()), Ok(Bson::Document(_)))
                {
                    return Err(error!(code::BAD_VALUE, "JSON takes the field {name} for a type"));
                }
                Ok(object.into())
            }
            Self::Array(items) => items.iter().map(Self::to_exact_json).collect(),
            _ => Ok(json_of(self.to_bson()?, true)),
        }
    }
}

/// Relaxed Extended JSON. The `bson` crate would write every date after the year 9999 as that year's last.
fn json_of(value: Bson, marks_longs: bool) -> serde_json::Value {
    const YEAR_10000_MILLIS: i64 = 253_402_300_800_000;
    match value {
        Bson::Document(fields) => {
            fields.into_iter().map(|(name, it)| (name, json_of(it, marks_longs))).collect()
        }
        Bson::Array(items) => items.into_iter().map(|item| json_of(item, marks_longs)).collect(),
        Bson::JavaScriptCodeWithScope(it) => {
            serde_json::json!({ "$code": it.code, "$scope": json_of(it.scope.into(), marks_longs) })
        }
        Bson::DateTime(date) if date.timestamp_millis() >= YEAR_10000_MILLIS => {
            value.into_canonical_extjson()
        }
        Bson::Int64(_) if marks_longs => value.into_canonical_extjson(),
        _ => value.into_relaxed_extjson(),
    }
}

/// Inside a catalog record a document is its BSON bytes.
impl Serialize for Doc {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_bytes().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Doc {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_bytes(Deserialize::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
