//! Named things on both sides of a change, and what may be said of each.

use std::collections::BTreeMap;

use muster_common::text::printable;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Action, Change, redact};

const LONGEST_DETAIL: usize = 400;
const MOST_FIELDS: usize = 8;
const HIDDEN: &str = "(hidden)";

/// Which of a thing's values may be shown.
#[derive(Clone, Copy)]
pub enum Show {
    /// Public by nature, as a label is.
    All,
    /// All but what looks like a secret.
    Harmless,
    /// Only numbers, switches and images: any other text of an object may be a password.
    Shape,
    Nothing,
}

struct Item {
    value: Value,
    show: Show,
}

#[derive(Default)]
pub struct Items(BTreeMap<(&'static str, String), Item>);

impl Items {
    /// What is not set is left out.
    pub fn add(&mut self, kind: &'static str, name: impl ToString, value: impl Serialize, show: Show) {
        let value = json!(value);
        if !value.is_null() {
            self.0.insert((kind, name.to_string()), Item { value, show });
        }
    }

    /// One item for each value inside `value`, named by its path.
    pub fn add_each(&mut self, kind: &'static str, value: impl Serialize, show: Show) {
        leaves(&json!(value)).into_iter().for_each(|(path, leaf)| self.add(kind, path, leaf, show));
    }

    pub fn changes(&self, new: &Self) -> Vec<Change> {
        let mut keys: Vec<_> = self.0.keys().chain(new.0.keys()).collect();
        keys.sort();
        keys.dedup();
        let change = |key: &(&'static str, String)| {
            let (kind, name) = key;
            let (action, detail) = match (self.0.get(key), new.0.get(key)) {
                (Some(old), Some(new)) if old.value != new.value => (Action::Change, compare(name, old, new)),
                (None, Some(new)) if new.value.is_object() => (Action::Add, summary(name, new)),
                (None, Some(new)) => (Action::Add, shown(name, &new.value, new.show).unwrap_or_default()),
                (Some(_), None) => (Action::Remove, String::new()),
                _ => return None,
            };
            Some(Change::new(action, kind, name, &detail))
        };
        keys.into_iter().filter_map(change).collect()
    }
}

impl Change {
    pub(super) fn new(action: Action, kind: &str, name: &str, detail: &str) -> Self {
        let (name, detail) = (printable(name, LONGEST_DETAIL), printable(detail, LONGEST_DETAIL));
        Self { action, kind: kind.to_owned(), name, detail, lines: Vec::new() }
    }

    pub(super) fn note(&mut self, note: &str) {
        self.detail += &format!("{}{note}", if self.detail.is_empty() { "" } else { "; " });
    }
}

/// By dotted path. A list of plain values counts as one.
fn leaves(value: &Value) -> BTreeMap<String, &Value> {
    fn walk<'a>(path: String, value: &'a Value, found: &mut BTreeMap<String, &'a Value>) {
        match value {
            Value::Null => {}
            Value::Object(fields) => {
                let dot = if path.is_empty() { "" } else { "." };
                fields.iter().for_each(|(key, field)| walk(format!("{path}{dot}{key}"), field, found));
            }
            Value::Array(items)
                if items.is_empty() || items.iter().any(|item| item.is_object() || item.is_array()) =>
            {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| walk(format!("{path}[{index}]"), item, found));
            }
            _ => drop(found.insert(path, value)),
        }
    }
    let mut found = BTreeMap::new();
    walk(String::new(), value, &mut found);
    found
}

fn shown(path: &str, value: &Value, show: Show) -> Option<String> {
    match (value, show) {
        (_, Show::Nothing) => None,
        (Value::Array(items), _) => {
            let items: Option<Vec<_>> = items.iter().map(|item| shown(path, item, show)).collect();
            Some(format!("[{}]", items?.join(", ")))
        }
        (Value::String(text), Show::All) => Some(text.clone()),
        (_, Show::All) => Some(value.to_string()),
        (Value::Bool(_), _) if !path.starts_with("values.") => Some(value.to_string()),
        _ if redact::is_secret_path(path) => None,
        (Value::String(text), Show::Harmless) if !text.contains('\n') => Some(redact::line(text)),
        (Value::String(text), Show::Shape) if path.ends_with(".image") => Some(redact::line(text)),
        (Value::String(_), _) => None,
        _ => Some(value.to_string()),
    }
}

fn listed(mut fields: Vec<String>) -> String {
    if fields.len() > MOST_FIELDS {
        let rest = fields.split_off(MOST_FIELDS);
        fields.push(format!("and {} more", rest.len()));
    }
    fields.join(", ")
}

/// The fields of a new thing, but for those that its name gives.
fn summary(name: &str, item: &Item) -> String {
    if matches!(item.show, Show::Shape) {
        return String::new();
    }
    let telling = leaves(&item.value).into_iter().filter(|(_, value)| **value != false && **value != name);
    listed(
        telling
            .filter_map(|(path, value)| Some(format!("{path} {}", shown(&path, value, item.show)?)))
            .collect(),
    )
}

fn compare(name: &str, old: &Item, new: &Item) -> String {
    let (before, after) = (leaves(&old.value), leaves(&new.value));
    let paths = before.keys().chain(after.keys().filter(|path| !before.contains_key(*path)));
    let field = |path: &String| {
        let whole = if path.is_empty() { name } else { path };
        let side =
            |value: Option<&&Value>| value.map_or(Some("unset".to_owned()), |it| shown(whole, it, new.show));
        let values = side(before.get(path)).zip(side(after.get(path))).filter(|(from, to)| from != to);
        let values = values.map_or(HIDDEN.to_owned(), |(from, to)| format!("{from} -> {to}"));
        format!("{path} {values}").trim_start().to_owned()
    };
    listed(paths.filter(|path| before.get(*path) != after.get(*path)).map(field).collect())
}
