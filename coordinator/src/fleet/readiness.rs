//! Notices that a cluster has become ready. That follows from many records, so no one change can tell.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::{ClusterStatus, Coordinator, log_failure};
use crate::error::Result;
use crate::store::{ClusterGroup, Event, EventKind, ReadyCluster};

impl Coordinator {
    pub(super) async fn watch_readiness(self: Arc<Self>, group: ClusterGroup) {
        let pause = Duration::from_secs(match group {
            ClusterGroup::WithAgents => 1,
            // A look dials every machine.
            ClusterGroup::Talos => 30,
        });
        loop {
            log_failure("look for clusters that have become ready", self.note_readiness(group).await);
            tokio::time::sleep(pause).await;
        }
    }

    async fn statuses_of(self: &Arc<Self>, group: ClusterGroup) -> Result<Vec<ClusterStatus>> {
        let ClusterGroup::Talos = group else { return self.cluster_statuses(None).await };
        let looks = self.talos_clusters().await?.into_iter().map(|cluster| self.clone().look_at(cluster));
        Ok(try_join_all(looks).await?.into_iter().map(|overview| overview.status.clone()).collect())
    }

    async fn note_readiness(self: &Arc<Self>, group: ClusterGroup) -> Result<()> {
        let mut statuses = self.statuses_of(group).await?;
        statuses.retain(|status| status.ready);
        let entry = |status: &ClusterStatus| ReadyCluster {
            name: status.name.clone(),
            created_at: status.created_at,
            spec_revision: status.spec_revision,
        };
        let ready = statuses.iter().map(entry).collect();
        let known = self.store().read().await?.ready_clusters(group).await?;
        if known.as_ref() == Some(&ready) {
            return Ok(());
        }
        // What is ready at the very first look became so under an earlier release.
        statuses.retain(|status| known.as_ref().is_some_and(|known| !known.contains(&entry(status))));
        let events: Vec<_> = statuses.iter().map(became_ready).collect();
        let mut session = self.store().write().await?;
        for event in &events {
            session.add_event(event).await?;
        }
        session.set_ready_clusters(group, &ready).await?;
        session.commit().await?;
        events.iter().for_each(|event| self.announce(event));
        Ok(())
    }
}

fn became_ready(status: &ClusterStatus) -> Event {
    let message = format!("ready: {} of {} nodes", status.ready_nodes, status.expected_nodes);
    Event::new(EventKind::ClusterReady, message).in_cluster(&status.name)
}
