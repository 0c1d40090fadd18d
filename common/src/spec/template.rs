//! `{{ name }}` in text. Values are inserted once and never read as templates themselves.

pub(super) mod cloud;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::sources::check_expansion;
use super::values::is_var_name;
use crate::text::unknown;
use crate::wire::{Facts, Reason};

const NAMES: &[&str] = &[
    "node.name",
    "node.id",
    "node.role",
    "pool.name",
    "cluster.name",
    "cluster.distro",
    "cluster.version",
    "cluster.endpoint",
    "facts.hostname",
    "facts.arch",
    "facts.os",
    "facts.osVersion",
    "facts.cpus",
    "facts.ipv4",
    "facts.ipv6",
];

/// `{{ "{{" }}` stands for two braces.
const ESCAPED_BRACES: &str = "\"{{\"";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(transparent)]
pub struct Template(pub String);

enum Piece<'a> {
    Text(&'a str),
    Name(&'a str),
    Unclosed,
}

impl Template {
    fn pieces(&self) -> Vec<Piece<'_>> {
        let (mut pieces, mut rest) = (Vec::new(), self.0.as_str());
        while let Some((text, opened)) = rest.split_once("{{") {
            pieces.push(Piece::Text(text));
            let Some((name, after)) = opened.split_once("}}") else { return vec![Piece::Unclosed] };
            pieces.push(if name.trim() == ESCAPED_BRACES {
                Piece::Text("{{")
            } else {
                Piece::Name(name.trim())
            });
            rest = after;
        }
        pieces.push(Piece::Text(rest));
        pieces
    }

    pub(super) fn uses(&self, name: &str) -> bool {
        self.pieces().iter().any(|piece| matches!(piece, Piece::Name(used) if *used == name))
    }

    /// Reports unknown names. Text with no names in it can be checked now, and is, by `check_fixed`.
    pub(super) fn check<T>(
        &self,
        path: &Path,
        problems: &Problems<'_>,
        check_fixed: impl Fn(&str) -> Result<T, String>,
    ) {
        for piece in self.pieces() {
            match piece {
                Piece::Unclosed => {
                    problems.error(path, "`{{` is not closed; write {{ \"{{\" }} for two braces")
                }
                Piece::Name(name) if cloud::NAMES.contains(&name) => {}
                Piece::Name(name)
                    if !NAMES.contains(&name) && !name.strip_prefix("vars.").is_some_and(is_var_name) =>
                {
                    problems.error(
                        path,
                        unknown("template name", name, &[NAMES, cloud::NAMES, &["vars.NAME"]].concat()),
                    );
                }
                _ => {}
            }
        }
        if let Ok(Err(cause)) = self.expand(&|_| Err(Reason::default())).as_deref().map(check_fixed) {
            problems.error(path, cause);
        }
    }

    pub(super) fn expand(&self, value_of: &dyn Fn(&str) -> Result<String, Reason>) -> Result<String, Reason> {
        let mut expanded = String::new();
        for piece in self.pieces() {
            match piece {
                Piece::Text(text) => expanded += text,
                Piece::Name(name) => expanded += &value_of(name)?,
                Piece::Unclosed => return Err(Reason::new("a template's `{{` is not closed")),
            }
            check_expansion(expanded.len())?;
        }
        Ok(expanded)
    }
}

/// What the names in templates stand for on one node.
#[derive(Clone, Copy)]
pub(super) struct Values<'a>(pub &'a dyn Fn(&str) -> Result<String, Reason>);

impl Values<'_> {
    pub fn expand(self, template: &Template) -> Result<String, Reason> {
        template.expand(self.0)
    }

    /// Expands, then checks again: a value must not make a field into something that it could not be.
    pub fn field<T>(
        self,
        name: &str,
        template: &Template,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, Reason> {
        parse(&self.expand(template)?).map_err(|cause| {
            Reason::new(format!("{name}: {cause}")).with_fix("correct the variable or the spec, and apply it")
        })
    }
}

/// The value of a name under `facts.`.
pub(super) fn fact(facts: &Facts, name: &str) -> Option<String> {
    match name {
        "facts.hostname" => Some(plain_word(&facts.hostname)),
        "facts.arch" => Some(facts.arch.to_string()),
        "facts.os" => Some(plain_word(&facts.os)),
        "facts.osVersion" => Some(plain_word(&facts.os_version)),
        "facts.cpus" => Some(facts.cpus.to_string()),
        "facts.ipv4" => facts.ipv4.map(|ip| ip.to_string()),
        "facts.ipv6" => facts.ipv6.map(|ip| ip.to_string()),
        _ => cloud::fact(facts.cloud.as_ref()?, name),
    }
}

/// A node's word for itself, with nothing left that could be syntax in a file.
fn plain_word(fact: &str) -> String {
    fact.chars()
        .take(253)
        .map(|c| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' })
        .collect()
}
