//! Creating and changing clusters.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_common::digest::Sha256;
use muster_common::distro::{Arch, Version};
use muster_common::ids::ClusterName;
use muster_common::secret::Content;
use muster_common::spec::{self, Blueprint, Problem, Reading, Severity, SourceMap, Spec, VersionChoice};
use muster_common::timestamp::Timestamp;
use muster_common::wire::RefusalCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::edit::Edit;
use super::{Coordinator, change_rules};
use crate::error::{Error, Result};
use crate::pki::ClusterSecrets;
use crate::store::{Cluster, Definition, EventKind};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApplyRequest {
    /// The spec's bytes, YAML or JSON, in base64.
    #[schema(value_type = String, format = Byte)]
    pub spec: Content,
    /// What error messages call the spec.
    pub file_name: Option<String>,
    /// For each `source:` in the spec, `{"file": BASE64}` or `{"folder": {PATH: BASE64}}`.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub sources: SourceMap,
    /// For each local file of `images`, the digest that it was uploaded under.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    pub archives: BTreeMap<String, Sha256>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub cluster: ClusterName,
    pub version: Version,
    pub outcome: Outcome,
    pub warnings: Vec<Problem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Created,
    Changed,
    Unchanged,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
        }
    }
}

/// Why `apply` would not take this spec, if it would not.
pub fn refusal_of(reading: &Reading, file: &str) -> Option<String> {
    let blocking = reading.problems.iter().filter(|problem| problem.severity != Severity::Warning);
    let lines: Vec<_> = blocking.map(|problem| problem.describe(file)).collect();
    (!lines.is_empty()).then(|| format!("the spec is refused, and nothing was stored\n{}", lines.join("\n")))
}

impl Coordinator {
    pub async fn apply(self: &Arc<Self>, request: &ApplyRequest, operator: &str) -> Result<Applied> {
        let mut sent = |name: &str| {
            request.sources.get(name).cloned().ok_or("the request's `sources` lacks this".to_owned())
        };
        let (reading, sources) = spec::read(&request.spec.0, &mut sent);
        let refusal = refusal_of(&reading, request.file_name.as_deref().unwrap_or("spec"));
        let (Some(mut spec), None) = (reading.spec, &refusal) else {
            return Err(Error::refused(RefusalCode::InvalidSpec, refusal.unwrap_or_default()));
        };
        self.pin_images(&mut spec, &request.archives)?;
        if spec.external_datastore().is_some() {
            let clusters = self.store().read().await?.clusters().await?;
            change_rules::check_own_datastore(&spec, &clusters).map_err(Error::conflict)?;
        }
        let remotes = spec.remotes();
        let existing = self.store().read().await?.cluster_named(spec.name.as_str()).await?;
        let (cluster, version) = (spec.name.clone(), self.version_for(&spec, existing.as_ref()).await?);
        let blueprint = Blueprint { spec, version: version.clone(), sources };
        let (mut edit, outcome) = match existing {
            None => (self.create(blueprint).await?, Outcome::Created),
            Some(existing) => self.change(&existing, blueprint).await?,
        };
        if outcome != Outcome::Unchanged {
            edit.event(
                EventKind::ClusterApplied,
                None,
                format!("{} by {operator}, at {version}", outcome.as_str()),
            );
        }
        edit.commit().await?;
        // Most nodes are like the coordinator, and the download can run while they boot.
        self.binary(&version, Arch::of_this_build().unwrap_or(Arch::Amd64)).await?;
        self.missing_file(&remotes);
        Ok(Applied { cluster, version, outcome, warnings: reading.problems })
    }

    /// A channel is followed once, so that applying the same file again never upgrades.
    async fn version_for(&self, spec: &Spec, existing: Option<&Cluster>) -> Result<Version> {
        let unchanged =
            existing.filter(|old| old.spec().version == spec.version && old.spec().distro == spec.distro);
        match (&spec.version, unchanged) {
            (VersionChoice::Release(version), _) => Ok(version.clone()),
            (_, Some(old)) => Ok(old.blueprint().version.clone()),
            (VersionChoice::Channel(channel), None) => {
                self.equipment.upstream.resolve(spec.distro, channel).await.map_err(|error| {
                    Error::unavailable(format!(
                        "cannot resolve the channel `{channel}`: {:#}; name a release in `version`, or start the \
                         coordinator with --mirror",
                        error.cause
                    ))
                })
            }
        }
    }

    async fn create(self: &Arc<Self>, blueprint: Blueprint) -> Result<Edit<'_>> {
        let secrets = ClusterSecrets::generate(blueprint.spec.distro)?;
        let mut session = self.store().write().await?;
        let created = session.create_cluster(Definition { blueprint, secrets }, Timestamp::now()).await?;
        let cluster = created
            .ok_or_else(|| Error::conflict("someone else has just created this cluster; apply again"))?;
        Ok(Edit::new(self, session, cluster))
    }

    async fn change(
        self: &Arc<Self>,
        existing: &Cluster,
        blueprint: Blueprint,
    ) -> Result<(Edit<'_>, Outcome)> {
        let mut edit = self.edit(existing.id()).await?;
        if *edit.cluster.blueprint() == blueprint {
            return Ok((edit, Outcome::Unchanged));
        }
        edit.redefine(blueprint).await?;
        Ok((edit, Outcome::Changed))
    }
}

impl Edit<'_> {
    /// Checks the change and makes it. `rollout undo` and `restore` come through here too.
    pub(super) async fn redefine(&mut self, blueprint: Blueprint) -> Result<()> {
        let nodes = self.session.nodes(self.cluster.id()).await?;
        if self.cluster.state.control.is_founded() {
            change_rules::check_datastore(self.cluster.spec(), &blueprint.spec).map_err(Error::conflict)?;
        }
        change_rules::check(self.cluster.blueprint(), &blueprint, &nodes).map_err(Error::conflict)?;
        super::rollout::check(&self.cluster, &blueprint, &nodes).map_err(Error::conflict)?;
        // User-data must never come to admit a role that it was not handed out for.
        let ended = change_rules::ended_pools(self.cluster.spec(), &blueprint.spec);
        self.revoke_tokens(
            |token| ended.contains(&token.terms.pool),
            "its pool was removed or given another role",
        )
        .await?;
        for newcomer in nodes.iter().filter(|node| ended.contains(&node.pool)) {
            self.session.delete_node(&newcomer.id).await?;
        }
        let pools: Vec<_> = blueprint.spec.pools.keys().cloned().collect();
        self.roll_out(blueprint, &nodes).await?;
        for pool in &pools {
            self.note_if_filled(pool).await?;
        }
        Ok(())
    }
}
