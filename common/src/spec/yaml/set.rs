//! `--set`: values that a program fills into a spec, whose own text stays as it was written.

use std::rc::Rc;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Entry, Node, Value};
use crate::spec::problem::{Path, Problems};
use crate::text::unknown;

const LONGEST_PATH: usize = 16;

/// One field's value, read as if it stood in the file without quotes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    /// Keys with dots between, such as `pools.workers.count`.
    pub path: String,
    pub value: String,
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (path, value) =
            text.split_once('=').ok_or("expected PATH=VALUE, such as pools.workers.count=3")?;
        Ok(Self { path: path.to_owned(), value: value.to_owned() })
    }
}

/// The tree with these values. A problem with one of them is told at the nearest line that the file has.
pub fn with_settings(root: &Node, settings: &[Setting], problems: &Problems<'_>) -> Node {
    let mut root = root.clone();
    for Setting { path, value } in settings {
        let keys: Vec<_> = path.split('.').collect();
        let outcome = if keys.len() > LONGEST_PATH || keys.contains(&"") {
            Err("`--set` takes keys with dots between, such as pools.workers.count".to_owned())
        } else {
            check_pool(&root, &keys).and_then(|()| set(&mut root, &keys, value))
        };
        if let Err(cause) = outcome {
            problems.error(
                &keys.iter().take(LONGEST_PATH).fold(Path::default(), |path, key| path.key(key)),
                cause,
            );
        }
    }
    root
}

fn entries(node: &Node) -> &[Entry] {
    if let Value::Map(entries) = &*node.value { entries } else { &[] }
}

fn position(entries: &[Entry], key: &str) -> Option<usize> {
    let exact = entries.iter().position(|entry| entry.key == key);
    exact.or_else(|| entries.iter().position(|entry| entry.key.eq_ignore_ascii_case(key)))
}

/// A mistyped name must not come to be a pool.
fn check_pool(root: &Node, keys: &[&str]) -> Result<(), String> {
    let [first, name, ..] = keys else { return Ok(()) };
    let pools = position(entries(root), "pools").map_or(&[][..], |at| entries(&entries(root)[at].value));
    if !first.eq_ignore_ascii_case("pools") || position(pools, name).is_some() {
        return Ok(());
    }
    Err(unknown("pool", name, &pools.iter().map(|pool| &*pool.key).collect::<Vec<_>>()))
}

/// Copies each map on the way, since an alias may share it.
fn set(node: &mut Node, keys: &[&str], text: &str) -> Result<(), String> {
    let Some((key, below)) = keys.split_first() else {
        node.value = Rc::new(Value::Scalar { text: text.to_owned(), plain: true });
        return Ok(());
    };
    if !matches!(&*node.value, Value::Map(_)) && !node.is_null() {
        return Err(format!("`--set` cannot set `{key}` in what is not a map"));
    }
    let mut entries = entries(node).to_vec();
    let index = position(&entries, key).unwrap_or_else(|| {
        let value = Node { value: Rc::new(Value::Map(Vec::new())), ..node.clone() };
        entries.push(Entry { key: (*key).to_owned(), at: node.at, value });
        entries.len() - 1
    });
    set(&mut entries[index].value, below, text)?;
    node.value = Rc::new(Value::Map(entries));
    Ok(())
}
