//! Taking backups, on demand and by the clock, and restoring from them.
//!
//! A backup under way is a stored task and nothing else, and one that has ended is in the vault or in an event.

mod catalog;
mod latest;
mod receive;
mod restore;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use catalog::{BackupList, BackupProgress};
use muster_common::digest::Sha256;
use muster_common::distro::Role;
use muster_common::ids::{BackupId, ClusterId, ClusterName, NodeId, NodeName};
use muster_common::wire::{BackupTask, Occasion, Work};
pub use restore::{RestorePlan, RestoreRequest};

use super::Coordinator;
use super::edit::Edit;
use super::wakeups::Audience;
use crate::backups::Description;
use crate::error::{Error, Result};
use crate::planner::Change;
use crate::store::{Cluster, Definition, EventKind, Lease};

#[derive(Default)]
pub(super) struct Underway {
    memory: Mutex<Memory>,
}

/// Nothing here is needed after a restart.
#[derive(Default)]
struct Memory {
    schedules: HashMap<ClusterId, watch::Schedule>,
    inherited: HashMap<ClusterId, latest::Inherited>,
    /// So that a founder's every assignment does not depend on the store.
    restoring: HashMap<ClusterId, Description>,
}

impl Underway {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().expect("no holder panics")
    }
}

/// What is leased while a backup is received.
fn upload_of(id: &BackupId) -> String {
    format!("upload of backup {id}")
}

fn authority_of(definition: &Definition) -> Result<Sha256> {
    Ok(Sha256::of(definition.secrets.for_role(Role::Worker)?.server_ca))
}

/// How the event of a failure begins, by which whoever waits for the backup finds the cause.
fn failure_of(id: &BackupId) -> String {
    format!("backup {id} failed: ")
}

/// The store's trouble is for an operator to mend, so it is told.
fn store_trouble(error: anyhow::Error) -> Error {
    Error::unavailable(format!("{error:#}"))
}

/// Why the cluster cannot be backed up now, if it cannot.
fn obstacle(cluster: &Cluster) -> Option<String> {
    let control = &cluster.state.control;
    cluster.hold().or_else(|| match control.restoring() {
        Some(backup) => Some(format!("it is being restored from backup {backup}")),
        None if !control.is_founded() => Some("it has not been founded yet".to_owned()),
        None => control.task_runner().is_none().then(|| "none of its controllers serves".to_owned()),
    })
}

impl Coordinator {
    /// Held while a backup is deleted, and from a restore's checks until it is on record.
    async fn lease_backups(&self, name: &ClusterName) -> Result<Lease<'_>> {
        let lease = self.store().lease(format!("backups of {name}"), Duration::from_secs(60)).await?;
        lease.ok_or_else(|| {
            Error::conflict(format!(
                "a restore of {name} or a deletion of its backups is under way; try again"
            ))
        })
    }

    pub async fn request_backup(self: &Arc<Self>, name: &str) -> Result<BackupId> {
        let mut edit = self.edit(self.cluster_named(name).await?.id()).await?;
        if let Some(cause) = obstacle(&edit.cluster) {
            return Err(Error::conflict(format!("{name} cannot be backed up: {cause}")));
        }
        let id = edit.ask_for_backup(Occasion::Request).await?;
        edit.commit().await?;
        Ok(id)
    }
}

impl Edit<'_> {
    async fn ask_for_backup(&mut self, occasion: Occasion) -> Result<BackupId> {
        let task = BackupTask { backup: BackupId::random(), occasion };
        // A task keeps its node's name from newcomers, and this one is about no node.
        let nobody = NodeName::from_hostname(&format!("backup-{}", task.backup));
        self.add_task(&NodeId::random(), &nobody, Work::Backup(task.clone())).await?;
        Ok(task.backup)
    }

    /// Deletes the tasks that are `chosen`, and returns them.
    async fn withdraw_backups(&mut self, chosen: impl Fn(&BackupTask) -> bool) -> Result<Vec<BackupTask>> {
        let mut withdrawn = Vec::new();
        for stored in self.session.backup_tasks(self.cluster.id()).await? {
            if let Some(task) = stored.as_backup().filter(|task| chosen(task)) {
                self.session.delete_task(&stored.task.id).await?;
                self.wake(Audience::Controllers);
                withdrawn.push(task.clone());
            }
        }
        Ok(withdrawn)
    }

    fn note_failed_backup(&mut self, id: &BackupId, cause: &str) {
        self.event(EventKind::BackupFailed, None, failure_of(id) + cause);
    }

    /// Only a rollout's latest request still has a task, so no backup from before it counts.
    async fn end_backup(&mut self, id: &BackupId, outcome: Result<(), String>) -> Result<()> {
        let Some(task) = self.withdraw_backups(|task| task.backup == *id).await?.pop() else { return Ok(()) };
        if let Err(cause) = &outcome {
            self.note_failed_backup(id, cause);
        }
        if task.occasion == Occasion::Rollout {
            self.plan(Change::BackedUp(outcome)).await?;
        }
        Ok(())
    }

    /// Starts the backup that a rollout waits for, which ends in `Change::BackedUp`.
    pub(super) async fn back_up_for_rollout(&mut self) -> Result<()> {
        self.withdraw_backups(|task| task.occasion == Occasion::Rollout).await?;
        self.ask_for_backup(Occasion::Rollout).await.map(drop)
    }

    /// A controller says that its task has failed, and goes on trying. Only a rollout lets it, for a while:
    /// a person can ask again, and the schedule does.
    pub(super) async fn note_backup_failure(&mut self, task: &BackupTask, cause: &str) -> Result<()> {
        if task.occasion == Occasion::Rollout {
            return Ok(());
        }
        self.end_backup(&task.backup, Err(cause.to_owned())).await
    }
}
