//! The schema and the reference page in docs/ are what the types give. `MUSTER_UPDATE_DOCS=1` writes them.

use std::path::Path;

use serde_json::Value;

const INTRODUCTION: &str = "\
<!-- Generated from the spec's types: MUSTER_UPDATE_DOCS=1 cargo test -p muster-common -->
# Spec reference

Every field of [the spec](spec.md). A field in bold is required. For completion in an editor, point it at
[spec.schema.json](spec.schema.json), which `muster schema` also prints.
";

struct Page<'a> {
    schema: &'a Value,
    /// Each type's name with its heading, in the order that they are first used.
    sections: Vec<(&'a str, String)>,
    text: String,
}

impl<'a> Page<'a> {
    fn table(&mut self, heading: &str, prefix: &str, definition: &'a Value, shown: &dyn Fn(&str) -> bool) {
        self.text += &format!("\n## {heading}\n\n| Field | Type | Meaning |\n|---|---|---|\n");
        let is_required =
            |name: &str| definition["required"].as_array().is_some_and(|all| all.contains(&name.into()));
        let mut fields: Vec<_> = definition["properties"].as_object().unwrap().iter().collect();
        fields.sort_by_key(|(name, _)| !is_required(name));
        for (name, field) in fields.into_iter().filter(|(name, _)| shown(name)) {
            let meaning = field["description"].as_str().filter(|text| !text.is_empty());
            let meaning = meaning.unwrap_or_else(|| panic!("{prefix}{name} needs a doc comment"));
            let kind = self.kind(field, &format!("{prefix}{name}"));
            let bold = if is_required(name) { "**" } else { "" };
            let meaning = meaning.replace('\n', " ").replace('|', "\\|");
            self.text += &format!("| {bold}`{name}`{bold} | {kind} | {meaning} |\n");
        }
    }

    fn kind(&mut self, field: &'a Value, path: &str) -> String {
        if let Some(name) = field["$ref"].as_str().and_then(|target| target.strip_prefix("#/$defs/")) {
            return self.link(name, path);
        }
        if let Some(words) = field["enum"].as_array() {
            let words: Vec<_> =
                words.iter().filter_map(Value::as_str).map(|word| format!("`{word}`")).collect();
            return words.join(", ");
        }
        if let Some(choices) = field["anyOf"].as_array() {
            return self.kind(&choices[0], path);
        }
        match field["type"].get(0).unwrap_or(&field["type"]).as_str() {
            Some("array") => format!("list of {}", self.kind(&field["items"], &format!("{path}[]"))),
            Some("object") if field["additionalProperties"].is_object() => {
                format!("map of {}", self.kind(&field["additionalProperties"], &format!("{path}.NAME")))
            }
            Some("object") => "map".to_owned(),
            Some("string") => "text".to_owned(),
            Some("integer") => "number".to_owned(),
            other => other.unwrap_or("any").to_owned(),
        }
    }

    fn link(&mut self, name: &'a str, path: &str) -> String {
        let definition = &self.schema["$defs"][name];
        if definition.get("properties").is_none() {
            return self.kind(definition, path);
        }
        if !self.sections.iter().any(|(known, _)| *known == name) {
            self.sections.push((name, path.to_owned()));
        }
        let (_, heading) = self.sections.iter().find(|(known, _)| *known == name).unwrap();
        let anchor: String = heading.chars().filter(char::is_ascii_alphanumeric).collect();
        format!("[fields](#{})", anchor.to_lowercase())
    }
}

fn reference(schema: &Value) -> String {
    let mut page = Page { schema, sections: Vec::new(), text: INTRODUCTION.to_owned() };
    let is_layered = |name: &str| {
        ["Pool", "NodeEntry"].iter().all(|layer| schema["$defs"][layer]["properties"].get(name).is_some())
    };
    page.table("Cluster", "", schema, &|name| !is_layered(name));
    page.table("On cluster, pool or node", "", schema, &is_layered);
    let mut next = 0;
    while let Some((name, path)) = page.sections.get(next).cloned() {
        let shown = |field: &str| !(["Pool", "NodeEntry"].contains(&name) && is_layered(field));
        page.table(&format!("`{path}`"), &format!("{path}."), &schema["$defs"][name], &shown);
        next += 1;
    }
    page.text
}

#[test]
fn the_schema_and_the_reference_page_are_up_to_date() {
    let schema = muster_common::spec::json_schema();
    for (name, text) in [("spec.schema.json", format!("{schema:#}\n")), ("reference.md", reference(&schema))]
    {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(name);
        if std::env::var_os("MUSTER_UPDATE_DOCS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        let stored = std::fs::read_to_string(path).unwrap_or_default();
        assert!(stored == text, "docs/{name} is out of date; run this test with MUSTER_UPDATE_DOCS=1");
    }
}
