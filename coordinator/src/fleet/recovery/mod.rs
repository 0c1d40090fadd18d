//! A coordinator that was restored from its backup, and must undo nothing that is newer.

mod accept;
mod backup;
mod compare;
mod returning;
mod roster;
mod tokens;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use accept::{AcceptRequest, Acceptance};
use muster_common::ids::ClusterId;
use muster_common::wire::Work;
pub use tokens::unconfirmed_tokens;
use tokio::time::Instant;

use super::edit::Edit;
use super::wakeups::Audience;
use super::{Coordinator, log_failure};
use crate::error::Result;
use crate::planner::Change;
use crate::store::recovery::Difference;
use crate::store::{Cluster, EventKind, Node};

const ROLL_CALL: Duration = Duration::from_millis(250);

pub(super) struct Memory {
    started: Instant,
    /// Of those that were given before this start.
    end_of_absences: OnceLock<Instant>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { started: Instant::now(), end_of_absences: OnceLock::new() }
    }
}

impl Coordinator {
    /// Called once.
    pub async fn resume_recovery(self: &Arc<Self>) -> Result<()> {
        let rest = self.rest_of_absences().await?;
        self.recovery.end_of_absences.get_or_init(|| Instant::now() + rest);
        let clusters = self.store().read().await?.clusters().await?;
        for cluster in clusters.iter().filter(|cluster| cluster.is_listening()) {
            tokio::spawn(self.clone().listen(cluster.id().clone()));
        }
        Ok(())
    }

    /// Whether the node must keep the assignment that it has.
    pub(super) fn withholds(&self, cluster: &Cluster, node: &Node) -> bool {
        cluster.state.recovery.as_ref().is_some_and(|recovery| recovery.holds() || recovery.awaits(node))
    }

    async fn listen(self: Arc<Self>, id: ClusterId) {
        loop {
            tokio::time::sleep(ROLL_CALL).await;
            match self.call_roll(&id).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => log_failure("see which nodes have reported", Err(error)),
            }
        }
    }

    /// True once every node has been compared or is offline.
    async fn call_roll(self: &Arc<Self>, id: &ClusterId) -> Result<bool> {
        let cluster = self.store().read().await?.cluster(id).await?;
        let Some(recovery) = cluster.filter(Cluster::is_listening).and_then(|cluster| cluster.state.recovery)
        else {
            return Ok(true);
        };
        let nodes = self.store().read().await?.nodes(id).await?;
        if nodes.iter().any(|node| !node.offline && recovery.awaits(node)) {
            return Ok(false);
        }
        let mut edit = self.edit(id).await?;
        // An operator may have accepted meanwhile.
        if !edit.cluster.is_listening() {
            return Ok(true);
        }
        for node in edit.session.nodes(id).await? {
            if recovery.awaits(&node) && !recovery.absent.contains(&node.id) {
                edit.note_difference(Difference::Silent, &node);
            }
        }
        edit.stop_listening().await?;
        if edit.cluster.hold().is_none() {
            let message = "no node that reported knows more than the backup, so the cluster carries on";
            edit.event(EventKind::RecoveryAccepted, None, message);
            edit.carry_on().await?;
        }
        edit.commit().await.map(|()| true)
    }
}

impl Edit<'_> {
    async fn stop_listening(&mut self) -> Result<()> {
        if self.cluster.is_listening() {
            self.drop_stale_tasks().await?;
            self.call_off_turns().await?;
        }
        self.cluster.state.recovery.iter_mut().for_each(|recovery| recovery.listening = false);
        Ok(())
    }

    /// A controller that was leaving stays a member only if it has said that it is one.
    async fn call_off_turns(&mut self) -> Result<()> {
        self.plan(Change::StoreWasRestored).await?;
        for node in self.session.nodes(self.cluster.id()).await? {
            let compared =
                self.cluster.state.recovery.as_ref().is_some_and(|recovery| !recovery.awaits(&node));
            if let Some(standing) =
                node.standing().filter(|_| compared && !node.offline && self.is_controller(&node))
            {
                self.plan(Change::Reported(node.id.clone(), Box::new(standing.clone()))).await?;
            }
        }
        Ok(())
    }

    /// They have most likely been done, and the name or address in one may be a newer node's by now.
    async fn drop_stale_tasks(&mut self) -> Result<()> {
        for stored in self.session.all_tasks(self.cluster.id()).await? {
            let undone = match &stored.task.work {
                Work::Forget { node, .. } => Some(format!("delete the Node and any etcd member of {node}")),
                Work::Sweep { .. } => Some("delete the Nodes from before the cluster's restore".to_owned()),
                Work::Drain { node, .. } => Some(format!("drain {node}")),
                Work::Label(_) => None,
                _ => continue,
            };
            self.session.delete_task(&stored.task.id).await?;
            if let Some(work) = undone {
                let message = format!("a task from the backup is not repeated; see that it was done: {work}");
                self.event(EventKind::StoreOutdated, None, message);
            }
            match (&stored.task.work, self.session.node(&stored.node).await?) {
                (Work::Forget { .. }, _) => self.plan(Change::Forgotten(stored.node)).await?,
                // Its next report asks again, for the labels that are wanted then.
                (Work::Label(_), Some(node)) => {
                    self.session.save_node(&Node { labels_requested: false, labeled: None, ..node }).await?
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn carry_on(&mut self) -> Result<()> {
        self.wake(Audience::Controllers);
        self.wake(Audience::Workers);
        self.plan(Change::Reconsider).await
    }
}

impl Cluster {
    /// Why nothing may be founded, restarted, removed or applied, while that is so.
    pub fn hold(&self) -> Option<String> {
        let recovery = self.state.recovery.as_ref().filter(|recovery| recovery.holds())?;
        if !recovery.needs_operator() {
            return Some(
                "the coordinator was restored, and waits up to a minute for every node to report".to_owned(),
            );
        }
        Some(format!(
            "the coordinator's data is older than the cluster: {}; nodes keep what they have until you run \
             `muster coordinator accept {} -f FILE` with the current spec",
            recovery.findings().join(", and "),
            self.name()
        ))
    }

    fn is_listening(&self) -> bool {
        self.state.recovery.as_ref().is_some_and(|recovery| recovery.listening)
    }
}
