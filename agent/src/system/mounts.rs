//! What is mounted where.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Root, fs};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    /// `major:minor`.
    pub device_number: String,
    pub point: PathBuf,
    pub source: PathBuf,
}

/// In the order they were mounted.
pub fn read(root: &Root) -> Result<Vec<Mount>> {
    let table = fs::read(&root.at("/proc/self/mountinfo"))?.context("/proc is not mounted")?;
    Ok(String::from_utf8_lossy(&table).lines().filter_map(parse).collect())
}

fn parse(line: &str) -> Option<Mount> {
    let (before, after) = line.split_once(" - ")?;
    let (mut before, mut after) = (before.split(' '), after.split(' '));
    Some(Mount {
        device_number: before.nth(2)?.to_owned(),
        point: unescape(before.nth(1)?).into(),
        source: unescape(after.nth(1)?).into(),
    })
}

/// The backslash comes first when escaping, and last when undoing it.
const ESCAPES: [(&str, &str); 4] = [("\\", "\\134"), (" ", "\\040"), ("\t", "\\011"), ("\n", "\\012")];

/// A field as fstab and the kernel's mount table write it.
pub fn escape(text: &str) -> String {
    ESCAPES.iter().fold(text.to_owned(), |text, (plain, escaped)| text.replace(plain, escaped))
}

pub fn unescape(text: &str) -> String {
    ESCAPES.iter().rev().fold(text.to_owned(), |text, (plain, escaped)| text.replace(escaped, plain))
}
