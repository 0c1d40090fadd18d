//! Notices that a cluster has become ready. That follows from many records, so no one change can tell.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use muster_common::ids::ClusterId;

use super::{ClusterStatus, Coordinator, log_failure};
use crate::error::Result;
use crate::store::{Event, EventKind};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A look dials every machine.
const TALOS_PAUSE: Duration = Duration::from_secs(30);

impl Coordinator {
    /// Looks only at the clusters that have changed. Taking stock counts as a change to all.
    pub(super) async fn watch_clusters(self: Arc<Self>) {
        let mut unseen = HashSet::new();
        loop {
            self.wakeups.give_way().await;
            unseen.extend(self.store().journal().take_stirred());
            let began = Instant::now();
            if self.peers.leads() {
                for id in std::mem::take(&mut unseen) {
                    let seen = self.look_at_cluster(&id).await;
                    unseen.extend(seen.is_err().then_some(id));
                    log_failure("see whether a cluster has become ready", seen);
                }
            }
            // A twentieth of the time at most, unless that would make the news stale.
            tokio::time::sleep((began.elapsed() * 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    async fn look_at_cluster(self: &Arc<Self>, id: &ClusterId) -> Result<()> {
        let cluster = self.store().read().await?.cluster(id).await?;
        self.keep_schedule(id, cluster.as_ref());
        let Some(cluster) = cluster else { return Ok(()) };
        let Some(overview) = self.overview_of(cluster).await? else { return Ok(()) };
        self.note_readiness(id, &overview.status).await
    }

    pub(super) async fn watch_talos_readiness(self: Arc<Self>) {
        loop {
            if self.peers.leads() {
                log_failure("look for Talos clusters that have become ready", self.look_at_talos().await);
            }
            tokio::time::sleep(TALOS_PAUSE).await;
        }
    }

    async fn look_at_talos(self: &Arc<Self>) -> Result<()> {
        let looks = self.talos_clusters().await?.into_iter().map(async |cluster| {
            let id = cluster.id.clone();
            self.note_readiness(&id, &self.clone().look_at(cluster).await?.status).await
        });
        try_join_all(looks).await.map(drop)
    }

    async fn note_readiness(&self, id: &ClusterId, status: &ClusterStatus) -> Result<()> {
        let revision = status.ready.then_some(status.spec_revision);
        if self.store().read().await?.readiness(id).await? == revision {
            return Ok(());
        }
        let mut session = self.store().write().await?;
        let is_news = match revision {
            Some(revision) => session.set_readiness(id, revision).await?,
            None => session.forget_readiness(id).await.map(|()| false)?,
        };
        let message = format!("ready: {} of {} nodes", status.ready_nodes, status.expected_nodes);
        let event = is_news.then(|| Event::new(EventKind::ClusterReady, message).in_cluster(&status.name));
        self.commit_with(session, event.as_slice()).await
    }
}
