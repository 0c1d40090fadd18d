//! The spec in the making: an ordered tree in which each value knows where in the input it came from.

use muster_common::spec::foreign::Style;

use super::input::{Item, Value};

#[derive(Clone)]
pub struct Draft {
    pub shape: Shape,
    /// A scalar in the finished spec accounts for these. For a list or map they are only its place.
    pub from: Vec<Item>,
}

#[derive(Clone, PartialEq)]
pub enum Shape {
    Text(String),
    /// Written without quotes: a number, a boolean, or whatever the input had so.
    Plain(String),
    List(Vec<Draft>),
    Map(Vec<(String, Draft)>),
}

impl PartialEq for Draft {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
    }
}

impl Default for Draft {
    fn default() -> Self {
        Self { shape: Shape::Map(Vec::new()), from: Vec::new() }
    }
}

impl Draft {
    pub fn text(text: impl ToString) -> Self {
        Self { shape: Shape::Text(text.to_string()), from: Vec::new() }
    }

    pub fn plain(word: impl ToString) -> Self {
        Self { shape: Shape::Plain(word.to_string()), from: Vec::new() }
    }

    pub fn from(mut self, item: &Item) -> Self {
        self.from.push(item.clone());
        self
    }

    /// A scalar as text, whatever it looks like. Anything else is empty, and so is left over.
    pub fn carry(item: &Item) -> Self {
        item.text().map(|text| Self::text(text).from(item)).unwrap_or_default()
    }

    /// For a reader of YAML 1.1, such as Helm or kubectl: each scalar as it was written.
    pub fn copy(item: &Item) -> Self {
        let shape = match item.value() {
            Value::Null => Shape::Plain("null".into()),
            Value::Scalar(text, Style::Plain) => Shape::Plain(text.clone()),
            Value::Scalar(text, _) => Shape::Text(text.clone()),
            Value::List(items) if items.is_empty() => Shape::Plain("[]".into()),
            Value::Map(entries) if entries.is_empty() => Shape::Plain("{}".into()),
            Value::List(items) => Shape::List(items.iter().map(Self::copy).collect()),
            Value::Map(entries) => {
                let mut map = Self::default();
                entries.iter().for_each(|(key, value)| map.set(key, Self::copy(value)));
                map.shape
            }
        };
        Self { shape, from: vec![item.clone()] }
    }

    /// For `config`, where only `true` and `false` are booleans. Blanks and `except` are passed over.
    pub fn setting(item: &Item, except: &[Item]) -> Self {
        let mut draft = Self::default().from(item);
        match item.value() {
            _ if except.iter().any(|other| other.is(item)) => {}
            Value::Scalar(_, Style::Plain) if item.boolean().is_some() => {
                draft = Self::plain(item.boolean() == Some(true)).from(item)
            }
            Value::Scalar(..) => draft = Self::copy(item),
            _ if item.is_blank() => item.account(),
            Value::Map(entries) => {
                entries.iter().for_each(|(key, value)| draft.set(key, Self::setting(value, except)))
            }
            _ => item.items().iter().for_each(|item| draft.push(Self::setting(item, except))),
        }
        draft
    }

    pub fn scalar(&self) -> Option<&str> {
        match &self.shape {
            Shape::Text(text) | Shape::Plain(text) => Some(text),
            _ => None,
        }
    }

    pub fn children(&self) -> Vec<&Self> {
        match &self.shape {
            Shape::List(items) => items.iter().collect(),
            Shape::Map(entries) => entries.iter().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        }
    }

    pub fn children_mut(&mut self) -> Vec<&mut Self> {
        match &mut self.shape {
            Shape::List(items) => items.iter_mut().collect(),
            Shape::Map(entries) => entries.iter_mut().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.scalar().is_none() && self.children().iter().all(|child| child.is_empty())
    }

    pub fn keys(&self) -> Vec<String> {
        match &self.shape {
            Shape::Map(entries) => entries.iter().map(|(key, _)| key.clone()).collect(),
            _ => Vec::new(),
        }
    }

    /// Makes this a map if it is none. What it held is then unaccounted for, and is reported.
    pub fn entries(&mut self) -> &mut Vec<(String, Self)> {
        if !matches!(self.shape, Shape::Map(_)) {
            *self = Self::default();
        }
        let Shape::Map(entries) = &mut self.shape else { unreachable!("it was made a map") };
        entries
    }

    /// Makes this a list if it is none, with a scalar as its first item.
    pub fn items(&mut self) -> &mut Vec<Self> {
        if self.scalar().is_some() {
            *self = Self { shape: Shape::List(vec![self.clone()]), from: Vec::new() };
        } else if matches!(self.shape, Shape::Map(_)) {
            self.shape = Shape::List(Vec::new());
        }
        let Shape::List(items) = &mut self.shape else { unreachable!("it was made a list") };
        items
    }

    pub fn key(&mut self, key: &str) -> &mut Self {
        let entries = self.entries();
        let place = entries.iter().position(|(name, _)| name == key).unwrap_or(entries.len());
        if place == entries.len() {
            entries.push((key.to_owned(), Self::default()));
        }
        &mut entries[place].1
    }

    /// The value at a dotted path, which is made if need be.
    pub fn at(&mut self, path: &str) -> &mut Self {
        path.split('.').fold(self, Self::key)
    }

    pub fn find(&self, path: &str) -> Option<&Self> {
        let found = path.split('.').try_fold(self, |draft, key| match &draft.shape {
            Shape::Map(entries) => entries.iter().find(|(name, _)| name == key).map(|(_, value)| value),
            _ => None,
        });
        found.filter(|draft| !draft.is_empty())
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.find(path)?.scalar()
    }

    pub fn take(&mut self, path: &str) -> Self {
        std::mem::take(self.at(path))
    }

    pub fn set(&mut self, key: &str, value: Self) {
        match self.key(key) {
            same if *same == value => same.absorb(value),
            other => *other = value,
        }
    }

    /// Sets `key` to the text at `path` of an input map, if there is any.
    pub fn set_from(&mut self, key: &str, map: &Item, path: &str) {
        if let Some(item) = map.get(path) {
            self.set(key, Self::carry(&item));
        }
    }

    pub fn push(&mut self, value: Self) {
        self.items().push(value);
    }

    /// Pushes unless the list has it.
    pub fn add(&mut self, value: Self) {
        match self.items().iter_mut().find(|item| **item == value) {
            Some(same) => same.absorb(value),
            None => self.push(value),
        }
    }

    /// Takes on the origins of an equal value.
    pub fn absorb(&mut self, mut equal: Self) {
        self.from.append(&mut equal.from);
        for (own, other) in self.children_mut().into_iter().zip(equal.children_mut()) {
            own.absorb(std::mem::take(other));
        }
    }

    /// Takes out every list and map that holds nothing.
    pub fn tidy(&mut self) {
        match &mut self.shape {
            Shape::List(items) => items.retain(|item| !item.is_empty()),
            Shape::Map(entries) => entries.retain(|(_, value)| !value.is_empty()),
            _ => {}
        }
        self.children_mut().into_iter().for_each(Self::tidy);
    }

    /// Its own origins, or else those of what it holds.
    pub fn origins(&self) -> Vec<Item> {
        if self.from.is_empty() {
            return self.children().iter().flat_map(|child| child.origins()).collect();
        }
        self.from.clone()
    }

    pub fn account(&self) {
        match self.scalar() {
            Some(_) => self.from.iter().for_each(Item::account),
            None => self.children().iter().for_each(|child| child.account()),
        }
    }
}
