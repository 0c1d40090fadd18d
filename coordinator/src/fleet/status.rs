//! Clusters and nodes as operators see them. Scripts read these fields, so none is ever dropped.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use muster_common::distro::{Role, Version};
use muster_common::endpoint::Endpoint;
use muster_common::ids::{ClusterName, NodeId, NodeName, PoolName};
use muster_common::spec::talos::AnyDistro;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{
    ApprovalCode, AwsInstanceId, Drift, Facts, NodeState, Reason, Step, StepTiming, UnfinishedAddon, Usage,
    Work,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::rollout::{RolloutState, RolloutStatus};
use super::{Coordinator, addons};
use crate::error::{Error, Result};
use crate::planner::{Due, Need, Purpose};
use crate::store::{Admission, Cluster, Node, StoredTask};
use crate::talos::{Bootstrap, TalosNodeStatus};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub name: NodeName,
    pub id: NodeId,
    pub cluster: ClusterName,
    pub pool: PoolName,
    pub role: Role,
    /// pending, preparing, waiting, starting, ready, degraded, failed, offline or removing.
    pub state: NodeState,
    pub step: Step,
    /// Empty when the node is ready, except on Talos, where it says what was seen.
    pub reason: String,
    pub fix: Option<String>,
    pub since: Timestamp,
    /// False for a newcomer that waits for a seat or for approval.
    pub admitted: bool,
    /// What its console shows, while it can be approved.
    pub approval_code: Option<ApprovalCode>,
    /// The address that it asked to enroll from.
    #[schema(value_type = Option<String>)]
    pub source: Option<IpAddr>,
    /// The EC2 instance that it has proved to be.
    pub aws_instance: Option<AwsInstanceId>,
    pub joined: bool,
    /// The spec keeps it out of the cluster, so its pool does not count it.
    pub disabled: bool,
    /// Whether it has taken up the spec as last applied.
    pub up_to_date: bool,
    /// The cluster's `specRevision` that it has carried out, or is held up at. Absent where its reports do not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<u64>,
    /// The release that its distro was last started on.
    pub version: Option<Version>,
    #[serde(rename = "nodeIP")]
    #[schema(value_type = Option<String>)]
    pub node_ip: Option<IpAddr>,
    #[serde(rename = "externalIP")]
    #[schema(value_type = Option<String>)]
    pub external_ip: Option<IpAddr>,
    pub enrolled_at: Timestamp,
    pub certificate_expires_at: Option<Timestamp>,
    /// When the first of the distro's own certificates on the node lapses.
    pub distro_certificates_expire_at: Option<Timestamp>,
    #[serde(default)]
    pub drift: Drift,
    /// Absent for Talos.
    pub facts: Option<Facts>,
    /// As of its last report. Absent while it is offline, and from an agent of an earlier release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    pub steps: Vec<StepTiming>,
    pub log: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub talos: Option<TalosNodeStatus>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    pub name: ClusterName,
    /// k3s, k0s or talos.
    pub distro: AnyDistro,
    /// Absent for Talos, like `rollout`.
    pub version: Option<Version>,
    pub endpoint: Option<Endpoint>,
    pub created_at: Timestamp,
    pub founded: bool,
    /// Rises with every change of the spec.
    #[serde(default)]
    pub spec_revision: u64,
    /// Every seat is taken, every node is ready with the spec as last applied, and its add-ons are in place.
    pub ready: bool,
    /// Empty when the cluster is ready.
    pub reason: String,
    pub ready_nodes: u32,
    pub expected_nodes: u32,
    pub pools: Vec<PoolStatus>,
    /// The first 20 manifests' objects and charts that are not in place, failures first.
    #[serde(default)]
    pub unfinished_addons: Vec<UnfinishedAddon>,
    pub rollout: Option<RolloutStatus>,
    /// Removed nodes whose Node or etcd member a controller is now deleting.
    #[serde(default)]
    pub clearing: Vec<NodeName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bootstrap: Option<Bootstrap>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    pub name: PoolName,
    pub role: Role,
    pub count: Option<u32>,
    pub enrolled: u32,
    pub ready: u32,
    /// `count`, or in an open pool the nodes that are not offline.
    pub expected: u32,
}

