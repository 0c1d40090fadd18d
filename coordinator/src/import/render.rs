//! A draft as YAML in block style, which readers of YAML 1.1 and 1.2 take alike.

use super::draft::{Draft, Shape};

/// With a blank line around each top-level list or map.
pub fn spec(draft: &Draft) -> String {
    let Shape::Map(entries) = &draft.shape else { return document(draft) };
    let (mut text, mut was_block) = (String::new(), false);
    for (key, value) in entries {
        let is_block = value.scalar().is_none();
        if is_block || was_block {
            text.push('\n');
        }
        text += &entry(key, value, 0);
        was_block = is_block;
    }
    text
}

pub fn document(draft: &Draft) -> String {
    lines(draft, 0)
}

/// The first line lacks its indentation, so that it can follow a `- `.
fn lines(draft: &Draft, indent: usize) -> String {
    let rows: Vec<String> = match &draft.shape {
        Shape::Map(entries) => entries.iter().map(|(key, value)| entry(key, value, indent)).collect(),
        Shape::List(items) => items.iter().map(|item| format!("- {}", lines(item, indent + 2))).collect(),
        Shape::Plain(word) if ["[]", "{}"].contains(&&**word) || can_be_plain(word) => {
            vec![format!("{word}\n")]
        }
        Shape::Plain(text) | Shape::Text(text) if can_be_block(text) => vec![block(text, indent)],
        Shape::Plain(text) | Shape::Text(text) => vec![format!("{}\n", inline(text))],
    };
    rows.join(&" ".repeat(indent))
}

fn entry(key: &str, value: &Draft, indent: usize) -> String {
    let gap = if value.scalar().is_some() { " ".to_owned() } else { format!("\n{}", " ".repeat(indent + 2)) };
    format!("{}:{gap}{}", inline(key), lines(value, indent + 2))
}

fn block(text: &str, indent: usize) -> String {
    let row = |line: &str| format!("{}{line}\n", " ".repeat(if line.is_empty() { 0 } else { indent }));
    format!("|{}\n{}", if text.ends_with('\n') { "" } else { "-" }, text.lines().map(row).collect::<String>())
}

fn is_ordinary(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Blanks at either end would need indicators that few people can read.
fn can_be_block(text: &str) -> bool {
    let body = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n')
        && text.chars().all(|c| is_ordinary(c) || "\n\t".contains(c))
        && !body.starts_with(char::is_whitespace)
        && body.rsplit('\n').next().is_some_and(|last| !last.trim().is_empty())
}

fn can_be_plain(text: &str) -> bool {
    let starts_well = match text.strip_prefix('-') {
        Some(rest) => !rest.is_empty() && !rest.starts_with(' ') && !rest.starts_with("--"),
        None => text.starts_with(|c: char| c.is_alphanumeric() || "/._+$(".contains(c)),
    };
    starts_well
        && text.chars().all(|c| is_ordinary(c) && (c == ' ' || !c.is_whitespace()))
        && !text.starts_with("...")
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
}

/// Whether some reader would take it for a boolean, a number, a date or nothing.
fn looks_typed(text: &str) -> bool {
    let word = text.to_ascii_lowercase().replace('_', "");
    let bare = word.trim_start_matches(['+', '-']);
    ["true", "false", "yes", "no", "on", "off", "y", "n", "null", ".inf", ".nan"].contains(&bare)
        || bare.parse::<f64>().is_ok()
        || ["0x", "0o", "0b"].iter().any(|prefix| bare.starts_with(prefix))
        || (bare.starts_with(|c: char| c.is_ascii_digit())
            && bare.matches('.').count() < 2
            && bare.chars().all(|c| c.is_ascii_digit() || ":-+.tz ".contains(c)))
}

fn inline(text: &str) -> String {
    if can_be_plain(text) && !looks_typed(text) {
        return text.to_owned();
    }
    if text.contains(['"', '\\']) && text.chars().all(is_ordinary) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let escaped = |c: char| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
        c if is_ordinary(c) => c.to_string(),
        c => format!("\\u{:04x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    const PIECES: &str = "(0644|1\\.30|no|null|~|<<|---|\\{\\{|\r\n|[-:#'\"\\\\|>&*!%@`,?\\[\\]{} \t\n]|[a0é\u{0}\u{85}\u{a0}\u{2028}\u{feff}]){0,6}";

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_is_read_back_as_that_text(key in PIECES, text in PIECES) {
            let mut draft = Draft::default();
            draft.at("map").set(&key, Draft::text(&text));
            draft.at("list").push(Draft::text(&text));
            draft.set("last", Draft::text(&text));
            let written = spec(&draft);
            let read = muster_common::spec::yaml_as_json(written.as_bytes());
            prop_assert_eq!(read, Some(json!({"map": {key: &text}, "list": [&text], "last": &text})), "{}", written);
        }
    }
}
