//! Creating and changing clusters.

pub(crate) mod revisions;

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_common::digest::Sha256;
use muster_common::distro::{Arch, Version};
use muster_common::ids::ClusterName;
use muster_common::secret::Content;
use muster_common::spec::talos::AnyDistro;
use muster_common::spec::{
    self, Blueprint, Problem, Reading, Severity, Source, SourceMap, Spec, VersionChoice,
};
use muster_common::timestamp::Timestamp;
use muster_common::wire::RefusalCode;
use revisions::{Authorship, Seen};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::edit::Edit;
use super::{Coordinator, change_rules, spec_text};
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
    /// Values that replace the spec's own, each as `{"path": "pools.workers.count", "value": "3"}`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>)]
    pub set: Vec<spec::Setting>,
    /// Refuses unless the cluster's spec has this revision; 0 stands for no cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub if_revision: Option<u64>,
    /// Refuses to replace a spec that someone has applied since this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<Seen>,
    /// Who the caller says it is, such as `user@host`. It is shown beside the token's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    /// Takes the sources, archives and machine configs that the request lacks from the stored cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_sources: bool,
}

impl ApplyRequest {
    /// The spec with its warnings, unless `apply` must refuse it.
    pub(crate) fn accepted<T>(&self, reading: Reading<T>) -> Result<(T, Vec<Problem>)> {
        match (refusal_of(&reading, self.file_name.as_deref().unwrap_or("spec")), reading.spec) {
            (None, Some(spec)) => Ok((spec, reading.problems)),
            (refusal, _) => Err(Error::refused(RefusalCode::InvalidSpec, refusal.unwrap_or_default())),
        }
    }

