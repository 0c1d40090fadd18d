//! Backups in a folder.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::Reader;
use crate::files;

pub(super) struct Folder(PathBuf);

/// Always the same, so that the next try or a deletion clears what a power cut left.
fn unfinished(path: &Path) -> PathBuf {
    path.with_added_extension("part")
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

impl Folder {
    pub fn open(path: PathBuf) -> Result<Self> {
        files::create_private_dir(&path)?;
        Ok(Self(std::path::absolute(path)?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub async fn put(&self, key: &str, mut source: File) -> Result<()> {
        let (top, path) = (self.0.clone(), self.0.join(key));
        spawn_blocking(move || {
            let (folder, draft) = (files::folder_of(&path), unfinished(&path));
            files::create_private_dir(folder)?;
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            io::copy(&mut source, &mut file)?;
            file.sync_all()?;
            fs::rename(draft, &path)?;
            File::open(folder)?.sync_all()?;
            Ok(File::open(top)?.sync_all()?)
        })
        .await?
    }

    pub async fn get(&self, key: &str) -> Result<Option<Reader>> {
        Ok(if_present(tokio::fs::File::open(self.0.join(key)).await)?.map(|file| Box::new(file) as Reader))
    }

    pub async fn list(&self, below: Option<&str>) -> Result<Vec<String>> {
        let (top, below) = (self.0.clone(), below.map(str::to_owned));
        spawn_blocking(move || {
            let mut keys = Vec::new();
            for folder in names_in(&top)? {
                let wanted = below.as_ref().map_or(folder != "lost+found", |below| *below == folder);
                if wanted && top.join(&folder).is_dir() {
                    keys.extend(names_in(&top.join(&folder))?.iter().map(|name| format!("{folder}/{name}")));
                }
            }
            Ok(keys)
        })
        .await?
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        let path = self.0.join(key);
        if_present(tokio::fs::remove_file(unfinished(&path)).await)?;
        if if_present(tokio::fs::remove_file(&path).await)?.is_some() {
            tokio::fs::File::open(files::folder_of(&path)).await?.sync_all().await?;
        }
        Ok(())
    }
}
