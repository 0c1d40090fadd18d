//! Which binary each release is.

use anyhow::Result;
use muster_common::distro::{Arch, Version};
use muster_common::wire::Artifact;

use super::sql::query;
use super::{Session, json};

impl Session<'_> {
    pub async fn artifact(&mut self, version: &Version, arch: Arch) -> Result<Option<Artifact>> {
        let select = query("SELECT document FROM artifacts WHERE version = $1 AND arch = $2");
        self.document(select.bind(version.as_str()).bind(arch.as_str())).await
    }

    pub async fn save_artifact(&mut self, version: &Version, arch: Arch, artifact: Artifact) -> Result<()> {
        let upsert = query(
            "INSERT INTO artifacts VALUES ($1, $2, $3) ON CONFLICT (version, arch) DO UPDATE SET document = excluded.document",
        );
        self.execute(upsert.bind(version.as_str()).bind(arch.as_str()).bind(json(&artifact)?)).await.map(drop)
    }
}
