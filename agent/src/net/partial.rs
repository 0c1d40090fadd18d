//! A download that can be resumed, and gets its name only once its digest has been checked.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::RANGE;
use muster_common::digest::{Hasher, Sha256};

use super::Request;
use crate::system::fs;

/// Only a lack of progress ends a download; a slow link may take as long as it needs.
const STALL_LIMIT: Duration = Duration::from_secs(if cfg!(test) { 2 } else { 20 });
/// Writing back as the download runs leaves little to wait for at its end.
const FLUSH_EVERY: u64 = 32 << 20;

/// Hashed as far as it goes.
pub struct Partial {
    target: PathBuf,
    file: File,
    pub length: u64,
    hasher: Hasher,
}

impl Partial {
    /// Takes up what an earlier try left for `target`, and clears away what tries for others left.
    pub async fn open(target: &Path) -> Result<Self> {
        let target = target.to_owned();
        fs::unblocked(move || Self::read(target)).await
    }

    /// Moves `file` in, in place of what an earlier try left.
    pub async fn from_file(file: PathBuf, target: &Path) -> Result<Self> {
        let target = target.to_owned();
        fs::unblocked(move || {
            let path = unfinished(&target);
            fs::create_folder(fs::parent(&path), 0o700)?;
            fs::rename(&file, &path).or_else(|_| fs::copy(&file, &path, 0o600))?;
            fs::remove(&file)?;
            Self::read(target)
        })
        .await
    }

    fn read(target: PathBuf) -> Result<Self> {
        let path = unfinished(&target);
        fs::create_folder(fs::parent(&path), 0o700)?;
        (fs::list(fs::parent(&path))?.iter())
            .filter(|other| **other != path && **other == unfinished(other))
            .try_for_each(|other| fs::remove(other))?;
        let failed = || format!("cannot open {}", path.display());
        let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path);
        let mut partial =
            Self { target, file: file.with_context(failed)?, length: 0, hasher: Hasher::default() };
        let mut buffer = vec![0; 64 << 10];
        loop {
            match partial.file.read(&mut buffer).with_context(failed)? {
                0 => return Ok(partial),
                count => partial.count(&buffer[..count]),
            }
        }
    }

    fn count(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.length += bytes.len() as u64;
    }

    /// False after a write that failed halfway.
    pub fn is_whole(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.len() == self.length)
    }

    /// `request`, for what is missing.
    pub fn for_the_rest(&self, request: Request) -> Request {
        if self.length == 0 { request } else { request.header(RANGE, format!("bytes={}-", self.length)) }
    }

    /// Takes in the answer to [`Self::for_the_rest`], which may be the whole file again.
    pub async fn append(&mut self, response: hyper::Response<Incoming>) -> Result<()> {
        let path = unfinished(&self.target);
        let unwritable = || format!("cannot write {}", path.display());
        match response.status() {
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(()),
            StatusCode::PARTIAL_CONTENT => {}
            _ => {
                (self.length, self.hasher) = (0, Hasher::default());
                self.file.set_len(0).with_context(unwritable)?;
            }
        }
        let (mut body, mut flushed) = (response.into_body(), self.length);
        let stalled = |_| anyhow!("the download stalled");
        while let Some(frame) = tokio::time::timeout(STALL_LIMIT, body.frame()).await.map_err(stalled)? {
            let Ok(bytes) = frame.context("the download broke off")?.into_data() else { continue };
            self.file.write_all(&bytes).with_context(unwritable)?;
            self.count(&bytes);
            if self.length - flushed >= FLUSH_EVERY {
                flushed = self.length;
                start_writing_back(&path);
            }
        }
        Ok(())
    }

    pub async fn finish(self, expected: Sha256) -> Result<()> {
        let Self { target, file, hasher, .. } = self;
        let (path, found) = (unfinished(&target), hasher.finish());
        if found != expected {
            fs::remove(&path)?;
        }
        ensure!(found == expected, "the download has the digest {found}, not {expected}");
        fs::unblocked(move || {
            let stored = file.sync_all();
            // A file that is open for writing cannot be run.
            drop(file);
            stored
                .and_then(|()| fs::rename(&path, &target))
                .with_context(|| format!("cannot write {}", target.display()))
        })
        .await
    }
}

fn unfinished(target: &Path) -> PathBuf {
    target.with_extension("part")
}

/// Through a handle of its own, so that a write error is still reported to the final sync.
fn start_writing_back(path: &Path) {
    if let Ok(reader) = File::open(path) {
        tokio::task::spawn_blocking(move || reader.sync_data());
    }
}
