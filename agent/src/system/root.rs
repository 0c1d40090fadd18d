//! The folder that stands for `/`.

use std::path::{Path, PathBuf};

/// Every file and program is found below this, so that tests work in a temporary folder.
#[derive(Debug, Clone)]
pub struct Root(PathBuf);

impl Root {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// Where the node's absolute `path` is.
    pub fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The text of a file that may well be absent, such as one of `/proc`.
    pub(crate) fn text(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&std::fs::read(self.at(path)).unwrap_or_default()).into_owned()
    }
}
