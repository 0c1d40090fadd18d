//! Derives a node's assignment, and holds its request until that changes.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use muster_common::digest::Sha256;
use muster_common::wire::{Assignment, Delivery, Generation, LONG_POLL, Pending, Upkeep};

use super::recognition::cluster_is_gone;
use super::wakeups::Audience;
use super::{Coordinator, addons};
use crate::error::{Error, Result};
use crate::pki::NodeClaim;
use crate::store::{Cluster, Node};

impl Coordinator {
    /// `None` if the assignment is still the one tagged `have` when the long poll ends.
    pub async fn next_assignment(
        self: &Arc<Self>,
        node: &Node,
        have: Option<Sha256>,
    ) -> Result<Option<Delivery>> {
        let controller = self
            .cluster_of(node)
            .await?
            .spec()
            .pools
            .get(&node.pool)
            .is_some_and(|pool| pool.role.is_controller());
        let audience = if controller { Audience::Controllers } else { Audience::Workers };
        let claim = NodeClaim { key: node.key, cluster: node.cluster.clone() };
        let end = tokio::time::Instant::now() + LONG_POLL;
        loop {
            // Subscribed before reading, so that no change falls between the two.
            let mut wakeup = self.wakeups.subscribe(&node.cluster, audience);
            let delivery = self.delivery(&self.recognize_current(&claim).await?).await?;
            if delivery.as_ref().is_some_and(|delivery| Some(delivery.tag) != have) {
                return Ok(delivery);
            }
            if tokio::time::timeout_at(end, wakeup.changed()).await.is_err() {
                return Ok(None);
            }
        }
    }

    async fn cluster_of(&self, node: &Node) -> Result<Cluster> {
        self.store().read().await?.cluster(&node.cluster).await?.ok_or_else(cluster_is_gone)
    }

    async fn delivery(self: &Arc<Self>, node: &Node) -> Result<Option<Delivery>> {
        let cluster = self.cluster_of(node).await?;
        if self.withholds(&cluster, node) {
            return Ok(None);
        }
        let (blueprint, control) = (cluster.blueprint(), &cluster.state.control);
        let role = blueprint.spec.pools.get(&node.pool).context("a node's pool is not in the spec")?.role;
        // Between the two reads it may have been removed, and would then get a worker's order.
        if role.is_controller() && !control.knows(&node.id) {
            return Err(self.dismiss(node).await?);
        }
        let mut tasks = Vec::new();
        if control.task_runner() == Some(&node.id) {
            tasks = self.store().read().await?.tasks(cluster.id()).await?;
        }
        let assignment = Assignment {
            cluster: cluster.id().clone(),
            name: node.name.clone(),
            role,
            distro: blueprint.spec.distro,
            version: blueprint.version.clone(),
            binary: self.binary(&blueprint.version, node.facts.arch).await?,
            setup: match blueprint
                .resolve(node.view())
                .and_then(|resolved| addons::assign(resolved.setup, &cluster, node))
            {
                Ok(setup) => {
                    self.missing_file(setup.remotes()).map_or(Pending::Ready(setup), Pending::Awaited)
                }
                Err(reason) => Pending::Awaited(reason),
            },
            credentials: cluster.definition.secrets.for_role(role)?,
            order: control.order_for(&node.id),
            tasks: tasks.into_iter().map(|stored| stored.task).collect(),
            upkeep: Upkeep { spec_revision: cluster.state.definition_revision, ..Upkeep::default() },
        };
        // Every `apply` changes the tag, so that each node says when it has caught up.
        let tagged = serde_json::to_vec(&(self.epoch, cluster.state.definition_revision, &assignment));
        let tag = Sha256::of(tagged.context("cannot encode an assignment")?);
        Ok(Some(Delivery {
            generation: Generation { epoch: self.epoch, number: cluster.state.revision },
            tag,
            assignment,
        }))
    }

    /// Where the file with this digest is, if the node's assignment names it.
    pub async fn assigned_file(self: &Arc<Self>, node: &Node, digest: Sha256) -> Result<PathBuf> {
        let cluster = self.cluster_of(node).await?;
        let binary = self.binary(&cluster.blueprint().version, node.facts.arch).await?;
        let in_setup = || {
            let resolved = cluster.blueprint().resolve(node.view());
            resolved.is_ok_and(|resolved| resolved.setup.remotes().any(|remote| remote.sha256 == digest))
        };
        if matches!(binary, Pending::Ready(artifact) if artifact.sha256 == digest) || in_setup() {
            return Ok(self.equipment.artifacts.path(digest));
        }
        Err(Error::not_found("the node's assignment names no such file"))
    }
}