impl NodeStatus {
    /// Overviews keep the result until the node, its row of the backlog, its turn or the spec changes.
    pub(super) fn of(node: Node, cluster: &Cluster, behind: &HashSet<&NodeId>) -> Option<Self> {
        let role = cluster.spec().pools.get(&node.pool)?.role;
        let report = node.report.as_ref();
        let turn = cluster.state.control.rollout().turns.get(&node.id);
        let leaving = turn
            .filter(|turn| matches!(turn.purpose, Purpose::Remove | Purpose::Disable) && turn.is_leaving());
        let (state, reason) = match (&node.admission, report, leaving) {
            (.., Some(turn)) => {
                let obstacle = turn.obstacle.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
                (NodeState::Removing, Reason::new(format!("it is {}{obstacle}", turn.doing())))
            }
            _ if node.offline => {
                let last = report.map_or(NodeState::Pending, |report| report.state);
                let fix = "check that the machine is on and reaches the coordinator; `muster-agent status` on it says more";
                (
                    NodeState::Offline,
                    Reason::new(format!("its agent has stopped reporting; it was {last}")).with_fix(fix),
                )
            }
            (Admission::Waiting { reason, .. }, ..) => (NodeState::Pending, reason.clone()),
            (_, None, _) => (NodeState::Pending, Reason::new("it has enrolled, and not reported yet")),
            _ if node.standing().is_none() => {
                (NodeState::Waiting, Reason::new("it has yet to stop what it ran before it was taken out"))
            }
            (_, Some(report), _) => (report.state, report.reason.clone().unwrap_or_default()),
        };
        Some(Self {
            cluster: cluster.name().clone(),
            role,
            state,
            step: report.map_or(Step::ENROLL, |report| report.step.clone()),
            reason: reason.cause,
            fix: reason.fix,
            since: node.since,
            admitted: node.is_admitted(),
            approval_code: node.open_code(),
            source: node.source,
            aws_instance: node.instance.clone(),
            joined: node.joined,
            disabled: !node.joined && cluster.spec().disables(&node.name),
            up_to_date: report
                .is_some_and(|report| report.generation.number >= cluster.state.definition_revision)
                && !behind.contains(&node.id),
            // A generation's number is the cluster's revision, which also rises between two specs.
            generation: report.and_then(|report| {
                [cluster.state.definition_revision, report.spec_revision]
                    .into_iter()
                    .find(|revision| (1..=report.generation.number).contains(revision))
            }),
            version: node.standing().and_then(|standing| Some(standing.running.as_ref()?.version.clone())),
            node_ip: report.and_then(|report| report.standing.address),
            external_ip: report.and_then(|report| report.standing.external_address),
            enrolled_at: node.enrolled_at,
            certificate_expires_at: match node.admission {
                Admission::Admitted { certificate_expires } => Some(certificate_expires),
                _ => None,
            },
            distro_certificates_expire_at: report
                .and_then(|report| Some(report.standing.certificates?.expire)),
            drift: report.map(|report| report.drift.clone()).unwrap_or_default(),
            steps: report.map(|report| report.steps.clone()).unwrap_or_default(),
            log: report.map(|report| report.log.clone()).unwrap_or_default(),
            name: node.name,
            id: node.id,
            pool: node.pool,
            facts: Some(node.facts),
            usage: None,
            talos: None,
        })
    }

    fn is_done(&self) -> bool {
        self.state == NodeState::Ready && self.up_to_date
    }
}

