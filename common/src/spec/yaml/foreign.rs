//! Another tool's YAML, read with the spec's own care for encodings, anchors and limits.

use super::parse::{joined_text, parse_foreign};
use super::{Node, Value};
use crate::spec::Problem;

pub struct Tree {
    /// For a map's value, the line of its key.
    pub line: usize,
    pub branch: Branch,
}

pub enum Branch {
    Null,
    Scalar(String, Style),
    List(Vec<Tree>),
    /// A key that is set twice is here twice.
    Map(Vec<(String, Tree)>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Without quotes, so it may be a number or a boolean.
    Plain,
    Text,
    /// `!!binary`, whose text is base64.
    Binary,
}

/// A file's text, with Unix line endings.
pub fn text(bytes: &[u8]) -> Result<String, Problem> {
    joined_text(bytes)
}

/// Every document that is not empty.
pub fn documents(text: &str) -> Result<Vec<Tree>, Problem> {
    let nodes = parse_foreign(text).map_err(|mut problem| {
        problem.point_out_invisible_blank(text.as_bytes());
        problem
    })?;
    Ok(nodes.iter().map(|node| tree(node, node.at.line)).collect())
}

fn tree(node: &Node, line: usize) -> Tree {
    let branch = match &*node.value {
        _ if node.is_null() => Branch::Null,
        Value::Scalar { text, .. } if node.binary => Branch::Scalar(text.clone(), Style::Binary),
        Value::Scalar { text, plain: true } => Branch::Scalar(text.clone(), Style::Plain),
        Value::Scalar { text, .. } => Branch::Scalar(text.clone(), Style::Text),
        Value::List(items) => Branch::List(items.iter().map(|item| tree(item, item.at.line)).collect()),
        Value::Map(entries) => Branch::Map(
            entries.iter().map(|entry| (entry.key.clone(), tree(&entry.value, entry.at.line))).collect(),
        ),
    };
    Tree { line, branch }
}
