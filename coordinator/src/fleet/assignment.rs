//! Derives a node's assignment.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use muster_common::digest::Sha256;
use muster_common::ids::TurnId;
use muster_common::wire::{
    AgentUpdate, Artifact, Assignment, Generation, Order, Pending, Task, Upkeep, Work,
};
use tokio::time::{Instant, timeout_at};

use super::recognition::cluster_is_gone;
use super::wakeups::Audience;
use super::{Coordinator, addons};
use crate::error::{Error, Result};
use crate::store::{Cluster, Node};

/// Well within the 10 s that an agent waits for an answer to begin.
const FOUNDERS_HEAD_START: Duration = Duration::from_secs(4);

/// A `wire::Delivery`, whose assignment is encoded once for both its tag and the answer. A new field of that
/// must be added here; the tests' agents read it back.
pub struct EncodedDelivery {
    pub json: String,
    pub tag: Sha256,
    pub has_tasks: bool,
}

impl EncodedDelivery {
    fn new(epoch: u64, cluster: &Cluster, assignment: &Assignment) -> serde_json::Result<Self> {
        let encoded = serde_json::to_string(assignment)?;
        // Every `apply` changes the tag, so that each node says when it has caught up.
        let tag = Sha256::of(format!("[{epoch},{},{encoded}]", cluster.state.definition_revision));
        let generation = serde_json::to_string(&Generation { epoch, number: cluster.state.revision })?;
        let json = format!(r#"{{"generation":{generation},"tag":"{tag}","assignment":{encoded}}}"#);
        Ok(Self { json, tag, has_tasks: !assignment.tasks.is_empty() })
    }
}

impl Coordinator {
    pub(super) async fn cluster_of(&self, node: &Node) -> Result<Cluster> {
        self.store().read().await?.cluster(&node.cluster).await?.ok_or_else(cluster_is_gone)
    }

    pub(super) async fn delivery(
        self: &Arc<Self>,
        cluster: &Cluster,
        node: &Node,
    ) -> Result<Option<EncodedDelivery>> {
        if self.withholds(cluster, node) {
            return Ok(None);
        }
        let (blueprint, control) = (cluster.blueprint(), &cluster.state.control);
        let role = blueprint.spec.pools.get(&node.pool).context("a node's pool is not in the spec")?.role;
        // Between the two reads it may have been removed, and would then get a worker's order.
        if role.is_controller() && !control.knows(&node.id) {
            return Err(self.dismiss(node).await?);
        }
        let version = cluster.version_for(node);
        let assignment = Assignment {
            cluster: cluster.id().clone(),
            name: node.name.clone(),
            role,
            distro: blueprint.spec.distro,
            version: version.clone(),
            binary: self.binary(version, node.facts.arch).await?,
            setup: match blueprint
                .resolve(node.view())
                .and_then(|resolved| addons::assign(resolved.setup, cluster, node))
            {
                Ok(setup) => {
                    self.missing_file(setup.remotes()).map_or(Pending::Ready(setup), Pending::Awaited)
                }
                Err(reason) => Pending::Awaited(reason),
            },
            credentials: cluster.definition.secrets.for_role(role)?,
            order: control.order_for(&node.id),
            tasks: self.tasks_for(cluster, node).await?,
            upkeep: self.upkeep(cluster, node).await?,
        };
        Ok(Some(
            EncodedDelivery::new(self.epoch, cluster, &assignment).context("cannot encode an assignment")?,
        ))
    }

    async fn tasks_for(&self, cluster: &Cluster, node: &Node) -> Result<Vec<Task>> {
        let control = &cluster.state.control;
        if control.task_runner() != Some(&node.id) || cluster.hold().is_some() {
            return Ok(Vec::new());
        }
        let mut session = self.store().read().await?;
        if let Some(id) = control.sweep() {
            let nodes = session.nodes(cluster.id()).await?.into_iter();
            let keep = nodes.filter(|other| {
                other.id == node.id || (other.is_admitted() && !cluster.is_controller(other))
            });
            let keep = keep.map(|other| other.name).filter(|name| !cluster.spec().disables(name));
            return Ok(vec![Task { id, work: Work::Sweep { keep: keep.collect() } }]);
        }
        // A removed node's Node is deleted before the next is cordoned.
        let stored = session.tasks(cluster.id()).await?.into_iter().map(|stored| stored.task);
        Ok(stored.chain(control.tasks()).collect())
    }

    async fn upkeep(&self, cluster: &Cluster, node: &Node) -> Result<Upkeep> {
        let control = &cluster.state.control;
        let restore = match (control.restoring(), control.order_for(&node.id)) {
            (Some(backup), Order::Found { .. }) => Some(self.restore_order(cluster, backup).await?),
            _ => None,
        };
        // Outside the cluster there is nothing to disturb.
        let at_once = (!node.joined && control.rollout().pause.is_none()).then(TurnId::default);
        let agent = control.agent_turn(&node.id).or(at_once).and_then(|turn| {
            let sha256 = self.newer_agent(cluster, node)?;
            let size = self.equipment.agent_shelf.path(sha256).metadata().ok()?.len();
            Some(AgentUpdate { turn, binary: Artifact { sha256, size } })
        });
        Ok(Upkeep {
            spec_revision: cluster.state.definition_revision,
            edition: cluster.edition_for(node),
            term: node.term,
            turn: control.restart_turn(&node.id, &cluster.policy(), &cluster.blueprint().version),
            restore,
            agent,
        })
    }

    /// Where the file with this digest is, if the node's assignment names it.
    pub async fn assigned_file(self: &Arc<Self>, node: &Node, digest: Sha256) -> Result<PathBuf> {
        let cluster = self.cluster_of(node).await?;
        let binary = self.binary(cluster.version_for(node), node.facts.arch).await?;
        let in_setup = || {
            let resolved = cluster.blueprint().resolve(node.view());
            resolved.is_ok_and(|resolved| resolved.setup.remotes().any(|remote| remote.sha256 == digest))
        };
        let is_binary = matches!(binary, Pending::Ready(artifact) if artifact.sha256 == digest);
        if !is_binary && !in_setup() {
            return Err(Error::not_found("the node's assignment names no such file"));
        }
        if is_binary && !cluster.is_controller(node) {
            self.let_founders_go_first(node).await?;
        }
        Ok(self.equipment.artifacts.path(digest))
    }

    /// A worker needs its binary only once the founders have started, and would share the line with them.
    async fn let_founders_go_first(&self, worker: &Node) -> Result<()> {
        let end = Instant::now() + FOUNDERS_HEAD_START;
        loop {
            let mut wakeup = self.wakeups.subscribe(&worker.cluster, Audience::Workers);
            let must_wait = self.cluster_of(worker).await?.state.control.awaits_preparation();
            if !must_wait || timeout_at(end, wakeup.changed()).await.is_err() {
                return Ok(());
            }
        }
    }
}