impl ClusterStatus {
    /// `nodes` are in the order of their pools.
    pub(super) fn of(
        cluster: &Cluster,
        nodes: &[Arc<NodeStatus>],
        controllers: &[Node],
        tasks: &[StoredTask],
        due: &[Due],
        rollout: RolloutStatus,
    ) -> Self {
        let control = &cluster.state.control;
        // An agent's update is no part of the spec.
        let unsettled = due.iter().any(|due| due.holds_up_rollout() && due.need != Need::AgentUpdate)
            || control
                .rollout()
                .turns
                .values()
                .any(|turn| !matches!(turn.purpose, Purpose::UpdateAgent | Purpose::Reap));
        let about_rollout = unsettled.then(|| match rollout.state {
            RolloutState::Complete => {
                rollout.turns.first().map_or("a rollout begins".to_owned(), |turn| turn.describe())
            }
            state => format!("the rollout is {}: {}", state.as_str(), rollout.reason),
        });
        let about_restore =
            control.restoring().and(control.obstacle_to_founding()).map(|gate| gate.reason().cause);
        let clearing = tasks.iter().filter(|stored| {
            matches!(stored.task.work, Work::Forget { .. }) && control.task_runner().is_some()
        });
        let (unfinished_addons, about_addons) = addons::outstanding(cluster, controllers);
        let spec = cluster.spec();
        let pools = spec.pools.iter().map(|(name, pool)| {
            let nodes = &nodes[nodes.partition_point(|node| node.pool < *name)..];
            let nodes = &nodes[..nodes.partition_point(|node| node.pool == *name)];
            let count = |chosen: fn(&NodeStatus) -> bool| {
                nodes.iter().filter(|node| node.admitted && chosen(node)).count() as u32
            };
            let expected = match pool.seats() {
                Some(seats) => seats.saturating_sub(count(|node| node.disabled)),
                None => count(|node| !node.disabled && node.state != NodeState::Offline),
            };
            let (enrolled, ready) = (count(|node| !node.disabled), count(NodeStatus::is_done));
            PoolStatus { name: name.clone(), role: pool.role, count: pool.seats(), enrolled, ready, expected }
        });
        let pools: Vec<_> = pools.collect();
        let reasons: Vec<_> = cluster
            .hold()
            .into_iter()
            .chain(pools.iter().flat_map(PoolStatus::shortfalls))
            .chain(about_restore)
            .chain(about_rollout)
            .chain(tasks.iter().find(|stored| stored.as_backup().is_none()).map(describe_task))
            .chain(about_addons)
            .collect();
        Self {
            name: spec.name.clone(),
            distro: spec.distro.into(),
            version: Some(cluster.blueprint().version.clone()),
            endpoint: spec.endpoint.clone(),
            created_at: cluster.state.created_at,
            founded: cluster.state.control.is_founded(),
            spec_revision: cluster.state.definition_revision,
            ready: reasons.is_empty(),
            reason: reasons.join("; "),
            ready_nodes: pools.iter().map(|pool| pool.ready).sum(),
            expected_nodes: pools.iter().fold(0, |sum, pool| pool.expected.saturating_add(sum)),
            pools,
            unfinished_addons,
            rollout: Some(rollout),
            bootstrap: None,
            clearing: clearing.map(|stored| stored.node_name.clone()).collect(),
        }
    }
}

impl PoolStatus {
    pub(crate) fn shortfalls(&self) -> impl Iterator<Item = String> {
        let missing = self.expected.saturating_sub(self.enrolled);
        let counts =
            [(missing, "not enrolled"), (self.expected.saturating_sub(self.ready + missing), "not ready")];
        counts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{}: {count} {what}", self.name))
    }
}

/// Those that have yet to restart or leave.
pub(super) fn behind(due: &[Due]) -> HashSet<&NodeId> {
    due.iter().filter(|due| due.need != Need::AgentUpdate).map(|due| &due.id).collect()
}

fn describe_task(stored: &StoredTask) -> String {
    let work = match stored.task.work {
        Work::Label { .. } => "set the labels of",
        _ => "clear away",
    };
    let failure = stored.last_failure.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
    format!("a controller has yet to {work} {}{failure}", stored.node_name)
}

impl Coordinator {
    /// The one with this name, or all.
    pub(super) async fn clusters_matching(&self, name: Option<&str>) -> Result<Vec<Cluster>> {
        match name {
            Some(name) => Ok(vec![self.cluster_named(name).await?]),
            None => Ok(self.store().read().await?.clusters().await?),
        }
    }

    pub async fn cluster_statuses(self: &Arc<Self>, name: Option<&str>) -> Result<Vec<ClusterStatus>> {
        Ok(self.overviews_matching(name).await?.into_iter().map(|overview| overview.status).collect())
    }

    pub async fn node_statuses(&self, cluster: Option<&str>) -> Result<Vec<NodeStatus>> {
        Ok(self.nodes_matching(cluster).await?.into_iter().map(Arc::unwrap_or_clone).collect())
    }

    pub async fn node_status(&self, node: Node) -> Result<NodeStatus> {
        let mut session = self.store().read().await?;
        let (cluster, due) = (session.cluster(&node.cluster).await?, session.due_of(&node.id).await?);
        cluster
            .and_then(|cluster| NodeStatus::of(node, &cluster, &behind(due.as_slice())))
            .ok_or_else(|| Error::not_found("the node is gone"))
    }
}
