//! A rollout as operators see it.

use std::sync::Arc;

use muster_common::distro::Version;
use muster_common::ids::{ClusterName, NodeName};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Pending, Reason};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Result;
use crate::fleet::Coordinator;
use crate::planner::{Backlog, Delay, Due};
use crate::store::Cluster;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    pub cluster: ClusterName,
    pub state: RolloutState,
    /// The spec's.
    pub version: Version,
    /// Empty when it is complete.
    pub reason: String,
    pub fix: Option<String>,
    pub since: Option<Timestamp>,
    /// A failure has paused it, and not an operator.
    pub failed: bool,
    /// How many nodes have yet to restart, leave or update their agent, without those in `behind`.
    pub left: u32,
    pub turns: Vec<RolloutTurn>,
    /// The first 20 that hold up nobody: they are offline, or their agent is too old.
    pub behind: Vec<NodeName>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RolloutState {
    Complete,
    Running,
    /// For a window, a download or a quorum.
    Waiting,
    Paused,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutTurn {
    pub node: NodeName,
    pub doing: String,
    pub since: Timestamp,
    /// What is in the way, such as a disruption budget.
    pub obstacle: Option<String>,
}

const MOST_LISTED: usize = 20;

impl RolloutState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Paused => "paused",
        }
    }
}

impl RolloutTurn {
    pub fn describe(&self) -> String {
        let obstacle = self.obstacle.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        format!("{} is {}{obstacle}", self.node, self.doing)
    }
}

impl Coordinator {
    /// `due` is the whole backlog.
    pub(in crate::fleet) async fn rollout_status(
        self: &Arc<Self>,
        cluster: &Cluster,
        workers: u32,
        due: &[Due],
    ) -> Result<RolloutStatus> {
        let (control, rollout) = (&cluster.state.control, cluster.state.control.rollout());
        let backlog = Backlog { due: due.to_vec(), workers };
        let delay = control.delay(&cluster.policy(), &backlog, Timestamp::now());
        let turns = rollout.turns.values().map(|turn| RolloutTurn {
            node: turn.name.clone(),
            doing: turn.doing().to_owned(),
            since: turn.since,
            obstacle: turn.obstacle.clone(),
        });
        let turns: Vec<_> = turns.collect();
        let mut reason = delay.as_ref().and_then(Delay::reason);
        if let Some(Delay::Download(name)) = &delay
            && let Some(Reason { cause, fix }) = self.why_not_staged(cluster, name).await?
        {
            reason = Some(Reason { cause: format!("{name} has yet to download and prepare: {cause}"), fix });
        }
        let state = match (&delay, &reason) {
            (Some(Delay::Paused(_)), _) => RolloutState::Paused,
            _ if rollout.since.is_none() => RolloutState::Complete,
            (Some(Delay::Backup), _) | (_, None) => RolloutState::Running,
            _ => RolloutState::Waiting,
        };
        let under_way = || turns.iter().take(3).map(RolloutTurn::describe).collect::<Vec<_>>().join(", ");
        let reason = reason.or_else(|| (state == RolloutState::Running).then(|| Reason::new(under_way())));
        let Reason { cause, fix } = reason.unwrap_or_default();
        let behind = due.iter().filter(|due| !due.holds_up_rollout()).take(MOST_LISTED);
        Ok(RolloutStatus {
            cluster: cluster.name().clone(),
            state,
            version: cluster.blueprint().version.clone(),
            reason: cause,
            fix,
            since: rollout.since,
            failed: rollout.pause.as_ref().is_some_and(|pause| pause.by_failure),
            left: due.iter().filter(|due| due.holds_up_rollout()).count() as u32,
            behind: behind.map(|due| due.name.clone()).collect(),
            turns,
        })
    }

    async fn why_not_staged(self: &Arc<Self>, cluster: &Cluster, name: &NodeName) -> Result<Option<Reason>> {
        let Some(node) = self.store().read().await?.node_named(cluster.id(), name).await? else {
            return Ok(None);
        };
        Ok(match self.binary(cluster.version_for(&node), node.facts.arch).await? {
            Pending::Awaited(reason) => Some(reason),
            Pending::Ready(_) => node.report.as_ref().and_then(|report| report.reason.clone()),
        })
    }
}
