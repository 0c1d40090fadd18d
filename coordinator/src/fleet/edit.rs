//! One change to one cluster: planned, committed, and only then made known.

use std::collections::HashSet;
use std::sync::Arc;

use muster_common::ids::{ClusterId, NodeId, NodeName, PoolName, TaskId};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Task, Work};

use super::Coordinator;
use super::wakeups::Audience;
use crate::error::{Error, Result};
use crate::planner::{self, Change};
use crate::store::{Cluster, ClusterState, Event, EventKind, Node, Notice, Session, StoredTask};

pub(super) struct Edit<'a> {
    pub coordinator: &'a Arc<Coordinator>,
    pub session: Session<'a>,
    pub cluster: Cluster,
    pub now: Timestamp,
    /// Since the last plan.
    pub backlog_changed: bool,
    as_read: Cluster,
    events: Vec<Event>,
    deadline: Option<Timestamp>,
    to_wake: HashSet<Audience>,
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
            backlog_changed: false,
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

    pub fn refuse_if_held(&self) -> Result<()> {
        self.cluster.hold().map_or(Ok(()), |why| Err(Error::conflict(why)))
    }

    pub fn is_controller(&self, node: &Node) -> bool {
        self.cluster.is_controller(node)
    }

    pub fn concerns_planner(&self, node: &Node) -> bool {
        self.is_controller(node) || self.cluster.state.control.rollout().turns.contains_key(&node.id)
    }

    pub fn event(&mut self, kind: EventKind, node: Option<&NodeName>, message: impl Into<String>) {
        self.events
            .push(Event { node: node.cloned(), ..Event::new(kind, message).in_cluster(self.cluster.name()) });
    }

    /// For a change to assignments that the cluster's state does not show.
    pub fn wake(&mut self, audience: Audience) {
        self.to_wake.insert(audience);
    }

    pub fn wake_node(&mut self, node: &Node) {
        self.wake(Audience::Node(node.id.clone()));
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
        let (policy, backlog) = (self.cluster.policy(), self.session.backlog(&self.cluster).await?);
        self.backlog_changed = false;
        let plan = planner::plan(&self.cluster.state.control, &policy, change, &backlog, self.now);
        (self.cluster.state.control, self.deadline) = (plan.control, plan.deadline);
        for decision in plan.decisions {
            // Boxed, because carrying one out may plan again.
            Box::pin(self.carry_out(decision)).await?;
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        self.finish(false).await
    }

    /// For enrollments and reports, which come by the thousand. One that leads to a decision is committed alone.
    pub async fn commit_with_others(self) -> Result<()> {
        self.finish(true).await
    }

    async fn finish(mut self, is_routine: bool) -> Result<()> {
        while self.backlog_changed {
            self.plan(Change::Reconsider).await?;
        }
        let (before, after) = (&self.as_read.state, &self.cluster.state);
        let redefined = before.definition_revision != after.definition_revision;
        let recovery = |state: &ClusterState| state.recovery.as_ref().map(|it| (it.since, it.holds()));
        let is_held_otherwise = recovery(before) != recovery(after);
        let (before, after) = (&before.control, &after.control);
        let turns = before.rollout().turns.iter().chain(&after.rollout().turns);
        let moved = turns.filter(|(id, _)| before.rollout().turns.get(*id) != after.rollout().turns.get(*id));
        self.to_wake.extend(moved.map(|(id, _)| Audience::Node(id.clone())));
        if redefined
            || is_held_otherwise
            || before.rollout().pause.is_some() != after.rollout().pause.is_some()
            || before.workers_order() != after.workers_order()
            || before.oldest_version() != after.oldest_version()
        {
            self.wake(Audience::Workers);
        }
        let has_decided = self.cluster.state != self.as_read.state;
        if has_decided {
            self.session.save_cluster(&mut self.cluster).await?;
            self.wake(Audience::Controllers);
        }
        for event in &self.events {
            self.session.add_event(event).await?;
        }
        self.session.touch(self.cluster.id(), None);
        for audience in &self.to_wake {
            self.session.notify(Notice::Wake(self.cluster.id().clone(), audience.clone()));
        }
        let committed = if is_routine && !has_decided {
            self.session.commit_with_others().await
        } else {
            self.session.commit().await
        };
        // Also after a failure, since only the database's answer may have been lost.
        self.to_wake
            .into_iter()
            .for_each(|audience| self.coordinator.wakeups.wake(self.cluster.id(), audience));
        committed?;
        self.events.iter().for_each(|event| self.coordinator.announce(event));
        if let Some(deadline) = self.deadline {
            self.coordinator.set_alarm(self.cluster.id(), deadline);
        }
        Ok(())
    }
}
