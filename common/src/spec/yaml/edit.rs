//! Changing a document that is not ours, and writing it out with every other value meaning what it did.

use std::fmt::Write;
use std::rc::Rc;

use super::{Entry, Node, Value};

impl Node {
    /// Keys match exactly. A null counts as absent.
    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        let found = keys.iter().try_fold(self, |node, key| match &*node.value {
            Value::Map(entries) => entries.iter().find(|entry| entry.key == *key).map(|entry| &entry.value),
            _ => None,
        });
        found.filter(|node| !node.is_null())
    }

    pub fn text_at(&self, keys: &[&str]) -> Option<&str> {
        match &*self.at(keys)?.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Replaces the value, and makes the maps on the way to it. `None` if something else is in their place.
    pub fn with_text(&self, keys: &[&str], text: &str) -> Option<Self> {
        self.with(keys, self.quoted(text))
    }

    /// Adds to a list what it lacks. `None` if something else is in its place.
    pub fn with_items(&self, keys: &[&str], wanted: &[&str]) -> Option<Self> {
        let mut items = match self.at(keys).map(|node| &*node.value) {
            Some(Value::List(items)) => items.clone(),
            Some(_) => return None,
            None => Vec::new(),
        };
        for text in wanted {
            if !items.iter().any(|item| item.text_at(&[]).is_some_and(|has| has.eq_ignore_ascii_case(text))) {
                items.push(self.quoted(text));
            }
        }
        if wanted.is_empty() { Some(self.clone()) } else { self.with(keys, self.holding(Value::List(items))) }
    }

    /// Without comments, and with aliases written out.
    pub fn to_yaml(&self) -> String {
        let mut text = String::new();
        self.write(&mut text, 0);
        text.trim_start().to_owned() + "\n"
    }

    /// Makes copies along the path, so that an alias elsewhere keeps the old value.
    fn with(&self, keys: &[&str], new: Self) -> Option<Self> {
        let Some((key, rest)) = keys.split_first() else { return Some(new) };
        let mut entries = match &*self.value {
            Value::Map(entries) => entries.clone(),
            _ if self.is_null() => Vec::new(),
            _ => return None,
        };
        match entries.iter_mut().find(|entry| entry.key == *key) {
            Some(entry) => entry.value = entry.value.with(rest, new)?,
            None => {
                let value = self.holding(Value::Map(Vec::new())).with(rest, new)?;
                entries.push(Entry { key: (*key).to_owned(), at: self.at, value });
            }
        }
        Some(self.holding(Value::Map(entries)))
    }

    fn holding(&self, value: Value) -> Self {
        Self { value: Rc::new(value), ..self.clone() }
    }

    fn quoted(&self, text: &str) -> Self {
        self.holding(Value::Scalar { text: text.to_owned(), plain: false })
    }

    /// Continues a line that ends in `key:` or `-`.
    fn write(&self, out: &mut String, indent: usize) {
        let new_line = |out: &mut String| *out += &format!("\n{:indent$}", "");
        match &*self.value {
            // A plain scalar stays plain, so that its reader gives it the type that it would have given.
            Value::Scalar { text, plain: true } if text.is_empty() => {}
            Value::Scalar { text, plain: true } if !text.contains('\n') => *out += &format!(" {text}"),
            Value::Scalar { text, .. } => *out += &format!(" {}", in_quotes(text)),
            Value::List(items) if items.is_empty() => *out += " []",
            Value::Map(entries) if entries.is_empty() => *out += " {}",
            Value::List(items) => {
                for item in items {
                    new_line(out);
                    out.push('-');
                    item.write(out, indent + 2);
                }
            }
            Value::Map(entries) => {
                for (index, entry) in entries.iter().enumerate() {
                    if index == 0 && out.ends_with('-') {
                        out.push(' ')
                    } else {
                        new_line(out)
                    }
                    *out += &format!("{}:", as_key(&entry.key));
                    entry.value.write(out, indent + 2);
                }
            }
        }
    }
}

fn as_key(key: &str) -> String {
    let is_word = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c));
    let is_typed = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(key));
    if is_word && !is_typed { key.to_owned() } else { in_quotes(key) }
}

fn in_quotes(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out += "\\n",
            ' '..='~' => out.push(c),
            _ => _ = write!(out, "\\U{:08x}", u32::from(c)),
        }
    }
    out + "\""
}
