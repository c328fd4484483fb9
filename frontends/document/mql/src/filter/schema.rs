//! `$jsonSchema`: draft 4 of JSON Schema, with BSON's types.
//!
//! A keyword restricts only values of the type it is about: `minimum` passes any string.

use std::collections::HashSet;

use super::Pattern;
use super::evaluate::{all, any};
use super::parse::type_codes;
use crate::code::{FAILED_TO_PARSE, TYPE_MISMATCH};
use crate::tally::NODE_BYTES;
use crate::value::key;
use crate::{Collation, Context, Doc, Result, Text, Value, bail, doc, ensure, error, number};

/// A parsed schema.
#[derive(Clone)]
pub(crate) struct Schema(Vec<Keyword>);

#[derive(Clone)]
struct Keyword {
    name: Text,
    operand: Value,
    rule: Rule,
}

#[derive(Clone)]
enum Rule {
    Types(Vec<u8>),
    OneOfValues(HashSet<Vec<u8>>),
    Bound {
        upper: bool,
        exclusive: bool,
    },
    MultipleOf,
    /// A limit on the length of a string, array or object, named by its type number.
    Length {
        of: u8,
        upper: bool,
        limit: usize,
    },
    Pattern(Pattern),
    Required(Vec<Text>),
    Properties(Vec<(Text, Schema)>),
    PatternProperties(Vec<(Pattern, Schema)>),
    /// Applies to fields that have none of these names and match none of these patterns.
    OtherProperties(Doc, Vec<Pattern>, Schema),
    Dependencies(Vec<(Text, Schema)>),
    ItemsFrom(usize, Schema),
    LeadingItems(Vec<Schema>),
    UniqueItems,
    /// The number of schemas that accept the value must lie in the range.
    Combination(Vec<Schema>, std::ops::RangeInclusive<usize>),
}

impl Schema {
    pub(super) fn parse(spec: &Value, context: &Context) -> Result<Self> {
        let Value::Doc(spec) = spec else {
            bail!(TYPE_MISMATCH, "a $jsonSchema must be an object")
        };
        let both = spec.contains("type") && spec.contains("bsonType");
        ensure!(!both, FAILED_TO_PARSE, "$jsonSchema cannot have both 'type' and 'bsonType'");
        let mut keywords = Vec::new();
        context.count(NODE_BYTES)?;
        for (name, operand) in spec.iter() {
            context.count_field(&name, &operand)?;
            // A list is held a second time, as keys or names.
            context.count(2 * operand.as_array().map_or(0, |_| operand.shallow_memory()))?;
            if let Some(rule) = parse_rule(&name, &operand, spec, context)? {
                keywords.push(Keyword { name, operand, rule });
            }
        }
        Ok(Self(keywords))
    }

    /// A schema, or `true` for anything and `false` for nothing.
    fn parse_or_flag(spec: &Value, context: &Context) -> Result<Self> {
        match spec {
            Value::Bool(true) => Ok(Self(Vec::new())),
            Value::Bool(false) => Self::parse(&doc! { "not": Doc::new() }.into(), context),
            other => Self::parse(other, context),
        }
    }

    pub(super) fn accepts(&self, value: &Value) -> Result<bool> {
        all(&self.0, |keyword| keyword.accepts(value))
    }

    /// Describes each keyword that the value breaks, for a validation error's `errInfo`.
    pub(crate) fn violations(&self, value: &Value) -> Result<Vec<Value>> {
        let mut found = Vec::new();
        for keyword in &self.0 {
            if !keyword.accepts(value)? {
                found.push(keyword.violation(value)?.into());
            }
        }
        Ok(found)
    }
}

