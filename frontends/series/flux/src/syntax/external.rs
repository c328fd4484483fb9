//! The `extern` and `params` members of a query request.
//!
//! `extern` is a Flux syntax tree in JSON. It is printed back into Flux, with every name and string
//! checked or quoted, and parsed in front of the script.

use serde_json::Value as Json;
use trefoil_common::Value as Bound;

use crate::Result;
use crate::error::{bail, invalid, unsupported};

/// Flux statements that define what `external` and `params` declare.
pub(crate) fn preamble(external: &Json, params: &Json, bound: Option<&Bound>) -> Result<String> {
    let mut statements = join(&external["body"], "\n", print)?;
    if !params.is_null() {
        statements += &format!("\noption params = {}", literal(params)?);
    }
    if let Some(params) = bound {
        statements += &format!("\noption params = {}", bound_literal(params)?);
    }
    Ok(statements)
}

fn print(node: &Json) -> Result<String> {
    let value = &node["value"];
    Ok(match node["type"].as_str().unwrap_or("a node without a type") {
        "OptionStatement" => format!("option {}", assignment(&node["assignment"])?),
        "VariableAssignment" => assignment(node)?,
        "Identifier" => word(&node["name"], "_")?,
        "StringLiteral" => quote(value.as_str().unwrap_or_default()),
        "BooleanLiteral" => value.as_bool().unwrap_or_default().to_string(),
        "IntegerLiteral" => word(value, "-")?,
        "UnsignedIntegerLiteral" => format!("uint(v: \"{}\")", word(value, "")?),
        "FloatLiteral" => format!("float(v: \"{}\")", word(value, "+-.")?),
        "DateTimeLiteral" => word(value, "+-.:")?,
        "RegexpLiteral" => format!(
            "/{}/",
            value.as_str().unwrap_or_default().replace("\\/", "/").replace('/', "\\x2f")
        ),
        "DurationLiteral" => join(&node["values"], "", |part| {
            Ok(word(&part["magnitude"], "-")? + &word(&part["unit"], "")?)
        })?,
        "UnaryExpression" => {
            format!("({} {})", word(&node["operator"], "+-")?, print(&node["argument"])?)
        }
        "ParenExpression" => format!("({})", print(&node["expression"])?),
        "ArrayExpression" => format!("[{}]", join(&node["elements"], ", ", print)?),
        "ObjectExpression" => format!("{{{}}}", properties(node)?),
        "CallExpression" => {
            format!("{}({})", print(&node["callee"])?, properties(&node["arguments"][0])?)
        }
        other => return Err(unsupported(format!("{other} in extern"))),
    })
}

fn assignment(node: &Json) -> Result<String> {
    Ok(format!("{} = {}", word(&node["id"]["name"], "_")?, print(&node["init"])?))
}

fn properties(node: &Json) -> Result<String> {
    join(&node["properties"], ", ", |property| {
        let key = property["key"]["name"].as_str().or(property["key"]["value"].as_str());
        let key = key.ok_or_else(|| invalid!("a property in extern has no key"))?;
        Ok(format!("{}: {}", quote(key), print(&property["value"])?))
    })
}

fn literal(value: &Json) -> Result<String> {
    Ok(match value {
        Json::Null => bail!("a parameter cannot be null"),
        Json::String(text) => quote(text),
        Json::Number(number) if !number.is_i64() => format!("float(v: \"{number}\")"),
        Json::Number(_) | Json::Bool(_) => value.to_string(),
        Json::Array(_) => format!("[{}]", join(value, ", ", literal)?),
        Json::Object(members) => {
            let print =
                |(key, value): (&String, _)| Ok(format!("{}: {}", quote(key), literal(value)?));
            format!("{{{}}}", members.iter().map(print).collect::<Result<Vec<_>>>()?.join(", "))
        }
    })
}

fn bound_literal(value: &Bound) -> Result<String> {
    Ok(match value {
        Bound::Float(number) => format!("float(v: \"{number}\")"),
        Bound::Int(i64::MIN) => format!("int(v: \"{}\")", i64::MIN),
        Bound::Time(_) => format!("time(v: {})", quote(&value.to_text())),
        Bound::List(items) => {
            format!("[{}]", items.iter().map(bound_literal).collect::<Result<Vec<_>>>()?.join(", "))
        }
        Bound::Record(members) => {
            let print = |(key, value): &(trefoil_common::Name, Bound)| {
                Ok(format!("{}: {}", quote(key), bound_literal(value)?))
            };
            format!("{{{}}}", members.iter().map(print).collect::<Result<Vec<_>>>()?.join(", "))
        }
        other => literal(&other.to_json())?,
    })
}

fn join(items: &Json, separator: &str, print: fn(&Json) -> Result<String>) -> Result<String> {
    let items = items.as_array().into_iter().flatten();
    Ok(items.map(print).collect::<Result<Vec<_>>>()?.join(separator))
}

/// A string or number made only of letters, digits and `extras`.
fn word(value: &Json, extras: &str) -> Result<String> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if value.is_null() || !text.chars().all(|it| it.is_alphanumeric() || extras.contains(it)) {
        bail!("invalid token {text:?} in extern");
    }
    Ok(text)
}

/// `text` as a string literal.
pub(crate) fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$"))
}
