//! The small files in which the agent makes the system's settings last.

use anyhow::Result;

use super::Job;
use crate::system::{fs, programs};

/// The first line of a file that is the agent's alone.
pub const HEADER: &str = "# Written by muster-agent, which overwrites changes.\n";

impl Job<'_> {
    pub(super) fn holds(&self, path: &str, text: &str) -> Result<bool> {
        Ok(fs::read(&self.root.at(path))?.as_deref() == Some(text.as_bytes()))
    }

    /// Makes `path` hold `text`, and tells of it if it did not.
    pub(super) async fn keep(&self, kind: &'static str, path: &str, text: &str, mode: u32) -> Result<()> {
        let file = self.root.at(path);
        let differs =
            if self.dry_run { !self.holds(path, text)? } else { fs::ensure(&file, text.as_bytes(), mode)? };
        if differs {
            if !self.dry_run {
                programs::relabel(self.root, &file).await?;
            }
            self.changed(kind, path, "written");
        }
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
