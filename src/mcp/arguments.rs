//! Reads a tool's arguments, forgiving the slips whose meaning is plain.

use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result, excerpt, nearest};

/// The optional arguments for which an empty text means something: Enter for `input`, and for the
/// others, that what an earlier call gave is cleared. For any other it means nothing.
const MEANINGFUL_WHEN_EMPTY: [&str; 7] =
    ["input", "env", "port", "ready_http", "ready_log", "ready_command", "restart"];

/// Gives each argument the type that `schema` has for it, and refuses unknown and missing ones.
pub fn normalise(arguments: JsonObject, schema: &JsonObject) -> Result<JsonObject> {
    let none = JsonObject::new();
    let properties = schema.get("properties").and_then(Value::as_object).unwrap_or(&none);
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    let required: Vec<_> = required.filter_map(Value::as_str).collect();
    let mut normalised = JsonObject::new();
    for (name, value) in arguments {
        let Some(property) = properties.get(&name) else {
            let known: Vec<_> = properties.keys().map(String::as_str).collect();
            let likeliest = nearest(&name, known.iter().copied()).unwrap_or_default();
            let name = excerpt(&name, 40);
            let known = known.join(", ");
            return Err(Error::invalid(format!(
                "unknown argument {name:?}; did you mean {likeliest:?}? Known: {known}"
            )));
        };
        if value != "" || required.contains(&&*name) || MEANINGFUL_WHEN_EMPTY.contains(&&*name) {
            normalised.extend(coerce(&name, value, property)?.map(|value| (name, value)));
        }
    }
    match required.iter().find(|name| !normalised.contains_key(**name)) {
        Some(name) => Err(Error::invalid(format!("the argument {name:?} is missing; give it"))),
        None => Ok(normalised),
    }
}

pub fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T> {
    serde_json::from_value(Value::Object(arguments))
        .map_err(|cause| Error::invalid(excerpt(&cause.to_string(), 300)))
}

/// `None` for a value that stands for no value.
fn coerce(name: &str, value: Value, property: &Value) -> Result<Option<Value>> {
    let kind = property["type"].as_str().unwrap_or_default();
    let coerced = match (kind, value) {
        (_, Value::Null) => return Ok(None),
        // It reads "auto" and the empty text by itself.
        (_, text @ Value::String(_)) if name == "port" => Some(text),
        ("string", Value::String(text)) => Some(variant(name, text, property)?),
        ("string", scalar @ (Value::Number(_) | Value::Bool(_))) => {
            return coerce(name, scalar.to_string().into(), property);
        }
        ("object", Value::String(text)) if text.trim().is_empty() => Some(JsonObject::new().into()),
        (_, Value::String(text)) if text.trim().is_empty() => return Ok(None),
        (_, Value::String(text)) => {
            match serde_json::from_str(&text).or_else(|_| text.to_lowercase().parse()) {
                Ok(Value::String(_)) | Err(_) => None,
                Ok(value) => return coerce(name, value, property),
            }
        }
        ("integer", Value::Number(number)) => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0 && *it >= 0.0);
            whole.map(|whole| (whole as u32).into())
        }
        ("number", value @ Value::Number(_)) | ("boolean", value @ Value::Bool(_)) => Some(value),
        ("object", Value::Object(entries)) => {
            let mut object = JsonObject::new();
            for (key, value) in entries {
                let name = format!("{name}.{}", excerpt(&key, 40));
                object.extend(
                    coerce(&name, value, &property["additionalProperties"])?
                        .map(|value| (key, value)),
                );
            }
            Some(object.into())
        }
        _ => None,
    };
    let expected = match kind {
        "integer" => "a whole number that is not negative",
        "number" => "a number",
        "boolean" => "true or false",
        "object" => "an object of names and strings",
        _ => "a string",
    };
    coerced.map(Some).ok_or_else(|| Error::invalid(format!("{name} must be {expected}")))
}

/// The text itself, or the variant that it spells if the property has a list of them.
fn variant(name: &str, text: String, property: &Value) -> Result<Value> {
    let Some(variants) = property["enum"].as_array() else { return Ok(text.into()) };
    let spelled = text.trim().to_lowercase().replace('-', "_");
    // The first variant is the default, to which an empty value goes back.
    variants.iter().find(|variant| **variant == spelled || text.is_empty()).cloned().ok_or_else(
        || {
            let known: Vec<_> = variants.iter().filter_map(Value::as_str).collect();
            Error::invalid(format!(
                "{name} is {:?}; use one of {}",
                excerpt(&text, 40),
                known.join(", ")
            ))
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_tool_arguments() {
        let schema = serde_json::json!({ "properties": {
            "tail": { "type": "integer" },
            "all": { "type": "boolean" },
            "until": { "type": "string", "enum": ["exit", "on_failure"] },
            "env": { "type": "object", "additionalProperties": { "type": "string" } },
        }});
        let normalise = |arguments| normalise(arguments, schema.as_object().unwrap());
        let seeds =
            [r#"{"tail":"2e1","all":"True","until":"On-Failure"}"#, r#"{"env":"{\"A\":1}"}"#];
        crate::fuzz::fuzz(&seeds, |bytes| {
            let Ok(Ok(once)) = serde_json::from_slice(bytes).map(normalise) else { return };
            assert_eq!(normalise(once.clone()), Ok(once));
        });
    }
}
