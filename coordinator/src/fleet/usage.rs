//! What each node last said of its CPU, memory and disk. It changes with every heartbeat, so it is not stored.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use muster_common::ids::NodeId;
use muster_common::wire::Usage;
use reqwest::Method;

use super::{Coordinator, NodeStatus};
use crate::store::Member;

/// A page is better without the figures than late.
const PEER_LIMIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Gauges(Mutex<HashMap<NodeId, Usage>>);

impl Coordinator {
    /// Absent for a node that is offline, runs Talos, or has an agent of an earlier release.
    pub fn usage(&self, node: &NodeId) -> Option<Usage> {
        self.gauges.0.lock().expect("no holder panics").get(node).copied()
    }

    /// Also from the other coordinator that the node talks to.
    pub async fn usage_anywhere(&self, node: &NodeId) -> Option<Usage> {
        if let Some(usage) = self.usage(node) {
            return Some(usage);
        }
        let ask = async |peer: Member| {
            let request = self.peers.request(&peer, Method::GET, &format!("usage/{node}"));
            request.timeout(PEER_LIMIT).send().await.ok()?.json::<Option<Usage>>().await.ok()?
        };
        join_all(self.peers.others().into_iter().map(ask)).await.into_iter().flatten().next()
    }

    pub fn with_usage(&self, node: NodeStatus) -> NodeStatus {
        NodeStatus { usage: self.usage(&node.id), ..node }
    }

    /// No part is taken to be larger than its whole.
    pub fn note_usage(&self, node: &NodeId, usage: Option<Usage>) {
        let mut gauges = self.gauges.0.lock().expect("no holder panics");
        let Some(usage) = usage else {
            gauges.remove(node);
            return;
        };
        let usage = Usage {
            cpu_percent: usage.cpu_percent.min(100),
            memory_used_bytes: usage.memory_used_bytes.min(usage.memory_bytes),
            disk_used_bytes: usage.disk_used_bytes.min(usage.disk_bytes),
            ..usage
        };
        gauges.insert(node.clone(), usage);
    }
}
