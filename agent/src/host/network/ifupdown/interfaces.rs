//! Reading `/etc/network/interfaces` and the files that it pulls in.

use anyhow::Result;

use crate::host::network::marks;
use crate::host::network::plan::Content;
use crate::system::{Root, fs};

pub const MAIN: &str = "/etc/network/interfaces";

/// With `allow-…`, the words that end the stanza before them.
const KEYWORDS: &str = "iface interface template defaults mapping auto source source-directory rename \
    no-auto-down no-scripts";

pub struct Source {
    pub path: String,
    pub content: Content,
}

/// The main file comes first.
pub fn read_all(root: &Root) -> Result<Vec<Source>> {
    let (mut paths, mut sources, mut next) = (vec![MAIN.to_owned()], Vec::new(), 0);
    while let Some(path) = paths.get(next).cloned() {
        next += 1;
        let Some(content) = Content::read(root, &path)? else { continue };
        for line in content.text.lines() {
            let pattern = match words(line)[..] {
                ["source", pattern, ..] => pattern.to_owned(),
                ["source-directory", folder, ..] => format!("{}/*", folder.trim_end_matches('/')),
                _ => continue,
            };
            let beside = path.rsplit_once('/').map_or("", |(folder, _)| folder);
            let pattern = if pattern.starts_with('/') { pattern } else { format!("{beside}/{pattern}") };
            for found in expand(root, &pattern)? {
                let real = root.at(&found).canonicalize().ok();
                if !paths.iter().any(|known| root.at(known).canonicalize().ok() == real) {
                    paths.push(found);
                }
            }
        }
        sources.push(Source { path, content });
    }
    Ok(sources)
}

fn expand(root: &Root, pattern: &str) -> Result<Vec<String>> {
    let (folder, wanted) = pattern.rsplit_once('/').unwrap_or_default();
    let fits = |name: &&str| match wanted.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end) && !name.starts_with('.'),
        None => *name == wanted,
    };
    let files = fs::list(&root.at(folder))?;
    let names = files.iter().filter(|file| file.is_file()).filter_map(|file| file.file_name()?.to_str());
    Ok(names.filter(fits).map(|name| format!("{folder}/{name}")).collect())
}

fn words(line: &str) -> Vec<&str> {
    line.split_ascii_whitespace().collect()
}

fn defined_by(line: &str) -> Option<&str> {
    match words(line)[..] {
        ["iface" | "interface", name, ..] => Some(name),
        _ => None,
    }
}

impl Source {
    pub fn defined(&self) -> Vec<&str> {
        self.content.text.lines().filter_map(defined_by).collect()
    }

    pub fn others_define(&self, name: &str) -> bool {
        marks::without_blocks(&self.content.text).lines().any(|line| defined_by(line) == Some(name))
    }

    /// Whether a line such as `auto lo eth0` has the name.
    pub fn others_list(&self, keyword: &str, name: &str) -> bool {
        let lists = |line: &str| matches!(&words(line)[..], [first, rest @ ..] if *first == keyword && rest.contains(&name));
        marks::without_blocks(&self.content.text).lines().any(lists)
    }

    /// The file without muster's block, and with exactly the stanzas of `names` commented out.
    pub fn hiding(&self, names: &[&str]) -> String {
        let (mut text, mut inside, mut continued) = (String::new(), false, false);
        for line in marks::original(&self.content.text).split_inclusive('\n') {
            let first = line.split_ascii_whitespace().next().unwrap_or("#");
            let counts = continued || !first.starts_with('#');
            if !continued && (first.starts_with("allow-") || KEYWORDS.split(' ').any(|word| word == first)) {
                inside = defined_by(line).is_some_and(|name| names.contains(&name));
            }
            continued = counts && line.trim_end().ends_with('\\');
            text += &if inside && counts { marks::hidden(line) } else { line.to_owned() };
        }
        text
    }
}
