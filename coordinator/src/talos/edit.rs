//! One change to a Talos cluster: a transaction that holds its row, with the events that it causes.

use muster_common::ids::{ClusterId, NodeName};
use muster_common::timestamp::Timestamp;

use super::TalosCluster;
use crate::error::{Error, Result};
use crate::fleet::Coordinator;
use crate::store::{Event, EventKind, Session};

pub(super) struct Edit<'a> {
    coordinator: &'a Coordinator,
    pub session: Session<'a>,
    pub cluster: TalosCluster,
    pub now: Timestamp,
    events: Vec<Event>,
}

impl Coordinator {
    pub(super) async fn edit_talos(&self, id: &ClusterId) -> Result<Edit<'_>> {
        let mut session = self.store().write().await?;
        let cluster = session.lock_talos_cluster(id).await?;
        Ok(Edit::new(
            self,
            session,
            cluster.ok_or_else(|| Error::not_found("the cluster has just been deleted"))?,
        ))
    }
}

impl<'a> Edit<'a> {
    pub fn new(coordinator: &'a Coordinator, session: Session<'a>, cluster: TalosCluster) -> Self {
        Self { coordinator, session, cluster, now: Timestamp::now(), events: Vec::new() }
    }

    pub fn event(&mut self, kind: EventKind, node: Option<&NodeName>, message: impl Into<String>) {
        self.events
            .push(Event { node: node.cloned(), ..Event::new(kind, message).in_cluster(self.cluster.name()) });
    }

    pub async fn commit(mut self) -> Result<()> {
        self.cluster.settle(self.now);
        self.session.save_talos_cluster(&self.cluster).await?;
        self.coordinator.commit_with(self.session, &self.events).await
    }
}
