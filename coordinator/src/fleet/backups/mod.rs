//! Taking backups, on demand and by the clock, and restoring from them.

use std::sync::Arc;

use muster_common::ids::BackupId;
use muster_common::wire::{BackupTask, Restore};

use super::Coordinator;
use super::edit::Edit;
use crate::error::Result;
use crate::store::Cluster;

#[derive(Default)]
pub(super) struct Underway;

impl Coordinator {
    pub(super) async fn watch_backups(self: Arc<Self>) {}

    /// What the one founder of a restore is told.
    pub(super) async fn restore_order(&self, _cluster: &Cluster, backup: &BackupId) -> Result<Restore> {
        Ok(Restore { backup: backup.clone() })
    }
}

impl Edit<'_> {
    /// Starts the backup that a rollout waits for, which ends in `Change::BackedUp`.
    pub(super) async fn back_up_for_rollout(&mut self) -> Result<()> {
        Ok(())
    }

    /// A controller says that its task has failed, and goes on trying.
    pub(super) async fn note_backup_failure(&mut self, _task: &BackupTask, _cause: &str) -> Result<()> {
        Ok(())
    }
}
