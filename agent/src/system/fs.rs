//! Writing files so that a power cut leaves the old bytes or the new, and nobody reads them early.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use muster_common::digest::{Hasher, Sha256};
use nix::errno::Errno;

/// Ends the name of a file that is still being written.
pub const UNFINISHED: &str = "muster-new";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

/// A file's bytes, or `None` if it does not exist.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Beside the agent's thread and in small pieces, so that it costs neither time nor memory.
pub async fn digest(mut file: File) -> Result<Sha256> {
    unblocked(move || {
        let (mut hasher, mut buffer) = (Hasher::default(), vec![0; 64 << 10]);
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(hasher.finish()),
                length => hasher.update(&buffer[..length]),
            }
        }
    })
    .await
}

/// Says whether the file is there with this digest, and removes one that has another.
pub async fn keep_if_whole(path: &Path, expected: Sha256) -> Result<bool> {
    let Ok(file) = File::open(path) else { return Ok(false) };
    let is_whole = digest(file).await.is_ok_and(|found| found == expected);
    if is_whole { Ok(true) } else { remove(path).map(|()| false) }
}

/// By its words, since an error may sum up several others.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    format!("{error:#}").contains(Errno::ENOSPC.desc())
}

/// What a folder holds, in order; nothing if it does not exist.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match listed {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.with_context(|| format!("cannot list {}", folder.display()))?,
    };
    paths.sort();
    Ok(paths)
}

/// The first thing below `folder` that is no folder itself and is not `ignored`.
pub fn first_file(folder: &Path, ignored: &dyn Fn(&Path) -> bool) -> Result<Option<PathBuf>> {
    for path in list(folder)?.into_iter().filter(|path| !ignored(path)) {
        let found = if is_real_folder(&path) { first_file(&path, ignored)? } else { Some(path) };
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

/// Beside where a download is bound for, so that it is moved there and not copied.
pub const DOWNLOADS: &str = ".muster-downloads";

pub fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Makes the file hold `bytes` with `mode`, and says whether that changed anything.
pub fn ensure(path: &Path, bytes: &[u8], mode: u32) -> Result<bool> {
    let alike = path.symlink_metadata().is_ok_and(|found| {
        found.is_file() && found.len() == bytes.len() as u64 && found.mode() & 0o7777 == mode
    });
    if alike && read(path)?.as_deref() == Some(bytes) {
        return Ok(false);
    }
    replace(path, mode, |file| file.write_all(bytes))?;
    Ok(true)
}

pub fn copy(from: &Path, to: &Path, mode: u32) -> Result<()> {
    let mut source = File::open(from).with_context(|| format!("cannot read {}", from.display()))?;
    replace(to, mode, |file| io::copy(&mut source, file).map(drop))
}

/// Replaces a file without waiting for the disk, for what a power cut may lose.
pub fn publish(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let temporary = temporary_name(path);
    let written = create_private(&temporary)?.write_all(bytes).and_then(|()| fs::rename(&temporary, path));
    written.inspect_err(|_| drop(fs::remove_file(&temporary)))
}

/// Makes a new, empty file that only its owner can open. A link in its place is not followed.
pub fn create_private(path: &Path) -> io::Result<File> {
    let _ = fs::remove_file(path);
    OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)
}

fn replace(path: &Path, mode: u32, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    create_folders(parent(path), 0o755)?;
    let temporary = temporary_name(path);
    let written = create_private(&temporary).and_then(|mut file| {
        fill(&mut file)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_all()?;
        rename(&temporary, path)
    });
    if written.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Always the same, so that what a power cut leaves is cleared by the next try.
fn temporary_name(path: &Path) -> PathBuf {
    parent(path).join(format!(".{}.{UNFINISHED}", path.file_name().unwrap_or_default().display()))
}

/// For a folder whose files may never be written again. Nothing else may be writing there.
pub fn clear_unfinished(folder: &Path) {
    let is_unfinished = |path: &PathBuf| path.extension().is_some_and(|ending| ending == UNFINISHED);
    list(folder).into_iter().flatten().filter(is_unfinished).for_each(|path| drop(fs::remove_file(path)));
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_folder(parent(to))?;
    if parent(from) == parent(to) { Ok(()) } else { sync_folder(parent(from)) }
}

/// Makes a symbolic link, unless something has its name.
pub fn ensure_link(link: &Path, target: &str) -> Result<()> {
    create_folders(parent(link), 0o755)?;
    match std::os::unix::fs::symlink(target, link).and_then(|()| sync_folder(parent(link))) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        linked => linked.with_context(|| format!("cannot link {} to {target}", link.display())),
    }
}

pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path).and_then(|()| sync_folder(parent(path))) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Creates the missing folders of a path with `mode`, whatever the umask. Others keep theirs.
pub fn create_folders(folder: &Path, mode: u32) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    create_folders(parent(folder), mode)?;
    DirBuilder::new()
        .mode(mode)
        .create(folder)
        .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode)))
        .and_then(|()| sync_folder(parent(folder)))
        .with_context(|| format!("cannot create the folder {}", folder.display()))
}

/// Creates a folder with a `mode` that the folders above it must not get.
pub fn create_folder(folder: &Path, mode: u32) -> Result<()> {
    create_folders(parent(folder), 0o755)?;
    create_folders(folder, mode)
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("/"))
}

/// Runs slow disk work beside the agent's thread, so that reports and orders keep moving.
pub async fn unblocked<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_only_what_differs_and_leaves_nothing_beside_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a/b");
        let changes = [("x", 0o600), ("x", 0o600), ("y", 0o600), ("y", 0o644)]
            .map(|(text, mode)| ensure(&path, text.as_bytes(), mode).unwrap());
        assert_eq!(changes, [true, false, true, true]);
        assert_eq!(list(parent(&path)).unwrap(), [path]);
    }

    #[test]
    fn does_not_write_through_a_planted_link() {
        let folder = tempfile::tempdir().unwrap();
        let (path, victim) = (folder.path().join("key"), folder.path().join("victim"));
        fs::write(&victim, "mine").unwrap();
        std::os::unix::fs::symlink(&victim, temporary_name(&path)).unwrap();
        ensure(&path, b"secret", 0o600).unwrap();
        assert_eq!(fs::read_to_string(victim).unwrap(), "mine");
    }
}
