//! Reading a root file system as the machine that boots it would.

use anyhow::{Result, bail, ensure};
use muster_common::text::printable;

/// As in Linux.
const MOST_LINKS: usize = 40;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    Folder,
    File { size: u64 },
    Link(String),
    Other,
}

/// Paths are absolute, and only their last part may be a link. The root is the empty path.
pub trait Tree {
    fn entry(&self, path: &str) -> Result<Option<Entry>>;
    fn names(&self, folder: &str) -> Result<Vec<String>>;
    /// At most the first `limit` bytes.
    fn read(&self, file: &str, limit: u64) -> Result<Vec<u8>>;
}

/// These take any absolute path.
impl dyn Tree + '_ {
    /// The path with no link in it. Neither `..` nor an absolute link leads out of the root.
    pub fn resolve(&self, path: &str) -> Result<String> {
        let parts_of = |path: &str| path.rsplit('/').map(str::to_owned).collect::<Vec<_>>();
        let (mut done, mut to_do, mut links) = (String::new(), parts_of(path), 0);
        while let Some(part) = to_do.pop() {
            match part.as_str() {
                "" | "." => {}
                ".." => done.truncate(done.rfind('/').unwrap_or(0)),
                name => match self.entry(&format!("{done}/{name}"))? {
                    Some(Entry::Link(target)) => {
                        links += 1;
                        ensure!(links <= MOST_LINKS, "the links on the way to {path} form a loop");
                        if target.starts_with('/') {
                            done.clear();
                        }
                        to_do.extend(parts_of(&target));
                    }
                    _ => done = format!("{done}/{name}"),
                },
            }
        }
        Ok(done)
    }

    /// Where the name itself is, be it a link or not.
    pub fn place(&self, path: &str) -> Result<String> {
        let (folder, name) = split(path);
        Ok(format!("{}/{name}", self.resolve(folder)?))
    }

    pub fn find(&self, path: &str) -> Result<Option<Entry>> {
        match self.resolve(path)?.as_str() {
            "" => Ok(Some(Entry::Folder)),
            resolved => self.entry(resolved),
        }
    }

    pub fn has_file(&self, path: &str) -> Result<bool> {
        Ok(matches!(self.find(path)?, Some(Entry::File { .. })))
    }

    pub fn has_folder(&self, path: &str) -> Result<bool> {
        Ok(self.find(path)? == Some(Entry::Folder))
    }

    /// Nothing if it is no folder.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        if self.has_folder(folder)? { self.names(&self.resolve(folder)?) } else { Ok(Vec::new()) }
    }

    /// The start of a file; nothing if it is no file.
    pub fn head(&self, file: &str) -> Result<Vec<u8>> {
        if self.has_file(file)? { self.read(&self.resolve(file)?, 64 << 10) } else { Ok(Vec::new()) }
    }

    pub fn text(&self, file: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.head(file)?).into_owned())
    }

    /// The folders that must be made for a resolved path to be one, outermost first.
    pub fn missing_folders(&self, path: &str) -> Result<Vec<String>> {
        if path.is_empty() {
            return Ok(Vec::new());
        }
        let mut missing = self.missing_folders(split(path).0)?;
        match self.entry(path)? {
            None => missing.push(path.to_owned()),
            Some(Entry::Folder) => {}
            Some(_) => bail!("{} should be a folder, and is not", printable(path, 200)),
        }
        Ok(missing)
    }
}

/// The folder and the name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
