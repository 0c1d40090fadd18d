//! The file that is imported, as a tree that knows which of its values have been accounted for.
//!
//! Reading a value does not account for it. That takes a place in the finished spec, a note, or a call of
//! [`Item::account`]; whatever is left at the end is reported. So nothing can be dropped by oversight.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use muster_common::spec::foreign::{self, Branch, Style, Tree};
use muster_common::text::printable;

#[derive(Clone)]
pub struct Item(Rc<Inner>);

struct Inner {
    line: usize,
    path: String,
    value: Value,
    /// What a text was taken apart into, each to be accounted for by itself.
    parts: RefCell<Vec<Item>>,
    accounted: Cell<bool>,
}

pub enum Value {
    Null,
    Scalar(String, Style),
    List(Vec<Item>),
    Map(Vec<(String, Item)>),
}

impl Item {
    fn new(line: usize, path: String, value: Value) -> Self {
        Self(Rc::new(Inner { line, path, value, parts: RefCell::default(), accounted: Cell::new(false) }))
    }

    /// `line` maps the parser's lines to the file's, and `text` restores what was hidden from the parser.
    pub fn build(
        tree: Tree,
        path: String,
        line: &dyn Fn(usize) -> usize,
        text: fn(String) -> String,
    ) -> Self {
        let value = match tree.branch {
            Branch::Null => Value::Null,
            Branch::Scalar(written, style) => Value::Scalar(text(written), style),
            Branch::List(items) => Value::List(
                (items.into_iter().enumerate())
                    .map(|(index, item)| Self::build(item, format!("{path}[{index}]"), line, text))
                    .collect(),
            ),
            Branch::Map(entries) => Value::Map(
                (entries.into_iter().map(|(key, value)| (text(key), value)))
                    .map(|(key, value)| {
                        (key.clone(), Self::build(value, below(&path, &shown(&key)), line, text))
                    })
                    .collect(),
            ),
        };
        Self::new(line(tree.line), path, value)
    }

    pub fn line(&self) -> usize {
        self.0.line
    }

    pub fn path(&self) -> &str {
        &self.0.path
    }

    pub fn value(&self) -> &Value {
        &self.0.value
    }

