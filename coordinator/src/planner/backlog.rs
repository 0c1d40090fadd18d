//! The nodes that need a turn. The store keeps them in order, and the planner is shown only the first.

use muster_common::ids::{NodeId, NodeName};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default)]
pub struct Backlog {
    /// By [`Due::place`]: at least [`super::ControlPlane::backlog_needed`] of them, if there are as many.
    pub due: Vec<Due>,
    /// How many workers the cluster has.
    pub workers: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Due {
    pub id: NodeId,
    pub name: NodeName,
    pub controller: bool,
    pub ready: bool,
    pub need: Need,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Need {
    /// The spec disables it.
    Leave,
    AgentUpdate,
    /// A restart, for which it has yet to fetch its binary or set up its host.
    Download,
    Restart,
    /// A restart, which it will get when it is back. It holds up nobody.
    Offline,
    /// A restart, which its agent cannot do.
    #[serde(rename = "newerAgent")]
    OldAgent,
}

impl Due {
    pub fn place(&self) -> i64 {
        match (self.need, self.controller) {
            (Need::Leave, _) => 0,
            (Need::AgentUpdate, _) => 1,
            // No worker may get ahead of a controller.
            (Need::Download, _) | (Need::OldAgent, true) => 2,
            // What is broken already goes first: that costs nothing, and may be its cure.
            (Need::Restart, true) => 3 + i64::from(self.ready),
            (Need::Restart, false) => 5 + i64::from(self.ready),
            (Need::Offline | Need::OldAgent, _) => 7,
        }
    }

    pub fn holds_up_rollout(&self) -> bool {
        self.place() < 7
    }
}
