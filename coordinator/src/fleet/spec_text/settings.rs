//! Writes a value of `--set` into a spec's text, and leaves the rest of it as it is.
//!
//! Anchors and merge keys can make the result mean something else, so it is checked before it is shown.

use std::ops::Range;

use granit_parser::{Event, Parser, Span};
use muster_common::spec::Setting;

type Events<'a> = [(Event<'a>, Span)];

pub fn written_in(text: &str, setting: &Setting) -> Option<String> {
    let (mut parser, mut events) = (Parser::new_from_str(text), Vec::new());
    loop {
        match parser.next_event()?.ok()? {
            (Event::StreamEnd { .. }, _) => break,
            (event, span) if event.is_node() || depth_change(&event).is_some() => events.push((event, span)),
            _ => {}
        }
    }
    let keys: Vec<_> = setting.path.split('.').collect();
    let (range, new) = edit(text, &events, &keys, &scalar(&setting.value), true)?;
    Some([text.get(..range.start)?, &new, text.get(range.end..)?].concat())
}

/// What to replace with what, in the value that `events` begin with.
fn edit(
    text: &str,
    events: &Events<'_>,
    keys: &[&str],
    value: &str,
    is_root: bool,
) -> Option<(Range<usize>, String)> {
    let (event, span) = events.first()?;
    let start = span.start.byte_offset()?;
    let Some((key, below)) = keys.split_first() else {
        return (depth_change(event)? == 0).then_some((start..span.end.byte_offset()?, value.to_owned()));
    };
    let Event::MappingStart { .. } = event else { return None };
    let mut rest = &events[1..];
    while let (Event::Scalar { value: found, .. }, _) = rest.first()? {
        if found.eq_ignore_ascii_case(key) {
            return edit(text, &rest[1..], below, value, false);
        }
        rest = after_value(&rest[1..])?;
    }
    let nested = below.iter().rfold(value.to_owned(), |inner, key| format!("{{{}: {inner}}}", scalar(key)));
    let (entry, (first, first_span)) = (format!("{}: {nested}", scalar(key)), events.get(1)?);
    let (at, indent) = (first_span.start.byte_offset()?, " ".repeat(first_span.start.col()));
    Some(if text.get(start..)?.starts_with('{') {
        let comma = if matches!(first, Event::MappingEnd { .. }) { "" } else { ", " };
        (start + 1..start + 1, entry + comma)
    } else if is_root {
        let line_end = if text.ends_with('\n') { "" } else { "\n" };
        (text.len()..text.len(), format!("{line_end}{indent}{entry}\n"))
    } else {
        (at..at, format!("{entry}\n{indent}"))
    })
}

/// `None` for an event that is no part of a value, such as a comment.
fn depth_change(event: &Event<'_>) -> Option<i32> {
    match event {
        Event::MappingStart { .. } | Event::SequenceStart { .. } => Some(1),
        Event::MappingEnd { .. } | Event::SequenceEnd { .. } => Some(-1),
        Event::Scalar { .. } | Event::Alias { .. } => Some(0),
        _ => None,
    }
}

fn after_value<'a, 'b>(events: &'a Events<'b>) -> Option<&'a Events<'b>> {
    let mut depth = 0;
    let last = events.iter().position(|(event, _)| {
        depth += depth_change(event).unwrap_or(0);
        depth == 0
    })?;
    events.get(last + 1..)
}

/// Whatever could be a number or a boolean stays without quotes, as `--set` reads it.
fn scalar(text: &str) -> String {
    let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || "._+-/".contains(c));
    if is_word && !["", "-"].contains(&text) { text.to_owned() } else { serde_json::json!(text).to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_value_changes() {
        for (text, setting, expected) in [
            ("# é\nl: [{a: 1}]\nA: 1 # why\n", "a=2", Some("# é\nl: [{a: 1}]\nA: 2 # why\n")),
            ("a: {b: \"x y\", c: 1}", "a.b=p, q: r", Some("a: {b: \"p, q: r\", c: 1}")),
            ("a: {b: 1}", "a.c.d=2", Some("a: {c: {d: 2}, b: 1}")),
            ("a: {}", "a.b=2", Some("a: {b: 2}")),
            ("a:\n  b: 1\n", "a.c=2", Some("a:\n  c: 2\n  b: 1\n")),
            ("a: 1 # last", "b=2", Some("a: 1 # last\nb: 2\n")),
            ("{\"a\": 1}", "b=2", Some("{b: 2, \"a\": 1}")),
            ("a: &x {b: 1}\nc: *x\n", "c.b=2", None),
        ] {
            assert_eq!(
                written_in(text, &setting.parse().unwrap()).as_deref(),
                expected,
                "{setting} in {text}"
            );
        }
    }
}
