//! YAML as a tree that keeps each scalar's text and place.
//!
//! A reader that types scalars first would turn `0640` into 640 and `1.30` into 1.3. Here the field
//! that a scalar goes into decides what it means.

mod decode;
mod edit;
pub mod foreign;
mod kubernetes;
mod parse;
mod set;

use std::rc::Rc;

pub(super) use decode::{decode, parse_bool};
pub(super) use kubernetes::Decimals;
pub(super) use parse::{parse, parse_manifests};
pub use set::Setting;
pub(super) use set::with_settings;

use super::problem::{Path, Segment};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Node {
    at: Position,
    /// Tagged `!!binary`, which only another tool's file may be.
    binary: bool,
    value: Rc<Value>,
}

#[derive(Debug)]
enum Value {
    /// `plain` scalars have no quotes, so they may be numbers, booleans or null.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone)]
struct Entry {
    key: String,
    at: Position,
    value: Node,
}

impl Node {
    /// Where `path` is written, or else the nearest thing that should hold it.
    pub fn locate(&self, path: &Path) -> Position {
        let (mut node, mut at) = (self, self.at);
        for segment in &path.0 {
            let next = match (segment, &*node.value) {
                (Segment::Index(index), Value::List(items)) => items.get(*index).map(|item| (item, item.at)),
                (Segment::Key(key), Value::Map(entries)) => (entries.iter().find(|entry| entry.key == *key))
                    .or_else(|| entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key)))
                    .map(|entry| (&entry.value, entry.at)),
                _ => None,
            };
            let Some(next) = next else { break };
            (node, at) = next;
        }
        at
    }

    pub fn has_key(&self, key: &str) -> bool {
        matches!(&*self.value, Value::Map(entries) if entries.iter().any(|entry| entry.key.eq_ignore_ascii_case(key)))
    }

    fn is_null(&self) -> bool {
        matches!(&*self.value, Value::Scalar { text, plain: true } if ["", "~", "null", "Null", "NULL"].contains(&&**text))
    }
}
