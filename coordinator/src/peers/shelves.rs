//! Every coordinator keeps a copy of every other's binaries and files, so that none is lost with one of them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use muster_common::digest::Sha256;
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::PATIENCE;
use crate::artifacts::Shelf;
use crate::fleet::Coordinator;
use crate::store::Member;

/// Makes up for a copy that failed.
const LOOK_EVERY: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub struct Inventory {
    agents: Vec<Sha256>,
    artifacts: Vec<Sha256>,
}

impl Coordinator {
    pub fn inventory(&self) -> Result<Inventory> {
        Ok(Inventory {
            agents: self.equipment.agent_shelf.list()?,
            artifacts: self.equipment.artifacts.list()?,
        })
    }

    pub(crate) async fn keep_copies(self: Arc<Self>) {
        loop {
            self.copy_files().await;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Fetches what the others have and this one lacks. Says whether all of it came.
    pub async fn copy_files(&self) -> bool {
        let (_alone, mut whole) = (self.peers.copying.lock().await, true);
        for peer in self.peers.others() {
            if let Err(error) = self.copy_from(&peer).await {
                tracing::warn!("cannot copy files from {}; check its --peer-url: {error:#}", peer.url);
                whole = false;
            }
        }
        whole
    }

    async fn copy_from(&self, peer: &Member) -> Result<()> {
        let listed = self.peers.request(peer, Method::GET, "files").timeout(PATIENCE).send().await?;
        let Inventory { agents, artifacts } = listed.error_for_status()?.json().await?;
        let mut outcome = Ok(());
        for (shelf, digests) in
            [(&self.equipment.agent_shelf, agents), (&self.equipment.artifacts, artifacts)]
        {
            for digest in digests.into_iter().filter(|digest| !shelf.has(*digest)) {
                // One damaged file must not keep the others back.
                let copied = self.copy_file(peer, shelf, digest).await;
                outcome = outcome.and(copied.with_context(|| format!("the file {digest}")));
            }
        }
        outcome
    }

    async fn copy_file(&self, peer: &Member, shelf: &Shelf, digest: Sha256) -> Result<()> {
        let request = self.peers.request(peer, Method::GET, &format!("files/{digest}"));
        let incoming = shelf.receive(request.send().await?.error_for_status()?.bytes_stream()).await?;
        ensure!(incoming.artifact.sha256 == digest, "it is damaged there");
        shelf.keep(incoming).await?;
        self.wake_everyone();
        Ok(())
    }

    /// Has the others copy what is new here, and look at their nodes' assignments again.
    pub async fn share_files(&self) {
        let ask = async |peer: Member| {
            let asked = self.peers.request(&peer, Method::POST, "files").send().await;
            if let Err(error) = asked.and_then(reqwest::Response::error_for_status) {
                tracing::warn!("{} has no copy of a new file yet: {:#}", peer.url, anyhow::anyhow!(error));
            }
        };
        join_all(self.peers.others().into_iter().map(ask)).await;
    }
}
