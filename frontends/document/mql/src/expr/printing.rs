//! Values as the text that `$toString` gives.

use trefoil_common::calendar::Zone;

use super::convert::Target;
use super::date_text;
use crate::{Result, Value};

/// Documents and arrays are JSON, in which a value that JSON lacks is its own text, quoted.
pub(super) fn text(value: &Value) -> Result<Option<String>> {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let nested = |value: &Value| -> Result<String> {
        if value.is_nullish() {
            return Ok("null".to_owned());
        }
        let shown = Target::named("string").convert(value)?;
        let shown = shown.as_str().unwrap_or_default();
        let is_json = matches!(value, Value::Bool(_) | Value::Doc(_) | Value::Array(_))
            || value.as_f64().is_some_and(f64::is_finite);
        Ok(if is_json { shown.to_owned() } else { quoted(shown) })
    };
    Ok(match value {
        Value::Array(items) => {
            let items = items.iter().map(nested).collect::<Result<Vec<_>>>()?;
            Some(format!("[{}]", items.join(",")))
        }
        Value::Doc(doc) => {
            let fields = doc
                .iter()
                .map(|(name, value)| Ok(format!("{}:{}", quoted(&name), nested(&value)?)));
            Some(format!("{{{}}}", fields.collect::<Result<Vec<_>>>()?.join(",")))
        }
        Value::Timestamp(_) | Value::Regex(_) => Some(value.to_string()),
        Value::Code(source) => Some(source.to_string()),
        Value::MinKey => Some("MinKey".to_owned()),
        Value::MaxKey => Some("MaxKey".to_owned()),
        _ => scalar_text(value),
    })
}

pub(super) fn scalar_text(value: &Value) -> Option<String> {
    Some(match value {
        Value::String(text) | Value::Symbol(text) => text.to_string(),
        Value::Double(number) => general_format(*number, None),
        Value::Int(_) | Value::Long(_) | Value::Decimal(_) | Value::Bool(_) => value.to_string(),
        Value::ObjectId(id) => id.to_hex(),
        Value::Date(millis) => {
            date_text::format(date_text::ISO_FORMAT, *millis, &Zone::UTC).ok()?
        }
        _ => return None,
    })
}

/// C's `%g`, with the given number of significant digits or else as many as are needed.
pub(super) fn general_format(number: f64, digits: Option<usize>) -> String {
    let scientific =
        digits.map_or_else(|| format!("{number:e}"), |digits| format!("{number:.*e}", digits - 1));
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return if digits.is_some() {
            scientific.to_lowercase()
        } else {
            scientific.replace("inf", "Infinity")
        };
    };
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let plain = |text: &str| text.parse::<f64>().unwrap_or(number).to_string();
    if (-4..digits.unwrap_or(16) as i32).contains(&exponent) {
        return plain(&scientific);
    }
    let mantissa = if mantissa.contains('.') {
        mantissa.trim_end_matches('0').trim_end_matches('.')
    } else {
        mantissa
    };
    format!("{mantissa}e{exponent:+03}")
}
