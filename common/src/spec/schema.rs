//! The spec's JSON Schema, for editors. It is generated from the types, and widened to what the reader takes.

use serde_json::{Value, json};

use super::types::{Spec, shorthand_field};

pub fn json_schema() -> Value {
    let mut schema = schemars::schema_for!(Spec).to_value();
    widen(&mut schema);
    close("Spec", &mut schema);
    schema["title"] = json!("muster cluster spec");
    schema["patternProperties"] = json!({"^x-": {"description": "Ignored, as a place for YAML anchors."}});
    for (name, definition) in schema["$defs"].as_object_mut().into_iter().flatten() {
        close(name, definition);
    }
    schema
}

/// A field of text takes `0644`, `1.30` and `true` as they are written.
fn widen(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(widen),
        Value::Object(fields) => {
            fields.values_mut().for_each(widen);
            // An empty list or a null says nothing that a field's absence does not.
            if fields.contains_key("description") {
                fields.remove("default");
            }
            match fields.get_mut("type") {
                Some(kind) if kind == "string" => *kind = json!(["string", "number", "boolean"]),
                Some(Value::Array(kinds)) if kinds.contains(&json!("string")) => {
                    kinds.extend([json!("number"), json!("boolean")])
                }
                _ => {}
            }
        }
        _ => {}
    }
}

/// Refuses unknown fields, as the reader does.
fn close(name: &str, definition: &mut Value) {
    if definition.get("properties").is_none() {
        return;
    }
    definition["additionalProperties"] = json!(false);
    if shorthand_field(name).is_some() {
        definition["type"] = json!(["object", "string"]);
    }
}
