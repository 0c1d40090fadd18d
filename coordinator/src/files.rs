//! Files that are whole or absent, and private from the moment they exist.

use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

pub fn create_private_dir(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot create {}", path.display()))
}

pub fn write_private(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let write = || -> Result<()> {
        let mut file = NamedTempFile::new_in(folder_of(path))?;
        file.write_all(bytes.as_ref())?;
        persist(file, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Gives a temporary file its name, durably.
pub fn persist(file: NamedTempFile, path: &Path) -> Result<()> {
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(File::open(folder_of(path))?.sync_all()?)
}

pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').trim().to_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// muster's folder below an XDG base folder.
pub fn user_folder(variable: &str, below_home: &str) -> Result<PathBuf> {
    let set = std::env::var_os(variable).filter(|base| !base.is_empty()).map(PathBuf::from);
    let base = set.or_else(|| Some(std::env::home_dir()?.join(below_home)));
    Ok(base.with_context(|| format!("neither HOME nor {variable} is set"))?.join("muster"))
}
