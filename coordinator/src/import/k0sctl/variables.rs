//! `$VAR` and `${VAR:-default}`, which k0sctl fills in from its environment before it reads any YAML.

use crate::import::Environment;
use crate::import::notes::Notes;
use crate::import::review::holds_secret;

/// Stand for the braces of an unset variable while the YAML is read, since in `[…]` they would be syntax.
const HIDDEN_BRACES: [&str; 2] = ["\u{e000}", "\u{e001}"];

pub struct Expanded {
    pub text: String,
    /// For each of its lines, the file's.
    pub lines: Vec<usize>,
}

pub fn restore_braces(text: String) -> String {
    text.replace(HIDDEN_BRACES[0], "{").replace(HIDDEN_BRACES[1], "}")
}

/// An unset variable stays as it is written. k0sctl would make it empty, which is rarely what was meant.
pub fn expand(file: &str, environment: Environment<'_>, notes: &mut Notes) -> Expanded {
    let mut expanded = Expanded { text: String::new(), lines: Vec::new() };
    for (line, number) in file.split_inclusive('\n').zip(1..) {
        let text = expand_line(line, environment, &mut |written, name, outcome| {
            // In `password: pa$sword` or the hash `$6$salt$sum`, the name is a part of the secret.
            let mut words = line.split(|c: char| c.is_whitespace() || "\"'=".contains(c));
            let stands_alone =
                words.any(|word| word.strip_prefix(written).is_some_and(|rest| !rest.contains('$')));
            let shown = if written.starts_with("${") || (stands_alone && !holds_secret(line)) {
                format!("${name}")
            } else {
                "$…".into()
            };
            let what = match outcome {
                Outcome::Unset if line.trim_start().starts_with('#') => return,
                Outcome::Unset => {
                    "it is not set, and stays as written; set it and import again, unless a script means it"
                }
                Outcome::Default => "it is not set here, so the file's default is taken",
                Outcome::Set => "its value in this environment is taken, as k0sctl does",
            };
            notes.check_line(Some(number), &shown, what);
        });
        expanded.lines.extend(std::iter::repeat_n(number, text.matches('\n').count().max(1)));
        expanded.text += &text;
    }
    expanded
}

enum Outcome {
    Set,
    Default,
    Unset,
}

fn expand_line(
    line: &str,
    environment: Environment<'_>,
    tell: &mut dyn FnMut(&str, &str, Outcome),
) -> String {
    let (mut text, mut rest) = (String::new(), line);
    while let Some(start) = rest.find('$') {
        text += &rest[..start];
        rest = &rest[start..];
        let Some((written, name, operation)) = reference(rest) else {
            text.push('$');
            rest = rest.strip_prefix("$$").unwrap_or(&rest[1..]);
            continue;
        };
        rest = &rest[written.len()..];
        let value = environment(name).filter(|value| !(operation.starts_with(':') && value.is_empty()));
        let operation = operation.strip_prefix(':').unwrap_or(operation);
        let (sign, other) = operation.split_at_checked(1).unwrap_or_default();
        // One `${…}` ends at the first brace, so these cannot nest.
        let (replacement, outcome) = match (value, sign) {
            (Some(_), "+") => (expand_line(other, environment, tell), Outcome::Set),
            (Some(value), _) => (value, Outcome::Set),
            (None, "+") => (String::new(), Outcome::Default),
            (None, "-" | "=") => (expand_line(other, environment, tell), Outcome::Default),
            (None, _) => {
                (written.replace('{', HIDDEN_BRACES[0]).replace('}', HIDDEN_BRACES[1]), Outcome::Unset)
            }
        };
        tell(written, name, outcome);
        text += &replacement;
    }
    text + rest
}

/// The reference that `text` starts with, its name, and what follows the name within braces.
fn reference(text: &str) -> Option<(&str, &str, &str)> {
    let length = |text: &str| text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let (written, name, operation) = match text.strip_prefix("${") {
        Some(inner) => {
            let inner = &inner[..inner.find('}')?];
            let (name, operation) = inner.split_at(length(inner));
            (&text[..inner.len() + 3], name, operation)
        }
        None => {
            let written = &text[..1 + length(&text[1..])];
            (written, &written[1..], "")
        }
    };
    (!["", "_"].contains(&name)).then_some((written, name, operation))
}
