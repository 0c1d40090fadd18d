//! A folder of files named by their digest.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{Stream, StreamExt};
use muster_common::digest::{Hasher, Sha256};
use muster_common::distro::Arch;
use muster_common::wire::Artifact;
use tempfile::NamedTempFile;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::task::spawn_blocking;

use super::checks::{self, Checks};
use crate::files;

const LARGEST: u64 = 32 << 30;
/// As much of an ELF header as names the machine.
const HEAD: usize = 20;

pub struct Shelf {
    dir: PathBuf,
    checks: Checks,
    originals: Mutex<HashMap<Sha256, Original>>,
}

/// Where a program that comes with the coordinator can be had again.
#[derive(Clone)]
pub enum Original {
    BuiltIn(&'static [u8]),
    File(PathBuf),
}

/// What has become of a file that was found damaged.
#[derive(Debug, PartialEq, Eq)]
pub enum Damaged {
    Replaced,
    Removed,
}

/// A file that has arrived whole but is not on the shelf. Dropping it deletes it.
pub struct Incoming {
    file: NamedTempFile,
    head: Vec<u8>,
    pub artifact: Artifact,
}

impl Shelf {
    pub fn open(dir: PathBuf) -> Result<Self> {
        files::create_private_dir(&dir)?;
        files::clear_unfinished(&dir)?;
        Ok(Self { dir, checks: Checks::default(), originals: Mutex::default() })
    }

    pub fn path(&self, digest: Sha256) -> PathBuf {
        self.dir.join(digest.to_string())
    }

    pub fn list(&self) -> Result<Vec<Sha256>> {
        let entries =
            std::fs::read_dir(&self.dir).with_context(|| format!("cannot read {}", self.dir.display()))?;
        Ok(entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
    }

    pub fn has(&self, digest: Sha256) -> bool {
        self.path(digest).is_file()
    }

    /// By its size alone. Its content is checked when it is sent.
    pub fn holds(&self, artifact: Artifact) -> bool {
        self.path(artifact.sha256).metadata().is_ok_and(|found| found.len() == artifact.size)
    }

    /// Writes a stream to disk, hashing it on the way.
    pub async fn receive<B: AsRef<[u8]>, E>(
        &self,
        stream: impl Stream<Item = Result<B, E>>,
    ) -> Result<Incoming>
    where
        anyhow::Error: From<E>,
    {
        let cannot_write = || format!("cannot write to {}", self.dir.display());
        let file = files::begin_in(&self.dir).with_context(cannot_write)?;
        let mut writer = BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file.reopen()?));
        let (mut hasher, mut size, mut head) = (Hasher::default(), 0, Vec::new());
        let mut stream = std::pin::pin!(stream);
        while let Some(chunk) = stream.next().await {
            let chunk = chunk.map_err(anyhow::Error::from).context("the transfer broke off")?;
            let chunk = chunk.as_ref();
            size += chunk.len() as u64;
            ensure!(size <= LARGEST, "the file is over {} GiB", LARGEST >> 30);
            head.extend(chunk.iter().take(HEAD - head.len()));
            hasher.update(chunk);
            writer.write_all(chunk).await.with_context(cannot_write)?;
        }
        writer.flush().await.with_context(cannot_write)?;
        Ok(Incoming { file, head, artifact: Artifact { sha256: hasher.finish(), size } })
    }

    pub async fn keep(&self, incoming: Incoming) -> Result<Artifact> {
        let digest = incoming.artifact.sha256;
        let path = self.path(digest);
        let kept = spawn_blocking(move || files::persist(incoming.file, &path)).await?;
        kept.with_context(|| format!("cannot write to {}", self.dir.display()))?;
        self.checks.note(digest, &self.path(digest), Duration::ZERO);
        Ok(incoming.artifact)
    }

    /// Shelves a program for `arch`. One that is there already needs no room on the disk.
    pub async fn stock(&self, original: Original, arch: Arch) -> Result<Sha256> {
        let bytes = original.read()?;
        check_runs_on(&bytes, arch)?;
        let digest = Sha256::of(&bytes);
        if !std::fs::read(self.path(digest)).is_ok_and(|present| present == *bytes) {
            self.put(&bytes).await?;
        }
        self.originals.lock().expect("no holder panics").insert(digest, original);
        Ok(digest)
    }

    async fn put(&self, bytes: &[u8]) -> Result<Artifact> {
        self.keep(self.receive(futures_util::stream::iter([anyhow::Ok(bytes)])).await?).await
    }

    /// True for one caller now and then, and at once after the file has been written to.
    pub fn is_due_for_check(&self, digest: Sha256) -> bool {
        self.checks.claim(digest, &self.path(digest))
    }

    /// Reads the whole file, and does not leave it on the shelf unless it has its digest.
    pub async fn check(&self, digest: Sha256) -> Result<Option<Damaged>> {
        let (path, began) = (self.path(digest), Instant::now());
        let removed = spawn_blocking(move || checks::remove_if_damaged(&path, digest)).await?;
        if !removed.with_context(|| format!("cannot check {}", self.path(digest).display()))? {
            self.checks.note(digest, &self.path(digest), began.elapsed());
            return Ok(None);
        }
        let original = self.originals.lock().expect("no holder panics").get(&digest).cloned();
        let bytes = original.and_then(|original| original.read().ok());
        Ok(Some(match bytes.filter(|bytes| Sha256::of(bytes) == digest) {
            Some(bytes) => self.put(&bytes).await.map(|_| Damaged::Replaced)?,
            None => Damaged::Removed,
        }))
    }
}

impl Original {
    fn read(&self) -> Result<Cow<'static, [u8]>> {
        Ok(match self {
            Self::BuiltIn(bytes) => Cow::Borrowed(bytes),
            Self::File(path) => std::fs::read(path)?.into(),
        })
    }
}

impl Incoming {
    /// Catches an error page, an archive, or a binary for another architecture.
    pub fn check_runs_on(&self, arch: Arch) -> Result<()> {
        check_runs_on(&self.head, arch)
    }
}

fn check_runs_on(head: &[u8], arch: Arch) -> Result<()> {
    if head.starts_with(b"#!") {
        return Ok(());
    }
    let built_for = built_for(head).context("the file is not a Linux program for amd64, arm64 or arm")?;
    ensure!(built_for == arch, "the file is a program for {built_for}, not {arch}");
    Ok(())
}

/// The architecture of the program that starts with these bytes.
pub fn built_for(head: &[u8]) -> Option<Arch> {
    match head.get(..HEAD)? {
        [0x7f, b'E', b'L', b'F', .., 62, 0] => Some(Arch::Amd64),
        [0x7f, b'E', b'L', b'F', .., 183, 0] => Some(Arch::Arm64),
        [0x7f, b'E', b'L', b'F', .., 40, 0] => Some(Arch::Arm),
        _ => None,
    }
}