    pub(crate) fn source(&self, name: &str) -> Result<Source, String> {
        let lack = if self.keep_sources { spec_text::NOT_KEPT } else { "the request's `sources` lacks this" };
        self.sources.get(name).cloned().ok_or(lack.to_owned())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub cluster: ClusterName,
    /// Absent for Talos.
    pub version: Option<Version>,
    pub outcome: Outcome,
    pub warnings: Vec<Problem>,
    /// The spec that the cluster has now.
    #[serde(flatten)]
    pub seen: Seen,
    /// The spec that it had, if that was another.
    pub replaced: Option<Authorship>,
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
pub fn refusal_of<T>(reading: &Reading<T>, file: &str) -> Option<String> {
    let blocking = reading.problems.iter().filter(|problem| problem.severity != Severity::Warning);
    let lines: Vec<_> = blocking.map(|problem| problem.describe(file)).collect();
    (!lines.is_empty()).then(|| format!("the spec is refused, and nothing was stored\n{}", lines.join("\n")))
}

/// A spec that has passed the checks that need no lock.
pub(super) struct Proposal {
    pub blueprint: Blueprint,
    pub existing: Option<Cluster>,
    pub warnings: Vec<Problem>,
}

impl Coordinator {
    pub async fn apply(self: &Arc<Self>, request: &ApplyRequest, operator: &str) -> Result<Applied> {
        let request = &*self.with_kept_sources(request).await?;
        if let Some(applied) = self.apply_talos(request, operator).await? {
            return Ok(applied);
        }
        let pin = |spec: &mut Spec| self.pin_images(spec, &request.archives);
        let Proposal { blueprint, existing, warnings } = self.propose(request, pin).await?;
        let (cluster, version) = (blueprint.spec.name.clone(), blueprint.version.clone());
        let remotes = blueprint.spec.remotes();
        let (mut edit, outcome, replaced) = match existing {
            None => {
                revisions::check_expected(request, None)?;
                (self.create(blueprint).await?, Outcome::Created, None)
            }
            Some(existing) => {
                let mut edit = self.edit(existing.id()).await?;
                let replaced = edit.replace_spec(request, blueprint).await?;
                (edit, if replaced.is_some() { Outcome::Changed } else { Outcome::Unchanged }, replaced)
            }
        };
        if outcome != Outcome::Unchanged {
            let message = revisions::record(outcome, operator, request.author.as_deref(), &version);
            edit.event(EventKind::ClusterApplied, None, message);
        }
        edit.session.set_spec_text(edit.cluster.id(), request.text().as_ref()).await?;
        let seen = Seen::of(&edit.cluster);
        edit.commit().await?;
        // Most nodes are like the coordinator, and the download can run while they boot.
        self.binary(&version, Arch::of_this_build().unwrap_or(Arch::Amd64)).await?;
        self.missing_file(&remotes);
        Ok(Applied { cluster, version: Some(version), outcome, warnings, seen, replaced })
    }

    /// Stores nothing. `pin` gives the spec's own archives their digests.
    pub(super) async fn propose(
        &self,
        request: &ApplyRequest,
        pin: impl FnOnce(&mut Spec) -> Result<()>,
    ) -> Result<Proposal> {
        let (reading, sources) =
            spec::read_with(&request.spec.0, &request.set, &mut |name| request.source(name));
        let (mut spec, warnings) = request.accepted(reading)?;
        if self.talos_cluster(spec.name.as_str()).await?.is_some() {
            return Err(revisions::other_distro(&spec.name, AnyDistro::Talos));
        }
        self.check_kept_archives(&mut spec, request)?;
        pin(&mut spec)?;
        if spec.external_datastore().is_some() {
            let clusters = self.store().read().await?.clusters().await?;
            change_rules::check_own_datastore(&spec, &clusters).map_err(Error::conflict)?;
        }
        let existing = self.store().read().await?.cluster_named(spec.name.as_str()).await?;
        let version = self.version_for(&spec, existing.as_ref()).await?;
        Ok(Proposal { blueprint: Blueprint { spec, version, sources }, existing, warnings })
    }

    /// A channel is followed once, so that applying the same file again never upgrades.
    async fn version_for(&self, spec: &Spec, existing: Option<&Cluster>) -> Result<Version> {
        let unchanged =
            existing.filter(|old| old.spec().version == spec.version && old.spec().distro == spec.distro);
        match (&spec.version, unchanged) {
            (VersionChoice::Release(version), _) => Ok(version.clone()),
            (_, Some(old)) => Ok(old.blueprint().version.clone()),
            (VersionChoice::Channel(channel), None) => {
                let upstream = &self.equipment.upstream;
                let or_else = match upstream.mirror {
                    Some(_) => "add the channel to the mirror",
                    None => "start the coordinator with --mirror",
                };
                upstream.resolve(spec.distro, channel).await.map_err(|error| {
                    Error::unavailable(format!(
                        "cannot resolve the channel `{channel}`: {:#}; name a release in `version`, or {or_else}",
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
}

impl Edit<'_> {
    /// Returns whose spec it was, unless the cluster has this one already.
    async fn replace_spec(
        &mut self,
        request: &ApplyRequest,
        blueprint: Blueprint,
    ) -> Result<Option<Authorship>> {
        change_rules::check_hold(&self.cluster).map_err(Error::conflict)?;
        let present = Authorship::of(&self.cluster, &mut self.session).await?;
        revisions::check_expected(request, Some(&present))?;
        if *self.cluster.blueprint() == blueprint {
            return Ok(None);
        }
        revisions::check_seen(request, self.cluster.name(), self.cluster.state.created_at, &present)?;
        change_rules::check_restore(&self.cluster, &blueprint).map_err(Error::conflict)?;
        self.redefine(blueprint).await?;
        Ok(Some(present))
    }

    /// Checks the change and makes it. `rollout undo` and `accept` come through here too.
    pub(super) async fn redefine(&mut self, blueprint: Blueprint) -> Result<()> {
        let mut nodes = if change_rules::is_confined_to_hosts(self.cluster.blueprint(), &blueprint) {
            Vec::new()
        } else {
            self.session.nodes(self.cluster.id()).await?
        };
        change_rules::check(&self.cluster, &blueprint, &nodes).map_err(Error::conflict)?;
        self.relabel(&blueprint, &mut nodes).await?;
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
