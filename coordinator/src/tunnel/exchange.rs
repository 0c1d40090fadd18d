//! All tunnels of this process. Nothing of them is stored.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use muster_common::ids::{ClusterId, NodeId};
use muster_common::wire::TUNNEL_CONNECTIONS;

use super::line::{Lines, Offer, Release};

/// Each takes two file descriptors, which agents need too.
const MOST_CONNECTIONS: usize = 2048;

type Counts = Arc<Mutex<HashMap<ClusterId, usize>>>;

#[derive(Default)]
pub struct Exchange {
    pub(super) lines: Lines,
    connections: Counts,
}

impl Exchange {
    /// Runs beside a node's wait for an assignment, and ends if the node is needed for a connection.
    pub async fn summons(&self, node: &NodeId, release: Release) {
        let line = self.lines.to(node);
        line.note_release(release);
        if release == Release::Earlier {
            return std::future::pending().await;
        }
        line.unattended().await;
    }

    pub async fn next_offer(&self, node: &NodeId) -> Result<Offer> {
        let line = self.lines.to(node);
        line.note_release(Release::Current);
        line.next_offer().await
    }

    pub(super) fn reserve(&self, cluster: &ClusterId) -> Result<Slot> {
        let mut counts = self.connections.lock().expect("no holder panics");
        ensure!(
            counts.values().sum::<usize>() < MOST_CONNECTIONS,
            "the coordinator's tunnels hold {MOST_CONNECTIONS} connections, which is the limit; try again later"
        );
        let count = counts.entry(cluster.clone()).or_default();
        ensure!(
            *count < TUNNEL_CONNECTIONS,
            "this cluster's tunnel holds {TUNNEL_CONNECTIONS} connections, which is the limit; close some"
        );
        *count += 1;
        Ok(Slot { cluster: cluster.clone(), counts: self.connections.clone() })
    }
}

/// Room for one connection, from when it begins to wait.
pub(super) struct Slot {
    cluster: ClusterId,
    counts: Counts,
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut counts = self.counts.lock().expect("no holder panics");
        if let Some(count @ 2..) = counts.remove(&self.cluster) {
            counts.insert(self.cluster.clone(), count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_are_bounded_for_each_cluster_and_in_all() {
        let exchange = Exchange::default();
        let fill = |cluster: ClusterId| -> Vec<_> {
            std::iter::from_fn(|| exchange.reserve(&cluster).ok()).collect()
        };
        let mut slots: Vec<_> = (0..9).map(|_| fill(ClusterId::random())).collect();
        assert_eq!(
            slots.iter().map(Vec::len).collect::<Vec<_>>(),
            [256, 256, 256, 256, 256, 256, 256, 256, 0]
        );
        slots[0].pop();
        assert_eq!(fill(ClusterId::random()).len(), 1);
        drop(slots);
        assert!(exchange.connections.lock().unwrap().is_empty());
    }
}
