//! The files and folders that a spec names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::secret::Content;
use crate::wire::Reason;

/// Every source travels inside a node's assignment, which an agent holds in memory.
pub const LARGEST_SOURCES: usize = 4 << 20;

/// Each mention of a source is checked by itself.
const LARGEST_MENTIONS: usize = 256 << 20;
/// One node's files, with templates filled in. In base64 they must fit into the 64 MiB that an agent reads.
const LARGEST_FILES: usize = 40 << 20;

/// Sources and variables can be named many times over, so a small spec can stand for any amount.
pub(super) fn check_expansion(bytes: usize) -> Result<(), Reason> {
    if bytes <= LARGEST_FILES {
        return Ok(());
    }
    let cause = format!("the node's files and templates come to more than {} MiB", LARGEST_FILES >> 20);
    Err(Reason::new(cause).with_fix("give large files a URL as `source`, with its `sha256`"))
}

/// What each source held when the spec was applied, by the text that names it.
pub type SourceMap = BTreeMap<String, Source>;

/// Supplies what a spec's relative path names, or says why it cannot.
pub type ReadSource<'a> = &'a mut dyn FnMut(&str) -> Result<Source, String>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    File(Content),
    /// By path within the folder.
    Folder(BTreeMap<String, Content>),
}

impl Source {
    pub fn size(&self) -> usize {
        match self {
            Self::File(content) => content.0.len(),
            Self::Folder(files) => files.iter().map(|(path, content)| path.len() + content.0.len()).sum(),
        }
    }
}

/// Reads each source once, and keeps them within their limit.
pub(super) struct Gatherer<'a> {
    read: ReadSource<'a>,
    pub sources: SourceMap,
    mentioned: usize,
}

impl<'a> Gatherer<'a> {
    pub fn new(read: ReadSource<'a>) -> Self {
        Self { read, sources: SourceMap::new(), mentioned: 0 }
    }

    pub fn gather(&mut self, name: &str) -> Result<&Source, String> {
        if !self.sources.contains_key(name) {
            let source = (self.read)(name)?;
            if self.sources.values().chain([&source]).map(Source::size).sum::<usize>() > LARGEST_SOURCES {
                return Err(format!("the spec's sources come to more than {} MiB", LARGEST_SOURCES >> 20));
            }
            self.sources.insert(name.to_owned(), source);
        }
        self.mentioned += self.sources[name].size();
        if self.mentioned > LARGEST_MENTIONS {
            let most = LARGEST_MENTIONS >> 20;
            return Err(format!(
                "counted each time that they are named, the sources come to over {most} MiB"
            ));
        }
        Ok(&self.sources[name])
    }
}

pub(super) fn is_url(source: &str) -> bool {
    source.contains("://")
}

/// Never quotes the URL, which may hold a password.
pub(super) fn check_url(url: &str) -> Result<(), String> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    if !["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
        return Err("expected a URL that starts with https:// or http://".to_owned());
    }
    if rest.is_empty() || rest.starts_with('/') || !rest.chars().all(|c| c.is_ascii_graphic()) {
        return Err(
            "a URL needs a host, and has no blanks; write other characters as %20 and the like".to_owned()
        );
    }
    Ok(())
}