fn parse_rule(
    name: &str,
    operand: &Value,
    schema: &Doc,
    context: &Context,
) -> Result<Option<Rule>> {
    let wrong =
        |wanted: &str| error!(TYPE_MISMATCH, "$jsonSchema keyword '{name}' must be {wanted}");
    let object = || operand.as_doc().ok_or_else(|| wrong("an object"));
    let list = || match operand.as_array() {
        Some([]) => bail!(FAILED_TO_PARSE, "$jsonSchema keyword '{name}' cannot be an empty array"),
        items => items.ok_or_else(|| wrong("an array")),
    };
    let schemas = |items: &[Value]| {
        items.iter().map(|item| Schema::parse(item, context)).collect::<Result<Vec<_>>>()
    };
    let length = |of| match operand.as_whole().map(usize::try_from) {
        Some(Ok(limit)) => Ok(Rule::Length { of, upper: name.starts_with("max"), limit }),
        _ => bail!(FAILED_TO_PARSE, "$jsonSchema keyword '{name}' must be a count"),
    };
    Ok(Some(match name {
        "bsonType" => Rule::Types(type_codes(operand)?),
        "type" => Rule::Types(type_codes(
            &operand.as_list().iter().map(json_type).collect::<Result<Value>>()?,
        )?),
        "enum" => Rule::OneOfValues(list()?.iter().map(unordered_key).collect()),
        "minimum" | "maximum" | "multipleOf" if !operand.is_number() => {
            return Err(wrong("a number"));
        }
        "minimum" => {
            Rule::Bound { upper: false, exclusive: schema.get("exclusiveMinimum").is_truthy() }
        }
        "maximum" => {
            Rule::Bound { upper: true, exclusive: schema.get("exclusiveMaximum").is_truthy() }
        }
        "exclusiveMinimum" | "exclusiveMaximum" | "uniqueItems"
            if !matches!(operand, Value::Bool(_)) =>
        {
            return Err(wrong("a boolean"));
        }
        "exclusiveMinimum" | "exclusiveMaximum" => {
            let bound = name["exclusive".len()..].to_lowercase();
            ensure!(
                schema.contains(&bound),
                FAILED_TO_PARSE,
                "$jsonSchema keyword '{name}' needs '{bound}'"
            );
            return Ok(None);
        }
        "multipleOf" if operand.as_f64() > Some(0.0) => Rule::MultipleOf,
        "multipleOf" => bail!(FAILED_TO_PARSE, "$jsonSchema keyword 'multipleOf' must be positive"),
        "minLength" | "maxLength" => length(2)?,
        "minProperties" | "maxProperties" => length(3)?,
        "minItems" | "maxItems" => length(4)?,
        "pattern" => Rule::Pattern(
            Pattern::new(operand.as_str().ok_or_else(|| wrong("a string"))?, "")?.kept(context)?,
        ),
        "required" => {
            let names = list()?.iter().map(|name| name.as_str().map(Text::from));
            Rule::Required(
                names.collect::<Option<_>>().ok_or_else(|| wrong("an array of strings"))?,
            )
        }
        "properties" => Rule::Properties(
            object()?
                .iter()
                .map(|(name, spec)| Ok((name, Schema::parse(&spec, context)?)))
                .collect::<Result<_>>()?,
        ),
        "patternProperties" => Rule::PatternProperties(
            object()?
                .iter()
                .map(|(name, spec)| {
                    Ok((Pattern::new(&name, "")?.kept(context)?, Schema::parse(&spec, context)?))
                })
                .collect::<Result<_>>()?,
        ),
        "additionalProperties" => {
            let sibling = |name| schema.get(name).as_doc().cloned().unwrap_or_default();
            let patterns = sibling("patternProperties")
                .names()
                .map(|name| Pattern::new(name, "")?.kept(context))
                .collect::<Result<_>>()?;
            Rule::OtherProperties(
                sibling("properties"),
                patterns,
                Schema::parse_or_flag(operand, context)?,
            )
        }
        "dependencies" => {
            let dependency = |(name, spec): (Text, Value)| match spec {
                Value::Array(_) => {
                    Ok((name, Schema::parse(&doc! { "required": spec }.into(), context)?))
                }
                _ => Ok((name, Schema::parse(&spec, context)?)),
            };
            Rule::Dependencies(object()?.iter().map(dependency).collect::<Result<_>>()?)
        }
        "items" => match operand {
            Value::Array(items) => Rule::LeadingItems(schemas(items)?),
            _ => Rule::ItemsFrom(0, Schema::parse(operand, context)?),
        },
        "additionalItems" => {
            let start = schema.get("items").as_array().map_or(usize::MAX, <[Value]>::len);
            Rule::ItemsFrom(start, Schema::parse_or_flag(operand, context)?)
        }
        "uniqueItems" if operand.is_truthy() => Rule::UniqueItems,
        "allOf" => Rule::Combination(schemas(list()?)?, list()?.len()..=usize::MAX),
        "anyOf" => Rule::Combination(schemas(list()?)?, 1..=usize::MAX),
        "oneOf" => Rule::Combination(schemas(list()?)?, 1..=1),
        "not" => Rule::Combination(vec![Schema::parse(operand, context)?], 0..=0),
        "title" | "description" if operand.as_str().is_none() => return Err(wrong("a string")),
        "title" | "description" | "uniqueItems" => return Ok(None),
        _ => bail!(FAILED_TO_PARSE, "$jsonSchema keyword '{name}' is unknown or not supported"),
    }))
}

/// BSON's name for one of JSON's types.
fn json_type(name: &Value) -> Result<Value> {
    match name.as_str() {
        Some("boolean") => Ok("bool".into()),
        Some("object" | "array" | "number" | "string" | "null") => Ok(name.clone()),
        Some("integer") => {
            bail!(FAILED_TO_PARSE, "$jsonSchema has no type 'integer'; use bsonType 'int'")
        }
        Some(other) => bail!(crate::code::BAD_VALUE, "unknown JSON type '{other}'"),
        None => bail!(TYPE_MISMATCH, "$jsonSchema keyword 'type' takes strings"),
    }
}

