//! Schemas that every client and model accepts: one `type` for each property, and nothing clever.

use rmcp::model::JsonObject;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

/// The arguments of `T`, each with its description.
pub fn input<T: JsonSchema>() -> JsonObject {
    let mut schema = flat::<T>(&mut SchemaGenerator::default(), Descriptions::Keep);
    schema.remove("description");
    schema
}

/// Models are shown results rather than their schema, so descriptions would only add bulk.
///
/// Most answers hold a task, whose schema a shared `generator` makes only once.
pub fn output<T: JsonSchema>(generator: &mut SchemaGenerator) -> JsonObject {
    let mut schema = flat::<T>(generator, Descriptions::Drop);
    schema["properties"]["notices"] = json!({ "type": "array", "items": { "type": "string" } });
    schema
}

#[derive(Clone, Copy, PartialEq)]
enum Descriptions {
    Keep,
    Drop,
}

fn flat<T: JsonSchema>(generator: &mut SchemaGenerator, descriptions: Descriptions) -> JsonObject {
    let schema = T::json_schema(generator);
    flatten(schema.as_value(), generator.definitions(), descriptions)
}

fn flatten(schema: &Value, definitions: &JsonObject, descriptions: Descriptions) -> JsonObject {
    let inner = |schema| flatten(schema, definitions, descriptions);
    let keywords = || schema.as_object().into_iter().flatten();
    // A schema has few keywords, so going through them is quicker than hashing.
    let value_of = |wanted: &str| keywords().find(|(it, _)| *it == wanted).map(|(_, value)| value);
    let referred =
        value_of("$ref").and_then(|it| definitions.get(it.as_str()?.rsplit('/').next()?));
    // An optional value is shown as its plain type, since a caller can leave it out instead of
    // sending null.
    let option = || value_of("anyOf")?.as_array()?.iter().find(|option| option["type"] != "null");
    // The schema's own keywords go over those of the one that it stands for.
    let mut flat = referred.or_else(option).map(inner).unwrap_or_default();
    for (keyword, value) in keywords() {
        let kept = match (keyword.as_str(), value) {
            ("type", Value::Array(types)) => types.iter().find(|it| *it != "null").cloned(),
            // An enum with documented variants.
            ("oneOf", Value::Array(variants)) => {
                let names = variants.iter().map(|variant| variant["const"].clone()).collect();
                flat.extend([("type".into(), "string".into()), ("enum".into(), names)]);
                None
            }
            ("properties", Value::Object(properties)) => {
                Some(properties.iter().map(|(name, it)| (name.clone(), inner(it))).collect())
            }
            ("items" | "additionalProperties", _) => Some(inner(value).into()),
            ("description", _) if descriptions == Descriptions::Keep => Some(value.clone()),
            ("type" | "required", _) => Some(value.clone()),
            _ => None,
        };
        flat.extend(kept.map(|value| (keyword.clone(), value)));
    }
    flat
}
