//! What is wrong with a spec, and where.

use std::cell::RefCell;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::yaml::{Node, Position};
use crate::text::printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Error,
    /// A valid field that this release cannot carry out, so `apply` refuses it.
    Unsupported,
    /// A source marked `checkAtApply` that cannot be read yet, so `apply` refuses it.
    Missing,
    Warning,
}

/// Never quotes the spec's text beyond names and short values, since a spec can hold secrets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Problem {
    pub severity: Severity,
    pub line: usize,
    pub column: usize,
    /// Such as `pools.control.count`; empty for the file as a whole.
    pub field: String,
    pub message: String,
}

impl Problem {
    pub(super) fn in_file(at: Position, message: impl Into<String>) -> Self {
        let (line, column) = (at.line, at.column);
        Self { severity: Severity::Error, line, column, field: String::new(), message: message.into() }
    }

    /// Text copied from a web page often has blanks that YAML does not take for blanks.
    pub(super) fn point_out_invisible_blank(&mut self, file: &[u8]) {
        // A parser notices one only on the next line.
        let near = file
            .split(|byte| *byte == b'\n')
            .zip(1..)
            .skip(self.line.saturating_sub(2))
            .take(self.line.min(2));
        let odd = |c: char| !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}');
        if let Some((_, line)) = near.filter(|(text, _)| String::from_utf8_lossy(text).contains(odd)).last() {
            self.message +=
                &format!(" (line {line} has a no-break or other special space; type a plain one)");
        }
    }

    /// As compilers print it, so that editors can jump there.
    pub fn describe(&self, file: &str) -> String {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Unsupported => "unsupported",
            Severity::Missing => "missing",
            Severity::Warning => "warning",
        };
        let field = if self.field.is_empty() { String::new() } else { format!("{}: ", self.field) };
        format!("{file}:{}:{}: {severity}: {field}{}", self.line, self.column, self.message)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Segment {
    Key(String),
    Index(usize),
}

/// The way from a spec's root to one of its values.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Path(pub Vec<Segment>);

impl Path {
    pub fn of(key: &str) -> Self {
        Self::default().key(key)
    }

    pub fn key(&self, key: impl ToString) -> Self {
        self.then(Segment::Key(key.to_string()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.then(Segment::Index(index))
    }

    fn then(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(depth, segment)| match segment {
            Segment::Key(key) => write!(f, "{}{}", if depth == 0 { "" } else { "." }, printable(key, 64)),
            Segment::Index(index) => write!(f, "[{index}]"),
        })
    }
}

/// Collects problems, and finds the line of each.
pub(super) struct Problems<'a> {
    root: &'a Node,
    found: RefCell<Vec<Problem>>,
}

impl<'a> Problems<'a> {
    const MOST: usize = 100;

    pub fn new(root: &'a Node) -> Self {
        Self { root, found: RefCell::default() }
    }

    pub fn error(&self, path: &Path, message: impl ToString) {
        self.add(Severity::Error, path, message.to_string());
    }

    pub fn unsupported(&self, path: &Path, what: &str) {
        self.add(Severity::Unsupported, path, format!("{what} does not work in this release"));
    }

    pub fn missing(&self, path: &Path, cause: String) {
        self.add(Severity::Missing, path, cause);
    }

    pub fn warn(&self, path: &Path, message: impl ToString) {
        self.add(Severity::Warning, path, message.to_string());
    }

    fn add(&self, severity: Severity, path: &Path, message: String) {
        let mut found = self.found.borrow_mut();
        // Counted per severity, so that a flood of warnings cannot hide an error.
        if found.iter().filter(|problem| problem.severity == severity).count() < Self::MOST {
            let problem = Problem {
                severity,
                field: path.to_string(),
                ..Problem::in_file(self.root.locate(path), message)
            };
            if !found.contains(&problem) {
                found.push(problem);
            }
        }
    }

    pub fn into_sorted(self) -> Vec<Problem> {
        let mut found = self.found.into_inner();
        found.sort_by_key(|problem| (problem.line, problem.column));
        found
    }
}
