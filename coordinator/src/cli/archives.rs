//! The archives of images beside a spec, which are uploaded by themselves.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use muster_common::digest::Sha256;
use muster_common::spec::ImageEntry;
use muster_common::wire::RefusalCode;
use reqwest::Method;
use tokio_util::io::ReaderStream;

use super::client::{Client, is_refusal};
use crate::api::StoredArtifact;
use crate::fleet::Coordinator;

pub struct Archive {
    path: PathBuf,
    pub sha256: Sha256,
}

impl Archive {
    pub fn find(folder: &Path, entry: &ImageEntry) -> Result<Self> {
        let path = folder.join(&entry.source);
        let sha256 = digest(&path).with_context(|| format!("images: cannot read {}", path.display()))?;
        let expected = entry.sha256.unwrap_or(sha256);
        ensure!(sha256 == expected, "images: {} has the digest {sha256}, not {expected}", path.display());
        Ok(Self { path, sha256 })
    }

    /// Unless the coordinator has it.
    pub async fn upload(&self, client: &Client) -> Result<()> {
        let route = ["files", &self.sha256.to_string()];
        match client.tell(Method::GET, &route, None).await {
            Err(error) if is_refusal(&error, RefusalCode::NotFound) => {}
            answer => return answer,
        }
        eprintln!("Uploading {}", self.path.display());
        let body = reqwest::Body::wrap_stream(self.open().await?);
        client.fetch::<StoredArtifact>(client.request(Method::PUT, &route)?.body(body)).await.map(drop)
    }

    /// The same, for a coordinator in this process.
    pub async fn hand_to(&self, coordinator: &Coordinator) -> Result<()> {
        if !coordinator.equipment.artifacts.has(self.sha256) {
            let incoming = coordinator.equipment.artifacts.receive(self.open().await?).await?;
            coordinator.add_file(self.sha256, incoming).await.map_err(crate::error::Error::into_anyhow)?;
        }
        Ok(())
    }

    async fn open(&self) -> Result<ReaderStream<tokio::fs::File>> {
        let file = tokio::fs::File::open(&self.path).await;
        Ok(ReaderStream::with_capacity(
            file.with_context(|| format!("cannot read {}", self.path.display()))?,
            1 << 20,
        ))
    }
}

fn digest(path: &Path) -> std::io::Result<Sha256> {
    crate::files::digest_of(std::fs::File::open(path)?)
}
