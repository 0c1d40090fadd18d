//! What the coordinator contributes to an image.

use std::sync::Arc;

use anyhow::Context;
use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::ids::{NodeName, PoolName, TokenId};
use muster_common::secret::Secret;
use muster_common::spec::Vars;
use muster_common::text::unknown;
use muster_common::wire::{Pending, Reason};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::artifacts::Shelf;
use crate::error::{Error, Result};
use crate::fleet::{Coordinator, UserDataRequest};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KitRequest {
    pub arch: Arch,
    /// Adds the distro's binary.
    #[serde(default)]
    pub with_distro: bool,
    /// Adds the archives of the spec's `images`.
    #[serde(default)]
    pub with_images: bool,
    /// This, `vars` and `tokenId` choose the token, as they do for user-data.
    pub name: Option<NodeName>,
    #[serde(default)]
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub vars: Vars,
    pub token_id: Option<TokenId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kit {
    pub urls: Vec<CoordinatorUrl>,
    pub ca_sha256: Sha256,
    pub proxy: Option<Secret>,
    pub token: Secret,
    pub token_id: TokenId,
    pub agent: KitFile,
    /// What a node would otherwise download.
    pub files: Vec<KitFile>,
    pub warnings: Vec<String>,
}

/// It is at `/api/v1/files/{sha256}/content`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct KitFile {
    /// What it is, for a person.
    pub title: String,
    pub sha256: Sha256,
    pub size: u64,
}

impl KitFile {
    fn on(shelf: &Shelf, sha256: Sha256, title: String) -> Result<Self> {
        let found = shelf.path(sha256).metadata().with_context(|| format!("cannot read {title}"))?;
        Ok(Self { title, sha256, size: found.len() })
    }
}

impl Coordinator {
    /// Unavailable while a file is being downloaded. No token is made until all are here.
    pub async fn image_kit(
        self: &Arc<Self>,
        cluster: &str,
        pool: &str,
        request: KitRequest,
        operator: &str,
    ) -> Result<Kit> {
        let arch = request.arch;
        // Not the one in the token's user-data, which may be too old to look for baked files.
        let agent = self.agents().get(&arch).copied().ok_or_else(|| {
            Error::conflict(format!(
                "the coordinator has no agent for {arch}; start it with --agent-dir, and muster-agent-{arch} in that folder"
            ))
        })?;
        let agent = KitFile::on(&self.equipment.agent_shelf, agent, format!("the agent for {arch}"))?;
        let (files, lacking) = self.kit_files(cluster, pool, &request).await?;

        let KitRequest { name, vars, token_id, .. } = request;
        let choice = UserDataRequest { name, vars, token_id, ..Default::default() };
        let (parts, mut warnings) = self.ingredients(cluster, pool, choice, operator).await?;
        let token_id = parts.token.id.clone();
        let statuses = self.token_statuses(Some(cluster)).await?;
        let state = statuses.iter().find(|token| token.id == token_id).map(|token| token.state);
        if let Some(state) =
            state.filter(|state| *state != crate::fleet::TokenState::Active).map(|it| it.as_str())
        {
            return Err(Error::conflict(format!(
                "token {token_id} is {state}, so no clone could enroll; make another with `muster token create {cluster}/{pool}`"
            )));
        }
        warnings.extend(lacking);
        Ok(Kit {
            urls: parts.urls,
            ca_sha256: parts.ca,
            proxy: parts.proxy,
            token: parts.token.to_secret(),
            token_id,
            agent,
            files,
            warnings,
        })
    }

    /// With a warning if what was asked for comes to nothing.
    async fn kit_files(
        self: &Arc<Self>,
        cluster: &str,
        pool: &str,
        request: &KitRequest,
    ) -> Result<(Vec<KitFile>, Option<String>)> {
        let cluster = self.cluster_named(cluster).await?;
        let (spec, version, arch) = (cluster.spec(), &cluster.blueprint().version, request.arch);
        let (_, entry) = spec.pools.iter().find(|(name, _)| name.as_str() == pool).ok_or_else(|| {
            Error::not_found(unknown(
                "pool",
                pool,
                &spec.pools.keys().map(PoolName::as_str).collect::<Vec<_>>(),
            ))
        })?;
        let mut wanted = Vec::new();
        if request.with_distro {
            match self.binary(version, arch).await? {
                Pending::Ready(binary) => wanted.push((binary.sha256, format!("{} {version}", spec.distro))),
                Pending::Awaited(reason) => return Err(awaited(reason)),
            }
        }
        let mut warning = None;
        if request.with_images {
            let archives = spec.images_of_pool(entry, request.name.as_ref(), arch).map_err(awaited)?;
            if let Some(reason) = self.missing_file(&archives) {
                return Err(awaited(reason));
            }
            warning =
                archives.is_empty().then(|| format!("the spec gives pool {pool} no `images` for {arch}"));
            for sha256 in archives.iter().map(|archive| archive.sha256) {
                if wanted.iter().all(|(other, _)| *other != sha256) {
                    wanted.push((sha256, format!("the archive {}", &sha256.to_string()[..12])));
                }
            }
        }
        let files =
            wanted.into_iter().map(|(sha256, title)| KitFile::on(&self.equipment.artifacts, sha256, title));
        Ok((files.collect::<Result<_>>()?, warning))
    }
}

fn awaited(reason: Reason) -> Error {
    match reason.fix {
        Some(fix) => Error::conflict(format!("{}; {fix}", reason.cause)),
        None => Error::unavailable(reason.cause),
    }
}
