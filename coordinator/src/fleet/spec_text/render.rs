//! A stored spec as text, for when the one that was written is gone or outdated.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const NOTE: &str = "# Written out from the spec in force, so the comments of the original are missing.\n";
const HEAD: [&str; 7] = ["apiVersion", "kind", "name", "distro", "version", "endpoint", "pools"];
/// Passed on to other programs, so nothing in them is a default of ours.
const FOREIGN: [&str; 2] = ["config", "values"];

pub fn yaml<T: Serialize + DeserializeOwned + PartialEq>(spec: &T) -> Result<String> {
    let lean = without_defaults(spec)?;
    let mut fields: Vec<_> = lean.as_object().into_iter().flatten().collect();
    fields.sort_by_key(|(key, _)| HEAD.iter().position(|first| first == key).unwrap_or(HEAD.len()));
    let mut text = NOTE.to_owned();
    for (key, value) in fields {
        text += &serde_saphyr::to_string(&json!({ key: value }))?;
    }
    Ok(text)
}

pub fn json<T: Serialize + DeserializeOwned + PartialEq>(spec: &T) -> Result<String> {
    Ok(serde_json::to_string_pretty(&without_defaults(spec)?)? + "\n")
}

/// Leaves out each empty field whose absence means the same, which only trying can tell.
fn without_defaults<T: Serialize + DeserializeOwned + PartialEq>(spec: &T) -> Result<Value> {
    let mut lean = serde_json::to_value(spec)?;
    // A map can be left empty by the round before.
    loop {
        let (mut keys, mut shrank) = (BTreeSet::new(), false);
        retain(&mut lean, &mut |key, value| {
            keys.extend(is_empty(value).then(|| key.to_owned()));
            true
        });
        for candidate in keys {
            let mut trial = lean.clone();
            retain(&mut trial, &mut |key, value| key != candidate || !is_empty(value));
            if T::deserialize(&trial).is_ok_and(|read| read == *spec) {
                (lean, shrank) = (trial, true);
            }
        }
        if !shrank {
            return Ok(lean);
        }
    }
}

fn is_empty(value: &Value) -> bool {
    matches!(value, Value::Null | Value::Bool(false))
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|map| map.is_empty())
}

fn retain(value: &mut Value, keep: &mut dyn FnMut(&str, &Value) -> bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| retain(item, keep)),
        Value::Object(map) => map.retain(|key, value| {
            let kept = keep(key, value);
            if !FOREIGN.contains(&key.as_str()) {
                retain(value, keep);
            }
            kept
        }),
        _ => {}
    }
}
