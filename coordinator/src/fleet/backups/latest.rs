//! When each cluster was last backed up, without asking a bucket at every scrape.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use muster_common::timestamp::Timestamp;

use super::authority_of;
use crate::error::Result;
use crate::fleet::{Coordinator, log_failure};
use crate::store::Cluster;

/// A slower vault is read on, for a later caller.
const PATIENCE: Duration = Duration::from_secs(1);

/// What the vault held of a cluster when this process first looked.
#[derive(Clone, Copy)]
pub(super) enum Inherited {
    BeingRead,
    Latest(Option<Timestamp>),
}

impl Coordinator {
    /// For each cluster: `None` while it is unknown, and `Some(None)` if it has no backup.
    pub async fn latest_backups(self: &Arc<Self>, clusters: &[Cluster]) -> Vec<Option<Option<Timestamp>>> {
        let mut readings = Vec::new();
        for cluster in clusters {
            self.backups.memory().inherited.entry(cluster.id().clone()).or_insert_with(|| {
                readings.push(tokio::spawn(self.clone().inherit(cluster.clone())));
                Inherited::BeingRead
            });
        }
        let _ = tokio::time::timeout(PATIENCE, join_all(readings)).await;
        let memory = self.backups.memory();
        let latest = clusters.iter().map(|cluster| {
            let taken = memory.schedules.get(cluster.id()).and_then(|schedule| schedule.latest);
            match memory.inherited.get(cluster.id()) {
                Some(Inherited::Latest(inherited)) => Some(taken.max(*inherited)),
                _ => taken.map(Some),
            }
        });
        latest.collect()
    }

    async fn inherit(self: Arc<Self>, cluster: Cluster) {
        let found = self.latest_in_vault(&cluster).await;
        match &found {
            Ok(latest) => {
                self.backups.memory().inherited.insert(cluster.id().clone(), Inherited::Latest(*latest))
            }
            Err(_) => self.backups.memory().inherited.remove(cluster.id()),
        };
        log_failure("list backups", found.map(drop));
    }

    /// Not one of an earlier cluster of its name, nor one from a clock that ran ahead.
    pub(super) async fn latest_in_vault(&self, cluster: &Cluster) -> Result<Option<Timestamp>> {
        let (backups, _) = self.equipment.vault.list(Some(cluster.name())).await?;
        let (authority, now) = (authority_of(&cluster.definition)?, Timestamp::now());
        let own = backups.iter().filter(|backup| backup.authority == authority && backup.taken_at <= now);
        Ok(own.map(|backup| backup.taken_at).max())
    }
}
