//! One account file, such as /etc/passwd. Whatever is not edited stays byte for byte.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

use crate::host::files::tree::Access;
use crate::system::fs::{self, Owner};
use crate::system::{Command, Root};

#[derive(Clone)]
pub struct Table {
    pub path: &'static Path,
    /// As it was read; `None` if the host has no such file.
    pub original: Option<Vec<u8>>,
    lines: Vec<Vec<u8>>,
    /// Entries that the host has from another source, such as /usr/lib/passwd or LDAP.
    elsewhere: Vec<Vec<u8>>,
    pub edited: bool,
}

/// Its fields, of which a missing one reads as empty.
#[derive(Clone, Copy)]
pub struct Row<'a>(&'a [u8]);

impl<'a> Row<'a> {
    fn bytes(self, index: usize) -> &'a [u8] {
        self.0.split(|byte| *byte == b':').nth(index).unwrap_or_default()
    }

    pub fn text(self, index: usize) -> String {
        String::from_utf8_lossy(self.bytes(index)).into_owned()
    }

    pub fn number(self, index: usize) -> Option<u32> {
        str::from_utf8(self.bytes(index)).ok()?.parse().ok()
    }
}

pub fn lines(bytes: &[u8]) -> Vec<Vec<u8>> {
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line).to_vec()).collect()
}

pub fn joined(lines: &[Vec<u8>]) -> Vec<u8> {
    lines.iter().flat_map(|line| line.iter().chain(b"\n")).copied().collect()
}

impl Table {
    pub fn read(root: &Root, path: &'static str) -> Result<Self> {
        let original = fs::read(&root.at(path))?;
        let lines = lines(original.as_deref().unwrap_or_default());
        Ok(Self { path: Path::new(path), original, lines, elsewhere: Vec::new(), edited: false })
    }

    /// Asks the host's other sources for these names or numbers, and says whether they knew any.
    pub async fn ask_elsewhere(&mut self, root: &Root, keys: Vec<String>) -> Result<bool> {
        let database = self.path.file_name().unwrap_or_default().display().to_string();
        let sources = root.text("/etc/nsswitch.conf");
        let sources = sources.lines().find_map(|line| line.trim().strip_prefix(&database)?.strip_prefix(':'));
        let others =
            sources.is_some_and(|sources| sources.split_whitespace().any(|source| source != "files"));
        let (true, Ok(getent)) = (others && !keys.is_empty(), Command::find(root, "getent")) else {
            return Ok(false);
        };
        // It prints those that it finds, and fails for the rest.
        let mut found = lines(getent.arg(database).args(keys).output().await?.stdout.as_bytes());
        found.retain(|line| !self.elsewhere.contains(line));
        self.elsewhere.extend_from_slice(&found);
        Ok(!found.is_empty())
    }

    pub fn exists(&self) -> bool {
        self.original.is_some()
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.lines.iter().chain(&self.elsewhere).map(|line| Row(line))
    }

    pub fn get(&self, name: &str) -> Option<Row<'_>> {
        self.rows().find(|row| row.bytes(0) == name.as_bytes())
    }

    /// The name that has this uid or gid.
    pub fn holder_of(&self, id: u32) -> Option<String> {
        self.rows().find(|row| row.number(2) == Some(id)).map(|row| row.text(0))
    }

    pub fn is_local(&self, name: &str) -> bool {
        self.place(name).is_some()
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.lines.iter().position(|line| Row(line).bytes(0) == name.as_bytes())
    }

    /// Adds an entry or replaces it. NIS's `+` and `-` lines stay last.
    pub fn put(&mut self, line: String) {
        match self.place(&Row(line.as_bytes()).text(0)) {
            Some(place) => self.lines[place] = line.into_bytes(),
            None => {
                let nis = self.lines.iter().position(|line| matches!(line.first(), Some(b'+' | b'-')));
                self.lines.insert(nis.unwrap_or(self.lines.len()), line.into_bytes());
            }
        }
        self.edited = true;
    }

    pub fn set(&mut self, name: &str, index: usize, value: &str) {
        let Some(place) = self.place(name) else { return };
        let mut fields: Vec<&[u8]> = self.lines[place].split(|byte| *byte == b':').collect();
        fields.resize(fields.len().max(index + 1), b"");
        fields[index] = value.as_bytes();
        let line = fields.join(&b':');
        self.edited |= line != self.lines[place];
        self.lines[place] = line;
    }

    pub fn bytes(&self) -> Vec<u8> {
        joined(&self.lines)
    }

    pub fn access(&self, root: &Root) -> Access {
        let usual = if self.path.ends_with("shadow") { 0o600 } else { 0o644 };
        let found = root.at(self.path).metadata();
        let (user, group, mode) = found.map_or((0, 0, usual), |it| (it.uid(), it.gid(), it.mode() & 0o7777));
        Access { owner: Owner { user, group }, mode }
    }
}
