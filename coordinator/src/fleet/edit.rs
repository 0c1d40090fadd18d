//! One change to one cluster: planned, committed, and only then made known.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use muster_common::ids::{ClusterId, NodeId, NodeName, PoolName, TaskId};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Task, Work};

use super::wakeups::Audience;
use super::{Coordinator, log, log_failure};
use crate::error::{Error, Result};
use crate::planner::{self, Change, Decision, Policy};
use crate::store::{Cluster, Event, EventKind, Node, Session, StoredTask};

pub(super) struct Edit<'a> {
    coordinator: &'a Arc<Coordinator>,
    pub session: Session<'a>,
    pub cluster: Cluster,
    pub now: Timestamp,
    as_read: Cluster,
    events: Vec<Event>,
    deadline: Option<Timestamp>,
    to_wake: Vec<Audience>,
}

impl Coordinator {
    pub(super) async fn edit(self: &Arc<Self>, id: &ClusterId) -> Result<Edit<'_>> {
        let mut session = self.store().write().await?;
        let cluster = session
            .lock_cluster(id)
            .await?
            .ok_or_else(|| Error::not_found("the cluster has been deleted"))?;
        Ok(Edit::new(self, session, cluster))
    }

    pub(super) async fn replan(self: &Arc<Self>, id: &ClusterId, change: Change) -> Result<()> {
        let mut edit = self.edit(id).await?;
        edit.plan(change).await?;
        edit.commit().await
    }

    /// Boxed, because planning again can set another deadline.
    fn replan_at(
        self: Arc<Self>,
        id: ClusterId,
        deadline: Timestamp,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            tokio::time::sleep(deadline.since(Timestamp::now())).await;
            while let failure @ Err(Error::Internal(_)) = self.replan(&id, Change::Reconsider).await {
                log_failure("plan", failure);
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        })
    }
}

impl<'a> Edit<'a> {
    pub fn new(coordinator: &'a Arc<Coordinator>, session: Session<'a>, cluster: Cluster) -> Self {
        let (events, deadline, to_wake) = Default::default();
        Self {
            coordinator,
            session,
            as_read: cluster.clone(),
            cluster,
            now: Timestamp::now(),
            events,
            deadline,
            to_wake,
        }
    }

    /// The node as it is now that the cluster is locked.
    pub async fn reread(&mut self, node: &Node) -> Result<Node> {
        self.session
            .node(&node.id)
            .await?
            .ok_or_else(|| Error::not_found(format!("node {} is gone", node.name)))
    }

    pub fn is_controller(&self, node: &Node) -> bool {
        self.cluster.spec().pools.get(&node.pool).is_some_and(|pool| pool.role.is_controller())
    }

    pub fn event(&mut self, kind: EventKind, node: Option<&NodeName>, message: impl Into<String>) {
        self.events
            .push(Event { node: node.cloned(), ..Event::new(kind, message).in_cluster(self.cluster.name()) });
    }

    /// For a change to assignments that the cluster's state does not show.
    pub fn wake(&mut self, audience: Audience) {
        self.to_wake.push(audience);
    }

    pub fn wake_node(&mut self, node: &Node) {
        self.wake(if self.is_controller(node) { Audience::Controllers } else { Audience::Workers });
    }

    /// Remembers for good that a pool of controllers has been full.
    pub async fn note_if_filled(&mut self, name: &PoolName) -> Result<()> {
        let controllers = self.cluster.spec().pools.get(name).filter(|pool| pool.role.is_controller());
        if let Some(seats @ 1..) = controllers.and_then(|pool| pool.seats())
            && self.session.seats_taken(self.cluster.id(), name).await? >= seats
        {
            self.cluster.state.filled_pools.insert(name.clone());
        }
        Ok(())
    }

    pub async fn add_task(&mut self, node: &NodeId, name: &NodeName, work: Work) -> Result<()> {
        let task = Task { id: TaskId::random(), work };
        let stored = StoredTask { task, node: node.clone(), node_name: name.clone(), last_failure: None };
        self.wake(Audience::Controllers);
        Ok(self.session.save_task(self.cluster.id(), &stored).await?)
    }

    pub async fn plan(&mut self, change: Change) -> Result<()> {
        let plan =
            planner::plan(&self.cluster.state.control, Policy::of(self.cluster.spec()), change, self.now);
        (self.cluster.state.control, self.deadline) = (plan.control, plan.deadline);
        for decision in plan.decisions {
            match decision {
                Decision::Granted(names) => {
                    let names: Vec<_> = names.iter().map(NodeName::as_str).collect();
                    self.event(
                        EventKind::FoundingGranted,
                        None,
                        format!("{} may found the cluster", names.join(", ")),
                    );
                }
                Decision::Withdrawn(cause) => {
                    self.event(
                        EventKind::FoundingWithdrawn,
                        None,
                        format!("the founding grant is withdrawn: {cause}"),
                    );
                }
                Decision::Outdated => {
                    let message = "a node knows more than the database, which must be an old copy; it will not found this cluster";
                    self.event(EventKind::StoreOutdated, None, message);
                }
                Decision::Founded(name) => {
                    self.event(EventKind::Founded, Some(&name), "the cluster's API is up")
                }
                Decision::JoinAdmitted(name) => {
                    self.event(EventKind::JoinAdmitted, Some(&name), "may join the controllers")
                }
                Decision::Forget(id, gone) => {
                    self.add_task(
                        &id,
                        &gone.name,
                        Work::Forget { node: gone.name.clone(), etcd_address: gone.address },
                    )
                    .await?;
                }
            }
        }
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        let (before, after) = (&self.as_read.state, &self.cluster.state);
        let redefined = before.definition_revision != after.definition_revision;
        if redefined || before.control.workers_order() != after.control.workers_order() {
            self.wake(Audience::Workers);
        }
        if self.cluster.state != self.as_read.state {
            self.session.save_cluster(&mut self.cluster).await?;
            self.wake(Audience::Controllers);
        }
        for event in &self.events {
            self.session.add_event(event).await?;
        }
        self.session.commit().await?;
        self.to_wake.iter().for_each(|audience| self.coordinator.wakeups.wake(self.cluster.id(), *audience));
        self.events.iter().for_each(log);
        if let Some(deadline) = self.deadline {
            tokio::spawn(self.coordinator.clone().replan_at(self.cluster.id().clone(), deadline));
        }
        Ok(())
    }
}
