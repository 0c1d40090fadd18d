//! The loop that fetches the distro's binary while the host is being set up.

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
use muster_common::digest::Hasher;
use muster_common::wire::{Artifact, Reason, Step, StepState, route};

use super::Link;
use super::session::Session;
use super::trouble::Trouble;
use crate::agent::{Agent, announce, follow};
use crate::backoff::{Backoff, EAGER, PATIENT};
use crate::net::Request;

use crate::system::{Root, fs, programs};

/// Only a lack of progress ends a download; a slow link may take as long as it needs.
const STALL_LIMIT: Duration = Duration::from_secs(20);
/// Writing back as the download runs leaves little to wait for at its end.
const FLUSH_EVERY: u64 = 32 << 20;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Download {
    #[default]
    UnderWay,
    /// Being tried again.
    Troubled(Reason),
    Done,
}

/// A file has this name only once its digest has been checked. It lies beside its final place, so that
/// installing it copies nothing even where /var is a filesystem of its own.
pub fn downloaded_file(root: &Root, artifact: &Artifact) -> Result<PathBuf> {
    Ok(root.at(programs::writable_folder(root)?).join(".muster-downloads").join(artifact.sha256.to_string()))
}

pub async fn download(agent: &Agent, link: &Link) {
    follow(&agent.wanted, async |wanted| {
        announce(&agent.downloaded, Download::UnderWay);
        let Some(artifact) = wanted else { return };
        agent.board.mark(&Step::DOWNLOAD, StepState::Running);
        let mut backoff = Backoff::default();
        let mut partial = None;
        while let Err(trouble) = fetch(agent, link, artifact, &mut partial).await {
            announce(&agent.downloaded, Download::Troubled(trouble.reason()));
            // Starting over costs the coordinator the whole file.
            let cap = if partial.is_some() { EAGER } else { PATIENT };
            link.pause(trouble.pause(&mut backoff, cap)).await;
        }
        agent.board.mark(&Step::DOWNLOAD, StepState::Done);
        announce(&agent.downloaded, Download::Done);
    })
    .await
}

/// Leaves in `kept` whatever the next try can build on.
async fn fetch(
    agent: &Agent,
    link: &Link,
    artifact: Artifact,
    kept: &mut Option<Partial>,
) -> Result<(), Trouble> {
    let target = downloaded_file(&agent.root, &artifact)?;
    if target.exists() {
        return Ok(());
    }
    let path = target.with_extension("part");
    let mut partial = match kept.take() {
        Some(partial) => partial,
        None => fs::unblocked(move || Partial::open(&path)).await?,
    };
    if partial.length < artifact.size {
        let mut request = Request::get(format!("{}/{}", route::ARTIFACTS, artifact.sha256));
        if partial.length > 0 {
            request = request.header(RANGE, format!("bytes={}-", partial.length));
        }
        let mut session = Session::new(link);
        let response = match session.begin(&request).await {
            Ok(response) => response,
            Err(trouble) => {
                *kept = Some(partial);
                return Err(trouble);
            }
        };
        announce(&agent.downloaded, Download::UnderWay);
        if response.status() != StatusCode::PARTIAL_CONTENT {
            partial.restart()?;
        }
        if let Err(error) = partial.append(response.into_body(), artifact.size).await {
            *kept = partial.is_whole().then_some(partial);
            return Err(error.into());
        }
    }
    Ok(fs::unblocked(move || partial.finish(artifact, &target)).await?)
}

/// An unfinished download, hashed as far as it goes.
struct Partial {
    path: PathBuf,
    file: File,
    length: u64,
    hasher: Hasher,
}

impl Partial {
    fn open(path: &Path) -> Result<Self> {
        fs::create_folders(fs::parent(path), 0o700)?;
        fs::list(fs::parent(path))?
            .iter()
            .filter(|other| *other != path)
            .try_for_each(|other| fs::remove(other))?;
        let failed = || format!("cannot open {}", path.display());
        let file = OpenOptions::new().read(true).append(true).create(true).mode(0o700).open(path);
        let mut partial = Self {
            path: path.into(),
            file: file.with_context(failed)?,
            length: 0,
            hasher: Hasher::default(),
        };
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
    fn is_whole(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.len() == self.length)
    }

    fn restart(&mut self) -> Result<()> {
        (self.length, self.hasher) = (0, Hasher::default());
        self.file.set_len(0).with_context(|| format!("cannot empty {}", self.path.display()))
    }

    async fn append(&mut self, mut body: Incoming, size: u64) -> Result<()> {
        let mut flushed = self.length;
        while self.length < size {
            let frame = tokio::time::timeout(STALL_LIMIT, body.frame()).await;
            let frame =
                frame.map_err(|_| anyhow!("the download stalled"))?.context("the download ended early")?;
            let Ok(bytes) = frame.context("the download broke off")?.into_data() else { continue };
            self.file.write_all(&bytes).with_context(|| format!("cannot write {}", self.path.display()))?;
            self.count(&bytes);
            if self.length - flushed >= FLUSH_EVERY {
                flushed = self.length;
                start_writing_back(&self.path);
            }
        }
        Ok(())
    }

    fn finish(self, artifact: Artifact, target: &Path) -> Result<()> {
        let found = self.hasher.finish();
        if found != artifact.sha256 {
            fs::remove(&self.path)?;
        }
        ensure!(found == artifact.sha256, "the download has the digest {found}, not {}", artifact.sha256);
        let stored = self.file.sync_all();
        // A file that is open for writing cannot be run.
        drop(self.file);
        stored
            .and_then(|()| fs::rename(&self.path, target))
            .with_context(|| format!("cannot write {}", target.display()))
    }
}

/// Through a handle of its own, so that a write error is still reported to the final sync.
fn start_writing_back(path: &Path) {
    if let Ok(reader) = File::open(path) {
        tokio::task::spawn_blocking(move || reader.sync_data());
    }
}
