//! Schemas that every client and model accepts: one `type` for each property, and nothing clever.

use rmcp::model::JsonObject;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

/// The arguments of `T`, each with its description.
pub fn input<T: JsonSchema>() -> JsonObject {
    let mut schema = flatten(raw::<T>(), Descriptions::Keep);
    schema.remove("description");
    schema
}

/// Models are shown results rather than their schema, so descriptions would only add bulk.
pub fn output<T: JsonSchema>() -> JsonObject {
    let mut schema = flatten(raw::<T>(), Descriptions::Drop);
    schema["properties"]["notices"] = json!({ "type": "array", "items": { "type": "string" } });
    schema
}

#[derive(Clone, Copy, PartialEq)]
enum Descriptions {
    Keep,
    Drop,
}

fn raw<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn flatten(schema: Value, descriptions: Descriptions) -> JsonObject {
    let Value::Object(schema) = schema else { return JsonObject::new() };
    let inner = |schema| Value::Object(flatten(schema, descriptions));
    let mut flat = JsonObject::new();
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            // Absence says all that null would.
            ("type", Value::Array(types)) => {
                flat.extend(types.into_iter().find(|it| it != "null").map(|it| (keyword, it)))
            }
            ("anyOf", Value::Array(options)) => {
                let option = options.into_iter().find(|option| option["type"] != "null");
                for (keyword, value) in flatten(option.unwrap_or_default(), descriptions) {
                    flat.entry(keyword).or_insert(value);
                }
            }
            // An enum with documented variants.
            ("oneOf", Value::Array(variants)) => {
                flat.insert("type".into(), "string".into());
                flat.insert(
                    "enum".into(),
                    variants.iter().map(|variant| variant["const"].clone()).collect(),
                );
            }
            ("properties", Value::Object(properties)) => {
                flat.insert(
                    keyword,
                    properties.into_iter().map(|(name, it)| (name, inner(it))).collect(),
                );
            }
            ("items" | "additionalProperties", value) => drop(flat.insert(keyword, inner(value))),
            ("description", value) if descriptions == Descriptions::Keep => {
                drop(flat.insert(keyword, value))
            }
            ("type" | "required", value) => drop(flat.insert(keyword, value)),
            _ => {}
        }
    }
    flat
}
