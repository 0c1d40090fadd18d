//! Gets each distro binary once for the whole fleet, from upstream or from an operator.

use std::sync::Arc;

use anyhow::anyhow;
use muster_common::distro::{Arch, Version};
use muster_common::wire::{Artifact, Pending, Reason};

use super::Coordinator;
use super::downloads::Wanted;
use crate::artifacts::{FetchError, Incoming};
use crate::error::{Error, Result};
use crate::store::{Event, EventKind};

impl Coordinator {
    /// The binary if it is here, else why not. Asking starts its download.
    pub(crate) async fn binary(self: &Arc<Self>, version: &Version, arch: Arch) -> Result<Pending<Artifact>> {
        let known = self.store().read().await?.artifact(version, arch).await?;
        if let Some(artifact) = known.filter(|artifact| self.equipment.artifacts.holds(*artifact)) {
            return Ok(Pending::Ready(artifact));
        }
        let lost = if known.is_some() { "its cached copy was damaged or lost, and " } else { "" };
        let failure = self.download(Wanted::Binary(version.clone(), arch));
        let distro = version.distro();
        Ok(Pending::Awaited(match failure {
            None => Reason::new(format!("the coordinator is downloading {distro} {version} for {arch}")),
            Some(cause) => Reason::new(format!("the coordinator cannot get {distro} {version} for {arch}: {lost}{cause}")).with_fix(
                format!("it keeps trying; without internet, run `muster artifact add {distro} {version} FILE --arch {arch}`"),
            ),
        }))
    }

    pub(super) async fn shelved(&self, version: &Version, arch: Arch) -> anyhow::Result<Option<Artifact>> {
        let known = self.store().read().await?.artifact(version, arch).await?;
        Ok(known.filter(|artifact| self.equipment.artifacts.holds(*artifact)))
    }

    pub(super) async fn download_binary(&self, version: &Version, arch: Arch) -> Result<(), FetchError> {
        self.copy_files().await;
        let clusters = self.store().read().await?.clusters().await?;
        if !clusters.iter().any(|cluster| {
            cluster.blueprint().version == *version || cluster.state.control.oldest_version() == Some(version)
        }) || self.shelved(version, arch).await?.is_some()
        {
            return Ok(());
        }
        let incoming = self.equipment.upstream.download(version, arch, &self.equipment.artifacts).await?;
        let artifact = self.equipment.artifacts.keep(incoming).await?;
        let mut session = self.store().write().await?;
        match session.artifact(version, arch).await? {
            Some(known) if known != artifact && !self.equipment.artifacts.holds(known) => {
                return Err(anyhow!(
                    "the cached file is gone, and upstream's is not the same: {}",
                    known.sha256
                )
                .into());
            }
            // An operator was quicker.
            Some(_) => return Ok(()),
            None => session.save_artifact(version, arch, artifact).await?,
        }
        session.commit().await?;
        let event = Event::new(
            EventKind::ArtifactAdded,
            format!("downloaded {version} for {arch}, sha256 {}", artifact.sha256),
        );
        Ok(self.record(event).await.map_err(Error::into_anyhow)?)
    }

    /// A wrong file can be corrected until a cluster runs on it.
    pub async fn add_binary(
        &self,
        version: &Version,
        arch: Arch,
        incoming: Incoming,
        operator: &str,
    ) -> Result<Artifact> {
        incoming.check_runs_on(arch).map_err(Error::bad_request)?;
        let artifact = self.equipment.artifacts.keep(incoming).await?;
        let mut session = self.store().write().await?;
        if let Some(known) = session.artifact(version, arch).await?.filter(|known| *known != artifact) {
            let clusters = session.clusters().await?;
            if let Some(user) = clusters
                .iter()
                .find(|cluster| cluster.state.control.runs(version, &cluster.blueprint().version))
            {
                let (name, digest) = (user.name(), known.sha256);
                return Err(Error::conflict(format!(
                    "cluster {name} runs another file as {version} for {arch}: sha256 {digest}"
                )));
            }
        }
        session.save_artifact(version, arch, artifact).await?;
        session.commit().await?;
        self.wake_everyone();
        self.share_files().await;
        let message = format!("{operator} added {version} for {arch}, sha256 {}", artifact.sha256);
        self.record(Event::new(EventKind::ArtifactAdded, message)).await?;
        Ok(artifact)
    }
}
