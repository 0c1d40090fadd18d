//! A private folder for a snapshot, which is gone afterwards whatever happens.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::system::fs;

pub struct Scratch(PathBuf);

impl Scratch {
    /// Clears away what a power cut left in it.
    pub fn at(folder: PathBuf) -> Result<Self> {
        remove_all(&folder)?;
        fs::create_folder(&folder, 0o700)?;
        Ok(Self(folder))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// k0s unpacks in the temporary folder, which may be small or in memory.
    pub fn environment(&self) -> BTreeMap<String, String> {
        [("TMPDIR".to_owned(), self.0.display().to_string())].into()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_all(&self.0);
    }
}

pub fn remove_all(folder: &Path) -> Result<()> {
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", folder.display())),
    }
}
