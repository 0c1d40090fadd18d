//! A folder of files named by their digest.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures_util::{Stream, StreamExt};
use muster_common::digest::{Hasher, Sha256};
use muster_common::distro::Arch;
use muster_common::wire::Artifact;
use tempfile::NamedTempFile;
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::files;

const LARGEST: u64 = 32 << 30;
const PARTIAL: &str = "partial-";
/// As much of an ELF header as names the machine.
const HEAD: usize = 20;

pub struct Shelf {
    dir: PathBuf,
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
        for entry in std::fs::read_dir(&dir)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(PARTIAL) {
                std::fs::remove_file(entry.path())?;
            }
        }
        Ok(Self { dir })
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
        let file = NamedTempFile::with_prefix_in(PARTIAL, &self.dir).with_context(cannot_write)?;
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
        let path = self.path(incoming.artifact.sha256);
        let kept = tokio::task::spawn_blocking(move || files::persist(incoming.file, &path)).await?;
        kept.with_context(|| format!("cannot write to {}", self.dir.display())).map(|()| incoming.artifact)
    }
}

impl Incoming {
    /// Catches an error page, an archive, or a binary for another architecture.
    pub fn check_runs_on(&self, arch: Arch) -> Result<()> {
        if self.head.starts_with(b"#!") {
            return Ok(());
        }
        let built_for =
            built_for(&self.head).context("the file is not a Linux program for amd64, arm64 or arm")?;
        ensure!(built_for == arch, "the file is a program for {built_for}, not {arch}");
        Ok(())
    }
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
