//! From a file's bytes to the tree: encodings, anchors and merge keys, within limits.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput, Tag};

use super::{Entry, Node, Position, Value};
use crate::spec::{LARGEST_SOURCES, LARGEST_SPEC, Problem};
use crate::text::printable;

const DEEPEST: usize = 64;
/// Bounds what aliases expand to, in bytes of text with a charge per value.
const HEAVIEST: usize = 16 * LARGEST_SPEC;
const WEIGHT_OF_A_VALUE: usize = 64;
const START: Position = Position { line: 1, column: 1 };

pub fn parse(bytes: &[u8]) -> Result<Node, Problem> {
    if bytes.len() > LARGEST_SPEC {
        let message = format!("the spec is over {} MiB; move large files to `source:`", LARGEST_SPEC >> 20);
        return Err(Problem::in_file(START, message));
    }
    let text = to_text(bytes)?.replace("\r\n", "\n");
    let mut builder = Builder::new(&text, HEAVIEST);
    let mut root: Option<Node> = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => {
                return root.ok_or_else(|| Problem::in_file(START, "the spec is empty"));
            }
            (event, at) => match builder.node(event, at, 0)?.node {
                node if node.is_null() => {}
                _ if root.is_some() => {
                    return Err(Problem::in_file(at, "a second document; a file holds one cluster"));
                }
                node => root = Some(node),
            },
        }
    }
}

/// Every document that is not empty.
pub fn parse_manifests(bytes: &[u8]) -> Result<Vec<Node>, Problem> {
    documents(Builder::new(&joined_text(bytes)?, 16 * LARGEST_SOURCES))
}

/// As other tools read theirs: `!!binary` is its base64 text, and a key may be set twice.
pub fn parse_foreign(text: &str) -> Result<Vec<Node>, Problem> {
    documents(Builder { lenient: true, ..Builder::new(text, HEAVIEST) })
}

pub fn joined_text(bytes: &[u8]) -> Result<String, Problem> {
    // Files that were joined with `cat` have a BOM before each part.
    Ok(to_text(bytes)?.replace("\r\n", "\n").replace("\n\u{feff}", "\n"))
}

fn documents(mut builder: Builder<'_>) -> Result<Vec<Node>, Problem> {
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(documents),
            (event, at) => {
                documents.extend(Some(builder.node(event, at, 0)?.node).filter(|node| !node.is_null()))
            }
        }
    }
}

fn to_text(bytes: &[u8]) -> Result<String, Problem> {
    crate::text::decode(bytes).map_err(|(line, cause)| Problem::in_file(Position { line, column: 1 }, cause))
}

