//! The two kinds of store. A key is `FOLDER/NAME`, and its object is whole or absent.

use std::fmt;
use std::fs::File;
use std::io::Seek;

use anyhow::{Context, Result};
use tokio::io::AsyncRead;

use super::folder::Folder;
use super::s3::Bucket;

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;

pub(super) enum Place {
    Folder(Folder),
    Bucket(Box<Bucket>),
}

impl Place {
    pub async fn put(&self, key: &str, mut file: File) -> Result<()> {
        file.rewind()?;
        match self {
            Self::Folder(folder) => folder.put(key, file).await,
            Self::Bucket(bucket) => bucket.put(key, file).await,
        }
        .with_context(|| format!("cannot write {self}/{key}"))
    }

    pub async fn get(&self, key: &str) -> Result<Option<Reader>> {
        match self {
            Self::Folder(folder) => folder.get(key).await,
            Self::Bucket(bucket) => bucket.get(key).await,
        }
        .with_context(|| format!("cannot read {self}/{key}"))
    }

    /// The keys in one folder, or in all.
    pub async fn list(&self, below: Option<&str>) -> Result<Vec<String>> {
        match self {
            Self::Folder(folder) => folder.list(below).await,
            Self::Bucket(bucket) => bucket.list(below).await,
        }
        .with_context(|| format!("cannot list {self}"))
    }

    /// What is not there counts as deleted.
    pub async fn delete(&self, key: &str) -> Result<()> {
        match self {
            Self::Folder(folder) => folder.delete(key).await,
            Self::Bucket(bucket) => bucket.delete(key).await,
        }
        .with_context(|| format!("cannot delete {self}/{key}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.path().display().fmt(f),
            Self::Bucket(bucket) => bucket.fmt(f),
        }
    }
}
