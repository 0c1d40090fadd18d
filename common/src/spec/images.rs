//! `images`: archives for sites with no registry in reach.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::sources::{check_url, is_url};
use super::types::{Layer, Pool, Spec};
use crate::digest::Sha256;
use crate::distro::{Arch, Distro, Role};
use crate::ids::NodeName;
use crate::secret::Secret;
use crate::wire::{Reason, Remote};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageEntry {
    /// A tar archive of images: a file relative to the spec, or a URL with `sha256`. Only k3s takes a
    /// compressed one.
    pub source: String,
    /// The archive's digest.
    pub sha256: Option<Sha256>,
    /// Gives it only to nodes of this architecture.
    pub arch: Option<Arch>,
    /// `validate` passes while a local `source` cannot be read, and says so. `apply` still needs it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub check_at_apply: bool,
}

impl ImageEntry {
    fn remote(&self) -> Option<Remote> {
        Some(Remote { sha256: self.sha256?, url: is_url(&self.source).then(|| Secret::new(&self.source)) })
    }
}

pub(super) fn check(path: &Path, images: &[ImageEntry], distro: Distro, problems: &Problems<'_>) {
    for (index, image) in images.iter().enumerate() {
        let path = path.index(index).key("source");
        let name = image.source.split('?').next().unwrap_or_default().to_ascii_lowercase();
        let compressed = [".gz", ".tgz", ".zst", ".bz2", ".lz4", ".xz"].iter().any(|end| name.ends_with(end));
        match is_url(&image.source).then(|| check_url(&image.source)) {
            Some(Err(cause)) => problems.error(&path, cause),
            Some(Ok(())) if image.sha256.is_none() => {
                problems.error(&path, "a URL needs `sha256` beside it, so that nothing unverified is run")
            }
            _ if compressed && distro == Distro::K0s => {
                problems.error(&path, "k0s imports only plain tar archives; decompress this one")
            }
            _ => {}
        }
    }
}

pub(super) fn resolve(layers: &[Layer<'_>], role: Role, arch: Arch) -> Result<Vec<Remote>, Reason> {
    let entries = layers.iter().flat_map(|layer| layer.images);
    (entries.filter(|image| role.runs_pods() && image.arch.is_none_or(|only| only == arch)))
        .map(|image| image.remote().ok_or_else(|| Reason::new("an archive was not sent with the spec")))
        .collect()
}

impl Spec {
    /// The archives that lie beside the spec. They are too large to be sent inside it.
    pub fn local_images(&mut self) -> impl Iterator<Item = &mut ImageEntry> {
        let pools = self.pools.values_mut().map(|pool| &mut pool.images);
        let nodes = self.nodes.values_mut().map(|node| &mut node.images);
        [&mut self.images]
            .into_iter()
            .chain(pools)
            .chain(nodes)
            .flatten()
            .filter(|image| !is_url(&image.source))
    }

    /// The archives for a machine of this pool, and of this name if it is known yet.
    pub fn images_of_pool(
        &self,
        pool: &Pool,
        node: Option<&NodeName>,
        arch: Arch,
    ) -> Result<Vec<Remote>, Reason> {
        let entry = node.and_then(|name| self.nodes.get(name)).map(|entry| entry.layer());
        let layers: Vec<_> = [self.layer(), pool.layer()].into_iter().chain(entry).collect();
        resolve(&layers, pool.role, arch)
    }

    /// Every file that some node fetches by its digest.
    pub fn remotes(&self) -> Vec<Remote> {
        let mut remotes = Vec::new();
        for (_, layer) in self.layers() {
            remotes.extend(layer.host.files.iter().filter_map(|file| file.remote()));
            remotes.extend(layer.images.iter().filter_map(ImageEntry::remote));
        }
        remotes
    }
}
