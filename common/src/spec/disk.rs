//! Reads a spec's file and the sources beside it: the crate's only I/O, which both programs need alike.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{LARGEST_SOURCES, LARGEST_SPEC, Source};
use crate::Invalid;
use crate::secret::Content;

/// Also ends a loop of symbolic links.
const DEEPEST_FOLDER: usize = 16;

pub struct SpecText {
    /// What messages call it.
    pub name: String,
    pub bytes: Vec<u8>,
    /// What its sources are relative to.
    pub folder: PathBuf,
}

impl SpecText {
    /// `-` is standard input, whose sources are relative to the current folder.
    pub fn read(path: &Path) -> Result<Self, Invalid> {
        let (name, bytes) = if path == Path::new("-") {
            ("<stdin>".to_owned(), read_at_most(std::io::stdin(), LARGEST_SPEC))
        } else {
            (path.display().to_string(), File::open(path).and_then(|file| read_at_most(file, LARGEST_SPEC)))
        };
        let bytes = bytes.map_err(|error| Invalid(format!("cannot read {name}: {error}")))?;
        Ok(Self { name, bytes, folder: path.parent().unwrap_or(Path::new("")).to_owned() })
    }

    pub fn source(&self, name: &str) -> Result<Source, String> {
        let (path, mut room) = (self.folder.join(name), LARGEST_SOURCES);
        if !path.is_dir() {
            return read_file(&path, &mut room).map(Source::File);
        }
        let mut files = BTreeMap::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(below) = folders.pop() {
            let folder = path.join(&below);
            if below.iter().count() > DEEPEST_FOLDER {
                return Err(format!("{} is nested too deep; is a link looping?", folder.display()));
            }
            for entry in folder.read_dir().map_err(unreadable(&folder))? {
                let below = below.join(entry.map_err(unreadable(&folder))?.file_name());
                if path.join(&below).is_dir() {
                    folders.push(below);
                } else {
                    let name = below.to_str().ok_or(format!("the name {} is not UTF-8", below.display()))?;
                    files.insert(name.to_owned(), read_file(&path.join(&below), &mut room)?);
                }
            }
        }
        if files.is_empty() {
            return Err(format!("{} holds no file", path.display()));
        }
        Ok(Source::Folder(files))
    }
}

fn unreadable(path: &Path) -> impl Fn(std::io::Error) -> String {
    move |error| format!("cannot read {}: {error}", path.display())
}

/// One byte past the limit, so that the caller sees that it is too large.
fn read_at_most(source: impl Read, limit: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

fn read_file(path: &Path, room: &mut usize) -> Result<Content, String> {
    let bytes = File::open(path).and_then(|file| read_at_most(file, *room)).map_err(unreadable(path))?;
    let left = room.checked_sub(bytes.len());
    *room =
        left.ok_or_else(|| format!("the spec's sources come to more than {} MiB", LARGEST_SOURCES >> 20))?;
    Ok(Content(bytes))
}