/// A key for JSON's equality, which ignores the order of fields.
fn unordered_key(value: &Value) -> Vec<u8> {
    fn sorted(value: &Value) -> Value {
        match value {
            Value::Doc(doc) => {
                let mut fields: Vec<_> =
                    doc.iter().map(|(name, value)| (name, sorted(&value))).collect();
                fields.sort_by(|left, right| left.0.cmp(&right.0));
                Doc::from_fields(fields).into()
            }
            Value::Array(items) => items.iter().map(sorted).collect(),
            other => other.clone(),
        }
    }
    key::encode(&sorted(value), &Collation::SIMPLE)
}

impl Keyword {
    fn accepts(&self, value: &Value) -> Result<bool> {
        Ok(match (&self.rule, value) {
            (Rule::Types(codes), _) => codes.contains(&value.type_code()),
            (Rule::OneOfValues(keys), _) => keys.contains(&unordered_key(value)),
            (Rule::Bound { upper, exclusive }, _) if value.is_number() => {
                let order = number::compare(value, &self.operand);
                !value.is_nan() && if order.is_eq() { !exclusive } else { order.is_lt() == *upper }
            }
            (Rule::MultipleOf, _) => match (value.as_decimal(), self.operand.as_decimal()) {
                (Some(number), Some(divisor)) => (number % divisor).is_zero(),
                _ => true,
            },
            (Rule::Length { of, upper, limit }, _) if value.type_code() == *of => {
                let length = match value {
                    Value::String(text) => text.chars().count(),
                    Value::Doc(doc) => doc.len(),
                    other => other.as_list().len(),
                };
                if *upper { length <= *limit } else { length >= *limit }
            }
            (Rule::Pattern(pattern), Value::String(text)) => pattern.is_match(text)?,
            (Rule::Required(names), Value::Doc(doc)) => names.iter().all(|name| doc.contains(name)),
            (Rule::Properties(schemas), Value::Doc(doc)) => all(schemas, |(name, schema)| {
                doc.get(name).present().map_or(Ok(true), |value| schema.accepts(&value))
            })?,
            (Rule::PatternProperties(schemas), Value::Doc(doc)) => {
                all(doc.iter(), |(name, value)| {
                    all(schemas, |(pattern, schema)| {
                        Ok(!pattern.is_match(&name)? || schema.accepts(&value)?)
                    })
                })?
            }
            (Rule::OtherProperties(named, patterns, schema), Value::Doc(doc)) => {
                all(doc.iter(), |(name, value)| {
                    Ok(named.contains(&name)
                        || any(patterns, |pattern| pattern.is_match(&name))?
                        || schema.accepts(&value)?)
                })?
            }
            (Rule::Dependencies(schemas), Value::Doc(doc)) => {
                all(schemas, |(name, schema)| Ok(!doc.contains(name) || schema.accepts(value)?))?
            }
            (Rule::ItemsFrom(start, schema), Value::Array(items)) => {
                all(items.iter().skip(*start), |item| schema.accepts(item))?
            }
            (Rule::LeadingItems(schemas), Value::Array(items)) => {
                all(schemas.iter().zip(items.iter()), |(schema, item)| schema.accepts(item))?
            }
            (Rule::UniqueItems, Value::Array(items)) => {
                items.iter().map(unordered_key).collect::<HashSet<_>>().len() == items.len()
            }
            (Rule::Combination(schemas, wanted), _) => {
                let passes = schemas.iter().map(|schema| schema.accepts(value).map(usize::from));
                wanted.contains(&passes.sum::<Result<usize>>()?)
            }
            _ => true,
        })
    }

    fn violation(&self, value: &Value) -> Result<Doc> {
        let report = doc! { "operatorName": self.name.clone() };
        let specified = Doc::from_fields(vec![(self.name.clone(), self.operand.clone())]);
        Ok(match &self.rule {
            Rule::Properties(schemas) => {
                let mut broken = Vec::new();
                for (name, schema) in schemas {
                    let Some(field) = value.get(name).present() else { continue };
                    let details = schema.violations(&field)?;
                    if !details.is_empty() {
                        let description = self.operand.get(name).get("description");
                        broken.push(doc! { "propertyName": name.clone(), "description": description, "details": details }.into());
                    }
                }
                report.with("propertiesNotSatisfied", Value::Array(broken.into()))
            }
            Rule::Required(names) => {
                let missing: Value =
                    names.iter().filter(|name| value.get(name).is_missing()).cloned().collect();
                report.with("specifiedAs", specified).with("missingProperties", missing)
            }
            _ => report.with("specifiedAs", specified).with("consideredValue", value.clone()),
        })
    }
}
