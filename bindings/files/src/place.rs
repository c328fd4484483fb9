//! What import and export share: the formats, and the names of places.

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum FileFormat {
    /// One JSON object a line
    Json,
    /// One JSON array of objects
    JsonArray,
    /// One collection, as mongodump saves it
    Bson,
    /// InfluxDB's text for points
    LineProtocol,
    /// InfluxDB's CSV, with types
    AnnotatedCsv,
    /// A header and rows
    Csv,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct PlaceArguments {
    /// A collection of documents
    #[arg(long, value_name = "DATABASE.NAME")]
    collection: Option<String>,

    /// A bucket of points
    #[arg(long, value_name = "NAME")]
    bucket: Option<String>,

    /// A table of rows
    #[arg(long, value_name = "KEYSPACE.NAME")]
    table: Option<String>,
}

/// What is imported into, or exported.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Collection {
        database: &'a str,
        name: &'a str,
    },
    Bucket(&'a str),
    /// Those that an export of InfluxDB 1 names.
    Buckets,
    Table(&'a str),
}

impl PlaceArguments {
    pub(crate) fn place(&self) -> Result<Place<'_>> {
        Ok(match (&self.bucket, &self.table) {
            (Some(name), _) => Place::Bucket(name),
            (_, Some(name)) => Place::Table(name),
            _ => {
                let parts = self.collection.as_ref().and_then(|name| name.split_once('.'));
                let (database, name) =
                    parts.context("--collection takes DATABASE.NAME, such as test.quakes")?;
                Place::Collection { database, name }
            }
        })
    }
}

impl Place<'_> {
    /// The formats that can hold its data, the usual one first.
    fn formats(self) -> &'static [FileFormat] {
        use FileFormat::*;
        match self {
            Self::Collection { .. } => &[Json, JsonArray, Bson, Csv],
            Self::Bucket(_) => &[LineProtocol, AnnotatedCsv, Csv],
            Self::Buckets => &[LineProtocol],
            Self::Table(_) => &[Csv, Json, JsonArray],
        }
    }

    /// The format that was asked for, if it suits, or else the usual one.
    pub(crate) fn format(self, wanted: Option<FileFormat>) -> Result<FileFormat> {
        let format = wanted.unwrap_or(self.formats()[0]);
        self.formats().contains(&format).then_some(format).ok_or_else(|| {
            let names: Vec<_> = self.formats().iter().map(flag_value).collect();
            anyhow!(
                "{}s are not kept as {}; --format may be {}",
                self.item(),
                flag_value(&format),
                names.join(", ")
            )
        })
    }

    pub(crate) fn item(self) -> &'static str {
        match self {
            Self::Collection { .. } => "document",
            Self::Bucket(_) | Self::Buckets => "point",
            Self::Table(_) => "row",
        }
    }
}

/// A choice as the command line spells it.
pub(crate) fn flag_value(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// Whether a quoted cell of raw CSV is JSON and not text. A string that would pass for that is written as JSON too.
pub(crate) fn is_json_in_quotes(text: &str) -> bool {
    text.starts_with(['{', '[', '"']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// A field's type, as annotated CSV names it.
#[cfg(feature = "series")]
pub(crate) fn annotated_type(ty: trefoil_session::series::model::FieldType) -> &'static str {
    use trefoil_session::series::model::FieldType::*;
    match ty {
        Float => "double",
        Integer => "long",
        Unsigned => "unsignedLong",
        Boolean => "boolean",
        String => "string",
    }
}
