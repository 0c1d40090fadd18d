//! Statements and rows, in the form that both databases share.

use std::borrow::Cow;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cell {
    Number(i64),
    Text(String),
}

impl From<i64> for Cell {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// One statement, with values for its `$1`, `$2` and so on.
pub struct Sql {
    pub text: Cow<'static, str>,
    pub values: Vec<Cell>,
}

/// Nothing from outside may be part of `text`; that is what [`Sql::bind`] is for.
pub fn query(text: impl Into<Cow<'static, str>>) -> Sql {
    Sql { text: text.into(), values: Vec::new() }
}

impl Sql {
    pub fn bind(mut self, value: impl Into<Cell>) -> Self {
        self.values.push(value.into());
        self
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Row(pub Vec<Option<Cell>>);

impl Row {
    pub fn text(&self, column: usize) -> Result<&str> {
        match self.0.get(column) {
            Some(Some(Cell::Text(text))) => Ok(text),
            _ => bail!("a stored record is damaged: column {column} holds no text"),
        }
    }

    pub fn number(&self, column: usize) -> Result<i64> {
        match self.0.get(column) {
            Some(Some(Cell::Number(number))) => Ok(*number),
            _ => bail!("a stored record is damaged: column {column} holds no number"),
        }
    }
}
