//! The spec's JSON Schema, for editors. It is generated from the types, and widened to what the reader takes.

use serde_json::{Value, json};

use super::talos::TalosSpec;
use super::types::{Spec, shorthand_field};

pub fn json_schema() -> Value {
    let mut schema = schemars::schema_for!(Spec).to_value();
    admit_talos(&mut schema);
    widen(&mut schema);
    close("Spec", &mut schema);
    schema["title"] = json!("muster cluster spec");
    schema["patternProperties"] = json!({"^x-": {"description": "Ignored, as a place for YAML anchors."}});
    for (name, definition) in schema["$defs"].as_object_mut().into_iter().flatten() {
        close(name, definition);
    }
    schema
}

/// Adds the fields that only Talos has, and lets `distro` choose between the two sets.
fn admit_talos(schema: &mut Value) {
    let talos = schemars::schema_for!(TalosSpec).to_value();
    let pool = merge(&mut schema["$defs"]["Pool"], &talos["$defs"]["TalosPool"]);
    let [mut with, mut without] = merge(schema, &talos);
    for (rules, pool) in [&mut with, &mut without].into_iter().zip(pool) {
        rules["properties"]["pools"] = json!({"patternProperties": {"": pool}});
    }
    schema["properties"]["distro"]["enum"] = talos["properties"]["distro"]["enum"].clone();
    schema["if"] = json!({"properties": {"distro": {"const": "talos"}}, "required": ["distro"]});
    (schema["then"], schema["else"]) = (with, without);
}

/// Makes `shared` take the fields of both. Returns what then remains to be said of Talos, and of the others.
fn merge(shared: &mut Value, talos: &Value) -> [Value; 2] {
    let fields = |of: &Value| of["properties"].as_object().cloned().unwrap_or_default();
    let rules = |own: &Value, other: &Value| {
        let foreign = fields(other).into_iter().filter(|(name, _)| own["properties"].get(name).is_none());
        let refused: Value = foreign.map(|(name, _)| (name, json!(false))).collect();
        json!({"required": own["required"], "properties": refused})
    };
    let remaining = [rules(talos, shared), rules(shared, talos)];
    for (name, field) in fields(talos) {
        if shared["properties"].get(&name).is_none() {
            shared["properties"][name] = field;
        }
    }
    if let Some(required) = shared["required"].as_array_mut() {
        required.retain(|name| talos["required"].as_array().is_some_and(|all| all.contains(name)));
    }
    remaining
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
