//! A cluster with all its nodes, at a cost that follows what changed. For showing only: decisions read the store.

mod roll;
mod talos;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use muster_common::ids::ClusterId;
use roll::Roll;
use tokio::sync::OwnedMutexGuard;

use super::{ClusterStatus, Coordinator, NodeStatus, log_failure};
use crate::error::{Error, Result};
use crate::store::Cluster;

/// Changes are read this often unasked, so that the next page has few left to read.
const CATCH_UP_EVERY: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, PartialEq)]
pub struct Overview {
    pub status: ClusterStatus,
    /// By pool and name, newcomers included.
    pub nodes: Vec<Arc<NodeStatus>>,
}

#[derive(Default)]
pub(super) struct Overviews {
    rolls: Mutex<HashMap<ClusterId, Arc<tokio::sync::Mutex<Roll>>>>,
    talos: talos::Looks,
}

impl Coordinator {
    /// All clusters by name, Talos ones too.
    pub async fn overviews(self: &Arc<Self>) -> Result<Vec<Arc<Overview>>> {
        let talos = self.talos_clusters().await?.into_iter().map(|cluster| self.talos_overview(cluster));
        let mut overviews = join_all(talos).await.into_iter().collect::<Result<Vec<_>>>()?;
        overviews.extend(self.overviews_matching(None).await?.into_iter().map(Arc::new));
        overviews.sort_by(|one, other| one.status.name.cmp(&other.status.name));
        Ok(overviews)
    }

    pub async fn overview(self: &Arc<Self>, cluster: &str) -> Result<Arc<Overview>> {
        match self.talos_cluster(cluster).await? {
            Some(talos) => self.talos_overview(talos).await,
            None => Ok(Arc::new(self.overviews_matching(Some(cluster)).await?.remove(0))),
        }
    }

    /// Of clusters with agents: exactly one if it is named, else all.
    pub(super) async fn overviews_matching(self: &Arc<Self>, name: Option<&str>) -> Result<Vec<Overview>> {
        self.peers.catch_up(self.store()).await?;
        let mut overviews = Vec::new();
        for cluster in self.clusters_matching(name).await? {
            overviews.extend(self.overview_of(cluster).await?);
        }
        if name.is_some() && overviews.is_empty() {
            return Err(Error::not_found("the cluster has been deleted"));
        }
        Ok(overviews)
    }

    /// `None` if it has been deleted meanwhile.
    pub(super) async fn overview_of(self: &Arc<Self>, mut cluster: Cluster) -> Result<Option<Overview>> {
        let id = cluster.id().clone();
        loop {
            // In the order in which work moves from one to the next, so that none is missed in passing.
            let mut roll = self.roll(&id).lock_owned().await;
            let basis = roll.catch_up(self.store(), cluster).await?;
            let (nodes, controllers, due) = (roll.statuses(), roll.controllers(), roll.due());
            drop(roll);
            let Some(latest) = self.cluster_unless_deleted(&id).await? else { return Ok(None) };
            cluster = latest;
            // Nodes that are up to date with the old spec would make the new one look carried out.
            if cluster.state.definition_revision != basis.state.definition_revision {
                continue;
            }
            let tasks = self.store().read().await?.tasks(&id).await?;
            let workers = nodes.iter().filter(|node| node.admitted && !node.role.is_controller()).count();
            let rollout = self.rollout_status(&cluster, workers as u32, &due).await?;
            let status = ClusterStatus::of(&cluster, &nodes, &controllers, &tasks, &due, rollout);
            return Ok(Some(Overview { status, nodes }));
        }
    }

    pub(super) async fn nodes_matching(&self, cluster: Option<&str>) -> Result<Vec<Arc<NodeStatus>>> {
        self.peers.catch_up(self.store()).await?;
        let mut nodes = Vec::new();
        for cluster in self.clusters_matching(cluster).await? {
            nodes.extend(self.catch_up(cluster.id()).await?.iter().flat_map(|roll| roll.statuses()));
        }
        Ok(nodes)
    }

    /// Reads what has changed among its nodes. `None` if it has been deleted.
    pub(super) async fn catch_up(&self, id: &ClusterId) -> Result<Option<OwnedMutexGuard<Roll>>> {
        let mut roll = self.roll(id).lock_owned().await;
        let Some(cluster) = self.cluster_unless_deleted(id).await? else { return Ok(None) };
        roll.catch_up(self.store(), cluster).await?;
        Ok(Some(roll))
    }

    pub(super) async fn watch_changes(self: Arc<Self>) {
        loop {
            tokio::time::sleep(CATCH_UP_EVERY).await;
            self.wakeups.give_way().await;
            for id in self.store().journal().changed_clusters() {
                log_failure("read the nodes that changed", self.catch_up(&id).await.map(drop));
            }
        }
    }

    /// They are read anew when they are next needed.
    pub(super) async fn forget_overviews(&self) {
        let rolls: Vec<_> =
            self.overviews.rolls.lock().expect("no holder panics").values().cloned().collect();
        for roll in rolls {
            *roll.lock().await = Roll::default();
        }
    }

    fn roll(&self, id: &ClusterId) -> Arc<tokio::sync::Mutex<Roll>> {
        self.overviews.rolls.lock().expect("no holder panics").entry(id.clone()).or_default().clone()
    }

    /// Frees what is kept of a deleted one.
    async fn cluster_unless_deleted(&self, id: &ClusterId) -> Result<Option<Cluster>> {
        let cluster = self.store().read().await?.cluster(id).await?;
        if cluster.is_none() {
            self.store().journal().take(id);
            self.overviews.rolls.lock().expect("no holder panics").remove(id);
        }
        Ok(cluster)
    }
}
