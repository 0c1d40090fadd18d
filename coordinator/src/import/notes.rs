//! What the person must know about an import. A note has places, keys and names, and no other value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::input::{Item, shown};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    LeftOut,
    /// It is in the spec, but not quite as it was.
    Changed,
    /// It is in the spec as it was, or the spec has a guess.
    Check,
}

#[derive(Debug, Clone)]
pub struct Note {
    pub verdict: Verdict,
    /// Empty for the file as a whole.
    pub lines: BTreeSet<usize>,
    /// With `[*]` where it stands for several.
    pub path: String,
    pub keys: Vec<String>,
    pub message: String,
}

#[derive(Default)]
pub struct Notes(Vec<Note>);

impl Notes {
    pub fn leave_out(&mut self, item: &Item, instead: impl ToString) {
        item.account();
        let keys = item.entries().iter().map(|(key, _)| shown(key)).collect();
        // An entry of a list is known by its file or name, and not by its number.
        let title = ["path", "dst", "dstDir", "name"].iter().find_map(|key| item.text_at(key));
        let title =
            title.filter(|_| item.path().ends_with(']')).map(|title| shown(&title)).unwrap_or_default();
        self.add(Verdict::LeftOut, Some(item.line()), &format!("{} {title}", item.path()), keys, instead);
    }

    /// Leaves out what was to be carried over, and with it all that was said of how.
    pub fn take_back(&mut self, item: &Item, instead: impl ToString) {
        let is_within = |note: &Note| {
            note.path
                .strip_prefix(item.path())
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        self.0.retain(|note| note.verdict == Verdict::LeftOut || note.lines.is_empty() || !is_within(note));
        self.leave_out(item, instead);
    }

    /// For each row, what to do instead of the keys of `map` that it lists, with blanks between them.
    /// One that is accounted for already is passed over.
    pub fn leave_out_keys(&mut self, map: &Item, advice: &[(&str, &str)]) {
        for (keys, instead) in advice {
            for item in keys.split(' ').filter_map(|key| map.get(key)).filter(|item| !item.is_accounted()) {
                self.leave_out(&item, instead);
            }
        }
    }

    pub fn changed(&mut self, item: &Item, how: impl ToString) {
        self.add(Verdict::Changed, Some(item.line()), item.path(), Vec::new(), how);
    }

    pub fn check(&mut self, item: &Item, what: impl ToString) {
        self.check_line(Some(item.line()), item.path(), what);
    }

    pub fn check_line(&mut self, line: Option<usize>, path: &str, what: impl ToString) {
        self.add(Verdict::Check, line, path, Vec::new(), what);
    }

    fn add(
        &mut self,
        verdict: Verdict,
        line: Option<usize>,
        path: &str,
        keys: Vec<String>,
        text: impl ToString,
    ) {
        let (lines, path) = (line.into_iter().collect(), path.trim().to_owned());
        self.0.push(Note { verdict, lines, path, keys, message: text.to_string() });
    }

    /// By verdict and line, with what is said of every host or entry said once.
    pub fn into_sorted(self) -> Vec<Note> {
        let (mut notes, mut seen) = (Vec::<Note>::new(), BTreeMap::new());
        for note in self.0 {
            let like = (note.verdict, without_indexes(&note.path), note.message.clone());
            let place = *seen.entry(like).or_insert(notes.len());
            let Some(first) = notes.get_mut(place) else {
                notes.push(note);
                continue;
            };
            if first.path != note.path {
                first.path = without_indexes(&note.path);
            }
            first.lines.extend(note.lines);
            let more: Vec<_> = note.keys.into_iter().filter(|key| !first.keys.contains(key)).collect();
            first.keys.extend(more);
        }
        notes.sort_by_key(|note| (note.verdict, note.lines.first().copied()));
        notes
    }
}

fn without_indexes(path: &str) -> String {
    let star = |piece: &str| match piece.split_once(']') {
        Some((index, rest)) if index.parse::<usize>().is_ok() => format!("*]{rest}"),
        _ => piece.to_owned(),
    };
    path.split('[').map(star).collect::<Vec<_>>().join("[")
}

impl Note {
    /// As compilers print it, so that editors can jump there.
    pub fn describe(&self, file: &str) -> String {
        let lines: Vec<_> = self.lines.iter().map(usize::to_string).collect();
        let mut text =
            format!("{file}{}: {}: ", enclosed(":", &lines[..lines.len().min(1)], ""), self.verdict);
        if !self.path.is_empty() {
            text += &format!("{}{}: ", self.path, enclosed(" (", &self.keys, ")"));
        }
        let also = if lines.len() > 2 { " (also lines " } else { " (also line " };
        text + &self.message + &enclosed(also, lines.get(1..).unwrap_or_default(), ")")
    }
}

fn enclosed(before: &str, words: &[String], after: &str) -> String {
    if words.is_empty() { String::new() } else { format!("{before}{}{after}", words.join(", ")) }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LeftOut => "left out",
            Self::Changed => "changed",
            Self::Check => "check",
        })
    }
}
