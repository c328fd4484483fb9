//! Extended JSON as people read it, in a table or a CSV file.

use serde_json::{Map, Value};

/// The fields at the ends of a document's paths. An array, or a value in Extended JSON, is one field.
pub fn flattened(record: &Map<String, Value>) -> Vec<(String, &Value)> {
    let mut fields = Vec::new();
    for (name, value) in record {
        match value {
            Value::Object(inner)
                if inner.keys().next().is_some_and(|first| !first.starts_with('$')) =>
            {
                let inner = flattened(inner).into_iter();
                fields.extend(inner.map(|(path, value)| (format!("{name}.{path}"), value)));
            }
            _ => fields.push((name.clone(), value)),
        }
    }
    fields
}

/// A value as people read it: a string without quotes, and a date, id or number without its wrapper.
pub fn plain_text(value: &Value) -> String {
    let wrapped = value.as_object().filter(|it| it.len() == 1).and_then(|it| it.iter().next());
    match (value, wrapped) {
        (Value::String(text), _) => text.clone(),
        (_, Some((name, Value::String(text))))
            if name == "$oid" || name == "$date" || name.starts_with("$number") =>
        {
            text.clone()
        }
        (_, Some((name, Value::Object(_)))) if name == "$date" => {
            // Extended JSON counts milliseconds for a date before 1970.
            let millis = value[name]["$numberLong"].as_str().and_then(|it| it.parse().ok());
            let date = millis.and_then(|it| jiff::Timestamp::from_millisecond(it).ok());
            date.map_or_else(|| value.to_string(), |date| date.to_string())
        }
        _ => value.to_string(),
    }
}