/// A node with its cost once aliases are expanded.
#[derive(Clone)]
struct Built {
    node: Node,
    weight: usize,
    height: usize,
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Built>,
    weight: usize,
    heaviest: usize,
    lenient: bool,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str, heaviest: usize) -> Self {
        Self {
            parser: Parser::new_from_str(text),
            anchors: HashMap::new(),
            weight: 0,
            heaviest,
            lenient: false,
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Position), Problem> {
        let position = |marker: &Marker| Position { line: marker.line(), column: marker.col() + 1 };
        loop {
            match self.parser.next_event() {
                Some(Ok((event, span))) if is_structure(&event) => return Ok((event, position(&span.start))),
                Some(Ok(_)) => {}
                Some(Err(error)) => {
                    let message = format!("not valid YAML: {}", printable(&error.info(), 200));
                    return Err(Problem::in_file(position(error.marker()), message));
                }
                None => return Err(Problem::in_file(START, "the file ends too early")),
            }
        }
    }

    fn node(&mut self, event: Event<'a>, at: Position, depth: usize) -> Result<Built, Problem> {
        let too_deep = || Problem::in_file(at, format!("nested more than {DEEPEST} deep"));
        if depth > DEEPEST {
            return Err(too_deep());
        }
        let binary = self.lenient && event.tag().is_some_and(|tag| tag.original() == "!!binary");
        // Not quoted, since it may be a password.
        if !binary && event.tag().is_some_and(|tag| !is_harmless(tag)) {
            return Err(Problem::in_file(
                at,
                "this tag is not supported; put quotes around text that starts with `!`",
            ));
        }
        let (weight_before, anchor, tagged) = (self.weight, event.anchor_id(), event.tag().is_some());
        self.charge(WEIGHT_OF_A_VALUE, at)?;
        let mut height = 0;
        let value = match event {
            Event::Alias { anchor_id, .. } => {
                let built = self.anchors.get(&anchor_id).cloned();
                let built = built.ok_or_else(|| Problem::in_file(at, "an alias inside its own anchor"))?;
                self.charge(built.weight, at)?;
                return if depth + built.height > DEEPEST { Err(too_deep()) } else { Ok(built) };
            }
            Event::Scalar { style: ScalarStyle::Plain { implicit: true, .. }, .. } => {
                Value::Scalar { text: String::new(), plain: !tagged }
            }
            Event::Scalar { value, style, .. } => {
                self.charge(value.len(), at)?;
                Value::Scalar {
                    text: value.into_owned(),
                    plain: matches!(style, ScalarStyle::Plain { .. }) && !tagged,
                }
            }
            Event::SequenceStart { .. } => Value::List(self.children(depth, &mut height)?),
            Event::MappingStart { .. } => {
                Value::Map(to_entries(&self.children(depth, &mut height)?, self.lenient)?)
            }
            _ => return Err(Problem::in_file(at, "not valid YAML: a value is missing")),
        };
        let built = Built {
            node: Node { at, binary, value: Rc::new(value) },
            weight: self.weight - weight_before,
            height,
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, built.clone());
        }
        Ok(built)
    }

    fn children(&mut self, depth: usize, height: &mut usize) -> Result<Vec<Node>, Problem> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => return Ok(children),
                (event, at) => {
                    let child = self.node(event, at, depth + 1)?;
                    *height = (*height).max(child.height + 1);
                    children.push(child.node);
                }
            }
        }
    }

    fn charge(&mut self, weight: usize, at: Position) -> Result<(), Problem> {
        self.weight += weight;
        if self.weight > self.heaviest {
            return Err(Problem::in_file(
                at,
                format!("the spec expands to more than {} MiB", self.heaviest >> 20),
            ));
        }
        Ok(())
    }
}

/// Leaves out comments and whatever else the parser can report beside the document itself.
fn is_structure(event: &Event<'_>) -> bool {
    event.is_node()
        || matches!(
            event,
            Event::Alias { .. }
                | Event::SequenceEnd { .. }
                | Event::MappingEnd { .. }
                | Event::StreamEnd { .. }
        )
}

fn is_harmless(tag: &Tag) -> bool {
    matches!(tag.core_suffix(), Some("str" | "map" | "seq"))
}

/// Pairs up keys and values, and resolves `<<`: a map's own keys win, then earlier merges.
fn to_entries(children: &[Node], repeats: bool) -> Result<Vec<Entry>, Problem> {
    let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for [key, value] in children.as_chunks::<2>().0 {
        match &*key.value {
            Value::Scalar { text, plain: true } if text == "<<" => {
                let maps =
                    if let Value::List(maps) = &*value.value { maps } else { std::slice::from_ref(value) };
                for map in maps {
                    let Value::Map(more) = &*map.value else {
                        return Err(Problem::in_file(key.at, "`<<` takes a map or a list of maps"));
                    };
                    merged.extend(more);
                }
            }
            Value::Scalar { text, .. } if !seen.insert(text) && !repeats => {
                return Err(Problem::in_file(key.at, format!("`{}` is set twice", printable(text, 64))));
            }
            Value::Scalar { text, .. } => {
                entries.push(Entry { key: text.clone(), at: key.at, value: value.clone() })
            }
            _ => {
                return Err(Problem::in_file(key.at, "a value that starts with `{{` needs quotes around it"));
            }
        }
    }
    entries.extend(merged.into_iter().filter(|entry| seen.insert(&entry.key)).cloned());
    Ok(entries)
}
