//! `removeAfterOffline`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use muster_common::ids::{ClusterId, NodeId, PoolName};

use super::Coordinator;
use crate::error::Result;
use crate::planner::Change;
use crate::store::Node;

/// Since when each node has been offline. It is in memory, so that our own downtime does not count.
#[derive(Default)]
pub(super) struct Absent(Mutex<HashMap<(ClusterId, PoolName), HashMap<NodeId, Instant>>>);

impl Absent {
    pub fn note(&self, node: &Node) {
        let mut pools = self.0.lock().expect("no holder panics");
        pools
            .entry((node.cluster.clone(), node.pool.clone()))
            .or_default()
            .insert(node.id.clone(), Instant::now());
    }

    pub fn forget(&self, node: &Node) {
        let mut pools = self.0.lock().expect("no holder panics");
        if let Some(absent) = pools.get_mut(&(node.cluster.clone(), node.pool.clone())) {
            absent.remove(&node.id);
        }
    }
}

impl Coordinator {
    pub(super) async fn reap(self: &Arc<Self>) -> Result<()> {
        let lock = || self.absent.0.lock().expect("no holder panics");
        lock().retain(|_, absent| !absent.is_empty());
        let pools: Vec<_> = lock().keys().cloned().collect();
        for key in pools {
            let Some(cluster) = self.store().read().await?.cluster(&key.0).await? else {
                lock().remove(&key);
                continue;
            };
            let limit = cluster.spec().pools.get(&key.1).and_then(|pool| pool.remove_after_offline);
            let Some(limit) = limit.filter(|_| cluster.hold().is_none()) else { continue };
            let in_turn = &cluster.state.control.rollout().turns;
            let overdue: Vec<NodeId> = (lock().get(&key).into_iter().flatten())
                .filter(|(id, since)| since.elapsed() >= limit.0 && !in_turn.contains_key(*id))
                .map(|(id, _)| id.clone())
                .collect();
            for id in overdue {
                if !self.reap_one(&key.0, &id).await? {
                    lock().entry(key.clone()).or_default().remove(&id);
                }
            }
        }
        Ok(())
    }

    /// Says whether the node is still to be watched.
    async fn reap_one(self: &Arc<Self>, cluster: &ClusterId, id: &NodeId) -> Result<bool> {
        let mut edit = self.edit(cluster).await?;
        let node = edit.session.node(id).await?.filter(|node| node.offline && node.is_admitted());
        let Some(node) = node else { return Ok(false) };
        // It may have been back meanwhile, at another coordinator.
        let limit = edit.cluster.spec().pools.get(&node.pool).and_then(|pool| pool.remove_after_offline);
        if edit.cluster.spec().disables(&node.name)
            || limit.is_none_or(|limit| edit.now < node.since + limit.0)
        {
            return Ok(true);
        }
        // Only the cluster can tell a machine that is gone from one that has lost its way to us.
        if edit.cluster.state.control.is_founded() {
            edit.plan(Change::OfflineTooLong(node.id, node.name)).await?;
            edit.commit().await?;
        }
        Ok(true)
    }
}