    pub fn text(&self) -> Option<&str> {
        match self.value() {
            Value::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    pub fn has_style(&self, wanted: Style) -> bool {
        matches!(self.value(), Value::Scalar(_, style) if *style == wanted)
    }

    pub fn says(&self, word: &str) -> bool {
        self.text().is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
    }

    /// By YAML 1.1, which all three tools read.
    pub fn boolean(&self) -> Option<bool> {
        match &*self.text()?.to_ascii_lowercase() {
            "true" | "yes" | "on" | "y" => Some(true),
            "false" | "no" | "off" | "n" => Some(false),
            _ => None,
        }
    }

    pub fn is_blank(&self) -> bool {
        match self.value() {
            Value::Null => true,
            Value::Scalar(text, _) => text.is_empty(),
            Value::List(items) => items.is_empty(),
            Value::Map(entries) => entries.is_empty(),
        }
    }

    /// Nothing for a blank value, which leaves nothing to carry over.
    pub fn filled(&self) -> Option<Self> {
        if self.is_blank() {
            self.account();
        }
        Some(self.clone()).filter(|item| !item.is_blank())
    }

    pub fn entries(&self) -> &[(String, Self)] {
        match self.value() {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The value at a dotted path. Letter case, and `-` for `_`, make no difference, and the last key wins.
    pub fn get(&self, path: &str) -> Option<Self> {
        let fold = |key: &str| key.to_ascii_lowercase().replace('-', "_");
        path.split('.').try_fold(self.clone(), |item, key| {
            item.entries().iter().rfind(|(name, _)| fold(name) == fold(key))?.1.filled()
        })
    }

    pub fn text_at(&self, path: &str) -> Option<String> {
        self.get(path)?.text().map(str::to_owned)
    }

    /// A list's items. Anything else counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.value() {
            Value::List(items) => items.iter().filter_map(Self::filled).collect(),
            _ => self.filled().into_iter().collect(),
        }
    }

    pub fn items_at(&self, path: &str) -> Vec<Self> {
        self.get(path).map(|list| list.items()).unwrap_or_default()
    }

    /// A switch that the caller acts on either way, and that is so accounted for.
    pub fn switch(&self, path: &str) -> Option<bool> {
        let item = self.get(path)?;
        item.boolean().inspect(|_| item.account())
    }

    /// Accounts for a value that only says what muster does anyway.
    pub fn usual(&self, path: &str, values: &[&str]) {
        if let Some(item) = self.get(path).filter(|item| values.iter().any(|value| item.says(value))) {
            item.account();
        }
    }

    /// One piece of this text, such as a flag of a command. `label` is shown, so it must be no value.
    pub fn part(&self, label: &str, text: &str) -> Self {
        let path = format!("{} {}", self.path(), shown(label)).trim_end().to_owned();
        self.adopt(Self::new(self.line(), path, Value::Scalar(text.to_owned(), Style::Plain)))
    }

    /// A list or map as the one text that it comes to, which is accounted for in its place.
    pub fn retold(&self, text: &str) -> Self {
        self.account();
        self.part("", text)
    }

    /// The map that this text, or `text` decoded from it, holds as YAML.
    pub fn as_yaml(&self, text: &str) -> Option<Self> {
        let [tree] = <[Tree; 1]>::try_from(foreign::documents(text).ok()?).ok()?;
        let block = self.text().is_some_and(|written| written == text && text.contains('\n'));
        let line = |line| self.line() + if block { line } else { 0 };
        let is_map = matches!(tree.branch, Branch::Map(_));
        is_map.then(|| self.adopt(Self::build(tree, self.path().to_owned(), &line, |text| text)))
    }

    fn adopt(&self, part: Self) -> Self {
        self.0.parts.borrow_mut().push(part.clone());
        part
    }

    /// Maps merge by key, and otherwise `later` wins. What it replaces stays unaccounted for.
    pub fn overlaid(&self, later: &Self) -> Self {
        let (Value::Map(entries), Value::Map(more)) = (self.value(), later.value()) else {
            return later.clone();
        };
        let mut entries = entries.clone();
        for (key, value) in more {
            match entries.iter_mut().rfind(|(name, _)| name == key) {
                Some((_, earlier)) => *earlier = earlier.overlaid(value),
                None => entries.push((key.clone(), value.clone())),
            }
        }
        Self::new(later.line(), later.path().to_owned(), Value::Map(entries))
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub fn children(&self) -> Vec<Self> {
        let own = match self.value() {
            Value::List(items) => items.clone(),
            Value::Map(entries) => entries.iter().map(|(_, value)| value.clone()).collect(),
            _ => Vec::new(),
        };
        [own, self.0.parts.borrow().clone()].concat()
    }

    /// For this value and all below it.
    pub fn account(&self) {
        self.0.accounted.set(true);
        self.children().iter().for_each(Self::account);
    }

    pub fn is_accounted(&self) -> bool {
        self.0.accounted.get()
    }

    fn is_untouched(&self) -> bool {
        !self.is_accounted() && self.children().iter().all(Self::is_untouched)
    }

    /// The largest pieces below this one that nothing accounts for.
    pub fn leftovers(&self) -> Vec<Self> {
        let of = |child: Self| if child.is_untouched() { vec![child] } else { child.leftovers() };
        self.children().into_iter().flat_map(of).collect()
    }
}

/// A key as far as it is a name. To YAML, a command with `: ` in it is a key too, passwords and all.
pub fn shown(key: &str) -> String {
    match key.split_once(|c: char| !c.is_alphanumeric() && !"-_./+".contains(c)) {
        Some((name, _)) => format!("{}…", printable(name, 64)),
        None => printable(key, 64),
    }
}

/// As the spec's own problems write a path.
pub fn below(path: &str, key: &str) -> String {
    let dot = if path.is_empty() || path.ends_with(' ') { "" } else { "." };
    format!("{path}{dot}{}", printable(key, 64))
}
