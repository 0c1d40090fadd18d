//! Holds what a node runs against what it should, and keeps the backlog in step with that.

use muster_common::digest::Sha256;
use muster_common::distro::Version;
use muster_common::wire::{Edition, NodeState};

use crate::error::Result;
use crate::fleet::Coordinator;
use crate::fleet::edit::Edit;
use crate::planner::{Backlog, Due, Need, Policy};
use crate::store::{Cluster, Node, Session};

impl Cluster {
    pub fn is_controller(&self, node: &Node) -> bool {
        self.spec().pools.get(&node.pool).is_some_and(|pool| pool.role.is_controller())
    }

    pub fn policy(&self) -> Policy {
        Policy::of(self.spec(), self.hold().is_some())
    }

    /// During an upgrade, a newcomer must not get ahead of any controller.
    pub fn version_for(&self, node: &Node) -> &Version {
        let target = &self.blueprint().version;
        let oldest = self.state.control.oldest_version().filter(|_| !node.joined);
        oldest.filter(|oldest| oldest.numbers() < target.numbers()).unwrap_or(target)
    }

    /// Absent while a variable is awaited.
    pub fn edition_for(&self, node: &Node) -> Option<Edition> {
        Some(self.blueprint().ingredients(node.view(), self.version_for(node)).ok()?.edition())
    }
}

impl Session<'_> {
    pub async fn backlog(&mut self, cluster: &Cluster) -> anyhow::Result<Backlog> {
        let control = &cluster.state.control;
        if control.rollout().turns.is_empty() && self.due(cluster.id(), 1).await?.is_empty() {
            return Ok(Backlog::default());
        }
        let workers = self.admitted_nodes(cluster.id()).await?.saturating_sub(control.controller_count());
        let due = self.due(cluster.id(), control.backlog_needed(&cluster.policy(), workers)).await?;
        Ok(Backlog { due, workers })
    }
}

impl Coordinator {
    /// The agent that the node should be running instead of its own.
    pub(in crate::fleet) fn newer_agent(&self, cluster: &Cluster, node: &Node) -> Option<Sha256> {
        let running = node.report.as_ref()?.standing.agent?;
        let carried = *self.agents().get(&node.facts.arch)?;
        (cluster.spec().rollout.update_agent && carried != running).then_some(carried)
    }

    /// The row of the backlog that the node should have.
    pub(in crate::fleet) fn due_of(&self, cluster: &Cluster, node: &Node) -> Option<Due> {
        self.need_of(cluster, node).map(|need| Due {
            id: node.id.clone(),
            name: node.name.clone(),
            controller: cluster.is_controller(node),
            ready: node.report.as_ref().is_some_and(|report| report.state == NodeState::Ready),
            need,
        })
    }

    fn need_of(&self, cluster: &Cluster, node: &Node) -> Option<Need> {
        let standing = node.standing().filter(|_| node.is_admitted() && node.joined)?;
        let disabled = cluster.spec().disables(&node.name);
        if standing.term.is_none() {
            return (node.left_behind || disabled).then_some(Need::OldAgent);
        } else if disabled {
            return Some(Need::Leave);
        }
        let wanted = cluster.edition_for(node);
        let restart = wanted.is_some()
            && (wanted != standing.running.as_ref().map(|running| running.edition)
                || standing.certificates.is_some_and(|certificates| certificates.renewal_due));
        if node.offline {
            restart.then_some(Need::Offline)
        } else if self.newer_agent(cluster, node).is_some() {
            Some(Need::AgentUpdate)
        } else {
            restart.then_some(if standing.staged == wanted { Need::Restart } else { Need::Download })
        }
    }
}

impl Edit<'_> {
    /// To be called whenever the node, or what is wanted of it, has changed.
    pub async fn assess(&mut self, node: &Node) -> Result<()> {
        let due = self.coordinator.due_of(&self.cluster, node);
        self.backlog_changed |= self.session.set_due(&node.cluster, &node.id, due.as_ref()).await?;
        Ok(())
    }
}
