//! Files that are whole or absent, and private from the moment they exist.

use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_common::digest::{Hasher, Sha256};
use muster_common::text;
use muster_common::wire::Artifact;
use rusqlite::ffi;
use tempfile::NamedTempFile;

/// Begins the name of a file that is still being written.
const PARTIAL: &str = "partial-";
const RANDOM_LETTERS: usize = 6;

pub fn create_private_dir(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot create {}", path.display()))
}

/// A file for [`persist`], which deletes itself when it is dropped.
pub fn begin_in(folder: &Path) -> std::io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(PARTIAL).rand_bytes(RANDOM_LETTERS).tempfile_in(folder)
}

/// Whether [`begin_in`] gives such names. The data folder may hold an operator's own files too.
pub fn is_unfinished(name: &str) -> bool {
    let random = name.strip_prefix(PARTIAL).unwrap_or_default();
    random.len() == RANDOM_LETTERS && random.bytes().all(|letter| letter.is_ascii_alphanumeric())
}

/// Removes the files that a killed process had begun. No other may be writing to the folder.
pub fn clear_unfinished(folder: &Path) -> Result<()> {
    let failed = || format!("cannot tidy {}", folder.display());
    for entry in std::fs::read_dir(folder).with_context(failed)?.flatten() {
        if is_unfinished(&entry.file_name().to_string_lossy()) {
            std::fs::remove_file(entry.path()).with_context(failed)?;
        }
    }
    Ok(())
}

/// It needs no room on the disk if the file is so already.
pub fn write_private(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let is_private =
        path.symlink_metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o777 == 0o600);
    if is_private && std::fs::read(path).is_ok_and(|present| present == bytes.as_ref()) {
        return Ok(());
    }
    let write = || -> Result<()> {
        let mut file = begin_in(folder_of(path))?;
        file.write_all(bytes.as_ref())?;
        persist(file, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Whether [`write_private`] suits a path that a user gave.
pub fn check_destination(path: &Path) -> Result<()> {
    let (name, folder) = (path.display(), folder_of(path));
    ensure!(folder.is_dir(), "cannot write {name}: there is no folder {}", folder.display());
    // Writing is by renaming, which would put a file in the place of a device.
    ensure!(
        path.is_file() || !path.exists(),
        "{name} is not a plain file; for a device or a pipe, redirect the output"
    );
    Ok(())
}

/// Gives a temporary file its name, durably.
pub fn persist(file: NamedTempFile, path: &Path) -> Result<()> {
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(File::open(folder_of(path))?.sync_all()?)
}

pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Ok(bytes) => match text::decode(&bytes) {
            Ok(text) => Ok(Some(trimmed(&text).to_owned())),
            Err((line, cause)) => bail!("{}:{line}: {cause}", path.display()),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Without the byte order mark and the space that a value keeps from the file that it was saved in.
pub fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

/// Returns the digest and the size of what was copied.
pub fn copy_hashed(mut from: impl Read, mut to: impl Write) -> std::io::Result<Artifact> {
    let (mut hasher, mut size, mut buffer) = (Hasher::default(), 0, vec![0; 64 << 10]);
    while let count @ 1.. = from.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        size += count as u64;
    }
    Ok(Artifact { sha256: hasher.finish(), size })
}

pub fn digest_of(content: impl Read) -> std::io::Result<Sha256> {
    copy_hashed(content, std::io::sink()).map(|whole| whole.sha256)
}

/// Whether a file or SQLite could not grow.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        cause.downcast_ref::<std::io::Error>().is_some_and(|cause| cause.kind() == ErrorKind::StorageFull)
            || cause.downcast_ref().is_some_and(|cause: &ffi::Error| cause.extended_code == ffi::SQLITE_IOERR_SHMSIZE)
            // Writes that share a commit get only the text of its failure.
            || cause.to_string().contains("database or disk is full")
    })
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
