//! The files that nodes fetch by their digest: a spec's URLs, and its archives of images.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_common::digest::Sha256;
use muster_common::spec::Spec;
use muster_common::text::printable;
use muster_common::wire::{Artifact, Reason, RefusalCode, Remote};

use super::Coordinator;
use super::downloads::Wanted;
use crate::artifacts::{FetchError, Incoming, download_file, shown};
use crate::error::{Error, Result};

impl Coordinator {
    /// Why a node cannot have all of these yet. Asking starts their downloads.
    pub(crate) fn missing_file<'a>(
        self: &Arc<Self>,
        remotes: impl IntoIterator<Item = &'a Remote>,
    ) -> Option<Reason> {
        let missing = remotes.into_iter().filter(|remote| !self.equipment.artifacts.has(remote.sha256));
        let reasons: Vec<_> = missing.map(|remote| self.await_file(remote)).collect();
        // One that needs a person comes first.
        reasons.into_iter().min_by_key(|reason| reason.fix.is_none())
    }

    fn await_file(self: &Arc<Self>, remote: &Remote) -> Reason {
        let Some(url) = &remote.url else {
            return Reason::new("an archive of `images` was damaged or is gone from the coordinator's cache")
                .with_fix("apply the spec again");
        };
        match self.download(Wanted::File(remote.sha256)) {
            None => Reason::new(format!("the coordinator is downloading {}", shown(url.expose()))),
            Some(cause) => Reason::new(format!("the coordinator cannot get a file of the spec: {cause}"))
                .with_fix(
                    "it keeps trying; check the URL and `sha256`, and that the coordinator can reach it",
                ),
        }
    }

    /// Looks the URL up at each try, since a spec may have been corrected.
    pub(super) async fn download_file(&self, sha256: Sha256) -> Result<(), FetchError> {
        self.copy_files().await;
        let clusters = self.store().read().await?.clusters().await?;
        let remotes = clusters.iter().flat_map(|cluster| cluster.spec().remotes());
        let mut urls: Vec<_> =
            remotes.filter(|remote| remote.sha256 == sha256).filter_map(|r| r.url).collect();
        urls.dedup();
        let (shelf, mut outcome) = (&self.equipment.artifacts, Ok(()));
        for url in urls {
            if shelf.has(sha256) {
                return Ok(());
            }
            outcome = match download_file(url.expose(), sha256, shelf).await {
                Ok(incoming) => Ok(shelf.keep(incoming).await.map(drop)?),
                Err(error) => Err(error),
            };
        }
        outcome
    }

    pub async fn add_file(&self, expected: Sha256, incoming: Incoming) -> Result<Artifact> {
        let found = incoming.artifact.sha256;
        if found != expected {
            return Err(Error::bad_request(format!("the file has the digest {found}, not {expected}")));
        }
        let artifact = self.equipment.artifacts.keep(incoming).await?;
        self.wake_everyone();
        self.share_files().await;
        Ok(artifact)
    }

    /// Writes into the spec the digests of its own archives, each of which has been uploaded.
    pub(super) fn pin_images(&self, spec: &mut Spec, archives: &BTreeMap<String, Sha256>) -> Result<()> {
        for image in spec.local_images() {
            let sha256 = image.sha256.or(archives.get(&image.source).copied());
            image.sha256 =
                Some(sha256.filter(|sha256| self.equipment.artifacts.has(*sha256)).ok_or_else(|| {
                    let name = printable(&image.source, 200);
                    Error::refused(
                        RefusalCode::InvalidSpec,
                        format!("the archive {name} has not been uploaded, and nothing was stored"),
                    )
                })?);
        }
        Ok(())
    }
}
