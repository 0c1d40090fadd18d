//! Fills serde types from the tree, and reports each problem at its path.

use std::fmt::Display;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::{Node, Value};
use crate::spec::problem::{Path, Problems};
use crate::spec::types::shorthand_field;
use crate::text::{nearest, unknown};

pub fn decode<T: DeserializeOwned>(root: &Node, problems: &Problems<'_>) -> Option<T> {
    T::deserialize(Decoder { node: root, path: Path::default(), problems })
        .inspect_err(|error| problems.error(&error.path.clone().unwrap_or_default(), &error.message))
        .ok()
}

/// YAML 1.1's booleans too, since k3s and k0s read those.
pub fn parse_bool(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn holds_secret(fields: &[&str]) -> bool {
    fields.iter().any(|field| ["content", "passwordHash", "password", "https"].contains(field))
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Error {
    path: Option<Path>,
    message: String,
}

impl Error {
    /// Keeps the innermost path, which is the first one known.
    fn at(mut self, path: &Path) -> Self {
        self.path.get_or_insert_with(|| path.clone());
        self
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self { path: None, message: message.to_string() }
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format!("`{field}` is missing"))
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::custom(format!("`{field}` is set twice"))
    }
}

#[derive(Clone)]
struct Decoder<'a> {
    node: &'a Node,
    path: Path,
    problems: &'a Problems<'a>,
}

impl<'a> Decoder<'a> {
    fn child(&self, node: &'a Node, path: Path) -> Self {
        Self { node, path, problems: self.problems }
    }

    fn fill<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.clone()).map_err(|error| error.at(&self.path))
    }

    /// Names the kind of what was found and never its text, which may be secret.
    fn expected(&self, what: &str) -> Error {
        let found = match &*self.node.value {
            _ if self.node.is_null() => "nothing",
            Value::Scalar { .. } => "other text",
            Value::List(_) => "a list",
            Value::Map(_) if what == "text" => "a map; put quotes around text that holds `: `",
            Value::Map(_) => "a map",
        };
        de::Error::custom(format!("expected {what}, found {found}"))
    }

    fn scalar<T>(&self, what: &str, parse: impl Fn(&'a str) -> Option<T>) -> Result<T, Error> {
        match &*self.node.value {
            Value::Scalar { text, .. } if !self.node.is_null() => parse(text),
            _ => None,
        }
        .ok_or_else(|| self.expected(what))
    }

    fn entries(&self) -> Result<Vec<(&'a str, Self)>, Error> {
        match &*self.node.value {
            Value::Map(entries) => Ok(entries
                .iter()
                .map(|entry| (&*entry.key, self.child(&entry.value, self.path.key(&entry.key))))
                .collect()),
            _ if self.node.is_null() => Ok(Vec::new()),
            _ => Err(self.expected("a map of `key: value`")),
        }
    }
}

impl<'de> de::Deserializer<'de> for Decoder<'_> {
    type Error = Error;

    /// For a distro's own settings. A scalar is a number only if it would be written back the same.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &*self.node.value {
            _ if self.node.is_null() => visitor.visit_unit(),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
            Value::Scalar { text, plain: false } => visitor.visit_str(text),
            Value::Scalar { text, plain: true } => {
                if let Ok(flag) = text.to_ascii_lowercase().parse() {
                    visitor.visit_bool(flag)
                } else if let Some(whole) = text.parse::<i64>().ok().filter(|n| n.to_string() == *text) {
                    visitor.visit_i64(whole)
                } else if let Some(real) =
                    text.parse::<f64>().ok().filter(|n| text.contains('.') && n.to_string() == *text)
                {
                    visitor.visit_f64(real)
                } else {
                    visitor.visit_str(text)
                }
            }
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.scalar("true or false", parse_bool)?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.scalar("a whole number", |text| text.parse().ok())?)
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u16(self.scalar("a whole number up to 65535", |text| text.parse().ok())?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(if self.node.is_null() { "" } else { self.scalar("text", Some)? })
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &*self.node.value {
            // What an unset variable leaves of `count: $N` must not open a pool.
            Value::Scalar { text, plain: true } if text.is_empty() => {
                Err(de::Error::custom("has no value; give it one, or leave it out"))
            }
            _ if self.node.is_null() => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = match &*self.node.value {
            Value::List(items) => &items[..],
            _ if self.node.is_null() => &[],
            _ => return Err(self.expected("a list")),
        };
        visitor.visit_seq(Items(
            items.iter().enumerate().map(|(index, item)| self.child(item, self.path.index(index))),
        ))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(Entries { rest: self.entries()?.into_iter(), value: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let (Some(field), Value::Scalar { .. }) = (shorthand_field(name), &*self.node.value) {
            return visitor.visit_map(Entries { rest: vec![(field, self)].into_iter(), value: None });
        }
        let mut known = Vec::new();
        for (key, value) in self.entries()? {
            if let Some(field) = fields.iter().copied().find(|name| name.eq_ignore_ascii_case(key)) {
                known.push((field, value));
            } else if value.node.is_null() && holds_secret(fields) && nearest(key, fields).is_none() {
                // In `{content: a,b}`, part of the secret is read as a key.
                self.problems.error(
                    &self.path,
                    "an unknown field with no value; put quotes around text that holds a comma",
                );
            } else if !(self.path.0.is_empty() && key.starts_with("x-")) {
                self.problems.error(&value.path, unknown("field", key, fields));
            }
        }
        visitor.visit_map(Entries { rest: known.into_iter(), value: None })
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct enum
        identifier ignored_any
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = Decoder<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|item| item.fill(seed)).transpose()
    }
}

struct Entries<'a> {
    rest: std::vec::IntoIter<(&'a str, Decoder<'a>)>,
    value: Option<Decoder<'a>>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        let key = seed.deserialize(key.into_deserializer()).map_err(|error: Error| error.at(&value.path))?;
        self.value = Some(value);
        Ok(Some(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value.take().ok_or_else(|| de::Error::custom("a value without a key"))?.fill(seed)
    }
}
