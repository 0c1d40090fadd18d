//! The small files in which the agent makes the system's settings last.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;

use super::Job;
use crate::system::{fs, programs};

/// The first line of a file that is the agent's alone.
pub const HEADER: &str = "# Written by muster-agent, which overwrites changes.\n";

impl Job<'_> {
    pub(super) fn holds(&self, path: &str, text: &str, mode: u32) -> bool {
        let is_alike = |found: Metadata| found.is_file() && found.mode() & 0o7777 == mode;
        self.root.at(path).symlink_metadata().is_ok_and(is_alike) && self.root.text(path) == text
    }

    /// Makes `path` hold `text`, and tells of it if it did not.
    pub(super) async fn keep(&self, kind: &'static str, path: &str, text: &str, mode: u32) -> Result<()> {
        if self.holds(path, text, mode) {
            return Ok(());
        }
        if !self.dry_run {
            let file = self.root.at(path);
            fs::ensure(&file, text.as_bytes(), mode)?;
            programs::relabel(self.root, &file).await?;
        }
        self.changed(kind, path, "written");
        Ok(())
    }

    /// Keeps `lines` in a file of the agent's own, which is taken back when there are none.
    pub(super) async fn keep_lines(
        &self,
        kind: &'static str,
        path: &str,
        lines: &str,
        mode: u32,
    ) -> Result<()> {
        if lines.is_empty() {
            return self.take_back(kind, path);
        }
        self.keep(kind, path, &format!("{HEADER}{lines}"), mode).await
    }

    /// Whether the agent wrote the file. One of the same name that came from `files` is not its to remove.
    pub(super) fn is_own(&self, path: &str) -> bool {
        self.root.text(path).starts_with(HEADER)
    }

    pub(super) fn take_back(&self, kind: &'static str, path: &str) -> Result<()> {
        if self.is_own(path) {
            if !self.dry_run {
                fs::remove(&self.root.at(path))?;
            }
            self.changed(kind, path, "removed");
        }
        Ok(())
    }
}
